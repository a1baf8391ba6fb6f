//! A profile as functions that are entered and left, which takes two entries a node where samples would spell
//! out every stack.

use std::io;

use prof_profile::{FunctionId, Run};

use crate::view::{CallTree, View, sum};

#[derive(Clone, Copy)]
pub struct Event {
    pub is_entry: bool,
    pub function: FunctionId,
    pub at: u64,
}

struct Cursor<F> {
    take: F,
    open: Vec<FunctionId>,
    now: u64,
}

impl<F: FnMut(Event) -> io::Result<()>> Cursor<F> {
    fn enter(&mut self, function: FunctionId) -> io::Result<()> {
        self.open.push(function);
        (self.take)(Event { is_entry: true, function, at: self.now })
    }

    fn leave_to(&mut self, depth: usize) -> io::Result<()> {
        let mut left = self.open.drain(depth..).rev();
        left.try_for_each(|function| (self.take)(Event { is_entry: false, function, at: self.now }))
    }
}

/// Lays the stacks side by side, each as long as its value. Returns where the last one ends.
pub fn summed(
    view: &View,
    tree: &CallTree,
    values: &[u64],
    take: impl FnMut(Event) -> io::Result<()>,
) -> io::Result<u64> {
    let own = tree.gather(values);
    let totals = tree.inclusive(&own);
    let mut cursor = Cursor { take, open: Vec::new(), now: 0 };
    for visit in tree.walk().iter().filter(|visit| totals[visit.node as usize] != 0) {
        cursor.leave_to(visit.depth as usize)?;
        cursor.enter(view.function_of(tree.labels[visit.node as usize]))?;
        cursor.now = sum([cursor.now, own[visit.node as usize]]);
    }
    cursor.leave_to(0).map(|()| cursor.now)
}

/// A run's samples, in nanoseconds since it began. Returns where the last one ends.
pub fn timed(view: &View, run: &Run, take: impl FnMut(Event) -> io::Result<()>) -> io::Result<u64> {
    let mut cursor = Cursor { take, open: Vec::new(), now: 0 };
    let mut stack = Vec::new();
    for sample in &run.timeline.samples {
        // `--focus` leaves gaps.
        let start = sample.time_ns.saturating_sub(sample.wall_ns);
        if start > cursor.now {
            cursor.leave_to(0)?;
            cursor.now = start;
        }
        stack.clear();
        stack.extend(view.stacks.ancestry(sample.node()).map(|node| view.function_at(node)));
        stack.reverse();
        let shared = cursor.open.iter().zip(&stack).take_while(|(open, function)| open == function).count();
        cursor.leave_to(shared)?;
        stack[shared..].iter().try_for_each(|&function| cursor.enter(function))?;
        cursor.now = sum([cursor.now, sample.wall_ns]);
    }
    cursor.leave_to(0).map(|()| cursor.now)
}
