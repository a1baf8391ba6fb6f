//! From the engine's frames to the rows of a profile. Either thread may do this, under the session's lock.

mod markers;
mod names;
mod stacks;
mod ticks;

pub use markers::{Label, MarkerId, MarkerState, Markers};
pub use names::{Names, SHUTDOWN, STARTUP, TRUNCATED};
pub use stacks::{Builder, Place};
pub use ticks::{Clocks, CpuDebt, Tick, Ticks};

use prof_profile::{Recorder, Summary};
use rustc_hash::FxHashMap;

/// A profile in the making.
#[derive(Default)]
pub struct Record {
    pub summary: Summary,
    pub recorder: Recorder,
    pub names: Names,
    pub markers: Markers,
    pub builder: Builder,
    /// The cycle collector's runs before the profile began.
    pub earlier_gc_runs: u32,
}

/// Empties a cache that is large: code that is compiled again and again has ever new identities.
pub fn make_room<K, V>(cache: &mut FxHashMap<K, V>) -> &mut FxHashMap<K, V> {
    const MAX_CACHED: usize = 1 << 16;
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    cache
}
