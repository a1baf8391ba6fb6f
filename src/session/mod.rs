//! One profile from its start to its last batch: when to tick, and when to cut a batch. It knows no mode by name.

mod fibers;
mod memory;
mod mode;
mod pace;
mod running;
pub mod sampling;
mod services;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use prof_profile::{Metric, Summary, dir};
use prof_recorder::{Chunk, Clocks, CpuDebt, Recorder, Ticks};
use prof_zend::{CHECKED_READS, Probe, RequestView};

pub use fibers::SharedTicks;
pub use mode::{Mode, Start, Switching};
use pace::BATCH_EVERY;
pub use pace::Pace;
pub use running::{ModeData, RunningProfile, State};
pub use services::{Services, random, since_1970};

use crate::settings::Settings;
use crate::storage::Destination;
use crate::threads::{CpuClock, Task};

/// The period is lengthened to this much for each frame, which keeps the walk of a deep stack to a few percent.
const PERIOD_PER_FRAME: Duration = Duration::from_nanos(200);
/// After this many nanoseconds without an answer, the ticker reads the stack itself for a batch.
const PATIENCE_NS: u64 = 100_000_000;
/// A reading of the clocks stands for the present for this many nanoseconds.
const FRESH_NS: u64 = 20_000;

/// A running request, as other threads see it.
#[derive(Clone)]
pub struct Target {
    pub probe: Probe,
    cpu_clock: CpuClock,
    /// When the request began, in nanoseconds since 1970.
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

/// All that a profile starts from.
pub struct Plan {
    pub target: Target,
    pub settings: Settings,
    pub mode: &'static dyn Mode,
    /// What is known of the request.
    pub facts: Summary,
    pub pace: Pace,
    /// From the thread's last profile.
    pub cpu_debt: CpuDebt,
    /// When it ends by itself, if it does.
    pub until: Option<Instant>,
}

/// What [`Session::finish`] tells.
pub struct Ending {
    pub duration: Duration,
    pub cpu_debt: CpuDebt,
    /// Whether the profile was sent to be written to a file of its own.
    pub is_sent: bool,
}

pub struct Session {
    pub id: String,
    pub run: String,
    pub settings: Settings,
    pub mode: &'static dyn Mode,
    pub pace: Pace,
    pub profile: Arc<RunningProfile>,
    pub destination: Arc<Destination>,
    probe: Probe,
    services: &'static Services,
}

impl Session {
    /// Starts ticking. The mode's hooks are for PHP's thread to install. The error is a sentence without its end.
    pub fn start(Plan { target, settings, mode, facts, pace, cpu_debt, until }: Plan) -> Result<Arc<Self>, String> {
        let services = Services::for_a_profile()?;
        let (now, mut random) = (SystemTime::now(), random());
        let id = dir::new_id(now, random.u32(..));
        let run = settings.run.clone().unwrap_or_else(|| id.clone());
        let summary = Summary {
            id: id.clone(),
            run: run.clone(),
            mode: mode.id() as i32,
            started_ns: since_1970(now),
            pid: services.process,
            period_ns: pace.period.as_nanos() as u64,
            ..facts
        };
        let mut recorder = Recorder::new(summary, Arc::clone(&services.symbols));
        recorder.profile.declare(&[Metric::Wall, Metric::Cpu]);
        let mut ticks = Ticks::new(pace.period_at(Duration::ZERO).as_nanos() as u64, cpu_debt, random);
        recorder.summary.follows_fibers.then(|| ticks.await_slot());
        let first_batch = settings.min_duration.max(pace.batch_interval(Duration::ZERO));
        let end = until.map_or(Duration::MAX, |until| until.saturating_duration_since(Instant::now()));
        let destination = Arc::new(Destination::new(&settings, target.began_ns));
        let cpu = (target.cpu_clock, target.cpu_clock.ns());
        // A mode may start a clock of its own. With a system call after that, a busy machine would set the two apart.
        let data = mode.new_data(&mut recorder).ok_or("there is not enough memory for a call tree")?;
        let state = State::new(recorder, ticks, data, first_batch, end);
        let profile = Arc::new(RunningProfile::new(state, cpu, Arc::clone(&services.ticker)));
        let session =
            Arc::new(Self { id, run, settings, mode, pace, profile, destination, probe: target.probe, services });
        services.ticker.add(Arc::clone(&session) as _);
        Ok(session)
    }

    /// For PHP's thread, at an interrupt.
    pub fn answer_interrupt(&self) {
        self.profile.is_answering.store(true, Relaxed);
        self.attribute_ticks();
        self.profile.is_answering.store(false, Relaxed);
    }

