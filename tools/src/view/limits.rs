//! What a profile lacks because the run passed one of the extension's limits, and how far that can move a figure.
//!
//! A `[truncated]` frame with frames below it is a *gap*: callers were left out there, so own costs are right, but
//! totals may be too low. One with a cost of its own is a *lost name*: a span, statement or host past the limit on
//! distinct names.

use prof_profile::{FunctionId, Kind, Metric, NodeId, Run};

use super::{View, sum};
use crate::text;

const TRUNCATED: &[u8] = b"[truncated]";
/// The extension cuts a span's name, a statement's shape, a label and a URL at about this many bytes.
pub const TEXT_LIMIT: usize = 1000;
const NAME_LIMIT: usize = 4096;
/// A total that may lack less than this part of the whole is right to the digit that is shown.
const NEGLIGIBLE: u64 = 1000;

impl View {
    /// Whether this frame stands for something that was left out.
    pub fn is_gap(&self, node: NodeId) -> bool {
        self.is_truncated(self.function_at(node))
    }

    pub fn is_truncated(&self, function: FunctionId) -> bool {
        self.stacks[function].kind == Kind::Engine && self.stacks[function].name == TRUNCATED
    }

    fn has_gaps(&self) -> bool {
        self.function_ids().any(|function| self.is_truncated(function))
    }

    /// For each node, whether one of its callers is `[truncated]`.
    pub fn below_gaps(&self) -> Vec<bool> {
        let mut is_below = vec![false; self.stacks.nodes().len()];
        if self.has_gaps() {
            for node in self.node_ids() {
                let parent = self.stacks[node].parent;
                is_below[node.index()] = parent.is_some_and(|parent| is_below[parent.index()] || self.is_gap(parent));
            }
        }
        is_below
    }

    /// The values of the stacks that have a gap, and 0 for the others. `None` if they come to nothing.
    pub fn gap_values(&self, values: &[u64]) -> Option<Vec<u64>> {
        let is_below = self.has_gaps().then(|| self.below_gaps())?;
        let kept = Vec::from_iter(values.iter().zip(is_below).map(|(&value, is_below)| value * u64::from(is_below)));
        kept.iter().any(|&value| value > 0).then_some(kept)
    }

    /// The same, but `None` also if the gaps are too small to show in a share.
    pub fn notable_gap_values(&self, values: &[u64]) -> Option<Vec<u64>> {
        let whole = sum(values.iter().copied());
        self.gap_values(values).filter(|gaps| sum(gaps.iter().copied()) >= whole / NEGLIGIBLE)
    }

    /// Whether the profile has only the start of this function's name.
    pub fn is_cut(&self, function: FunctionId) -> bool {
        let function = &self.stacks[function];
        match function.kind {
            Kind::Query if function.name.ends_with(b"...") => true,
            Kind::User | Kind::Builtin | Kind::Script | Kind::Engine => function.name.len() >= NAME_LIMIT,
            _ => function.name.len() >= TEXT_LIMIT,
        }
    }

    /// The cost of the lost names, without what ran inside them.
    pub fn lost_name_cost(&self, values: &[u64]) -> u64 {
        let nodes = self.node_ids().take(if self.has_gaps() { values.len() } else { 0 });
        sum(nodes.filter(|&node| self.is_gap(node)).map(|node| values[node.index()]))
    }

    /// Whole sentences on how much the limits have touched. They are about the stacks before any filter.
    pub(super) fn limit_warnings(&self) -> Vec<String> {
        if !self.has_gaps() {
            return Vec::new();
        }
        let metric = self.default_metric();
        let (values, total) = (self.values(metric).unwrap_or_default(), self.total(metric));
        let share = |amount| format!("{} of the {}", text::percent(amount, total), text::metric(metric));
        let gaps = self.notable_gap_values(values).map(|gaps| {
            format!(
                "{} is in stacks that lack callers, at [truncated]. Self costs are right, but a total, \
                 or what --focus keeps, may lack up to that much.",
                share(sum(gaps))
            )
        });
        let lost = self.lost_name_cost(values);
        let lost_calls = self.lost_name_cost(self.values(Metric::Calls).unwrap_or_default());
        let names = (lost > 0 || lost_calls > 0).then(|| {
            let calls =
                if lost_calls > 0 { format!(" ({})", text::plural(lost_calls as usize, "call")) } else { "".into() };
            format!(
                "There were too many distinct spans, statements and hosts. {}{calls} is in later ones, which are all \
                 named [truncated], so a search or a pattern may miss that much.",
                share(lost)
            )
        });
        gaps.into_iter().chain(names).collect()
    }

    /// A sentence on the names that are cut at the limit on their length, if there are any.
    pub(super) fn cut_names_note(&self) -> Option<String> {
        let is_too_long = |&id: &FunctionId| self.is_cut(id) && self.stacks[id].name.len() >= TEXT_LIMIT;
        let cut = self.function_ids().filter(is_too_long).count();
        let verb = if cut == 1 { "is" } else { "are" };
        let names = text::plural(cut, "long name");
        (cut > 0).then(|| format!("{names} {verb} cut; those that differ only past the cut share one row."))
    }
}

/// The time that one sample of a run's timeline stands for while PHP computes. It exceeds the period once the
/// timeline has been thinned.
pub fn timeline_grain_ns(run: &Run) -> u64 {
    let busy = run.timeline.samples.iter().filter(|sample| sample.cpu_ns > 0);
    let mean = sum(busy.clone().map(|sample| sample.cpu_ns)) / busy.count().max(1) as u64;
    mean.max(run.summary.period_ns)
}
