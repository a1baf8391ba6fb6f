//! A merged profile as the user asked to see it: filtered, with a unique name for each function.

mod extent;
mod fibers;
mod filter;
mod growth;
mod limits;
mod names;
mod notes;
mod origin;
mod phar;
mod places;
mod releases;
mod source;
mod templates;
mod totals;
mod tree;
mod unify;
mod waits;

use std::sync::OnceLock;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use prof_profile::{FunctionId, Kind, Metric, Mode, NodeId, Outcome, Profile, Run, Stacks, Summary};

pub use extent::function_end;
pub use filter::Filters;
pub use growth::after_warm_up;
pub use limits::{TEXT_LIMIT, timeline_grain_ns};
pub use names::folded_name;
pub use origin::{Category, Role};
pub use places::{LineRange, PlaceCost};
pub use source::read_source;
pub use totals::{Cost, Relative};
pub use tree::{CallTree, Detail, DetailChoice, Label, TreeBuilder, Visit, preorder};
pub use unify::PathMap;
pub use waits::is_counted_builtin;

use crate::text;

/// What the user can change about a profile before any view or export sees it.
#[derive(clap::Args, Clone, Default)]
pub struct Shape {
    /// Read paths that start with FROM as starting with TO, to find a container's sources. FROM may hold a *. May be repeated
    #[arg(long, value_name = "FROM=TO", help_heading = "Selection")]
    pub path_map: Vec<PathMap>,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct MetricChoice {
    /// What to measure [default: wall; in alloc mode alloc, or live if the script died at memory_limit]
    #[arg(short, long, ignore_case = true, value_parser = metric_parser())]
    pub metric: Option<Metric>,
}

pub fn metric_named(name: &str) -> Option<Metric> {
    Metric::ALL.into_iter().find(|metric| metric.name().eq_ignore_ascii_case(name))
}

fn metric_parser() -> impl TypedValueParser<Value = Metric> {
    PossibleValuesParser::new(Metric::ALL.map(Metric::name)).try_map(|name| metric_named(&name).ok_or("no such metric"))
}

/// A function, and a file, has one id here even if it changed between the merged runs. After a filter, the
/// tables may hold functions and frames that no stack uses.
pub struct View {
    pub stacks: Stacks,
    /// The node ids of their timelines are those of `stacks`.
    pub runs: Vec<Run>,
    /// The filters that were applied, as options; empty if none.
    pub filtered_by: String,
    columns: [Option<Vec<u64>>; Metric::ALL.len()],
    names: Vec<String>,
    layout: origin::Layout,
    /// By `FileId`.
    origins: Vec<origin::Origin>,
    /// Whether a filter may have moved the cost of a built-in function to its caller.
    is_folded: bool,
    /// What the limits did to the stacks, which a filter may hide but does not undo.
    limit_warnings: Vec<String>,
    /// For each node of the merged profile, once they have moved: where its values are, and whether its calls are too.
    moves: Option<Vec<Option<(NodeId, bool)>>>,
    walk: OnceLock<Vec<Visit>>,
}

impl From<Profile> for View {
    fn from(profile: Profile) -> Self {
        Self::unified(profile, &[])
    }
}

impl View {
    pub fn new(profile: Profile, shape: &Shape) -> Result<Self> {
        let mut view = Self::unified(profile, &shape.path_map);
        shape.filters.apply(&mut view)?;
        Ok(view)
    }

    fn unified(profile: Profile, path_map: &[PathMap]) -> Self {
        let columns = Metric::ALL.map(|metric| profile.values(metric).map(<[u64]>::to_vec));
        let Profile { stacks, runs, .. } = profile;
        let (filtered_by, names, layout, origins, is_folded, limit_warnings, moves, walk) = Default::default();
        let mut view =
            Self { stacks, runs, filtered_by, columns, names, layout, origins, is_folded, limit_warnings, moves, walk };
        unify::unify(&mut view, path_map);
        view.names = names::unique_names(&view.stacks);
        view.layout = origin::Layout::of(&view.stacks);
        view.origins = origin::of_files(&view.stacks, &view.layout);
        view.limit_warnings = view.limit_warnings();
        view
    }

