//! The weights of ticks, in simulated runs.

use prof_profile::NodeId;
use prof_recorder::{Clocks, CpuDebt, Ticks};
use prof_vm::StackCopy;

/// Merges runs that compute for their first fifth and then wait. Gives the share of the true wall time that each phase
/// got, and that of the true CPU time.
fn simulate(periods_ns: &[u64], run_ns: u64) -> [f64; 3] {
    const RUNS: u64 = 60_000;
    let (mut random, mut debt, mut sums) = (fastrand::Rng::with_seed(7), CpuDebt::NONE, [0; 3]);
    let boot_ns = run_ns / 5;
    for _ in 0..RUNS {
        let mut ticks = Ticks::new(periods_ns[random.usize(..periods_ns.len())], debt, random.fork());
        while ticks.due_ns() < run_ns {
            let now_ns = ticks.due_ns();
            ticks.add(Clocks { wall_ns: now_ns, cpu_ns: now_ns.min(boot_ns) }, StackCopy::default(), 0);
            // A wait answers when it ends.
            let (phase, answer_ns) = if now_ns < boot_ns { (0, now_ns) } else { (1, run_ns) };
            for sample in ticks.attribute((answer_ns, true), || answer_ns.min(boot_ns), |_| NodeId(phase)) {
                sums[sample.node as usize] += sample.wall_ns;
                sums[2] += sample.cpu_ns;
            }
        }
        debt = ticks.cpu_debt(boot_ns);
    }
    [(0, boot_ns), (1, run_ns - boot_ns), (2, boot_ns)].map(|(at, truth)| sums[at] as f64 / (truth * RUNS) as f64)
}

#[test]
fn merged_runs_of_any_length_and_of_mixed_periods_add_up_to_the_truth() {
    for periods_ns in [&[10_000_000][..], &[1_000_000, 10_000_000]] {
        for run_ns in [3_000_000, 15_000_000, 25_000_000] {
            let shares = simulate(periods_ns, run_ns);
            // The rarest phase has 3,600 ticks, so chance gives 1.7%.
            assert!(shares.iter().all(|share| (share - 1.0).abs() < 0.05), "{periods_ns:?} {run_ns}: {shares:?}");
        }
    }
}
