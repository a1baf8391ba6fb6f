//! The moment at which a script has ended, and its shutdown functions and destructors have not yet freed anything.
//!
//! PHP has no hook there, but the first thing that it does is to empty its list of tick functions. So a tick function
//! that does nothing is added, and the list is given a destructor for its elements.

use std::ffi::{c_int, c_void};

use crate::globals::{self, global};
use crate::{guard, sys};

pub trait Hook {
    fn script_ended();
}

/// Calls the hook when this request's script ends, unless it has ended already. The hook may be called more than once.
pub fn watch<H: Hook>() {
    // SAFETY: the list belongs to this thread, and PHP leaves its destructor null. This library is never unloaded.
    unsafe {
        sys::php_remove_tick_function(Some(do_nothing), std::ptr::null_mut());
        if !has_ended() {
            (*globals::core()).tick_functions.dtor = Some(removed::<H>);
            sys::php_add_tick_function(Some(do_nothing), std::ptr::null_mut());
        }
    }
}

fn has_ended() -> bool {
    u32::from(global!(executor.flags)) & sys::EG_FLAGS_IN_SHUTDOWN != 0
}

extern "C" fn do_nothing(_: c_int, _: *mut c_void) {}

extern "C" fn removed<H: Hook>(_: *mut c_void) {
    if has_ended() {
        guard::entry("the end of the script", H::script_ended);
    }
}
