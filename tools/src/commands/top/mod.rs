mod endpoints;
mod findings;
mod function;
mod growth;
mod heap;
mod ranking;

use std::process::ExitCode;

use anyhow::Result;
use prof_profile::{FunctionId, Metric, NodeId};
use serde_json::{Value, json};

use crate::analysis::Analysis;
use crate::output::{self, BOLD, CAUTION, DIM};
use crate::pattern::Pattern;
use crate::select::Input;
use crate::text::{self, Unit};
use crate::view::{MetricChoice, View, sum};
use endpoints::{Subject, SubjectParser};
pub use heap::Tree as HeapTree;
use ranking::{By, Order, Ranking};

/// Rank functions, lines, opcodes or packages by their cost
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof top                                  The newest run
  prof top --by line                        Which lines cost most
  prof top --by package --url /checkout     Composer packages and WordPress plugins, over all such requests
  prof top --by hook                        Which hooks and events cost most; also view, job and test
  prof top --by endpoint --since 1h         Which routes cost most, with their percentiles
  prof top --function 'Repo::find'          Who calls it, and what it calls
  prof top --metric retained                Who holds the memory (in a snapshot of the heap)
  prof top --metric live --by stack         Where it was allocated (alloc mode)
  prof top --growth                         What leaks in a worker that is still running (alloc mode)
  prof top --json | jq '.rows[0]'")]
pub struct Args {
    /// What to rank
    #[arg(long, value_name = "WHAT", ignore_case = true, default_value = "function", value_parser = SubjectParser)]
    by: Subject,
    /// What to rank by
    #[arg(long, value_name = "COLUMN", ignore_case = true, default_value = "self")]
    sort: Order,
    /// Show this function's callers and callees
    #[arg(long, value_name = "PATTERN", conflicts_with_all = ["by", "sort"])]
    function: Option<Pattern>,
    /// Rank stacks by the bytes that they keep per minute (alloc mode)
    #[arg(long, conflicts_with_all = ["by", "sort", "function", "metric"])]
    growth: bool,
    /// How many rows; 0 for all [default: 20; with --json all]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    metric: MetricChoice,
    #[command(flatten)]
    input: Input,
}

const DEFAULT_LIMIT: usize = 20;

pub fn run(args: Args) -> Result<ExitCode> {
    let limit = output::row_limit(args.limit, (!args.json).then_some(DEFAULT_LIMIT));
    let by = match &args.by {
        Subject::Code(by) => *by,
        Subject::Requests(grouping) => return endpoints::print(&args, grouping, limit).map(|()| ExitCode::SUCCESS),
    };
    let view = args.input.load()?;
    let implied = (by == By::Class).then_some(Metric::Retained);
    let (metric, values) =
        view.measure(if args.growth { Some(Metric::Live) } else { args.metric.metric.or(implied) })?;
    let top = Top { view: &view, analysis: Analysis::new(&view), metric, values, total: view.total(metric), limit };
    let body: Box<dyn Body> = match &args.function {
        Some(pattern) => Box::new(function::Relatives::new(&top, pattern)?),
        None if args.growth => Box::new(growth::Growth::new(&top)?),
        None => top.ranking(by, args.sort)?,
    };
    match args.json {
        true => output::print_json(&top.json(&*body))?,
        false => output::print(&top.text(&*body))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// What `prof top --limit <limit>` prints, warnings included, for [`output::eprint`].
pub fn summary(view: &View, limit: usize) -> Result<String> {
    let (metric, values) = view.measure(None)?;
    let top = Top { view, analysis: Analysis::new(view), metric, values, total: view.total(metric), limit };
    Ok(top.text(&*top.ranking(By::Function, Order::Own)?))
}

/// What every form of the command works from.
struct Top<'a> {
    view: &'a View,
    analysis: Analysis<'a>,
    metric: Metric,
    values: &'a [u64],
    total: u64,
    limit: usize,
}

/// What stands between the heading and the warnings.
trait Body {
    fn text(&self, top: &Top) -> String;
    /// An object, whose members join the common ones.
    fn json(&self, top: &Top) -> Value;
}

impl Top<'_> {
    fn ranking(&self, by: By, order: Order) -> Result<Box<dyn Body>> {
        Ok(match (by, matches!(self.metric, Metric::Retained | Metric::Values)) {
            (By::Function, true) => Box::new(HeapTree::new(self)?),
            (By::Class, true) => Box::new(heap::Classes::new(self, order)?),
            _ => Box::new(Ranking::new(self, by, order)?),
        })
    }

    fn text(&self, body: &dyn Body) -> String {
        let view = self.view;
        let body = match view.why_empty(self.metric) {
            Some(why) => format!("Nothing to rank: {why}.\n"),
            None => body.text(self),
        };
        let warnings = view.warnings().into_iter().map(|warning| format!("{CAUTION}warning:{CAUTION:#} {warning}\n"));
        let notes = self.analysis.basis.describe_sums(self.metric).into_iter().chain(view.notes());
        let remarks = warnings.chain(notes.map(|note| format!("{DIM}{note}{DIM:#}\n"))).collect();
        let parts = [findings::memory_limit(view), self.heading(), body, remarks];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }

    fn heading(&self) -> String {
        let view = self.view;
        let mut facts = self.analysis.totals();
        let split = self.analysis.time_split();
        let (parts, whole) = (split.parts(), sum(split.parts().map(|(_, time)| time)));
        let notable = parts[1..].iter().filter(|(_, time)| *time > whole / 10);
        facts.splice(2..2, notable.map(|(name, time)| format!("{} {name}", text::percent(*time, whole))));
        let mode = view.mode().map_or(String::new(), |mode| format!(" ({} mode)", mode.name()));
        format!("{BOLD}{}{BOLD:#}{mode}\n{}\n", view.title(), facts.join(", "))
    }

    fn json(&self, body: &dyn Body) -> Value {
        let view = self.view;
        let totals: serde_json::Map<_, _> = view.metrics().map(|m| (m.name().into(), view.total(m).into())).collect();
        let common = json!({
            "title": view.title(),
            "profiles": view.runs.len(),
            "requests": self.analysis.basis.count_of(self.metric),
            "mode": view.mode().map(|mode| mode.name()),
            "metric": self.metric.name(),
            "unit": Unit::of(self.metric).name(),
            "total": self.total,
            "totals": totals,
            "peak_memory": view.summaries().map(|summary| summary.peak_memory).max(),
            "hit_memory_limit": view.hit_memory_limit(),
            "warnings": view.warnings().into_iter().chain(view.why_empty(self.metric)).collect::<Value>(),
            "notes": view.notes(),
        });
        joined(common, body.json(self))
    }

    /// Whether the calls come from the same runs as the amounts, so that one may be divided by the other.
    fn has_calls_of_all_runs(&self) -> bool {
        self.analysis.basis.count_of(Metric::Calls) == self.analysis.basis.count_of(self.metric)
    }

    /// The sign before a total that may lack this much, if that could show in its share.
    fn at_least(&self, missing: u64) -> &'static str {
        if missing > self.total / 1000 { "≥" } else { "" }
    }

    /// An amount and its share of the whole, as two cells.
    fn cells(&self, amount: u64) -> [String; 2] {
        [text::amount(self.metric, amount), text::percent(amount, self.total)]
    }
}

