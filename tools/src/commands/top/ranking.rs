//! The table of what costs most.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, bail};
use prof_profile::{FrameId, FunctionId, Kind, Metric, NodeId};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{Body, Top, findings, function_json, joined, stack_json, stack_text};
use crate::output::{self, DIM};
use crate::text;
use crate::view::{Category, Cost, Detail, View, add, sum};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum By {
    #[value(alias = "functions")]
    Function,
    /// With the built-in functions that each calls
    #[value(alias = "lines")]
    Line,
    /// Each opline (opcode mode)
    #[value(alias = "opcodes")]
    Opcode,
    #[value(alias = "files")]
    File,
    /// Composer packages, and WordPress's plugins and themes
    #[value(alias = "packages")]
    Package,
    /// Whole stacks
    #[value(alias = "stacks")]
    Stack,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Order {
    /// The cost of its own code
    #[value(name = "self")]
    Own,
    /// With all that it calls
    Total,
    /// Calls (trace mode), or runs of a line or an opcode (opcode mode)
    #[value(alias = "calls", alias = "runs")]
    Count,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Function(FunctionId),
    /// A line, or an opline on it.
    Place(FunctionId, u32, Option<String>),
    Group(String),
    Stack(NodeId),
}

struct Row {
    subject: Subject,
    cost: Cost,
    count: Option<u64>,
    /// How much the total may lack, where stacks lack callers.
    missing: u64,
}

pub struct Ranking {
    by: By,
    rows: Vec<Row>,
    left_out: usize,
}

/// Each row spells out a stack, so that all of them could take gigabytes.
const MAX_STACKS: usize = 10_000;

impl Ranking {
    pub fn new(top: &Top, by: By, order: Order) -> Result<Self> {
        let mut rows = rows(top.view, top.values, by)?;
        if let Some(gaps) = top.view.notable_gap_values(top.values).filter(|_| by != By::Stack) {
            let seen = self::rows(top.view, &gaps, by)?.into_iter().map(|row| (row.subject, row.cost.total));
            let (seen, all) = (BTreeMap::from_iter(seen), sum(gaps));
            rows.iter_mut().for_each(|row| row.missing = all - seen.get(&row.subject).map_or(0, |&seen| seen.min(all)));
        }
        rows.retain(|row| row.cost.total > 0 || row.count > Some(0));
        if order == Order::Count && rows.first().is_some_and(|row| row.count.is_none()) {
            bail!("these rows have no counts. PROF_MODE=trace counts calls, and opcode mode lines and opcodes.");
        }
        let key = |row: &Row| match order {
            Order::Own => Reverse([row.cost.own, row.cost.total, row.count.unwrap_or(0)]),
            Order::Total => Reverse([row.cost.total, row.cost.own, row.count.unwrap_or(0)]),
            Order::Count => Reverse([row.count.unwrap_or(0), row.cost.own, row.cost.total]),
        };
        rows.sort_unstable_by(|a, b| (key(a), &a.subject).cmp(&(key(b), &b.subject)));
        let limit = if by == By::Stack { top.limit.min(MAX_STACKS) } else { top.limit };
        let left_out = rows.len().saturating_sub(limit);
        rows.truncate(limit);
        Ok(Self { by, rows, left_out })
    }

    fn count_title(&self) -> &'static str {
        if matches!(self.by, By::Line | By::Opcode) { "runs" } else { "calls" }
    }

    fn table(&self, top: &Top) -> String {
        let view = top.view;
        let has_counts = self.rows.iter().any(|row| row.count.is_some()) && top.metric != Metric::Calls;
        let has_per_call = has_counts && self.by == By::Function;
        let mut titles = vec![format!(">self {}", top.metric.name()), ">".into(), ">total".into(), ">".into()];
        titles.extend(has_counts.then(|| format!(">{}", self.count_title())));
        titles.extend(has_per_call.then(|| ">per call".into()));
        let words: &[&str] = match self.by {
            By::Line => &["line", "in"],
            By::Opcode => &["opcode", "line", "in"],
            By::File => &["file"],
            By::Package => &["package"],
            By::Function | By::Stack => &["function", "where"],
        };
        titles.extend(words.iter().map(|&word| word.into()));

        let call_sites = if self.by == By::Function { call_sites(view, top.values) } else { Default::default() };
        let rows = self.rows.iter().map(|Row { subject, cost, count, missing }| {
            let mut cells = [top.cells(cost.own), top.cells(cost.total)].concat();
            let at_least = top.at_least(*missing);
            cells[2].insert_str(0, at_least);
            let count = count.filter(|&count| count > 0);
            cells.extend(has_counts.then(|| count.map(text::count).unwrap_or_default()));
            let per_call = count.map(|calls| format!("{at_least}{}", text::amount(top.metric, cost.total / calls)));
            cells.extend(has_per_call.then(|| per_call.unwrap_or_default()));
            match subject {
                &Subject::Function(id) => {
                    let place = match call_sites.get(&id) {
                        Some(&(caller, 0)) => format!("from {}", view.short_name(caller)),
                        Some(&(caller, line)) => format!("from {}", view.location(caller, line)),
                        None => view.location(id, 0),
                    };
                    cells.extend([view.short_name(id).into(), place]);
                }
                Subject::Place(id, line, opline) => {
                    cells.extend(opline.clone());
                    cells.extend([view.location(*id, *line), view.short_name(*id).into()]);
                }
                Subject::Group(name) => cells.push(text::nearby(name).into()),
                Subject::Stack(_) => {}
            }
            cells
        });
        output::table(&titles, rows)
    }
}

