//! What the engine's structures are read through.

use std::mem::MaybeUninit;

use crate::layout::Layout;

/// Longer names and paths are cut, so that a wild length cannot make a huge allocation.
const MAX_STRING: usize = 4096;
/// From this bit on, the header of a value belongs to the collector of cycles, which never sees a string.
const GC_INFO_SHIFT: u32 = 10;

/// # Safety
/// If `copy` succeeds, it must have filled all of `into`.
pub unsafe trait Memory: Copy {
    /// Whether what is read is known to be alive, rather than just readable.
    const IS_LIVE: bool;

    fn layout(self) -> &'static Layout;
    fn engine(self) -> Engine;
    fn copy(self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()>;

    /// The id of the process, for memory that is read by system calls.
    fn process(self) -> Option<u32> {
        None
    }
}

/// What one running PHP has decided at its start.
#[derive(Clone, Copy, Default)]
pub struct Engine {
    /// The address of the class `Generator`.
    pub generator_class: usize,
    /// The address of the list of functions that can be called without a frame, or 0 before PHP 8.4.
    pub frameless_functions: usize,
    /// Where our extension has put the time of compilation in each op_array, if it has. The time is in nanoseconds
    /// since 1970, and differs for any two op_arrays of one process.
    pub compile_time_offset: Option<usize>,
    /// Where the thread that is read keeps the address of its innermost frame, or 0.
    pub innermost_at: usize,
}

/// The offset of a field: `offset!(memory, zend_op.lineno)`. The "field" `size_of` gives the structure's size.
#[macro_export]
macro_rules! offset {
    ($memory:expr, $structure:ident.$field:ident) => {
        $crate::memory::Memory::layout($memory).structures.$structure.$field
    };
}

/// Reads the field of the structure at an address: `field!(memory, address, zend_op.lineno)`.
#[macro_export]
macro_rules! field {
    ($memory:expr, $address:expr, $structure:ident.$field:ident) => {
        $crate::memory::word::<$crate::layout::types::$structure::$field>(
            $memory,
            $address.wrapping_add($crate::offset!($memory, $structure.$field)),
        )
    };
}

/// The value of one of PHP's constants: `constant!(memory, IS_STRING)`.
#[macro_export]
macro_rules! constant {
    ($memory:expr, $name:ident) => {
        $crate::memory::Memory::layout($memory).constants.$name
    };
}

/// # Safety
/// Any bytes must be a valid value.
pub unsafe trait Word: Copy {}

macro_rules! words {
    ($($type:ty),*) => {$(
        // SAFETY: it is an integer.
        unsafe impl Word for $type {}
    )*};
}
words!(u8, u16, u32, u64, usize, i32, i64);

// SAFETY: it is only bytes.
unsafe impl<const LEN: usize> Word for [u8; LEN] {}

#[inline(always)]
pub fn word<T: Word>(memory: impl Memory, address: usize) -> Option<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the slice covers exactly `value`, as uninitialised bytes.
    memory.copy(address, unsafe { std::slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<T>()) })?;
    // SAFETY: `copy` has filled it, and any bytes are a `Word`.
    Some(unsafe { value.assume_init() })
}

/// The type of the zval at an address, such as `IS_STRING`.
#[inline(always)]
pub fn type_of(memory: impl Memory, zval: usize) -> Option<u32> {
    word::<u8>(memory, zval.wrapping_add(offset!(memory, zval.u1))).map(u32::from)
}

/// Whether the `zend_string` at an address lasts at least as long as the request.
pub fn is_interned<M: Memory>(memory: M, address: usize) -> Option<bool> {
    Some(field!(memory, address, zend_refcounted_h.u)? & constant!(memory, IS_STR_INTERNED) != 0)
}

/// The bytes of the `zend_string` at an address, if there is one.
pub fn string<M: Memory>(memory: M, address: usize) -> Option<Vec<u8>> {
    if address == 0 {
        return None;
    }
    let len = field!(memory, address, zend_string.len)?;
    if !M::IS_LIVE {
        // A freed string has half of a pointer here, whose low bits can pass for a type and flags.
        let info = field!(memory, address, zend_refcounted_h.u).filter(|info| info >> GC_INFO_SHIFT == 0)?;
        if info & constant!(memory, GC_TYPE_MASK) != constant!(memory, IS_STRING) || len > MAX_STRING {
            return None;
        }
    }
    let len = len.min(MAX_STRING);
    let mut bytes = Vec::with_capacity(len);
    memory.copy(address.wrapping_add(offset!(memory, zend_string.val)), &mut bytes.spare_capacity_mut()[..len])?;
    // SAFETY: `copy` has filled that many.
    unsafe { bytes.set_len(len) };
    Some(bytes)
}
