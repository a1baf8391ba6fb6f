//! From a profile's chunks to its file: the channel, the collector's thread, and the directory's rules.

mod collector;
mod destination;
mod files;
mod quota;
mod rollups;
mod stamps;

pub use collector::Collector;
pub use destination::Destination;
pub use stamps::note_compiled;
