//! Reads frames from another thread while PHP changes them: fast in the first page, where time matters most.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use prof_vm::{CheckedReader, Engine, Layout, Memory};

use crate::LAYOUT;

const WORD: usize = size_of::<usize>();
/// So many words at the inner end of the VM stack are set aside before a system call.
const KEPT: usize = 128;

#[inline]
pub(crate) fn load(address: usize) -> usize {
    // SAFETY: callers pass an aligned word of the globals, the heap's header or a lasting stack page, which are all
    // mapped while a view is lent. PHP writes such words with single stores.
    unsafe { AtomicUsize::from_ptr(address as *mut usize) }.load(Relaxed)
}

/// The starts and ends of the pages of stack that cannot go away.
#[derive(Clone, Copy)]
pub(crate) struct Pages(pub [(usize, usize); 2]);

impl Pages {
    /// Whether one has a word at this address.
    #[inline]
    pub fn hold(self, address: usize) -> bool {
        self.start_of(address).is_some()
    }

    #[inline]
    fn start_of(self, address: usize) -> Option<usize> {
        let page = self.0.iter().find(|page| (page.0..page.1).contains(&address))?;
        address.is_multiple_of(WORD).then_some(page.0)
    }
}

/// A generator's frame takes a system call to read, by the end of which another call may have the place of the one that
/// resumed it. So the inner frames of the VM stack are set aside first.
pub(crate) struct Racing<'a> {
    pages: Pages,
    /// Where the engine keeps the end of the VM stack.
    end_at: usize,
    reader: Option<&'a CheckedReader>,
    /// The address and the number of the words that have been set aside.
    extent: Cell<Option<(usize, usize)>>,
    kept: [Cell<usize>; KEPT],
}

impl<'a> Racing<'a> {
    #[inline]
    pub fn new(pages: Pages, end_at: usize, reader: Option<&'a CheckedReader>) -> Self {
        Self { pages, end_at, reader, extent: Cell::new(None), kept: [const { Cell::new(0) }; KEPT] }
    }

    /// Forgets what has been set aside.
    #[inline]
    pub fn begin_again(&self) {
        self.extent.set(None);
    }

    fn set_aside(&self) -> (usize, usize) {
        let end = load(self.end_at);
        let start = self.pages.start_of(end.wrapping_sub(WORD)).map_or(end, |page| page.max(end - KEPT * WORD));
        self.kept.iter().zip((start..end).step_by(WORD)).for_each(|(word, address)| word.set(load(address)));
        (start, (end - start) / WORD)
    }
}

// SAFETY: a copy is one word, or is left to the reader.
unsafe impl Memory for &Racing<'_> {
    const IS_LIVE: bool = false;

    #[inline(always)]
    fn layout(self) -> &'static Layout {
        LAYOUT
    }

    fn engine(self) -> Engine {
        Engine::default()
    }

    #[inline(always)]
    fn copy(self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()> {
        if !self.pages.hold(address) {
            let reader = self.reader?;
            self.extent.set(self.extent.get().or_else(|| Some(self.set_aside())));
            return reader.copy(address, into);
        }
        let kept = self.extent.get().and_then(|(start, len)| self.kept[..len].get(address.checked_sub(start)? / WORD));
        into.copy_from_slice(&kept.map_or_else(|| load(address), Cell::get).to_ne_bytes().map(MaybeUninit::new));
        Some(())
    }
}