    /// For PHP's thread: gives the pending ticks to their stacks.
    pub fn attribute_ticks(&self) {
        self.mode.attribute_ticks(&self.profile);
    }

    /// For the ticker: runs `work` under the locks, with the request unless that has ended.
    ///
    /// PHP waits for those locks at markers and at switches of fibers, and a tick would find it there too often. So all
    /// that is slow comes before them, and `work` should tick first.
    fn with_locks(&self, work: impl FnOnce(Option<&RequestView>, MutexGuard<State>, Clocks)) {
        CHECKED_READS.is_granted();
        sampling::warm_up(&self.profile);
        let before = self.profile.clocks();
        self.probe.look(|request| {
            let Some(state) = self.profile.state() else { return };
            let has_waited = self.profile.elapsed_ns() > before.wall_ns + FRESH_NS;
            work(request, state, if has_waited { self.profile.clocks() } else { before });
        });
    }

    /// The ticker's work on a request that is still running. Says whether the session's time is over.
    ///
    /// It takes nothing along that is due later than what it woke for. Ticks would gather at the moments of batches,
    /// which are the same in every run.
    fn look_at(&self, request: &RequestView, state: &mut State, now: Clocks, early: Duration) -> bool {
        let profile = &*self.profile;
        let elapsed = Duration::from_nanos(now.wall_ns);
        let soon = elapsed + early;
        let (is_over, is_batch_due) = (soon >= state.end, soon >= state.next_batch);
        if soon >= Duration::from_nanos(state.ticks.due_ns()) {
            self.set_period(state, elapsed);
            self.tick(request, state, now);
        }
        state.memory.look(request, now.wall_ns, &mut state.recorder);
        let unanswered_ns = state.ticks.unanswered_ns(now.wall_ns);
        let is_overdue = is_batch_due && (state.ticks.is_stuck() || unanswered_ns >= PATIENCE_NS);
        if (is_over || is_overdue || !request.can_interrupt) && self.mode.is_sampled() {
            sampling::attribute_from_outside(profile, request, state);
        }
        if is_batch_due && !is_over {
            self.send_batch(state, false);
        }
        // The pending interrupt tells when a blocked call ends. Without one, the ticker only looks less often.
        let pause = match (state.ticks.is_blocked, request.can_interrupt) {
            (false, _) => Duration::ZERO,
            (true, true) => BATCH_EVERY * 2,
            (true, false) => Duration::from_nanos(unanswered_ns / 32).min(BATCH_EVERY / 8),
        };
        profile.schedule(state, elapsed + pause);
        is_over
    }

    fn tick(&self, request: &RequestView, state: &mut State, now: Clocks) {
        request.announce_tick();
        match self.profile.is_answering.load(Relaxed) {
            true => state.ticks.prolong_last(now),
            false => self.mode.tick(&self.profile, request, state, now),
        }
    }

    fn set_period(&self, state: &mut State, elapsed: Duration) {
        let (period, for_depth) = (self.pace.period_at(elapsed), PERIOD_PER_FRAME * state.depth as u32);
        if for_depth > period.max(Duration::from_millis(1)) {
            state.recorder.summary.warn("Very deep stacks were sampled at a lower rate.");
        }
        state.ticks.period_ns = period.max(for_depth).as_nanos() as u64;
    }

    /// Brings the summary up to now.
    fn sum_up(&self, state: &mut State) -> Clocks {
        let now = self.profile.clocks();
        state.memory.add_point(now.wall_ns, &mut state.recorder);
        state.parks.count_open(now.wall_ns, &mut state.recorder.profile);
        let cpu_ns = state.paused_at_cpu_ns.unwrap_or(now.cpu_ns).saturating_sub(state.others_cpu_ns);
        let summary = &mut state.recorder.summary;
        (summary.duration_ns, summary.cpu_ns, summary.ticks) = (now.wall_ns, cpu_ns, state.ticks.count);
        now
    }

    /// Whether it would leave a file of its own if it ended now.
    pub fn would_be_kept(&self) -> bool {
        self.profile
            .state()
            .is_some_and(|it| it.has_file || self.profile.started.elapsed() >= self.settings.min_duration)
    }

    /// How long until it ends by itself. `None` once it has finished.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.profile.state()?.end.saturating_sub(self.profile.started.elapsed()))
    }

    /// Keeps it from ending by itself while `work` runs.
    pub fn without_ending(&self, work: impl FnOnce()) {
        let end = self.profile.state().map(|mut state| std::mem::replace(&mut state.end, Duration::MAX));
        work();
        self.profile.state().into_iter().zip(end).for_each(|(mut state, end)| state.end = end);
    }

