//! A snapshot of the heap: who holds the memory. It is taken on PHP's thread, which stands still meanwhile.

mod names;
mod origins;
mod room;

use std::time::{Duration, Instant};

use prof_heap::{Label, Limit, Limits, Tree};
use prof_profile::heap::{self, HeapFacts};
use prof_profile::{Function, Metric, NodeId};
use prof_recorder::Recorder;
use prof_zend::graph::{self, Labels, Obstacle, PausedTimer};

pub use origins::Origins;

/// At about 20 bytes a node, this keeps a file well under 1 MB.
const MAX_NODES: usize = 24_000;

pub struct Snapshot {
    tree: Tree,
    labels: Labels,
    origins: Origins,
    facts: HeapFacts,
}

impl Snapshot {
    /// The error is a sentence without its end.
    pub fn take(time: Duration, origins: Origins) -> Result<Self, &'static str> {
        let (started, _timer) = (Instant::now(), PausedTimer::pause());
        let used = graph::bytes_in_use();
        let memory = room::for_heap_of(used).ok_or("There is too little free memory for a snapshot of the heap")?;
        let limits = Limits { time, memory, nodes: MAX_NODES, is_cancelled: &graph::has_timed_out };
        let origin_of = |address| origins.of(address);
        let known: Option<prof_heap::Origins> = (!origins.is_empty()).then_some(&origin_of);
        let (tree, labels) = graph::with_graph(|graph| prof_heap::snapshot(graph, &limits, known)).map_err(explain)?;
        let (unexplained, pause_ns) = (tree.unexplained, started.elapsed().as_nanos() as u64);
        let facts = HeapFacts { used, unexplained, pause_ns, collects_cycles: graph::collects_cycles() };
        Ok(Self { tree, labels, origins, facts })
    }

    /// A profile can hold only one.
    pub fn add_to(&self, Recorder { profile, summary, .. }: &mut Recorder) {
        let mut names = names::Names::new(&self.labels);
        let mut nodes: Vec<NodeId> = Vec::with_capacity(self.tree.nodes.len());
        profile.declare(&[Metric::Retained, Metric::Values]);
        for node in &self.tree.nodes {
            let stacks = &mut profile.stacks;
            let (function, line) = match node.label {
                Label::Step(name) | Label::Type(name) => (names.function(name, stacks), 0),
                Label::SharedStep(name, with) => {
                    let with = with.map(|with| names.function(with, stacks).name);
                    let step = names.function(name, stacks);
                    (Function { name: heap::shared_name(&step.name, with.as_deref()), ..step }, 0)
                }
                Label::Origin(site) => self.origins.frame(site, stacks),
            };
            let function = stacks.function(function);
            let id = stacks.call(node.parent.map(|parent| nodes[parent as usize]), function, line);
            profile.add(Metric::Retained, id, node.bytes);
            profile.add(Metric::Values, id, node.values);
            nodes.push(id);
        }
        summary.heap = Some(self.facts);
        if let Some(limit) = self.tree.limit_met {
            let share = 100 * self.facts.used.saturating_sub(self.facts.unexplained) / self.facts.used.max(1);
            let cause = match limit {
                Limit::Time => "it reached its time limit. Raise prof.snapshot_time",
                Limit::Memory => "it would have needed too much memory of its own",
                Limit::Cancelled => "the script's max_execution_time ran out",
            };
            summary.warn(&format!("The snapshot of the heap saw only {share}% of the memory in use, as {cause}."));
        }
    }
}

fn explain(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::NoCheckedReads => "A snapshot of the heap needs process_vm_readv, which a sandbox denies here",
        Obstacle::UnknownAllocator => "A snapshot of the heap needs PHP's own allocator: unset USE_ZEND_ALLOC",
    }
}
