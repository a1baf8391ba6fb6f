//! Two ways to read the engine's structures: directly, and by a system call that fails instead of crashing.

use std::cell::RefCell;
use std::mem::MaybeUninit;

use crate::{Permission, sys};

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
#[repr(C)]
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

/// Whether [`Tolerant`] may be used.
pub static TOLERANT_READS: Permission = Permission::new(|| Tolerant::new(std::process::id()).try_once());

impl Tolerant {
    /// `process` is the caller's own id. Check [`TOLERANT_READS`] first.
    pub fn new(process: u32) -> Self {
        Self { process: process as _, blocks: RefCell::new([(usize::MAX, [MaybeUninit::uninit(); BLOCK]); 8]) }
    }

    /// Makes one read, and says whether it worked.
    pub fn try_once(self) -> bool {
        let marker = 1usize;
        word::<usize>(&self, &raw const marker as usize).is_some()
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