    /// For PHP's thread: sends all that is known now, as the process may end, or lose its right to the directory. If it
    /// `may_end` and goes on after all, the next batch takes back that the profile is finished.
    pub fn flush(&self, may_end: bool) -> Option<()> {
        self.attribute_ticks();
        let state = &mut *self.profile.state()?;
        // A profile that may go on cannot join a roll-up, so it is kept whole in order to be counted.
        let is_kept = self.profile.started.elapsed() >= self.settings.min_duration || self.settings.rollup.is_some();
        (state.has_file || !may_end || is_kept).then(|| {
            state.memory.confirm(&mut state.recorder);
            self.send_batch(state, may_end);
        })
    }

    fn send_batch(&self, state: &mut State, may_be_last: bool) {
        let elapsed = self.profile.started.elapsed();
        // A batch that followed the last one at once would take the end back just before it came.
        let interval = if may_be_last { BATCH_EVERY } else { self.pace.batch_interval(elapsed) };
        state.next_batch = elapsed + interval;
        state.recorder.profile.timeline.thin();
        if !self.services.collector.has_room() {
            return;
        }
        self.sum_up(state);
        self.mode.flush(state);
        state.has_file = true;
        // Samples that make only the timeline wait for the last batch, where they are thinned to suit the rest.
        let samples = &mut state.recorder.profile.timeline.samples;
        let kept = if self.mode.is_sampled() || may_be_last { Vec::new() } else { std::mem::take(samples) };
        let mut chunk = state.recorder.take_chunk();
        state.recorder.profile.timeline.samples = kept;
        chunk.summary.finished = may_be_last;
        chunk.summary.unwritten_ns = if may_be_last { 0 } else { (interval + interval / 4).as_nanos() as u64 };
        if !self.services.collector.send(&self.destination, chunk) {
            self.profile.set_finished();
        }
    }

    /// Ends the session. Its last batch is cut on the collector's thread, so that a client has its response first.
    pub fn finish(&self, mut guard: MutexGuard<State>) -> Ending {
        let state = &mut *guard;
        self.profile.set_finished();
        let now = self.sum_up(state);
        match state.ticks.close(now) {
            Some(sample) if self.mode.is_sampled() => state.recorder.charge(sample),
            Some(sample) => state.recorder.profile.timeline.push_sample(sample),
            None => {}
        }
        let (duration, cpu_debt) = (Duration::from_nanos(now.wall_ns), state.ticks.cpu_debt(now.cpu_ns));
        self.pace.spend(duration);
        let is_whole = state.has_file || duration >= self.settings.min_duration;
        let rollup = self.settings.rollup.filter(|_| !is_whole);
        if !is_whole && rollup.is_none() {
            return Ending { duration, cpu_debt, is_sent: false };
        }
        state.recorder.summary.finished = true;
        let bytes = self.mode.end(state) + state.recorder.profile.stacks.nodes().len() * 96;
        drop(guard);
        let (profile, mode) = (Arc::clone(&self.profile), self.mode);
        let (collector, cut) = (&self.services.collector, move || last_chunk(&profile, mode));
        let is_sent = match rollup {
            Some(period) => {
                collector.roll_up(&self.destination, period, bytes, cut);
                false
            }
            None => collector.send_last(&self.destination, bytes, cut),
        };
        Ending { duration, cpu_debt, is_sent }
    }
}

fn last_chunk(profile: &RunningProfile, mode: &dyn Mode) -> Option<Chunk> {
    let state = &mut *profile.final_state()?;
    mode.flush(state);
    state.data = Box::new(());
    let profile = &mut state.recorder.profile;
    profile.timeline.thin_to(if mode.is_sampled() { usize::MAX } else { (2 * profile.stacks.nodes().len()).max(256) });
    Some(state.recorder.take_chunk())
}

impl Task for Session {
    fn due(&self) -> Instant {
        self.profile.due()
    }

    fn leeway(&self) -> Duration {
        self.profile.leeway()
    }

    fn is_finished(&self) -> bool {
        self.profile.is_finished()
    }

    fn has_time_limit(&self) -> bool {
        self.probe.look(|request| request.is_some_and(RequestView::has_time_limit))
    }

    fn run(&self, early: Duration) {
        self.with_locks(|request, mut state, now| {
            let breakdown = services::breakdown().inspect(|why| state.recorder.summary.warn(&format!("{why}.")));
            let running = request.filter(|_| breakdown.is_none());
            if running.is_none_or(|request| self.look_at(request, &mut state, now, early)) {
                self.finish(state);
                // PHP's thread takes the mode's hooks away.
                request.inspect(|request| request.interrupt());
            }
        });
    }
}
