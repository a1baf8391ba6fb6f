//! The PHP that is running, which may be a later release than the one whose headers we were built with.

use std::ffi::CStr;

use crate::{Value, ini, sys};

fn constant(name: &CStr) -> Value<'static> {
    // SAFETY: the core's constants are registered before any extension starts, and last as long as PHP.
    unsafe { Value::of(sys::zend_get_constant_str(name.as_ptr(), name.count_bytes())) }
}

/// `PHP_VERSION`.
pub fn text() -> String {
    if let Value::String(text) = constant(c"PHP_VERSION") {
        String::from_utf8_lossy(text).into()
    } else {
        String::new()
    }
}

/// Whether this request may be interrupted. In some releases, code that the JIT has traced, or Clang's tail-call
/// interpreter, resumes at a wrong opline after an interrupt, and then crashes or computes something else.
pub(crate) fn can_be_interrupted(has_jit: bool) -> bool {
    let Value::Int(version) = constant(c"PHP_VERSION_ID") else { return false };
    // php-src #15502, with a margin of two releases. From 8.4, a loop may lose the variables that it keeps in registers:
    // `zend_jit_trace_stack_needs_deoptimization` looks for those before any is assigned. No release is known to mend it.
    let has_jit_fault = matches!(version, 80000..80226 | 80300..80314 | 80400..);
    // php-src #22265.
    // SAFETY: it returns a constant.
    let has_vm_fault = version < 80509 && unsafe { sys::zend_vm_kind() } as u32 > sys::ZEND_VM_KIND_HYBRID;
    !(has_vm_fault || has_jit_fault && has_jit)
}

/// Any script may switch the JIT on, once it has a buffer.
pub(crate) fn may_use_jit() -> bool {
    let is_disabled = || ini::get(c"opcache.jit").is_none_or(|jit| jit.value.eq_ignore_ascii_case(b"disable"));
    ini::is_on(c"opcache.jit_buffer_size") && !is_disabled() && crate::request::has_opcache()
}
