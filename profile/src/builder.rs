//! A profile while it is being recorded.

use crate::batch::{Column, FunctionRow};
use crate::{Batch, Metric, NodeId, NodeSet, OpCounts, Stacks, Timeline};

/// Keeps the running totals, and cuts what has changed into batches.
#[derive(Default)]
pub struct ProfileBuilder {
    pub stacks: Stacks,
    /// The part that no batch has taken yet.
    pub timeline: Timeline,
    /// Those that have changed since the last batch.
    pub op_counts: Vec<OpCounts>,
    columns: [Option<Totals>; Metric::ALL.len()],
    taken: Taken,
}

#[derive(Default)]
struct Totals {
    values: Vec<u64>,
    changed: NodeSet,
}

/// How many rows of each table earlier batches hold.
#[derive(Default)]
struct Taken {
    files: usize,
    functions: usize,
    opcodes: usize,
    frames: usize,
    nodes: usize,
}

impl ProfileBuilder {
    /// A builder whose profile has these metrics even if they stay zero.
    pub fn new(metrics: &[Metric]) -> Self {
        let mut builder = Self::default();
        builder.declare(metrics);
        builder
    }

    pub fn declare(&mut self, metrics: &[Metric]) {
        metrics.iter().for_each(|&metric| _ = self.columns[metric as usize].get_or_insert_default());
    }

    /// The running totals by node. They may stop short of the last node.
    pub fn values(&self, metric: Metric) -> &[u64] {
        self.columns[metric as usize].as_ref().map_or(&[], |totals| &totals.values)
    }

    pub fn get(&self, metric: Metric, node: NodeId) -> u64 {
        self.values(metric).get(node.index()).copied().unwrap_or(0)
    }

    pub fn add(&mut self, metric: Metric, node: NodeId, amount: u64) {
        self.set(metric, node, self.get(metric, node).saturating_add(amount));
    }

    /// The node may be one that is yet to be added, before the next batch.
    pub fn set(&mut self, metric: Metric, node: NodeId, value: u64) {
        if self.get(metric, node) == value {
            return;
        }
        let totals = self.columns[metric as usize].get_or_insert_default();
        if totals.values.len() <= node.index() {
            let len = self.stacks.nodes().len().max(node.index() + 1);
            totals.values.resize(len, 0);
        }
        totals.values[node.index()] = value;
        totals.changed.insert(node);
    }

    /// Everything that has changed since the last call. Each batch must reach the file, in order.
    pub fn take_batch(&mut self) -> Batch {
        let (stacks, taken) = (&self.stacks, &mut self.taken);
        let first_node = taken.nodes as u32;
        let new_frames = stacks.frames().iter().zip(0..).skip(taken.frames);
        Batch {
            line_ranges: new_frames
                .filter(|(it, _)| it.last_line != 0)
                .flat_map(|(it, id)| [id, it.last_line])
                .collect(),
            files: fresh(stacks.files(), &mut taken.files).to_vec(),
            functions: fresh(stacks.functions(), &mut taken.functions)
                .iter()
                .map(|function| FunctionRow {
                    kind: function.kind as i32,
                    name: function.name.clone(),
                    file: function.file.map_or(0, |file| file.0 + 1),
                    line: function.line,
                })
                .collect(),
            opcodes: fresh(stacks.opcodes(), &mut taken.opcodes).to_vec(),
            frames: fresh(stacks.frames(), &mut taken.frames)
                .iter()
                .flat_map(|frame| {
                    let (index, opcode) = frame.op.map_or((0, 0), |op| (op.index + 1, op.opcode.0));
                    [frame.function.0, frame.line, index, opcode]
                })
                .collect(),
            nodes: fresh(stacks.nodes(), &mut taken.nodes)
                .iter()
                .zip(first_node..)
                .flat_map(|(node, id)| [node.parent.map_or(0, |parent| id - parent.0), node.frame.0])
                .collect(),
            columns: Metric::ALL
                .into_iter()
                .zip(&mut self.columns)
                .filter_map(|(metric, totals)| Some(totals.as_mut()?.take(metric)))
                .collect(),
            op_counts: std::mem::take(&mut self.op_counts),
            timeline: std::mem::take(&mut self.timeline),
            packed: Vec::new(),
        }
    }
}

impl Totals {
    fn take(&mut self, metric: Metric) -> Column {
        Column::of(metric, self.changed.drain().map(|node| node.0).collect(), &self.values)
    }
}

fn fresh<'a, T>(rows: &'a [T], taken: &mut usize) -> &'a [T] {
    &rows[std::mem::replace(taken, rows.len())..]
}
