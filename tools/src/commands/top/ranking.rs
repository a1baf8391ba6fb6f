//! The table of what costs most.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, bail};
use prof_profile::{FrameId, FunctionId, Metric, NodeId};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{Body, Top, findings, function_json, joined, stack_json, stack_text};
use crate::analysis::{Analysis, Place};
use crate::output::{self, DIM};
use crate::text;
use crate::view::{Category, Cost, Detail, LineRange, View, add, sum};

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
    /// Packages, plugins and themes, each with what it makes others do
    #[value(alias = "packages")]
    Package,
    /// Hooks and events, each with its callbacks
    #[value(alias = "hooks", alias = "event", alias = "events")]
    Hook,
    /// Templates, each with what it calls
    #[value(alias = "views", alias = "template", alias = "templates")]
    View,
    /// The jobs of a queue's worker
    #[value(alias = "jobs")]
    Job,
    /// PHPUnit's tests
    #[value(alias = "tests")]
    Test,
    /// Whole stacks
    #[value(alias = "stacks")]
    Stack,
    /// The classes in a snapshot of the heap
    #[value(alias = "classes")]
    Class,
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
    Place(FunctionId, LineRange, Option<String>),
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
        let mut rows = rows(&top.analysis, top.values, by)?;
        if let Some(gaps) = top.view.notable_gap_values(top.values).filter(|_| by != By::Stack) {
            let seen = self::rows(&top.analysis, &gaps, by)?.into_iter().map(|row| (row.subject, row.cost.total));
            let (seen, all) = (BTreeMap::from_iter(seen), sum(gaps));
            rows.iter_mut().for_each(|row| row.missing = all - seen.get(&row.subject).map_or(0, |&seen| seen.min(all)));
        }
        rows.retain(|row| row.cost.total > 0 || row.count > Some(0));
        if order == Order::Count && !rows.is_empty() && rows.iter().all(|row| row.count.is_none()) {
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
            By::Hook => &["hook or event"],
            By::View => &["template"],
            By::Job => &["job"],
            By::Test => &["test"],
            By::Function | By::Stack | By::Class => &["function", "where"],
        };
        titles.extend(words.iter().map(|&word| word.into()));

        let causes = if self.by == By::Function { causes(&top.analysis, top.values) } else { Default::default() };
        // Samples miss quick calls, so the time of one comes from the clock.
        let waited = view.values(Metric::Waited).filter(|_| view.has_exact_waits() && top.metric == Metric::Wall);
        let waited = waited.map(|waited| view.function_costs(waited));
        let rows = self.rows.iter().map(|Row { subject, cost, count, missing }| {
            let mut cells = [top.cells(cost.own), top.cells(cost.total)].concat();
            let at_least = top.at_least(*missing);
            cells[2].insert_str(0, at_least);
            let count = count.filter(|&count| count > 0);
            cells.extend(has_counts.then(|| count.map(text::count).unwrap_or_default()));
            let total = match (subject, &waited) {
                (Subject::Function(id), Some(waited)) => waited[id.index()].total,
                _ => cost.total,
            };
            let per_call = count
                .filter(|_| top.has_calls_of_all_runs())
                .map(|calls| format!("{at_least}{}", text::amount(top.metric, total / calls)));
            cells.extend(has_per_call.then(|| per_call.unwrap_or_default()));
            match subject {
                &Subject::Function(id) => {
                    let place =
                        causes.get(&id).map_or_else(|| view.location(id, 0), |&it| cause_text(view, it, cost.own));
                    cells.extend([view.short_name(id).into(), place]);
                }
                Subject::Place(id, line, opline) => {
                    cells.extend(opline.clone());
                    cells.extend([view.range_location(*id, *line), view.short_name(*id).into()]);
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
        text + &findings::repeats_text(&top.analysis)
    }

    fn json(&self, top: &Top) -> Value {
        let view = top.view;
        let row = |Row { subject, cost, count, missing }: &Row| {
            let subject = match subject {
                &Subject::Function(id) => function_json(view, id, view.stacks[id].line),
                Subject::Place(id, lines, None) => {
                    let last_line = (!lines.is_exact()).then_some(lines.last);
                    joined(function_json(view, *id, lines.first), json!({"last_line": last_line}))
                }
                Subject::Place(id, line, opline) => {
                    joined(function_json(view, *id, line.first), json!({"opcode": opline}))
                }
                Subject::Group(name) => json!({"name": name}),
                &Subject::Stack(node) => json!({"stack": stack_json(view, node)}),
            };
            let costs = json!({"self": cost.own, "total": cost.total, self.count_title(): count});
            joined(joined(subject, costs), super::upper_bound_json(cost.total, *missing))
        };
        json!({"rows": self.rows.iter().map(row).collect::<Value>(), "repeats": findings::repeats_json(&top.analysis)})
    }
}

fn rows(analysis: &Analysis, values: &[u64], by: By) -> Result<Vec<Row>> {
    let view = analysis.view;
    let row = |subject, cost, count| Row { subject, cost, count, missing: 0 };
    Ok(match by {
        By::Function => {
            let calls = view.function_calls();
            let counted = view.counted_calls().map(|calls| view.function_costs(&calls));
            let counted = |id: FunctionId| Some(counted.as_ref()?[id.index()].own).filter(|&calls| calls > 0);
            let calls = |id: FunctionId| calls.as_ref().map(|calls| calls[id.index()]).or_else(|| counted(id));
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
            let subject = |id: FrameId| {
                Subject::Place(view.stacks[id].function, LineRange::of(&view.stacks[id]), Some(view.opline(id)))
            };
            oplines.map(|(id, place)| row(subject(id), place.cost, place.runs)).collect()
        }
        By::File => files(view, values),
        By::Package => {
            let costs = analysis.owners.all.iter().zip(analysis.owners.costs(view, values));
            costs.map(|(owner, cost)| row(Subject::Group(owner.name.clone()), cost, None)).collect()
        }
        By::Hook => contexts(view, values, &["hook", "event"])?,
        By::View => contexts(view, values, &["view"])?,
        By::Job => contexts(view, values, &["job"])?,
        By::Test => contexts(view, values, &["test"])?,
        By::Class => bail!("only a snapshot of the heap has classes. Leave --metric out, or pass --metric retained."),
        By::Stack => {
            let (totals, calls) = (view.inclusive(values), view.values(Metric::Calls));
            let cost = |node: NodeId| Cost { own: values[node.index()], total: totals[node.index()] };
            let calls = |node: NodeId| calls.map(|calls| calls[node.index()]);
            view.node_ids().map(|node| row(Subject::Stack(node), cost(node), calls(node))).collect()
        }
    })
}

/// A name's own cost is all that ran within it, and not within another that has one of these tags.
fn contexts(view: &View, values: &[u64], tags: &[&str]) -> Result<Vec<Row>> {
    let (names, innermost) = view.contexts(tags);
    if names.is_empty() {
        bail!("no stack is within a {}. prof.context takes rules for a framework that prof does not know.", tags[0]);
    }
    let costs = view.costs_by(values, names.len(), |node| innermost[node.index()]);
    let own_frame = |node: NodeId| view.tagged(node, tags).and(innermost[node.index()]);
    let calls =
        view.values(Metric::Calls).filter(|_| tags != ["view"]).map(|it| view.costs_by(it, names.len(), own_frame));
    let row = |(at, name): (usize, &str)| {
        let count = calls.as_ref().map(|calls| calls[at].own);
        Row { subject: Subject::Group(name.into()), cost: costs[at], count, missing: 0 }
    };
    Ok(names.into_iter().enumerate().map(row).collect())
}

/// A function that has no file, such as a built-in one, counts for the file of its caller.
fn files(view: &View, values: &[u64]) -> Vec<Row> {
    let mut ids = FxHashMap::from_iter([(Category::Engine.name().to_owned(), 0)]);
    let of_function: Vec<Option<usize>> = (view.function_ids())
        .map(|id| {
            let next = ids.len();
            let gap = || view.is_truncated(id).then(|| view.name(id).to_owned());
            Some(*ids.entry(view.path(id).or_else(gap)?).or_insert(next))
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

/// For each function that has no source: the line that causes most of its own cost, and how much.
fn causes(analysis: &Analysis, values: &[u64]) -> FxHashMap<FunctionId, (Place, u64)> {
    let view = analysis.view;
    let mut amounts = FxHashMap::default();
    for (node, &value) in view.node_ids().zip(values) {
        let blamed = analysis.blame.of(node);
        if value > 0 && blamed != node && view.stacks.function_of(node).file.is_none() {
            add(amounts.entry((view.function_at(node), Place::of(view, blamed))).or_default(), value);
        }
    }
    let mut causes = Vec::from_iter(amounts);
    causes.sort_unstable_by_key(|&(cause, amount)| (amount, cause));
    causes.into_iter().map(|((function, place), amount)| (function, (place, amount))).collect()
}

/// `from src/Repo.php:41`, after that line's own part of the function's cost unless it has caused all of it.
fn cause_text(view: &View, (Place { function, line }, amount): (Place, u64), whole: u64) -> String {
    let part = if amount >= whole - whole / 200 { String::new() } else { format!("{} ", text::percent(amount, whole)) };
    format!(
        "{part}from {}",
        if line == 0 { view.short_name(function).to_owned() } else { view.location(function, line) }
    )
}
