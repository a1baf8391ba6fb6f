//! A comparison's findings as plain sentences.

use prof_profile::Metric;

use super::outcome::{Endpoint, Named, Outcome, SideFacts};
use super::side::Side;
use super::{Change, Comparison, MIN_RUNS, Quantity};
use crate::text::{self, Unit};

/// A small mean of counts keeps its decimals.
pub fn mean(metric: Metric, amount: f64) -> String {
    match Unit::of(metric) {
        Unit::Count if amount < 100.0 && (amount - amount.round()).abs() > 1e-6 => format!("{amount:.2}"),
        unit => unit.format(amount.round() as u64),
    }
}

impl Change {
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

impl Named {
    /// `src/Repo.php:41`, or nothing if that would add nothing to the name.
    pub fn place(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{}:{line}", text::nearby(file)),
            _ => String::new(),
        }
    }
}

impl Comparison {
    /// `request`, or `run` if both sides are commands.
    fn noun(&self) -> &'static str {
        let mut summaries = self.sides.iter().flat_map(|side| side.view.summaries());
        if summaries.all(|summary| summary.url.is_empty() && !summary.is_rolled_up()) { "run" } else { "request" }
    }

    /// What the columns of the two sides are called.
    pub fn side_names(&self) -> [&'static str; 2] {
        if self.is_tail { ["usual", "slow"] } else { ["before", "after"] }
    }

    /// ` per request`, or nothing if each side has only one.
    pub fn per(&self) -> String {
        let has_several = self.sides.iter().any(|side| side.requests() > 1);
        if has_several { format!(" per {}", self.noun()) } else { String::new() }
    }

    pub(super) fn put_into_words(&self, outcome: &mut Outcome) {
        outcome.sides =
            [0, 1].map(|at| self.facts(&self.sides[at], outcome.endpoints.iter().filter(|it| it.requests[at] > 0)));
        outcome.title = match &outcome.endpoints[..] {
            [only] => format!("{}: {} against {}", only.name, self.sides[1].label, self.sides[0].label),
            _ => format!("{} against {}", self.sides[1].label, self.sides[0].label),
        };
        outcome.verdict = self.verdict(outcome);
        if !self.is_tail {
            outcome.notes = mix(&outcome.endpoints);
        }
        let [before, after] = self.sides.each_ref().map(|side| side.starvation);
        if self.quantity == Quantity::Time && (after - before).abs() > 0.1 {
            let (busier, other) = if after > before { ("after", "before") } else { ("before", "after") };
            outcome
                .notes
                .push(format!("PHP was shorter of CPU {busier} than {other}. That is in the times, but is no change."));
        }
    }

    fn facts<'a>(&self, side: &Side, endpoints: impl Iterator<Item = &'a Endpoint>) -> SideFacts {
        let what = match Vec::from_iter(endpoints)[..] {
            [only] => only.name.clone(),
            ref several => text::plural(several.len(), "endpoint"),
        };
        let title = format!("{} of {what}", text::plural(side.requests() as usize, self.noun()));
        SideFacts { label: side.label.clone(), title, requests: side.requests(), profiles: side.view.runs.len() }
    }

    fn verdict(&self, outcome: &Outcome) -> String {
        let (metric, noun) = (self.metric, self.noun());
        if !outcome.has_enough_runs {
            let advice = match noun {
                _ if self.is_tail => "Select more requests: it takes 15 of one endpoint.".to_owned(),
                "run" => format!("Record at least {MIN_RUNS} a side, as with `prof run --repeat 8`."),
                _ => format!("Record at least {MIN_RUNS} like requests a side."),
            };
            return format!("Too few {noun}s to tell a change in time from chance. {advice}");
        }
        let Some(first) = outcome.changes.first() else {
            return match self.is_tail {
                true => "Nothing in the slow requests stands out from the noise.".to_owned(),
                false => "No change stands out from the noise.".to_owned(),
            };
        };
        let (change, name) = (first.change(), text::nearby(&first.name));
        let endpoint = match &first.endpoint {
            _ if !first.is_function => String::new(),
            Some(endpoint) if noun == "request" || outcome.endpoints.len() > 1 => format!(" in {endpoint}"),
            None if outcome.endpoints.len() > 1 && noun == "request" => " over all endpoints".to_owned(),
            _ => String::new(),
        };
        let what = match (self.is_tail, self.quantity, change.difference() > 0.0) {
            (true, ..) => format!(
                "{name} takes {} in the slow {noun}s{}, and usually {}.",
                mean(metric, change.after),
                endpoint.replacen(" in ", " of ", 1),
                mean(metric, change.before)
            ),
            (_, quantity, is_more) => {
                let how = match quantity {
                    Quantity::Count => {
                        format!("has {} {}", ["less", "more"][usize::from(is_more)], text::metric(metric))
                            .replace("less calls", "fewer calls")
                    }
                    _ => ["got faster", "got slower"][usize::from(is_more)].to_owned(),
                };
                format!("{name} {how}{endpoint}: {}{} ({}).", change.both(metric), self.per(), change.relative())
            }
        };
        let place = Some(first.place()).filter(|place| !place.is_empty()).map(|place| format!(" at {place}"));
        match (&first.through, place) {
            _ if !first.is_function => format!("{what} No one function explains it."),
            (Some(callee), place) => format!(
                "{what} The difference is in {}, called{}.",
                text::nearby(callee),
                place.filter(|_| change.difference() > 0.0).unwrap_or_else(|| " from it".into())
            ),
            (None, Some(place)) => format!("{what} The difference is in its own code,{place}."),
            (None, None) => what,
        }
    }
}

