//! The exact counts and times of the waits that are open, and how one wait is shared among several targets.

use prof_profile::{Kind, Metric, NodeId, ProfileBuilder, Sample};
use smallvec::SmallVec;

use crate::markers::{Marker, MarkerId};

/// One or two frames of a marker, outermost first. Their names must hold no secret.
pub type Frames<'a> = &'a [(Kind, &'a [u8])];

/// A marker as it opens.
#[derive(Clone, Copy)]
pub struct Opening<'a> {
    pub frames: Frames<'a>,
    /// What else the same call waits for. All share its time.
    pub others: &'a [Frames<'a>],
    /// Whether it is one more call of its frames, and not a further step of one.
    pub is_counted: bool,
}

impl Opening<'_> {
    pub fn is_wait(&self) -> bool {
        self.frames.first().is_some_and(|(kind, _)| kind.is_external())
    }
}

/// Where a wait's time goes: the marker's own node first, and each node with its share.
pub type Shares<T> = SmallVec<[(T, f64); 1]>;

/// Each host has the same share, which its requests divide among them. `node` finds a marker's node.
pub fn shares<T>(markers: &[Marker], mut node: impl FnMut(Marker) -> T) -> Shares<T> {
    let siblings = |marker: &Marker| markers.iter().filter(|other| other.0[0] == marker.0[0]).count() as f64;
    let hosts: f64 = markers.iter().map(|marker| 1.0 / siblings(marker)).sum();
    markers.iter().map(|marker| (node(*marker), 1.0 / siblings(marker) / hosts)).collect()
}

#[derive(Default)]
pub struct Waits(Vec<(MarkerId, Shares<NodeId>)>);

impl Waits {
    /// `caller` is the stack that the markers stand on.
    pub fn open(
        &mut self,
        id: MarkerId,
        caller: NodeId,
        markers: &[Marker],
        counts: bool,
        profile: &mut ProfileBuilder,
    ) {
        let node = |marker: Marker| {
            marker.functions().fold(caller, |parent, function| {
                let node = profile.stacks.call(Some(parent), function, 0);
                profile.add(Metric::Waits, node, counts.into());
                node
            })
        };
        self.0.push((id, shares(markers, node)));
    }

    pub fn close(&mut self, id: MarkerId, ns: u64, profile: &mut ProfileBuilder) {
        if let Some(at) = self.0.iter().rposition(|(open, _)| *open == id) {
            for (node, share) in self.0.swap_remove(at).1 {
                profile.add(Metric::Waited, node, (ns as f64 * share) as u64);
            }
        }
    }

    /// The parts of a sample that has fallen on a shared wait, or else the sample itself.
    pub fn divide(&self, sample: Sample) -> SmallVec<[Sample; 1]> {
        // Of the waits of many suspended fibers, one of the latest is running.
        let mut latest = self.0.iter().rev().take(16).map(|(_, shares)| shares);
        let Some(shares) = latest.find(|shares| shares.len() > 1 && shares[0].0 == sample.node()) else {
            return [sample].into();
        };
        let part = |ns: u64, share: f64| (ns as f64 * share) as u64;
        let parts = shares.iter().map(|&(node, share)| Sample {
            node: node.0,
            wall_ns: part(sample.wall_ns, share),
            cpu_ns: part(sample.cpu_ns, share),
            ..sample
        });
        parts.collect()
    }
}
