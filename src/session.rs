//! One profile, from its start to its last batch. PHP's thread and the ticker share it.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use prof_profile::{Batch, MemoryPoint, Mode, Recorder, Summary, dir};
use prof_zend::{Probe, RequestView, StackCopy, TOLERANT_READS, Tolerant, guard};

use crate::hooks::{Source, sample};
use crate::record::{Clocks, CpuDebt, Record, Ticks};
use crate::settings::Settings;
use crate::threads::{self, CpuClock, Threads};

const AUTO_PERIOD: Duration = Duration::from_millis(1);
/// The finer period of `auto`, and how long it lasts.
const FAST_START: (Duration, Duration) = (Duration::from_micros(100), Duration::from_millis(50));
/// The period is lengthened to this much for each frame, which keeps the walk of a deep stack to a few percent.
const PERIOD_PER_FRAME: Duration = Duration::from_nanos(200);
/// After this many nanoseconds without an answer, the ticker reads the stack itself.
const PATIENCE_NS: u64 = 100_000_000;
const SPINS: u32 = 400;
const FIRST_BATCH: Duration = Duration::from_millis(1);
/// With the time that writing takes, a kill loses at most half a second.
const BATCH_EVERY: Duration = Duration::from_millis(400);

/// A running request, as other threads see it.
#[derive(Clone)]
pub struct Target {
    pub probe: Probe,
    cpu_clock: CpuClock,
    /// When the request began, in nanoseconds since 1970. A newer source file may not be the one that ran.
    pub began_ns: u64,
}

impl Target {
    pub fn this_request(began: SystemTime) -> Option<Self> {
        Some(Self {
            probe: Probe::of_this_request()?,
            cpu_clock: CpuClock::of_this_thread(),
            began_ns: since_1970(began),
        })
    }
}

fn since_1970(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

/// Why no profile may run any more, as a sentence without its end.
pub fn breakdown() -> Option<&'static str> {
    match (guard::has_panicked(), crate::allocator::is_exhausted()) {
        (true, _) => Some("Profiling has stopped in this process on a bug of prof's"),
        (_, true) => Some("Profiling has stopped in this process, as the system has no memory left for it"),
        _ => None,
    }
}

/// What a thread's next profile takes over from its earlier ones.
#[derive(Clone, Copy, Default)]
pub struct History {
    pub profiled: Duration,
    pub cpu_debt: CpuDebt,
}

pub struct Session {
    pub id: String,
    pub run: String,
    pub settings: Settings,
    pub target: Target,
    /// Set by the collector once it has tried to make the file.
    pub path: OnceLock<Option<PathBuf>>,
    /// Set while PHP's thread answers an interrupt, where it shows a place that the program has not reached.
    pub is_answering: AtomicBool,
    started: Instant,
    cpu_at_start_ns: u64,
    profiled_before: Duration,
    until: Option<Instant>,
    process: u32,
    threads: &'static Threads,
    /// When the ticker has work here, in nanoseconds since the start, and by how much it may be early.
    due_ns: AtomicU64,
    leeway_ns: AtomicU64,
    is_finished: AtomicBool,
    is_promised: AtomicBool,
    state: Mutex<State>,
}

pub struct State {
    pub record: Record,
    pub ticks: Ticks,
    pub source: Source,
    /// Of the last stack that was walked.
    pub depth: usize,
    /// How many more ticks make a system call ahead of their copy.
    pub warm_ticks: u32,
    next_batch: Duration,
    has_file: bool,
    last_memory: u64,
    /// The highest peak that PHP's own thread has read.
    sure_peak: u64,
}

