//! What a comparison finds.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::causes::Search;
use super::family::{Family, Key};
use super::stratum::{self, Stratum};
use super::{Change, Comparison, Quantity};
use crate::text::Unit;

/// A function that has changed in more endpoints is named once, for all.
const MAX_ENDPOINTS_NAMED: usize = 3;

/// Amounts are per request. Those of several endpoints are at one mix of them, the same for both sides.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub title: String,
    pub metric: &'static str,
    pub unit: &'static str,
    pub sides: [SideFacts; 2],
    pub total: Change,
    /// Without enough runs, no change is claimed.
    pub has_enough_runs: bool,
    /// One or two sentences on what matters most.
    pub verdict: String,
    /// Only the real ones. The user's functions come first, and then those that cost most over all requests.
    pub changes: Vec<Named>,
    /// Those of either side, the greatest change over all requests first.
    pub endpoints: Vec<Endpoint>,
    /// Sentences on how the sides differ apart from their cost, as in their mix of endpoints.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct SideFacts {
    pub label: String,
    /// `200 requests of GET /shop`.
    pub title: String,
    pub requests: u64,
    pub profiles: usize,
}

/// A function with all that it causes, or else an endpoint whose change no function explains.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Named {
    pub name: String,
    pub is_function: bool,
    /// `None` for all endpoints together.
    pub endpoint: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The function that it calls there, if most of the change lies in that.
    pub through: Option<String>,
    pub before: f64,
    pub after: f64,
    #[serde(skip)]
    is_users: bool,
    /// The size of the change, summed over the requests.
    #[serde(skip)]
    impact: f64,
}

#[derive(Serialize)]
pub struct Endpoint {
    pub name: String,
    pub requests: [u64; 2],
    /// `None` on a side that has no such request.
    pub before: Option<f64>,
    pub after: Option<f64>,
    pub real: bool,
}

impl Named {
    pub fn change(&self) -> Change {
        Change { before: self.before, after: self.after, noise: 0.0, is_real: true }
    }

    fn of_whole(stratum: &Stratum, change: Change) -> Self {
        let endpoint = stratum.endpoint.as_deref().map(str::to_owned);
        Self {
            name: endpoint.clone().unwrap_or_else(|| "all".to_owned()),
            is_function: false,
            endpoint,
            file: None,
            line: None,
            through: None,
            before: change.before,
            after: change.after,
            is_users: false,
            impact: change.difference().abs() * stratum.lots[1].iter().map(|(_, unit)| unit.requests).sum::<f64>(),
        }
    }
}

impl Comparison {
    pub(super) fn decide(&self) -> Outcome {
        let strata = self.strata();
        let named = self.name_functions(&strata);
        let is_sampled = self.is_focused || self.quantity == Quantity::Count;
        let mut wholes: Vec<Change> = strata.iter().map(|stratum| stratum.whole(is_sampled)).collect();
        for (whole, named) in wholes.iter_mut().zip(&named) {
            // Functions that have really changed vouch for the whole, if they make up most of its difference.
            let explained: f64 = named.iter().map(|named| named.after - named.before).sum();
            whole.is_real |= (0.5..2.0).contains(&(explained / whole.difference()));
        }
        let mut changes: Vec<Named> = named.into_iter().flatten().collect();
        // All endpoints together come last, and are named only if nothing else is.
        for (stratum, &whole) in strata.iter().zip(&wholes).rev().filter(|(_, whole)| whole.is_real) {
            let covers =
                |it: &Named| it.endpoint.as_deref().zip(stratum.endpoint.as_deref()).is_none_or(|(a, b)| a == b);
            if !changes.iter().any(covers) {
                changes.push(Named::of_whole(stratum, whole));
            }
        }
        changes.sort_by(|a, b| b.is_users.cmp(&a.is_users).then(b.impact.total_cmp(&a.impact)));
        let mut outcome = Outcome {
            metric: self.metric.name(),
            unit: Unit::of(self.metric).name(),
            total: wholes[0],
            has_enough_runs: strata[0].judge.has_enough_runs(),
            changes,
            endpoints: self.endpoints(&strata, &wholes),
            ..Outcome::default()
        };
        self.put_into_words(&mut outcome);
        outcome
    }

