//! What every mode hooks: interrupts, fatal errors, and the markers for the compiler, the collector and the like.

use std::sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use std::sync::{Arc, Mutex};

use prof_profile::{FailedAllocation, Metric, Mode, Outcome};
use prof_zend::{Function, Live, Stack, engine};

use super::{Source, opcode, sample, trace};
use crate::record::{Label, MarkerId};
use crate::request::{self, for_each_session, with_session};
use crate::session::{Session, State};

static IS_WORK_HOOKED: AtomicBool = AtomicBool::new(false);

struct Tally {
    markers: u64,
    /// What the compiler has made since it was last left.
    compiled_bytes: u64,
}

prof_zend::per_request!(fn with_tally: Tally = Tally { markers: 0, compiled_bytes: 0 });

struct Hooks;

impl engine::Hooks for Hooks {
    type Token = MarkerId;

    fn interrupt() {
        request::attend();
        for_each_session(|session| {
            session.is_answering.store(true, Relaxed);
            settle(session);
            session.is_answering.store(false, Relaxed);
            Some(())
        });
    }

    fn fatal_error(engine::FatalError { message, file, line }: engine::FatalError) {
        let outcome = match message {
            _ if message.starts_with(b"Allowed memory size") => Outcome::MemoryLimit,
            _ if message.starts_with(b"Maximum execution time") => Outcome::TimeLimit,
            _ => Outcome::Fatal,
        };
        for_each_session(|session| {
            // The frames are still there, and will not be at the next interrupt.
            settle(session);
            let state = &mut *session.state()?;
            if let Source::Memory(holdings) = &mut state.source {
                holdings.is_frozen = true;
            }
            let record = &mut state.record;
            (record.summary.outcome() == Outcome::Normal).then(|| record.summary.set_outcome(outcome))?;
            record.summary.memory_limit = prof_zend::request::memory_limit().unwrap_or(0);
            let bytes = bytes_asked_for(message).filter(|_| outcome == Outcome::MemoryLimit)?;
            record.summary.failed_allocation = Some(FailedAllocation { bytes, stack: record.frames_up_to(file, line) });
            Some(())
        });
    }

    fn enter_compiler() -> Option<MarkerId> {
        enter(|| Label::Compile(None))
    }

    fn enter_collector() -> Option<MarkerId> {
        enter(|| Label::Gc)
    }

    fn leave(id: MarkerId, script: Option<Function<Live>>) {
        leave(id, script);
    }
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

/// No other thread may have begun to run PHP code before the first call returns.
pub fn hook_work_once() {
    static HOOKING: Mutex<()> = Mutex::new(());
    if !IS_WORK_HOOKED.load(Acquire) {
        let _alone = crate::threads::lock(&HOOKING);
        if !IS_WORK_HOOKED.load(Acquire) {
            engine::hook_work::<Hooks>();
            IS_WORK_HOOKED.store(true, Release);
        }
    }
}

pub fn start(session: &Session) {
    hook_work_once();
    with_tally(|tally| tally.compiled_bytes = 0);
    session.state().into_iter().for_each(|mut state| state.record.earlier_gc_runs = engine::collector_runs());
}

pub fn compiled(function: Function<Live>) {
    with_tally(|tally| tally.compiled_bytes += function.compiled_size().unwrap_or(0));
}

/// Answers the pending ticks with the stack as it is now.
pub fn settle(session: &Arc<Session>) -> Option<()> {
    if session.settings.mode == Mode::Trace {
        trace::settle();
    } else {
        settle_samples(session, &mut *session.state()?);
    }
    Some(())
}

fn settle_samples(session: &Session, state: &mut State) {
    if state.ticks.has_pending() {
        let was_blocked = state.ticks.is_blocked;
        sample::settle(session, state, Stack::current(), prof_zend::request::is_in_shutdown());
        session.after_answer(state, was_blocked);
    }
}

/// Opens a marker on the running frame, if a profile is running.
pub fn enter(label: impl FnOnce() -> Label) -> Option<MarkerId> {
    with_session(|_| Some(()))?;
    let serial = with_tally(|tally| {
        tally.markers += 1;
        tally.markers
    })?;
    let id = MarkerId { anchor: Stack::current().next().map_or(0, |(frame, _)| frame.address()), serial };
    let label = label();
    for_each_session(|session| {
        match session.settings.mode {
            Mode::Trace => trace::enter(id, &label),
            mode => {
                (mode == Mode::Opcode).then(|| opcode::enter(id, &label));
                let state = &mut *session.state()?;
                settle_samples(session, state);
                state.record.markers.open(id, label.clone());
            }
        }
        Some(())
    });
    Some(id)
}

/// Closes a marker. It may be one of an earlier profile.
pub fn leave(id: MarkerId, script: Option<Function<Live>>) {
    let bytes = with_tally(|tally| std::mem::take(&mut tally.compiled_bytes)).filter(|_| script.is_some()).unwrap_or(0);
    for_each_session(|session| {
        let mode = session.settings.mode;
        (mode == Mode::Opcode).then(|| opcode::leave(id));
        let mut state = session.state()?;
        if script.is_none() {
            state.record.summary.gc_runs = engine::collector_runs().saturating_sub(state.record.earlier_gc_runs).into();
        }
        // Most of a server's scripts come from opcache between two ticks, and need no name.
        let is_needed = bytes > 0 || mode == Mode::Trace || state.ticks.has_pending();
        let record = &mut state.record;
        let script = script.filter(|_| is_needed).and_then(|it| record.names.of(it, &mut record.recorder.stacks)?);
        let node = if mode == Mode::Trace {
            drop(state);
            let node = trace::leave(id, script);
            state = session.state()?;
            node
        } else {
            if let Label::Compile(named) = state.record.markers.get(id)? {
                *named = script;
            }
            settle_samples(session, &mut state);
            let node = (bytes > 0).then(|| state.record.current_node(prof_zend::request::is_in_shutdown()));
            state.record.markers.close(id);
            node
        };
        let record = &mut state.record;
        record.recorder.add(Metric::Compiled, node.filter(|_| bytes > 0)?, bytes);
        if record.summary.optimized && !prof_zend::request::is_command_line() {
            record.summary.warn("Opcache was cold, so [compile] took longer than it usually will. Repeat the request.");
        }
        Some(())
    });
}
