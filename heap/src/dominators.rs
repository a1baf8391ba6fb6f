//! Immediate dominators, by the simple form of Lengauer and Tarjan's algorithm, with no recursion.
//!
//! Vertices are numbered in depth-first preorder, and 0 is the root.

/// A depth-first search tree, and the edges outside it.
pub(crate) struct SearchTree {
    parents: Vec<u32>,
    /// The semidominator of each vertex, as far as the edges so far tell.
    semis: Vec<u32>,
    is_shared: Vec<bool>,
    /// Edges from a higher number to a lower one, as `target << 32 | source`.
    backward: Vec<u64>,
}

pub(crate) struct Dominators {
    pub immediate: Vec<u32>,
    /// Whether a vertex can be reached by more than one of its edges, without passing through itself.
    pub is_shared: Vec<bool>,
}

impl SearchTree {
    /// A tree of only the root, with room for this many vertices.
    pub fn with_capacity(vertices: usize) -> Self {
        let mut tree = Self {
            parents: Vec::with_capacity(vertices),
            semis: Vec::with_capacity(vertices),
            is_shared: Vec::with_capacity(vertices),
            backward: Vec::new(),
        };
        tree.add_vertex(0);
        tree
    }

    pub fn vertices(&self) -> u32 {
        self.parents.len() as u32
    }

    pub fn bytes(&self) -> usize {
        self.parents.len() * 9 + self.backward.len() * 8
    }

    /// What [`find`] will need beyond [`Self::bytes`].
    pub fn bytes_to_come(&self) -> usize {
        self.parents.len() * 8
    }

    #[inline]
    pub fn add_vertex(&mut self, parent: u32) -> u32 {
        self.parents.push(parent);
        self.semis.push(parent);
        self.is_shared.push(false);
        self.vertices() - 1
    }

    /// Adds an edge other than the one by which the search came to `target`.
    #[inline]
    pub fn add_edge(&mut self, source: u32, target: u32) {
        if source < target {
            // The source is an ancestor, which is all that the algorithm would find out about this edge.
            let semi = &mut self.semis[target as usize];
            *semi = source.min(*semi);
            self.is_shared[target as usize] = true;
        } else if source > target {
            self.backward.push(u64::from(target) << 32 | u64::from(source));
        }
    }
}

/// The vertices that have been processed, each linked to an ancestor.
struct Forest {
    ancestors: Vec<u32>,
    semis: Vec<u32>,
    /// The vertex with the lowest semidominator between each vertex and its ancestor.
    labels: Vec<u32>,
}

impl Forest {
    /// The vertex with the lowest semidominator on the path up from `start`, among those above `current`.
    fn lowest(&mut self, start: u32, current: u32) -> u32 {
        // On the way up, each link is turned around, so that the way down needs no stack.
        let (mut vertex, mut below) = (start, 0);
        while self.ancestors[vertex as usize] > current {
            (vertex, below) = (std::mem::replace(&mut self.ancestors[vertex as usize], below), vertex);
        }
        let (top, mut best) = (self.ancestors[vertex as usize], self.labels[vertex as usize]);
        while below != 0 {
            let label = &mut self.labels[below as usize];
            if self.semis[best as usize] < self.semis[*label as usize] {
                *label = best;
            }
            best = *label;
            below = std::mem::replace(&mut self.ancestors[below as usize], top);
        }
        best
    }
}

pub(crate) fn find(tree: SearchTree) -> Dominators {
    let vertices = tree.vertices();
    let SearchTree { parents, semis, mut is_shared, mut backward } = tree;
    backward.sort_unstable();
    let mut forest = Forest { ancestors: parents, semis, labels: (0..vertices).collect() };
    // Until a vertex has its answer, its entry links the vertices that wait for the same semidominator. 0 ends a list.
    let mut immediate = vec![0; vertices as usize];

    for current in (0..vertices).rev() {
        let at = current as usize;
        let mut waiting = std::mem::take(&mut immediate[at]);
        while waiting != 0 {
            let lowest = forest.lowest(waiting, current);
            let answer = if forest.semis[lowest as usize] < current { lowest } else { current };
            waiting = std::mem::replace(&mut immediate[waiting as usize], answer);
        }
        while let Some(edge) = backward.pop_if(|edge| (*edge >> 32) as u32 == current) {
            let lowest = forest.lowest(edge as u32, current);
            let candidate = forest.semis[lowest as usize];
            is_shared[at] |= candidate < current;
            forest.semis[at] = forest.semis[at].min(candidate);
        }
        let semi = forest.semis[at];
        immediate[at] = match semi == forest.ancestors[at] {
            true => semi,
            false => std::mem::replace(&mut immediate[semi as usize], current),
        };
    }
    for at in 1..vertices as usize {
        if immediate[at] != forest.semis[at] {
            immediate[at] = immediate[immediate[at] as usize];
        }
    }
    Dominators { immediate, is_shared }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const SIZE: usize = 14;

    /// Searches from 0, and gives the edges that it met, in the search's numbers.
    fn search(edges: &[(usize, usize)]) -> (SearchTree, Vec<(u32, u32)>) {
        let (mut tree, mut numbers, mut met) = (SearchTree::with_capacity(0), [None; SIZE], Vec::new());
        let from = |vertex, number| edges.iter().filter(move |edge| edge.0 == vertex).map(move |edge| (number, edge.1));
        numbers[0] = Some(0);
        let mut stack: Vec<_> = from(0, 0).collect();
        while let Some((source, vertex)) = stack.pop() {
            if let Some(target) = numbers[vertex] {
                tree.add_edge(source, target);
            } else {
                stack.extend(from(vertex, *numbers[vertex].insert(tree.add_vertex(source))));
            }
            met.push((source, numbers[vertex].unwrap()));
        }
        (tree, met)
    }

    fn reached_without(edges: &[(u32, u32)], removed: u32) -> [bool; SIZE] {
        let mut reached = [false; SIZE];
        reached[0] = removed != 0;
        for &(source, target) in std::iter::repeat_n(edges, SIZE).flatten() {
            reached[target as usize] |= reached[source as usize] && target != removed;
        }
        reached
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn dominators_agree_with_their_definition(edges in prop::collection::vec((0..SIZE, 1..SIZE), 0..45)) {
            let (tree, edges) = search(&edges);
            let vertices = tree.vertices();
            let found = find(tree);
            for vertex in 1..vertices {
                let nearest = (0..vertex).rev().find(|&other| !reached_without(&edges, other)[vertex as usize]);
                prop_assert_eq!(Some(found.immediate[vertex as usize]), nearest);
                let reached = reached_without(&edges, vertex);
                let ways_in = edges.iter().filter(|edge| edge.1 == vertex && reached[edge.0 as usize]).count();
                prop_assert_eq!(found.is_shared[vertex as usize], ways_in > 1);
            }
        }
    }
}
