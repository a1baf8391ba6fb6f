//! How often a profile ticks and is written, and the budget that sets the `auto` period.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::per_process::{PerProcess, lock};

/// The `auto` period while the budget lasts, and once it is spent.
const FINE: Duration = Duration::from_millis(1);
const COARSE: Duration = Duration::from_millis(10);
/// An even finer period for the start of a profile that someone is waiting for, and how long it lasts.
const FAST_START: (Duration, Duration) = (Duration::from_micros(100), Duration::from_millis(50));
const FIRST_BATCH: Duration = Duration::from_millis(1);
/// With the time that writing takes, a kill loses at most half a second.
pub const BATCH_EVERY: Duration = Duration::from_millis(400);

static BUDGET: PerProcess<Mutex<Budget>> = PerProcess::new();

/// A bucket of ticks for one process. A request that is profiled now and then finds it full, while constant profiling
/// empties it within five seconds.
struct Budget {
    ticks: f64,
    at: Instant,
}

impl Default for Budget {
    fn default() -> Self {
        Self { ticks: Self::CAPACITY, at: Instant::now() }
    }
}

impl Budget {
    const CAPACITY: f64 = 2500.0;
    const REFILL_PER_SECOND: f64 = 100.0;
    /// A shorter time refills nothing. In a busy pool of many workers, each waits for most of the time.
    const PAUSE: Duration = Duration::from_millis(500);
    /// Below this many, the period grows.
    const LOW: f64 = 60.0;
    /// Starting and storing a profile costs about as much as this many ticks.
    const PER_PROFILE: f64 = 4.0;

    fn spend(&mut self, ticks: f64, now: Instant) {
        let pause = now.saturating_duration_since(self.at);
        let refill = if pause < Self::PAUSE { 0.0 } else { pause.as_secs_f64() * Self::REFILL_PER_SECOND };
        (self.ticks, self.at) = ((self.ticks + refill - ticks).clamp(0.0, Self::CAPACITY), now);
    }

    fn period(&mut self, now: Instant) -> Duration {
        self.spend(0.0, now);
        let tenths_of_ms =
            (COARSE - (COARSE - FINE).mul_f64((self.ticks / Self::LOW).min(1.0))).as_micros().div_ceil(100);
        Duration::from_micros(100 * tenths_of_ms as u64)
    }
}

/// It is fixed when a profile starts, from the past alone. So profiles with different periods merge without bias.
#[derive(Clone, Copy)]
pub struct Pace {
    pub period: Duration,
    starts_fast: bool,
    is_budgeted: bool,
    /// For how long the process counts as having been profiled before.
    age: Duration,
}

impl Pace {
    /// For a profile that someone has asked for, and waits for. `period` is `None` for `auto`.
    pub fn on_demand(period: Option<Duration>, starts_fast: bool) -> Self {
        let starts_fast = starts_fast && period.is_none();
        Self { period: period.unwrap_or(FINE), starts_fast, is_budgeted: false, age: Duration::ZERO }
    }

    /// For a script or one of its jobs, after profiles that took this long in all.
    pub fn on_command_line(period: Option<Duration>, age: Duration) -> Self {
        let pace = Self::in_server(period);
        Self { starts_fast: pace.is_budgeted && pace.period == FINE, age, ..pace }
    }

    /// For one of many requests.
    pub fn in_server(period: Option<Duration>) -> Self {
        let is_budgeted = period.is_none();
        let period = period.unwrap_or_else(|| lock(BUDGET.get()).period(Instant::now()));
        Self { period, starts_fast: false, is_budgeted, age: Duration::ZERO }.unhurried()
    }

    /// With no early batches, so that a short profile is written once, at its end.
    pub fn unhurried(self) -> Self {
        Self { age: 2 * BATCH_EVERY, ..self }
    }

    /// By how many times the budget has made it coarser.
    pub fn thrift(&self) -> f64 {
        if self.is_budgeted { self.period.div_duration_f64(FINE) } else { 1.0 }
    }

    pub fn period_at(&self, elapsed: Duration) -> Duration {
        if self.starts_fast && elapsed < FAST_START.1 { FAST_START.0 } else { self.period }
    }

    /// Batches come ever more rarely, so that a kill loses less than half of the time that has been profiled.
    pub fn batch_interval(&self, elapsed: Duration) -> Duration {
        ((self.age + elapsed) / 2).clamp(FIRST_BATCH, BATCH_EVERY)
    }

    /// For a profile that has ended after this long.
    pub fn spend(&self, duration: Duration) {
        if self.is_budgeted {
            lock(BUDGET.get()).spend(duration.div_duration_f64(self.period) + Budget::PER_PROFILE, Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The periods of requests of this length with these pauses, for this many seconds.
    fn periods(request_ms: u64, pause_ms: u64, seconds: u64) -> Vec<Duration> {
        let (mut budget, request) = (Budget::default(), Duration::from_millis(request_ms));
        let mut now = budget.at;
        Vec::from_iter((0..seconds * 1000 / (request_ms + pause_ms)).map(|_| {
            let period = budget.period(now);
            budget.spend(request.div_duration_f64(period) + Budget::PER_PROFILE, now + request);
            now += request + Duration::from_millis(pause_ms);
            period
        }))
    }

    #[test]
    fn constant_profiling_settles_at_the_coarse_period_within_five_seconds() {
        for (request_ms, pause_ms) in [(1, 1), (50, 0), (50, 30), (1000, 0)] {
            for seconds in [5, 60] {
                let last = *periods(request_ms, pause_ms, seconds).last().unwrap();
                assert!(last > COARSE * 8 / 10, "{last:?} for {request_ms} ms after {seconds} s");
            }
        }
    }

    #[test]
    fn a_worker_that_waits_between_many_requests_settles_too() {
        assert_eq!(periods(50, 300, 60).last(), Some(&COARSE));
    }

    #[test]
    fn profiling_now_and_then_stays_fine() {
        for (request_ms, pause_ms) in [(50, 1000), (2000, 30_000), (60_000, 600_000)] {
            assert!(periods(request_ms, pause_ms, 3600).iter().all(|&period| period == FINE), "{request_ms} ms");
        }
    }
}
