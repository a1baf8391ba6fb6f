//! The reading commands, run on profiles whose every value is known.

mod annotate;
mod check;
mod diff;
mod endpoints;
mod exports;
mod flamegraph;
mod limits;
mod selection;
mod support;
mod text;
mod top;
