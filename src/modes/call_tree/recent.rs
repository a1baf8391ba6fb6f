//! A cache of the calls that have been repeated: from the caller's node and the function to the callee's node.
//!
//! Most contexts of a web request are entered once, and a look here would wait for memory in vain. So the caller's
//! node, which is at hand, has a filter that tells most of those calls that they have no row.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Zeroable;

use super::tree::Node;

/// It fits the processor's second-level cache beside the program, and holds the calls that a program repeats.
const ROWS: usize = 1 << 12;

#[derive(Clone, Copy, Zeroable)]
struct Row {
    function: u64,
    parent: u32,
    node: u32,
}

/// A call has one place, and takes it from any other.
pub struct Recent {
    rows: Box<[Row]>,
    /// How far a hash is shifted to give a row's position.
    shift: u32,
}

impl Recent {
    pub fn new(is_large: bool) -> Self {
        let len = if is_large { ROWS } else { 64 };
        Self { rows: bytemuck::zeroed_slice_box(len), shift: u64::BITS - len.ilog2() }
    }

    pub fn is_large(&self) -> bool {
        self.rows.len() == ROWS
    }

    /// `function` is not 0.
    #[inline(always)]
    pub fn get(&self, (parent, caller): (u32, &Node), function: u64) -> Option<u32> {
        let place = self.place(parent, function);
        (caller.repeated.load(Relaxed) >> (place % 32) & 1 != 0).then_some(())?;
        let row = self.rows.get(place)?;
        (row.function == function && row.parent == parent).then_some(row.node)
    }

    #[inline(always)]
    pub fn set(&mut self, (parent, caller): (u32, &Node), function: u64, node: u32) {
        let place = self.place(parent, function);
        caller.repeated.store(caller.repeated.load(Relaxed) | 1 << (place % 32), Relaxed);
        self.rows[place] = Row { function, parent, node };
    }

    #[inline(always)]
    fn place(&self, parent: u32, function: u64) -> usize {
        const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
        ((function ^ u64::from(parent) << 32).wrapping_mul(GOLDEN) >> self.shift) as usize
    }
}
