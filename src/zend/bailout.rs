//! Fatal errors, which leave by `longjmp`.

use std::ffi::c_void;

use crate::sys;

/// Runs `work`, which may bail out, then `after` with its result if it has one. Neither the closures nor the callers
/// may own anything that needs dropping, as a bailout goes on past them.
pub(crate) fn finally<T: Copy>(work: impl Fn() -> T + Copy, after: impl FnOnce(Option<T>) + Copy) -> T {
    extern "C" fn run<T>(data: *mut c_void) {
        // SAFETY: this is the pair below, which outlives the call.
        let (work, result) = unsafe { &mut *data.cast::<(&dyn Fn() -> T, Option<T>)>() };
        *result = Some(work());
    }
    let mut call: (&dyn Fn() -> T, Option<T>) = (&work, None);
    // SAFETY: a bailout crosses only `run` and `work`, which own nothing.
    unsafe { sys::prof_try(Some(run::<T>), (&raw mut call).cast()) };
    after(call.1);
    match call.1 {
        Some(result) => result,
        // SAFETY: this resumes the bailout that was caught, and the callers own nothing.
        None => unsafe { sys::_zend_bailout(c"prof".as_ptr(), 0) },
    }
}
