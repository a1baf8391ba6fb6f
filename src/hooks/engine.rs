//! Interrupts, fatal errors, the compiler and the cycle collector.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Release};

use prof_profile::{FailedAllocation, Kind, Metric, Outcome};
use prof_recorder::context::compiled_template;
use prof_recorder::{COMPILE, GC, MarkerId};
use prof_vm::Function;
use prof_zend::engine::{self, CompiledFile, FatalError};
use prof_zend::{Live, current_stack};

use crate::per_process::lock;
use crate::request::markers::{self, Closing};
use crate::request::{self, Caching, for_each_session};
use crate::session::Session;
use crate::storage;

static IS_WORK_HOOKED: AtomicBool = AtomicBool::new(false);

struct Hooks;

impl engine::Hooks for Hooks {
    type Token = MarkerId;

    fn interrupt() {
        request::catch_up();
        for_each_session(|session| session.answer_interrupt());
        request::fibers::sweep();
    }

    fn fatal_error(error: FatalError) {
        for_each_session(|session| _ = note_death(session, error));
        request::fibers::died();
        request::snapshots::after_death();
    }

    fn enter_compiler() -> Option<MarkerId> {
        markers::open(&[(Kind::Engine, COMPILE.as_bytes())])
    }

    fn leave_compiler(id: MarkerId, script: Option<Function<Live>>, bytes: u64) {
        if let Some(path) = script.and_then(compiled_template) {
            for_each_session(|session| {
                session
                    .profile
                    .state()
                    .into_iter()
                    .for_each(|mut it| it.recorder.note_template(path.clone(), current_stack()));
            });
        }
        let amounts = [(Metric::Compiled, bytes)];
        markers::close(id, Closing { script, amounts: if bytes > 0 { &amounts } else { &[] }, waited_ns: None });
    }

    fn compiled_file(CompiledFile { path, code, began_ns, is_cached }: CompiledFile) {
        began_ns.into_iter().for_each(|began_ns| storage::note_compiled(path, code, began_ns));
        if !prof_zend::request::is_command_line() {
            let caching = Caching::of(is_cached);
            for_each_session(|session| {
                _ = session.profile.state().map(|mut it| caching.note_in(&mut it.recorder.summary))
            });
        }
    }

    fn enter_collector() -> Option<MarkerId> {
        markers::open(&[(Kind::Engine, GC.as_bytes())])
    }

    fn leave_collector(id: MarkerId) {
        markers::close(id, Closing::default());
        for_each_session(|session| {
            let Some(mut state) = session.profile.state() else { return };
            state.recorder.summary.gc_runs = engine::collector_runs().saturating_sub(state.earlier_gc_runs).into();
        });
    }
}

fn note_death(session: &Session, FatalError { message, file, line }: FatalError) -> Option<()> {
    let outcome = match message {
        _ if message.starts_with(b"Allowed memory size") => Outcome::MemoryLimit,
        _ if message.starts_with(b"Maximum execution time") => Outcome::TimeLimit,
        _ => Outcome::Fatal,
    };
    // The frames are still there, and will not be at the next interrupt.
    session.attribute_ticks();
    let state = &mut *session.profile.state()?;
    session.mode.died(state);
    let recorder = &mut state.recorder;
    (recorder.summary.outcome() == Outcome::Normal).then(|| recorder.summary.set_outcome(outcome))?;
    recorder.summary.memory_limit = prof_zend::request::memory_limit().unwrap_or(0);
    let bytes = bytes_asked_for(message).filter(|_| outcome == Outcome::MemoryLimit)?;
    let stack = recorder.frames_up_to(current_stack(), file, line);
    recorder.summary.failed_allocation = Some(FailedAllocation { bytes, stack });
    Some(())
}

/// The message ends in `(tried to allocate 4096 bytes)`.
fn bytes_asked_for(message: &[u8]) -> Option<u64> {
    str::from_utf8(message).ok()?.strip_suffix(" bytes)")?.rsplit(' ').next()?.parse().ok()
}

/// Only for use at startup.
pub fn hook() {
    IS_WORK_HOOKED.store(false, Release);
    engine::hook_events::<Hooks>();
}

/// For the start of each request. In a server with threads, the first is the only moment at which none runs PHP code.
pub fn hook_work_once() {
    static HOOKING: Mutex<()> = Mutex::new(());
    if !IS_WORK_HOOKED.load(Acquire) {
        let _alone = lock(&HOOKING);
        if !IS_WORK_HOOKED.load(Acquire) {
            engine::hook_work::<Hooks>();
            IS_WORK_HOOKED.store(true, Release);
        }
    }
}
