//! What every mode hooks: interrupts, fatal errors, and the markers for the compiler, the collector and the like.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use prof_profile::{Metric, Mode, Outcome};
use prof_zend::{Function, Live, Stack, engine};

use super::{Source, opcode, sample, trace};
use crate::record::{Label, MarkerId};
use crate::request::{self, with_session};
use crate::session::{Session, State};

static IS_WORK_HOOKED: AtomicBool = AtomicBool::new(false);

struct Tally {
    markers: u64,
    /// What the compiler has made since it was last left.
    compiled_bytes: u64,
    /// The collector's runs before the profile began.
    earlier_gc_runs: u32,
}

prof_zend::per_request!(fn with_tally: Tally = Tally { markers: 0, compiled_bytes: 0, earlier_gc_runs: 0 });

struct Hooks;

impl engine::Hooks for Hooks {
    type Token = MarkerId;

    fn interrupt() {
        request::attend();
        with_session(settle);
    }

    fn fatal_error(message: &[u8]) {
        with_session(|session| {
            // The frames are still there, and will not be at the next interrupt.
            settle(session);
            let mut state = session.state()?;
            if let Source::Memory(holdings) = &mut state.source {
                holdings.is_frozen = true;
            }
            let outcome = match message {
                _ if message.starts_with(b"Allowed memory size") => Outcome::MemoryLimit,
                _ if message.starts_with(b"Maximum execution time") => Outcome::TimeLimit,
                _ => Outcome::Fatal,
            };
            let summary = &mut state.record.summary;
            summary.memory_limit = prof_zend::request::memory_limit().unwrap_or(0);
            (summary.outcome() == Outcome::Normal).then(|| summary.set_outcome(outcome))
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

/// Only for use at startup.
pub fn hook() {
    IS_WORK_HOOKED.store(false, SeqCst);
    engine::hook_events::<Hooks>();
}

pub fn start() {
    if !IS_WORK_HOOKED.swap(true, SeqCst) {
        engine::hook_work::<Hooks>();
    }
    with_tally(|tally| (tally.compiled_bytes, tally.earlier_gc_runs) = (0, engine::collector_runs()));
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
    if !state.ticks.pending.is_empty() {
        sample::settle(session, state, Stack::current());
    }
}

/// Opens a marker on the running frame, if a profile is running.
pub fn enter(label: impl FnOnce() -> Label) -> Option<MarkerId> {
    with_session(|session| {
        let serial = with_tally(|tally| {
            tally.markers += 1;
            tally.markers
        })?;
        let id = MarkerId { anchor: Stack::current().next().map_or(0, |(frame, _)| frame.address()), serial };
        let label = label();
        if session.settings.mode == Mode::Trace {
            trace::enter(id, &label);
        } else {
            opcode::enter(id, &label);
            let state = &mut *session.state()?;
            settle_samples(session, state);
            state.record.markers.open(id, label);
        }
        Some(id)
    })
}

/// Closes a marker. It may be one of an earlier profile.
pub fn leave(id: MarkerId, script: Option<Function<Live>>) {
    with_session(|session| {
        let (bytes, earlier_gc_runs) = with_tally(|it| (std::mem::take(&mut it.compiled_bytes), it.earlier_gc_runs))?;
        let (mode, bytes) = (session.settings.mode, if script.is_some() { bytes } else { 0 });
        opcode::leave(id);
        let mut state = session.state()?;
        if script.is_none() {
            state.record.summary.gc_runs = engine::collector_runs().saturating_sub(earlier_gc_runs).into();
        }
        // Most of a server's scripts come from opcache between two ticks, and need no name.
        let is_needed = bytes > 0 || mode == Mode::Trace || !state.ticks.pending.is_empty();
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
            let node = (bytes > 0).then(|| state.record.current_node(session.target.probe.is_in_shutdown()));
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
