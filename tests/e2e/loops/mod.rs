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
    /// A script that has `tests/php/loop.php`. `None` if the test is skipped.
    fn php(self, code: &str) -> Option<Php> {
        installation().offers(Feature::Since(80100)).then_some(())?;
        let php = Php::code(&format!("require 'loop.php'; {code}"));
        match self {
            Self::Fibers => Some(php),
            // Valgrind cannot follow stacks that are swapped without telling it.
            _ if !installation().offers(Feature::Native) => None,
            Self::StandIn => Some(php.clone().ini("extension", php.scratch.library("coroutines").display())),
            Self::Swoole => match std::env::var("PROF_TEST_SWOOLE") {
                Ok(path) => Some(php.ini("extension", path)),
                Err(_) => {
                    note_skip("Swoole's library in PROF_TEST_SWOOLE");
                    None
                }
            },
        }
    }

    /// The frames in which the loop waits.
    fn wait(self) -> &'static str {
        ["run_loop > usleep", "run_loop > swoole_event_wait", "run_loop > Swoole\\Event::wait"][self as usize]
    }
}

/// Makes one test per loop, such as `name::swoole`, of each `fn name(it: Loop) -> Option<()>`.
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
