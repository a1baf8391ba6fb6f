//! The `zend_module_entry` hook model: lifecycle callbacks, ini entries, functions and an info table.

use std::ffi::{CStr, CString, c_int};
use std::io::Write;
use std::sync::LazyLock;

use crate::signature::{self, Signature};
use crate::{Call, Return, bailout, guard, heap, ini, probe, sys, value};

pub trait Module {
    const NAME: &'static CStr;
    const VERSION: &'static CStr;
    const FUNCTIONS: &'static [Signature];

    /// The names and default values of its ini entries.
    fn ini_entries() -> Vec<(&'static CStr, &'static CStr)>;
    /// MINIT: once, before a server forks its workers.
    fn startup() {}
    /// RINIT: before each request's script is compiled.
    fn request_startup() {}
    /// RSHUTDOWN: after shutdown functions, destructors and the output flush.
    fn request_shutdown() {}
    /// When no code of the request is left.
    fn post_deactivate() {}
    /// MSHUTDOWN: once, unless the process is killed or replaced.
    fn shutdown() {}
    /// The rows of its table in `phpinfo()` and `php --ri`.
    fn info() -> Vec<(String, String)>;
}

/// Exports the symbol that makes this library a [`Module`] for `extension=`.
#[macro_export]
macro_rules! export_module {
    ($module:ty) => {
        #[unsafe(no_mangle)]
        // It has no guard of its own: it only fills in a structure.
        extern "C" fn get_module() -> *mut $crate::module::Entry {
            $crate::module::entry::<$module>()
        }
    };
}

pub type Entry = sys::zend_module_entry;

/// A new entry, which is never freed.
pub fn entry<M: Module>() -> *mut Entry {
    Box::into_raw(Box::new(Entry {
        size: size_of::<Entry>() as _,
        zend_api: sys::ZEND_MODULE_API_NO,
        zend_debug: cfg!(php_debug).into(),
        zts: cfg!(php_zts).into(),
        name: M::NAME.as_ptr(),
        version: M::VERSION.as_ptr(),
        functions: signature::table(M::FUNCTIONS, Some(handler::<M>)),
        module_startup_func: Some(startup::<M>),
        module_shutdown_func: Some(shutdown::<M>),
        request_startup_func: Some(request_startup::<M>),
        request_shutdown_func: Some(request_shutdown::<M>),
        post_deactivate_func: Some(post_deactivate::<M>),
        info_func: Some(info::<M>),
        build_id: sys::PROF_MODULE_BUILD_ID.as_ptr(),
        // SAFETY: zeroes are null pointers and absent callbacks.
        ..unsafe { std::mem::zeroed() }
    }))
}

/// Whether a module with this lower-case name is registered.
pub fn is_loaded(name: &CStr) -> bool {
    // SAFETY: the registry exists from before any extension loads.
    unsafe { value::find::<Entry>(&raw const sys::module_registry, name.to_bytes()) }.is_some()
}

/// Runs a lifecycle callback, and gives PHP's `SUCCESS`.
pub(crate) fn callback(owner: &CStr, name: &'static str, work: impl FnOnce()) -> c_int {
    show(owner, name);
    guard::entry(name, work);
    0
}

/// With `PROF_SHOW_CALLBACKS` set, prints the name of a callback.
pub(crate) fn show(owner: &CStr, name: &str) {
    static IS_SHOWN: LazyLock<bool> = LazyLock::new(|| std::env::var_os("PROF_SHOW_CALLBACKS").is_some());
    if *IS_SHOWN {
        let _ = std::io::stderr().write_all(format!("{}: {name}\n", owner.to_string_lossy()).as_bytes());
    }
}

/// Serves all of a module's functions, and tells them apart by name.
extern "C" fn handler<M: Module>(frame: *mut sys::zend_execute_data, result: *mut sys::zval) {
    // SAFETY: the frame is running one of the module's functions, which have names.
    let name = unsafe { crate::value::bytes((*(*frame).func).common.function_name) };
    let Some(signature) = M::FUNCTIONS.iter().find(|it| it.name.to_bytes() == name) else { return };
    if guard::entry("function", || (signature.body)(Call(frame), Return(result))).is_none() {
        guard::entry("fallback", || (signature.fallback)(Call(frame), Return(result)));
    }
}

extern "C" fn startup<M: Module>(_: c_int, number: c_int) -> c_int {
    guard::install();
    callback(M::NAME, "MINIT", || {
        ini::register(&M::ini_entries(), number);
        M::startup();
    })
}

extern "C" fn shutdown<M: Module>(_: c_int, number: c_int) -> c_int {
    crate::error_log::after_requests(|| callback(M::NAME, "MSHUTDOWN", M::shutdown));
    // SAFETY: PHP is shutting down, on one thread.
    unsafe { sys::zend_unregister_ini_entries(number) };
    0
}

extern "C" fn request_startup<M: Module>(_: c_int, _: c_int) -> c_int {
    callback(M::NAME, "RINIT", || {
        probe::begin_request();
        M::request_startup();
    })
}

extern "C" fn request_shutdown<M: Module>(_: c_int, _: c_int) -> c_int {
    heap::uninstall();
    callback(M::NAME, "RSHUTDOWN", M::request_shutdown)
}

extern "C" fn post_deactivate<M: Module>() -> c_int {
    probe::end_request();
    callback(M::NAME, "post_deactivate", M::post_deactivate)
}

extern "C" fn info<M: Module>(_: *mut Entry) {
    guard::entry("MINFO", || {
        let text = |text: String| CString::new(text).unwrap_or_default();
        let rows = &Vec::from_iter(M::info().into_iter().map(|row| (text(row.0), text(row.1))));
        // SAFETY: PHP is printing its information, and escapes each cell itself.
        bailout::defer(|| unsafe {
            sys::php_info_print_table_start();
            for (name, value) in rows {
                sys::php_info_print_table_row(2, name.as_ptr(), value.as_ptr());
            }
            sys::php_info_print_table_end();
        })
    });
}