impl Session {
    /// Starts ticking. Hooks that the mode needs are for PHP's thread to add. With `until`, it ends by itself.
    pub fn start(
        target: Target,
        settings: Settings,
        facts: Summary,
        history: History,
        until: Option<Instant>,
    ) -> Result<Arc<Self>, String> {
        breakdown().map_or(Ok(()), Err)?;
        let threads = threads::start().map_err(|cause| format!("cannot start a thread: {}", cause.kind()))?;
        let (process, now, mut random) = (std::process::id(), SystemTime::now(), random());
        let id = dir::new_id(now, random.u32(..));
        let run = settings.run.clone().unwrap_or_else(|| id.clone());
        let summary = Summary {
            id: id.clone(),
            run: run.clone(),
            mode: settings.mode as i32,
            started_ns: since_1970(now),
            pid: process,
            period_ns: settings.period.unwrap_or(AUTO_PERIOD).as_nanos() as u64,
            ..facts
        };
        let ticks = Ticks::new(period_at(&settings, Duration::ZERO).as_nanos() as u64, history.cpu_debt, random);
        let next_batch = settings.min_duration.max(batch_interval(history.profiled));
        let cpu_at_start_ns = target.cpu_clock.ns();
        // A trace starts its own clock. With a system call between that and ours, a busy machine would set them apart.
        let source = Source::new(settings.mode).ok_or("there is not enough memory for a call tree")?;
        let started = Instant::now();
        let record = Record { summary, recorder: Recorder::new(source.metrics()), ..Record::default() };
        let (depth, warm_ticks, has_file, last_memory, sure_peak) = Default::default();
        let state = State { record, ticks, source, depth, warm_ticks, next_batch, has_file, last_memory, sure_peak };
        let (path, is_answering, due_ns, leeway_ns, is_finished, is_promised) = Default::default();
        let session = Arc::new(Self {
            id,
            run,
            settings,
            target,
            path,
            is_answering,
            started,
            cpu_at_start_ns,
            profiled_before: history.profiled,
            until,
            process,
            threads,
            due_ns,
            leeway_ns,
            is_finished,
            is_promised,
            state: Mutex::new(state),
        });
        session.schedule(&threads::lock(&session.state), Duration::ZERO);
        threads.ticker.add(Arc::clone(&session));
        Ok(session)
    }

