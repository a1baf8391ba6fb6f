//! The first pass: a depth-first search from the roots, and then from the values that no root reaches.

use std::ops::Range;

use crate::dominators::SearchTree;
use crate::limits::Watch;
use crate::marks::{MAX_VERTICES, Mark, Marks};
use crate::shapes::ShapeId;
use crate::tally::Tally;
use crate::{Block, Graph, Name, Step, Value, Visitor};

/// The vertex that holds all roots.
pub(crate) const ROOT: u32 = 0;
const RECENT_EDGES: usize = 1024;

/// A value at which a search began.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub holder: u32,
    pub step: Step,
    pub value: Value,
}

/// A part of the search, for the second pass to repeat. Its references to values of earlier stages count for nothing.
pub(crate) enum Stage {
    /// From a range of the entries at once.
    Roots { entries: Range<u32>, first_vertex: u32 },
    /// From each of a range of the entries in turn.
    Guesses { entries: Range<u32> },
    /// From values without a root, in the order of [`Graph::next_value`]. They may be too many to have entries.
    Strays { root: Name, vertices: Range<u32> },
}

pub(crate) struct Found {
    pub marks: Marks,
    pub entries: Vec<Entry>,
    pub stages: Vec<Stage>,
}

struct Search<'a, 'b> {
    found: Found,
    tree: SearchTree,
    /// Values to visit, each with its holder.
    pending: Vec<(Value, u32)>,
    guesses: Vec<Entry>,
    /// For some targets, the container that held them last. It keeps a million equal elements from being a million edges.
    recent_edges: Vec<(u32, u32)>,
    /// The first vertex of the search that is going on.
    first_vertex: u32,
    /// The vertex that is being visited.
    holder: u32,
    tally: &'a mut Tally<'b>,
    watch: &'a mut Watch<'b>,
}

pub(crate) fn run<'b, G: Graph>(graph: &mut G, tally: &mut Tally<'b>, watch: &mut Watch<'b>) -> (Found, SearchTree) {
    let mut search = Search {
        found: Found { marks: Marks::new(graph.slots()), entries: Vec::new(), stages: Vec::new() },
        tree: SearchTree::with_capacity(graph.slots() + 1),
        pending: Vec::new(),
        guesses: Vec::new(),
        recent_edges: vec![(ROOT, ROOT); RECENT_EDGES],
        first_vertex: 1,
        holder: ROOT,
        tally,
        watch,
    };
    while !search.watch.is_over() && search.follow_roots(graph) {}

    search.count_references_of_strays(graph);
    search.follow_guesses(graph);
    // A value with more references than the strays explain has a holder that we do not know.
    search.follow_strays(graph, Name::UNEXPLAINED, |graph, marks, value| {
        marks.stray(value.slot).is_some_and(|stray| !stray.may_be_held) && has_unknown_holder(graph, marks, value)
    });
    search.follow_guesses(graph);
    // What only a guess of another stray holds comes after that guess has been followed.
    search.follow_strays(graph, Name::CYCLES, |graph, marks, value| !has_unknown_holder(graph, marks, value));
    search.follow_guesses(graph);
    search.follow_strays(graph, Name::UNEXPLAINED, |_, _, _| true);
    (search.found, search.tree)
}

fn has_unknown_holder(graph: &impl Graph, marks: &Marks, value: Value) -> bool {
    marks.stray(value.slot).is_some_and(|stray| graph.references(value).is_none_or(|count| count > stray.holders))
}

impl Search<'_, '_> {
    /// Searches from the next group of roots, and says whether there was one.
    fn follow_roots(&mut self, graph: &mut impl Graph) -> bool {
        (self.first_vertex, self.holder) = (self.tree.vertices(), ROOT);
        let start = self.found.entries.len() as u32;
        let has_group = graph.visit_roots(self);
        let entries = start..self.found.entries.len() as u32;
        if !entries.is_empty() {
            self.found.stages.push(Stage::Roots { entries, first_vertex: self.first_vertex });
        }
        self.drain(graph);
        has_group
    }

    fn count_references_of_strays<G: Graph>(&mut self, graph: &mut G) {
        let mut cursor = G::Cursor::default();
        while let Some(value) = self.next_stray(graph, &mut cursor) {
            graph.visit(value, &mut ReferenceCounter { marks: &mut self.found.marks, slot: value.slot });
        }
    }

    /// Follows the guesses in the order in which they were made, each with those that it leads to.
    fn follow_guesses(&mut self, graph: &mut impl Graph) {
        let start = self.found.entries.len() as u32;
        self.guesses.reverse();
        while let Some(guess) = self.guesses.pop().filter(|_| self.may_go_on()) {
            if has_unknown_holder(graph, &self.found.marks, guess.value) {
                self.found.entries.push(guess);
                self.follow_one(graph, guess.value);
            }
        }
        self.guesses = Vec::new();
        self.found.stages.push(Stage::Guesses { entries: start..self.found.entries.len() as u32 });
    }

