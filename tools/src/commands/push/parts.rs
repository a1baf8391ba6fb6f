//! Cutting a batch into requests that the server's default limits allow.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use prof_profile::{Metric, NodeId};

use crate::export::pprof;
use crate::view::View;

const MAX_STACKS: usize = 16_000;
/// Before compression. Half of the server's burst.
const MAX_BYTES: usize = 1_000_000;
/// The server files a whole request under one name: `wall`, `process_cpu` or `memory`.
const FAMILIES: [&[Metric]; 3] = [&[Metric::Wall], &[Metric::Cpu], &[Metric::Alloc, Metric::Allocs]];

pub struct Part<'a> {
    view: &'a View,
    metrics: &'static [Metric],
    nodes: Vec<NodeId>,
}

pub struct Body {
    pub zipped: Vec<u8>,
    pub plain_len: usize,
    pub stamp_ms: u64,
}

/// The same view always gives the same parts.
pub fn split(view: &View) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    for metrics in FAMILIES {
        let columns: Vec<&[u64]> = metrics.iter().filter_map(|&metric| view.values(metric)).collect();
        let has_value = |node: &NodeId| columns.iter().any(|column| column[node.index()] > 0);
        let nodes: Vec<NodeId> = view.node_ids().filter(has_value).collect();
        Part { view, metrics, nodes }.cut(MAX_STACKS, &mut parts);
    }
    parts
}

impl Part<'_> {
    fn cut(&self, stacks: usize, parts: &mut Vec<Self>) {
        for nodes in self.nodes.chunks(stacks) {
            let part = Self { nodes: nodes.to_vec(), ..*self };
            match part.plain(0).len().div_ceil(MAX_BYTES) {
                pieces if pieces > 1 && nodes.len() > 1 => part.cut(nodes.len().div_ceil(pieces), parts),
                _ => parts.push(part),
            }
        }
    }

    fn plain(&self, stamp_ms: u64) -> Vec<u8> {
        let (nodes, mut bytes) = (self.nodes.iter().copied(), Vec::new());
        pprof::write(self.view, self.metrics, nodes, stamp_ms.saturating_mul(1_000_000), &mut bytes)
            .expect("writing to memory cannot fail");
        bytes
    }

    pub fn body(&self, stamp_ms: u64) -> Body {
        let plain = self.plain(stamp_ms);
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        let zipped = encoder.write_all(&plain).and_then(|()| encoder.finish()).expect("writing to memory cannot fail");
        Body { zipped, plain_len: plain.len(), stamp_ms }
    }
}
