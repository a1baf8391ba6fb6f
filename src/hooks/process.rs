//! Built-in functions after which the process may be gone, or may no longer reach the profiles' directory. What is
//! known is written before they run.

use prof_zend::builtins::{self, Around};
use prof_zend::{Call, Return, Value};

use crate::request;
use crate::session::Services;

#[derive(Clone, Copy)]
enum Effect {
    /// Replaces the process, unless it fails.
    Exec,
    /// Sends the signal in its second argument, or else this one, to the process in its first.
    Signal(i32),
    /// Changes the user, the groups or the root. A file that is open by then stays ours.
    Confinement,
    /// Forks. Where no interrupt may be raised, this is how the child comes by its profile.
    Fork,
}

const FUNCTIONS: [(&str, Effect); 12] = [
    ("pcntl_exec", Effect::Exec),
    ("swoole\\process::exec", Effect::Exec),
    ("swoole\\process::exit", Effect::Exec),
    ("posix_kill", Effect::Signal(0)),
    ("swoole\\process::kill", Effect::Signal(libc::SIGTERM)),
    ("posix_setuid", Effect::Confinement),
    ("posix_seteuid", Effect::Confinement),
    ("posix_setgid", Effect::Confinement),
    ("posix_setegid", Effect::Confinement),
    ("posix_initgroups", Effect::Confinement),
    ("chroot", Effect::Confinement),
    ("pcntl_fork", Effect::Fork),
];

struct Hooks;

impl builtins::Hooks for Hooks {
    type Token = ();

    fn enter(which: usize, call: Call) -> Around<()> {
        match FUNCTIONS[which].1 {
            Effect::Exec => flush(true),
            Effect::Signal(default) if may_end_this_process(call, default) => flush(true),
            Effect::Signal(_) => {}
            Effect::Confinement => flush(false),
            Effect::Fork => return Around::Leave(()),
        }
        Around::Nothing
    }

    fn leave(_: usize, (): (), _: Call, result: Option<Return>) {
        if result.is_some_and(|result| matches!(result.value(), Value::Int(0))) {
            request::catch_up();
        }
    }
}

/// Only for use at startup.
pub fn hook() {
    builtins::wrap::<Hooks>(FUNCTIONS.iter().map(|(name, _)| *name));
    if prof_zend::swoole::MODULES.into_iter().any(prof_zend::module::is_loaded) {
        // SAFETY: the handler stays mapped, as this library is never unloaded.
        unsafe { libc::atexit(at_exit) };
    }
}

/// Swoole's workers call `exit` in the middle of their request, and PHP never ends it.
extern "C" fn at_exit() {
    prof_zend::guard::stop_panic(|| {
        if rustix::thread::gettid() == rustix::process::getpid() && request::epoch().is_some() {
            request::end();
        }
        Services::running().inspect(|services| services.collector.drain());
    });
}

fn may_end_this_process(call: Call, default_signal: i32) -> bool {
    use libc::{SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
    // An argument of another type is PHP's to convert, and may come to anything.
    let number = |index, default: i32| match call.argument(index) {
        Value::Int(number) => Some(number as i32),
        Value::Null => Some(default),
        _ => None,
    };
    let (own, group) = (rustix::process::getpid().as_raw_pid(), rustix::process::getpgrp().as_raw_pid());
    let is_harmless = |signal| {
        matches!(signal, 0 | SIGCHLD | SIGCONT | SIGSTOP | SIGTSTP | SIGTTIN | SIGTTOU | SIGURG | SIGWINCH)
            || prof_zend::request::handles_signal(signal)
    };
    Services::running().is_some()
        && number(0, 0).is_none_or(|process| [own, 0, -group].contains(&process))
        && !number(1, default_signal).is_some_and(is_harmless)
}

fn flush(may_end: bool) {
    request::catch_up();
    request::for_each_session(|session| _ = session.flush(may_end));
    Services::running().inspect(|services| services.collector.drain());
}
