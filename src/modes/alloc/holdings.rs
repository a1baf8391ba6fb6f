//! Who holds memory in `alloc` mode: now, at the peak, and over time.

use prof_profile::{Metric, NodeId, NodeSet, ProfileBuilder, Snapshot};
use prof_recorder::Recorder;

#[derive(Default)]
pub struct Holdings {
    total: u64,
    peak: u64,
    /// The nodes whose live bytes have changed since the peak.
    changed: NodeSet,
    /// Set when the script has ended or died, as what PHP frees after that tells nothing.
    pub is_frozen: bool,
}

impl Holdings {
    pub fn add(&mut self, profile: &mut ProfileBuilder, node: NodeId, bytes: u64) {
        if self.is_frozen {
            return;
        }
        profile.add(Metric::Live, node, bytes);
        self.changed.insert(node);
        self.total += bytes;
        if self.total > self.peak {
            self.peak = self.total;
            for node in self.changed.drain() {
                profile.set(Metric::Peak, node, profile.get(Metric::Live, node));
            }
        }
    }

    pub fn remove(&mut self, profile: &mut ProfileBuilder, node: NodeId, bytes: u64) {
        if !self.is_frozen {
            profile.set(Metric::Live, node, profile.get(Metric::Live, node) - bytes);
            self.changed.insert(node);
            self.total -= bytes;
        }
    }

    pub fn snapshot(&self, Recorder { profile, summary, .. }: &mut Recorder) {
        let held = (0..).zip(profile.values(Metric::Live).iter().copied()).filter(|&(_, bytes)| bytes != 0);
        let (nodes, bytes) = held.unzip();
        profile.timeline.live.push(Snapshot { time_ns: summary.duration_ns, nodes, bytes });
    }
}
