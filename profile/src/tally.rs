//! Counts of requests by status and by duration.

use std::sync::LazyLock;

use hdrhistogram::Histogram;

/// What a sum of requests has in place of one status and one duration.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Tally {
    #[prost(uint64, tag = "1")]
    pub requests: u64,
    /// See [`crate::Summary::failures`].
    #[prost(uint64, tag = "2")]
    pub failures: u64,
    /// Two numbers for each status, in rising order: the status, and how many requests had it.
    #[prost(uint64, repeated, tag = "3")]
    statuses: Vec<u64>,
    /// Two numbers for each bucket of the histogram that is not empty, in rising order: the duration in its middle,
    /// and its count.
    #[prost(uint64, repeated, tag = "4")]
    pub(crate) durations: Vec<u64>,
    /// The time from the start of the first request to the start of the last.
    #[prost(uint64, tag = "5")]
    pub span_ns: u64,
}

/// An empty histogram of nanoseconds, which grows as needed. No bucket is wider than 0.8% of its values.
pub fn new_histogram() -> Histogram<u64> {
    Histogram::new(2).expect("two significant digits are allowed")
}

impl Tally {
    /// Each status with its number of requests.
    pub fn statuses(&self) -> impl Iterator<Item = (u64, u64)> + '_ {
        pairs(&self.statuses)
    }

    /// Each duration, to within 0.4%, with its number of requests.
    pub fn durations(&self) -> impl Iterator<Item = (u64, u64)> + '_ {
        pairs(&self.durations)
    }

    pub(crate) fn of_one(duration_ns: u64, status: Option<i32>, failures: u64) -> Self {
        static BUCKETS: LazyLock<Histogram<u64>> = LazyLock::new(new_histogram);
        Self {
            requests: 1,
            failures,
            statuses: status.map_or(Vec::new(), |status| vec![status.unsigned_abs().into(), 1]),
            durations: vec![BUCKETS.median_equivalent(duration_ns), 1],
            span_ns: 0,
        }
    }

    /// Adds the counts of another. The span is left as it is.
    pub(crate) fn add(&mut self, more: &Self) {
        add(&mut self.requests, more.requests);
        add(&mut self.failures, more.failures);
        add_counts(&mut self.statuses, &more.statuses);
        add_counts(&mut self.durations, &more.durations);
    }
}

fn pairs(numbers: &[u64]) -> impl Iterator<Item = (u64, u64)> + '_ {
    numbers.chunks_exact(2).map(|pair| (pair[0], pair[1]))
}

pub(crate) fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

/// Adds one list of values and counts to another.
fn add_counts(sums: &mut Vec<u64>, more: &[u64]) {
    for (value, count) in pairs(more) {
        match sums.as_chunks::<2>().0.binary_search_by_key(&value, |pair| pair[0]) {
            Ok(at) => add(&mut sums[2 * at + 1], count),
            Err(at) => drop(sums.splice(2 * at..2 * at, [value, count])),
        }
    }
}
