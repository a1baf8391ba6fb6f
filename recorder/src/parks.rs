//! The time for which fibers are suspended, and which suspensions are worth a walk of their stack.

use prof_profile::{Metric, NodeId, Park, ProfileBuilder};
use rustc_hash::FxHashMap;

/// The suspended fibers whose stacks a profile knows, each with the time up to which it has been counted.
#[derive(Default)]
pub struct Parks(FxHashMap<u32, (NodeId, u64)>);

impl Parks {
    pub fn open(&mut self, fiber: u32, node: NodeId, since_ns: u64) {
        self.0.insert(fiber, (node, since_ns));
    }

    pub fn is_open(&self, fiber: u32) -> bool {
        self.0.contains_key(&fiber)
    }

    /// Counts a suspension up to its end, `scale` times. Says whether it was open.
    pub fn close(&mut self, fiber: u32, now_ns: u64, scale: f64, profile: &mut ProfileBuilder) -> bool {
        self.0.remove(&fiber).map(|(node, since_ns)| count(fiber, node, (since_ns, now_ns), scale, profile)).is_some()
    }

    /// Counts all that are open up to now.
    pub fn count_open(&mut self, now_ns: u64, profile: &mut ProfileBuilder) {
        for (&fiber, (node, since_ns)) in &mut self.0 {
            count(fiber, *node, (std::mem::replace(since_ns, now_ns), now_ns), 1.0, profile);
        }
        profile.timeline.thin_lanes();
    }
}

fn count(fiber: u32, node: NodeId, (start_ns, end_ns): (u64, u64), scale: f64, profile: &mut ProfileBuilder) {
    /// Between two batches, the timeline is thinned whenever it has this many.
    const MAX_UNTHINNED: usize = 1 << 15;
    let amount_ns = (end_ns.saturating_sub(start_ns) as f64 * scale) as u64;
    if amount_ns > 0 {
        profile.add(Metric::Suspended, node, amount_ns);
        let fiber = if scale > 1.0 { 0 } else { fiber };
        profile.timeline.parks.push(Park { start_ns, end_ns, node: node.0, fiber, amount_ns });
        (profile.timeline.parks.len() >= MAX_UNTHINNED).then(|| profile.timeline.thin_lanes());
    }
}

/// Bounds the cost of walking the stacks of suspended fibers.
///
/// While its tokens last, each is walked as it is suspended, and timed by the clock. Otherwise that is decided when it
/// is resumed: one that has lasted for the threshold is walked, and a shorter one by a chance in proportion to its time,
/// and then counts as the whole threshold. That has no bias, and cannot miss a long wait among millions of short ones.
pub struct ParkBudget {
    tokens: f64,
    pub threshold_ns: u64,
    /// The late walks since the threshold was last set, and when that was.
    walks: u32,
    set_at_ns: u64,
    random: fastrand::Rng,
}

impl ParkBudget {
    const CAPACITY: f64 = 16_384.0;
    /// How many walks of each sort a second may have in the long run.
    const RATE: f64 = 3_000.0;
    /// The threshold is set anew after this many walks, or the time that they should take.
    const WINDOW: u32 = 48;

    pub fn new(random: fastrand::Rng) -> Self {
        Self { tokens: Self::CAPACITY, threshold_ns: 1_000, walks: 0, set_at_ns: 0, random }
    }

    pub fn refill(&mut self, passed_ns: u64) {
        self.tokens = (self.tokens + passed_ns as f64 * 1e-9 * Self::RATE).min(Self::CAPACITY);
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.tokens < 1.0
    }

    /// Whether to walk a fiber that is being suspended.
    #[inline]
    pub fn take_token(&mut self) -> bool {
        let has_one = !self.is_spent();
        self.tokens -= f64::from(u8::from(has_one));
        has_one
    }

    /// For a walk of a fiber that has been suspended for the threshold, and still is.
    pub fn count_walk(&mut self) {
        self.walks = self.walks.saturating_add(1);
    }

    /// For a suspension that had no token, and has lasted this long: how many times it counts, if it is to be walked.
    #[inline]
    pub fn choose(&mut self, duration_ns: u64, now_ns: u64) -> Option<f64> {
        if duration_ns == 0 {
            return None;
        }
        let allowed = now_ns.saturating_sub(self.set_at_ns) as f64 * (1e-9 * Self::RATE);
        if self.walks >= Self::WINDOW || allowed >= Self::WINDOW.into() {
            // Without any time, as at the end of a profile, the walks say only that there are many.
            let factor =
                (f64::from(self.walks) / allowed.max(1e-9)).clamp(0.25, if allowed > 0.0 { 4.0 } else { 1.25 });
            self.threshold_ns = ((self.threshold_ns as f64 * factor) as u64).max(1_000);
            (self.walks, self.set_at_ns) = (0, now_ns);
        }
        (self.random.u64(..self.threshold_ns) < duration_ns).then(|| {
            self.count_walk();
            (self.threshold_ns as f64 / duration_ns as f64).max(1.0)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_suspensions_a_second_get_few_walks_and_keep_their_sums() {
        for seed in 0..5 {
            let mut budget = ParkBudget::new(fastrand::Rng::with_seed(seed));
            let (mut walks, mut true_ns, mut found_ns) = (0, [0.0; 3], [0.0; 3]);
            for step in 1..=2_000_000u64 {
                let sort = if step % 500_000 == 0 { 2 } else { step as usize % 2 };
                let duration_ns = [2_000, 6_000, 400_000_000][sort];
                true_ns[sort] += duration_ns as f64;
                if let Some(scale) = budget.choose(duration_ns, step * 1000) {
                    walks += 1;
                    found_ns[sort] += duration_ns as f64 * scale;
                }
            }
            assert!(walks < 8_000, "{walks}");
            assert_eq!(found_ns[2], true_ns[2]);
            // The rarer sort rests on about 1,500 walks.
            assert!((0..2).all(|sort| (found_ns[sort] / true_ns[sort] - 1.0).abs() < 0.1), "{found_ns:?} {true_ns:?}");
        }
    }
}
