//! What the views work on: any number of recordings, merged.

mod rollups;

use rustc_hash::FxHashMap;

use crate::sums::GroupKey;
use crate::{
    Frame, FrameId, Function, Metric, Node, NodeId, Op, Recording, Stacks, State, Summary, Timeline, correction,
};

/// One file's part in a [`Profile`], or that of the like groups of any number of roll-ups.
#[derive(Clone, Debug)]
pub struct Run {
    pub summary: Summary,
    pub state: State,
    /// Its node ids are those of the merged profile.
    pub timeline: Timeline,
    /// The tracer's own cost, which has been taken out of this run's wall times.
    pub correction_ns: u64,
}

/// Each distinct stack stands in it once, with its values summed over all runs.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub stacks: Stacks,
    pub runs: Vec<Run>,
    columns: [Option<Vec<u64>>; Metric::ALL.len()],
    rolled_up_runs: FxHashMap<GroupKey, usize>,
}

impl From<Recording> for Profile {
    fn from(recording: Recording) -> Self {
        let mut profile = Self::default();
        profile.add(recording);
        profile
    }
}

impl Profile {
    /// One value per node, or `None` if no run recorded this metric.
    pub fn values(&self, metric: Metric) -> Option<&[u64]> {
        self.columns[metric as usize].as_deref()
    }

    pub fn metrics(&self) -> impl Iterator<Item = Metric> + '_ {
        Metric::ALL.into_iter().filter(|&metric| self.values(metric).is_some())
    }

    pub fn add(&mut self, recording: Recording) {
        if recording.summary.is_rolled_up() {
            self.add_rollup(recording);
        } else {
            self.add_whole(recording, |_, _, _| {});
        }
    }

    /// Adds one run, and tells `observe` each of its values. Returns the id that each of its stacks has here.
    fn add_whole(&mut self, recording: Recording, mut observe: impl FnMut(Metric, NodeId, u64)) -> Vec<NodeId> {
        let Recording { summary, state, sum, .. } = recording;
        let (batch, mut columns) = sum.into_parts();
        let stacks = &mut self.stacks;

        let files: Vec<_> = batch.files.into_iter().map(|file| stacks.file(file)).collect();
        let opcodes: Vec<_> = batch.opcodes.into_iter().map(|name| stacks.opcode(name)).collect();
        let functions: Vec<_> = (batch.functions.into_iter())
            .map(|row| {
                let file = row.file.checked_sub(1).map(|file| files[file as usize]);
                stacks.function(Function { kind: row.kind(), name: row.name, file, line: row.line })
            })
            .collect();
        let mut ranges = batch.line_ranges.chunks_exact(2).peekable();
        let frames: Vec<FrameId> = (batch.frames.chunks_exact(4).zip(0..))
            .map(|(row, id)| {
                let last_line = ranges.next_if(|range| range[0] == id).map_or(0, |range| range[1]);
                let op = row[2].checked_sub(1).map(|index| Op { index, opcode: opcodes[row[3] as usize] });
                stacks.frame(Frame { function: functions[row[0] as usize], line: row[1], last_line, op })
            })
            .collect();

        let parents: Vec<Option<u32>> =
            batch.nodes.chunks_exact(2).zip(0..).map(|(row, id)| (row[0] != 0).then(|| id - row[0])).collect();
        if self.runs.is_empty() {
            stacks.reserve_nodes(parents.len());
        }
        let mut nodes: Vec<NodeId> = Vec::with_capacity(parents.len());
        for (row, parent) in batch.nodes.chunks_exact(2).zip(&parents) {
            let parent = parent.map(|parent| nodes[parent as usize]);
            nodes.push(stacks.node(Node { parent, frame: frames[row[1] as usize] }));
        }

        let mut op_counts = Vec::new();
        for ops in batch.op_counts {
            let parent = ops.parent.checked_sub(1).map(|parent| nodes[parent as usize]);
            for (&frame, count) in frames[ops.first_frame as usize..].iter().zip(ops.counts().flatten()) {
                if count != 0 {
                    op_counts.push((stacks.node(Node { parent, frame }), count));
                }
            }
        }

        let correction_ns = correct(&mut columns, &parents, summary.call_cost_ps);
        for (metric, values) in Metric::ALL.into_iter().zip(columns) {
            if let Some(values) = values {
                self.accumulate(metric, nodes.iter().copied().zip(values), &mut observe);
            }
        }
        if !op_counts.is_empty() {
            self.accumulate(Metric::Ops, op_counts, &mut observe);
        }
        for values in self.columns.iter_mut().flatten() {
            values.resize(self.stacks.nodes().len(), 0);
        }

        let mut timeline = batch.timeline;
        // The last tick stands for a whole period, which may reach past the end.
        timeline.samples.iter_mut().for_each(|sample| sample.time_ns = sample.time_ns.min(summary.duration_ns));
        let sampled = timeline.samples.iter_mut().map(|sample| &mut sample.node);
        let sampled = sampled.chain(timeline.parks.iter_mut().map(|park| &mut park.node));
        for node in sampled.chain(timeline.live.iter_mut().flat_map(|snapshot| &mut snapshot.nodes)) {
            *node = nodes[*node as usize].0;
        }
        self.runs.push(Run { summary, state, timeline, correction_ns });
        nodes
    }

    fn accumulate(
        &mut self,
        metric: Metric,
        amounts: impl IntoIterator<Item = (NodeId, u64)>,
        observe: &mut impl FnMut(Metric, NodeId, u64),
    ) {
        let values = self.columns[metric as usize].get_or_insert_default();
        values.resize(self.stacks.nodes().len(), 0);
        for (node, amount) in amounts.into_iter().filter(|&(_, amount)| amount != 0) {
            observe(metric, node, amount);
            values[node.index()] = values[node.index()].saturating_add(amount);
        }
    }
}

/// Takes the tracer's cost out of wall and CPU time, and returns what wall time lost.
fn correct(columns: &mut [Option<Vec<u64>>], parents: &[Option<u32>], call_cost_ps: u64) -> u64 {
    let [wall, cpu, Some(calls), ..] = columns else { return 0 };
    let [wall_lost, _] = [wall, cpu].map(|times| match times {
        Some(times) if call_cost_ps != 0 => {
            times.resize(parents.len(), 0);
            correction::subtract(times, calls, parents, call_cost_ps)
        }
        _ => 0,
    });
    wall_lost
}
