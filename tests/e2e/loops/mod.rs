//! Event loops: fibers, a stand-in for Swoole, and Swoole itself if `PROF_TEST_SWOOLE` has the path of its library.

mod explain;
mod fibers;
mod follow;
mod swoole;
mod times;

use prof_tests::*;

#[derive(Clone, Copy, PartialEq)]
enum Loop {
    Fibers,
    StandIn,
    Swoole,
}

impl Loop {
    /// A script that has `tests/php/loop.php`. It skips the test where this loop cannot run.
    fn php(self, code: &str) -> Php {
        require!(Since(80100));
        if self != Self::Fibers {
            // Valgrind cannot follow stacks that are swapped without telling it.
            require!(Native);
        }
        let php = Php::code(&format!("require 'loop.php'; {code}"));
        match self {
            Self::Fibers => php,
            Self::StandIn => {
                // musl has no `swapcontext`.
                require!(Glibc);
                php.clone().ini("extension", php.scratch.library("coroutines").display())
            }
            Self::Swoole => match std::env::var("PROF_TEST_SWOOLE") {
                // It needs these two if it was built with its hooks for them, as it usually is.
                Ok(path) => php.extension("curl").extension("pdo").ini("extension", path),
                Err(_) => skip("Swoole's library in PROF_TEST_SWOOLE"),
            },
        }
    }

    /// The frames in which the loop waits.
    fn wait(self) -> &'static str {
        ["run_loop > usleep", "run_loop > swoole_event_wait", "run_loop > Swoole\\Event::wait"][self as usize]
    }
}

/// Makes one test per loop, such as `name::swoole`, of each `fn name(it: Loop)`.
macro_rules! in_every_loop {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            $crate::loops::in_every_loop!(@ $name: fibers Fibers, stand_in StandIn, swoole Swoole);
        }
    )+};
    (@ $name:ident: $($test:ident $it:ident),+) => {$(
        #[test]
        fn $test() {
            super::$name($crate::loops::Loop::$it);
        }
    )+};
}
use in_every_loop;
