//! Switches between fibers, which PHP reports from 8.1. Swoole reports its coroutines in the same way.
//!
//! PHP does not say whether a fiber resumes another or is suspended itself. So the word that it reserves for us in each
//! [`Context`] always says whether that fiber is *active*: running, or waiting for one that it has resumed. A switch to
//! an active fiber suspends the one that ran. Until something is profiled, keeping that word is all that is done.

#[cfg(php_fibers)]
mod observer;
mod table;

use std::sync::atomic::Ordering::Relaxed;

pub use table::Fibers;

use crate::signals::Signals;
use crate::sys;

pub trait Hooks {
    /// Comes just before each switch once [`watch`] has been called. It must pass each to [`Fibers::note`].
    fn switch(switch: &Switch);
    /// A fiber is freed. It must be passed to [`Fibers::remove`].
    fn destroy(context: Context);
}

/// One fiber, or the script's main line.
#[derive(Clone, Copy)]
pub struct Context {
    /// Our word. Beside its flags it holds a position in [`Fibers`], or else the frame at which the fiber was left.
    word: *mut usize,
}

impl Context {
    const IS_ACTIVE: usize = 1;
    const HAS_POSITION: usize = 2;
    const FLAGS: usize = 3;

    /// The one that is running.
    pub fn current() -> Self {
        let signals = Signals::own();
        match signals.context.load(Relaxed) {
            0 => Self::main(),
            word => Self { word: word as _ },
        }
    }

    fn main() -> Self {
        Self { word: Signals::own().main_word.as_ptr() }
    }

    #[inline(always)]
    fn get(self) -> usize {
        // SAFETY: a context is only lent while PHP keeps it, and only this thread uses the word.
        unsafe { *self.word }
    }

    #[inline(always)]
    fn set(self, word: usize) {
        // SAFETY: as above.
        unsafe { *self.word = word }
    }
}

/// What a switch does to the inner one of its two fibers.
#[derive(Clone, Copy, PartialEq)]
pub enum Move {
    Start,
    Resume,
    Suspend,
    End,
}

pub struct Switch {
    pub kind: Move,
    /// Whether it is PHP's own `Fiber`, whose frames are linked to those of its resumer. A coroutine's stand alone.
    pub is_native: bool,
    /// How many ticks there have been since the last switch. None of them is still looking at the stack.
    pub ticks: u32,
    from: Context,
    to: Context,
    /// The outermost frame of a `Fiber` that is being suspended or resumed, or null.
    base: *mut sys::zend_execute_data,
}

impl Switch {
    /// Whether the frames that ran until now can still be walked. Swoole replaces them before it reports a start,
    /// and early releases of PHP 8.1 and 8.2 free them before they report a `Fiber`'s end.
    #[inline(always)]
    pub fn shows_stack(&self) -> bool {
        if self.is_native { cfg!(php_late_fiber_cleanup) || self.kind != Move::End } else { self.kind != Move::Start }
    }

    #[cfg(php_fibers)]
    #[inline(always)]
    fn is_inwards(&self) -> bool {
        matches!(self.kind, Move::Start | Move::Resume)
    }

    /// Runs `work` while a `Fiber` that is being suspended still stands below its resumer. PHP has just cut that link.
    pub fn with_resumer(&self, resumer: Option<prof_vm::Frame<crate::Live>>, work: impl FnOnce()) {
        self.with_link(resumer.filter(|_| self.kind == Move::Suspend).map(|resumer| resumer.address()), work);
    }

    /// Runs `work` while a `Fiber` that is being resumed still stands alone. PHP has just linked it to its resumer.
    pub fn without_resumer(&self, work: impl FnOnce()) {
        self.with_link((self.kind == Move::Resume).then_some(0), work);
    }

    fn with_link(&self, caller: Option<usize>, work: impl FnOnce()) {
        let Some(caller) = caller.filter(|_| !self.base.is_null()) else { return work() };
        // SAFETY: the base is a frame of one of the two fibers, whose stacks both hold still until the switch.
        let link = unsafe { (&raw mut (*self.base).prev_execute_data).replace(caller as _) };
        crate::guard::stop_panic(work);
        // SAFETY: as above.
        unsafe { (*self.base).prev_execute_data = link };
    }
}

/// Only for use at startup. It costs nothing until a fiber starts.
pub fn register<H: Hooks>() {
    #[cfg(php_fibers)]
    observer::register::<H>();
    #[cfg(not(php_fibers))]
    let _ = (H::switch, H::destroy);
}

/// Reports every switch from now until [`unwatch`].
pub fn watch() {
    Signals::own().is_watched.store(true, Relaxed);
}

/// For the end of a request.
pub fn unwatch() {
    let signals = Signals::own();
    signals.is_watched.store(false, Relaxed);
    signals.page.store(0, Relaxed);
}
