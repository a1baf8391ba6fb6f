//! Comparing a profile with what a script measured by its own stopwatch.

use std::collections::BTreeMap;

use crate::{Metric, Recorded};

/// Asserts that a statistical error is at most `limit`. `measure` runs for the given number of seconds.
///
/// Noise shrinks in a longer run and a bias does not, so a miss is measured again at a greater length.
#[track_caller]
pub fn assert_converges(limit: f64, mut measure: impl FnMut(f64) -> f64) {
    let mut errors = Vec::new();
    for seconds in [0.6, 2.0, 6.0, 15.0] {
        let error = measure(seconds);
        if error <= limit {
            return;
        }
        errors.push(error);
    }
    panic!("the error stayed above {limit}: {errors:.3?}");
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
        println!("truth {truth:?}\nseen {seen:?}");
        let (true_sum, seen_sum) = (truth.values().sum::<f64>(), seen.values().sum::<f64>().max(1.0));
        let seen = |name: &String| seen.get(&Some(name.clone())).unwrap_or(&0.0) / seen_sum;
        1.0 - truth.iter().map(|(name, ns)| seen(name).min(ns / true_sum)).sum::<f64>()
    }
}
