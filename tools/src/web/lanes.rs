//! The lanes of a timeline: one for each fiber or, where there are too many, one for each stack.

use prof_profile::{Park, Timeline, fold_parks};
use serde::Serialize;

#[derive(Serialize)]
pub struct Lane {
    /// 0 in the lane of a stack.
    fiber: u32,
    /// Start, end, the page's number of the node, and how many fibers are suspended there on average.
    spans: Vec<(u64, u64, u32, f32)>,
}

pub fn lanes(timeline: &Timeline, of_node: &[u32]) -> Vec<Lane> {
    let is_folded = timeline.parks.iter().any(|park| park.fiber == 0);
    let parks = if is_folded { fold_parks(&timeline.parks) } else { timeline.parks.clone() };
    let span = |park: &Park| (park.start_ns, park.end_ns, of_node[park.node as usize], park.fibers() as f32);
    let lanes = parks.chunk_by(|a, b| if is_folded { a.node == b.node } else { a.fiber == b.fiber });
    lanes.map(|parks| Lane { fiber: parks[0].fiber, spans: parks.iter().map(span).collect() }).collect()
}
