//! Call frames, and the walk from one to its callers.

use crate::function::Function;
use crate::memory::{self, Memory};
use crate::{constant, field, offset};

/// Of a longer chain of `yield from`, only this many outer generators are walked: PHP resumes the innermost in one step.
pub const MAX_DELEGATORS: usize = 128;

/// A `zend_execute_data`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame<M> {
    pub(crate) memory: M,
    pub(crate) address: usize,
}

impl<M: Memory> Frame<M> {
    #[inline(always)]
    pub fn at(memory: M, address: usize) -> Self {
        Self { memory, address }
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.address
    }

    #[inline(always)]
    pub fn memory(self) -> M {
        self.memory
    }

    /// `None` in the engine's placeholder frames.
    #[inline(always)]
    pub fn function(self) -> Option<Function<M>> {
        let address = field!(self.memory, self.address, zend_execute_data.func)?;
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
        field!(self.memory, self.address, zend_execute_data.opline).unwrap_or(0)
    }

    /// The address of the frame below, or 0.
    #[inline(always)]
    pub fn caller(self) -> usize {
        field!(self.memory, self.address, zend_execute_data.prev_execute_data).unwrap_or(0)
    }

    /// Whether C code has started it, as it has the outermost frame of every stack.
    #[inline]
    pub fn is_by_engine(self) -> bool {
        self.flags() & constant!(self.memory, ZEND_CALL_TOP) != 0
    }

    #[inline]
    pub fn runs_closure(self) -> bool {
        self.flags() & constant!(self.memory, ZEND_CALL_CLOSURE) != 0
    }

    /// A frame keeps them in the type of `This`. Some memory can only be read in whole words.
    #[inline]
    fn flags(self) -> u32 {
        let offset = offset!(self.memory, zend_execute_data.This) + offset!(self.memory, zval.u1);
        memory::word::<u64>(self.memory, self.address.wrapping_add(offset)).unwrap_or(0) as u32
    }

    /// This frame, then its callers.
    pub fn stack(self) -> Stack<M> {
        Stack::at(self.memory, self.address)
    }

    /// The frames of the generators that a `yield from` placeholder stands for, outermost first. Says whether
    /// further ones were left out.
    fn delegators(self, into: &mut Vec<usize>) -> Option<bool> {
        let memory = self.memory;
        let this = self.address.wrapping_add(offset!(memory, zend_execute_data.This));
        (memory::type_of(memory, this)? == constant!(memory, IS_OBJECT)).then_some(())?;
        let mut generator: usize = memory::word(memory, this)?;
        (field!(memory, generator, zend_object.ce)? == memory.engine().generator_class).then_some(())?;
        loop {
            let node = generator.wrapping_add(offset!(memory, zend_generator.node));
            let inner = field!(memory, node, zend_generator_node.parent)?;
            let frame = field!(memory, generator, zend_generator.execute_data)?;
            let is_last = inner == 0 || frame == 0;
            if is_last || into.len() >= MAX_DELEGATORS {
                return Some(!is_last);
            }
            into.push(frame);
            generator = inner;
        }
    }
}

/// Frames that have a function, innermost first. Through memory that is not live, it may never end.
pub struct Stack<M> {
    memory: M,
    next: usize,
    delegators: Vec<usize>,
    is_delegator: bool,
    gaps: Vec<usize>,
}

impl<M> Stack<M> {
    /// The stack from an address where a frame is or was. It is empty from 0.
    pub fn at(memory: M, next: usize) -> Self {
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

    #[inline(always)]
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
                self.next = field!(self.memory, address, zend_execute_data.prev_execute_data)?;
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
