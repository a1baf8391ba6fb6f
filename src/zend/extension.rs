//! The `zend_extension` hook model: two exported structures, which PHP reads for `zend_extension=`.

use std::ffi::{CStr, c_char, c_int};

use crate::module::{self, Module, callback};
use crate::{Live, Slot, engine, guard, probe, reserved, sys};

/// An extension is a module too, which it registers when it starts.
pub trait Extension: Module {
    const AUTHOR: &'static CStr;
    const COPYRIGHT: &'static CStr;

    /// After every extension has started, and before opcache looks at the hooks and preloads.
    fn post_startup();
    /// After every module's RSHUTDOWN, while functions and classes still exist.
    fn deactivate();
}

/// Exports the symbols that make this library an [`Extension`].
#[macro_export]
macro_rules! export_extension {
    ($extension:ty) => {
        #[unsafe(export_name = "extension_version_info")]
        static mut VERSION_INFO: $crate::extension::VersionInfo = $crate::extension::VERSION_INFO;
        #[unsafe(export_name = "zend_extension_entry")]
        static mut ENTRY: $crate::extension::Entry = $crate::extension::entry::<$extension>();
    };
}

pub type VersionInfo = sys::zend_extension_version_info;
pub type Entry = sys::zend_extension;

pub const VERSION_INFO: VersionInfo = VersionInfo {
    zend_extension_api_no: sys::ZEND_EXTENSION_API_NO as c_int,
    build_id: sys::PROF_EXTENSION_BUILD_ID.as_ptr() as _,
};

pub const fn entry<E: Extension>() -> Entry {
    // SAFETY: zeroes are null pointers and absent callbacks.
    let mut entry: Entry = unsafe { std::mem::zeroed() };
    entry.name = E::NAME.as_ptr() as *mut c_char as _;
    entry.version = E::VERSION.as_ptr() as *mut c_char as _;
    entry.author = E::AUTHOR.as_ptr() as *mut c_char as _;
    entry.copyright = E::COPYRIGHT.as_ptr() as *mut c_char as _;
    entry.URL = c"".as_ptr() as *mut c_char as _;
    entry.startup = Some(startup::<E>);
    entry.shutdown = Some(shutdown::<E>);
    entry.activate = Some(activate::<E>);
    entry.deactivate = Some(deactivate::<E>);
    entry.op_array_ctor = Some(stamp_op_array);
    entry.op_array_handler = Some(compiled::<E>);
    entry.resource_number = -1;
    entry
}

static NEXT_POST_STARTUP: Slot<Option<unsafe extern "C" fn() -> c_int>> = Slot::new(None);

#[cfg(php_builtin_cache_slots)]
static REGISTERED: Slot<*mut Entry> = Slot::new(std::ptr::null_mut());

/// PHP's own copy of our entry, once that has started.
#[cfg(php_builtin_cache_slots)]
pub(crate) fn registered() -> *mut Entry {
    REGISTERED.get()
}

extern "C" fn startup<E: Extension>(extension: *mut Entry) -> c_int {
    guard::install();
    callback(E::NAME, "startup (zend_extension)", || ());
    // A second `zend_extension=` line, where PHP does not refuse it.
    if module::is_loaded(E::NAME) {
        return -1;
    }
    // SAFETY: PHP is starting, on one thread, and passes its own copy of our entry.
    unsafe {
        // The library stays mapped, as our threads may outlive PHP's shutdown.
        (*extension).handle = std::ptr::null_mut();
        #[cfg(php_observers)]
        let word = sys::zend_get_resource_handle(E::NAME.as_ptr());
        #[cfg(not(php_observers))]
        let word = sys::zend_get_resource_handle(extension);
        reserved::set_index(word);
        #[cfg(php_builtin_cache_slots)]
        REGISTERED.set(extension);
        NEXT_POST_STARTUP.set(sys::zend_post_startup_cb);
        sys::zend_post_startup_cb = Some(post_startup::<E>);
        sys::zend_startup_module(module::entry::<E>())
    }
}

extern "C" fn post_startup<E: Extension>() -> c_int {
    callback(E::NAME, "post_startup (zend_extension)", E::post_startup);
    // SAFETY: PHP would have called it here.
    NEXT_POST_STARTUP.get().map_or(0, |next| unsafe { next() })
}

extern "C" fn shutdown<E: Extension>(_: *mut Entry) {
    // With threads, PHP can no longer open its log.
    guard::contain("shutdown (zend_extension)", || module::show(E::NAME, "shutdown (zend_extension)"));
}

extern "C" fn activate<E: Extension>() {
    callback(E::NAME, "activate (zend_extension)", || ());
}

extern "C" fn deactivate<E: Extension>() {
    callback(E::NAME, "deactivate (zend_extension)", E::deactivate);
    probe::end_request();
}

extern "C" fn stamp_op_array(op_array: *mut sys::zend_op_array) {
    let time = guard::contain("stamp an op_array", reserved::next_compile_time);
    if let Some((offset, time)) = reserved::offset_in_op_array().zip(time) {
        // SAFETY: the compiler has just made this op_array, and the word is reserved for us.
        unsafe { op_array.byte_add(offset).cast::<u64>().write(time) };
    }
}

extern "C" fn compiled<E: Extension>(op_array: *mut sys::zend_op_array) {
    let function = Live::function(op_array);
    module::show(E::NAME, "op_array_handler (zend_extension)");
    guard::contain("op_array_handler (zend_extension)", || engine::note_compiled(function));
}
