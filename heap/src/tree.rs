//! The result of a walk, cut down to a size that is quick to store and to draw.

use std::collections::BTreeMap;

use crate::shapes::ShapeId;
use crate::tally::{Amount, Tally};
use crate::{Limit, Name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    /// A step that alone holds what lies below it.
    Step(Name),
    /// One of several ways to what lies below it, with the name of another if that is known.
    SharedStep(Name, Option<Name>),
    /// The type of the values at the end of a path.
    Type(Name),
    /// Below a type, an [`Origin::site`](crate::Origin::site).
    Origin(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// Its position in [`Tree::nodes`], which is before this node's.
    pub parent: Option<u32>,
    pub label: Label,
    /// Its own, without those of its children.
    pub bytes: u64,
    pub values: u64,
}

#[derive(Debug)]
pub struct Tree {
    /// Their bytes add up to those of the heap.
    pub nodes: Vec<Node>,
    /// The bytes below [`Name::UNEXPLAINED`] and [`Name::UNSEEN`].
    pub unexplained: u64,
    /// What ended the walk early.
    pub limit_met: Option<Limit>,
}

#[derive(Default)]
struct Builder {
    nodes: Vec<Node>,
    index: BTreeMap<(Option<u32>, Label), u32>,
}

impl Builder {
    fn node(&mut self, parent: Option<u32>, label: Label) -> u32 {
        *self.index.entry((parent, label)).or_insert_with(|| {
            self.nodes.push(Node { parent, label, bytes: 0, values: 0 });
            self.nodes.len() as u32 - 1
        })
    }
}

pub(crate) fn build(tally: Tally, max_nodes: usize, limit_met: Option<Limit>) -> Tree {
    let shapes = tally.shapes.rows();
    let mut totals = vec![0; shapes.len()];
    tally.amounts.iter().for_each(|(&(shape, _), amount)| totals[shape.index()] += amount.bytes);
    (1..shapes.len()).rev().for_each(|at| totals[shapes[at].parent.index()] += totals[at]);

    // A shape brings a type or two with it, so the first try keeps a third as many as there may be nodes.
    let mut sizes = totals.clone();
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    let mut smallest = sizes.get(max_nodes / 3).map_or(1, |size| size + 1);
    let mut builder = with_paths_from(smallest, &tally, &totals);
    while builder.nodes.len() > max_nodes && smallest <= tally.counted_bytes {
        smallest *= 2;
        builder = with_paths_from(smallest, &tally, &totals);
    }

    let rest = tally.heap_bytes.saturating_sub(tally.counted_bytes);
    if rest > 0 {
        let node = builder.node(None, Label::Step(if limit_met.is_some() { Name::UNSEEN } else { Name::UNEXPLAINED }));
        builder.nodes[node as usize].bytes += rest;
    }
    let roots = shapes.iter().zip(totals).filter(|(shape, _)| shape.parent == ShapeId::ROOT);
    let held: u64 = roots.filter(|(shape, _)| shape.name == Name::UNEXPLAINED).map(|(_, total)| total).sum();
    Tree { nodes: builder.nodes, unexplained: held + rest, limit_met }
}

/// The tree in which each path that holds less than `smallest` bytes is merged into a [`Name::MORE`].
fn with_paths_from(smallest: u64, tally: &Tally, totals: &[u64]) -> Builder {
    let (mut builder, other_holders) = (Builder::default(), tally.shapes.other_holders());
    let other_holders: BTreeMap<_, _> = other_holders.into_iter().map(|(shape, name)| (shape.index(), name)).collect();
    let mut nodes: Vec<Option<u32>> = vec![None; totals.len()];
    for (at, shape) in tally.shapes.rows().iter().enumerate().skip(1).filter(|&(at, _)| totals[at] > 0) {
        let parent = nodes[shape.parent.index()];
        let label = match shape.is_shared {
            _ if totals[at] < smallest => Label::Step(Name::MORE),
            true => Label::SharedStep(shape.name, other_holders.get(&at).copied()),
            false => Label::Step(shape.name),
        };
        let is_merged = parent.is_some_and(|it| builder.nodes[it as usize].label == Label::Step(Name::MORE));
        nodes[at] = if is_merged { parent } else { Some(builder.node(parent, label)) };
    }

    let mut amounts: Vec<_> = tally.amounts.iter().collect();
    amounts.sort_unstable_by_key(|&(key, _)| key);
    for (&(shape, kind), &Amount { bytes, values }) in amounts {
        let node = builder.node(nodes[shape.index()], Label::Type(kind));
        builder.nodes[node as usize].bytes += bytes;
        builder.nodes[node as usize].values += values;
    }

    let mut sites: BTreeMap<u32, BTreeMap<u32, u64>> = BTreeMap::new();
    for (&(shape, kind, site), &bytes) in &tally.sampled {
        let node = builder.node(nodes[shape.index()], Label::Type(kind));
        *sites.entry(node).or_default().entry(site).or_default() += bytes;
    }
    for (node, sites) in sites {
        // Samples are estimates. They may explain less than a type's exact size, but are not allowed to explain more.
        let size = builder.nodes[node as usize].bytes;
        let scale = size.max(sites.values().sum());
        for (site, bytes) in sites {
            let bytes = (u128::from(bytes) * u128::from(size) / u128::from(scale.max(1))) as u64;
            if bytes >= smallest {
                let origin = builder.node(Some(node), Label::Origin(site));
                builder.nodes[origin as usize].bytes += bytes;
                builder.nodes[node as usize].bytes -= bytes;
            }
        }
    }
    builder
}
