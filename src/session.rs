//! One profile, from its start to its last batch. PHP's thread and the ticker share it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use prof_profile::{Batch, MemoryPoint, Mode, Recorder, Summary, dir};
use prof_zend::{Probe, StackCopy, TOLERANT_READS, Tolerant};

use crate::hooks::{Source, sample};
use crate::record::{Record, Ticks};
use crate::settings::Settings;
use crate::threads::{self, Threads};

const AUTO_PERIOD: Duration = Duration::from_millis(1);
/// The finer period of `auto`, and how long it lasts.
const FAST_START: (Duration, Duration) = (Duration::from_micros(100), Duration::from_millis(50));
/// The period is lengthened to this much for each frame, which keeps the walk of a deep stack to a few percent.
const PERIOD_PER_FRAME: Duration = Duration::from_nanos(200);
/// After this many nanoseconds without an answer, the ticker reads the stack itself.
const PATIENCE_NS: u64 = 100_000_000;
const SPINS: u32 = 400;
const FIRST_BATCH: Duration = Duration::from_millis(1);
const BATCH_EVERY: Duration = Duration::from_millis(500);
/// After a batch of this many bytes, the wait is twice as long.
const LARGE_BATCH: usize = 256 << 10;

/// A running request, as other threads see it.
#[derive(Clone, Copy)]
pub struct Target {
    pub probe: Probe,
    cpu_clock: libc::clockid_t,
    /// When the request began, in nanoseconds since 1970. A newer source file may not be the one that ran.
    pub began_ns: u64,
}

impl Target {
    pub fn this_request() -> Self {
        Self { probe: Probe::of_this_request(), cpu_clock: 0, began_ns: since_1970(SystemTime::now()) }.on_this_thread()
    }

    /// The same request in a forked child.
    pub fn on_this_thread(mut self) -> Self {
        // SAFETY: the thread is the caller's own, so this cannot fail.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut self.cpu_clock) };
        self
    }

    fn cpu_ns(&self) -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes only `time`, and not even that if the thread has gone.
        unsafe { libc::clock_gettime(self.cpu_clock, &mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }
}

fn since_1970(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

pub struct Session {
    pub id: String,
    pub run: String,
    pub settings: Settings,
    /// Its probe is valid only while the session is not finished, which holding its [`State`] shows.
    pub target: Target,
    started: Instant,
    cpu_at_start_ns: u64,
    until: Option<Instant>,
    process: u32,
    threads: &'static Threads,
    is_finished: AtomicBool,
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
    random: fastrand::Rng,
}

impl Session {
    /// Starts ticking. Hooks that the mode needs are for PHP's thread to add. With `until`, it ends by itself.
    pub fn start(
        target: Target,
        settings: Settings,
        facts: Summary,
        until: Option<Instant>,
    ) -> Result<Arc<Self>, String> {
        let threads = threads::start().map_err(|cause| format!("cannot start a thread: {cause}"))?;
        let cpu_at_start_ns = target.cpu_ns();
        // A trace starts its own clock. With a system call between that and ours, a busy machine would set them apart.
        let source = Source::new(settings.mode).ok_or("there is not enough memory for a call tree")?;
        let started = Instant::now();
        let (process, now) = (std::process::id(), SystemTime::now());
        let mut random = random();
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
        let record = Record { summary, recorder: Recorder::new(source.metrics()), ..Record::default() };
        let (ticks, next_batch) = (Ticks::default(), settings.min_duration.max(FIRST_BATCH));
        let state = State {
            record,
            ticks,
            source,
            depth: 0,
            warm_ticks: 0,
            next_batch,
            has_file: false,
            last_memory: 0,
            random,
        };
        let session = Arc::new(Self {
            id,
            run,
            settings,
            target,
            cpu_at_start_ns,
            started,
            until,
            process,
            threads,
            is_finished: AtomicBool::new(false),
            state: Mutex::new(state),
        });
        let due = session.next_tick(&mut threads::lock(&session.state), Duration::ZERO);
        threads.ticker.add(Arc::clone(&session), due);
        Ok(session)
    }

    /// `None` once the session has finished, or a panic has spoilt it.
    pub fn state(&self) -> Option<MutexGuard<'_, State>> {
        // An interrupt is often answered before the ticker has let go. Sleeping would cost more than those microseconds.
        let spun = (0..SPINS).find_map(|_| self.state.try_lock().inspect_err(|_| std::hint::spin_loop()).ok());
        spun.or_else(|| self.state.lock().ok()).filter(|_| !self.is_finished())
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Ordering::Relaxed)
    }

    pub fn is_attached(&self) -> bool {
        self.until.is_some()
    }

