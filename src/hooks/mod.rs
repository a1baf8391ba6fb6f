//! What the engine calls while a profile runs: a module for each mode, and those that all modes share.

pub mod alloc;
mod arena;
mod cursor;
pub mod engine;
mod holdings;
pub mod opcode;
pub mod process;
mod recent;
pub mod sample;
pub mod trace;
mod tree;
pub mod waits;

use prof_profile::{Metric, Mode};

use crate::record::{Record, Ticks};

/// What a mode keeps beside the samples, for either thread to bring into the record.
#[derive(Default)]
pub enum Source {
    #[default]
    Samples,
    Calls(trace::Harvest),
    Ops(opcode::Harvest),
    Memory(holdings::Holdings),
}

impl Source {
    /// `None` if there is not enough memory.
    pub fn new(mode: Mode) -> Option<Self> {
        Some(match mode {
            Mode::Sample | Mode::Spans => Self::Samples,
            Mode::Trace => Self::Calls(trace::Harvest::new()?),
            Mode::Opcode => Self::Ops(opcode::Harvest::new()?),
            Mode::Alloc => Self::Memory(holdings::Holdings::default()),
        })
    }

    pub fn metrics(&self) -> &'static [Metric] {
        use Metric::*;
        match self {
            Self::Samples => &[Wall, Cpu],
            Self::Calls(_) => &[Wall, Cpu, Calls],
            Self::Ops(_) => &[Wall, Cpu, Ops],
            Self::Memory(_) => &[Wall, Cpu, Alloc, Allocs, Live, Peak],
        }
    }

    fn replace_tree(&mut self, larger: std::sync::Arc<tree::Tree>) {
        match self {
            Self::Calls(harvest) => harvest.tree = larger,
            Self::Ops(harvest) => harvest.tree = larger,
            Self::Samples | Self::Memory(_) => {}
        }
    }

    /// Brings the record up to date, before a batch is cut.
    pub fn harvest(&mut self, record: &mut Record, ticks: &Ticks) {
        match self {
            Self::Samples => {}
            Self::Calls(harvest) => harvest.reap(record, ticks),
            Self::Ops(harvest) => harvest.reap(record),
            Self::Memory(holdings) => holdings.snapshot(record),
        }
    }

    /// For the end of the session. Gives the bytes that are still held: a large tree is left to the collector.
    pub fn close(&mut self, record: &mut Record, ticks: &Ticks) -> usize {
        let bytes = match self {
            Self::Samples | Self::Memory(_) => return 0,
            Self::Calls(harvest) => harvest.close(),
            Self::Ops(harvest) => harvest.bytes(),
        };
        if bytes > 16 << 10 {
            return bytes;
        }
        std::mem::take(self).harvest(record, ticks);
        0
    }
}
