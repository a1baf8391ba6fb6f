//! The observer API, which asks once per function and request for handlers.

use super::hooks::Hooks;
use crate::guard::contain;
use crate::{Live, sys};

crate::per_thread! {
    /// The functions that were given no handlers, in case a trace starts later.
    fn with_declined: Vec<usize> = Vec::new()
}

crate::per_thread!(fn with_is_expected: bool = false);

pub fn expect_trace() {
    with_is_expected(|is_expected| *is_expected = true);
}

pub fn register<H: Hooks>() {
    // SAFETY: PHP is starting.
    unsafe { sys::zend_observer_fcall_register(Some(choose::<H>)) };
}

pub fn reset() {
    with_declined(Vec::clear);
    with_is_expected(std::mem::take);
}

pub fn hook_declined<H: Hooks>() {
    #[cfg(php_late_observers)]
    for function in with_declined(std::mem::take).unwrap_or_default() {
        // SAFETY: the function lasts as long as the request, has been asked about, and has no handlers of ours.
        unsafe {
            sys::zend_observer_add_begin_handler(function as _, Some(begin::<H>));
            sys::zend_observer_add_end_handler(function as _, Some(end::<H>));
        }
    }
}

/// Where handlers cannot be added later, a function gets them at once, and they lie dormant.
extern "C" fn choose<H: Hooks>(frame: *mut sys::zend_execute_data) -> sys::zend_observer_fcall_handlers {
    let declined = contain("choose handlers", || {
        let may_wait = cfg!(php_late_observers) && !H::is_tracing() && with_is_expected(|it| *it) != Some(true);
        let function = Live::frame(frame).function().filter(|_| may_wait);
        let lasting = function.filter(|function| function.lasting_identity().is_some());
        lasting.and_then(|function| with_declined(|declined| declined.push(function.address())))
    });
    match declined.unwrap_or(Some(())) {
        Some(()) => sys::zend_observer_fcall_handlers { begin: None, end: None },
        None => sys::zend_observer_fcall_handlers { begin: Some(begin::<H>), end: Some(end::<H>) },
    }
}

extern "C" fn begin<H: Hooks>(frame: *mut sys::zend_execute_data) {
    contain("begin a call", || H::begin(Live::frame(frame)));
}

extern "C" fn end<H: Hooks>(frame: *mut sys::zend_execute_data, _: *mut sys::zval) {
    contain("end a call", || H::end(frame as usize));
}

/// Fills in the function's cache by hand, so that no other observer is asked about it.
pub fn with_test_call<H: Hooks, R>(
    frame: *mut sys::zend_execute_data,
    measure: impl FnOnce(&mut dyn FnMut(u32)) -> R,
) -> R {
    // SAFETY: both numbers are set at startup.
    let (first, slots) = unsafe { (sys::zend_observer_fcall_op_array_extension, sys::zend_op_array_extension_handles) };
    let (begin, end) = (begin::<H> as *const () as usize, end::<H> as *const () as usize);
    // SAFETY: this only looks a name up.
    let has_lists = cfg!(php_late_observers)
        || unsafe { !libc::dlsym(libc::RTLD_DEFAULT, c"zend_observer_post_startup".as_ptr()).is_null() };
    let mut cache = vec![0usize; slots as usize];
    let mut record = [0, begin, end];
    // The cache has a list of begin handlers and one of end handlers, each with a slot for every observer. Early
    // releases of 8.0 and 8.1 point to a record instead, which starts with its own end.
    let is_through_engine = !has_lists || slots - first == 2;
    if !has_lists {
        record[0] = record.as_ptr_range().end as usize;
        cache[first as usize] = record.as_ptr() as usize;
    } else if is_through_engine {
        cache[first as usize..].copy_from_slice(&[begin, end]);
    }
    let mut cache = cache.as_mut_ptr();
    // SAFETY: the frame and its function are ours. Before 8.2, a function points to a pointer to its cache.
    unsafe {
        let link = if cfg!(php_late_observers) { cache.cast() } else { (&raw mut cache).cast() };
        (*(*frame).func).op_array.run_time_cache__ptr = link;
        (*frame).run_time_cache = cache.cast();
    }
    measure(&mut |times| {
        for _ in 0..times {
            if is_through_engine {
                // SAFETY: the frame has a function with a cache, and room for the observer's link.
                unsafe { sys::prof_observe_call(frame) };
            } else {
                std::hint::black_box(self::begin::<H> as extern "C" fn(_))(frame);
                std::hint::black_box(self::end::<H> as extern "C" fn(_, _))(frame, std::ptr::null_mut());
            }
        }
    })
}
