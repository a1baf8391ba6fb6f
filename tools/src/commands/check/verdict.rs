//! Holds readings against limits.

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
    pub greatest: Option<(u64, Metric)>,
}

/// `at` is the budget's position, and `advice` helps if its function was in no profile.
pub fn judge(budget: &Budget, at: usize, requests: &[Request], baseline: &[Request], advice: &str) -> Verdict {
    let mut verdict = Verdict::default();
    let references = References::new(baseline, at);
    let mut is_matched = false;
    for (position, request) in requests.iter().enumerate() {
        let Reading { metric, amount, .. } = match &request.readings[at] {
            None => continue,
            Some(Ok(reading)) => *reading,
            Some(Err(why)) => {
                verdict.unjudged.push((why.clone(), Some(position)));
                continue;
            }
        };
        is_matched |= matches!(request.readings[at], Some(Ok(Reading { is_matched: true, .. })));
        verdict.judged += 1;
        verdict.greatest = verdict.greatest.max(Some((amount, metric)));
        let found = quantity(metric, amount);
        if let Some(max) = budget.max.filter(|&max| amount > max) {
            let (limit, excess) = (text::amount(metric, max), text::amount(metric, amount - max));
            verdict.broken.push((format!("{found}, {excess} over the limit of {limit}"), Some(position)));
        }
        let Some(allowed) = budget.max_increase else { continue };
        match references.for_request(request, requests.len() == 1) {
            Ok(base) if (amount as f64 - base as f64) * 100.0 > base as f64 * allowed => {
                let over = if base == 0 { String::new() } else { format!("{} ", text::percent(amount - base, base)) };
                let base = text::amount(metric, base);
                let what = format!("{found}, {over}over the baseline's {base}, where {allowed}% is allowed");
                verdict.broken.push((what, Some(position)));
            }
            Ok(_) => {}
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

pub fn quantity(metric: Metric, amount: u64) -> String {
    let name = if metric == Metric::Peak { "at the peak" } else { text::metric(metric) };
    format!("{} {name}", text::amount(metric, amount))
}

/// The baseline's median for each sort of request, with and without regard to labels.
struct References<'a> {
    medians: FxHashMap<(Mode, &'a str, Option<&'a str>), Result<u64, String>>,
    only: Option<&'a Request>,
}

impl<'a> References<'a> {
    fn new(baseline: &'a [Request], at: usize) -> Self {
        let mut groups: FxHashMap<_, Vec<Result<u64, String>>> = FxHashMap::default();
        for request in baseline {
            let Some(reading) = &request.readings[at] else { continue };
            let amount = reading.as_ref().map(|reading| reading.amount);
            let amount = amount.map_err(|why| format!("in the baseline {}, {why}", request.file));
            for labels in [None, Some(&*request.labels)] {
                groups.entry((request.mode, &*request.sort, labels)).or_default().push(amount.clone());
            }
        }
        let median = |amounts: Vec<Result<u64, String>>| {
            let mut amounts = amounts.into_iter().collect::<Result<Vec<u64>, String>>()?;
            amounts.sort_unstable();
            Ok(amounts[(amounts.len() - 1) / 2])
        };
        let medians = groups.into_iter().map(|(key, amounts)| (key, median(amounts))).collect();
        Self { medians, only: baseline.first().filter(|_| baseline.len() == 1) }
    }

    /// One profile is compared with one baseline whatever their names.
    fn for_request(&self, request: &'a Request, is_alone: bool) -> Result<u64, String> {
        let sort = &*self.only.filter(|_| is_alone).unwrap_or(request).sort;
        let keys = [Some(&*request.labels), None].map(|labels| (request.mode, sort, labels));
        let found = keys.iter().find_map(|key| self.medians.get(key)).cloned();
        found.unwrap_or_else(|| Err(format!("the baseline has no such request in {} mode", request.mode.name())))
    }
}
