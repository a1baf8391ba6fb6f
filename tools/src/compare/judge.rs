//! Whether a difference between two sets of requests is real.
//!
//! Chance is measured by how the requests of each side vary. That is not enough for times: the two sides ran at
//! different moments, and a machine's speed drifts by more than many requests can average out. So a time is judged
//! in two parts, and has changed if either has:
//!
//! | part      | has changed if it differs by more than chance, and                                            |
//! |-----------|-----------------------------------------------------------------------------------------------|
//! | computing | has moved against the rest of the request's computing, or by more than the machine may drift   |
//! | waiting   | by more than such a wait may drift, which is further on a busy machine                        |
//!
//! Time for which PHP was short of CPU is in neither part. Wall time must have moved the same way.

use prof_profile::Metric;

use super::estimate::{Difference, Estimate, Ratio, Weights};

/// With fewer independent runs on a side, there is no telling how much times vary.
pub const MIN_RUNS: usize = 3;
/// How often one comparison of identical code may claim a change, over all its functions and endpoints.
pub const RISK: f64 = 0.04;

/// A change that is not counted exactly must be this share of the request, and this share of itself.
const LEAST_OF_WHOLE: f64 = 0.01;
const LEAST_OF_ITSELF: f64 = 0.05;
/// How far a time may drift between the sides, as a share of it. That grows with the coefficient of variation within
/// the sides, up to a limit.
const LEAST_DRIFT: f64 = 0.05;
const DRIFT_PER_VARIATION: f64 = 3.0;
const MOST_DRIFT: f64 = 0.5;
const MOST_DRIFT_OF_WAITS: f64 = 0.25;
/// The rest of the computing shows the machine's speed if it is at least this share of it.
const LEAST_REST: f64 = 0.25;
/// A loaded machine slows some sorts of code by this much more than others.
const DRIFT_BETWEEN_FUNCTIONS: f64 = 0.1;

/// An amount of the compared metric. Only a time has the other two.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub amount: f64,
    pub computing: f64,
    pub waiting: f64,
}

impl Cost {
    /// `starvation` is how long PHP waited for a processor for each moment that it ran on one.
    pub fn of(metric: Metric, amount: f64, cpu: f64, may_block: bool, starvation: f64) -> Self {
        let (computing, waiting) = match metric {
            Metric::Wall => (cpu, if may_block { amount - cpu * (1.0 + starvation) } else { 0.0 }),
            Metric::Cpu => (amount, 0.0),
            Metric::Waited | Metric::Suspended => (0.0, amount),
            _ => (0.0, 0.0),
        };
        Self { amount, computing, waiting }
    }

    /// The time for which PHP computed or was ready to. Work that watches the clock is steady in this, not in CPU time.
    fn running(self) -> f64 {
        self.amount - self.waiting
    }

    pub fn add(&mut self, other: Self) {
        self.amount += other.amount;
        self.computing += other.computing;
        self.waiting += other.waiting;
    }
}

/// One request, or a lot of them.
#[derive(Clone, Copy, Debug)]
pub struct Unit {
    pub requests: f64,
    /// The cost of all its stacks.
    pub total: Cost,
    /// How much it counts, which evens out the mix of endpoints.
    pub weight: f64,
    /// Samples per nanosecond. A request that was sampled ten times as often tells ten times as much of its shares.
    pub rate: f64,
}

/// The sums of one part of a function's time, per request and as a share of that part of all functions.
#[derive(Clone, Copy, Debug, Default)]
struct Part {
    amount: Ratio,
    /// These two count each unit by its rate too.
    by_rate: Ratio,
    share: Ratio,
}

/// The sums of one function's costs over the units of one side.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    amount: Ratio,
    waiting: Ratio,
    /// By [`CLOCKS`].
    busy: [Part; 2],
}

/// The two ways to measure the time that is no wait.
const CLOCKS: [fn(Cost) -> f64; 2] = [|cost| cost.computing, Cost::running];
const COMPUTING: usize = 0;
const RUNNING: usize = 1;

impl Moments {
    pub fn add(&mut self, cost: Cost, unit: &Unit) {
        let requests = unit.requests * unit.weight;
        self.amount.add(cost.amount * unit.weight, requests);
        self.waiting.add(cost.waiting * unit.weight, requests);
        for (part, clock) in self.busy.iter_mut().zip(CLOCKS) {
            part.amount.add(clock(cost) * unit.weight, requests);
            let weight = unit.weight * unit.rate;
            part.by_rate.add(clock(cost) * weight, unit.requests * weight);
            part.share.add(clock(cost) * weight, clock(unit.total) * weight);
        }
    }
}

