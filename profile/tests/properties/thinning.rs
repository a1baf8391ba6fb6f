//! A long timeline gets coarser, and stays true.

use prof_profile::{MemoryPoint, Sample, Snapshot, Timeline};
use proptest::prelude::*;

/// Rising times whose gaps lie between nothing and `2^gap_bits`.
fn times(rng: &mut fastrand::Rng, count: usize, gap_bits: u32) -> Vec<u64> {
    let mut now = 0;
    let mut next = || {
        now += rng.u64(0..=1 << gap_bits);
        now
    };
    (0..count).map(|_| next()).collect()
}

fn sums(samples: &[Sample]) -> (u64, u64) {
    samples.iter().fold((0, 0), |(wall, cpu), sample| (wall + sample.wall_ns, cpu + sample.cpu_ns))
}

proptest! {
    #![proptest_config(crate::cases(20))]

    #[test]
    fn samples_keep_their_sums_order_and_end(seed: u64, count in 1..60_000usize, gap_bits in 0..40u32) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut timeline = Timeline::default();
        let mut all = Vec::new();
        for time_ns in times(&mut rng, count, gap_bits) {
            all.push(Sample { time_ns, node: rng.u32(0..3), wall_ns: rng.u64(0..1 << 30), cpu_ns: rng.u64(0..4) });
            timeline.push_sample(all[all.len() - 1]);
            if rng.u32(0..10_000) == 0 {
                timeline.thin();
            }
        }
        timeline.thin();
        prop_assert!(timeline.samples.len() <= 20_000);
        prop_assert_eq!(sums(&timeline.samples), sums(&all));
        prop_assert!(timeline.samples.is_sorted_by_key(|sample| sample.time_ns));
        prop_assert_eq!(timeline.samples.last().unwrap().time_ns, all[count - 1].time_ns);
    }

    #[test]
    fn thinning_favours_no_stack(seed: u64, light_per_heavy in 1..10u32) {
        // One heavy sample, then light ones that together weigh three times as much, over and over.
        let mut rng = fastrand::Rng::with_seed(seed);
        let samples = (0..).zip(times(&mut rng, 100_000, 20)).map(|(at, time_ns)| {
            let (node, weight) = if at % (light_per_heavy + 1) == 0 { (0, light_per_heavy) } else { (1, 3) };
            Sample { time_ns, node, wall_ns: u64::from(weight) * 1000, cpu_ns: 0 }
        });
        let mut timeline = Timeline { samples: samples.collect(), ..Timeline::default() };
        timeline.thin();
        let heavy: Vec<_> = timeline.samples.iter().copied().filter(|sample| sample.node == 0).collect();
        let share = sums(&heavy).0 as f64 / sums(&timeline.samples).0 as f64;
        // 10,000 draws have a standard deviation of half a point.
        prop_assert!((share - 0.25).abs() < 0.025, "expected 0.25, got {share:.3}");
    }

    #[test]
    fn memory_keeps_its_peak_and_its_last_snapshot(seed: u64, count in 1..10_000usize, gap_bits in 0..40u32) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let times = times(&mut rng, count, gap_bits);
        let snapshot = |(&time_ns, bytes)| Snapshot { time_ns, nodes: vec![0], bytes: vec![bytes] };
        let whole = Timeline {
            memory: times.iter().map(|&time_ns| MemoryPoint { time_ns, bytes: rng.u64(..) }).collect(),
            live: times.iter().zip(0..).map(snapshot).collect(),
            ..Timeline::default()
        };
        let mut thinned = whole.clone();
        thinned.thin();
        let peak = |timeline: &Timeline| timeline.memory.iter().copied().max_by_key(|point| point.bytes);
        prop_assert!(thinned.memory.len() <= 2_000 && thinned.live.len() <= 32);
        prop_assert_eq!(peak(&thinned), peak(&whole));
        prop_assert_eq!(thinned.live.last(), whole.live.last());
    }
}
