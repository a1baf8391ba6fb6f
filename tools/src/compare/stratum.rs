//! Like requests on the two sides: those of one endpoint, or those of all at one mix.

use std::collections::BTreeMap;
use std::rc::Rc;

use prof_profile::NodeId;
use rustc_hash::FxHashMap;

use super::family::{Family, Key};
use super::judge::{Change, Cost, Judge, Moments, Quantity, Sample, Unit};
use super::side::{Requests, Side};

const MOST_OF_WHOLE: f64 = 0.9;

pub(super) struct Stratum<'a> {
    /// `None` for all endpoints together.
    pub endpoint: Option<Rc<str>>,
    /// The lots of each side, with their weights.
    pub lots: [Vec<(&'a Requests, Unit)>; 2],
    pub judge: Judge,
    /// Its share of the comparison's risk of a false claim.
    pub risk: f64,
}

/// The lots of each side, by endpoint.
pub(super) type Endpoints<'a> = BTreeMap<Rc<str>, [Vec<&'a Requests>; 2]>;

pub(super) fn by_endpoint(sides: &[Side; 2]) -> Endpoints<'_> {
    let mut endpoints = Endpoints::new();
    for (at, side) in sides.iter().enumerate() {
        side.lots.iter().for_each(|lot| endpoints.entry(Rc::clone(&lot.endpoint)).or_default()[at].push(lot));
    }
    endpoints
}

pub(super) fn requests(lots: &[&Requests]) -> f64 {
    lots.iter().map(|lot| lot.unit.requests).sum()
}

impl<'a> Stratum<'a> {
    /// Each of the `groups` must have requests on both sides. It counts by the harmonic mean of their numbers, as in
    /// Mantel and Haenszel's method, so that both sides have the same mix and no single request weighs much.
    pub fn new(sides: &[Side; 2], groups: &[&[Vec<&'a Requests>; 2]], quantity: Quantity) -> Self {
        let counts = Vec::from_iter(groups.iter().map(|group| group.each_ref().map(|lots| requests(lots))));
        let mut judge =
            Judge { quantity, sides: sides.each_ref().map(|side| Sample::new(side.grain, side.starvation)) };
        let lots = [0, 1].map(|at| {
            let weight = |counts: [f64; 2]| counts[1 - at] / (counts[0] + counts[1]);
            // With one endpoint, or the same mix, every weight is then exactly 1.
            let (greatest, mut weighted) = (counts.iter().copied().map(weight).fold(0.0, f64::max), Vec::new());
            for (group, &counts) in groups.iter().zip(&counts) {
                let weight = weight(counts) / greatest;
                weighted.extend(group[at].iter().map(|&lot| (lot, Unit { weight, ..lot.unit })));
            }
            weighted.iter().for_each(|(_, unit)| judge.sides[at].add(unit));
            weighted
        });
        Self { endpoint: None, lots, judge, risk: 0.0 }
    }

    /// The change in the requests as a whole. `is_sampled` says whether even that rests on samples.
    pub fn whole(&self, is_sampled: bool) -> Change {
        let mut judge = if is_sampled { self.judge } else { self.judge.exact() };
        for (sample, lots) in judge.sides.iter_mut().zip(&self.lots) {
            *sample = Sample::new(sample.grain, sample.starvation);
            lots.iter().for_each(|(lot, unit)| sample.add(&Unit { total: lot.whole, ..*unit }));
        }
        judge.judge(&judge.sides.map(|side| side.total), self.risk)
    }

    /// Each stack of one side with its own cost per request. One that is in several lots comes in as many parts.
    pub fn own_costs(&self, side: usize) -> impl Iterator<Item = (NodeId, f64)> {
        let requests = self.judge.sides[side].requests();
        self.lots[side].iter().flat_map(move |(lot, unit)| {
            lot.costs.iter().map(move |&(node, cost)| (node, cost.amount * unit.weight / requests))
        })
    }

    /// Judges the wanted ones of a family's keys. All of them share the risk by their size, which is Bonferroni's rule
    /// with weights: a thousand small functions then do not hide a change in a large one.
    pub fn changes(
        &self,
        families: &[Family; 2],
        is_wanted: impl Fn(Key) -> bool,
        scratch: &mut [Option<Cost>],
    ) -> FxHashMap<Key, Change> {
        let mut moments: FxHashMap<Key, [Moments; 2]> = FxHashMap::default();
        // By key. Moments take far more room than a size.
        let mut other_sizes: Vec<f64> = Vec::new();
        for (at, lots) in self.lots.iter().enumerate() {
            let requests = self.judge.sides[at].requests();
            for (lot, unit) in lots {
                for (key, cost) in families[at].sum(&lot.costs, scratch) {
                    if is_wanted(key) {
                        moments.entry(key).or_default()[at].add(cost, unit);
                    } else {
                        other_sizes.resize(other_sizes.len().max(key as usize + 1), 0.0);
                        other_sizes[key as usize] += cost.amount * unit.weight / requests;
                    }
                }
            }
        }
        let size =
            |moments: &[Moments; 2]| self.judge.sides[0].mean(&moments[0]) + self.judge.sides[1].mean(&moments[1]);
        // A function that only passes the work on has the cost of its callee, and a test of it is the same test. So is,
        // nearly, that of one which holds most of the request.
        let whole = size(&self.judge.sides.map(|side| side.total));
        let sizes = moments.values().map(size).chain(other_sizes.into_iter().filter(|&size| size != 0.0));
        let mut sizes = Vec::from_iter(sizes.filter(|&size| size < MOST_OF_WHOLE * whole));
        sizes.sort_unstable_by(f64::total_cmp);
        sizes.dedup_by(|later, kept| *later > whole / 20.0 && *later <= *kept * 1.02);
        let all = sizes.iter().sum::<f64>().max(whole);
        moments.iter().map(|(&key, it)| (key, self.judge.judge(it, self.risk * size(it) / all))).collect()
    }
}
