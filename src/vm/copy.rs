//! A quick copy of the innermost frames, taken while PHP runs on.

use crate::frame::Frame;
use crate::memory::Memory;

/// What a frame held at one moment. These are numbers: whatever they pointed to may be gone.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct FrameCopy {
    pub address: usize,
    /// 0 in a placeholder frame.
    pub function: usize,
    pub opline: usize,
}

/// The innermost frames at one moment, innermost first.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct StackCopy {
    frames: [FrameCopy; 12],
    len: u8,
    /// Whether the last frame is the outermost.
    pub is_complete: bool,
    pub is_in_shutdown: bool,
    /// Whether the innermost frame runs a closure, whose memory the next closure may take over.
    pub is_closure: bool,
}

impl StackCopy {
    /// `top` gives the address of the innermost frame. The copy ends before a frame that is out of `reach`.
    #[inline]
    pub fn take<M: Memory>(memory: M, top: impl Fn() -> usize, reach: impl Fn(usize) -> bool) -> Self {
        let is_unchanged = |copy: &FrameCopy| Frame::at(memory, copy.address).function_address() == copy.function;
        let mut copy = Self::default();
        // A copy whose callers changed while it was made may join frames that never ran together.
        for _ in 0..3 {
            copy = Self::take_once(memory, top(), &reach);
            if copy.frames().iter().skip(1).all(is_unchanged) {
                break;
            }
        }
        copy
    }

    #[inline]
    fn take_once<M: Memory>(memory: M, mut address: usize, reach: impl Fn(usize) -> bool) -> Self {
        let mut copy = Self::default();
        for slot in &mut copy.frames {
            if address == 0 || !reach(address) {
                break;
            }
            let frame = Frame::at(memory, address);
            *slot = FrameCopy { address, function: frame.function_address(), opline: frame.opline() };
            copy.len += 1;
            address = frame.caller();
        }
        copy.is_complete = address == 0;
        copy.is_closure = copy.frames().first().is_some_and(|top| Frame::at(memory, top.address).runs_closure());
        copy
    }

    pub fn frames(&self) -> &[FrameCopy] {
        &self.frames[..self.len.into()]
    }
}