/// Sentences on how the endpoints and their shares differ between the sides.
fn mix(endpoints: &[Endpoint]) -> Vec<String> {
    let is_shared = |endpoint: &&Endpoint| endpoint.requests.iter().all(|&requests| requests > 0);
    if !endpoints.iter().any(|endpoint| is_shared(&endpoint)) {
        return vec!["The sides have no endpoint in common, so all of one is set against all of the other.".to_owned()];
    }
    let all = [0, 1].map(|at| endpoints.iter().map(|endpoint| endpoint.requests[at]).sum::<u64>());
    let shift = |endpoint: &Endpoint| {
        let [before, after] = [0, 1].map(|at| endpoint.requests[at] as f64 / all[at] as f64);
        let pooled = (before + after) / 2.0;
        let error = (pooled * (1.0 - pooled) * (1.0 / all[0] as f64 + 1.0 / all[1] as f64)).sqrt();
        Some((after - before).abs()).filter(|&shift| shift >= 0.05 && shift >= 2.0 * error)
    };
    let mut notes = Vec::new();
    // Of two endpoints, one falls as much as the other rises, and the one that rises says more.
    let rank = |it: &Endpoint| {
        Some((shift(it)? * 1e6) as u64 * 2 + u64::from(it.requests[1] * all[0] > it.requests[0] * all[1]))
    };
    if let Some(endpoint) = endpoints.iter().filter(|it| shift(it).is_some()).max_by_key(|it| rank(it)) {
        let [before, after] = [0, 1].map(|at| text::percent(endpoint.requests[at], all[at]));
        notes.push(format!(
            "The mix of endpoints has changed: {} went from {before} to {after} of the requests. Both sides are \
             counted at one mix.",
            endpoint.name
        ));
    }
    for (at, side) in ["before", "after"].into_iter().enumerate() {
        let mut alone = Vec::from_iter(endpoints.iter().filter(|endpoint| endpoint.requests[1 - at] == 0));
        alone.sort_by_key(|endpoint| std::cmp::Reverse(endpoint.requests[at]));
        let Some(first) = alone.first() else { continue };
        let more =
            if alone.len() > 1 { format!(" and {} more", text::count(alone.len() as u64 - 1)) } else { String::new() };
        notes.push(format!("Not compared, as they ran only {side}: {}{more}.", first.name));
    }
    notes
}
