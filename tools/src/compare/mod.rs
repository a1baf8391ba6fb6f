//! Comparing two sets of requests: what has really changed, and in which function of the user's.
//!
//! Like `analysis`, it decides and does not present. `side` reads the requests, `stratum` groups like ones, `family`
//! sums their stacks, `judge` tells changes from noise, and `causes` picks the functions to name.

mod causes;
mod estimate;
mod family;
mod graph;
mod judge;
mod matching;
mod outcome;
mod rows;
mod side;
mod stratum;
mod tail;
mod timing;
mod words;

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use prof_profile::{FunctionId, Metric};
use rustc_hash::FxHashMap;

pub use judge::{Change, MIN_RUNS};
pub use outcome::Outcome;
pub use rows::Row;
pub use side::Input;
pub use timing::Timing;
pub use words::mean;

use crate::select::Source;
use crate::text;
use crate::view::{Shape, View};
use family::{Family, Key};
use judge::{Cost, Quantity, RISK};
use side::{Merged, Side};
use stratum::Stratum;

/// A function's id on each side that has it.
type Pair = [Option<FunctionId>; 2];

pub struct Comparison {
    pub metric: Metric,
    pub outcome: Outcome,
    quantity: Quantity,
    /// Before and after, as in every array of two here.
    sides: [Side; 2],
    /// Every function of either side. Its position here is its [`Key`].
    pairs: Vec<Pair>,
    /// For each side, the key of each of its functions.
    functions: [Vec<Key>; 2],
    is_tail: bool,
    is_focused: bool,
}

impl Comparison {
    /// Compares the requests of `inputs[1]` with those of `inputs[0]`.
    pub fn of_sides([before, after]: [Input; 2], shape: &Shape, metric: Option<Metric>) -> Result<Self> {
        let mut merged = [Merged::read(before, shape)?, Merged::read(after, shape)?];
        let metric = metric_for(&merged, metric)?;
        side::filter(&mut merged, &shape.filters)?;
        let mut warnings = Vec::new();
        for (name, side) in ["before", "after"].into_iter().zip(&merged) {
            warnings.extend(side.warnings().map(|warning| format!("{name}: {warning}")));
        }
        if merged[0].view.mode() != merged[1].view.mode() {
            warnings
                .push("The two sides were recorded in different modes, which slow PHP down differently.".to_owned());
        }
        let [before, after] = merged.each_ref().map(|side| &side.view);
        let scripts = [before, after].map(|view| view.summaries().next().map_or(&[][..], |summary| &summary.script));
        let pairs = matching::pairs(&before.stacks, &after.stacks, scripts);
        let sides = merged.map(|it| Side::new(it.label, Rc::new(it.view), it.lots, metric, is_focused(shape)));
        Ok(Self::new(sides, pairs, metric, false, shape, warnings))
    }

    /// Compares the slowest requests of each endpoint with its usual ones.
    pub fn of_tail(sources: Vec<Source>, shape: &Shape, metric: Option<Metric>) -> Result<Self> {
        let mut merged = [Merged::read(Input { label: "the selected profiles".into(), sources }, shape)?];
        let metric = metric_for(&merged, metric)?;
        side::filter(&mut merged, &shape.filters)?;
        let warnings = merged[0].warnings().collect();
        let [Merged { view, lots, .. }] = merged;
        let [usual, slow] = tail::split(&view, lots);
        if slow.is_empty() {
            bail!("no endpoint has two requests to compare. Select more of them.");
        }
        let (pairs, view) = (view.function_ids().map(|id| [Some(id); 2]).collect(), Rc::new(view));
        let side =
            |(label, lots): (&str, _)| Side::new(label.into(), Rc::clone(&view), lots, metric, is_focused(shape));
        Ok(Self::new([("usual", usual), ("slowest 5%", slow)].map(side), pairs, metric, true, shape, warnings))
    }

    fn new(
        sides: [Side; 2],
        pairs: Vec<Pair>,
        metric: Metric,
        is_tail: bool,
        shape: &Shape,
        warnings: Vec<String>,
    ) -> Self {
        let functions = [0, 1].map(|at| {
            let mut keys = vec![0; sides[at].view.stacks.functions().len()];
            for (pair, key) in pairs.iter().zip(0..) {
                pair[at].into_iter().for_each(|id| keys[id.index()] = key);
            }
            keys
        });
        let quantity = match text::Unit::of(metric) {
            text::Unit::Nanoseconds if is_tail => Quantity::InterleavedTime,
            text::Unit::Nanoseconds => Quantity::Time,
            _ => Quantity::Count,
        };
        let (outcome, is_focused) = (Outcome::default(), is_focused(shape));
        let mut comparison = Self { metric, outcome, quantity, sides, pairs, functions, is_tail, is_focused };
        comparison.outcome = Outcome { warnings, ..comparison.decide() };
        comparison
    }

