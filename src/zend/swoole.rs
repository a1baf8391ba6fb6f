//! What Swoole needs: it must report its coroutines as fibers, and must not take our interrupts for its own.
//!
//! While it has coroutines, Swoole puts a hook in front of ours that suspends the running one at any interrupt, even with
//! its preemptive scheduler off. A program that counts on not being suspended would break. So we put a second hook in
//! front of that, which leads our own interrupts past it.

use std::ffi::CStr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::signals::Signals;
use crate::{guard, ini, sys};

type Hook = unsafe extern "C" fn(*mut sys::zend_execute_data);

pub const MODULES: [&CStr; 2] = [c"swoole", c"openswoole"];
const MOCK: &CStr = c"swoole.enable_fiber_mock";

/// The interrupt hook that PHP had once it had started, or 0 without Swoole; and Swoole's, once it has been seen.
static USUAL_HOOK: AtomicUsize = AtomicUsize::new(0);
static SWOOLES_HOOK: AtomicUsize = AtomicUsize::new(0);
/// Then Swoole looks at its clock before it suspends, and must not lose an interrupt that coincides with one of ours.
static IS_PREEMPTIVE: AtomicBool = AtomicBool::new(false);

fn installed_hook() -> &'static AtomicUsize {
    // SAFETY: the global is an aligned word, which the engine and Swoole write with single stores.
    unsafe { AtomicUsize::from_ptr((&raw mut sys::zend_interrupt_function).cast()) }
}

/// For the end of PHP's start. It is told which modules there are.
pub fn prepare(has_module: impl Fn(&CStr) -> bool) {
    let is_loaded = MODULES.into_iter().any(has_module);
    USUAL_HOOK.store(if is_loaded { installed_hook().load(Relaxed) } else { 0 }, Relaxed);
    SWOOLES_HOOK.store(0, Relaxed);
    IS_PREEMPTIVE.store(ini::is_on(c"swoole.enable_preemptive_scheduler"), Relaxed);
    // It applies only to new coroutines, and switches between those with and without it go unreported. So it is set once
    // and for all, whether or not anything is profiled yet.
    if is_loaded && cfg!(php_fibers) {
        ini::set_at_startup(MOCK, c"1");
        ini::lock(MOCK);
    }
}

/// Whether there may be coroutines whose switches are not reported.
pub fn hides_switches() -> bool {
    USUAL_HOOK.load(Relaxed) != 0 && !(cfg!(php_fibers) && ini::is_on(MOCK))
}

/// For any thread, before it raises an interrupt, and for PHP's when a coroutine starts.
#[inline]
pub(crate) fn keep_interrupts_from_scheduler() {
    let (usual, ours) = (USUAL_HOOK.load(Relaxed), sort_interrupt as Hook as usize);
    let found = installed_hook().load(Relaxed);
    if usual == 0 || found == usual || found == ours || found == 0 || IS_PREEMPTIVE.load(Relaxed) {
        return;
    }
    // Any further hook may lead to ours, and must not be led to by it.
    if SWOOLES_HOOK.compare_exchange(0, found, SeqCst, SeqCst).is_ok() || SWOOLES_HOOK.load(SeqCst) == found {
        let _ = installed_hook().compare_exchange(found, ours, SeqCst, Relaxed);
    }
}

extern "C" fn sort_interrupt(frame: *mut sys::zend_execute_data) {
    let is_ours = guard::stop_panic(|| Signals::own().may_be_our_interrupt()) != Some(false);
    let next = if is_ours { &USUAL_HOOK } else { &SWOOLES_HOOK }.load(SeqCst);
    // SAFETY: both words hold a hook that PHP would have called here. Swoole's goes on to the usual one.
    unsafe { std::mem::transmute::<usize, Option<Hook>>(next).inspect(|next| next(frame)) };
}
