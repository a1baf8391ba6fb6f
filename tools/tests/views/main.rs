//! The reading commands, run on profiles whose every value is known.

mod annotate;
mod blame;
mod check;
mod context;
mod diff;
mod endpoints;
mod explain;
mod exports;
mod flamegraph;
mod limits;
mod releases;
mod selection;
mod support;
mod text;
mod top;
