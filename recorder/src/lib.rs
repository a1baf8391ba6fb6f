//! From PHP's frames to the names and stacks of a profile. It never calls PHP, starts no thread and touches no file.
//!
//! A [`Walk`] is a stack as it was read through some [`prof_vm::Memory`]. The [`Recorder`] names its frames with the
//! process's [`SymbolTable`], adds the open [`Markers`], and gives the stack's node. [`Ticks`] says when to sample, and
//! [`Recorder::blame`] finds the stack that a tick saw, which may have changed since.

#![forbid(unsafe_code)]

mod additions;
mod application;
mod blame;
mod builder;
mod caches;
mod confirm;
pub mod context;
mod markers;
mod names;
mod parks;
mod places;
mod recorder;
pub mod redact;
pub mod sql_calls;
mod symbols;
mod ticks;
mod waits;
mod walk;

pub use additions::Addition;
pub use caches::make_room;
pub use markers::{Marker, MarkerId, Markers};
pub use names::{COMPILE, FIBER, GC, Names, SHUTDOWN, STARTUP, TRUNCATED};
pub use parks::{ParkBudget, Parks};
pub use recorder::{Chunk, Recorder};
pub use symbols::{Named, SymbolTable, Unreadable, class_name, function_name};
pub use ticks::{Clocks, CpuDebt, Tick, Ticks};
pub use waits::{Frames, Opening, Shares, shares};
pub use walk::{Step, Walk};
