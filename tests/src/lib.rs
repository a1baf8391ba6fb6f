//! The harness of the end-to-end tests: it runs real PHP with the extension and reads what that leaves.
//!
//! | variable | meaning |
//! |---|---|
//! | `PHP_CONFIG` | the PHP to test; default `php-config` |
//! | `PROF_BUILD` | where `make` left the build for that PHP, absolute or from the checkout; default `build` |
//! | `PROF_SOAK=1` | run the long tests at their full size |
//! | `PROF_TEST_CC` | the C compiler for that PHP; default `cc` |
//! | `PROF_TEST_SWOOLE` | the path of a `swoole.so` for that PHP; without it, the tests that need one are skipped |
//! | `PROF_TEST_WRAPPER` | words to put before each command-line PHP, such as `valgrind -q --error-exitcode=99` |

mod http;
mod ini;
mod installation;
mod native;
mod php;
mod process;
mod recorded;
mod runner;
mod scratch;
mod server;
mod shares;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub use http::{Response, free_address};
pub use ini::{Ini, opcache_ini};
pub use installation::{Feature, Installation, built, checkout, installation, is_root};
pub use inventory::submit;
pub use php::{Php, Ran, Running, is_wrapped};
pub use process::{Output, Process, clean_command, kill, proc_status, run};
pub use prof_profile::{Kind, Metric, Mode, Outcome, State, Summary};
pub use recorded::Recorded;
pub use runner::{Notes, Test, alone, run_all, skip};
pub use rustix::process::Signal;
pub use scratch::{ProfileDir, Scratch};
pub use serde_json::json;
pub use server::{Server, Site};
pub use shares::{assert_converges, assert_near};

/// The shortest period that the extension accepts.
pub const FASTEST: &str = "50us";
/// Nanoseconds.
pub const MS: u64 = 1_000_000;
/// Bytes.
pub const MB: u64 = 1 << 20;

/// The size of a long test: `full` with `PROF_SOAK=1`, and otherwise `quick`.
pub fn soak<T>(quick: T, full: T) -> T {
    if std::env::var_os("PROF_SOAK").is_some_and(|value| value == "1") { full } else { quick }
}

/// How long anything may take before it counts as hung.
pub fn patience() -> Duration {
    Duration::from_secs(soak(if is_wrapped() { 600 } else { 60 }, 1200))
}

/// Asks until there is an answer.
#[track_caller]
pub fn wait_for<T>(what: &str, ask: impl FnMut() -> Option<T>) -> T {
    poll(patience(), ask).unwrap_or_else(|| panic!("gave up waiting for {what}"))
}

/// Asks until there is an answer or the time is over.
pub fn poll<T>(limit: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let answer = ask();
        if answer.is_some() || started.elapsed() > limit {
            return answer;
        }
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(20)));
    }
}

/// Shares the jobs numbered `0..jobs` among threads.
pub fn in_parallel(threads: usize, jobs: usize, job: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(0);
    let numbers = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&next| next < jobs);
    let notes = Notes::current();
    let work = || {
        Notes::use_in_this_thread(notes.clone());
        numbers().for_each(&job);
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
}

/// The lines of a log that the extension wrote, from `prof: ` on.
pub fn prof_lines(log: &str) -> Vec<String> {
    log.lines().filter_map(|line| line.find("prof: ").map(|at| line[at..].to_owned())).collect()
}

/// Skips the test unless this PHP has all the given [`Feature`]s.
#[macro_export]
macro_rules! require {
    ($($feature:expr),+) => {{
        use $crate::Feature::*;
        $($crate::installation().require($feature);)+
    }};
}

/// Makes one test per mode, such as `name::trace`, of each `fn name(mode: Mode)`.
#[macro_export]
macro_rules! in_every_mode {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            $crate::in_every_mode!(@ $name: sample Sample, trace Trace, opcode Opcode, alloc Alloc);
        }
    )+};
    (@ $name:ident: $($test:ident $mode:ident),+) => {$(
        #[test]
        fn $test() {
            super::$name($crate::Mode::$mode);
        }
    )+};
}
