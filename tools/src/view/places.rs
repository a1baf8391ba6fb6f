//! Cost by line and by opline. What a built-in function or the engine does counts for the place that asked for it.

use prof_profile::{Frame, FrameId, FunctionId, Kind, Metric, NodeId};
use rustc_hash::FxHashMap;

use super::{Cost, View, add};

#[derive(Clone, Copy, Debug, Default)]
pub struct PlaceCost {
    pub cost: Cost,
    /// How often it ran, if the profile counted opcodes. A line ran as often as its busiest opline.
    pub runs: Option<u64>,
}

/// One line, or several that PHP cannot tell apart. It shows as `41` or `41-43`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LineRange {
    pub first: u32,
    pub last: u32,
}

impl LineRange {
    pub fn of(frame: &Frame) -> Self {
        Self { first: frame.line, last: frame.last_line.max(frame.line) }
    }

    pub fn is_exact(self) -> bool {
        self.first == self.last
    }
}

impl std::fmt::Display for LineRange {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.is_exact() { write!(out, "{}", self.first) } else { write!(out, "{}-{}", self.first, self.last) }
    }
}

impl View {
    /// `src/Repo.php:41` or `src/Repo.php:41-43`.
    pub fn range_location(&self, function: FunctionId, lines: LineRange) -> String {
        let start = self.location(function, lines.first);
        if lines.is_exact() || start.is_empty() { start } else { format!("{start}-{}", lines.last) }
    }

    pub fn has_lines(&self) -> bool {
        self.stacks.frames().iter().any(|frame| frame.line != 0)
    }

    pub fn has_opcodes(&self) -> bool {
        self.stacks.frames().iter().any(|frame| frame.op.is_some())
    }

    /// Whether this is the file below `[compile]`.
    pub fn is_being_compiled(&self, node: NodeId) -> bool {
        let is_compiler = |parent| self.stacks.function_of(parent).name == b"[compile]";
        self.stacks.function_of(node).kind == Kind::Script && self.stacks[node].parent.is_some_and(is_compiler)
    }

    /// For each node, the innermost frame of its stack that is PHP code at work.
    pub fn code_frames(&self) -> Vec<Option<FrameId>> {
        let mut frames: Vec<Option<FrameId>> = Vec::with_capacity(self.stacks.nodes().len());
        for (id, node) in self.node_ids().zip(self.stacks.nodes()) {
            let is_php = matches!(self.stacks.function_of(id).kind, Kind::User | Kind::Script);
            let is_code = (is_php || self.stacks[node.frame].line != 0) && !self.is_being_compiled(id);
            let outer = node.parent.filter(|_| !self.is_gap(id)).and_then(|parent| frames[parent.index()]);
            frames.push(if is_code { Some(node.frame) } else { outer });
        }
        frames
    }

    pub fn line_costs(&self, values: &[u64]) -> FxHashMap<(FunctionId, LineRange), PlaceCost> {
        self.place_costs(values, |_, frame| (frame.line != 0).then_some((frame.function, LineRange::of(frame))))
    }

    /// Also the oplines that never ran.
    pub fn opline_costs(&self, values: &[u64]) -> FxHashMap<FrameId, PlaceCost> {
        self.place_costs(values, |id, frame| frame.op.map(|_| id))
    }

    fn place_costs<K: Copy + Eq + std::hash::Hash>(
        &self,
        values: &[u64],
        place_of: impl Fn(FrameId, &Frame) -> Option<K>,
    ) -> FxHashMap<K, PlaceCost> {
        let mut groups = FxHashMap::default();
        let group_of_frame: Vec<Option<usize>> = (self.stacks.frames().iter().zip(0..))
            .map(|(frame, id)| {
                let next = groups.len();
                Some(*groups.entry(place_of(FrameId(id), frame)?).or_insert(next))
            })
            .collect();
        let code = self.code_frames();
        let costs = self.costs_by(values, groups.len(), |node: NodeId| group_of_frame[code[node.index()]?.index()]);

        let mut runs = vec![None; groups.len()];
        if let Some(ops) = self.values(Metric::Ops) {
            let mut by_frame = vec![0; group_of_frame.len()];
            self.stacks
                .nodes()
                .iter()
                .zip(ops)
                .for_each(|(node, &count)| add(&mut by_frame[node.frame.index()], count));
            for (group, count) in group_of_frame.iter().zip(by_frame) {
                if let Some(group) = *group {
                    runs[group] = runs[group].max(Some(count));
                }
            }
        }
        groups.into_iter().map(|(place, group)| (place, PlaceCost { cost: costs[group], runs: runs[group] })).collect()
    }
}