    fn follow_strays<G: Graph>(&mut self, graph: &mut G, root: Name, is_chosen: impl Fn(&G, &Marks, Value) -> bool) {
        let (start, mut cursor) = (self.tree.vertices(), G::Cursor::default());
        while let Some(value) = self.next_stray(graph, &mut cursor) {
            if is_chosen(graph, &self.found.marks, value) {
                self.follow_one(graph, value);
            }
        }
        self.found.stages.push(Stage::Strays { root, vertices: start..self.tree.vertices() });
    }

    fn next_stray<G: Graph>(&mut self, graph: &G, cursor: &mut G::Cursor) -> Option<Value> {
        self.may_go_on().then(|| graph.next_value(cursor, |slot| self.found.marks.stray(slot).is_some()))?
    }

    fn follow_one(&mut self, graph: &mut impl Graph, value: Value) {
        self.first_vertex = self.tree.vertices();
        self.pending.push((value, ROOT));
        self.drain(graph);
    }

    fn drain(&mut self, graph: &mut impl Graph) {
        while let Some((value, holder)) = self.pending.pop().filter(|_| self.may_go_on()) {
            if let Mark::Vertex(vertex) = self.found.marks.get(value.slot) {
                self.tree.add_edge(holder, vertex);
            } else {
                self.holder = self.tree.add_vertex(holder);
                self.found.marks.set(value.slot, Mark::Vertex(self.holder));
                graph.visit(value, self);
                // The stack of a long list is given back as it empties, while the tree grows.
                if self.pending.capacity() > (self.pending.len() + (1 << 16)) * 2 {
                    self.pending.shrink_to(self.pending.len() * 3 / 2);
                }
            }
        }
    }

    #[inline]
    fn may_go_on(&mut self) -> bool {
        let Self { found, tree, pending, guesses, tally, watch, .. } = self;
        watch.allows(|| {
            let lists = (found.entries.len() + guesses.len()) * size_of::<Entry>() + size_of_val(&found.stages[..]);
            // The stack is gone before the dominators are sought.
            let passing = size_of_val(&pending[..]).max(tree.bytes_to_come());
            let is_full = tree.vertices() as usize + (1 << 16) > MAX_VERTICES;
            if is_full { usize::MAX } else { found.marks.bytes() + tree.bytes() + lists + passing + tally.bytes() }
        })
    }
}

impl Visitor for Search<'_, '_> {
    #[inline]
    fn owns(&mut self, step: Step, kind: Name, block: Block, is_value: bool) {
        if self.may_go_on()
            && let Mark::Unseen(_) = self.found.marks.get(block.slot)
        {
            // A root's own blocks need no second pass, as their path is known.
            if self.holder == ROOT {
                self.tally.add(ShapeId::ROOT, step, kind, block, is_value);
            }
            self.found.marks.set(block.slot, if self.holder == ROOT { Mark::Counted } else { Mark::Owned });
        }
    }

    #[inline]
    fn holds(&mut self, step: Step, value: Value) {
        if !self.may_go_on() {
            return;
        }
        let (holder, is_element) = (self.holder, step == Step::ELEMENT);
        match self.found.marks.get(value.slot) {
            Mark::Owned | Mark::Counted => {}
            Mark::Vertex(vertex) if vertex < self.first_vertex => {}
            Mark::Vertex(vertex) => {
                let recent = &mut self.recent_edges[vertex as usize % RECENT_EDGES];
                if std::mem::replace(recent, (holder, vertex)) != (holder, vertex) {
                    self.tree.add_edge(holder, vertex);
                }
            }
            // A container that holds a value twice is still its only holder.
            Mark::Pending(earlier) if earlier == holder && is_element => {}
            Mark::Pending(_) | Mark::Unseen(_) => {
                self.found.marks.set(value.slot, Mark::Pending(holder));
                self.pending.push((value, holder));
                if holder == ROOT {
                    self.found.entries.push(Entry { holder, step, value });
                }
            }
        }
    }

    fn may_hold(&mut self, step: Step, value: Value) {
        if self.may_go_on() && self.found.marks.stray(value.slot).is_some() {
            self.guesses.push(Entry { holder: self.holder, step, value });
        }
    }
}

/// Notes what a value without a root holds.
struct ReferenceCounter<'a> {
    marks: &'a mut Marks,
    /// Of that value itself.
    slot: u32,
}

impl Visitor for ReferenceCounter<'_> {
    fn owns(&mut self, _: Step, _: Name, block: Block, _: bool) {
        if block.slot != self.slot {
            self.marks.note(block.slot, |stray| stray.is_part = true);
        }
    }

    fn holds(&mut self, _: Step, value: Value) {
        self.marks.note(value.slot, |stray| stray.holders += 1);
    }

    fn may_hold(&mut self, _: Step, value: Value) {
        self.marks.note(value.slot, |stray| stray.may_be_held = true);
    }
}
