//! Opcache's state. Its extension exports no symbol for that, so the state comes from `opcache_get_status()`.

use crate::globals::global;
use crate::value::{self, Value};
use crate::{bailout, ini, request, sys};

/// The limit that keeps opcache from taking more files.
#[derive(Clone, Copy)]
pub enum Limit {
    Files,
    Memory,
}

/// `None` if opcache has room, or if asking could raise a warning or reach `memory_limit`.
pub fn reached_limit() -> Option<Limit> {
    const NAME: &[u8] = b"opcache_get_status";
    /// The answer takes a few kilobytes, for which PHP may need one more chunk of 2 MiB.
    const HEADROOM: u64 = 4 << 20;
    let is_restricted = ini::get(c"opcache.restrict_api").is_some_and(|it| !it.value.is_empty());
    // PHP 7.4 leaves a function that warns in place of a disabled one.
    let is_disabled = ini::get(c"disable_functions")
        .is_some_and(|it| it.value.windows(NAME.len()).any(|it| it.eq_ignore_ascii_case(NAME)));
    let functions = global!(executor.function_table);
    // SAFETY: a request is running. The function is opcache's own, which takes one flag and runs no PHP code. Its result
    // is ours to read and to free.
    unsafe {
        let has_room =
            request::memory_limit().is_none_or(|limit| sys::zend_memory_usage(true as _) as u64 + HEADROOM < limit);
        let function = value::find::<sys::zend_function>(functions, NAME)?;
        if is_restricted || is_disabled || !has_room || u32::from((*function).type_) != sys::ZEND_INTERNAL_FUNCTION {
            return None;
        }
        let mut status: sys::zval = std::mem::zeroed();
        let result = &raw mut status;
        bailout::defer(|| sys::prof_call_with_false(function, result))?;
        let limit = limit_in(result);
        sys::zval_ptr_dtor(result);
        limit
    }
}

/// # Safety
/// `status` must be initialised.
unsafe fn limit_in(status: *const sys::zval) -> Option<Limit> {
    // SAFETY: each value is null or part of `status`, and is read as an array only if it is one.
    unsafe {
        let member = |array: *const sys::zval, key: &str| match array.as_ref() {
            Some(it) if u32::from(it.u1.v.type_) == sys::IS_ARRAY => {
                sys::zend_hash_str_find(it.value.arr, key.as_ptr().cast(), key.len()).cast_const()
            }
            _ => std::ptr::null(),
        };
        let statistic = |key| Value::of(member(member(status, "opcache_statistics"), key));
        match (Value::of(member(status, "cache_full")), statistic("num_cached_keys"), statistic("max_cached_keys")) {
            (Value::Bool(true), Value::Int(keys), Value::Int(most)) if keys >= most => Some(Limit::Files),
            (Value::Bool(true), ..) => Some(Limit::Memory),
            _ => None,
        }
    }
}
