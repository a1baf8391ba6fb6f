//! Samples the workers of a family, all at the same moments.
//!
//! As in the extension, time is cut into slots of one period, and each has one tick at a random moment.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use prof_profile::{Sample, dir};

use super::cpu::CpuMeter;
use super::family::{Family, Purpose};
use super::ranking::Ranking;
use super::recording::Recording;
use super::store::Store;
use super::worker::{Status, Worker};
use crate::select::Source;

/// Unless the user has chosen it, the period is this much for each worker, and at least the second.
const AUTO_PERIOD: (Duration, Duration) = (Duration::from_nanos(156_250), Duration::from_millis(1));
/// A request that runs for longer is written in parts. No sample stands for more, though prof has been stopped.
const WRITE_EVERY: Duration = Duration::from_secs(1);
const FROM_OUTSIDE: &str =
    "Sampled from outside: a request shorter than the period may be missing, and nothing is counted.";

pub struct Sampler {
    family: Family,
    /// The id of the run that new profiles belong to.
    run: String,
    /// If set, it is kept up to date.
    pub ranking: Option<Ranking>,
    workers: Vec<Sampled>,
    store: Store,
    chosen_period: Option<Duration>,
    /// The slot whose tick comes next: its start, its tick and its end.
    slot: [Instant; 3],
    began: SystemTime,
}

struct Sampled {
    worker: Worker,
    cpu: CpuMeter,
    /// Whether it has been seen running a script.
    has_begun: bool,
    /// With the duration at which the next part is written.
    recording: Option<(Recording, Duration)>,
}

/// What a sampler leaves.
pub struct Outcome {
    /// Oldest first.
    pub profiles: Vec<Source>,
    /// Why some PHP could not be read.
    pub troubles: Vec<String>,
}

impl Sampler {
    /// The calling thread must be the one that calls [`Self::step`].
    pub fn new(
        family: Family,
        workers: Vec<Worker>,
        run: String,
        dir: PathBuf,
        period: Option<Duration>,
    ) -> Result<Self> {
        let (store, slot, began) = (Store::start(dir)?, [Instant::now(); 3], SystemTime::now());
        wake_on_time();
        let mut sampler =
            Self { family, run, ranking: None, workers: Vec::new(), store, chosen_period: period, slot, began };
        sampler.adopt(workers);
        Ok(sampler)
    }

    fn adopt(&mut self, workers: Vec<Worker>) {
        if self.workers.is_empty() {
            self.begin_slot(Instant::now());
        }
        let sampled =
            |worker: Worker| Sampled { cpu: CpuMeter::of(&worker.process), worker, has_begun: false, recording: None };
        self.workers.extend(workers.into_iter().map(sampled));
    }

    pub fn period(&self) -> Duration {
        self.chosen_period.unwrap_or((AUTO_PERIOD.0 * self.workers.len() as u32).max(AUTO_PERIOD.1))
    }

    /// How many workers are serving a request.
    pub fn busy(&self) -> usize {
        self.workers.iter().filter(|sampled| sampled.recording.is_some()).count()
    }

    /// Whether more steps are of no use.
    pub fn is_over(&self) -> bool {
        self.store.has_stopped() || self.workers.is_empty() && self.family.has_died_out(Instant::now())
    }

    /// Does what is due, and says how long to wait before the next step.
    pub fn step(&mut self) -> Duration {
        let (now, [start, tick, end]) = (Instant::now(), self.slot);
        if now >= tick && !self.workers.is_empty() {
            // A tick that comes late stands for all that it has missed.
            let (end, mut workers) = (end.max(now), std::mem::take(&mut self.workers));
            workers
                .retain_mut(|sampled| self.sample(sampled, (end - start).min(WRITE_EVERY.max(self.slot[2] - start))));
            self.workers = workers;
            self.begin_slot(end);
        }
        if now >= self.family.next_look {
            let workers = self.family.look(now, Duration::ZERO);
            self.adopt(workers);
        }
        // While there are ticks, the looks for new processes wait for them.
        let due = if self.workers.is_empty() { self.family.next_look } else { self.slot[1] };
        due.saturating_duration_since(Instant::now())
    }

