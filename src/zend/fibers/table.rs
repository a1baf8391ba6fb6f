//! The fibers that are alive, and where each was left.

use std::sync::atomic::Ordering::Relaxed;

use prof_vm::Frame;

use super::{Context, Move, Switch};
use crate::globals::global;
use crate::signals::Signals;
use crate::{Live, sys, top_frame};

#[derive(Default)]
struct Entry<T> {
    /// While the fiber is not running: its innermost frame, and the first page of its stack. Each is 0 if unknown.
    top: usize,
    page: usize,
    data: T,
}

/// Has a `T` for each fiber that has switched since [`super::watch`]. It must not outlast the request.
pub struct Fibers<T> {
    entries: Vec<Entry<T>>,
    free: Vec<usize>,
}

impl<T: Default> Fibers<T> {
    pub const NONE: Self = Self { entries: Vec::new(), free: Vec::new() };

    /// The positions are below this. A vacant one has a default `T`.
    pub fn limit(&self) -> usize {
        self.entries.len()
    }

    /// The position of a fiber, which is added if it is new.
    #[inline(always)]
    pub fn position(&mut self, context: Context) -> usize {
        match context.get() {
            word if word & Context::HAS_POSITION != 0 => word >> 2,
            _ => self.add(context),
        }
    }

    #[cold]
    fn add(&mut self, context: Context) -> usize {
        let position = self.free.pop().unwrap_or(self.entries.len());
        self.entries.resize_with(self.entries.len().max(position + 1), Entry::default);
        self.entries[position].top = context.get() & !Context::FLAGS;
        context.set(position << 2 | Context::HAS_POSITION | context.get() & Context::IS_ACTIVE);
        position
    }

    #[inline(always)]
    pub fn data(&mut self, position: usize) -> &mut T {
        &mut self.entries[position].data
    }

    /// The innermost frame of a fiber that is not running, if that is known.
    #[inline(always)]
    pub fn top(&self, position: usize) -> Option<Frame<Live>> {
        Some(self.entries[position].top).filter(|&top| top != 0).map(|top| Live::frame(top as _))
    }

    /// Follows a switch. Gives the positions of the fiber that is left and of the one that runs next, and the innermost
    /// frame of that one if it is known.
    #[inline(always)]
    pub fn note(&mut self, switch: &Switch) -> (usize, usize, Option<Frame<Live>>) {
        let (from, to) = (self.position(switch.from), self.position(switch.to));
        let left = &mut self.entries[from];
        (left.top, left.page) = if switch.shows_stack() { (top_frame(), first_page(switch)) } else { (0, 0) };
        let (top, next) = (self.top(to), &mut self.entries[to]);
        next.top = 0;
        Signals::own().page.store(std::mem::take(&mut next.page), Relaxed);
        (from, to, top)
    }

    /// Forgets a fiber that is being freed.
    pub fn remove(&mut self, context: Context) -> Option<T> {
        let position = Some(context.get()).filter(|word| word & Context::HAS_POSITION != 0)? >> 2;
        context.set(0);
        self.free.push(position);
        Some(std::mem::take(&mut self.entries[position]).data)
    }

    /// For a fatal error, after which PHP frees what suspended fibers use without a word.
    pub fn forget_stacks(&mut self) {
        self.entries.iter_mut().for_each(|entry| (entry.top, entry.page) = (0, 0));
    }
}

/// The page of the running stack that lasts as long as its fiber.
#[inline(always)]
fn first_page(switch: &Switch) -> usize {
    // A `Fiber`'s outermost frame follows that page's header, which is seldom in the processor's cache.
    if switch.kind == Move::Suspend && !switch.base.is_null() {
        return switch.base as usize - size_of::<sys::_zend_vm_stack>().next_multiple_of(size_of::<sys::zval>());
    }
    let mut page = global!(executor.vm_stack);
    // SAFETY: the pages of the running stack form a list that ends in a null.
    unsafe {
        while !page.is_null() && !(*page).prev.is_null() {
            page = (*page).prev;
        }
    }
    page as usize
}
