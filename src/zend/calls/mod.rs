//! Hooks on every call: observers from PHP 8.0, and the executor's overrides for what those do not see.

#[cfg(php_observers)]
mod observer;
#[cfg(not(php_observes_builtins))]
mod overrides;

use crate::{Frame, Live};

pub trait Hooks {
    fn is_tracing() -> bool;
    /// A function starts, or a generator resumes. This may be called while nothing is traced.
    fn begin(frame: Frame<Live>);
    /// The frame at this address ends or yields, and may have been freed. A bailout skips this, as may a frame that
    /// began before the trace.
    fn end(frame: usize);
}

/// What `phpinfo()` says of these hooks.
pub const DESCRIPTION: &str = if cfg!(php_observes_builtins) {
    "observer"
} else if cfg!(php_observers) {
    "observer, zend_execute_internal"
} else {
    "zend_execute_ex, zend_execute_internal"
};

/// Only for use at startup. From then on every call in the process costs a little more.
pub fn register<H: Hooks>() {
    #[cfg(php_observers)]
    observer::register::<H>();
    #[cfg(not(php_observes_builtins))]
    overrides::register::<H>();
}

/// Gives hooks to the functions that this request ran before it was traced.
pub fn awaken<H: Hooks>() {
    #[cfg(php_observers)]
    observer::awaken::<H>();
}

/// Must be called before each request runs code.
pub fn reset() {
    #[cfg(php_observers)]
    observer::reset();
}

/// Runs `measure` with a function that makes a call on a frame of its own, through the engine's hooks and ours.
pub fn rehearse<H: Hooks, R>(measure: impl FnOnce(&mut dyn FnMut(u32)) -> R) -> R {
    use crate::sys;
    // SAFETY: zeroes are null pointers and numbers.
    let (mut function, mut frame): (sys::zend_op_array, [sys::zend_execute_data; 2]) = unsafe { std::mem::zeroed() };
    // SAFETY: as above.
    let mut name: sys::zend_string = unsafe { std::mem::zeroed() };
    function.type_ = sys::ZEND_USER_FUNCTION as u8;
    (function.function_name, function.filename) = (&raw mut name, &raw mut name);
    // The observer keeps a link in the last temporary, for which the second frame makes room.
    function.T = 1;
    frame[0].func = (&raw mut function).cast();
    let frame = frame.as_mut_ptr();
    #[cfg(php_observers)]
    return observer::rehearse::<H, R>(frame, measure);
    #[cfg(not(php_observers))]
    overrides::rehearse::<H, R>(frame, measure)
}
