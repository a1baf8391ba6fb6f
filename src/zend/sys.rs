//! What bindgen makes of `wrapper.h`.

#![allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));

/// A `va_list` as C passes it to a function.
#[cfg(all(not(php_observers), target_arch = "x86_64"))]
pub type ProfArguments = *mut __va_list_tag;
#[cfg(all(not(php_observers), not(target_arch = "x86_64")))]
pub type ProfArguments = va_list;
