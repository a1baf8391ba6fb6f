//! Chooses the part of a tree that is wide enough to draw, so that a graph costs no more than its pixels.

use std::collections::BinaryHeap;

use crate::view::{CallTree, add, sum};

/// A block must have one part in this many of the whole.
const FINEST: u64 = 10_000;
/// Browsers crawl on many more.
const MAX_BLOCKS: usize = 20_000;
const MAX_DEPTH: u32 = 2_000;

/// A parent comes before its children.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub parent: Option<u32>,
    /// A node of the tree that has this block's label.
    pub node: u32,
    pub width: u64,
}

/// Callers carry their callees.
pub fn top_down(tree: &CallTree, own: &[u64]) -> Vec<Block> {
    let totals = tree.inclusive(own);
    let mut narrowest = narrowest(own);
    let mut widths: Vec<u64> = totals.iter().copied().filter(|&total| total >= narrowest).collect();
    if widths.len() > MAX_BLOCKS {
        narrowest = *widths.select_nth_unstable_by(MAX_BLOCKS - 1, |a, b| b.cmp(a)).1;
    }
    // Of those that are just wide enough, as many as fit.
    let mut ties = MAX_BLOCKS - widths.iter().filter(|&&width| width > narrowest).count();

    let mut blocks = Vec::new();
    // For each node, its block and that block's depth.
    let mut placed: Vec<Option<(u32, u32)>> = vec![None; totals.len()];
    for (node, &width) in totals.iter().enumerate().filter(|&(_, &width)| width >= narrowest) {
        let (parent, depth) = match tree.parents[node].map(|parent| placed[parent as usize]) {
            None => (None, 0),
            Some(Some((block, depth))) if depth < MAX_DEPTH => (Some(block), depth + 1),
            Some(_) => continue,
        };
        if width == narrowest {
            let Some(left) = ties.checked_sub(1) else { continue };
            ties = left;
        }
        placed[node] = Some((blocks.len() as u32, depth));
        blocks.push(Block { parent, node: node as u32, width });
    }
    blocks
}

/// Stacks that end alike. Each is given by the node up to which it has been drawn, and its weight.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    width: u64,
    depth: u32,
    parent: Option<u32>,
    stacks: Vec<(u32, u64)>,
}

/// The innermost frames carry their callers.
pub fn bottom_up(tree: &CallTree, own: &[u64]) -> Vec<Block> {
    let narrowest = narrowest(own);
    let groups_of = |mut stacks: Vec<(u32, u64)>, parent, depth| -> Vec<Group> {
        stacks.sort_by_cached_key(|&(node, _)| (tree.labels[node as usize], node));
        stacks.dedup_by(|later, kept| (later.0 == kept.0).then(|| add(&mut kept.1, later.1)).is_some());
        let groups = stacks.chunk_by(|a, b| tree.labels[a.0 as usize] == tree.labels[b.0 as usize]);
        (groups.map(|stacks| (sum(stacks.iter().map(|stack| stack.1)), stacks)))
            .filter(|&(width, _)| width >= narrowest && depth <= MAX_DEPTH)
            .map(|(width, stacks)| Group { width, depth, parent, stacks: stacks.to_vec() })
            .collect()
    };
    let leaves = (0..).zip(own.iter().copied()).filter(|&(_, weight)| weight != 0).collect();
    let mut widest_first = BinaryHeap::from(groups_of(leaves, None, 0));
    let mut blocks = Vec::new();
    while blocks.len() < MAX_BLOCKS
        && let Some(Group { width, depth, parent, stacks }) = widest_first.pop()
    {
        blocks.push(Block { parent, node: stacks[0].0, width });
        let callers = stacks.into_iter().filter_map(|(node, weight)| Some((tree.parents[node as usize]?, weight)));
        widest_first.extend(groups_of(callers.collect(), Some(blocks.len() as u32 - 1), depth + 1));
    }
    blocks
}

fn narrowest(own: &[u64]) -> u64 {
    sum(own.iter().copied()).div_ceil(FINEST).max(1)
}
