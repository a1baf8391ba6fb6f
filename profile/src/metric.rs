//! The quantities that a stack can carry.

/// Each value belongs to the stack itself, not to those below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum Metric {
    /// Nanoseconds that passed.
    Wall = 0,
    /// Nanoseconds on a processor.
    Cpu = 1,
    /// Calls of the innermost function.
    Calls = 2,
    /// Executions of the innermost opline.
    Ops = 3,
    /// Bytes allocated.
    Alloc = 4,
    /// Allocations.
    Allocs = 5,
    /// Bytes not yet freed when the script ended, was stopped or died; in a running profile, at the last chunk.
    Live = 6,
    /// Bytes not yet freed when their sum was greatest.
    Peak = 7,
    /// Bytes of opcodes and literals that the compiler made, on the file below `[compile]`.
    Compiled = 8,
    /// Bytes that a path in the heap keeps alive. See [`crate::heap`].
    Retained = 9,
    /// How many strings, arrays, objects and resources those are.
    Values = 10,
    /// Every statement, command and request, counted on the [external](crate::Kind::is_external) frame that names it.
    /// A trace has these in `Calls` instead.
    Waits = 11,
    /// The nanoseconds that those took, by the clock and not by samples.
    Waited = 12,
    /// Nanoseconds for which a fiber or coroutine was suspended here. Those of several overlap, and none is wall time.
    Suspended = 13,
}

impl Metric {
    pub const ALL: [Self; 14] = {
        use Metric::*;
        [Wall, Cpu, Calls, Ops, Alloc, Allocs, Live, Peak, Compiled, Retained, Values, Waits, Waited, Suspended]
    };

    pub fn name(self) -> &'static str {
        [
            "wall",
            "cpu",
            "calls",
            "ops",
            "alloc",
            "allocs",
            "live",
            "peak",
            "compiled",
            "retained",
            "values",
            "waits",
            "waited",
            "suspended",
        ][self as usize]
    }
}
