//! Bindings to the Zend Engine, and thin wrappers around them: the only code that calls PHP or knows its version.
//!
//! Unless its comment says otherwise, everything here is for the thread that runs the request, and a frame or function
//! is valid only until PHP code runs again. [`Probe`] and [`checked_reader`] are the ways in for other threads.

mod bailout;
pub mod builtins;
pub mod calls;
pub mod curl;
pub mod engine;
pub mod error_log;
pub mod extension;
pub mod fibers;
mod globals;
pub mod graph;
pub mod guard;
pub mod heap;
pub mod ini;
mod live;
mod local;
pub mod module;
pub mod opcache;
pub mod opcodes;
pub mod pdo;
mod probe;
mod racing;
pub mod request;
mod reserved;
mod roots;
mod sandbox;
pub mod script_end;
mod signals;
pub mod signature;
pub mod statements;
pub mod stream;
pub mod swoole;
mod sys;
mod value;
pub mod version;

pub use live::{CHECKED_READS, LAYOUT, Live, checked_reader, current_stack, top_frame};
pub use local::PerThread;
use local::Slot;
pub use probe::{Probe, RequestView};
pub use roots::{RequestRoots, method_names};
pub use sandbox::Permission;
pub use value::{Call, Object, Return, Value};

pub const IS_THREADED: bool = cfg!(php_zts);

/// For a constant that `concat!` has ended with a NUL.
pub const fn c_string(text: &'static str) -> &'static std::ffi::CStr {
    match std::ffi::CStr::from_bytes_with_nul(text.as_bytes()) {
        Ok(text) => text,
        Err(_) => panic!("the text must end in its only NUL"),
    }
}

/// Begins to load the memory at any address into the processor's cache.
#[inline(always)]
fn prefetch(address: usize) {
    // SAFETY: it is only a hint, which cannot fault.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address as _);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
}
