//! Where our own memory comes from.
//!
//! It is not libc's `malloc`, because glibc reserves 64 MB of address space for each thread that calls it, which a
//! program under `ulimit -v` cannot spare. So our threads must also keep from what calls `malloc` behind their backs:
//! thread-locals, `opendir`, and the text of an `errno`.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dlmalloc::GlobalDlmalloc;

/// A block of this many bytes is a mapping of its own, which grows without a copy and goes back to the system when freed.
const LARGE: usize = 1 << 20;
const RESERVE_LEN: usize = 4 << 20;

/// Rust aborts the process when an allocation fails. If the program has taken all there is, this lets us finish.
struct Reserve {
    bytes: UnsafeCell<[u8; RESERVE_LEN]>,
    used: AtomicUsize,
}

// SAFETY: each byte is handed out once.
unsafe impl Sync for Reserve {}

static RESERVE: Reserve = Reserve { bytes: UnsafeCell::new([0; RESERVE_LEN]), used: AtomicUsize::new(0) };

impl Reserve {
    #[cold]
    fn take(&self, layout: Layout) -> *mut u8 {
        let len = layout.size().saturating_add(layout.align());
        let grant = |used: usize| used.checked_add(len).filter(|&end| end <= RESERVE_LEN);
        let Ok(start) = self.used.fetch_update(Relaxed, Relaxed, grant) else { return std::ptr::null_mut() };
        let start = self.bytes.get().cast::<u8>().wrapping_add(start);
        start.wrapping_add(start.align_offset(layout.align()))
    }

    fn has(&self, block: *mut u8) -> bool {
        (block as usize).wrapping_sub(self.bytes.get() as usize) < RESERVE_LEN
    }
}

/// Whether the system has refused us memory, after which profiling must end.
pub fn is_exhausted() -> bool {
    RESERVE.used.load(Relaxed) > 0
}

/// Keeps a fork from copying the allocator while another thread holds its lock.
pub fn prepare_for_forks() {
    // SAFETY: this library is never unloaded, so the handlers that it registers stay mapped.
    unsafe { dlmalloc::enable_alloc_after_fork() };
}

pub struct Allocator;

fn is_large(layout: Layout) -> bool {
    layout.size() >= LARGE && layout.align() <= 4096
}

fn mapped(address: *mut libc::c_void) -> *mut u8 {
    if address == libc::MAP_FAILED { std::ptr::null_mut() } else { address.cast() }
}

// SAFETY: a block's address and layout tell which of the three sources it came from, and it goes back to that one.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping touches nothing, and the layout is the caller's.
        let block = unsafe {
            match is_large(layout) {
                true => mapped(libc::mmap(std::ptr::null_mut(), layout.size(), access, flags, -1, 0)),
                false => GlobalDlmalloc.alloc(layout),
            }
        };
        if block.is_null() { RESERVE.take(layout) } else { block }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the block has that size. A new mapping is zero already.
        unsafe {
            let block = self.alloc(layout);
            if !block.is_null() && !is_large(layout) {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            match is_large(layout) {
                _ if RESERVE.has(block) => {}
                true => _ = libc::munmap(block.cast(), layout.size()),
                false => GlobalDlmalloc.dealloc(block, layout),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise, which covers the new layout too. A source that fails leaves the block alone.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            let resized = match (is_large(layout), is_large(wanted)) {
                _ if RESERVE.has(block) => std::ptr::null_mut(),
                (true, true) => mapped(libc::mremap(block.cast(), layout.size(), size, libc::MREMAP_MAYMOVE)),
                (false, false) => GlobalDlmalloc.realloc(block, layout, size),
                _ => std::ptr::null_mut(),
            };
            if !resized.is_null() {
                return resized;
            }
            let copy = self.alloc(wanted);
            if !copy.is_null() {
                copy.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            copy
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_block_keeps_its_bytes_as_it_grows_and_shrinks_between_the_sources() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes: Vec<u8> = Vec::new();
        for _ in 0..60 {
            let len = 1 << random.u32(4..23);
            bytes.truncate(len);
            bytes.shrink_to_fit();
            assert!(bytes.iter().step_by(4099).all(|&byte| byte == 7));
            bytes.resize(len, 7);
            assert!(vec![0u8; len].iter().step_by(4099).all(|&byte| byte == 0));
        }
    }
}