    /// First all like requests together and then, if there are several endpoints, each of those. Half of the risk goes
    /// to the first, and the others share the rest.
    fn strata(&self) -> Vec<Stratum<'_>> {
        let mut shared = stratum::by_endpoint(&self.sides);
        shared.retain(|_, lots| lots.iter().all(|lots| !lots.is_empty()));
        let everything = self.sides.each_ref().map(|side| Vec::from_iter(&side.lots));
        let groups = if shared.is_empty() { vec![&everything] } else { shared.values().collect() };
        let mut all = Stratum::new(&self.sides, &groups, self.quantity);
        if shared.len() <= 1 {
            (all.endpoint, all.risk) = (shared.into_keys().next(), RISK);
            return vec![all];
        }
        all.risk = RISK / 2.0;
        let cost =
            |lots: &[Vec<&side::Requests>; 2]| lots.iter().flatten().map(|lot| lot.unit.total.amount).sum::<f64>();
        let all_cost = shared.values().map(cost).sum::<f64>().max(f64::MIN_POSITIVE);
        let of_endpoint = |(name, lots): (&Rc<str>, _)| Stratum {
            endpoint: Some(Rc::clone(name)),
            risk: RISK / 4.0 * (cost(lots) / all_cost + 1.0 / shared.len() as f64),
            ..Stratum::new(&self.sides, &[lots], self.quantity)
        };
        std::iter::once(all).chain(shared.iter().map(of_endpoint)).collect()
    }

    fn scratch(&self) -> Vec<Option<Cost>> {
        vec![None; self.sides.iter().map(|side| side.blamed.len()).max().unwrap_or(0)]
    }

    /// The change of each wanted key over all endpoints. It is real only if the comparison names a change, so that more
    /// detail adds no risk of a false claim.
    fn details(&self, families: &[Family; 2], is_wanted: impl Fn(Key) -> bool) -> FxHashMap<Key, Change> {
        let (strata, mut scratch) = (self.strata(), self.scratch());
        let mut changes = strata[0].changes(families, &is_wanted, &mut scratch);
        if self.outcome.changes.is_empty() && self.quantity != Quantity::Count {
            changes.values_mut().for_each(|change| change.is_real = false);
        }
        let has_changed = |it: &&Stratum| {
            self.outcome.changes.iter().any(|named| named.endpoint.as_deref() == it.endpoint.as_deref())
        };
        for stratum in strata[1..].iter().filter(has_changed) {
            for (key, own) in
                stratum.changes(families, &is_wanted, &mut scratch).into_iter().filter(|(_, own)| own.is_real)
            {
                changes.entry(key).and_modify(|all| all.is_real |= all.difference() * own.difference() > 0.0);
            }
        }
        changes
    }

    fn families(&self, make: fn(&Side, &[Key]) -> Family) -> [Family; 2] {
        [0, 1].map(|at| make(&self.sides[at], &self.functions[at]))
    }

    /// The function as it is now or, if it has gone, as it was.
    pub fn latest(&self, key: Key) -> (&View, FunctionId) {
        let pair = self.pairs[key as usize];
        let side = usize::from(pair[1].is_some());
        (&self.sides[side].view, pair[side].expect("a pair has a function on one side at least"))
    }
}

fn is_focused(shape: &Shape) -> bool {
    !shape.filters.focus.is_empty()
}

/// The chosen metric, or else the one that suits the last side. Fails if a side lacks it, or none has any of it.
fn metric_for(sides: &[Merged], choice: Option<Metric>) -> Result<Metric> {
    let last = &sides[sides.len() - 1].view;
    let metric = choice.unwrap_or_else(|| last.default_metric());
    for side in sides {
        side.view.measure(Some(metric)).with_context(|| side.label.clone())?;
    }
    match last.why_empty(metric).filter(|_| sides.iter().all(|side| side.view.total(metric) == 0)) {
        Some(why) => bail!("nothing to compare: {why}."),
        None => Ok(metric),
    }
}
