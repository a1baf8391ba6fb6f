//! A stack as it was read, and the one rule for what stands in it. Samples, allocations and traces all follow it.

use prof_profile::FunctionId;
use prof_vm::{Frame, FrameCopy, Function, Memory, Stack};

use crate::markers::Markers;
use crate::names::{FIBER, SHUTDOWN, TRUNCATED};

#[derive(Clone, Copy)]
pub struct WalkedFrame<M> {
    pub frame: Frame<M>,
    pub function: Function<M>,
    /// Whether it is a generator that waits in `yield from`, which no call hook reports.
    pub is_delegator: bool,
}

impl<M: Memory> WalkedFrame<M> {
    /// Whether a copy may be of this frame.
    #[inline]
    pub(crate) fn is(&self, copy: &FrameCopy) -> bool {
        self.frame.address() == copy.address && self.function.address() == copy.function
    }
}

pub struct Walk<M> {
    /// Innermost first.
    pub frames: Vec<WalkedFrame<M>>,
    /// Whether the last frame is the outermost.
    pub is_complete: bool,
    /// Whether the script has ended, and shutdown functions or destructors run.
    pub is_in_shutdown: bool,
    /// The addresses of the frames whose callees were left out.
    gaps: Vec<usize>,
}

/// One level of a profile's stack.
pub enum Step<M> {
    /// One of PHP's frames, with its position in [`Walk::frames`].
    Frame(WalkedFrame<M>, usize),
    Marker(FunctionId),
    /// A frame that has one of the engine's own names.
    Engine(&'static str),
}

impl<M: Memory> Walk<M> {
    /// Through stale memory a walk could go round in a ring.
    const MAX_LEN: usize = 1 << 22;

    pub fn whole(stack: Stack<M>, is_in_shutdown: bool) -> Self {
        Self::until(stack, is_in_shutdown, |_, _| false)
    }

    /// Ends before the first frame for which `is_past` holds, given its address and the number of frames inside it.
    #[inline]
    pub fn until(mut stack: Stack<M>, is_in_shutdown: bool, is_past: impl Fn(usize, usize) -> bool) -> Self {
        let mut frames = Vec::with_capacity(64);
        let is_complete = loop {
            match stack.next() {
                Some((frame, _)) if is_past(frame.address(), frames.len()) || frames.len() == Self::MAX_LEN => {
                    break false;
                }
                Some((frame, function)) => {
                    frames.push(WalkedFrame { frame, function, is_delegator: stack.is_delegator() })
                }
                None => break stack.is_complete(),
            }
        };
        Self { frames, is_complete, is_in_shutdown, gaps: stack.gaps().to_vec() }
    }

    /// For a walk that was made while PHP ran on, and may have come to a frame that was being reused: whether it passes
    /// the outermost frame of a copy, and ends at a script or a fiber's base.
    pub fn bears_out(&self, copy: &[FrameCopy]) -> bool {
        let outermost = copy.iter().rfind(|copy| copy.function != 0);
        self.is_complete
            && (self.is_in_shutdown || self.frames.last().is_none_or(|root| root.function.is_nameless()))
            && outermost.is_none_or(|copy| self.frames.iter().any(|walked| walked.is(copy)))
    }

    pub fn has_gaps(&self) -> bool {
        !self.gaps.is_empty()
    }

    /// Gives the levels of the stack from the outermost to the frame at position `innermost`, and what stands on that.
    #[inline]
    pub fn for_each_step(&self, innermost: usize, markers: &Markers, mut take: impl FnMut(Step<M>)) {
        // A fiber's outermost frame has a built-in function without a name.
        let is_base = |it: &WalkedFrame<M>| it.function.is_builtin() == Some(true) && it.function.identity().is_none();
        if self.is_complete && innermost < self.frames.len() && self.frames.last().is_some_and(is_base) {
            take(Step::Engine(FIBER));
        } else if self.is_complete {
            self.is_in_shutdown.then(|| take(Step::Engine(SHUTDOWN)));
            markers.on(0).for_each(|function| take(Step::Marker(function)));
        }
        for (position, &walked) in self.frames.iter().enumerate().skip(innermost).rev() {
            take(Step::Frame(walked, position));
            self.gaps.contains(&walked.frame.address()).then(|| take(Step::Engine(TRUNCATED)));
            markers.on(walked.frame.address()).for_each(|function| take(Step::Marker(function)));
        }
    }
}
