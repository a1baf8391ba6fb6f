//! Other tools' formats.

pub mod callgrind;
pub mod chrome;
mod events;
pub mod folded;
pub mod pprof;
pub mod speedscope;

use prof_profile::Metric;

use crate::view::{View, sum};

/// The view's metrics, `first` first: most readers open on that one.
pub fn metrics_from(view: &View, first: Metric) -> Vec<Metric> {
    std::iter::once(first).chain(view.metrics().filter(|&metric| metric != first)).collect()
}

/// Whether the timed samples add up to the view's wall time, give or take a hundredth. A trace's do not, as they
/// still hold the tracer's cost.
pub fn has_timeline(view: &View) -> bool {
    let timed = sum(view.runs.iter().flat_map(|run| &run.timeline.samples).map(|sample| sample.wall_ns));
    timed > 0 && timed.abs_diff(view.total(Metric::Wall)) <= timed / 100
}
