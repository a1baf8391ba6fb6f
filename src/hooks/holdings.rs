//! Who holds memory in `alloc` mode: now, at the peak, and over time.

use prof_profile::{Metric, NodeId, Recorder, Snapshot};
use rustc_hash::FxHashSet;

use crate::record::Record;

#[derive(Default)]
pub struct Holdings {
    total: u64,
    peak: u64,
    /// The nodes whose live bytes have changed since the peak.
    changed: FxHashSet<NodeId>,
    /// Set when the script has ended or died, as what PHP frees after that tells nothing.
    pub is_frozen: bool,
}

impl Holdings {
    pub fn add(&mut self, recorder: &mut Recorder, node: NodeId, bytes: u64) {
        if self.is_frozen {
            return;
        }
        recorder.add(Metric::Live, node, bytes);
        self.changed.insert(node);
        self.total += bytes;
        if self.total > self.peak {
            self.peak = self.total;
            for node in self.changed.drain() {
                recorder.set(Metric::Peak, node, recorder.get(Metric::Live, node));
            }
            // Draining takes as long as the set was ever large.
            self.changed.shrink_to(16);
        }
    }

    pub fn remove(&mut self, recorder: &mut Recorder, node: NodeId, bytes: u64) {
        if !self.is_frozen {
            recorder.set(Metric::Live, node, recorder.get(Metric::Live, node) - bytes);
            self.changed.insert(node);
            self.total -= bytes;
        }
    }

    pub fn snapshot(&self, Record { recorder, summary, .. }: &mut Record) {
        let held = (0..).zip(recorder.values(Metric::Live).iter().copied()).filter(|&(_, bytes)| bytes != 0);
        let (nodes, bytes) = held.unzip();
        recorder.timeline.live.push(Snapshot { time_ns: summary.duration_ns, nodes, bytes });
    }
}
