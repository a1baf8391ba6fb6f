//! Holds readings against limits.

use std::cmp::Ordering;

use prof_profile::{Metric, Mode};
use rustc_hash::FxHashMap;

use super::Request;
use super::budget::Budget;
use super::measure::Reading;
use crate::text;

#[derive(Default)]
pub struct Verdict {
    /// Each is what is wrong, and the position of the request, if it is about one.
    pub broken: Vec<(String, Option<usize>)>,
    pub unjudged: Vec<(String, Option<usize>)>,
    pub judged: usize,
    pub closest: Option<Closest>,
}

/// The request that came closest to breaking a budget.
pub struct Closest {
    /// The part of what is allowed that it used.
    used: f64,
    /// Its measurement, and what that was held against.
    pub words: String,
    pub request: usize,
}

/// The least and the most that a measurement can be.
type Bounds = (u64, u64);

/// `at` is the budget's position, and `advice` helps if its function was in no profile.
pub fn judge(budget: &Budget, at: usize, requests: &[Request], baseline: &[Request], advice: &str) -> Verdict {
    let mut verdict = Verdict::default();
    let references = References::new(baseline, at);
    let mut is_matched = false;
    for (position, request) in requests.iter().enumerate() {
        let reading = match &request.readings[at] {
            None => continue,
            Some(Ok(reading)) => reading,
            Some(Err(why)) => {
                verdict.unjudged.push((why.clone(), Some(position)));
                continue;
            }
        };
        is_matched |= reading.is_matched;
        verdict.judged += 1;
        if let Some(max) = budget.max {
            verdict.hold_against_limit(reading, max, position);
        }
        let Some(allowed) = budget.max_increase else { continue };
        match references.for_request(request, requests.len() == 1) {
            Ok(base) => verdict.hold_against_baseline(reading, base, allowed, position),
            Err(why) => verdict.unjudged.push((why, Some(position))),
        }
    }
    if !is_matched && !budget.optional && verdict.unjudged.is_empty() {
        let why = match verdict.judged {
            0 => "its `url`, `label` and `mode` select no profile.".to_owned(),
            _ => format!("no function in any profile matches. {advice}"),
        };
        verdict.unjudged.push((format!("{why} If that is all right, add `optional = true`."), None));
    }
    verdict
}

impl Verdict {
    fn hold_against_limit(&mut self, reading: &Reading, max: u64, request: usize) {
        let (least, most) = reading.bounds();
        let (limit, worst) = (text::amount(reading.metric, max), worst_match(reading));
        if least > max {
            let excess = text::amount(reading.metric, least - max);
            self.broken.push((format!("{}, {excess} over the limit of {limit}{worst}", found(reading)), Some(request)));
        } else if most > max {
            self.unjudged.push((format!("{}, and the limit is {limit}. {UNSURE}", found(reading)), Some(request)));
        } else {
            let words = format!("at most {}, of {limit} allowed{worst}", quantity(reading.metric, most));
            self.keep_if_closest(Closest { used: most as f64 / max.max(1) as f64, words, request });
        }
    }

    fn hold_against_baseline(&mut self, reading: &Reading, base: Bounds, allowed: f64, request: usize) {
        let ((least, most), found, worst) = (reading.bounds(), found(reading), worst_match(reading));
        let exceeds = |amount: u64, base: u64| (amount as f64 - base as f64) * 100.0 > base as f64 * allowed;
        let compared = |amount: u64, base: u64| {
            let gap =
                if base == 0 { String::new() } else { format!("{} ", text::percent(amount.abs_diff(base), base)) };
            let side = match amount.cmp(&base) {
                Ordering::Less => format!("{gap}under"),
                Ordering::Equal => "the same as".to_owned(),
                Ordering::Greater => format!("{gap}over"),
            };
            let base = text::amount(reading.metric, base);
            format!("{found}, {side} the baseline's {base}, where {allowed}% is allowed{worst}")
        };
        if exceeds(least, base.1) {
            self.broken.push((compared(least, base.1), Some(request)));
        } else if exceeds(most, base.0) {
            let base = range(reading.metric, base);
            self.unjudged.push((format!("{found}, and the baseline has {base}. {UNSURE}"), Some(request)));
        } else {
            let used = most as f64 / (base.0.max(1) as f64 * (1.0 + allowed / 100.0));
            self.keep_if_closest(Closest { used, words: compared(most, base.0), request });
        }
    }

    fn keep_if_closest(&mut self, candidate: Closest) {
        if self.closest.as_ref().is_none_or(|closest| candidate.used > closest.used) {
            self.closest = Some(candidate);
        }
    }
}

const UNSURE: &str = "The run passed a limit of the profiler's, so names or callers are cut or [truncated].";

fn found(reading: &Reading) -> String {
    match reading.bounds() {
        (least, most) if least == most => quantity(reading.metric, least),
        (least, most) => format!("{} to {}", text::amount(reading.metric, least), quantity(reading.metric, most)),
    }
}

fn range(metric: Metric, (least, most): Bounds) -> String {
    let [least, most] = [least, most].map(|amount| text::amount(metric, amount));
    if least == most { least } else { format!("{least} to {most}") }
}

fn worst_match(reading: &Reading) -> String {
    let words = |(name, amount): &(String, u64)| format!("; {} in {name}", text::amount(reading.metric, *amount));
    reading.worst.as_ref().map(words).unwrap_or_default()
}

fn quantity(metric: Metric, amount: u64) -> String {
    let name = if metric == Metric::Peak { "at the peak" } else { text::metric(metric) };
    format!("{} {name}", text::amount(metric, amount))
}

/// The baseline's median for each sort of request, with and without regard to labels.
struct References<'a> {
    medians: FxHashMap<(Mode, &'a str, Option<&'a str>), Result<Bounds, String>>,
    only: Option<&'a Request>,
}

impl<'a> References<'a> {
    fn new(baseline: &'a [Request], at: usize) -> Self {
        let mut groups: FxHashMap<_, Vec<Result<Bounds, String>>> = FxHashMap::default();
        for request in baseline {
            let Some(reading) = &request.readings[at] else { continue };
            let amount = reading.as_ref().map(Reading::bounds);
            let amount = amount.map_err(|why| format!("in the baseline {}, {why}", request.file));
            for labels in [None, Some(&*request.labels)] {
                groups.entry((request.mode, &*request.sort, labels)).or_default().push(amount.clone());
            }
        }
        let median = |amounts: Vec<Result<Bounds, String>>| {
            let bounds = amounts.into_iter().collect::<Result<Vec<Bounds>, String>>()?;
            let (least, most) = bounds.into_iter().unzip();
            let middle = |mut amounts: Vec<u64>| {
                amounts.sort_unstable();
                amounts[(amounts.len() - 1) / 2]
            };
            Ok((middle(least), middle(most)))
        };
        let medians = groups.into_iter().map(|(key, amounts)| (key, median(amounts))).collect();
        Self { medians, only: baseline.first().filter(|_| baseline.len() == 1) }
    }

    /// One profile is compared with one baseline whatever their names.
    fn for_request(&self, request: &'a Request, is_alone: bool) -> Result<Bounds, String> {
        let sort = &*self.only.filter(|_| is_alone).unwrap_or(request).sort;
        let keys = [Some(&*request.labels), None].map(|labels| (request.mode, sort, labels));
        let found = keys.iter().find_map(|key| self.medians.get(key)).cloned();
        found.unwrap_or_else(|| Err(format!("the baseline has no such request in {} mode", request.mode.name())))
    }
}
