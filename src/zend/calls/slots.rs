//! Gives observers the same slots in the run-time caches of PHP's functions and of built-in ones.
//!
//! Before 8.4.24 and 8.5.9, where the tracing JIT does not know the callee, it looks for the handlers of one sort of
//! function in the slots of the other (php-src #22158). PHP then crashes, if another extension has reserved more slots
//! in one cache than in the other. Observers get theirs once every extension has started, so we pad the shorter cache
//! just before that.

use std::ffi::{CStr, c_int};

use crate::{extension, sys};

const NAME: &CStr = c"prof (cache slots)";

/// Only for use while our extension starts. An entry at the end of PHP's list waits for the extensions that start later.
pub fn align_after_startup() {
    // SAFETY: PHP is starting, on one thread, and its list holds at least our entry. It copies the new one, whose
    // zeroes are null pointers and absent callbacks.
    unsafe {
        let (list, ours) = (&raw mut sys::zend_extensions, extension::registered());
        if (&raw mut (*(*list).tail).data).cast() == ours {
            align(ours);
        } else {
            let name = NAME.as_ptr();
            let last = sys::zend_extension { name, startup: Some(align), resource_number: -1, ..std::mem::zeroed() };
            sys::zend_llist_add_element(list, (&raw const last).cast());
        }
    }
}

/// It reports a failure, which makes PHP drop the entry from its list without a word.
// It has no guard of its own: it only calls the engine.
extern "C" fn align(_: *mut sys::zend_extension) -> c_int {
    // SAFETY: PHP is starting its extensions, which is when slots are reserved. A call gives the number taken so far.
    unsafe {
        let user = sys::zend_op_array_extension_handles;
        let builtin = sys::zend_get_internal_function_extension_handles(NAME.as_ptr(), 0);
        sys::zend_get_op_array_extension_handles(NAME.as_ptr(), (builtin - user).max(0));
        sys::zend_get_internal_function_extension_handles(NAME.as_ptr(), (user - builtin).max(0));
    }
    -1
}
