//! The one place where a panic of ours is stopped. Every `extern "C"` function does its own work inside [`contain`] or
//! [`entry`], as a panic that reached C would abort PHP.
//!
//! A build with debug assertions panics at the entry that `PROF_INJECT_PANIC` names, which is how the tests try each.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{bailout, error_log};

static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
/// What the first panic said, until it is logged.
static MESSAGE: Mutex<Option<String>> = Mutex::new(None);

/// Whether a panic has been stopped in this process. What it interrupted may be half done, so profiling must end.
pub fn has_panicked() -> bool {
    HAS_PANICKED.load(Relaxed)
}

/// Keeps panics off the program's standard error. The first thing to do when PHP starts.
pub(crate) fn install() {
    std::panic::set_hook(Box::new(|panic| {
        if !HAS_PANICKED.swap(true, Relaxed) {
            MESSAGE.lock().into_iter().for_each(|mut message| *message = Some(panic.to_string().replace('\n', " ")));
        }
    }));
    #[cfg(debug_assertions)]
    INJECTED.get_or_init(|| std::env::var("PROF_INJECT_PANIC").unwrap_or_default());
}

#[cfg(debug_assertions)]
static INJECTED: std::sync::OnceLock<String> = std::sync::OnceLock::new();

/// Runs `work` on any thread, and gives `None` if it panics. That costs nothing until it does.
#[inline(always)]
pub fn contain<R>(_entry: &'static str, work: impl FnOnce() -> R) -> Option<R> {
    stop_panic(|| {
        #[cfg(debug_assertions)]
        assert!(INJECTED.get().is_none_or(|injected| injected != _entry), "injected into {_entry}");
        work()
    })
}

/// [`contain`], for work that is part of an entry's.
#[inline(always)]
pub fn stop_panic<R>(work: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// [`contain`], for an entry at which we may call into the engine. Once all that `work` owned is dropped, it logs a
/// panic, and resumes a bailout that [`bailout::defer`] has held back.
pub(crate) fn entry<R: Copy>(name: &'static str, work: impl FnOnce() -> R) -> Option<R> {
    let result = contain(name, work);
    if has_panicked() {
        stop_panic(log_panic);
    }
    bailout::resume();
    result
}

#[cold]
fn log_panic() {
    if let Some(message) = MESSAGE.try_lock().ok().and_then(|mut message| message.take()) {
        error_log::write(&format!("prof: profiling stopped on a bug; please report it: {message}."));
    }
}

/// Runs the rare case of a hot hook in a function of its own that cannot unwind. The hook can then jump there, and its
/// usual case saves no registers.
#[inline(always)]
pub fn out_of_line<A: Copy>(argument: A, work: impl FnOnce(A)) {
    #[inline(never)]
    extern "C" fn run<A>(argument: A, work: impl FnOnce(A)) {
        contain("the rare case of a hook", || work(argument));
    }
    run(argument, work);
}