    /// Replaces the stacks. `moved[n]` is the node that takes over the values of node `n`, if any does. Calls move
    /// only if `same_function(n)`.
    fn move_to(&mut self, stacks: Stacks, moved: &[Option<NodeId>], same_function: impl Fn(usize) -> bool) {
        for (metric, column) in Metric::ALL.into_iter().zip(&mut self.columns) {
            let Some(values) = column else { continue };
            let mut sums = vec![0u64; stacks.nodes().len()];
            for (node, (&value, to)) in values.iter().zip(moved).enumerate() {
                if let Some(to) = to.filter(|_| !matches!(metric, Metric::Calls | Metric::Waits) || same_function(node))
                {
                    sums[to.index()] = sums[to.index()].saturating_add(value);
                }
            }
            *values = sums;
        }
        for timeline in self.runs.iter_mut().map(|run| &mut run.timeline) {
            timeline.samples.retain_mut(|sample| moved[sample.node as usize].map(|to| sample.node = to.0).is_some());
            timeline.parks.retain_mut(|park| moved[park.node as usize].map(|to| park.node = to.0).is_some());
            for snapshot in &mut timeline.live {
                let held = snapshot.nodes.iter().zip(&snapshot.bytes);
                (snapshot.nodes, snapshot.bytes) =
                    held.filter_map(|(&node, &bytes)| Some((moved[node as usize]?.0, bytes))).unzip();
            }
        }
        let step =
            |(node, has_calls): (NodeId, bool)| Some((moved[node.index()]?, has_calls && same_function(node.index())));
        let earlier = self.moves.take().unwrap_or_else(|| self.node_ids().map(|node| Some((node, true))).collect());
        self.moves = Some(earlier.into_iter().map(|place| step(place?)).collect());
        self.stacks = stacks;
        self.walk = OnceLock::new();
    }

    /// The node that has taken over a value which the merged profile had on `node`, if any has.
    pub fn node_for(&self, node: NodeId, metric: Metric) -> Option<NodeId> {
        let Some(moves) = &self.moves else { return Some(node) };
        moves[node.index()].filter(|&(_, has_calls)| has_calls || metric != Metric::Calls).map(|(node, _)| node)
    }

    /// One value per node, or `None` if no run recorded this metric.
    pub fn values(&self, metric: Metric) -> Option<&[u64]> {
        self.columns[metric as usize].as_deref()
    }

    pub fn metrics(&self) -> impl Iterator<Item = Metric> + '_ {
        Metric::ALL.into_iter().filter(|&metric| self.values(metric).is_some())
    }

    pub fn total(&self, metric: Metric) -> u64 {
        sum(self.values(metric).unwrap_or_default().iter().copied())
    }

    pub fn summaries(&self) -> impl Iterator<Item = &Summary> + Clone {
        self.runs.iter().map(|run| &run.summary)
    }

    /// The mode of all the runs, if they agree.
    pub fn mode(&self) -> Option<Mode> {
        let first = self.summaries().next()?.mode();
        self.summaries().all(|summary| summary.mode() == first).then_some(first)
    }

    /// The metric that suits the mode and the outcome.
    pub fn default_metric(&self) -> Metric {
        let choices = match self.mode() {
            Some(Mode::Alloc) if self.hit_memory_limit() => [Metric::Live, Metric::Alloc],
            Some(Mode::Heap) => [Metric::Retained; 2],
            Some(Mode::Alloc) => [Metric::Alloc, Metric::Wall],
            // A short run can have counts although no tick fell in it.
            Some(Mode::Trace) => [Metric::Wall, Metric::Calls],
            Some(Mode::Opcode) => [Metric::Wall, Metric::Ops],
            _ => [Metric::Wall; 2],
        };
        choices.into_iter().find(|&metric| self.total(metric) > 0).unwrap_or(Metric::Wall)
    }

    /// What a sample of time weighs, or 0 if times were not sampled. A run starts with faster ticks, but the slower
    /// ones make most of the noise. Very deep stacks lengthen the period.
    pub fn time_per_sample_ns(&self) -> u64 {
        let ticks = sum(self.summaries().map(|summary| summary.ticks));
        let mean = sum(self.summaries().map(|summary| summary.duration_ns)) / ticks.max(1);
        let period = self.summaries().map(|summary| summary.period_ns).max().unwrap_or(0);
        let busy_mean = sum(self.summaries().map(|summary| summary.cpu_ns)).checked_div(ticks).filter(|_| period > 0);
        period.min(mean.saturating_mul(3)).max(busy_mean.unwrap_or(0))
    }

