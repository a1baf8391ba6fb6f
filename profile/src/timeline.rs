//! What a profile keeps in time order. Each series thins out as it grows, so that long runs stay small.

use crate::NodeId;
use crate::lanes::{self, Park, Turn};

const MAX_SAMPLES: usize = 20_000;
const MAX_MEMORY_POINTS: usize = 2_000;
const MAX_SNAPSHOTS: usize = 32;

/// A stretch of time that ends at `time_ns`, and a stack that was seen in it.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Sample {
    /// Since the profile began.
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    #[prost(uint32, tag = "2")]
    pub node: u32,
    #[prost(uint64, tag = "3")]
    pub wall_ns: u64,
    #[prost(uint64, tag = "4")]
    pub cpu_ns: u64,
}

impl Sample {
    pub fn node(&self) -> NodeId {
        NodeId(self.node)
    }
}

/// `memory_get_usage()` at one moment.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct MemoryPoint {
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    #[prost(uint64, tag = "2")]
    pub bytes: u64,
}

/// The live bytes of each stack at one moment. A stack that is not listed held none; one listed twice, the sum.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Snapshot {
    #[prost(uint64, tag = "1")]
    pub time_ns: u64,
    #[prost(uint32, repeated, tag = "2")]
    pub nodes: Vec<u32>,
    #[prost(uint64, repeated, tag = "3")]
    pub bytes: Vec<u64>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Timeline {
    #[prost(message, repeated, tag = "1")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "2")]
    pub memory: Vec<MemoryPoint>,
    #[prost(message, repeated, tag = "3")]
    pub live: Vec<Snapshot>,
    #[prost(message, repeated, tag = "4")]
    pub parks: Vec<Park>,
    #[prost(message, repeated, tag = "5")]
    pub turns: Vec<Turn>,
}

impl Timeline {
    /// Adds a sample. One that continues a wait in the same stack just lengthens the last.
    pub fn push_sample(&mut self, sample: Sample) {
        match self.samples.last_mut() {
            Some(last) if last.node == sample.node && last.cpu_ns == 0 && sample.cpu_ns == 0 => {
                last.time_ns = sample.time_ns;
                last.wall_ns += sample.wall_ns;
            }
            _ => self.samples.push(sample),
        }
    }

    pub(crate) fn append(&mut self, later: Self) {
        self.samples.extend(later.samples);
        self.memory.extend(later.memory);
        self.live.extend(later.live);
        if !later.parks.is_empty() || !later.turns.is_empty() {
            self.parks.extend(later.parks);
            self.turns.extend(later.turns);
            self.thin_lanes();
        }
        self.thin();
    }

    /// Brings what it has of fibers within its limits.
    pub fn thin_lanes(&mut self) {
        lanes::thin_parks(&mut self.parks);
        lanes::thin_turns(&mut self.turns);
    }

    /// Halves each series that is over its limit. Samples keep their sums, and memory keeps its peaks.
    pub fn thin(&mut self) {
        self.thin_to(MAX_SAMPLES);
    }

    /// The same, with a lower limit on samples and points.
    pub fn thin_to(&mut self, limit: usize) {
        thin(&mut self.samples, limit.min(MAX_SAMPLES), |sample| sample.time_ns, absorb_sample);
        let keep_higher = |kept: &mut MemoryPoint, later: &mut MemoryPoint| {
            if later.bytes >= kept.bytes {
                *kept = *later;
            }
        };
        thin(&mut self.memory, limit.min(MAX_MEMORY_POINTS), |point| point.time_ns, keep_higher);
        thin(&mut self.live, MAX_SNAPSHOTS, |snapshot| snapshot.time_ns, std::mem::swap);
    }
}

/// Keeps either stack with a chance that follows its weight, so that thinning favours none.
fn absorb_sample(kept: &mut Sample, later: &mut Sample) {
    kept.wall_ns = kept.wall_ns.saturating_add(later.wall_ns);
    kept.cpu_ns = kept.cpu_ns.saturating_add(later.cpu_ns);
    kept.time_ns = later.time_ns;
    let dice = later.time_ns.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    if (u128::from(dice) * u128::from(kept.wall_ns)) >> 64 < u128::from(later.wall_ns) {
        kept.node = later.node;
    }
}

/// Cuts the run into `limit / 2` equal slots, and leaves one item in each.
fn thin<T>(items: &mut Vec<T>, limit: usize, time: impl Fn(&T) -> u64, absorb: impl Fn(&mut T, &mut T)) {
    if items.len() <= limit {
        return;
    }
    let slot = items.iter().map(&time).max().unwrap_or(0) / (limit as u64 / 2) + 1;
    items.dedup_by(|later, kept| {
        let same_slot = time(later) / slot <= time(kept) / slot;
        if same_slot {
            absorb(kept, later);
        }
        same_slot
    });
}
