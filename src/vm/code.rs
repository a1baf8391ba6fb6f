//! The oplines of a function.

use crate::field;
use crate::memory::Memory;

/// The size of a `zend_op`, which is the same in every version on a 64-bit system.
pub const OPLINE: usize = 32;

#[derive(Clone, Copy)]
pub struct Code<M> {
    pub(crate) memory: M,
    /// The address of the first opline.
    pub start: usize,
    pub len: u32,
}

impl<M: Memory> Code<M> {
    pub const OPLINE_SIZE: usize = OPLINE;

    /// Where an opline stands in the code that begins at `start`. It is far past the end if it lies elsewhere.
    #[inline(always)]
    pub fn index_from(start: usize, opline: usize) -> usize {
        opline.wrapping_sub(start).rotate_right(OPLINE.trailing_zeros())
    }

    /// The opline at this address, if it is one of these. A frame's saved opline may be stale or uninitialised.
    #[inline(always)]
    pub fn at(self, address: usize) -> Option<Opline<M>> {
        let index = Self::index_from(self.start, address);
        (index < self.len as usize).then_some(Opline { memory: self.memory, address, index: index as u32 })
    }

    pub fn nth(self, index: u32) -> Option<Opline<M>> {
        self.at(self.start.wrapping_add(index as usize * OPLINE))
    }

    pub fn oplines(self) -> impl Iterator<Item = Opline<M>> {
        (0..self.len).map_while(move |index| self.nth(index))
    }
}

/// One instruction.
#[derive(Clone, Copy)]
pub struct Opline<M> {
    pub(crate) memory: M,
    pub(crate) address: usize,
    pub index: u32,
}

impl<M: Memory> Opline<M> {
    pub fn line(self) -> Option<u32> {
        field!(self.memory, self.address, zend_op.lineno)
    }

    /// One of the numbers in [`crate::opcode`].
    pub fn opcode(self) -> Option<u8> {
        field!(self.memory, self.address, zend_op.opcode)
    }
}
