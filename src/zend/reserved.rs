//! The word that PHP reserves for our extension in each function. In a PHP function it holds the time of compilation,
//! and in a wrapped built-in function the original handler.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::sys;

const NONE: usize = usize::MAX;
static INDEX: AtomicUsize = AtomicUsize::new(NONE);

/// For startup, with PHP's answer, which is negative if other extensions have taken all words.
pub(crate) fn set_index(index: i32) {
    INDEX.store(usize::try_from(index).unwrap_or(NONE), Relaxed);
}

#[inline(always)]
pub(crate) fn index() -> Option<usize> {
    Some(INDEX.load(Relaxed)).filter(|&index| index != NONE)
}

#[inline(always)]
pub(crate) fn offset_in_op_array() -> Option<usize> {
    index().map(|index| offset_of!(sys::zend_op_array, reserved) + index * size_of::<usize>())
}

/// Nanoseconds since 1970, and more than any earlier answer. It travels with the code into opcache, so together with
/// an address it names one compilation, whichever process made it.
pub(crate) fn next_compile_time() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let after = |last: u64| now.max(last + 1);
    LAST.fetch_update(Relaxed, Relaxed, |last| Some(after(last))).map_or(now, after)
}
