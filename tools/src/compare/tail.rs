//! Telling each endpoint's slow requests from its usual ones.

use prof_profile::rollup::Lot;
use rustc_hash::FxHashMap;

use super::MIN_RUNS;
use crate::view::{View, sum};

/// The faster three quarters of each endpoint's requests, and the slowest twentieth. Where that would be too few to
/// judge, it is up to a fifth. Rolled-up requests come in lots, which go by their mean duration.
pub(super) fn split(view: &View, lots: Vec<Lot>) -> [Vec<Lot>; 2] {
    let names = Vec::from_iter(view.summaries().map(|summary| summary.endpoint()));
    let mut endpoints: FxHashMap<&str, Vec<Lot>> = FxHashMap::default();
    lots.into_iter().for_each(|lot| endpoints.entry(&names[lot.run]).or_default().push(lot));
    let (mut usual, mut slow) = (Vec::new(), Vec::new());
    for mut lots in endpoints.into_values().filter(|lots| lots.len() >= 2) {
        lots.sort_by_key(|lot| std::cmp::Reverse(lot.duration_ns / lot.requests));
        let (all, last) = (sum(lots.iter().map(|lot| lot.requests)), lots.len() - 1);
        let mut slower = 0u64;
        for (at, lot) in lots.into_iter().enumerate() {
            let requests = lot.requests;
            if at < last && (slower < all.div_ceil(20) || at < MIN_RUNS && slower < all / 5) {
                slow.push(lot);
            } else if slower >= all / 4 || at == last {
                usual.push(lot);
            }
            slower = slower.saturating_add(requests);
        }
    }
    [usual, slow]
}
