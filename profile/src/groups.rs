//! Taking a roll-up apart, for readers that look at each of its groups by itself.

use rustc_hash::FxHashSet;

use crate::batch::{FunctionRow, Sum};
use crate::lot::Lot;
use crate::{Batch, NodeId, Recording, State, Summary};

/// The groups of one roll-up. Taking one out costs in proportion to that group, not to the file.
pub struct Groups {
    /// Without its groups.
    common: Summary,
    state: State,
    tables: Batch,
    groups: Vec<(Summary, Vec<Lot>)>,
}

impl From<Recording> for Groups {
    fn from(Recording { mut summary, state, sum, lots }: Recording) -> Self {
        let mut groups = Vec::from_iter(summary.groups.drain(..).map(|group| (group, Vec::new())));
        lots.into_iter().for_each(|lot| groups[lot.run].1.push(Lot { run: 0, ..lot }));
        Self { common: summary, state, tables: sum.into_parts().0, groups }
    }
}

impl Groups {
    /// A roll-up that has only the group at this position.
    pub fn get(&self, position: usize) -> Option<Recording> {
        let (group, mut lots) = self.groups.get(position)?.clone();
        let mut summary = Summary { groups: vec![group], ..self.common.clone() };
        summary.sum_up_groups();
        let nodes = self.stacks_of(&lots);
        for amount in lots.iter_mut().flat_map(|lot| &mut lot.amounts) {
            amount.node = NodeId(new_id(&nodes, amount.node.0));
        }
        let mut sum = Sum::default();
        sum.add(self.tables_for(&nodes)).expect("the tables were checked when they were read");
        Some(Recording { summary, state: self.state, sum, lots })
    }

    pub fn iter(&self) -> impl Iterator<Item = Recording> {
        (0..).map_while(|position| self.get(position))
    }

    /// The stacks that the lots list, and their callers.
    fn stacks_of(&self, lots: &[Lot]) -> Vec<u32> {
        let (rows, mut nodes) = (self.tables.nodes.as_chunks::<2>().0, FxHashSet::default());
        for amount in lots.iter().flat_map(|lot| &lot.amounts) {
            let mut node = amount.node.0;
            // A root is 0 ids away from its parent, so it ends the climb too.
            while nodes.insert(node) {
                node -= rows[node as usize][0];
            }
        }
        in_order(nodes)
    }

    /// These stacks, with the frames, functions and files that they use.
    fn tables_for(&self, nodes: &[u32]) -> Batch {
        let Batch { files: all_files, functions: all_functions, .. } = &self.tables;
        let (all_nodes, all_frames) = (self.tables.nodes.as_chunks::<2>().0, self.tables.frames.as_chunks::<4>().0);
        let frames = in_order(nodes.iter().map(|&id| all_nodes[id as usize][1]));
        let functions = in_order(frames.iter().map(|&id| all_frames[id as usize][0]));
        let files = in_order(functions.iter().filter_map(|&id| all_functions[id as usize].file.checked_sub(1)));

        let node = |(&id, new): (&u32, u32)| {
            let [back, frame] = all_nodes[id as usize];
            [new - new_id(nodes, id - back), new_id(&frames, frame)]
        };
        let frame = |&id: &u32| {
            let [function, line, index, opcode] = all_frames[id as usize];
            [new_id(&functions, function), line, index, opcode]
        };
        let function = |&id: &u32| {
            let row = all_functions[id as usize].clone();
            FunctionRow { file: row.file.checked_sub(1).map_or(0, |file| new_id(&files, file) + 1), ..row }
        };
        let ranges = self.tables.line_ranges.as_chunks::<2>().0;
        let range = |(id, new): (&u32, u32)| Some([new, ranges[ranges.binary_search_by_key(id, |it| it[0]).ok()?][1]]);
        Batch {
            files: files.iter().map(|&id| all_files[id as usize].clone()).collect(),
            functions: functions.iter().map(function).collect(),
            opcodes: self.tables.opcodes.clone(),
            frames: frames.iter().flat_map(frame).collect(),
            line_ranges: frames.iter().zip(0..).filter_map(range).flatten().collect(),
            nodes: nodes.iter().zip(0..).flat_map(node).collect(),
            ..Batch::default()
        }
    }
}

/// Each of these old ids once, at the position that is its new id.
fn in_order(ids: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut ids = Vec::from_iter(ids);
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn new_id(kept: &[u32], old: u32) -> u32 {
    kept.partition_point(|&id| id < old) as u32
}
