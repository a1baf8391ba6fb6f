//! From a trace's tree to its profile, on whichever thread cuts a batch.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use prof_profile::{Metric, NodeId};
use rustc_hash::FxHashMap;

use super::tracer::Shared;
use super::{CALLS, TIME};
use crate::clock::{self, Calibration};
use crate::hooks::cursor::Position;
use crate::hooks::tree::{Export, ROOT, Tree};
use crate::record::{Record, Ticks};

/// Brings the tree into the record, which has no other nodes: so node `n` of the tree is node `n - 1` there.
pub struct Harvest {
    pub(in crate::hooks) tree: Arc<Tree>,
    pub(super) shared: Arc<Shared>,
    export: Export,
    pub(super) waited_ns: FxHashMap<u32, u64>,
    /// Both clocks at the start, and at the end once that has come.
    pub(super) started: (Instant, u64),
    ended: Option<(Instant, u64)>,
}

impl Harvest {
    pub fn new() -> Option<Self> {
        let (tree, (shared, export, waited_ns)) = (Arc::new(Tree::new()?), Default::default());
        Some(Self { tree, shared, export, waited_ns, started: clock::both_clocks(), ended: None })
    }

    /// Gives the position that is running, and asks the tracer to settle the tick.
    pub fn tick(&self) -> u64 {
        let running = self.shared.running.load(Relaxed);
        self.shared.attention.store(0, Relaxed);
        running
    }

    /// Gives the bytes that it holds.
    pub fn close(&mut self) -> usize {
        self.ended = Some(clock::both_clocks());
        self.tree.bytes()
    }

    pub(super) fn move_wait(&mut self, from: u32, to: u32, ns: u64) {
        let Some(waited_ns) = self.waited_ns.get_mut(&from) else { return };
        let moved = ns.min(*waited_ns);
        *waited_ns -= moved;
        *self.waited_ns.entry(to).or_default() += moved;
    }

    pub fn reap(&mut self, Record { recorder, summary, .. }: &mut Record, ticks: &Ticks) {
        let len = self.export.catch_up(&self.tree, &mut recorder.stacks, summary);
        let now = self.ended.unwrap_or_else(clock::both_clocks);
        let ns_per_unit =
            (now.0 - self.started.0).as_nanos() as f64 / now.1.saturating_sub(self.started.1).max(1) as f64;
        let Calibration { timed_call_ps, untimed_call_ps, .. } = Calibration::known();
        let clock_ns = (timed_call_ps - untimed_call_ps) / 2000.0;
        let (mut all_calls, mut untimed_calls) = (0, 0);
        // For each node its time, and its nearest timed ancestor or itself.
        let mut rows: Vec<(u64, u32)> = Vec::with_capacity(len as usize);
        for (id, node) in (ROOT..len).map(|id| (id, self.tree.node(id))) {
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
            self.export.id(id).inspect(|&id| recorder.set(Metric::Calls, id, calls));
            rows.push(row);
        }
        for (id, &(wall_ns, _)) in (0..).map(NodeId).zip(&rows[1..]) {
            recorder.set(Metric::Wall, id, wall_ns);
            recorder.set(Metric::Cpu, id, wall_ns);
        }
        for (id, &waited_ns) in self.waited_ns.iter().filter_map(|(&id, ns)| Some((self.export.id(id)?, ns))) {
            recorder.set(Metric::Cpu, id, recorder.get(Metric::Wall, id).saturating_sub(waited_ns));
        }
        // A call that hangs has no time in the tree until it ends. The next harvest replaces what is added here.
        for (id, tick) in
            ticks.unanswered().filter_map(|tick| Some((self.export.id(Position(tick.position).node())?, tick)))
        {
            recorder.add(Metric::Wall, id, tick.weight.wall_ns);
            recorder.add(Metric::Cpu, id, tick.weight.cpu_ns);
        }
        let untimed_share = untimed_calls as f64 / all_calls.max(1) as f64;
        summary.call_cost_ps = (timed_call_ps * (1.0 - untimed_share) + untimed_call_ps * untimed_share) as u64;
    }
}
