//! A cache of the calls that have been repeated: from the caller's node and the function to the callee's node.
//!
//! Most contexts of a web request are entered once, and a look here would wait for memory in vain. So the caller's
//! node, which is at hand, has a filter that tells most of those calls that they have no row.

use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Zeroable;

use super::tree::Node;

/// It grows through these numbers of rows, each time that it has been refilled this often. So a web request's stays
/// small enough for the processor's second-level cache, beside the program.
const SIZES: [usize; 4] = [64, 1 << 9, 1 << 12, 1 << 15];
const REFILLS: usize = 8;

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
    misses: usize,
}

impl Default for Recent {
    fn default() -> Self {
        Self::new(SIZES[0])
    }
}

impl Recent {
    fn new(len: usize) -> Self {
        Self { rows: bytemuck::zeroed_slice_box(len), shift: u64::BITS - len.ilog2(), misses: 0 }
    }

    /// `function` is not 0.
    #[inline(always)]
    pub fn get(&self, (parent, caller): (u32, &Node), function: u64) -> Option<u32> {
        let hash = hash(parent, function);
        (caller.repeated.load(Relaxed) & filter_bit(hash) != 0).then_some(())?;
        let row = self.rows.get((hash >> self.shift) as usize)?;
        (row.function == function && row.parent == parent).then_some(row.node)
    }

    #[inline(always)]
    pub fn set(&mut self, (parent, caller): (u32, &Node), function: u64, node: u32) {
        self.misses += 1;
        if self.misses == REFILLS * self.rows.len()
            && let Some(&len) = SIZES.iter().find(|&&len| len > self.rows.len())
        {
            *self = Self::new(len);
        }
        let hash = hash(parent, function);
        caller.repeated.store(caller.repeated.load(Relaxed) | filter_bit(hash), Relaxed);
        self.rows[(hash >> self.shift) as usize] = Row { function, parent, node };
    }
}

#[inline(always)]
fn hash(parent: u32, function: u64) -> u64 {
    const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
    (function ^ u64::from(parent) << 32).wrapping_mul(GOLDEN)
}

#[inline(always)]
fn filter_bit(hash: u64) -> u32 {
    1 << (hash >> 59)
}
