//! Two ways to read the engine's structures: directly, and by a system call that fails instead of crashing.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::sys;

/// Longer names and paths are cut, so that a wild length cannot make a huge allocation.
const MAX_STRING: usize = 4096;

pub trait Memory: Copy {
    /// Whether what is read is known to be alive, rather than just readable.
    const IS_LIVE: bool;

    #[doc(hidden)]
    fn copy(self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()>;
}

/// Reads the field of a structure at an address: `field!(memory, address, zend_op.lineno)`.
macro_rules! field {
    ($memory:expr, $address:expr, $type:ident.$($field:ident).+) => {
        $crate::memory::read(
            $memory,
            $address.wrapping_add(std::mem::offset_of!($crate::sys::$type, $($field).+)),
            |whole: &$crate::sys::$type| &whole.$($field).+,
        )
    };
}
pub(crate) use field;

/// `_field` only gives the type, for which any bytes must be valid.
#[inline(always)]
pub(crate) fn read<S, T: Copy>(memory: impl Memory, address: usize, _field: fn(&S) -> &T) -> Option<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the slice covers exactly `value`, as uninitialised bytes.
    memory.copy(address, unsafe { std::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>()) })?;
    // SAFETY: `copy` has filled it, and callers read only integers and pointers.
    Some(unsafe { value.assume_init() })
}

#[inline(always)]
pub(crate) fn word<T: Copy>(memory: impl Memory, address: usize) -> Option<T> {
    read(memory, address, |whole: &T| whole)
}

/// The bytes of the `zend_string` at an address, if there is one.
pub(crate) fn string<M: Memory>(memory: M, address: usize) -> Option<Vec<u8>> {
    if address == 0 {
        return None;
    }
    let len = field!(memory, address, zend_string.len)?;
    if !M::IS_LIVE {
        let type_info: u32 = word(memory, address + std::mem::offset_of!(sys::zend_refcounted_h, u))?;
        if type_info & sys::GC_TYPE_MASK != sys::IS_STRING || len > MAX_STRING {
            return None;
        }
    }
    let len = len.min(MAX_STRING);
    let mut bytes = Vec::with_capacity(len);
    memory.copy(address + std::mem::offset_of!(sys::zend_string, val), &mut bytes.spare_capacity_mut()[..len])?;
    // SAFETY: `copy` has filled that many.
    unsafe { bytes.set_len(len) };
    Some(bytes)
}

/// Plain loads, on PHP's own thread, from a stack that is running. Only this crate makes one.
#[derive(Clone, Copy)]
pub struct Live(pub(crate) ());

impl Memory for Live {
    const IS_LIVE: bool = true;

    #[inline(always)]
    fn copy(self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()> {
        // SAFETY: with `Live`, this crate follows only pointers that the engine keeps valid for a running frame.
        unsafe { std::ptr::copy_nonoverlapping(address as *const MaybeUninit<u8>, into.as_mut_ptr(), into.len()) };
        Some(())
    }
}

/// Reads any address from any thread with `process_vm_readv`. It keeps the blocks that it has read, so make a new one
/// for each look at the process.
pub struct Tolerant {
    process: libc::pid_t,
    blocks: RefCell<[(usize, [MaybeUninit<u8>; BLOCK]); 8]>,
}

/// Divides the page size, so a block is readable as a whole or not at all.
const BLOCK: usize = 1024;
const UNKNOWN: u8 = 2;
static IS_ALLOWED: AtomicU8 = AtomicU8::new(UNKNOWN);

impl Tolerant {
    /// `process` is the caller's own id. Check [`Tolerant::is_allowed`] first.
    pub fn new(process: u32) -> Self {
        Self { process: process as _, blocks: RefCell::new([(usize::MAX, [MaybeUninit::uninit(); BLOCK]); 8]) }
    }

    /// Whether the system call works here, as [`Tolerant::is_allowed`] found; false before that has run.
    pub fn is_known_allowed() -> bool {
        IS_ALLOWED.load(Relaxed) == 1
    }

    /// Finds out, once, whether the system call works here.
    pub fn is_allowed() -> bool {
        if IS_ALLOWED.load(Relaxed) == UNKNOWN {
            IS_ALLOWED.store(Self::attempt().into(), Relaxed);
        }
        Self::is_known_allowed()
    }

    /// A seccomp filter may kill the caller instead of refusing it, so under one
    /// a throwaway child tries first.
    fn attempt() -> bool {
        extern "C" fn attempt(_: *mut libc::c_void) -> libc::c_int {
            let marker = 1usize;
            word::<usize>(&Tolerant::new(std::process::id()), &raw const marker as usize).map_or(1, |_| 0)
        }
        extern "C" fn attempt_without_core(data: *mut libc::c_void) -> libc::c_int {
            // SAFETY: this changes only the child.
            unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
            attempt(data)
        }
        // SAFETY: this only asks.
        if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } == 0 {
            return attempt(std::ptr::null_mut()) == 0;
        }
        let mut stack = vec![0u128; 8 << 10];
        let mut status = 1;
        // SAFETY: the child gets a copy of our memory, runs on its copy of `stack`, takes no lock and exits. With no
        // exit signal, the program gets no SIGCHLD and its own `wait` does not see the child.
        unsafe {
            let top = stack.as_mut_ptr_range().end.cast();
            let child = libc::clone(attempt_without_core, top, libc::CLONE_FILES, std::ptr::null_mut());
            while child > 0
                && libc::waitpid(child, &mut status, libc::__WALL) < 0
                && std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted
            {}
        }
        status == 0
    }
}

impl Memory for &Tolerant {
    const IS_LIVE: bool = false;

    fn copy(self, mut address: usize, mut into: &mut [MaybeUninit<u8>]) -> Option<()> {
        let mut blocks = self.blocks.borrow_mut();
        while !into.is_empty() {
            let (number, offset) = (address / BLOCK, address % BLOCK);
            let (held, bytes) = &mut blocks[number % 8];
            if *held != number {
                let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: BLOCK };
                let remote = libc::iovec { iov_base: (number * BLOCK) as _, iov_len: BLOCK };
                // SAFETY: the kernel checks `remote`, and writes at most the block that `local` names.
                if unsafe { libc::process_vm_readv(self.process, &local, 1, &remote, 1, 0) } != BLOCK as isize {
                    *held = usize::MAX;
                    return None;
                }
                *held = number;
            }
            let (now, later) = into.split_at_mut(into.len().min(BLOCK - offset));
            now.copy_from_slice(&bytes[offset..][..now.len()]);
            (address, into) = (address + now.len(), later);
        }
        Some(())
    }
}
