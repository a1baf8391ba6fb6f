//! Hooks on every call: observers from PHP 8.0, and the executor's overrides for what those do not see.

mod hooks;
#[cfg(php_observers)]
mod observer;
mod overrides;
#[cfg(php_builtin_cache_slots)]
mod slots;

pub use hooks::Hooks;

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
    #[cfg(php_builtin_cache_slots)]
    slots::align_after_startup();
    overrides::install::<H>(!cfg!(php_observes_builtins), !cfg!(php_observers));
}

/// Hooks the calls in what this request compiles from now on, in a PHP without threads that has not been given
/// [`register`]. [`unhook_request`] must follow once that code is gone.
pub fn hook_request<H: Hooks>() {
    overrides::install::<H>(true, true);
}

pub fn unhook_request() {
    overrides::uninstall();
}

/// Gives hooks to the functions that this request ran before it was traced.
pub fn hook_earlier_functions<H: Hooks>() {
    #[cfg(php_observers)]
    observer::hook_declined::<H>();
}

/// For a request whose trace will start at an interrupt. That may come inside a function that is called for the first
/// time, whose end is reported only if it had hooks when it began.
pub fn expect_trace() {
    #[cfg(php_observers)]
    observer::expect_trace();
}

/// Must be called after each request.
pub fn reset() {
    #[cfg(php_observers)]
    observer::reset();
}

/// Whether [`with_test_call`] enters the interpreter, which would answer any interrupt that is pending.
pub fn test_call_is_interpreted() -> bool {
    #[cfg(php_observers)]
    return overrides::has_user_hook();
    #[cfg(not(php_observers))]
    true
}

/// Runs `measure` with a function that makes a call on a frame of its own, through the engine's hooks and ours.
pub fn with_test_call<H: Hooks, R>(measure: impl FnOnce(&mut dyn FnMut(u32)) -> R) -> R {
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
    if !test_call_is_interpreted() {
        return observer::with_test_call::<H, R>(frame, measure);
    }
    overrides::with_test_call::<H, R>(frame, measure)
}