impl Body for Ranking {
    fn text(&self, top: &Top) -> String {
        let stack = |row: &Row| {
            let (Subject::Stack(node), [amount, share]) = (&row.subject, top.cells(row.cost.own)) else { return None };
            Some(stack_text(top.view, *node, &format!("{amount:>10} {share:>6}  ")))
        };
        let mut text =
            if self.by == By::Stack { self.rows.iter().filter_map(stack).collect() } else { self.table(top) };
        if self.left_out > 0 {
            text += &format!("{DIM}… and {} more{DIM:#}\n", text::count(self.left_out as u64));
        }
        text + &findings::repeats_text(top.view)
    }

    fn json(&self, top: &Top) -> Value {
        let view = top.view;
        let row = |Row { subject, cost, count, missing }: &Row| {
            let subject = match subject {
                &Subject::Function(id) => function_json(view, id, view.stacks[id].line),
                Subject::Place(id, line, None) => function_json(view, *id, *line),
                Subject::Place(id, line, opline) => joined(function_json(view, *id, *line), json!({"opcode": opline})),
                Subject::Group(name) => json!({"name": name}),
                &Subject::Stack(node) => json!({"stack": stack_json(view, node)}),
            };
            let costs = json!({"self": cost.own, "total": cost.total, self.count_title(): count});
            joined(joined(subject, costs), super::upper_bound_json(cost.total, *missing))
        };
        json!({"rows": self.rows.iter().map(row).collect::<Value>(), "repeats": findings::repeats_json(view)})
    }
}

