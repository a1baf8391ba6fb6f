//! What a session does about fibers: at a switch, for those that are suspended, and when it follows only some.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prof_profile::Turn;
use prof_recorder::{Clocks, CpuDebt, Tick, Ticks, Walk};
use prof_vm::{Frame, Stack};
use prof_zend::{Live, request};

use super::mode::Switching;
use super::{Session, Target, random};
use crate::per_process::lock;
use crate::threads::{CpuClock, Task};

impl Session {
    /// For PHP's thread, just before a switch of fibers. An interrupt would come too late, and find another stack.
    #[inline]
    pub fn before_switch(&self, switching: &Switching) {
        if switching.switch.ticks > 0 && self.mode.is_sampled() {
            self.answer_before(switching);
        }
    }

    /// The same, whether or not a tick is known to be pending.
    #[cold]
    pub fn answer_before(&self, Switching { switch, next, .. }: &Switching) {
        if switch.shows_stack() || !self.mode.is_sampled() {
            return switch.with_resumer(*next, || self.answer_interrupt());
        }
        self.profile.is_answering.store(true, Relaxed);
        self.attribute_by_copies();
        self.profile.is_answering.store(false, Relaxed);
    }

    /// Where the running stack is hidden, each tick's own copy shows the way to it.
    fn attribute_by_copies(&self) -> Option<()> {
        let (profile, state) = (&*self.profile, &mut *self.profile.state()?);
        let (reader, recorder, was_blocked) = (profile.checked_reader(), &mut state.recorder, state.ticks.is_blocked);
        let blame = |tick: &Tick| {
            let Some(reader) = &reader else {
                let mut nothing = Walk::until(prof_zend::current_stack(), false, |_, _| true);
                return recorder.blame(tick, &mut nothing, reader.as_ref());
            };
            let mut copies = tick.copy.frames().iter();
            let intact = copies.find(|copy| Frame::at(reader, copy.address).function_address() == copy.function);
            let stack = Stack::at(reader, intact.map_or(0, |copy| copy.address));
            recorder.blame(tick, &mut Walk::whole(stack, request::is_in_shutdown()), Some(reader))
        };
        let samples = state.ticks.attribute((profile.elapsed_ns(), true), || profile.cpu_ns(), blame);
        samples.into_iter().for_each(|sample| state.recorder.charge(sample));
        profile.after_answer(state, was_blocked);
        Some(())
    }

    fn ns_at(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.profile.started).as_nanos() as u64
    }

    /// Counts a fiber as suspended since some time, at the stack that has this innermost frame, unless it is already.
    pub fn open_park(&self, fiber: u32, top: Frame<Live>, since: Instant) -> Option<()> {
        if !self.profile.state()?.parks.is_open(fiber) {
            let node = self.mode.node_of(&self.profile, top)?;
            self.profile.state()?.parks.open(fiber, node, self.ns_at(since));
        }
        Some(())
    }

    /// Ends a fiber's suspension, which counts `scale` times. Says whether it was open.
    pub fn close_park(&self, fiber: u32, now: Instant, scale: f64) -> bool {
        let Some(mut guard) = self.profile.state() else { return false };
        let state = &mut *guard;
        state.parks.close(fiber, self.ns_at(now), scale, &mut state.recorder.profile)
    }

    pub fn note_long_turn(&self, start: Instant, end: Instant) {
        let turn = Turn { start_ns: self.ns_at(start), end_ns: self.ns_at(end) };
        self.profile.state().into_iter().for_each(|mut state| state.recorder.profile.timeline.turns.push(turn));
    }

    /// For a profile that follows some fibers: says whether one of them runs from now on.
    pub fn set_running(&self, is_running: bool) {
        if let Some(mut state) = self.profile.state() {
            let cpu_ns = self.profile.cpu_ns();
            match is_running {
                true => state.others_cpu_ns += state.paused_at_cpu_ns.take().map_or(0, |at| cpu_ns.saturating_sub(at)),
                false => state.paused_at_cpu_ns = Some(cpu_ns),
            }
        }
        self.mode.set_running(&self.profile, is_running);
    }

    /// For the ticker.
    fn tick_in_lent_slot(&self, weight: Clocks) {
        self.with_locks(|request, mut state, now| {
            let (Some(request), state) = (request, &mut *state) else { return };
            state.ticks.borrow_slot(now, weight);
            self.tick(request, state, now);
            state.ticks.await_slot();
            state.memory.look(request, now.wall_ns, &mut state.recorder);
            if !request.can_interrupt && self.mode.is_sampled() {
                super::sampling::attribute_from_outside(&self.profile, request, state);
            }
        });
    }
}

/// The ticks of all the profiles on one thread that follow some fibers. They cost the same for any number of profiles,
/// and go on between their turns, so that the start of a turn is seen as well as the rest.
pub struct SharedTicks {
    started: Instant,
    cpu_clock: CpuClock,
    due_ns: AtomicU64,
    period_ns: AtomicU64,
    is_finished: AtomicBool,
    ticks: Mutex<Ticks>,
    borrower: Mutex<Option<Arc<Session>>>,
}

impl SharedTicks {
    pub fn start(target: &Target, first: &Session) -> Arc<Self> {
        let period_ns = first.pace.period.as_nanos() as u64;
        let ticks = Ticks::new(period_ns, CpuDebt::NONE, random());
        let shared = Arc::new(Self {
            started: Instant::now(),
            cpu_clock: target.cpu_clock,
            due_ns: ticks.due_ns().into(),
            period_ns: period_ns.into(),
            is_finished: false.into(),
            ticks: Mutex::new(ticks),
            borrower: Mutex::new(None),
        });
        first.services.ticker.add(Arc::clone(&shared) as _);
        shared
    }

    pub fn set_period(&self, period: Duration) {
        self.period_ns.store(period.as_nanos() as u64, Relaxed);
    }

    /// Says who gets the ticks from now on. It waits for one that is under way.
    pub fn lend_to(&self, session: Option<Arc<Session>>) {
        *lock(&self.borrower) = session;
    }

    pub fn finish(&self) {
        self.lend_to(None);
        self.is_finished.store(true, Relaxed);
    }
}

impl Task for SharedTicks {
    fn due(&self) -> Instant {
        self.started + Duration::from_nanos(self.due_ns.load(Relaxed))
    }

    fn leeway(&self) -> Duration {
        Duration::from_nanos(self.period_ns.load(Relaxed) / 4)
    }

    fn is_finished(&self) -> bool {
        self.is_finished.load(Relaxed)
    }

    fn has_time_limit(&self) -> bool {
        false
    }

    fn run(&self, _: Duration) {
        let (borrower, mut ticks) = (lock(&self.borrower), lock(&self.ticks));
        if self.is_finished() {
            return;
        }
        ticks.period_ns = self.period_ns.load(Relaxed);
        let weight =
            ticks.lend_slot(Clocks { wall_ns: self.started.elapsed().as_nanos() as u64, cpu_ns: self.cpu_clock.ns() });
        self.due_ns.store(ticks.due_ns(), Relaxed);
        borrower.as_ref().inspect(|session| session.tick_in_lent_slot(weight));
    }
}
