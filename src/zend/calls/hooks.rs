//! What is called for every call.

use prof_vm::Frame;

use crate::Live;

pub trait Hooks {
    fn is_tracing() -> bool;
    /// A function starts, or a generator resumes. This may be called while nothing is traced.
    fn begin(frame: Frame<Live>);
    /// The frame at this address ends or yields, and may have been freed. A bailout skips this, as may a frame that
    /// began before the trace.
    fn end(frame: usize);
    /// How many frames the running stack has, or 0 if nothing is traced.
    fn depth() -> usize;
    /// The calls that the running frame makes will not be reported, as their hooks would overflow the C stack.
    fn skipped_callees(depth: usize);
}