/// The members of two objects.
fn joined(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(mut second)) = (&mut first, second) {
        first.append(&mut second);
    }
    first
}

/// The member that a total has only if stacks lack callers, of which its subject may be one.
fn upper_bound_json(total: u64, missing: u64) -> Value {
    if missing == 0 { json!({}) } else { json!({"total_at_most": total.saturating_add(missing)}) }
}

fn function_json(view: &View, function: FunctionId, line: u32) -> Value {
    let (name, category) = (view.name(function), view.category(function).name());
    json!({"name": name, "category": category, "file": view.path(function), "line": (line != 0).then_some(line)})
}

/// Outermost first.
fn stack_json(view: &View, node: NodeId) -> Value {
    let frames = view.stacks.ancestry(node).map(|node| view.stacks[view.stacks[node].frame]);
    let frames: Vec<_> = frames.map(|frame| function_json(view, frame.function, frame.line)).collect();
    frames.into_iter().rev().collect()
}

/// Innermost first, a frame a line, without the middle of a deep one. The first line starts with `lead`.
fn stack_text(view: &View, node: NodeId, lead: &str) -> String {
    const INNER: usize = 6;
    const OUTER: usize = 2;
    let describe = |node: NodeId| {
        let frame = view.stacks[view.stacks[node].frame];
        let (name, place) = (view.short_name(frame.function), view.location(frame.function, frame.line));
        match place {
            _ if place.is_empty() => name.to_owned(),
            _ if place.starts_with(name) => place,
            _ => format!("{name}  {DIM}{place}{DIM:#}"),
        }
    };
    let nodes: Vec<NodeId> = view.stacks.ancestry(node).collect();
    let is_shown = |at: usize| at < INNER || at + OUTER >= nodes.len() || nodes.len() == INNER + OUTER + 1;
    let indent = " ".repeat(lead.chars().count() + 2);
    let lines = nodes.iter().enumerate().filter_map(|(at, &node)| match at {
        0 => Some(format!("{BOLD}{lead}{BOLD:#}{}\n", describe(node))),
        _ if is_shown(at) => Some(format!("{indent}{}\n", describe(node))),
        INNER => Some(format!("{indent}{DIM}… {} more{DIM:#}\n", nodes.len() - INNER - OUTER)),
        _ => None,
    });
    lines.collect()
}