    pub fn elapsed_ns(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    pub fn cpu_ns(&self) -> u64 {
        self.target.cpu_ns().saturating_sub(self.cpu_at_start_ns)
    }

    /// `None` where the system call is denied.
    pub fn tolerant(&self) -> Option<Tolerant> {
        TOLERANT_READS.is_known_granted().then(|| Tolerant::new(self.process))
    }

    /// The ticker's work. Gives the time of the next tick, unless the session is over.
    pub fn tick(self: &Arc<Self>) -> Option<Instant> {
        // Finding out may take a while, so it is done without the lock.
        TOLERANT_READS.is_granted();
        let mut guard = self.state()?;
        let state = &mut *guard;
        let (elapsed, cpu_ns) = (self.started.elapsed(), self.cpu_ns());
        let now_ns = elapsed.as_nanos() as u64;

        let is_over = self.until.is_some_and(|until| until <= self.started + elapsed);
        let is_hung = state.ticks.unanswered_ns(now_ns) >= PATIENCE_NS;
        state.record.summary.ticks += 1;
        self.note_memory(state, now_ns, false);
        let next = self.next_tick(state, elapsed);
        // This comes last, as PHP's thread will want the lock right after it.
        match &state.source {
            Source::Calls(harvest) => _ = state.ticks.add((now_ns, cpu_ns), StackCopy::default(), harvest.tick()),
            _ => sample::tick(self, state, (now_ns, cpu_ns), is_hung || is_over),
        }
        if is_over {
            self.finish(guard);
            return None;
        }
        // A process that hangs is often about to be killed.
        if elapsed >= state.next_batch
            || (is_hung && state.has_file && elapsed + BATCH_EVERY * 3 / 5 >= state.next_batch)
        {
            self.send_batch(state, elapsed)?;
        }
        Some(next)
    }

    /// The wait is random, so that work which repeats cannot keep step with it.
    fn next_tick(&self, state: &mut State, elapsed: Duration) -> Instant {
        let is_early = self.settings.starts_fast && elapsed < FAST_START.1;
        let period = self.settings.period.unwrap_or(if is_early { FAST_START.0 } else { AUTO_PERIOD });
        let for_depth = PERIOD_PER_FRAME * state.depth as u32;
        if for_depth > period.max(AUTO_PERIOD) {
            state.record.summary.warn("Very deep stacks were sampled at a lower rate.");
        }
        self.started + elapsed + period.max(for_depth).mul_f64(0.5 + state.random.f64())
    }

    fn note_memory(&self, state: &mut State, time_ns: u64, always: bool) {
        let (bytes, peak) = self.target.probe.memory();
        state.record.summary.peak_memory = state.record.summary.peak_memory.max(peak);
        if always || bytes.abs_diff(state.last_memory) > state.last_memory / 128 {
            state.last_memory = bytes;
            state.record.recorder.timeline.memory.push(MemoryPoint { time_ns, bytes });
        }
    }

    /// Brings the summary up to now.
    fn sum_up(&self, state: &mut State) {
        let now_ns = self.elapsed_ns();
        self.note_memory(state, now_ns, true);
        (state.record.summary.duration_ns, state.record.summary.cpu_ns) = (now_ns, self.cpu_ns());
    }

    fn send_batch(self: &Arc<Self>, state: &mut State, elapsed: Duration) -> Option<()> {
        state.next_batch = elapsed + BATCH_EVERY;
        state.record.recorder.timeline.thin();
        if self.threads.collector.has_room() {
            self.sum_up(state);
            state.source.harvest(&mut state.record, &state.ticks);
            state.has_file = true;
            // A trace keeps its samples for the last batch, where they are thinned to suit the size of its tree.
            let recorder = &mut state.record.recorder;
            let kept = (self.settings.mode == Mode::Trace).then(|| std::mem::take(&mut recorder.timeline.samples));
            let batch = recorder.take_batch();
            if batch.bytes() > LARGE_BATCH {
                state.next_batch += BATCH_EVERY;
            }
            recorder.timeline.samples = kept.unwrap_or_default();
            if !self.threads.collector.send_batch(self, state.record.summary.clone(), batch) {
                self.is_finished.store(true, Ordering::Relaxed);
                return None;
            }
        }
        Some(())
    }

    /// Ends the session, and says whether it leaves a file.
    pub fn finish(self: &Arc<Self>, mut guard: MutexGuard<State>) -> bool {
        let state = &mut *guard;
        self.is_finished.store(true, Ordering::Relaxed);
        if !state.has_file && self.started.elapsed() < self.settings.min_duration {
            return false;
        }
        self.sum_up(state);
        let Record { summary, recorder, .. } = &mut state.record;
        summary.finished = true;
        for sample in state.ticks.remainder((summary.duration_ns, summary.cpu_ns), &recorder.stacks) {
            match summary.mode() {
                Mode::Trace => recorder.timeline.push_sample(sample),
                _ => sample::charge(recorder, sample),
            }
        }
        let bytes =
            state.source.close(&mut state.record, &state.ticks) + state.record.recorder.stacks.nodes().len() * 96;
        drop(guard);
        self.threads.collector.send_last(self, bytes)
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

/// A generator that a forked child does not share with its parent, as it would one that lived on.
pub fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(fastrand::u64(..) ^ since_1970(SystemTime::now()) ^ u64::from(std::process::id()) << 40)
}
