//! The moment at which a script has ended, and its shutdown functions and destructors have not yet freed anything.
//!
//! PHP has no hook there. Before 8.5, the first thing that it does is to empty its list of tick functions. So a tick
//! function that does nothing is added, and the list is given a destructor for its elements. From 8.5 that comes too late,
//! and one of our own functions is registered as a shutdown function instead.

use std::ffi::{CStr, c_int, c_void};

use crate::request::is_in_shutdown;
use crate::{globals, guard, sys};

pub trait Hook {
    fn script_ended();
}

/// Has the hook called when this request's script ends, unless it has ended already; or else the PHP function
/// `stand_in`, named in lower case, which must then call the hook. Either may be called more than once.
pub fn watch<H: Hook>(stand_in: &CStr) {
    if is_in_shutdown() {
        return;
    }
    if cfg!(php_ticks_in_shutdown) {
        // SAFETY: a request is running on this thread, and the name is a C string.
        crate::bailout::defer(|| unsafe { sys::prof_call_at_shutdown(stand_in.as_ptr()) });
        return;
    }
    // SAFETY: the list belongs to this thread, and PHP leaves its destructor null. This library is never unloaded.
    unsafe {
        sys::php_remove_tick_function(Some(do_nothing), std::ptr::null_mut());
        (*globals::core()).tick_functions.dtor = Some(removed::<H>);
        sys::php_add_tick_function(Some(do_nothing), std::ptr::null_mut());
    }
}

extern "C" fn do_nothing(_: c_int, _: *mut c_void) {}

extern "C" fn removed<H: Hook>(_: *mut c_void) {
    if is_in_shutdown() {
        guard::entry("the end of the script", H::script_ended);
    }
}
