//! Times by sampling, which is what a mode gets unless it says otherwise.

use std::sync::atomic::Ordering::Relaxed;

use prof_profile::{Metric, NodeId};
use prof_recorder::{Clocks, MarkerId, Opening, Walk};
use prof_vm::{Function, Memory, Stack};
use prof_zend::{Live, RequestView, current_stack, request};

use super::running::{RunningProfile, State};

/// For this many ticks after a copy that needed system calls, the next is expected to.
const WARM_FOR: u32 = 16;

/// After a sleep, the first system call takes so long that a fiber or generator may have left by its end.
pub(super) fn warm_up(profile: &RunningProfile) {
    if profile.warm_ticks.load(Relaxed) > 0 {
        profile.checked_reader().inspect(|reader| _ = reader.try_once());
    }
}

/// The ticker's part: copies the innermost frames, and asks PHP's thread for the rest.
pub fn tick(profile: &RunningProfile, request: &RequestView, state: &mut State, now: Clocks) {
    let reader = profile.checked_reader();
    let copy = request.copy_stack(reader.as_ref(), state.ticks.last_frames());
    request.interrupt();
    let fewer = profile.warm_ticks.load(Relaxed).saturating_sub(1);
    profile.warm_ticks.store(if request.was_slow(&copy) { WARM_FOR } else { fewer }, Relaxed);
    state.recorder.allow_for_jit(request.has_jit);
    if let Some(tick) = state.ticks.add(now, copy, 0).filter(|_| copy.is_closure) {
        state.recorder.name_leaf(tick, reader.as_ref());
    }
    match (reader.is_some(), request.can_interrupt) {
        (true, _) => {}
        (false, true) => state.recorder.summary.warn(
            "process_vm_readv is denied here (by seccomp, most likely), so the time of built-in and short functions \
             may stand on their callers, and a hang shows only once it ends.",
        ),
        (false, false) => state.recorder.summary.warn(
            "These times are not to be trusted: process_vm_readv is denied here, and this release of PHP must not be \
             interrupted. Upgrade PHP, or set opcache.jit=disable.",
        ),
    }
}

/// For the ticker, where PHP does not answer or must not be interrupted: it reads what it can of the stack itself.
pub fn attribute_from_outside(profile: &RunningProfile, request: &RequestView, state: &mut State) {
    // A walk fails if the frame that it starts at is being reused. One further out changes less often.
    let last = state.ticks.last_frames();
    let [inner, outer] = [1, last.len().saturating_sub(1)].map(|at| last.get(at).map(|frame| frame.address));
    let starts = [None, inner, outer, None];
    for (tries_left, start) in (0..starts.len()).rev().zip(starts) {
        let reader = profile.checked_reader().map(|reader| reader.for_thread(request.top_at()));
        let Some(reader) = reader.as_ref().filter(|_| state.ticks.has_pending()) else { return };
        let now_ns = profile.elapsed_ns();
        let walk = Walk::whole(Stack::at(reader, start.unwrap_or_else(|| request.top())), request.is_in_shutdown());
        if tries_left == 0 || walk.bears_out(state.ticks.last_frames()) {
            return attribute(profile, state, walk, now_ns);
        }
    }
}

/// For PHP's thread: gives the pending ticks to their stacks.
pub fn attribute_ticks(profile: &RunningProfile) -> Option<()> {
    // The ticker is often still at work, so the walk comes before the lock.
    let (now_ns, walk) = (profile.elapsed_ns(), Walk::whole(current_stack(), request::is_in_shutdown()));
    let state = &mut *profile.state()?;
    state.ticks.has_pending().then(|| answer(profile, state, walk, now_ns))
}

#[inline]
fn answer_if_pending(profile: &RunningProfile, state: &mut State) {
    if state.ticks.has_pending() {
        let now_ns = profile.elapsed_ns();
        answer(profile, state, Walk::whole(current_stack(), request::is_in_shutdown()), now_ns);
    }
}

fn answer(profile: &RunningProfile, state: &mut State, walk: Walk<Live>, now_ns: u64) {
    let was_blocked = state.ticks.is_blocked;
    attribute(profile, state, walk, now_ns);
    profile.after_answer(state, was_blocked);
}

fn attribute<M: Memory>(profile: &RunningProfile, state: &mut State, mut walk: Walk<M>, now_ns: u64) {
    if !walk.is_complete {
        return;
    }
    state.depth = walk.frames.len();
    let (reader, recorder) = (profile.checked_reader(), &mut state.recorder);
    let blame = |tick: &_| recorder.blame(tick, &mut walk, reader.as_ref());
    let samples = state.ticks.attribute((now_ns, M::IS_LIVE), || profile.cpu_ns(), blame);
    samples.into_iter().for_each(|sample| state.recorder.charge(sample));
}

/// The ticks so far are attributed first, as they did not see the marker.
pub fn open_marker(profile: &RunningProfile, id: MarkerId, opening: Opening) -> Option<()> {
    let state = &mut *profile.state()?;
    answer_if_pending(profile, state);
    state.recorder.open_marker(id, opening, |recorder| recorder.node_of(current_stack, request::is_in_shutdown()));
    Some(())
}

/// What is known of a marker only as it closes.
#[derive(Clone, Copy, Default)]
pub struct Closing<'a> {
    /// What the compiler has made, which becomes the marker's second frame.
    pub script: Option<Function<Live>>,
    /// What to add to the marker's own stack.
    pub amounts: &'a [(Metric, u64)],
    /// For a wait, how long it took.
    pub waited_ns: Option<u64>,
}

impl Closing<'_> {
    pub fn add_amounts(&self, state: &mut State, node: NodeId) {
        self.amounts.iter().for_each(|&(metric, amount)| state.recorder.profile.add(metric, node, amount));
    }
}

pub fn close_marker(profile: &RunningProfile, id: MarkerId, closing: Closing) -> Option<()> {
    let state = &mut *profile.state()?;
    // Most of a server's scripts come from opcache between two ticks, and need no name.
    if state.ticks.has_pending() || !closing.amounts.is_empty() {
        let script = closing.script.and_then(|script| state.recorder.name(script).ok()?);
        let marker = state.recorder.markers.get(id)?;
        marker.0[1] = marker.0[1].or(script);
        answer_if_pending(profile, state);
    }
    if !closing.amounts.is_empty() {
        let node = state.recorder.node_of(current_stack, request::is_in_shutdown());
        closing.add_amounts(state, node);
    }
    state.recorder.close_marker(id, closing.waited_ns);
    Some(())
}
