//! pcntl runs pending signal handlers at any interrupt, also in a script that means to call `pcntl_signal_dispatch` at
//! safe moments. So such a script's pcntl must not see ours.

use prof_zend::builtins::{self, Around};
use prof_zend::{Call, Return, Value, engine};

const FUNCTIONS: [&str; 2] = ["pcntl_signal", "pcntl_async_signals"];

prof_zend::per_thread!(fn with_is_async: bool = false);

struct Hooks;

impl builtins::Hooks for Hooks {
    type Token = ();

    fn enter(which: usize, call: Call) -> Around<()> {
        with_is_async(|is_async| {
            match (FUNCTIONS[which], call.argument(0)) {
                ("pcntl_signal", _) | (_, Value::Null) => {}
                (_, choice) => *is_async = !matches!(choice, Value::Bool(false) | Value::Int(0)),
            }
            engine::keep_interrupts(!*is_async);
        });
        Around::Nothing
    }

    fn leave(_: usize, (): (), _: Call, _: Option<Return>) {}
}

/// Only for use at startup.
pub fn hook() {
    builtins::wrap::<Hooks>(FUNCTIONS.into_iter());
}
