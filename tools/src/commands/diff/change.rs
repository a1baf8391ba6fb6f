//! Amounts per request, and whether a difference between two of them means anything.

use anyhow::Result;
use prof_profile::Metric;

use crate::text::Unit;
use crate::view::{View, sum};

/// In standard errors. A profile has hundreds of functions, so that two would let a dozen through by chance.
const SIGNIFICANT: f64 = 3.0;

pub struct Side<'a> {
    pub view: &'a View,
    pub values: &'a [u64],
    pub requests: f64,
    /// What one sample stands for; 0 where the metric is counted exactly.
    weight: f64,
    /// The variance of the mean duration, relative to its square.
    spread: f64,
}

impl<'a> Side<'a> {
    pub fn new(view: &'a View, metric: Metric) -> Result<Self> {
        let spread = if Unit::of(metric) == Unit::Nanoseconds { spread(view, metric) } else { 0.0 };
        let requests = view.runs.len().max(1) as f64;
        Ok(Self { view, values: view.measure(Some(metric))?.1, requests, weight: weight(view, metric), spread })
    }

    pub fn script(&self) -> &[u8] {
        self.view.summaries().next().map_or(&[], |summary| &summary.script)
    }

    /// Samples fall like a Poisson process; seeing none does not prove that there is nothing.
    fn variance(&self, mean: f64) -> f64 {
        let sampling = (mean * self.requests).max(self.weight) * self.weight / self.requests.powi(2);
        sampling.max(mean.powi(2) * self.spread)
    }
}

fn weight(view: &View, metric: Metric) -> f64 {
    let interval = view.summaries().map(|summary| summary.alloc_interval).max().filter(|&mean| mean > 1).unwrap_or(0);
    match metric {
        Metric::Calls | Metric::Ops | Metric::Compiled | Metric::Retained | Metric::Values => 0.0,
        Metric::Waits | Metric::Waited => 0.0,
        Metric::Alloc | Metric::Live | Metric::Peak => interval as f64,
        Metric::Allocs => interval as f64 * view.total(Metric::Allocs) as f64 / view.total(Metric::Alloc).max(1) as f64,
        Metric::Wall | Metric::Cpu => view.time_per_sample_ns() as f64,
    }
}

fn spread(view: &View, metric: Metric) -> f64 {
    let times =
        view.summaries().map(|summary| if metric == Metric::Cpu { summary.cpu_ns } else { summary.duration_ns });
    let count = view.runs.len() as f64;
    let mean = sum(times.clone()) as f64 / count;
    if count < 2.0 || mean == 0.0 {
        return 0.0;
    }
    times.map(|time| (time as f64 / mean - 1.0).powi(2)).sum::<f64>() / (count - 1.0) / count
}

/// Per request.
#[derive(Clone, Copy)]
pub struct Change {
    pub before: f64,
    pub after: f64,
    /// The greatest difference that chance would explain.
    pub noise: f64,
}

impl Change {
    pub fn new(sides: &[Side; 2], sums: [u64; 2]) -> Self {
        let [before, after] = [0, 1].map(|side| sums[side] as f64 / sides[side].requests);
        Self { before, after, noise: SIGNIFICANT * (sides[0].variance(before) + sides[1].variance(after)).sqrt() }
    }

    pub fn difference(self) -> f64 {
        self.after - self.before
    }

    pub fn is_noise(self) -> bool {
        self.noise > 0.0 && self.difference().abs() <= self.noise
    }

    /// `+1.25 ms`.
    pub fn absolute(self, metric: Metric) -> String {
        let sign = if self.after < self.before { '-' } else { '+' };
        format!("{sign}{}", mean(metric, self.difference().abs()))
    }

    /// `+25%`, `new` or `gone`.
    pub fn relative(self) -> String {
        match (self.before == 0.0, self.after == 0.0) {
            (true, true) => "+0%".into(),
            (true, false) => "new".into(),
            (false, true) => "gone".into(),
            (false, false) => {
                let percent = 100.0 * self.difference() / self.before;
                format!("{percent:+.*}%", usize::from(percent.abs() < 10.0))
            }
        }
    }

    /// `10.0 ms → 12.5 ms`.
    pub fn both(self, metric: Metric) -> String {
        format!("{} → {}", mean(metric, self.before), mean(metric, self.after))
    }
}

/// A small mean of counts keeps its decimals.
pub fn mean(metric: Metric, amount: f64) -> String {
    match Unit::of(metric) {
        Unit::Count if amount < 100.0 && amount.fract() != 0.0 => format!("{amount:.2}"),
        unit => unit.format(amount.round() as u64),
    }
}
