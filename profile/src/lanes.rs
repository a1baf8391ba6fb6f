//! When fibers were suspended, and when one kept the others from running.

use rustc_hash::FxHashMap;

/// Past this many suspensions, they are folded by stack.
const MAX_PARKS: usize = 2_000;
/// A folded timeline has at most this many slots, and keeps as many stacks as then fit.
const SLOTS: u64 = 64;
const MAX_TURNS: usize = 1_000;

/// A stretch of time in which a stack was suspended.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Park {
    /// Since the profile began.
    #[prost(uint64, tag = "1")]
    pub start_ns: u64,
    #[prost(uint64, tag = "2")]
    pub end_ns: u64,
    #[prost(uint32, tag = "3")]
    pub node: u32,
    /// Counted from 1 in the order in which they were first seen. 0 where it stands for any number of fibers.
    #[prost(uint32, tag = "4")]
    pub fiber: u32,
    /// The suspended time of all those together.
    #[prost(uint64, tag = "5")]
    pub amount_ns: u64,
}

/// A long stretch of time without a switch, while some fiber was suspended.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Turn {
    #[prost(uint64, tag = "1")]
    pub start_ns: u64,
    #[prost(uint64, tag = "2")]
    pub end_ns: u64,
}

/// Joins the pieces into which batches have cut a suspension. If there are still too many, it folds them.
pub(crate) fn thin_parks(parks: &mut Vec<Park>) {
    parks.sort_by_key(|park| (park.fiber, park.start_ns));
    parks.dedup_by(|later, kept| {
        let goes_on =
            later.fiber != 0 && (later.fiber, later.node, later.start_ns) == (kept.fiber, kept.node, kept.end_ns);
        if goes_on {
            (kept.end_ns, kept.amount_ns) = (later.end_ns, kept.amount_ns.saturating_add(later.amount_ns));
        }
        goes_on
    });
    if parks.len() > MAX_PARKS {
        *parks = fold_parks(parks);
    }
}

/// Sums them by stack and slot of time, in the order of both. Of very many stacks, those with the most time stay.
pub fn fold_parks(parks: &[Park]) -> Vec<Park> {
    // Each slot is made of whole slots of any earlier folding.
    let slot_ns = (parks.iter().map(|park| park.end_ns).max().unwrap_or(0) / SLOTS + 1).next_power_of_two();
    let mut sums: FxHashMap<u32, [u64; SLOTS as usize]> = FxHashMap::default();
    for park in parks.iter().filter(|park| park.start_ns < park.end_ns) {
        let (sums, fibers) = (sums.entry(park.node).or_insert([0; _]), park.fibers());
        for slot in park.start_ns / slot_ns..=(park.end_ns - 1) / slot_ns {
            let overlap_ns = park.end_ns.min((slot + 1).saturating_mul(slot_ns)) - park.start_ns.max(slot * slot_ns);
            sums[slot as usize] = sums[slot as usize].saturating_add((overlap_ns as f64 * fibers).round() as u64);
        }
    }
    let mut stacks = Vec::from_iter(sums);
    stacks.sort_by_cached_key(|(node, sums)| {
        (std::cmp::Reverse(sums.iter().map(|&it| u128::from(it)).sum::<u128>()), *node)
    });
    let folded = stacks.into_iter().take(MAX_PARKS / SLOTS as usize).flat_map(|(node, sums)| {
        (0..).zip(sums).filter(|&(_, amount_ns)| amount_ns > 0).map(move |(slot, amount_ns)| Park {
            start_ns: slot * slot_ns,
            end_ns: (slot + 1).saturating_mul(slot_ns),
            node,
            fiber: 0,
            amount_ns,
        })
    });
    folded.collect()
}

impl Park {
    /// How many fibers were suspended here on average.
    pub fn fibers(&self) -> f64 {
        self.amount_ns as f64 / self.end_ns.saturating_sub(self.start_ns).max(1) as f64
    }
}

/// Keeps the longest, in the order of time.
pub(crate) fn thin_turns(turns: &mut Vec<Turn>) {
    if turns.len() > MAX_TURNS {
        turns.sort_by_key(|turn| std::cmp::Reverse(turn.end_ns.saturating_sub(turn.start_ns)));
        turns.truncate(MAX_TURNS);
        turns.sort_by_key(|turn| turn.start_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn park(fiber: u32, node: u32, start_ns: u64, end_ns: u64) -> Park {
        Park { start_ns, end_ns, node, fiber, amount_ns: end_ns - start_ns }
    }

    #[test]
    fn the_pieces_of_one_suspension_are_joined() {
        let mut parks = vec![park(1, 7, 0, 10), park(2, 7, 10, 15), park(1, 7, 10, 20), park(1, 7, 21, 30)];
        thin_parks(&mut parks);
        assert_eq!(parks, [park(1, 7, 0, 20), park(1, 7, 21, 30), park(2, 7, 10, 15)]);
    }

    #[test]
    fn folding_again_and_again_keeps_the_sum_of_each_stack() {
        let (mut parks, mut expected) = (Vec::new(), [0; 5]);
        for round in 0..20 {
            for fiber in 1..3000u64 {
                let start_ns = round * 400_000_000 + fiber * 7_919 % 300_000 * 1000;
                parks.push(park(fiber as u32, fiber as u32 % 5, start_ns, start_ns + fiber * 30_011));
                expected[fiber as usize % 5] += fiber * 30_011;
            }
            thin_parks(&mut parks);
            assert!(parks.len() <= MAX_PARKS);
        }
        for (node, expected) in (0..).zip(expected) {
            let kept: u64 = parks.iter().filter(|park| park.node == node).map(|park| park.amount_ns).sum();
            assert!(kept.abs_diff(expected) < 1000, "{kept} of {expected}");
        }
    }
}
