//! The comparison function by function, whether or not a difference is real.

use prof_profile::Metric;

use super::family::{Family, Key};
use super::{Change, Comparison};

pub struct Row {
    pub function: Key,
    pub own: Change,
    pub total: Change,
    /// If both sides are traces.
    pub calls: Option<Change>,
}

impl Comparison {
    /// The greatest changes in a function's own cost first, and those within noise last.
    pub fn rows(&self) -> Vec<Row> {
        let [own, total] = [Family::own, Family::total].map(|make| self.details(&self.families(make), |_| true));
        let calls = self.calls();
        let row = |(function, total): (Key, Change)| {
            let calls = calls.as_ref().map(|calls| calls[function as usize]);
            let calls = calls.map(|[before, after]| Change { before, after, noise: 0.0, is_real: true });
            Row { function, own: own.get(&function).copied().unwrap_or_default(), total, calls }
        };
        let mut rows: Vec<Row> = total.into_iter().map(row).collect();
        rows.retain(|row| row.total.before + row.total.after > 0.0);
        let size = |row: &Row| row.own.difference().abs();
        rows.sort_by(|a, b| {
            (b.own.is_real.cmp(&a.own.is_real).then(size(b).total_cmp(&size(a)))).then(a.function.cmp(&b.function))
        });
        rows
    }

    /// Per request, by key.
    fn calls(&self) -> Option<Vec<[f64; 2]>> {
        self.sides.iter().all(|side| side.view.values(Metric::Calls).is_some()).then_some(())?;
        let mut calls = vec![[0.0; 2]; self.pairs.len()];
        for (at, lots) in self.strata()[0].lots.iter().enumerate() {
            let requests: f64 = lots.iter().map(|(_, unit)| unit.requests * unit.weight).sum();
            for (lot, unit) in lots {
                for &(node, count) in &lot.calls {
                    let key = self.functions[at][self.sides[at].view.function_at(node).index()];
                    calls[key as usize][at] += count * unit.weight;
                }
            }
            calls.iter_mut().for_each(|calls| calls[at] /= requests);
        }
        Some(calls)
    }
}
