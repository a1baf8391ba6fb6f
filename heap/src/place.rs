//! The second pass: breadth first over the values that the search has found, giving each its shape.

use crate::dominators::Dominators;
use crate::limits::Watch;
use crate::marks::{Mark, Marks};
use crate::search::{Entry, Found, ROOT, Stage};
use crate::shapes::ShapeId;
use crate::tally::Tally;
use crate::{Block, Graph, Name, Step, Value, Visitor};

struct Placer<'a, 'b> {
    marks: Marks,
    dominators: Dominators,
    /// The shape of each vertex that has been reached.
    shapes: Vec<Option<ShapeId>>,
    /// The values of the next level.
    queue: Vec<Value>,
    /// The first vertex of the stage that is being repeated.
    first_vertex: u32,
    /// The shape and the slot of the value that is being visited.
    shape: ShapeId,
    slot: u32,
    tally: &'a mut Tally<'b>,
    watch: &'a mut Watch<'b>,
}

pub(crate) fn run<'b, G: Graph>(
    graph: &mut G,
    Found { marks, entries, stages }: Found,
    dominators: Dominators,
    tally: &mut Tally<'b>,
    watch: &mut Watch<'b>,
) {
    let mut shapes = vec![None; dominators.immediate.len()];
    shapes[ROOT as usize] = Some(ShapeId::ROOT);
    let (queue, shape) = (Vec::new(), ShapeId::ROOT);
    let mut placer = Placer { marks, dominators, shapes, queue, first_vertex: 0, shape, slot: 0, tally, watch };
    for stage in stages {
        match stage {
            Stage::Roots { entries: range, first_vertex } => {
                (placer.shape, placer.first_vertex) = (ShapeId::ROOT, first_vertex);
                range.map(|at| entries[at as usize]).for_each(|entry| placer.holds(entry.step, entry.value));
                placer.drain(graph);
            }
            Stage::Guesses { entries: range } => range.for_each(|at| placer.follow_one(graph, entries[at as usize])),
            Stage::Strays { vertices, .. } if vertices.is_empty() => {}
            Stage::Strays { root, vertices } => {
                let mut cursor = G::Cursor::default();
                while let Some(value) = graph.next_value(&mut cursor, |slot| {
                    matches!(placer.marks.get(slot), Mark::Vertex(vertex)
                        if vertices.contains(&vertex) && placer.dominators.immediate[vertex as usize] == ROOT)
                }) && !placer.watch.is_over()
                {
                    placer.follow_one(graph, Entry { holder: ROOT, step: Step::named(root), value });
                }
            }
        }
    }
}

impl Placer<'_, '_> {
    fn follow_one(&mut self, graph: &mut impl Graph, Entry { holder, step, value }: Entry) {
        if let (Mark::Vertex(vertex), Some(shape)) = (self.marks.get(value.slot), self.shapes[holder as usize])
            && self.shapes[vertex as usize].is_none()
        {
            self.first_vertex = vertex;
            self.shapes[vertex as usize] = Some(self.tally.shapes.below(shape, step));
            self.queue.push(value);
            self.drain(graph);
        }
    }

    fn drain(&mut self, graph: &mut impl Graph) {
        let mut level = Vec::new();
        while !self.queue.is_empty() {
            std::mem::swap(&mut level, &mut self.queue);
            for value in level.drain(..) {
                if self.watch.allows(|| 0)
                    && let Mark::Vertex(vertex) = self.marks.get(value.slot)
                    && let Some(shape) = self.shapes[vertex as usize]
                {
                    (self.shape, self.slot) = (shape, value.slot);
                    graph.visit(value, self);
                }
            }
        }
    }
}

impl Visitor for Placer<'_, '_> {
    #[inline]
    fn owns(&mut self, step: Step, kind: Name, block: Block, is_value: bool) {
        if block.slot == self.slot {
            // A second report of the value's own block must not count.
            self.slot = u32::MAX;
        } else if self.watch.allows(|| 0) && self.marks.get(block.slot) == Mark::Owned {
            self.marks.set(block.slot, Mark::Counted);
        } else {
            return;
        }
        self.tally.add(self.shape, step, kind, block, is_value);
    }

    #[inline]
    fn holds(&mut self, step: Step, value: Value) {
        let Mark::Vertex(vertex) = self.marks.get(value.slot) else { return };
        let at = vertex as usize;
        if vertex < self.first_vertex || !self.watch.allows(|| 0) {
            return;
        }
        let shapes = &mut self.tally.shapes;
        match (self.shapes[at], self.dominators.is_shared[at]) {
            (Some(shape), true) => return shapes.note_other_holder(shape, self.shape, step),
            (Some(_), false) => return,
            (None, true) => {
                let dominator = self.shapes[self.dominators.immediate[at] as usize].unwrap_or(ShapeId::ROOT);
                self.shapes[at] = Some(shapes.shared_below(dominator, self.shape, step));
            }
            (None, false) => self.shapes[at] = Some(shapes.below(self.shape, step)),
        }
        self.queue.push(value);
    }

    fn may_hold(&mut self, _: Step, _: Value) {}
}
