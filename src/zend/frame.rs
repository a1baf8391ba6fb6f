//! Call frames, and the walk from one to its callers.

use std::hash::Hasher;
use std::mem::offset_of;

use rustc_hash::FxHasher;

use crate::globals::global;
use crate::memory::{self, Live, Memory, Tolerant, field};
use crate::{Function, Identity, sys};

/// Of a longer chain of `yield from`, only this many outer generators are walked: PHP resumes the innermost in one step.
pub const MAX_DELEGATORS: usize = 128;

crate::per_request! {
    /// While the compiler runs: the frame that called it, or 0.
    pub(crate) fn with_compiling: Option<usize> = None
}

/// A `zend_execute_data`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame<M> {
    pub(crate) memory: M,
    pub(crate) address: usize,
}

impl Frame<Live> {
    #[inline(always)]
    pub(crate) fn live(frame: *mut sys::zend_execute_data) -> Self {
        Self { memory: Live(()), address: frame as usize }
    }
}

impl<M: Memory> Frame<M> {
    #[inline(always)]
    pub fn address(self) -> usize {
        self.address
    }

    /// `None` in the engine's placeholder frames.
    #[inline(always)]
    pub fn function(self) -> Option<Function<M>> {
        let address = field!(self.memory, self.address, zend_execute_data.func)? as usize;
        (address != 0).then_some(Function { memory: self.memory, address })
    }

    /// 0 in a placeholder frame.
    #[inline(always)]
    pub fn function_address(self) -> usize {
        self.function().map_or(0, |function| function.address)
    }

    /// The last opline that was saved. See [`crate::Code::at`].
    #[inline(always)]
    pub fn opline(self) -> usize {
        field!(self.memory, self.address, zend_execute_data.opline).map_or(0, |opline| opline as usize)
    }

    /// The address of the frame below, or 0.
    #[inline(always)]
    pub fn caller(self) -> usize {
        field!(self.memory, self.address, zend_execute_data.prev_execute_data).map_or(0, |frame| frame as usize)
    }

    /// This frame, then its callers.
    pub fn stack(self) -> Stack<M> {
        Stack::starting_at(self.memory, self.address)
    }

    /// The frames of the generators that a `yield from` placeholder stands for, outermost first. Says whether
    /// further ones were left out.
    fn delegators(self, into: &mut Vec<usize>) -> Option<bool> {
        let memory = self.memory;
        let this = self.address.wrapping_add(offset_of!(sys::zend_execute_data, This));
        if memory::word::<u8>(memory, this.wrapping_add(offset_of!(sys::zval, u1)))? != sys::IS_OBJECT as u8 {
            return None;
        }
        let mut generator: usize = memory::word(memory, this)?;
        // SAFETY: the class is set at startup.
        if field!(memory, generator, zend_object.ce)? != unsafe { sys::zend_ce_generator } {
            return None;
        }
        loop {
            let inner = field!(memory, generator, zend_generator.node.parent)? as usize;
            let frame = field!(memory, generator, zend_generator.execute_data)? as usize;
            let is_last = inner == 0 || frame == 0;
            if is_last || into.len() >= MAX_DELEGATORS {
                return Some(!is_last);
            }
            into.push(frame);
            generator = inner;
        }
    }
}

/// Frames that have a function, innermost first. Through [`Tolerant`] memory it may never end.
pub struct Stack<M> {
    memory: M,
    next: usize,
    delegators: Vec<usize>,
    is_delegator: bool,
    gaps: Vec<usize>,
}

impl Stack<Live> {
    /// What PHP is running now.
    pub fn current() -> Self {
        let top = Self::top();
        // The optimizer runs built-in functions on a stand-in stack of at most two frames, which lacks the real ones.
        let is_stand_in = |&compiling: &usize| {
            let below = |&frame: &usize| Some(Frame::live(frame as _).caller()).filter(|&caller| caller != 0);
            let frames = || std::iter::successors(Some(top).filter(|&top| top != 0), below).take(3);
            frames().count() < 3 && frames().all(|frame| frame != compiling)
        };
        Self::starting_at(Live(()), with_compiling(|frame| *frame).flatten().filter(is_stand_in).unwrap_or(top))
    }

    /// Two hashes of the next frames, up to this many: of what they are running, and of their addresses.
    #[inline]
    pub fn fingerprint(&mut self, frames: usize) -> (u64, u64) {
        let (mut hash, mut addresses) = (FxHasher::default(), FxHasher::default());
        for (frame, function) in self.take(frames) {
            hash.write_u64(function.identity().map_or(1, Identity::bits));
            hash.write_usize(if function.is_builtin() == Some(true) { 0 } else { frame.opline() });
            addresses.write_usize(frame.address);
        }
        (hash.finish(), addresses.finish())
    }

    /// The address of the innermost frame, or 0.
    pub fn top() -> usize {
        global!(executor.current_execute_data) as usize
    }
}

impl<'a> Stack<&'a Tolerant> {
    /// The stack from an address where a frame once was.
    pub fn at(memory: &'a Tolerant, address: usize) -> Self {
        Self::starting_at(memory, address)
    }
}

impl<M> Stack<M> {
    fn starting_at(memory: M, next: usize) -> Self {
        Self { memory, next, delegators: Vec::new(), is_delegator: false, gaps: Vec::new() }
    }

    /// Whether the last frame given is a generator that waits in `yield from`, which no call hook reports.
    pub fn is_delegator(&self) -> bool {
        self.is_delegator
    }

    /// The addresses of the frames whose callees the walk has left out, as they end a chain of [`MAX_DELEGATORS`].
    pub fn gaps(&self) -> &[usize] {
        &self.gaps
    }

    /// Whether the walk has reached the outermost frame, rather than unreadable memory.
    pub fn is_complete(&self) -> bool {
        self.next == 0
    }
}

impl<M: Memory> Iterator for Stack<M> {
    type Item = (Frame<M>, Function<M>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        // Real stacks have a few placeholders in a row at most; stale memory could hold a ring of them.
        for _ in 0..64 {
            let delegator = self.delegators.pop();
            let address = delegator.unwrap_or(self.next);
            if address == 0 {
                return None;
            }
            let frame = Frame { memory: self.memory, address };
            self.is_delegator = delegator.is_some();
            if !self.is_delegator {
                self.next = field!(self.memory, address, zend_execute_data.prev_execute_data)? as usize;
            }
            match frame.function() {
                Some(function) => return Some((frame, function)),
                None if frame.delegators(&mut self.delegators) == Some(true) => {
                    self.gaps.extend(self.delegators.last())
                }
                None => {}
            }
        }
        None
    }
}
