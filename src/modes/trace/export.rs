//! From a trace's tree to its profile, on whichever thread cuts a batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use prof_profile::{Metric, NodeId};
use prof_recorder::{Recorder, Ticks};
use rustc_hash::FxHashMap;

use super::clock::{self, Calibration};
use crate::modes::call_tree::{Export, Position, ROOT, SharedTree};

/// The meanings of a node's values. Its time is in the clock's units, and its own.
pub const CALLS: usize = 0;
pub const TIME: usize = 1;

/// What the ticker sees of the tracer.
#[derive(Default)]
pub struct Shared {
    /// The top's position.
    pub running: AtomicU64,
    /// A longer gap between two readings of the clock gets a closer look. A tick sets it to 0, in place of an interrupt.
    pub attention: AtomicU64,
}

/// Brings the tree into the profile, which has no other nodes: so node `n` of the tree is node `n - 1` there.
pub struct CallTimes {
    pub tree: SharedTree,
    pub shared: Arc<Shared>,
    export: Export,
    pub waited_ns: FxHashMap<u32, u64>,
    /// Both clocks at the start, and at the end once that has come.
    pub started: (Instant, u64),
    ended: Option<(Instant, u64)>,
}

impl CallTimes {
    pub fn new() -> Option<Self> {
        let (tree, (shared, export, waited_ns)) = (SharedTree::new()?, Default::default());
        Some(Self { tree, shared, export, waited_ns, started: clock::both_clocks(), ended: None })
    }

    /// Gives the position that is running, and asks the tracer to attribute the tick.
    pub fn tick(&self) -> u64 {
        let running = self.shared.running.load(Relaxed);
        self.shared.attention.store(0, Relaxed);
        running
    }

    /// Gives the bytes that it holds.
    pub fn end(&mut self) -> usize {
        self.ended = Some(clock::both_clocks());
        self.tree.get().bytes()
    }

    pub fn move_wait(&mut self, from: u32, to: u32, ns: u64) {
        let Some(waited_ns) = self.waited_ns.get_mut(&from) else { return };
        let moved = ns.min(*waited_ns);
        *waited_ns -= moved;
        *self.waited_ns.entry(to).or_default() += moved;
    }

    /// Hands out some of a node's time, in the clock's units, among nodes that each have a share.
    pub fn share(&mut self, from: u32, (time, units_per_ns): (u64, f64), shares: &[(u32, f64)]) {
        let tree = self.tree.get();
        for &(to, share) in shares {
            let part = (time as f64 * share) as u64;
            tree.node(from).values[TIME].fetch_sub(part, Relaxed);
            tree.node(to).values[TIME].fetch_add(part, Relaxed);
            self.move_wait(from, to, (part as f64 / units_per_ns) as u64);
        }
    }

    pub fn export(&mut self, Recorder { profile, summary, .. }: &mut Recorder, ticks: &Ticks) {
        let tree = self.tree.get();
        let len = self.export.catch_up(&tree, &mut profile.stacks, summary);
        let now = self.ended.unwrap_or_else(clock::both_clocks);
        let ns_per_unit =
            (now.0 - self.started.0).as_nanos() as f64 / now.1.saturating_sub(self.started.1).max(1) as f64;
        let Calibration { timed_call_ps, untimed_call_ps, .. } = Calibration::known();
        let clock_ns = (timed_call_ps - untimed_call_ps) / 2000.0;
        let (mut all_calls, mut untimed_calls) = (0, 0);
        // For each node its time, and its nearest timed ancestor or itself.
        let mut rows: Vec<(u64, u32)> = Vec::with_capacity(len as usize);
        for (id, node) in (ROOT..len).map(|id| (id, tree.node(id))) {
            let calls = node.values[CALLS].load(Relaxed);
            let mut row = ((node.values[TIME].load(Relaxed) as f64 * ns_per_unit) as u64, id);
            if node.is_untimed.load(Relaxed) {
                let untimed = calls.saturating_sub(node.timed_calls.load(Relaxed).into());
                row.1 = rows[node.parent.load(Relaxed) as usize].1;
                if node.ticks.load(Relaxed) < 2 {
                    let call_ns = f64::from(node.call_time.load(Relaxed)) * ns_per_unit - clock_ns;
                    let owner_ns = &mut rows[row.1 as usize].0;
                    let estimate_ns = ((untimed as f64 * call_ns) as u64).min(*owner_ns);
                    *owner_ns -= estimate_ns;
                    row.0 += estimate_ns;
                }
                untimed_calls += untimed;
            }
            all_calls += calls;
            self.export.id(id).inspect(|&id| profile.set(Metric::Calls, id, calls));
            rows.push(row);
        }
        for (id, &(wall_ns, _)) in (0..).map(NodeId).zip(&rows[1..]) {
            profile.set(Metric::Wall, id, wall_ns);
            profile.set(Metric::Cpu, id, wall_ns);
        }
        for (id, &waited_ns) in self.waited_ns.iter().filter_map(|(&id, ns)| Some((self.export.id(id)?, ns))) {
            profile.set(Metric::Cpu, id, profile.get(Metric::Wall, id).saturating_sub(waited_ns));
        }
        // A call that hangs has no time in the tree until it ends. The next export replaces what is added here.
        for (id, tick) in
            ticks.unanswered().filter_map(|tick| Some((self.export.id(Position(tick.position).node())?, tick)))
        {
            profile.add(Metric::Wall, id, tick.weight.wall_ns);
            profile.add(Metric::Cpu, id, tick.weight.cpu_ns);
        }
        let untimed_share = untimed_calls as f64 / all_calls.max(1) as f64;
        summary.call_cost_ps = (timed_call_ps * (1.0 - untimed_share) + untimed_call_ps * untimed_share) as u64;
    }
}
