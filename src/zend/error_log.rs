//! PHP's error log.

use std::ffi::{CString, c_int};

use crate::{bailout, sys};

/// Only for PHP's threads.
pub fn write(line: &str) {
    let line = CString::new(line.replace('\0', "\\0")).unwrap_or_default();
    // SAFETY: this is one of PHP's threads, and the logger only reads the line.
    bailout::defer(|| unsafe { sys::php_log_err_with_severity(line.as_ptr() as _, libc::LOG_NOTICE) });
}

/// Runs MSHUTDOWN, which comes after the last request, and may log. With threads, PHP cannot open its log without a
/// working directory, and frees that at the end of each request.
pub(crate) fn after_requests(work: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: PHP is shutting down, on one thread, and its allocator still works.
    unsafe { sys::virtual_cwd_activate() };
    let result = work();
    // SAFETY: as above. No request is running that would need the directory.
    unsafe { sys::virtual_cwd_deactivate() };
    result
}
