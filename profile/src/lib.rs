//! The data model and the file format, shared by the extension and the `prof` command.
//!
//! A [`Recorder`] cuts a running profile into [`Batch`]es, a [`Writer`] appends them to a file, [`read`] gives the
//! file back as a [`Recording`], and a [`Profile`] merges any number of recordings for the views.

#![forbid(unsafe_code)]

pub mod attach;
mod batch;
mod chunk;
mod correction;
pub mod dir;
pub mod duration;
pub mod endpoint;
pub mod heap;
mod metric;
mod profile;
pub mod read;
mod recorder;
mod release;
pub mod rollup;
mod stacks;
mod summary;
pub mod switch;
mod table;
mod timeline;
mod write;

pub use batch::{Batch, OpCounts};
pub use metric::Metric;
pub use profile::{Profile, Run};
pub use read::{Recording, State};
pub use recorder::Recorder;
pub use stacks::{
    FileId, Frame, FrameId, Function, FunctionId, Kind, Node, NodeId, Op, OpcodeId, SourceFile, Stacks, Stamp,
};
pub use summary::{FailedAllocation, Label, Mode, NamedFrame, Opcache, Outcome, Summary};
pub use timeline::{MemoryPoint, Sample, Snapshot, Timeline};
pub use write::Writer;
