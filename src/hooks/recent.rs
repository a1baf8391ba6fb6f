//! A cache of the calls that have been made: from the caller's node and the function to the callee's node.

use bytemuck::Zeroable;

/// It fits the processor's second-level cache, and holds the calls that a program repeats.
const ROWS: usize = 1 << 14;

#[derive(Clone, Copy, Zeroable)]
struct Row {
    function: u64,
    parent: u32,
    node: u32,
}

/// A call has one place, and takes it from any other.
pub struct Recent(Box<[Row; ROWS]>);

impl Default for Recent {
    fn default() -> Self {
        Self(bytemuck::zeroed_box())
    }
}

impl Recent {
    /// `function` is not 0.
    #[inline(always)]
    pub fn get(&self, parent: u32, function: u64) -> Option<u32> {
        let row = self.0[place(parent, function)];
        (row.function == function && row.parent == parent).then_some(row.node)
    }

    #[inline(always)]
    pub fn set(&mut self, parent: u32, function: u64, node: u32) {
        self.0[place(parent, function)] = Row { function, parent, node };
    }
}

#[inline(always)]
fn place(parent: u32, function: u64) -> usize {
    const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
    ((function ^ u64::from(parent) << 32).wrapping_mul(GOLDEN) >> (u64::BITS - ROWS.ilog2())) as usize
}