    /// `None` once the session has finished, or a panic has spoilt it.
    pub fn state(&self) -> Option<MutexGuard<'_, State>> {
        // An interrupt is often answered before the ticker has let go. Sleeping would cost more than those microseconds.
        let spun = (0..SPINS).find_map(|_| self.state.try_lock().inspect_err(|_| std::hint::spin_loop()).ok());
        spun.or_else(|| self.state.lock().inspect_err(|_| self.is_finished.store(true, Relaxed)).ok())
            .filter(|_| !self.is_finished())
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Relaxed)
    }

    /// Makes sure of its file even if the directory has just reached its cap, as the script is told the path.
    pub fn promise(&self) {
        self.is_promised.store(true, Relaxed);
    }

    pub fn is_promised(&self) -> bool {
        self.is_promised.load(Relaxed)
    }

    pub fn has_time_limit(&self) -> bool {
        self.target.probe.look(|request| request.is_some_and(RequestView::has_time_limit))
    }

    pub fn elapsed_ns(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    pub fn cpu_ns(&self) -> u64 {
        self.target.cpu_clock.ns().saturating_sub(self.cpu_at_start_ns)
    }

    /// `None` where the system call is denied.
    pub fn tolerant(&self) -> Option<Tolerant> {
        TOLERANT_READS.is_known_granted().then(|| Tolerant::new(self.process))
    }

    /// When the ticker next has work here.
    pub fn due(&self) -> Instant {
        self.started + Duration::from_nanos(self.due_ns.load(Relaxed))
    }

    /// When a ticker that wakes this late should ask to be woken.
    pub fn wake_time(&self, latency: Duration) -> Instant {
        self.due() - latency.min(Duration::from_nanos(self.leeway_ns.load(Relaxed)))
    }

    /// The ticker's work: a tick, a batch, or the end.
    pub fn tick(self: &Arc<Self>) {
        // Finding out may take a while, so it is done without a lock.
        TOLERANT_READS.is_granted();
        self.target.probe.look(|request| {
            let Some(mut guard) = self.state() else { return };
            let is_over = match request.filter(|_| breakdown().is_none()) {
                Some(request) => self.look_at(request, &mut guard),
                None => {
                    breakdown().inspect(|why| guard.record.summary.warn(&format!("{why}.")));
                    true
                }
            };
            if is_over {
                self.finish(guard);
                // PHP's thread takes the mode's hooks away.
                request.inspect(|request| request.interrupt());
            }
        });
    }

    /// Says whether the session's time is over.
    fn look_at(self: &Arc<Self>, request: &RequestView, state: &mut State) -> bool {
        let (elapsed, cpu_ns) = (self.started.elapsed(), self.cpu_ns());
        let now = Clocks { wall_ns: elapsed.as_nanos() as u64, cpu_ns };
        let leeway = Duration::from_nanos(self.leeway_ns.load(Relaxed));
        let is_over = self.until.is_some_and(|until| until <= self.started + elapsed + leeway);
        let is_batch_due = elapsed + leeway >= state.next_batch;
        self.note_memory(state, request, now.wall_ns);
        if now.wall_ns + leeway.as_nanos() as u64 >= state.ticks.due_ns() {
            self.set_period(state, elapsed);
            match &state.source {
                _ if self.is_answering.load(Relaxed) => state.ticks.prolong_last(now),
                Source::Calls(harvest) => {
                    state.ticks.add(now, StackCopy::default(), harvest.tick());
                    // The tracer may not read its clock when the call ends.
                    state.ticks.is_blocked.then(|| request.interrupt());
                }
                _ => sample::tick(self, request, state, now),
            }
        }
        let is_overdue =
            is_batch_due && (state.ticks.is_stuck() || state.ticks.unanswered_ns(now.wall_ns) >= PATIENCE_NS);
        if (is_over || is_overdue || !request.can_interrupt) && !matches!(state.source, Source::Calls(_)) {
            sample::settle_from_outside(self, request, state);
        }
        if is_batch_due && !is_over {
            self.send_batch(state, false);
        }
        // The pending interrupt tells when a blocked call ends. Without one, the ticker only looks less often.
        let pause = match (state.ticks.is_blocked, request.can_interrupt) {
            (false, _) => Duration::ZERO,
            (true, true) => BATCH_EVERY * 2,
            (true, false) => Duration::from_nanos(state.ticks.unanswered_ns(now.wall_ns) / 32).min(BATCH_EVERY / 8),
        };
        self.schedule(state, elapsed + pause);
        is_over
    }

    fn set_period(&self, state: &mut State, elapsed: Duration) {
        let (period, for_depth) = (period_at(&self.settings, elapsed), PERIOD_PER_FRAME * state.depth as u32);
        if for_depth > period.max(AUTO_PERIOD) {
            state.record.summary.warn("Very deep stacks were sampled at a lower rate.");
        }
        state.ticks.period_ns = period.max(for_depth).as_nanos() as u64;
    }

    /// Sets when the ticker comes back: for the next tick, but not before `earliest_tick`, or for a batch or the end.
    fn schedule(&self, state: &State, earliest_tick: Duration) {
        let tick = Duration::from_nanos(state.ticks.due_ns()).max(earliest_tick);
        let end = self.until.map_or(Duration::MAX, |until| until.saturating_duration_since(self.started));
        self.due_ns.store(tick.min(state.next_batch).min(end).as_nanos() as u64, Relaxed);
        self.leeway_ns.store(state.ticks.period_ns / 4, Relaxed);
    }

    /// For PHP's thread, when it has settled the pending ticks. The ticker may have been asleep for that.
    pub fn after_answer(&self, state: &mut State, was_blocked: bool) {
        RequestView::with_own(|request| state.sure_peak = state.sure_peak.max(request.memory().1));
        if was_blocked {
            self.schedule(state, Duration::ZERO);
            self.threads.ticker.wake_by(self.due());
        }
    }

    fn note_memory(&self, state: &mut State, request: &RequestView, time_ns: u64) {
        let (bytes, peak) = request.memory();
        // What is read in the middle of moving a block is too high. It stands only until PHP's thread has looked.
        let is_sure = request.can_interrupt && state.sure_peak > 0;
        let peak = if is_sure { state.sure_peak } else { peak.max(state.sure_peak) };
        state.record.summary.peak_memory = peak;
        let bytes = bytes.min(peak);
        if bytes.abs_diff(state.last_memory) > state.last_memory / 128 {
            state.last_memory = bytes;
            state.record.recorder.timeline.memory.push(MemoryPoint { time_ns, bytes });
        }
    }

    /// For PHP's thread, before it ends or flushes the session.
    pub fn read_own_memory(&self, state: &mut State) {
        let Some((bytes, peak)) = RequestView::with_own(RequestView::memory) else { return };
        state.sure_peak = state.sure_peak.max(peak);
        (state.record.summary.peak_memory, state.last_memory) = (state.sure_peak, bytes);
        state.record.recorder.timeline.memory.iter_mut().for_each(|it| it.bytes = it.bytes.min(state.sure_peak));
    }

    /// Brings the summary up to now.
    fn sum_up(&self, state: &mut State) -> Clocks {
        let (now, record) = (Clocks { wall_ns: self.elapsed_ns(), cpu_ns: self.cpu_ns() }, &mut state.record);
        record.recorder.timeline.memory.push(MemoryPoint { time_ns: now.wall_ns, bytes: state.last_memory });
        (record.summary.duration_ns, record.summary.cpu_ns) = (now.wall_ns, now.cpu_ns);
        record.summary.ticks = state.ticks.count;
        record.names.warn_if_full(&mut record.summary);
        now
    }

    /// Sends all that is known now, for a process that may end, or lose its right to the directory, at any moment.
    /// If it `may_end` and goes on after all, the next batch takes back that the profile is finished.
    pub fn flush(self: &Arc<Self>, state: &mut State, may_end: bool) {
        if state.has_file || !may_end || self.started.elapsed() >= self.settings.min_duration {
            self.read_own_memory(state);
            self.send_batch(state, may_end);
        }
    }

    fn send_batch(self: &Arc<Self>, state: &mut State, may_be_last: bool) {
        let elapsed = self.started.elapsed();
        let interval = batch_interval(self.profiled_before + elapsed);
        state.next_batch = elapsed + interval;
        state.record.recorder.timeline.thin();
        if !self.threads.collector.has_room() {
            return;
        }
        self.sum_up(state);
        state.source.harvest(&mut state.record, &state.ticks);
        state.has_file = true;
        // A trace keeps its samples for the last batch, where they are thinned to suit the size of its tree.
        let Record { recorder, summary, .. } = &mut state.record;
        let keeps_samples = self.settings.mode == Mode::Trace && !may_be_last;
        let kept = keeps_samples.then(|| std::mem::take(&mut recorder.timeline.samples));
        let batch = recorder.take_batch();
        recorder.timeline.samples = kept.unwrap_or_default();
        let unwritten_ns = if may_be_last { 0 } else { (interval + interval / 4).as_nanos() as u64 };
        let summary = Summary { finished: may_be_last, unwritten_ns, ..summary.clone() };
        if !self.threads.collector.send_batch(self, summary, batch) {
            self.is_finished.store(true, Relaxed);
        }
    }

    /// Ends the session. Gives what the thread's next one takes over, and whether this one was sent to be written.
    pub fn finish(self: &Arc<Self>, mut guard: MutexGuard<State>) -> (History, bool) {
        let state = &mut *guard;
        self.is_finished.store(true, Relaxed);
        let now = self.sum_up(state);
        let Record { summary, recorder, .. } = &mut state.record;
        match state.ticks.close(now) {
            Some(sample) if summary.mode() == Mode::Trace => recorder.timeline.push_sample(sample),
            Some(sample) => sample::charge(recorder, sample),
            None => {}
        }
        let duration = Duration::from_nanos(now.wall_ns);
        let history = History { profiled: self.profiled_before + duration, cpu_debt: state.ticks.cpu_debt(now.cpu_ns) };
        if !state.has_file && duration < self.settings.min_duration {
            return (history, false);
        }
        summary.finished = true;
        let bytes =
            state.source.close(&mut state.record, &state.ticks) + state.record.recorder.stacks.nodes().len() * 96;
        drop(guard);
        (history, self.threads.collector.send_last(self, bytes))
    }

    /// For the collector, once the session has finished.
    pub fn take_last_batch(&self) -> Option<(Summary, Batch)> {
        let state = &mut *self.state.lock().ok()?;
        std::mem::take(&mut state.source).harvest(&mut state.record, &state.ticks);
        let mut record = std::mem::take(&mut state.record);
        let suits_tree = (2 * record.recorder.stacks.nodes().len()).max(256);
        record.recorder.timeline.thin_to(if self.settings.mode == Mode::Trace { suits_tree } else { usize::MAX });
        Some((record.summary, record.recorder.take_batch()))
    }
}

fn period_at(settings: &Settings, elapsed: Duration) -> Duration {
    let is_early = settings.starts_fast && elapsed < FAST_START.1;
    settings.period.unwrap_or(if is_early { FAST_START.0 } else { AUTO_PERIOD })
}

/// Batches come ever more rarely, so that a kill loses less than half of the time that has been profiled.
fn batch_interval(profiled: Duration) -> Duration {
    (profiled / 2).clamp(FIRST_BATCH, BATCH_EVERY)
}

/// A generator that a forked child does not share with its parent, as it would one that lived on.
pub fn random() -> fastrand::Rng {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let serial = SERIAL.fetch_add(0x9e37_79b9_7f4a_7c15, Relaxed);
    fastrand::Rng::with_seed(serial ^ since_1970(SystemTime::now()) ^ u64::from(std::process::id()) << 40)
}