    /// The functions to name in each stratum.
    fn name_functions(&self, strata: &[Stratum]) -> Vec<Vec<Named>> {
        let (families, mut scratch) = (self.families(Family::causes), self.scratch());
        let mut name = |stratum: &Stratum, known: &[Key]| -> Vec<(Key, Named)> {
            let mut changed = Vec::new();
            if stratum.judge.has_enough_runs() {
                changed.extend(
                    stratum.changes(&families, |_| true, &mut scratch).into_iter().filter(|(_, it)| it.is_real),
                );
            }
            if changed.is_empty() {
                return Vec::new();
            }
            let mut search = Search::new(stratum, &families, known);
            let found = search.name(changed);
            found.into_iter().map(|(key, change)| (key, self.describe(stratum, &search, key, change))).collect()
        };
        let mut of_endpoints: Vec<_> = strata[1..].iter().map(|stratum| name(stratum, &[])).collect();
        let mut counts: FxHashMap<Key, usize> = FxHashMap::default();
        of_endpoints.iter().flatten().for_each(|&(key, _)| *counts.entry(key).or_default() += 1);
        counts.retain(|_, &mut count| count <= MAX_ENDPOINTS_NAMED);
        let of_all = name(&strata[0], &Vec::from_iter(counts.into_keys()));
        for named in &mut of_endpoints {
            named.retain(|(key, _)| of_all.iter().all(|(common, _)| common != key));
        }
        let all = std::iter::once(of_all).chain(of_endpoints);
        all.map(|named| named.into_iter().map(|(_, named)| named).collect()).collect()
    }

    fn describe(&self, stratum: &Stratum, search: &Search, key: Key, change: Change) -> Named {
        let site = search.site(&self.sides, &self.functions, key, change);
        let (view, id) = self.latest(key);
        // A line of the earlier side may hold something else by now.
        let is_current = site.side == 1 || self.is_tail || self.pairs[key as usize][1].is_none();
        let line = crate::analysis::Place { function: id, line: if is_current { site.line } else { 0 } };
        Named {
            name: view.name(id).to_owned(),
            is_function: true,
            file: view.path(id),
            line: line.known_line(view),
            through: site.callee.map(|callee| self.latest(callee)).map(|(view, id)| view.name(id).to_owned()),
            is_users: site.is_users,
            ..Named::of_whole(stratum, change)
        }
    }

    fn endpoints(&self, strata: &[Stratum], wholes: &[Change]) -> Vec<Endpoint> {
        let real: FxHashMap<_, _> =
            strata.iter().zip(wholes).map(|(it, whole)| (it.endpoint.as_deref(), whole.is_real)).collect();
        let mut endpoints = Vec::from_iter(stratum::by_endpoint(&self.sides).into_iter().map(|(name, lots)| {
            let requests = lots.each_ref().map(|lots| stratum::requests(lots));
            let sum = |at: usize| lots[at].iter().map(|lot| lot.whole.amount).sum::<f64>();
            let [before, after] = [0, 1].map(|at| (requests[at] > 0.0).then(|| sum(at) / requests[at]));
            let real = real.get(&Some(&*name)).is_some_and(|&real| real);
            Endpoint { name: name.to_string(), requests: requests.map(|count| count as u64), before, after, real }
        }));
        let impact =
            |it: &Endpoint| it.before.zip(it.after).map_or(-1.0, |(a, b)| (b - a).abs() * it.requests[1] as f64);
        endpoints.sort_by(|a, b| b.real.cmp(&a.real).then(impact(b).total_cmp(&impact(a))));
        endpoints
    }
}
