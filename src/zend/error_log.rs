//! PHP's error log.

use std::ffi::CString;

use crate::{bailout, sys};

/// Only for PHP's threads.
pub fn write(line: &str) {
    let line = CString::new(line.replace('\0', "\\0")).unwrap_or_default();
    // SAFETY: this is one of PHP's threads, and the logger only reads the line.
    bailout::defer(|| unsafe { sys::php_log_err_with_severity(line.as_ptr() as _, libc::LOG_NOTICE) });
}
