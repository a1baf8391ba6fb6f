//! Other tools' formats.

pub mod callgrind;
pub mod chrome;
pub mod folded;
pub mod pprof;
pub mod speedscope;

use prof_profile::{FunctionId, Metric};

use crate::view::View;

/// The view's metrics, `first` first: most readers open on that one.
pub fn metrics_from(view: &View, first: Metric) -> Vec<Metric> {
    std::iter::once(first).chain(view.metrics().filter(|&metric| metric != first)).collect()
}

/// The functions of a stack, outermost first.
fn functions_in(view: &View, node: prof_profile::NodeId, stack: &mut Vec<FunctionId>) {
    stack.clear();
    stack.extend(view.stacks.ancestry(node).map(|node| view.function_at(node)));
    stack.reverse();
}
