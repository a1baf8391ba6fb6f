//! Who holds memory in `alloc` mode: now, at the peak, and over time.

use prof_profile::{Metric, NodeId, Recorder, Snapshot};

use crate::record::Record;

#[derive(Default)]
pub struct Holdings {
    total: u64,
    peak: u64,
    /// The nodes whose live bytes have changed since the peak.
    changed: Vec<NodeId>,
    is_changed: Vec<bool>,
    /// Set when the script has ended or died, as what PHP frees after that tells nothing.
    pub is_frozen: bool,
}

impl Holdings {
    pub fn add(&mut self, recorder: &mut Recorder, node: NodeId, bytes: u64) {
        if self.is_frozen {
            return;
        }
        recorder.add(Metric::Live, node, bytes);
        self.note_change(node);
        self.total += bytes;
        if self.total > self.peak {
            self.peak = self.total;
            for node in self.changed.drain(..) {
                self.is_changed[node.index()] = false;
                recorder.set(Metric::Peak, node, recorder.get(Metric::Live, node));
            }
        }
    }

    pub fn remove(&mut self, recorder: &mut Recorder, node: NodeId, bytes: u64) {
        if !self.is_frozen {
            recorder.set(Metric::Live, node, recorder.get(Metric::Live, node) - bytes);
            self.note_change(node);
            self.total -= bytes;
        }
    }

    fn note_change(&mut self, node: NodeId) {
        self.is_changed.resize(self.is_changed.len().max(node.index() + 1), false);
        if !std::mem::replace(&mut self.is_changed[node.index()], true) {
            self.changed.push(node);
        }
    }

    pub fn snapshot(&self, Record { recorder, summary, .. }: &mut Record) {
        let held = (0..).zip(recorder.values(Metric::Live).iter().copied()).filter(|&(_, bytes)| bytes != 0);
        let (nodes, bytes) = held.unzip();
        recorder.timeline.live.push(Snapshot { time_ns: summary.duration_ns, nodes, bytes });
    }
}
