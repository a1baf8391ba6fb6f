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

/// A pprof profile that has no time yet, uncompressed.
pub struct Part(Vec<u8>);

pub struct Body {
    pub zipped: Vec<u8>,
    pub plain_len: usize,
    pub stamp_ms: u64,
}

/// The same view always gives the same parts.
pub fn split(view: &View) -> Vec<Part> {
    let mut parts = Vec::new();
    for metrics in FAMILIES {
        let columns: Vec<&[u64]> = metrics.iter().filter_map(|&metric| view.values(metric)).collect();
        let has_value = |node: &NodeId| columns.iter().any(|column| column[node.index()] > 0);
        cut(view, metrics, &Vec::from_iter(view.node_ids().filter(has_value)), MAX_STACKS, &mut parts);
    }
    parts
}

fn cut(view: &View, metrics: &[Metric], nodes: &[NodeId], stacks: usize, parts: &mut Vec<Part>) {
    for nodes in nodes.chunks(stacks) {
        let mut bytes = Vec::new();
        pprof::write(view, metrics, nodes.iter().copied(), 0, &mut bytes).expect("writing to memory cannot fail");
        match bytes.len().div_ceil(MAX_BYTES) {
            pieces if pieces > 1 && nodes.len() > 1 => cut(view, metrics, nodes, nodes.len().div_ceil(pieces), parts),
            _ => parts.push(Part(bytes)),
        }
    }
}

impl Part {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn body(&self, stamp_ms: u64) -> Body {
        /// `Profile.time_nanos`. A message is the concatenation of its fields, so this one can be appended.
        const TIME_FIELD: u32 = 9;
        let mut time = Vec::new();
        prost::encoding::uint64::encode(
            TIME_FIELD,
            &stamp_ms.saturating_mul(1_000_000).min(i64::MAX as u64),
            &mut time,
        );
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        let written = encoder.write_all(&self.0).and_then(|()| encoder.write_all(&time));
        let zipped = written.and_then(|()| encoder.finish()).expect("writing to memory cannot fail");
        Body { zipped, plain_len: self.0.len() + time.len(), stamp_ms }
    }
}