    /// Whether PHP code may carry the cost of the built-in functions that it called.
    pub fn hides_builtins(&self) -> bool {
        self.is_folded || self.mode() == Some(Mode::Spans)
    }

    pub fn hit_memory_limit(&self) -> bool {
        self.summaries().any(|summary| summary.outcome() == Outcome::MemoryLimit)
    }

    /// The chosen metric, or else the default, with its value per node.
    pub fn measure(&self, choice: Option<Metric>) -> Result<(Metric, &[u64])> {
        let metric = choice.unwrap_or_else(|| self.default_metric());
        match self.values(metric) {
            Some(values) => Ok((metric, values)),
            None if self.stacks.nodes().is_empty() => Ok((metric, &[])),
            None => {
                let has: Vec<_> = self.metrics().map(Metric::name).collect();
                bail!("this profile has {}, but no {}. {}", has.join(", "), metric.name(), how_to_record(metric))
            }
        }
    }

    /// Like [`Self::measure`], but it fails, saying why, if all the values are zero.
    pub fn measure_some(&self, choice: Option<Metric>) -> Result<(Metric, &[u64])> {
        let (metric, values) = self.measure(choice)?;
        match self.why_empty(metric) {
            Some(why) => bail!("nothing to show: {why}."),
            None => Ok((metric, values)),
        }
    }

    pub fn function_ids(&self) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.stacks.functions().len() as u32).map(FunctionId)
    }

    pub fn node_ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.stacks.nodes().len() as u32).map(NodeId)
    }

    pub fn function_at(&self, node: NodeId) -> FunctionId {
        self.stacks[self.stacks[node].frame].function
    }

    /// Safe for a terminal, and shared with no other function.
    pub fn name(&self, function: FunctionId) -> &str {
        &self.names[function.index()]
    }

    /// The path of a function's file, safe for a terminal.
    pub fn path(&self, function: FunctionId) -> Option<String> {
        self.stacks[function].file.map(|file| text::safe(&self.stacks[file].path))
    }

    /// For a table: a script's name is its path, and may be shorter from here.
    pub fn short_name(&self, function: FunctionId) -> &str {
        text::nearby(self.name(function))
    }

    /// `src/Repo.php:41`, or nothing if that would add nothing to the name. Line 0 stands for the declaration.
    pub fn location(&self, function: FunctionId, line: u32) -> String {
        let Some(path) = self.path(function) else { return String::new() };
        let is_script = self.stacks[function].kind == Kind::Script;
        match if line == 0 && !is_script { self.stacks[function].line } else { line } {
            0 if is_script => String::new(),
            0 => text::nearby(&path).to_owned(),
            line => format!("{}:{line}", text::nearby(&path)),
        }
    }

    /// Every node, callers first.
    pub fn walk(&self) -> &[Visit] {
        self.walk.get_or_init(|| preorder(self.stacks.nodes().len(), |node| self.parent_of(node)))
    }

    fn parent_of(&self, node: usize) -> Option<u32> {
        self.stacks.nodes()[node].parent.map(|parent| parent.0)
    }
}

pub fn how_to_record(metric: Metric) -> &'static str {
    match metric {
        Metric::Calls => "Record with PROF_MODE=trace.",
        Metric::Ops => "Record with PROF_MODE=opcode.",
        Metric::Alloc | Metric::Allocs | Metric::Live | Metric::Peak => "Record with PROF_MODE=alloc.",
        Metric::Wall | Metric::Cpu => "Record with PROF_MODE=sample.",
        Metric::Waits | Metric::Waited => "Only a run that waits for a server or a program has it, and no trace.",
        Metric::Suspended => "Only a run in which a fiber or a coroutine is suspended has it.",
        Metric::Compiled => "Only a run that compiles PHP files has it.",
        Metric::Retained | Metric::Values => "Call Prof\\snapshot(), or use prof attach --heap or PROF_MODE=alloc.",
    }
}

/// A file can claim any values, so sums saturate.
pub fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::saturating_add)
}

pub fn add(sum: &mut u64, value: u64) {
    *sum = sum.saturating_add(value);
}