/// What is known of one side as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    /// What one of the profiler's samples stands for; 0 where the metric is counted or timed exactly.
    pub grain: f64,
    /// See [`Cost::of`].
    pub starvation: f64,
    units: usize,
    count: f64,
    requests: Weights,
    /// The requests and, by [`CLOCKS`], their time, with each unit counted by its rate too.
    by_rate: Weights,
    busy: [Weights; 2],
    pub total: Moments,
}

impl Sample {
    pub fn add(&mut self, unit: &Unit) {
        self.units += 1;
        self.count += unit.requests;
        self.requests.add(unit.requests * unit.weight);
        self.busy.iter_mut().zip(CLOCKS).for_each(|(sum, clock)| sum.add(clock(unit.total) * unit.weight * unit.rate));
        self.by_rate.add(unit.requests * unit.weight * unit.rate);
        self.total.add(unit.total, unit);
    }

    pub fn new(grain: f64, starvation: f64) -> Self {
        Self { grain, starvation, ..Self::default() }
    }

    /// The number of requests, each counted by its weight.
    pub fn requests(&self) -> f64 {
        self.requests.sum
    }

    pub fn mean(&self, moments: &Moments) -> f64 {
        moments.amount.estimate(self.requests).mean
    }

    /// The coefficient of variation of a quantity between the units.
    fn variation(&self, of: Ratio) -> f64 {
        let Estimate { mean, variance, .. } = of.estimate(self.requests);
        if mean > 0.0 { (variance * self.requests.units()).sqrt() / mean } else { 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// Counts and bytes, which do not depend on the machine.
    Count,
    /// Times of requests that ran at different moments.
    Time,
    /// Times of requests that ran among each other, so that the machine is the same for both sides.
    InterleavedTime,
}

/// Per request.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub before: f64,
    pub after: f64,
    /// Three standard errors of the difference.
    pub noise: f64,
    pub is_real: bool,
}

impl Change {
    pub fn difference(self) -> f64 {
        self.after - self.before
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Judge {
    pub quantity: Quantity,
    /// Before and after, as in every array of two here.
    pub sides: [Sample; 2],
}

impl Judge {
    pub fn has_enough_runs(&self) -> bool {
        let least = if self.quantity == Quantity::Count { 1 } else { MIN_RUNS };
        self.sides.iter().all(|side| side.units >= least)
    }

    /// The greater of the two sides' totals per request.
    pub fn whole(&self) -> f64 {
        self.sides.iter().map(|side| side.mean(&side.total)).fold(0.0, f64::max)
    }

    /// The same judge for amounts that were not sampled, such as the durations of requests.
    pub fn exact(mut self) -> Self {
        self.sides.iter_mut().for_each(|side| side.grain = 0.0);
        self
    }

    /// `risk` is the chance of calling it real when nothing has changed.
    pub fn judge(&self, moments: &[Moments; 2], risk: f64) -> Change {
        let amounts = self.estimates(moments, |moments| moments.amount);
        let difference = Difference::between(amounts);
        let is_real = self.has_enough_runs()
            && self.matters(amounts)
            && match self.quantity {
                Quantity::Count | Quantity::InterleavedTime => difference.exceeds(0.0, risk),
                Quantity::Time => self.time_has_changed(moments, difference.amount, risk),
            };
        Change { before: amounts[0].mean, after: amounts[1].mean, noise: 3.0 * difference.error, is_real }
    }

    fn matters(&self, [before, after]: [Estimate; 2]) -> bool {
        let (size, greater) = ((after.mean - before.mean).abs(), before.mean.max(after.mean));
        match self.quantity == Quantity::Count && self.sides.iter().all(|side| side.grain == 0.0) {
            // Weights leave errors of rounding.
            true => size > greater * 1e-12,
            false => size >= LEAST_OF_WHOLE * self.whole() && size >= LEAST_OF_ITSELF * greater && size > 0.0,
        }
    }

    /// Runs that happen to agree do not show that samples fall evenly, so a variance has a least value.
    fn estimates(&self, moments: &[Moments; 2], part: impl Fn(&Moments) -> Ratio) -> [Estimate; 2] {
        let estimates = [0, 1].map(|at| part(&moments[at]).estimate(self.sides[at].requests));
        let mean = (estimates[0].mean + estimates[1].mean).abs() / 2.0;
        [0, 1].map(|at| {
            let (estimate, Sample { grain, count, .. }) = (estimates[at], self.sides[at]);
            match self.quantity {
                // Allocations are sampled as by a Poisson process.
                Quantity::Count => estimate.with_known_variance(grain * mean / count.max(1.0)),
                // There is a tick in each period, so one stretch of time is uncertain only at its two ends.
                _ => Estimate {
                    variance: estimate.variance.max(grain * mean.min(grain / 2.0) / count.max(1.0)),
                    ..estimate
                },
            }
        })
    }

    fn change_in_load(&self) -> f64 {
        (self.sides[1].starvation - self.sides[0].starvation).abs()
    }

    fn time_has_changed(&self, moments: &[Moments; 2], shown: f64, risk: f64) -> bool {
        let [computing, running] =
            [COMPUTING, RUNNING].map(|clock| self.estimates(moments, |it| it.busy[clock].amount));
        let waiting = self.estimates(moments, |it| it.waiting);
        let shows = |part: [Estimate; 2]| self.matters(part) && shown / Difference::between(part).amount >= 0.5;
        let lesser = |part: [Estimate; 2]| part[0].mean.min(part[1].mean).max(0.0);
        let ([before, after], load) = (&self.sides, self.change_in_load());

        let variation = |side: &Sample| side.variation(side.total.busy[COMPUTING].amount);
        let drift =
            (LEAST_DRIFT + DRIFT_PER_VARIATION * variation(before).max(variation(after)) + load).min(MOST_DRIFT);
        let is_past_drift = Difference::between(computing).exceeds(drift * lesser(computing), risk);

        // On a busy machine, what PHP waits for may be short of CPU too. A wait that is always as long shows that it
        // is not. Load also blurs how much of a call that may block was spent waiting.
        let variation = before.variation(moments[0].waiting).max(after.variation(moments[1].waiting));
        let most = MOST_DRIFT_OF_WAITS + 2.0 * load + before.starvation.max(after.starvation);
        let drift = (DRIFT_PER_VARIATION * variation).min(most).max(LEAST_DRIFT);
        let allowance = drift * lesser(waiting) + (LEAST_DRIFT + load) / 2.0 * lesser(computing);

        shows(computing) && (is_past_drift || self.has_moved_against_the_rest(moments, COMPUTING, computing, risk))
            || shows(running) && self.has_moved_against_the_rest(moments, RUNNING, running, risk / 4.0)
            || shows(waiting) && Difference::between(waiting).exceeds(allowance, risk)
    }

    fn has_moved_against_the_rest(
        &self,
        moments: &[Moments; 2],
        clock: usize,
        times: [Estimate; 2],
        risk: f64,
    ) -> bool {
        let shares = [0, 1].map(|at| moments[at].busy[clock].share.estimate(self.sides[at].busy[clock]));
        let totals = self.sides.map(|side| side.total.busy[clock].amount.estimate(side.requests).mean);
        let growth = |before: f64, after: f64| (after / before).ln();
        let own = growth(times[0].mean, times[1].mean);
        let rest = growth(totals[0] - times[0].mean, totals[1] - times[1].mean);
        // Load may hit one function more than another. In wall time, only runs that agree closely show that it has not.
        let variation = |at: usize| self.sides[at].variation(moments[at].busy[clock].amount);
        let least = rest.abs().max(DRIFT_BETWEEN_FUNCTIONS.ln_1p());
        let least = match clock {
            COMPUTING => least + self.change_in_load() / 5.0,
            _ => least.max(DRIFT_PER_VARIATION * variation(0).max(variation(1))),
        };
        // A share also moves when only the rest has changed. Then the function's own time stays within chance, and the
        // smaller the function is, the less the machine can hide that.
        let share = shares[0].mean.min(shares[1].mean);
        // The size of a change is that of all requests. Whether it is chance is told mostly by the finely sampled ones.
        let mut by_rate = *self;
        for side in &mut by_rate.sides {
            (side.grain, side.requests) = (side.grain.min(side.requests.sum / side.by_rate.sum), side.by_rate);
        }
        let difference = Difference::between(by_rate.estimates(moments, |it| it.busy[clock].by_rate));
        share <= 1.0 - LEAST_REST
            && difference.amount * own > 0.0
            && own.abs() > rest.abs()
            && (own - rest).abs() >= least
            && Difference::between(shares).exceeds(0.0, risk)
            && difference.exceeds(0.0, risk.max(share * share))
    }
}
