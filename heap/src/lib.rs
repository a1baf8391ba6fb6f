//! Finds who keeps memory alive in a [`Graph`] of values, and folds the answer into a small [`Tree`]. It knows nothing
//! of PHP.
//!
//! A copy of the graph would be as large as the heap, so the graph is read twice instead:
//!
//! 1. `search` numbers the values depth first, and keeps only the references that are not part of that search tree.
//! 2. `dominators` finds, for each value, the nearest value that lies on every path to it.
//! 3. `place` goes over the values again, breadth first, and adds each to the *shape* of its shortest path. All values
//!    that are reached by the same names have one shape, so a million list items are one node.
//!
//! A value that has several holders goes below its dominator, on steps that are marked as shared. So the size of an
//! unmarked step is memory that nothing else keeps alive.

#![forbid(unsafe_code)]

mod dominators;
mod graph;
mod limits;
mod marks;
mod place;
mod search;
mod shapes;
mod tally;
mod tree;

pub use graph::{Block, Graph, Name, Step, Value, Visitor};
pub use limits::{Limit, Limits};
pub use tally::{Origin, Origins};
pub use tree::{Label, Node, Tree};

/// Walks a graph, within limits. `origins` says where a block was allocated, if it is one that was sampled.
pub fn snapshot(graph: &mut impl Graph, limits: &Limits, origins: Option<Origins>) -> Tree {
    let mut watch = limits::Watch::new(limits);
    let mut tally = tally::Tally::new(graph.bytes(), origins);
    let (found, search_tree) = search::run(graph, &mut tally, &mut watch);
    let dominators = dominators::find(search_tree);
    watch.begin_second_pass();
    place::run(graph, found, dominators, &mut tally, &mut watch);
    tree::build(tally, limits.nodes, watch.limit_met())
}
