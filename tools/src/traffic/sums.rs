//! The figures of a set of requests.

use hdrhistogram::Histogram;
use prof_profile::rollup::new_histogram;

use super::file::{Bucket, Part};
use crate::view::add;

#[derive(Clone, Debug, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub requests: u64,
    /// The sum of their durations.
    pub total: u64,
    pub cpu: u64,
    /// Percentiles of the durations, to within 0.4%. They are 0 if there is no request.
    pub p50: u64,
    pub p95: u64,
    pub p99: u64,
    pub errors: u64,
    /// The mean over the requests whose statements were counted, if any were.
    pub queries: Option<f64>,
    /// The highest of any request.
    pub peak_memory: u64,
}

/// One bar of a histogram.
#[derive(Debug, serde::Serialize)]
pub struct Bar {
    pub from: u64,
    pub to: u64,
    pub requests: u64,
}

#[derive(Clone)]
pub(super) struct Sums {
    requests: u64,
    wall: u64,
    cpu: u64,
    errors: u64,
    queries: u64,
    requests_with_queries: u64,
    peak_memory: u64,
    durations: Histogram<u64>,
}

impl Sums {
    pub fn new() -> Self {
        let durations = new_histogram();
        Self {
            requests: 0,
            wall: 0,
            cpu: 0,
            errors: 0,
            queries: 0,
            requests_with_queries: 0,
            peak_memory: 0,
            durations,
        }
    }

    pub fn add(&mut self, part: &Part, buckets: &[Bucket]) {
        self.requests += u64::from(part.requests);
        self.errors += u64::from(part.failures);
        add(&mut self.wall, part.wall);
        add(&mut self.cpu, part.cpu);
        self.peak_memory = self.peak_memory.max(part.peak_memory);
        if let Some(queries) = part.queries() {
            self.queries += u64::from(queries);
            self.requests_with_queries += u64::from(part.requests);
        }
        for bucket in buckets {
            // It refuses only a duration of centuries.
            let _ = self.durations.record_n(bucket.duration as u64, bucket.requests.into());
        }
    }

    pub fn figures(&self) -> Figures {
        let percentile = |share| self.durations.median_equivalent(self.durations.value_at_quantile(share));
        let [p50, p95, p99] = [0.5, 0.95, 0.99].map(percentile);
        let queries = (self.requests_with_queries > 0).then(|| self.queries as f64 / self.requests_with_queries as f64);
        let Self { requests, wall, cpu, errors, peak_memory, .. } = *self;
        Figures { requests, total: wall, cpu, p50, p95, p99, errors, queries, peak_memory }
    }

    /// Bars of equal width on a logarithmic scale, from the shortest duration to the longest.
    pub fn histogram(&self) -> Vec<Bar> {
        const MOST_BARS: f64 = 40.0;
        /// Narrower bars would show the histogram's own buckets as stripes.
        const NARROWEST: f64 = 0.05;
        if self.durations.is_empty() {
            return Vec::new();
        }
        let [low, high] = [self.durations.min().max(1), self.durations.max().saturating_add(1)].map(|ns| ns as f64);
        let width = ((high / low).ln() / MOST_BARS).max(NARROWEST);
        let count = ((high / low).ln() / width).ceil().clamp(1.0, MOST_BARS) as usize;
        let edge = |at: usize| (low * (width * at as f64).exp()).round() as u64;
        let mut bars = Vec::from_iter((0..count).map(|at| Bar { from: edge(at), to: edge(at + 1), requests: 0 }));
        for bucket in self.durations.iter_recorded() {
            let duration = self.durations.median_equivalent(bucket.value_iterated_to());
            let at = bars.partition_point(|bar| bar.to <= duration).min(count - 1);
            bars[at].requests += bucket.count_at_value();
        }
        bars
    }
}
