//! Other tools' formats.

pub mod callgrind;
pub mod chrome;
mod events;
pub mod folded;
pub mod pprof;
pub mod speedscope;

use prof_profile::Metric;

use crate::view::View;

/// The view's metrics, `first` first: most readers open on that one.
pub fn metrics_from(view: &View, first: Metric) -> Vec<Metric> {
    std::iter::once(first).chain(view.metrics().filter(|&metric| metric != first)).collect()
}
