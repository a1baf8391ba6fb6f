//! What the SAPI knows about the request, and the ways to answer: the response's headers and the error log.

use std::ffi::{CStr, CString, c_char};

use crate::globals::{self, global};
use crate::value::Value;
use crate::{bailout, ini, sys};

fn text(pointer: *const c_char) -> Option<Vec<u8>> {
    // SAFETY: callers pass null or a C string that the SAPI keeps for the request.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_bytes().to_vec())
}

/// `cli`, `fpm-fcgi`, `apache2handler` and so on.
pub fn sapi_name() -> &'static str {
    // SAFETY: the name is a literal of the SAPI, set before any module starts.
    unsafe { CStr::from_ptr(sys::sapi_module.name) }.to_str().unwrap_or_default()
}

/// Whether the process runs one script and exits.
pub fn is_command_line() -> bool {
    matches!(sapi_name(), "cli" | "phpdbg")
}

pub fn has_opcache() -> bool {
    ini::is_on(c"opcache.enable") && (!is_command_line() || ini::is_on(c"opcache.enable_cli"))
}

/// A FastCGI parameter, or a variable of Apache's `SetEnv`. Only for use during a request.
pub fn parameter(name: &CStr) -> Option<Vec<u8>> {
    // SAFETY: a request is running, and the hook only looks the name up.
    text(unsafe { sys::sapi_module.getenv?(name.as_ptr() as _, name.count_bytes()) })
}

/// A variable of the process's environment. `putenv()` frees what it replaces, so only PHP's threads may read one.
pub fn environment(name: &CStr) -> Option<Vec<u8>> {
    // SAFETY: where PHP has threads, they change the environment under this lock.
    unsafe {
        #[cfg(php_zts)]
        sys::tsrm_env_lock();
        let value = text(libc::getenv(name.as_ptr()));
        #[cfg(php_zts)]
        sys::tsrm_env_unlock();
        value
    }
}

/// Whether the script has changed this variable with `putenv()`.
pub fn has_put_in_environment(name: &CStr) -> bool {
    // SAFETY: a request is running, and the table is only searched.
    unsafe { sys::prof_has_put_in_environment(name.as_ptr(), name.count_bytes()) }
}

/// Whether `open_basedir` lets the script use a path. If not and `warns`, PHP raises its usual warning.
pub fn may_use_path(path: &[u8], warns: bool) -> bool {
    let Ok(path) = CString::new(path) else { return false };
    // SAFETY: a request is running, and the engine only reads the path.
    bailout::defer(|| unsafe { sys::php_check_open_basedir_ex(path.as_ptr(), warns.into()) }) == Some(0)
}

/// Whether a signal has a handler or is ignored, rather than having its default effect.
pub fn handles_signal(signal: i32) -> bool {
    // SAFETY: it only asks, and checks the number.
    unsafe { sys::prof_handles_signal(signal) }
}

/// Whether the script has ended, and shutdown functions or destructors run.
#[inline]
pub fn is_in_shutdown() -> bool {
    u32::from(global!(executor.flags)) & sys::EG_FLAGS_IN_SHUTDOWN != 0
}

/// An entry of `$_SERVER` that comes from the client, such as `HTTP_HOST`.
pub fn server_variable(name: &CStr) -> Option<Vec<u8>> {
    // Filling `$_SERVER` takes time, so it is left alone where the SAPI can be asked.
    if matches!(sapi_name(), "fpm-fcgi" | "cgi-fcgi" | "apache2handler" | "litespeed") {
        return parameter(name);
    }
    const TRACK_VARS_SERVER: usize = 3;
    // SAFETY: a request is running. Once asked for, the global is an array or undefined.
    unsafe {
        bailout::defer(|| sys::zend_is_auto_global_str(c"_SERVER".as_ptr() as _, 7))?;
        let server = &(*globals::core()).http_globals[TRACK_VARS_SERVER];
        let table = (u32::from(server.u1.v.type_) == sys::IS_ARRAY).then_some(server.value.arr)?;
        match Value::of(sys::zend_hash_str_find(table, name.as_ptr(), name.count_bytes())) {
            Value::String(value) => Some(value.to_vec()),
            _ => None,
        }
    }
}

/// `None` outside HTTP.
pub fn method() -> Option<Vec<u8>> {
    text(global!(sapi.request_info.request_method))
}

pub fn cookies() -> Option<Vec<u8>> {
    text(global!(sapi.request_info.cookie_data))
}

pub fn script() -> Option<Vec<u8>> {
    text(global!(sapi.request_info.path_translated))
}

/// The command line from the script's name on.
pub fn arguments() -> impl Iterator<Item = Vec<u8>> {
    let (count, arguments) = (global!(sapi.request_info.argc), global!(sapi.request_info.argv));
    // SAFETY: the SAPI keeps that many for the request.
    (0..count as usize).map_while(move |index| text(unsafe { *arguments.add(index) }))
}

pub fn http_status() -> i32 {
    global!(sapi.sapi_headers.http_response_code)
}

pub fn exit_status() -> i32 {
    global!(executor.exit_status)
}

/// Whether the last error was an `E_USER_ERROR` that no handler caught.
pub fn died_of_user_error() -> bool {
    !global!(core.last_error_message).is_null() && global!(core.last_error_type) as u32 == sys::E_USER_ERROR
}

/// `None` when there is no limit.
pub fn memory_limit() -> Option<u64> {
    global!(core.memory_limit).try_into().ok()
}

pub fn add_header(line: &str) {
    // SAFETY: a request is running, and the SAPI copies the line.
    bailout::defer(|| unsafe { sys::sapi_add_header_ex(line.as_ptr() as _, line.len(), true as _, true as _) });
}

/// Whether this is no real request, but opcache running its preload script while PHP starts.
pub fn is_preloading() -> bool {
    // SAFETY: opcache clears these hooks for that time; every SAPI that serves requests has one of them.
    let sapi = unsafe { sys::sapi_module };
    sapi.activate.is_none() && sapi.deactivate.is_none() && sapi.register_server_variables.is_none()
}
