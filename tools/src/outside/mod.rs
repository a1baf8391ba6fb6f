//! Reads PHP from another process, which needs no extension. It never stops, signals or writes to its target, and
//! trusts nothing that it reads there.
//!
//! An `Interpreter` is one running PHP, found by its symbols and checked against a table of offsets. A [`Worker`] is
//! a process that runs it. The [`Sampler`] follows a [`Family`] of processes, and leaves a profile for each request.

mod calls;
mod cpu;
mod family;
mod fpm;
#[cfg(test)]
mod garbage;
mod interpreter;
mod memory;
mod ranking;
mod recording;
mod remote;
mod request;
mod roots;
mod sampler;
mod stack;
mod statement;
mod store;
mod symbols;
mod tables;
mod worker;

pub use family::{Family, Purpose};
pub use ranking::Ranking;
pub use recording::Recording;
pub use sampler::{Outcome, Sampler};
pub use worker::Worker;
