//! `max_increase` for a time. One run cannot show whether it was slow by chance, so like runs are judged together.

use std::collections::BTreeMap;

use super::Request;
use super::measure::Reading;
use super::verdict::{Closest, References, Verdict};
use crate::compare::{MIN_RUNS, Timing};
use crate::text;

/// `at` is the budget's position, and `allowed` is in percent.
pub fn judge<'a>(verdict: &mut Verdict, at: usize, allowed: f64, requests: &'a [Request], references: &References<'a>) {
    let mut groups: BTreeMap<_, (usize, &Reading, Vec<Timing>)> = BTreeMap::new();
    let is_alone = requests.iter().all(|request| request.sort == requests[0].sort);
    for (position, request) in requests.iter().enumerate() {
        let Some(Ok(reading @ Reading { timing: Some(timing), .. })) = &request.readings[at] else { continue };
        match references.key_for(request, is_alone) {
            Ok(key) => groups.entry(key).or_insert((position, reading, Vec::new())).2.push(*timing),
            Err(why) => verdict.unjudged.push((why, Some(position))),
        }
    }
    for (key, (request, &Reading { metric, .. }, timings)) in groups {
        let baseline = match references.readings(&key) {
            Ok(readings) => Vec::from_iter(readings.iter().filter_map(|reading| reading.timing)),
            Err(why) => {
                verdict.unjudged.push((why, Some(request)));
                continue;
            }
        };
        let (change, has_enough_runs) = Timing::compare([&baseline, &timings]);
        let [base, mean] = [change.before, change.after].map(|amount| amount.round() as u64);
        let runs = match [timings.len(), baseline.len()] {
            [1, 1] => String::new(),
            [own, base] => format!(" (the means of {own} and {base} profiles)"),
        };
        let found = format!("{} {}", text::amount(metric, mean), text::metric(metric));
        let words = format!("{found}, {}{runs}", super::verdict::against(metric, mean, base, allowed));
        let used = change.after / (change.before.max(1.0) * (1.0 + allowed / 100.0));
        if used <= 1.0 {
            verdict.keep_if_closest(Closest { used, words, request });
        } else if change.is_real {
            verdict.broken.push((words, Some(request)));
        } else if has_enough_runs {
            verdict.keep_if_closest(Closest { used, words: format!("{words}, but that is within noise"), request });
        } else {
            let advice = format!("Record at least {MIN_RUNS} a side, as with `prof run --repeat 8`");
            verdict
                .unjudged
                .push((format!("{words}. Too few runs to tell that from chance. {advice}."), Some(request)));
        }
    }
}
