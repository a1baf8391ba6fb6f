//! A profile that is running: what PHP's thread, the ticker and the collector share of it.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use prof_recorder::{Clocks, Parks, Recorder, Ticks};
use prof_vm::CheckedReader;

use super::memory::MemoryWatch;
use crate::threads::{CpuClock, Ticker};

const SPINS: u32 = 400;

/// What a mode keeps beside the recorder, for any thread to read under the lock.
pub type ModeData = Box<dyn Any + Send>;

/// All that is behind a profile's one lock. Nothing that holds it calls into PHP or waits for the disk.
pub struct State {
    pub recorder: Recorder,
    pub ticks: Ticks,
    pub data: ModeData,
    pub memory: MemoryWatch,
    /// The cycle collector's runs before the profile began.
    pub earlier_gc_runs: u32,
    /// The depth of the last stack that was walked.
    pub(super) depth: usize,
    /// When the next batch is cut, and when the profile ends by itself, counted from its start.
    pub(super) next_batch: Duration,
    pub(super) end: Duration,
    pub(super) has_file: bool,
    pub(super) parks: Parks,
    /// For a profile that follows some fibers: the CPU time of the others, and the CPU clock when those last took over.
    pub(super) others_cpu_ns: u64,
    pub(super) paused_at_cpu_ns: Option<u64>,
}

impl State {
    pub(super) fn new(recorder: Recorder, ticks: Ticks, data: ModeData, next_batch: Duration, end: Duration) -> Self {
        let (memory, earlier_gc_runs, depth, has_file) = Default::default();
        let (parks, others_cpu_ns, paused_at_cpu_ns) = Default::default();
        Self {
            recorder,
            ticks,
            data,
            memory,
            earlier_gc_runs,
            depth,
            next_batch,
            end,
            has_file,
            parks,
            others_cpu_ns,
            paused_at_cpu_ns,
        }
    }
}

pub struct RunningProfile {
    /// Set while PHP's thread answers an interrupt, where it shows a place that the program has not reached.
    pub(super) is_answering: AtomicBool,
    /// How many more ticks make a system call ahead of their copy.
    pub(super) warm_ticks: AtomicU32,
    pub(super) started: Instant,
    cpu_clock: CpuClock,
    cpu_at_start_ns: u64,
    process: u32,
    ticker: Arc<Ticker>,
    /// When the ticker has work here, in nanoseconds since the start, and by how much it may be early.
    due_ns: AtomicU64,
    leeway_ns: AtomicU64,
    is_finished: AtomicBool,
    state: Mutex<State>,
}

impl RunningProfile {
    /// Its time begins now. `cpu_clock` is that of PHP's thread, and has just read `cpu_at_start_ns`.
    pub(super) fn new(state: State, (cpu_clock, cpu_at_start_ns): (CpuClock, u64), ticker: Arc<Ticker>) -> Self {
        let (is_answering, warm_ticks, due_ns, leeway_ns, is_finished) = Default::default();
        let (started, process, state) = (Instant::now(), state.recorder.summary.pid, Mutex::new(state));
        let profile = Self {
            is_answering,
            warm_ticks,
            started,
            cpu_clock,
            cpu_at_start_ns,
            process,
            ticker,
            due_ns,
            leeway_ns,
            is_finished,
            state,
        };
        profile.state().inspect(|state| profile.schedule(state, Duration::ZERO));
        profile
    }

    /// `None` once the profile has finished, or a panic has spoilt it.
    #[inline]
    pub fn state(&self) -> Option<MutexGuard<'_, State>> {
        // An interrupt is often answered before the ticker has let go. Sleeping would cost more than those microseconds.
        let spun = (0..SPINS).find_map(|_| self.state.try_lock().inspect_err(|_| std::hint::spin_loop()).ok());
        spun.or_else(|| self.final_state()).filter(|_| !self.is_finished())
    }

    /// The same, also once the profile has finished.
    pub(super) fn final_state(&self) -> Option<MutexGuard<'_, State>> {
        self.state.lock().inspect_err(|_| self.set_finished()).ok()
    }

    /// Runs `work` on the recorder and on the data of a mode that keeps a `T`.
    pub fn with_data<T: 'static, R>(&self, work: impl FnOnce(&mut Recorder, &mut T) -> R) -> Option<R> {
        let State { recorder, data, .. } = &mut *self.state()?;
        Some(work(recorder, data.downcast_mut()?))
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Relaxed)
    }

    pub(super) fn set_finished(&self) {
        self.is_finished.store(true, Relaxed);
    }

    pub fn elapsed_ns(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    /// Costs a system call.
    pub fn cpu_ns(&self) -> u64 {
        self.cpu_clock.ns().saturating_sub(self.cpu_at_start_ns)
    }

    pub(super) fn clocks(&self) -> Clocks {
        Clocks { wall_ns: self.elapsed_ns(), cpu_ns: self.cpu_ns() }
    }

    /// `None` where the system call is denied.
    #[inline]
    pub fn checked_reader(&self) -> Option<CheckedReader> {
        prof_zend::checked_reader(self.process)
    }

    /// When the ticker next has work here.
    pub(super) fn due(&self) -> Instant {
        self.started + Duration::from_nanos(self.due_ns.load(Relaxed))
    }

    /// How much earlier than it is due that work may be done.
    pub(super) fn leeway(&self) -> Duration {
        Duration::from_nanos(self.leeway_ns.load(Relaxed))
    }

    /// Sets when the ticker comes back: for the next tick, but not before `earliest_tick`, or for a batch or the end.
    pub(super) fn schedule(&self, state: &State, earliest_tick: Duration) {
        let tick = Duration::from_nanos(state.ticks.due_ns()).max(earliest_tick);
        self.due_ns.store(tick.min(state.next_batch).min(state.end).as_nanos() as u64, Relaxed);
        self.leeway_ns.store(state.ticks.period_ns / 4, Relaxed);
    }

    /// For PHP's thread, when it has attributed the pending ticks. If PHP `was_blocked`, the ticker is asleep until then.
    pub fn after_answer(&self, state: &mut State, was_blocked: bool) {
        state.memory.read_own();
        if was_blocked {
            self.schedule(state, Duration::ZERO);
            self.ticker.wake_by(self.due());
        }
    }
}