    fn begin_slot(&mut self, start: Instant) {
        let period = self.period();
        self.slot = [start, start + period.mul_f64(fastrand::f64()), start + period];
    }

    /// Says whether the worker is to be sampled again.
    fn sample(&mut self, sampled: &mut Sampled, weight: Duration) -> bool {
        if let Some((recording, next_write)) = &mut sampled.recording
            && let Some(sample) = recording.sleep_on(&mut sampled.cpu, weight.as_nanos() as u64)
        {
            self.pass_on(sample, recording, next_write);
            return true;
        }
        let (worker, status) = (&sampled.worker, sampled.worker.status());
        let current = status.as_ref().ok().and_then(Option::as_ref);
        let has_ended = |(recording, _): &mut (Recording, _)| current.is_none_or(|it| !recording.goes_on(worker, it));
        if let Some((recording, _)) = sampled.recording.take_if(has_ended) {
            self.finish_request(recording);
        }
        let Some(current) = current else {
            return status.map_err(|departure| self.family.forget(worker.process.pid, departure)).is_ok();
        };
        if self.family.purpose == Purpose::Run && !sampled.has_begun {
            // By the script's first frame, the extension has started if it ever will.
            sampled.has_begun = current.registers.frame != 0;
            return !sampled.has_begun || !is_profiling_itself(worker);
        }

        if sampled.recording.is_none() {
            sampled.recording = self.begin_request(worker, current, weight).map(|recording| (recording, WRITE_EVERY));
        }
        if let Some((recording, next_write)) = &mut sampled.recording {
            let sample = recording.sample(worker, current, &mut sampled.cpu, weight.as_nanos() as u64);
            self.pass_on(sample, recording, next_write);
        }
        true
    }

    /// For a request whose first sample stands for `weight`.
    fn begin_request(&self, worker: &Worker, status: &Status, weight: Duration) -> Option<Recording> {
        let mut recording = Recording::of(worker, status)?;
        let (summary, started) = (&mut recording.recorder.summary, (SystemTime::now() - weight / 2).max(self.began));
        (summary.id, summary.run) = (dir::new_id(started, fastrand::u32(..)), self.run.clone());
        summary.started_ns = started.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        summary.period_ns = (self.slot[2] - self.slot[0]).as_nanos() as u64;
        summary.unwritten_ns = WRITE_EVERY.as_nanos() as u64;
        (!summary.method.is_empty()).then(|| summary.warn(FROM_OUTSIDE));
        Some(recording)
    }

    fn pass_on(&mut self, sample: Sample, recording: &mut Recording, next_write: &mut Duration) {
        if let Some(ranking) = &mut self.ranking {
            ranking.add(&recording.recorder.profile.stacks, sample);
        }
        if Duration::from_nanos(sample.time_ns) >= *next_write {
            *next_write += WRITE_EVERY;
            self.store.send(recording.take_chunk());
        }
    }

    fn finish_request(&self, mut recording: Recording) {
        (recording.recorder.summary.finished, recording.recorder.summary.unwritten_ns) = (true, 0);
        self.store.send(recording.take_chunk());
    }

    pub fn finish(mut self) -> Result<Outcome> {
        for (recording, _) in std::mem::take(&mut self.workers).into_iter().filter_map(|sampled| sampled.recording) {
            self.finish_request(recording);
        }
        Ok(Outcome { profiles: self.store.finish()?, troubles: self.family.troubles })
    }
}

/// A server's workers overwrite their environment, but they start the extension's threads only to profile.
fn is_profiling_itself(Worker { process, php, .. }: &Worker) -> bool {
    process.has_extension() == Some(true)
        && (php.is_command_line() && process.has_variable("PROF_RUN") || process.threads() > 1)
}

/// With the usual slack, the kernel would wake this thread together with PHP's own timers. With the usual slice, a busy
/// processor would be ours mostly when PHP leaves it. Either way, ticks would favour PHP's waits.
fn wake_on_time() {
    let _ = nix::sys::prctl::set_timerslack(1);
    prof_vm::ask_for_short_slice();
}
