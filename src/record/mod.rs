//! From the engine's frames to the rows of a profile. Either thread may do this, under the session's lock.

mod markers;
mod names;
mod stacks;
mod ticks;

pub use markers::{Label, MarkerId, Markers};
pub use names::{Names, SHUTDOWN, STARTUP, TRUNCATED};
pub use stacks::{Builder, Place};
pub use ticks::{Tick, Ticks};

use prof_profile::{Recorder, Summary};

/// A profile in the making.
#[derive(Default)]
pub struct Record {
    pub summary: Summary,
    pub recorder: Recorder,
    pub names: Names,
    pub markers: Markers,
    pub builder: Builder,
}
