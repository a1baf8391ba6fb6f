//! `trace` mode: counts every call, and times it.
//!
//! The clock is read when a call begins and ends, and the time in between goes to the node that was running. Where
//! that would cost more than the calls themselves, a node becomes untimed: its time is measured together with its
//! caller's. Ticks that find it running move their share over; with too few ticks, its share is estimated from the
//! calls that were timed.

mod harvest;
mod tracer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use prof_profile::{FunctionId, NodeId};
use prof_zend::{Frame, Live, Stack, calls, guard};

use super::Source;
use super::cursor::{Cursor, Position};
use super::tree::{ROOT, Tree};
use crate::clock::{self, Calibration};
use crate::record::{Label, MarkerId, SHUTDOWN, STARTUP};
use crate::session::Session;
pub use harvest::Harvest;
use tracer::{Tracer, count};

/// The meanings of a node's values. Its time is in the clock's units, and its own.
const CALLS: usize = 0;
const TIME: usize = 1;
static IS_ALLOWED: AtomicBool = AtomicBool::new(false);

prof_zend::per_request!(fn with_slot, in_leaf: Option<Tracer> = None);

#[inline(always)]
fn with_tracer(work: impl FnOnce(&mut Tracer)) {
    with_slot(|tracer| tracer.as_mut().map(work));
}

pub struct Hooks;

impl calls::Hooks for Hooks {
    fn is_tracing() -> bool {
        with_slot(|tracer| tracer.is_some()) == Some(true)
    }

    // The usual cases call nothing, so the compiler saves no registers for them.
    #[inline(always)]
    fn begin(frame: Frame<Live>) {
        if in_leaf(|tracer| tracer.as_mut().is_some_and(|tracer| tracer.begin_untimed(frame).is_none())) == Some(true) {
            guard::out_of_line(frame, |frame| with_tracer(|tracer| tracer.begin(frame)));
        }
    }

    #[inline(always)]
    fn end(frame: usize) {
        if in_leaf(|tracer| tracer.as_mut().is_some_and(|tracer| tracer.end_untimed(frame).is_none())) == Some(true) {
            guard::out_of_line(frame, |frame| with_tracer(|tracer| tracer.end(frame)));
        }
    }
}

/// Only for use at startup.
pub fn set_allowed(is_allowed: bool) {
    IS_ALLOWED.store(is_allowed, Relaxed);
    if is_allowed {
        calls::register::<Hooks>();
    }
}

pub fn is_allowed() -> bool {
    IS_ALLOWED.load(Relaxed)
}

/// Finds the cost of a call by making some through the real hooks. Do it before the session starts.
pub fn calibrate() -> Calibration {
    Calibration::once(|| {
        let mut tracer = Tracer::new(Cursor::new(Arc::new(Tree::new()?), None), Arc::default(), 0.0);
        tracer.cursor.push(0, Position::of(ROOT));
        with_slot(|slot| *slot = Some(tracer));
        let costs = calls::rehearse::<Hooks, _>(|call| {
            let timed = clock::least_ps(call);
            with_tracer(|tracer| tracer.cursor.tree.node(ROOT + 1).is_untimed.store(true, Relaxed));
            (timed, clock::least_ps(call))
        });
        with_slot(Option::take);
        Some(costs)
    })
}

pub fn start(session: &Arc<Session>) {
    let parts = session.state().and_then(|state| match &state.source {
        Source::Calls(harvest) => Some((Arc::clone(&harvest.tree), Arc::clone(&harvest.shared), harvest.started.1)),
        _ => None,
    });
    let Some((tree, shared, started)) = parts else { return };
    let mut tracer = Tracer::new(Cursor::new(tree, Some(Arc::clone(session))), shared, calibrate().units_per_ns);
    tracer.last = started;
    tracer.set_outside(if Stack::top() == 0 { STARTUP } else { SHUTDOWN });
    tracer.rebuild(Stack::current());
    with_slot(|slot| *slot = Some(tracer));
    calls::awaken::<Hooks>();
}

/// A forked child must not free, or lock, what it shares with its parent.
pub fn abandon() {
    with_slot(|slot| std::mem::forget(slot.take()));
}

pub fn stop() {
    settle();
    with_slot(Option::take);
}

/// Answers the pending ticks.
pub fn settle() {
    with_tracer(Tracer::settle);
}

pub fn enter(id: MarkerId, label: &Label) {
    with_tracer(|tracer| {
        if let Some(function) = tracer.cursor.marker_function(label) {
            tracer.read_clock();
            tracer.cursor.follow(Stack::current());
            tracer.cursor.open_marker(id, function);
            count(tracer.cursor.tree.node(tracer.cursor.top().position.node()));
            tracer.publish();
        }
    });
}

/// Gives the marker's node. A script that was compiled becomes the marker's child, and takes its time.
pub fn leave(id: MarkerId, script: Option<FunctionId>) -> Option<NodeId> {
    with_slot(|tracer| {
        let tracer = tracer.as_mut()?;
        // A bailout or a fiber may have left other frames on top.
        if tracer.cursor.top().frame != if id.anchor == 0 { Cursor::NO_FRAME } else { id.anchor } {
            tracer.read_clock();
            tracer.cursor.rebuild(Stack::current());
        }
        tracer.cursor.close_marker(id).then_some(())?;
        let marker = tracer.cursor.top().position.node();
        let node = script.map_or(marker, |script| tracer.cursor.named_child(marker, script));
        tracer.cursor.entries.last_mut()?.position = Position::of(node);
        tracer.read_clock();
        tracer.cursor.pop();
        tracer.publish();
        Some(NodeId(node - 1))
    })?
}
