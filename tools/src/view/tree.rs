//! The tree of stacks with lines merged, and ways through any tree whose parents come before their children.

use anyhow::{Result, bail};
use prof_profile::{FrameId, FunctionId, NodeId};
use rustc_hash::FxHashMap;

use super::LineRange;
use super::{View, add};

/// What hangs below a function for the cost that is its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    #[default]
    Functions,
    Lines,
    Opcodes,
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct DetailChoice {
    /// Split each function's own cost by line
    #[arg(long, conflicts_with = "opcodes")]
    lines: bool,
    /// Split each function's own cost by opcode (opcode mode)
    #[arg(long)]
    opcodes: bool,
}

impl DetailChoice {
    pub fn is_given(self) -> bool {
        self.lines || self.opcodes
    }

    pub fn for_view(self, view: &View) -> Result<Detail> {
        let detail = match (self.lines, self.opcodes) {
            (true, _) => Detail::Lines,
            (_, true) => Detail::Opcodes,
            _ => Detail::Functions,
        };
        view.require(detail).map(|()| detail)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Label {
    Function(FunctionId),
    Line(FunctionId, LineRange),
    /// A frame that has an `op`.
    Opcode(FrameId),
}

/// Each sequence of functions once. A parent comes before its children.
#[derive(Default)]
pub struct CallTree {
    pub parents: Vec<Option<u32>>,
    pub labels: Vec<Label>,
    /// For each node of the view, the node here that has its values.
    pub of_node: Vec<u32>,
}

impl CallTree {
    /// Carries over one value per node of the view.
    pub fn gather(&self, values: &[u64]) -> Vec<u64> {
        let mut own = vec![0; self.labels.len()];
        self.of_node.iter().zip(values).for_each(|(&node, &value)| add(&mut own[node as usize], value));
        own
    }

    /// For each node, its value plus those of all below it.
    pub fn inclusive(&self, own: &[u64]) -> Vec<u64> {
        subtree_sums(own, |node| self.parents[node])
    }

    pub fn walk(&self) -> Vec<Visit> {
        preorder(self.parents.len(), |node| self.parents[node])
    }
}

#[derive(Default)]
pub struct TreeBuilder {
    tree: CallTree,
    known: FxHashMap<(Option<u32>, Label), u32>,
}

impl TreeBuilder {
    /// The child of `parent` that has this label, which is added unless it is there already.
    pub fn node(&mut self, parent: Option<u32>, label: Label) -> u32 {
        *self.known.entry((parent, label)).or_insert_with(|| {
            self.tree.parents.push(parent);
            self.tree.labels.push(label);
            self.tree.labels.len() as u32 - 1
        })
    }

    pub fn finish(self, of_node: Vec<u32>) -> CallTree {
        CallTree { of_node, ..self.tree }
    }
}

impl View {
    /// Fails if the profile has stacks, but not in this detail.
    pub fn require(&self, detail: Detail) -> Result<()> {
        match detail {
            _ if self.stacks.nodes().is_empty() => Ok(()),
            Detail::Lines if !self.has_lines() => {
                bail!("this profile has no lines, as a trace keeps none. Record with PROF_MODE=sample or opcode.")
            }
            Detail::Opcodes if !self.has_opcodes() => {
                bail!("this profile has no opcodes. Record with PROF_MODE=opcode.")
            }
            _ => Ok(()),
        }
    }

    pub fn call_tree(&self, detail: Detail) -> CallTree {
        let nodes = self.stacks.nodes();
        let mut tree = TreeBuilder::default();
        tree.known.reserve(nodes.len());
        let (mut calls, mut of_node) = (Vec::with_capacity(nodes.len()), Vec::with_capacity(nodes.len()));
        for node in nodes {
            let frame = self.stacks[node.frame];
            let call = tree.node(node.parent.map(|parent| calls[parent.index()]), Label::Function(frame.function));
            calls.push(call);
            of_node.push(match detail {
                Detail::Opcodes if frame.op.is_some() => tree.node(Some(call), Label::Opcode(node.frame)),
                Detail::Lines if frame.line != 0 => {
                    tree.node(Some(call), Label::Line(frame.function, LineRange::of(&frame)))
                }
                _ => call,
            });
        }
        tree.finish(of_node)
    }

    pub fn function_of(&self, label: Label) -> FunctionId {
        match label {
            Label::Function(function) | Label::Line(function, _) => function,
            Label::Opcode(frame) => self.stacks[frame].function,
        }
    }

    /// `App\Repo::find`, `Repo.php:41`, or `0007 CONCAT (Repo.php:41)`.
    pub fn label(&self, label: Label) -> String {
        match label {
            Label::Function(function) => self.name(function).to_owned(),
            Label::Line(function, line) => {
                let path = self.path(function).unwrap_or_default();
                format!("{}:{line}", path.rsplit('/').next().unwrap_or_default())
            }
            Label::Opcode(id) => {
                let frame = self.stacks[id];
                format!("{} ({})", self.opline(id), self.label(Label::Line(frame.function, LineRange::of(&frame))))
            }
        }
    }

    /// `0007 CONCAT`, as in PHP's own dump.
    pub fn opline(&self, frame: FrameId) -> String {
        let Some(op) = self.stacks[frame].op else { return String::new() };
        format!("{:04} {}", op.index, crate::text::safe(self.stacks[op.opcode].trim_start_matches("ZEND_")))
    }

    /// For each node, its value plus those of all below it.
    pub fn inclusive(&self, values: &[u64]) -> Vec<u64> {
        subtree_sums(values, |node| self.parent_of(node))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Visit {
    pub node: u32,
    /// 0 for a root.
    pub depth: u32,
}

impl Visit {
    pub fn id(self) -> NodeId {
        NodeId(self.node)
    }
}

fn subtree_sums(own: &[u64], parent_of: impl Fn(usize) -> Option<u32>) -> Vec<u64> {
    let mut sums = own.to_vec();
    for node in (0..sums.len()).rev() {
        if let Some(parent) = parent_of(node) {
            let below = sums[node];
            add(&mut sums[parent as usize], below);
        }
    }
    sums
}

/// Depth first, each node before its children. It does not recurse, so any depth will do.
pub fn preorder(len: usize, parent_of: impl Fn(usize) -> Option<u32>) -> Vec<Visit> {
    let sizes = subtree_sums(&vec![1; len], &parent_of);
    let mut visits = vec![Visit::default(); len];
    // For each node, and last for the roots: the position of its next child, and that child's depth.
    let mut next = vec![(0u32, 0u32); len + 1];
    for node in 0..len {
        let slot = &mut next[parent_of(node).map_or(len, |parent| parent as usize)];
        let (position, depth) = *slot;
        slot.0 += sizes[node] as u32;
        visits[position as usize] = Visit { node: node as u32, depth };
        next[node] = (position + 1, depth + 1);
    }
    visits
}
