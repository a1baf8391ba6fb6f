//! `trace` mode: counts every call, and times it.
//!
//! The clock is read when a call begins and ends, and the time in between goes to the node that was running. Where
//! that would cost more than the calls themselves, a node becomes untimed: its time is measured together with its
//! caller's. Ticks that find it running move their share over; with too few ticks, its share is estimated from the
//! calls that were timed.

mod clock;
mod export;
mod fibers;
mod hooks;
mod tracer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use prof_profile::{Metric, NodeId, Summary};
use prof_recorder::{Clocks, MarkerId, Opening, Recorder};
use prof_vm::{Frame, StackCopy};
use prof_zend::{Live, RequestView, calls};

use super::uncached;
use crate::log;
use crate::session::sampling::Closing;
use crate::session::{Mode, ModeData, Pace, RunningProfile, Start, State, Switching};
use crate::settings::{self, Settings, Time};
use export::CallTimes;
use hooks::{Hooks, with_tracer};
use tracer::Tracer;

/// A processor that has been idle may run the first millisecond of many calls at half its speed. So the cost of a call is
/// measured again after the first few traces that are long enough not to feel it.
const WARM_AFTER_NS: u64 = 20_000_000;
const WARM_CALIBRATIONS: u32 = 4;

/// Whether the process has hooks on every call.
static IS_ALLOWED: AtomicBool = AtomicBool::new(false);

prof_zend::per_thread! {
    /// Whether the running request has hooks of its own instead.
    fn with_is_on_demand: bool = false
}

fn is_on_demand() -> bool {
    with_is_on_demand(|is_on_demand| *is_on_demand) == Some(true)
}

pub struct TraceMode;

impl Mode for TraceMode {
    fn id(&self) -> prof_profile::Mode {
        prof_profile::Mode::Trace
    }

    fn startup(&self, is_chosen: bool) {
        let is_allowed = settings::ALLOW_TRACE.switch(Time::Startup).map_err(log::line).unwrap_or_default();
        IS_ALLOWED.store(is_allowed.unwrap_or(is_chosen), Relaxed);
        if IS_ALLOWED.load(Relaxed) {
            calls::register::<Hooks>();
        }
    }

    fn after_request(&self) {
        calls::reset();
        if with_is_on_demand(std::mem::take) == Some(true) {
            calls::unhook_request();
        }
    }

    fn hooks(&self) -> Option<(&'static str, &'static str)> {
        let hooks = match (IS_ALLOWED.load(Relaxed), prof_zend::IS_THREADED) {
            (true, _) => calls::DESCRIPTION,
            (false, false) => "zend_execute_ex, in requests that use it (prof.allow_trace is off)",
            (false, true) => "none (prof.allow_trace is off)",
        };
        Some(("Hooks for tracing", hooks))
    }

    fn refusal(&self, start: Start) -> Option<&'static str> {
        (start == Start::Outside).then_some("a trace needs hooks that only PHP's own thread can install")
    }

    fn prepare(&self, start: Start, facts: &mut Summary) -> Result<(), &'static str> {
        if <Hooks as calls::Hooks>::is_tracing() || start != Start::Fiber && fibers::is_any_paused() {
            return Err("A trace of the whole request cannot run beside one that follows a fiber");
        }
        if !IS_ALLOWED.load(Relaxed) && !is_on_demand() {
            if start != Start::Request || !uncached::compile_afresh(facts) {
                return Err(
                    "A trace was asked for, which needs the line prof.allow_trace=1 in php.ini when PHP starts",
                );
            }
            calls::hook_request::<Hooks>();
            with_is_on_demand(|is_on_demand| *is_on_demand = true);
        }
        if facts.compiled_afresh {
            facts.warn(
                "Without prof.allow_trace, this request was traced with opcache off. So it ran the compiler's code, \
                 without the optimizer or the JIT, and no call that preloaded code makes is counted. Compiling, which \
                 other requests do not pay for, stands apart as the outermost [compile].",
            );
        }
        hooks::calibrate(1);
        Ok(())
    }

    fn new_data(&self, recorder: &mut Recorder) -> Option<ModeData> {
        recorder.profile.declare(&[Metric::Calls]);
        Some(Box::new(CallTimes::new()?))
    }

    fn start(&self, profile: &Arc<RunningProfile>, _: &Settings, _: &Pace) {
        hooks::replace(Tracer::for_profile(profile));
        calls::hook_earlier_functions::<Hooks>();
    }

    fn stop(&self, profile: &Arc<RunningProfile>) {
        with_tracer(Tracer::attribute_ticks);
        hooks::replace(None);
        if profile.elapsed_ns() > WARM_AFTER_NS && !calls::test_call_is_interpreted() {
            hooks::calibrate(WARM_CALIBRATIONS + 1);
        }
    }

    fn abandon(&self) {
        std::mem::forget(hooks::replace(None).inspect(|_| calls::expect_trace()));
        fibers::abandon();
    }

    fn is_sampled(&self) -> bool {
        false
    }

    fn tick(&self, _: &RunningProfile, request: &RequestView, State { ticks, data, .. }: &mut State, now: Clocks) {
        let Some(times) = data.downcast_ref::<CallTimes>() else { return };
        ticks.add(now, StackCopy::default(), times.tick());
        // The tracer may not read its clock when a blocked call ends.
        ticks.is_blocked.then(|| request.interrupt());
    }

    fn attribute_ticks(&self, _: &RunningProfile) {
        with_tracer(Tracer::attribute_ticks);
    }

    fn open_marker(&self, _: &RunningProfile, id: MarkerId, opening: Opening) {
        with_tracer(|tracer| _ = tracer.open_marker(id, opening));
    }

    fn close_marker(&self, _: &RunningProfile, id: MarkerId, closing: Closing) {
        with_tracer(|tracer| _ = tracer.close_marker(id, closing));
    }

    fn switch(&self, switching: &Switching) {
        with_tracer(|tracer| tracer.switch(switching));
    }

    fn node_of(&self, _: &RunningProfile, top: Frame<Live>) -> Option<NodeId> {
        let mut node = None;
        with_tracer(|tracer| node = tracer.node_of(top));
        node
    }

    fn set_running(&self, profile: &Arc<RunningProfile>, is_running: bool) {
        fibers::set_running(profile, is_running);
        is_running.then(calls::hook_earlier_functions::<Hooks>);
    }

    fn flush(&self, State { recorder, ticks, data, .. }: &mut State) {
        data.downcast_mut().into_iter().for_each(|times: &mut CallTimes| times.export(recorder, ticks));
    }

    fn end(&self, state: &mut State) -> usize {
        let bytes = state.data.downcast_mut().map_or(0, CallTimes::end);
        // A small tree is done with at once, so that the next profile can have its memory.
        if bytes <= 16 << 10 {
            self.flush(state);
            state.data = Box::new(());
        }
        bytes
    }
}
