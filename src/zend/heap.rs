//! Hooks on PHP's allocator.
//!
//! Custom handlers are a flag in the heap's header. While it is set the allocator behaves differently (it reclaims
//! nothing before it hits the limit), so our handlers clear it for each call that they pass on.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::guard::contain;
use crate::sys;

/// Where the private header keeps the bytes in use and their peak, after the flag and one pointer.
pub(crate) const SIZE: usize = 2 * size_of::<usize>();
pub(crate) const PEAK: usize = 3 * size_of::<usize>();

/// Sizes are those that `memory_get_usage` counts. No hook may call into PHP, and `freed` may not look at frames.
pub trait Hooks {
    fn allocated(block: usize, size: usize);
    /// The block is now `size` bytes, give or take rounding, which is `growth` more than before.
    fn resized(old: usize, new: usize, size: usize, growth: isize);
    /// Whether `freed` should be called, before the block is freed.
    fn is_watched(block: usize) -> bool;
    fn freed(block: usize);
}

static HOOKED: AtomicPtr<sys::zend_mm_heap> = AtomicPtr::new(std::ptr::null_mut());

crate::per_thread!(fn with_is_installed: bool = false);

#[derive(Clone, Copy)]
struct Heap(*mut sys::zend_mm_heap);

impl Heap {
    #[inline(always)]
    fn current() -> Self {
        // SAFETY: each of PHP's threads has a heap.
        Self(unsafe { sys::zend_mm_get_heap() })
    }

    /// The one that our handlers are installed on. Without threads, that is known without a call.
    #[inline(always)]
    fn hooked() -> Self {
        if cfg!(php_zts) { Self::current() } else { Self(HOOKED.load(Relaxed)) }
    }

    #[inline(always)]
    fn size(self) -> usize {
        // SAFETY: the word lies in the header.
        unsafe { self.0.byte_add(SIZE).cast::<usize>().read() }
    }

    fn flag(self) -> c_int {
        // SAFETY: the header begins with the flag.
        unsafe { self.0.cast::<c_int>().read() }
    }

    #[inline(always)]
    fn set_flag(self, flag: c_int) {
        // SAFETY: the header begins with the flag, and it is set only to what installing handlers made it.
        unsafe { self.0.cast::<c_int>().write(flag) }
    }

    /// For the allocator's own functions, which run no PHP code unless they bail out. That leaves the hooks off.
    #[inline(always)]
    fn unhooked<T>(self, work: impl FnOnce() -> T) -> T {
        let flag = self.flag();
        self.set_flag(0);
        let result = work();
        self.set_flag(flag);
        result
    }
}

/// The calling thread's heap, if its header is laid out as we expect.
pub(crate) fn address() -> Option<usize> {
    let heap = Heap::current();
    // SAFETY: this only reads the same header.
    (heap.size() == unsafe { sys::zend_memory_usage(false as _) }).then_some(heap.0 as usize)
}

/// The allocator takes memory from the system in aligned pieces of this size.
pub(crate) const CHUNK: usize = 2 << 20;
/// A chunk's header has the heap's address, the next chunk, the previous one and the number of free pages. The first
/// chunk has the heap itself from this offset. A bit for each used page follows, and then a word for each page.
pub(crate) const HEAP_OFFSET: usize = 64;

/// A heap's first chunk, which stays for as long as the heap does.
pub(crate) fn chunk_of(heap: usize) -> Option<usize> {
    heap.checked_sub(HEAP_OFFSET).filter(|chunk| chunk.is_multiple_of(CHUNK))
}

/// Whether PHP's own allocator is in use, which `USE_ZEND_ALLOC=0` and other memory profilers rule out.
pub fn can_hook() -> bool {
    address().is_some() && Heap::current().flag() == 0 && !is_installed()
}

pub fn is_installed() -> bool {
    with_is_installed(|is_installed| *is_installed) == Some(true)
}

/// Only for use if [`can_hook`], and before RSHUTDOWN.
pub fn install<H: Hooks>() {
    #[cfg(all(php_debug, not(php_frameless_calls)))]
    use sys::zend_mm_set_custom_debug_handlers as set_handlers;
    #[cfg(not(all(php_debug, not(php_frameless_calls))))]
    use sys::zend_mm_set_custom_handlers as set_handlers;
    with_is_installed(|is_installed| *is_installed = true);
    HOOKED.store(Heap::current().0, Relaxed);
    // SAFETY: the handlers pass every call on to this same heap.
    unsafe { set_handlers(Heap::current().0, Some(allocate::<H>), Some(free::<H>), Some(resize::<H>)) };
}

/// Takes our handlers away, if they are installed. PHP would tear the request down differently if it found them, so
/// RSHUTDOWN does this in any case.
pub fn uninstall() {
    if with_is_installed(std::mem::take) == Some(true) {
        Heap::current().set_flag(0);
    }
}

/// Runs a built-in function that must not find our handlers installed. It may run PHP code that removes them.
pub(crate) fn without_hooks(work: impl FnOnce()) {
    let (heap, flag) = (Heap::current(), Heap::current().flag());
    if is_installed() {
        heap.set_flag(0);
    }
    work();
    if is_installed() && flag != 0 {
        heap.set_flag(flag);
    }
}

macro_rules! handlers {
    ($($origin:ident: $type:ty),*) => {
        extern "C" fn allocate<H: Hooks>(size: usize $(, $origin: $type)*) -> *mut c_void {
            let heap = Heap::hooked();
            let before = heap.size();
            // SAFETY: PHP would have made this call.
            let block = heap.unhooked(|| unsafe { sys::_zend_mm_alloc(heap.0, size $(, $origin)*) });
            contain("allocate", || H::allocated(block as usize, heap.size().saturating_sub(before)));
            block
        }

        extern "C" fn free<H: Hooks>(block: *mut c_void $(, $origin: $type)*) {
            // Kept apart, so that the usual case is a jump with no registers to save.
            #[cold]
            #[inline(never)]
            extern "C" fn watched<H: Hooks>(block: *mut c_void $(, $origin: $type)*) {
                contain("free a watched block", || H::freed(block as usize));
                pass_on(block $(, $origin)*);
            }
            #[inline(always)]
            fn pass_on(block: *mut c_void $(, $origin: $type)*) {
                // SAFETY: PHP would have made this call, which does not look at the flag.
                unsafe { sys::_zend_mm_free(Heap::hooked().0, block $(, $origin)*) };
            }
            let is_watched = contain("free", || H::is_watched(block as usize)) == Some(true);
            if is_watched { watched::<H>(block $(, $origin)*) } else { pass_on(block $(, $origin)*) }
        }

        extern "C" fn resize<H: Hooks>(old: *mut c_void, size: usize $(, $origin: $type)*) -> *mut c_void {
            let heap = Heap::hooked();
            let before = heap.size();
            // SAFETY: PHP would have made this call.
            let new = heap.unhooked(|| unsafe { sys::_zend_mm_realloc(heap.0, old, size $(, $origin)*) });
            let growth = heap.size().wrapping_sub(before) as isize;
            contain("resize", || H::resized(old as usize, new as usize, size, growth));
            new
        }
    };
}

#[cfg(not(php_debug))]
handlers!();
#[cfg(php_debug)]
handlers!(file: *const std::ffi::c_char, line: u32, first_file: *const std::ffi::c_char, first_line: u32);
