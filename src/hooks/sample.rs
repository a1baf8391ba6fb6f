//! Blames each tick on what was running at the tick, not on what runs when PHP answers the interrupt.
//!
//! At the tick, the ticker copies the innermost frames. Here the copy is laid over the real stack: its frames that are
//! still there anchor it, and those that have returned since are named from what they left in memory.

use prof_profile::{Metric, Mode, NodeId, Recorder, Sample};
use prof_zend::{Frame, FrameCopy, Function, Memory, RequestView, Stack, Tolerant};

use crate::record::{Clocks, Record, Tick};
use crate::session::{Session, State};

/// Through stale memory a walk may go round in a ring.
const MAX_WALK: usize = 1 << 22;
/// How far in from the top of the real stack a copied frame is looked for.
const MAX_GROWTH: usize = 256;
/// For this many ticks after a copy that needed system calls, the next is expected to.
const WARM_FOR: u32 = 16;

/// The ticker's part.
pub fn tick(session: &Session, request: &RequestView, state: &mut State, now: Clocks) {
    let tolerant = session.tolerant();
    // After a sleep, the first system call takes so long that a fiber or generator may have left by its end.
    if state.warm_ticks > 0 {
        session.tolerant().map(Tolerant::try_once);
    }
    let copy = request.copy_stack(tolerant.as_ref());
    request.interrupt();
    state.warm_ticks = if request.was_slow(&copy) { WARM_FOR } else { state.warm_ticks.saturating_sub(1) };
    state.record.builder.has_jit = request.has_jit;
    if let Some(tick) = state.ticks.add(now, copy, 0).filter(|_| copy.is_closure) {
        let top = copy.frames()[0];
        let is_innermost = !state.record.markers.stand_on(top.address);
        tick.leaf = state.record.guess(tolerant.as_ref(), top.function, top.opline, is_innermost).flatten();
    }
    match (tolerant, request.can_interrupt) {
        (Some(_), _) => {}
        (None, true) => state.record.summary.warn(
            "process_vm_readv is denied here (by seccomp, most likely), so the time of built-in and short functions \
             may stand on their callers, and a hang shows only once it ends.",
        ),
        (None, false) => state.record.summary.warn(
            "These times are not to be trusted: process_vm_readv is denied here, and this release of PHP must not be \
             interrupted. Upgrade PHP, or set opcache.jit=disable.",
        ),
    }
}

/// For the ticker, where PHP does not answer or must not be interrupted: it reads what it can of the stack itself.
pub fn settle_from_outside(session: &Session, request: &RequestView, state: &mut State) {
    if let Some(memory) = session.tolerant().filter(|_| state.ticks.has_pending()) {
        settle(session, state, Stack::at(&memory, request.top()), request.is_in_shutdown());
    }
}

/// Gives the pending ticks to their stacks. `stack` is the real one.
pub fn settle<M: Memory>(session: &Session, state: &mut State, mut stack: Stack<M>, is_in_shutdown: bool) {
    let now_ns = session.elapsed_ns();
    let mut real = Vec::with_capacity(64);
    real.extend(stack.by_ref().take(MAX_WALK));
    if !stack.is_complete() {
        return;
    }
    state.depth = real.len();
    state.record.note_walk(&stack);
    let tolerant = session.tolerant();
    let record = &mut state.record;
    let locate = |tick: &Tick| locate(record, tick, &real, tolerant.as_ref(), is_in_shutdown);
    for sample in state.ticks.settle((now_ns, M::IS_LIVE), || session.cpu_ns(), locate) {
        charge(&mut state.record.recorder, sample);
    }
}

pub fn charge(recorder: &mut Recorder, sample: Sample) {
    recorder.add(Metric::Wall, sample.node(), sample.wall_ns);
    recorder.add(Metric::Cpu, sample.node(), sample.cpu_ns);
    recorder.timeline.push_sample(sample);
}

/// `real` is innermost first.
fn locate<M: Memory>(
    record: &mut Record,
    tick: &Tick,
    real: &[(Frame<M>, Function<M>)],
    tolerant: Option<&Tolerant>,
    is_in_shutdown: bool,
) -> NodeId {
    let copies = tick.copy.frames();
    // Each is a position in `copies` and one in `real`. Frames inside one that has moved on are other calls, even
    // if they have the same address and function.
    let mut anchor: Option<(usize, usize)> = None;
    for (index, copy) in copies.iter().enumerate().rev().filter(|(_, copy)| copy.function != 0) {
        let inner = &real[..anchor.map_or(real.len().min(MAX_GROWTH), |(_, at)| at)];
        let is_same = |(frame, function): &(Frame<M>, Function<M>)| {
            frame.address() == copy.address && function.address() == copy.function
        };
        match inner.iter().rposition(is_same) {
            Some(at) => anchor = Some((index, at)),
            None if anchor.is_some() => break,
            None => continue,
        }
        if anchor.is_some_and(|(_, at)| real[at].1.code().is_some() && real[at].0.opline() != copy.opline) {
            break;
        }
    }

    // A copy with no anchor was torn, unless the whole stack has changed as it does between the phases of a request.
    let stands_alone = tick.copy.is_complete && (copies.is_empty() || real.is_empty() || is_in_shutdown);
    let (gone, kept) = match anchor {
        Some((index, at)) => (&copies[..index], &real[at..]),
        None if stands_alone => (copies, &[][..]),
        None => (&[][..], real),
    };
    record.begin_stack(tick.copy.is_in_shutdown);
    for (position, &(frame, function)) in kept.iter().enumerate().rev() {
        let opline = match anchor.filter(|_| position == 0) {
            Some((0, 0)) if record.summary.mode() != Mode::Opcode => truer_opline(frame, function, copies[0].opline),
            Some((index, _)) => copies[index].opline,
            None => frame.opline(),
        };
        record.push_running(frame.address(), function, opline, position == 0 && gone.is_empty());
    }
    push_gone(record, tick, gone, tolerant);
    record.end_stack()
}

/// For a frame that was innermost at the tick and still is: the opline that it had saved then, or the one that it has
/// reached now. Outside `opcode` mode, only oplines that call or may fail save themselves.
fn truer_opline<M: Memory>(frame: Frame<M>, function: Function<M>, copied: usize) -> usize {
    let is_copy_true = function.code().and_then(|code| {
        let earlier = code.at(copied)?;
        Some(code.at(frame.opline()).and_then(|now| code.has_entered_loop(earlier, now)) != Some(true))
    });
    if is_copy_true == Some(true) { copied } else { frame.opline() }
}

/// Stops at the first frame that cannot be named, which leaves its time with its caller.
fn push_gone(record: &mut Record, tick: &Tick, gone: &[FrameCopy], tolerant: Option<&Tolerant>) -> Option<()> {
    for (index, copy) in gone.iter().enumerate().rev() {
        if index == 0 && tick.leaf.is_some() {
            record.push(tick.leaf);
        } else if copy.function != 0 {
            let place = record.guess(tolerant, copy.function, copy.opline, index == 0)?;
            record.push(place);
        } else if let Some(memory) = tolerant {
            let mut stack = Stack::at(memory, copy.address);
            let delegators = std::iter::from_fn(|| stack.next().filter(|_| stack.is_delegator()));
            for (frame, function) in Vec::from_iter(delegators.take(MAX_GROWTH)).into_iter().rev() {
                let place = record.guess(tolerant, function.address(), frame.opline(), false)?;
                record.push(place);
            }
        }
    }
    Some(())
}
