//! Comparing a profile with what a script measured by its own stopwatch.

use std::collections::BTreeMap;

use crate::{Metric, Recorded};

/// Asserts that a statistical error is at most `limit`. `measure` runs for the given number of seconds.
///
/// Four short runs must all meet the limit. A miss may be noise, which shrinks in a longer run and on an idle machine.
/// It may also be a fault that shows only in some runs, so no single good run makes up for it: that takes an unbroken
/// series, in which a fault of one run in four is expected three times or more. A virtual machine has spells of ten
/// seconds and more in which every run is off, so the longest series may begin anew until such a spell has passed.
#[track_caller]
pub fn assert_converges(limit: f64, mut measure: impl FnMut(f64) -> f64) {
    let mut seen = Vec::new();
    let mut is_met = |runs: usize, seconds: f64| {
        (0..runs).map(|_| measure(seconds)).all(|error| {
            crate::note!("{seconds} s: off by {error:.3}, and {limit} is allowed");
            seen.push(error);
            error <= limit
        })
    };
    let converges = is_met(4, 0.6) || crate::alone(|| is_met(12, 1.5) || (0..24).any(|_| is_met(20, 2.5)));
    assert!(converges, "the error is above {limit} again and again: {seen:.3?}");
}

/// Asserts that `found` is within a share of `truth`.
#[track_caller]
pub fn assert_near(what: &str, found: u64, truth: u64, share: f64) {
    let ratio = found as f64 / truth as f64;
    assert!((ratio - 1.0).abs() <= share, "{what}: found {found}, which is {ratio:.3} of {truth}");
}

impl Recorded {
    /// The share of time on the wrong function. `truth` maps names to nanoseconds, and a stack counts for the
    /// innermost function that it names.
    pub fn misplaced(&self, metric: Metric, truth: &serde_json::Value) -> f64 {
        let truth: BTreeMap<String, f64> = serde_json::from_value(truth.clone()).unwrap();
        let mut seen: BTreeMap<Option<String>, f64> = BTreeMap::new();
        for (node, time) in self.values(metric) {
            *seen.entry(self.stack(node).into_iter().rfind(|name| truth.contains_key(name))).or_default() +=
                time as f64;
        }
        crate::note!("truth {truth:?}\nseen {seen:?}");
        let (true_sum, seen_sum) = (truth.values().sum::<f64>(), seen.values().sum::<f64>().max(1.0));
        let seen = |name: &String| seen.get(&Some(name.clone())).unwrap_or(&0.0) / seen_sum;
        1.0 - truth.iter().map(|(name, ns)| seen(name).min(ns / true_sum)).sum::<f64>()
    }
}
