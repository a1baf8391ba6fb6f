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
    pub used: f64,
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
        let Some(allowed) = budget.max_increase.filter(|_| reading.timing.is_none()) else { continue };
        match references.key_for(request, requests.len() == 1).and_then(|key| references.groups[&key].median.clone()) {
            Ok(base) => verdict.hold_against_baseline(reading, base, allowed, position),
            Err(why) => verdict.unjudged.push((why, Some(position))),
        }
    }
    if let Some(allowed) = budget.max_increase {
        super::times::judge(&mut verdict, at, allowed, requests, &references);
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
        let compared = |amount, base| format!("{found}, {}{worst}", against(reading.metric, amount, base, allowed));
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

    pub fn keep_if_closest(&mut self, candidate: Closest) {
        if self.closest.as_ref().is_none_or(|closest| candidate.used > closest.used) {
            self.closest = Some(candidate);
        }
    }
}

/// `20.0% over the baseline's 10, where 10% is allowed`.
pub fn against(metric: Metric, amount: u64, base: u64, allowed: f64) -> String {
    let gap = if base == 0 { String::new() } else { format!("{} ", text::percent(amount.abs_diff(base), base)) };
    let side = match amount.cmp(&base) {
        Ordering::Less => format!("{gap}under"),
        Ordering::Equal => "the same as".to_owned(),
        Ordering::Greater => format!("{gap}over"),
    };
    format!("{side} the baseline's {}, where {allowed}% is allowed", text::amount(metric, base))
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
    let part =
        |(name, amount): &(String, u64)| format!("; most in {name}, with {}", text::amount(reading.metric, *amount));
    reading.worst.iter().map(words).chain(reading.worst_part.iter().map(part)).collect()
}

fn quantity(metric: Metric, amount: u64) -> String {
    let name = if metric == Metric::Peak { "at the peak" } else { text::metric(metric) };
    format!("{} {name}", text::amount(metric, amount))
}

/// A mode, a sort of request, and its labels where they count.
type Key<'a> = (Mode, &'a str, Option<&'a str>);

struct Group<'a> {
    readings: Result<Vec<&'a Reading>, String>,
    median: Result<Bounds, String>,
}

/// The baseline's readings for each sort of request, with and without regard to labels.
pub struct References<'a> {
    groups: FxHashMap<Key<'a>, Group<'a>>,
    /// The sort of all its requests, if they have one.
    only: Option<&'a str>,
}

impl<'a> References<'a> {
    fn new(baseline: &'a [Request], at: usize) -> Self {
        let mut groups: FxHashMap<_, Vec<Result<&Reading, String>>> = FxHashMap::default();
        for request in baseline {
            let Some(reading) = &request.readings[at] else { continue };
            let reading = reading.as_ref().map_err(|why| format!("in the baseline {}, {why}", request.file));
            // A time needs several runs, which a label such as a job's id would keep apart.
            let has_time = reading.as_ref().is_ok_and(|reading| reading.timing.is_some());
            for labels in [None, Some(&*request.labels)].into_iter().take(if has_time { 1 } else { 2 }) {
                groups.entry((request.mode, &*request.sort, labels)).or_default().push(reading.clone());
            }
        }
        let group = |readings: Vec<Result<&'a Reading, String>>| {
            let readings = readings.into_iter().collect::<Result<Vec<_>, String>>();
            let middle = |mut amounts: Vec<u64>| {
                amounts.sort_unstable();
                amounts[(amounts.len() - 1) / 2]
            };
            let bounds = readings.clone().map(|readings| readings.into_iter().map(Reading::bounds).unzip());
            Group { readings, median: bounds.map(|(least, most)| (middle(least), middle(most))) }
        };
        let groups = groups.into_iter().map(|(key, readings)| (key, group(readings))).collect();
        let only = baseline.first().map(|first| &*first.sort);
        Self { groups, only: only.filter(|&only| baseline.iter().all(|request| request.sort == only)) }
    }

    /// The group that a request is compared with. `is_alone` says that it has no others of another sort beside it,
    /// and then a baseline of one sort will do whatever its name.
    pub fn key_for(&self, request: &'a Request, is_alone: bool) -> Result<Key<'a>, String> {
        let sort = self.only.filter(|_| is_alone).unwrap_or(&request.sort);
        let keys = [Some(&*request.labels), None].map(|labels| (request.mode, sort, labels));
        let found = keys.into_iter().find(|key| self.groups.contains_key(key));
        found.ok_or_else(|| format!("the baseline has no such request in {} mode", request.mode.name()))
    }

    pub fn readings(&self, key: &Key<'a>) -> Result<&[&'a Reading], String> {
        self.groups[key].readings.as_deref().map_err(String::clone)
    }
}
