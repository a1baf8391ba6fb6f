//! For each stack, the frame that a finding would name and the call that it made.

use prof_profile::{FunctionId, NodeId};
use rustc_hash::FxHashMap;

use crate::analysis::{Analysis, Place};

#[derive(Clone, Copy)]
pub struct Cause {
    /// The blamed frame, or one of the same function that has the line which it lacks.
    pub frame: NodeId,
    /// The frame of the stack that the blamed one called.
    pub entry: Option<NodeId>,
}

pub fn of_nodes(analysis: &Analysis, wall: &[u64]) -> Vec<Cause> {
    let view = analysis.view;
    let mut causes: Vec<Cause> = Vec::with_capacity(wall.len());
    for node in view.node_ids() {
        let frame = analysis.blame.of(node);
        let caller = view.stacks[node].parent.filter(|_| frame != node);
        let entry = caller.and_then(|caller| if caller == frame { Some(node) } else { causes[caller.index()].entry });
        causes.push(Cause { frame, entry });
    }
    if view.mode().is_none() {
        lend_lines(analysis, wall, &mut causes);
    }
    causes
}

/// A trace has no lines. Merged with samples, its calls count for the sampled line that makes the same call, so that
/// one problem is one finding.
fn lend_lines(analysis: &Analysis, wall: &[u64], causes: &mut [Cause]) {
    let view = analysis.view;
    let call_of = |cause: &Cause| (view.function_at(cause.frame), cause.entry.map(|entry| view.function_at(entry)));
    let has_line = |cause: &Cause| Place::of(view, cause.frame).line != 0;
    let mut lenders: FxHashMap<(FunctionId, Option<FunctionId>), (u64, NodeId)> = FxHashMap::default();
    for (cause, &time) in causes.iter().zip(wall).filter(|(cause, _)| has_line(cause)) {
        let lender = lenders.entry(call_of(cause)).or_insert((time, cause.frame));
        *lender = (time, cause.frame).max(*lender);
    }
    for cause in causes.iter_mut().filter(|cause| !has_line(cause)) {
        cause.frame = lenders.get(&call_of(cause)).map_or(cause.frame, |&(_, frame)| frame);
    }
}
