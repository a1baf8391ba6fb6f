//! The modes. Each is one module behind [`Mode`], and this list is the only place that names them.

mod alloc;
mod call_tree;
mod opcode;
mod sample;
mod trace;
mod uncached;

use crate::session::Mode;

/// What runs where another mode cannot.
pub const FALLBACK: &dyn Mode = &sample::SampleMode;
pub const ALL: [&dyn Mode; 4] = [FALLBACK, &trace::TraceMode, &opcode::OpcodeMode, &alloc::AllocMode];

pub fn of(id: prof_profile::Mode) -> Option<&'static dyn Mode> {
    ALL.into_iter().find(|mode| mode.id() == id)
}