fn rows(view: &View, values: &[u64], by: By) -> Result<Vec<Row>> {
    let row = |subject, cost, count| Row { subject, cost, count, missing: 0 };
    Ok(match by {
        By::Function => {
            let calls = view.function_calls();
            let calls = |id: FunctionId| calls.as_ref().map(|calls| calls[id.index()]);
            let costs = view.function_ids().zip(view.function_costs(values));
            costs.map(|(id, cost)| row(Subject::Function(id), cost, calls(id))).collect()
        }
        By::Line => {
            view.require(Detail::Lines)?;
            let lines = view.line_costs(values).into_iter();
            lines.map(|((id, line), place)| row(Subject::Place(id, line, None), place.cost, place.runs)).collect()
        }
        By::Opcode => {
            view.require(Detail::Opcodes)?;
            let oplines =
                view.opline_costs(values).into_iter().filter(|(_, at)| at.cost.total > 0 || at.runs > Some(0));
            let subject =
                |id: FrameId| Subject::Place(view.stacks[id].function, view.stacks[id].line, Some(view.opline(id)));
            oplines.map(|(id, place)| row(subject(id), place.cost, place.runs)).collect()
        }
        By::File => groups(view, values, |id| view.path(id)),
        By::Package => groups(view, values, |id| {
            view.stacks[id].file?;
            Some(view.package(id).unwrap_or_else(|| Category::Application.name().into()))
        }),
        By::Stack => {
            let (totals, calls) = (view.inclusive(values), view.values(Metric::Calls));
            let cost = |node: NodeId| Cost { own: values[node.index()], total: totals[node.index()] };
            let calls = |node: NodeId| calls.map(|calls| calls[node.index()]);
            view.node_ids().map(|node| row(Subject::Stack(node), cost(node), calls(node))).collect()
        }
    })
}

/// A function that has no group, such as a built-in one, counts for the group of its caller.
fn groups(view: &View, values: &[u64], name_of: impl Fn(FunctionId) -> Option<String>) -> Vec<Row> {
    let mut ids = FxHashMap::from_iter([(Category::Engine.name().to_owned(), 0)]);
    let of_function: Vec<Option<usize>> = (view.function_ids())
        .map(|id| {
            let next = ids.len();
            let gap = || view.is_truncated(id).then(|| view.name(id).to_owned());
            Some(*ids.entry(name_of(id).or_else(gap)?).or_insert(next))
        })
        .collect();
    let inclusive = view.inclusive(values);
    let mut of_node: Vec<usize> = Vec::with_capacity(values.len());
    for node in view.node_ids() {
        let inherited = view.stacks[node].parent.map_or(0, |parent| of_node[parent.index()]);
        // A lost name's own cost is still its caller's, but what is below a gap has no known caller.
        let is_lost_name =
            view.is_gap(node) && values[node.index()] > 0 && inclusive[node.index()] == values[node.index()];
        of_node.push(of_function[view.function_at(node).index()].filter(|_| !is_lost_name).unwrap_or(inherited));
    }
    let costs = view.costs_by(values, ids.len(), |node| Some(of_node[node.index()]));
    ids.into_iter()
        .map(|(name, id)| Row { subject: Subject::Group(name), cost: costs[id], count: None, missing: 0 })
        .collect()
}

/// For each function that has no source, the place from which it costs most. For a statement or an HTTP call that
/// is the application's function, if there is one, since a library sends them all from one line.
fn call_sites(view: &View, values: &[u64]) -> FxHashMap<FunctionId, (FunctionId, u32)> {
    let categories: Vec<Category> = view.function_ids().map(|id| view.category(id)).collect();
    let category = |node: NodeId| categories[view.function_at(node).index()];
    let mut amounts = FxHashMap::default();
    for (node, (code, &value)) in view.node_ids().zip(view.code_frames().into_iter().zip(values)) {
        if let Some(mut code) = code.filter(|_| value > 0 && view.stacks.function_of(node).file.is_none()) {
            if category(node) == Category::External {
                let is_own = |&at: &NodeId| {
                    category(at) == Category::Application && view.stacks.function_of(at).kind == Kind::User
                };
                code = view.stacks.ancestry(node).find(is_own).map_or(code, |own| view.stacks[own].frame);
            }
            let is_code = |&at: &NodeId| view.stacks[at].frame == code;
            if let Some(gap) =
                view.stacks.ancestry(node).skip(1).take_while(|at| !is_code(at)).find(|&at| view.is_gap(at))
            {
                code = view.stacks[gap].frame;
            }
            let site = (view.stacks[code].function, view.stacks[code].line);
            add(amounts.entry((view.function_at(node), site)).or_default(), value);
        }
    }
    let mut sites: Vec<_> = amounts.into_iter().collect();
    sites.sort_unstable_by_key(|&(site, amount)| (amount, site));
    sites.into_iter().map(|(site, _)| site).collect()
}
