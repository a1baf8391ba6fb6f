//! Fatal errors, which leave by `longjmp`. Any call into the engine that allocates or runs PHP code may do so, and no
//! Rust frame that the jump crosses may own anything.

use std::ffi::c_void;

use crate::sys;

crate::per_thread!(fn with_is_deferred: bool = false);

/// `None` if `work` has bailed out. The closure may own nothing that needs dropping.
fn catch<T: Copy>(work: impl Fn() -> T + Copy) -> Option<T> {
    // It has no guard of its own: `work` only calls the engine.
    extern "C" fn run<T>(data: *mut c_void) {
        // SAFETY: this is the pair below, which outlives the call.
        let (work, result) = unsafe { &mut *data.cast::<(&dyn Fn() -> T, Option<T>)>() };
        *result = Some(work());
    }
    let mut call: (&dyn Fn() -> T, Option<T>) = (&work, None);
    // SAFETY: a bailout crosses only `run` and `work`, which own nothing.
    unsafe { sys::prof_try(Some(run::<T>), (&raw mut call).cast()) };
    call.1
}

fn bail_out() -> ! {
    // SAFETY: this resumes a bailout that was caught, and the callers own nothing.
    unsafe { sys::_zend_bailout(c"prof".as_ptr(), 0) }
}

/// Runs `work`, which may bail out, then `after` with its result if it has one. The callers may own nothing, as a
/// bailout goes on past them.
pub(crate) fn finally<T: Copy>(work: impl Fn() -> T + Copy, after: impl FnOnce(Option<T>) + Copy) -> T {
    let result = catch(work);
    after(result);
    result.unwrap_or_else(|| bail_out())
}

/// Calls the engine from code that owns things, below a [`crate::guard::entry`]. A bailout gives `None` here, as do all
/// later calls, and goes on once that entry has returned.
pub(crate) fn defer<T: Copy>(work: impl Fn() -> T + Copy) -> Option<T> {
    if with_is_deferred(|is_deferred| *is_deferred) == Some(true) {
        return None;
    }
    catch(work).or_else(|| with_is_deferred(|is_deferred| *is_deferred = true).and(None))
}

/// Goes on with a bailout that was deferred, if there is one. The callers may own nothing.
pub(crate) fn resume() {
    if with_is_deferred(std::mem::take) == Some(true) {
        bail_out();
    }
}
