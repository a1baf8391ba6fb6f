//! The counters of oplines, and how they become a profile's counts on whichever thread cuts a batch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crossbeam_channel::{Receiver, Sender};
use prof_profile::{OpCounts, Stacks};
use prof_recorder::Recorder;
use prof_zend::opcodes;
use rustc_hash::FxHashMap;

use crate::modes::call_tree::{Arena, Export, ROOT, SharedTree, resident};
use crate::threads::arrived;

/// The meanings of a node's values: where its counters begin, with their number in the upper half, and the frame of
/// its first opline.
pub const COUNTERS: usize = 0;
pub const FIRST_FRAME: usize = 1;
const FIRST_COUNTERS: usize = 1 << 20;

/// They are narrow so that they stay in the processor's cache. One that runs over starts again from 0.
pub type Counters = Arena<AtomicU16>;

pub struct OplineCounts {
    pub tree: SharedTree,
    pub counters: Arc<Counters>,
    /// The positions of counters as they run over.
    pub overflows: (Sender<usize>, Receiver<usize>),
    /// What full counters held, by their position.
    carried: BTreeMap<usize, u64>,
    export: Export,
    /// The sum of each node's counters when they were last exported.
    sums: Vec<u64>,
    /// By a function's first frame, the positions of jumps that the opline before may take.
    fused: FxHashMap<u32, Vec<usize>>,
}

impl OplineCounts {
    pub fn new() -> Option<Self> {
        let counters = Arc::new(Arena::new(FIRST_COUNTERS)?);
        let (carried, export, sums, fused) = Default::default();
        Some(Self {
            tree: SharedTree::new()?,
            counters,
            overflows: crossbeam_channel::unbounded(),
            carried,
            export,
            sums,
            fused,
        })
    }

    /// Roughly: a function has a few dozen oplines.
    pub fn bytes(&self) -> usize {
        let tree = self.tree.get();
        tree.bytes() + resident(tree.len.load(Relaxed) as usize * 48 * size_of::<AtomicU16>())
    }

    pub fn export(&mut self, Recorder { profile, summary, .. }: &mut Recorder) {
        arrived(&self.overflows.1).for_each(|at| *self.carried.entry(at).or_default() += 1 << u16::BITS);
        let tree = self.tree.get();
        let len = self.export.catch_up(&tree, &mut profile.stacks, summary);
        self.sums.resize(len as usize, 0);
        let mut counts = Vec::new();
        for id in ROOT + 1..len {
            let node = tree.node(id);
            let counters = node.values[COUNTERS].load(Acquire);
            let first = counters as u32 as usize;
            let range = first..first + (counters >> 32) as usize;
            counts.clear();
            counts.extend(range.clone().map(|at| u64::from(self.counters.get(at).load(Relaxed))));
            self.carried.range(range).for_each(|(at, carried)| counts[at - first] += carried);
            let sum = counts.iter().sum();
            if std::mem::replace(&mut self.sums[id as usize], sum) == sum {
                continue;
            }
            let first_frame = node.values[FIRST_FRAME].load(Relaxed) as u32;
            let fused =
                self.fused.entry(first_frame).or_insert_with(|| fused(&profile.stacks, first_frame, counts.len()));
            for &jump in fused.iter() {
                if counts[jump] == 0 {
                    counts[jump] = counts[jump - 1];
                }
            }
            counts.truncate(counts.iter().rposition(|&count| count != 0).map_or(0, |last| last + 1));
            let parent = self.export.id(node.parent.load(Relaxed)).map_or(0, |parent| parent.0 + 1);
            profile.op_counts.push(OpCounts::new(parent, first_frame, &counts));
        }
    }
}

fn fused(stacks: &Stacks, first_frame: u32, len: usize) -> Vec<usize> {
    let name = |index: usize| stacks.frames()[first_frame as usize + index].op.map_or("", |op| &stacks[op.opcode]);
    (1..len).filter(|&index| opcodes::can_fuse(name(index - 1), name(index))).collect()
}
