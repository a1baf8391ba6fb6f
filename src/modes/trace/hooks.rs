//! What the engine calls for every call, and what that costs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use prof_vm::Frame;
use prof_zend::{Live, calls, guard};

use super::clock::{self, Calibration};
use super::tracer::Tracer;
use crate::modes::call_tree::{Cursor, Position, ROOT, SharedTree};

prof_zend::per_thread!(fn with_slot, in_leaf: Option<Tracer> = None);

#[inline(always)]
pub fn with_tracer(work: impl FnOnce(&mut Tracer)) {
    with_slot(|tracer| tracer.as_mut().map(work));
}

/// Gives the tracer that was there.
pub fn replace(tracer: Option<Tracer>) -> Option<Tracer> {
    with_slot(|slot| std::mem::replace(slot, tracer)).flatten()
}

pub struct Hooks;

impl calls::Hooks for Hooks {
    fn is_tracing() -> bool {
        with_slot(|tracer| tracer.is_some()) == Some(true)
    }

    // The usual cases call nothing, so the compiler saves no registers for them.
    #[inline(always)]
    fn begin(frame: Frame<Live>) {
        let is_unusual = |slot: &mut Option<Tracer>| slot.as_mut().is_some_and(|it| it.begin_untimed(frame).is_none());
        // SAFETY: that only moves the cursor.
        if unsafe { in_leaf(is_unusual) } == Some(true) {
            guard::out_of_line(frame, |frame| with_tracer(|tracer| tracer.begin(frame)));
        }
    }

    #[inline(always)]
    fn end(frame: usize) {
        let is_unusual = |slot: &mut Option<Tracer>| slot.as_mut().is_some_and(|it| it.end_untimed(frame).is_none());
        // SAFETY: that only moves the cursor.
        if unsafe { in_leaf(is_unusual) } == Some(true) {
            guard::out_of_line(frame, |frame| with_tracer(|tracer| tracer.end(frame)));
        }
    }

    #[inline(always)]
    fn depth() -> usize {
        // SAFETY: it only reads a length.
        unsafe { in_leaf(|slot| slot.as_ref().map_or(0, |tracer| tracer.cursor.entries.len())) }.unwrap_or(0)
    }

    fn skipped_callees(depth: usize) {
        let warning =
            format!("Calls deeper than {depth} frames were not counted, as their hooks would overflow the C stack.");
        with_tracer(|tracer| _ = tracer.cursor.with_recorder(|recorder| recorder.summary.warn(&warning)));
    }
}

/// Finds the cost of a call by making some through the real hooks, unless the process has done so `enough` times. No trace
/// may be running.
pub fn calibrate(enough: u32) {
    Calibration::measure(enough, || {
        let mut tracer = Tracer::new(Cursor::for_test_calls(&SharedTree::new()?), Arc::default(), 0.0);
        tracer.cursor.push(0, Position::of(ROOT));
        replace(Some(tracer));
        let costs = calls::with_test_call::<Hooks, _>(|call| {
            let timed = clock::least_ps(call);
            with_tracer(|tracer| tracer.cursor.tree.node(ROOT + 1).is_untimed.store(true, Relaxed));
            [timed, clock::least_ps(call)]
        });
        replace(None);
        Some(costs)
    });
}
