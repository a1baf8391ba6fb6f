//! The data model and the file format, shared by the extension and the `prof` command.
//!
//! A [`ProfileBuilder`] cuts a running profile into [`Batch`]es, a [`Writer`] appends them to a file, [`read`] gives the
//! file back as a [`Recording`], and a [`Profile`] merges any number of recordings for the views.

#![forbid(unsafe_code)]

pub mod attach;
mod batch;
mod builder;
mod chunk;
mod correction;
pub mod dir;
pub mod duration;
pub mod endpoint;
mod groups;
pub mod heap;
mod lanes;
mod lot;
mod metric;
mod node_set;
mod packed;
mod profile;
pub mod read;
mod release;
mod remove;
pub mod rollup;
mod stacks;
mod summary;
mod sums;
pub mod switch;
mod table;
mod tally;
mod timeline;
mod write;

pub use batch::{Batch, OpCounts};
pub use builder::ProfileBuilder;
pub use groups::Groups;
pub use lanes::{Park, Turn, fold_parks};
pub use metric::Metric;
pub use node_set::NodeSet;
pub use profile::{Profile, Run};
pub use read::{Recording, State};
pub use remove::remove_if_idle;
pub use stacks::{
    FileId, Frame, FrameId, Function, FunctionId, Kind, Node, NodeId, Op, OpcodeId, SourceFile, Stacks, Stamp,
};
pub use summary::{FailedAllocation, Label, Mode, NamedFrame, Opcache, Outcome, Summary};
pub use timeline::{MemoryPoint, Sample, Snapshot, Timeline};
pub use write::Writer;
