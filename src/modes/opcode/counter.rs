//! The work of PHP's thread at each opline: finding its counter, and counting.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crossbeam_channel::Sender;
use prof_profile::{FrameId, FunctionId, Kind, Op};
use prof_recorder::{MarkerId, Recorder};
use prof_vm::{Code, Frame};
use prof_zend::{Live, current_stack, guard, opcodes};
use rustc_hash::FxHashMap;

use super::export::{COUNTERS, Counters, FIRST_FRAME, OplineCounts};
use crate::modes::call_tree::{Cursor, Position};
use crate::session::RunningProfile;

const MAX_COUNTERS: usize = 1 << 24;
/// Past this, calls are folded as in a full tree, which leaves the rest for one set of counters per function.
const FOLD_AT: usize = MAX_COUNTERS / 4 * 3;

prof_zend::per_thread!(fn with_slot, in_leaf: Option<Counter> = None);

/// Gives the counter that was there.
pub fn replace(counter: Option<Counter>) -> Option<Counter> {
    with_slot(|slot| std::mem::replace(slot, counter)).flatten()
}

pub fn with_counter(work: impl FnOnce(&mut Counter)) {
    with_slot(|counter| counter.as_mut().map(work));
}

pub struct Counter {
    /// The frame that ran the last opline, the address of its code, and its counters.
    frame: usize,
    code: usize,
    first: usize,
    len: usize,
    counters: Arc<Counters>,
    used: usize,
    /// Takes the position of each counter that has run over.
    overflows: Sender<usize>,
    cursor: Cursor,
    /// The frame of the first opline, by a node's key.
    layouts: FxHashMap<u64, FrameId>,
}

pub struct Hooks;

impl opcodes::Hooks for Hooks {
    #[inline(always)]
    fn step(frame: Frame<Live>) {
        // The usual case calls nothing, so the compiler saves no registers for it.
        let is_unusual = |counter: &Counter| counter.counter_of(frame).and_then(|at| counter.count(at)).is_none();
        // SAFETY: it only counts.
        if unsafe { in_leaf(|counter| counter.as_ref().is_some_and(is_unusual)) } == Some(true) {
            guard::out_of_line(frame, |frame| with_counter(|counter| _ = counter.count_in_general(frame)));
        }
    }
}

impl Counter {
    pub fn new(profile: &Arc<RunningProfile>) -> Option<Self> {
        profile.with_data(|_, counts: &mut OplineCounts| {
            let (mut cursor, overflows) = (Cursor::new(&counts.tree, profile), counts.overflows.0.clone());
            cursor.tells_code_apart = true;
            let (counters, layouts) = (Arc::clone(&counts.counters), FxHashMap::default());
            Self { frame: 0, code: 0, first: 0, len: 0, counters, used: 0, overflows, cursor, layouts }
        })
    }

    pub fn open_marker(&mut self, id: MarkerId, frames: &[(Kind, &[u8])]) {
        if let Some(marker) = self.cursor.with_recorder(|recorder| recorder.marker(frames)) {
            self.cursor.follow(current_stack());
            self.cursor.open_marker(id, marker);
            self.frame = 0;
        }
    }

    pub fn close_marker(&mut self, id: MarkerId) {
        if self.cursor.close_marker(id).is_some() {
            self.cursor.rebuild(current_stack());
            self.frame = 0;
        }
    }

    /// For a switch of coroutines, whose frames may lie where those of an ended one did.
    pub fn forget_stack(&mut self) {
        self.cursor.entries.truncate(1);
        self.frame = 0;
    }

    /// Where the opline's counter is, if it belongs to the frame that ran the last one.
    #[inline(always)]
    fn counter_of(&self, frame: Frame<Live>) -> Option<usize> {
        let index = Code::<Live>::index_from(self.code, frame.opline());
        (frame.address() == self.frame && index < self.len).then(|| self.first + index)
    }

    /// Fails if the counter is full.
    #[inline(always)]
    fn count(&self, at: usize) -> Option<()> {
        let counter = self.counters.get(at);
        counter.load(Relaxed).checked_add(1).map(|count| counter.store(count, Relaxed))
    }

    #[inline(always)]
    fn count_in_general(&mut self, frame: Frame<Live>) -> Option<()> {
        let at = self.counter_of(frame).or_else(|| self.switch(frame).and_then(|()| self.counter_of(frame)))?;
        self.count(at).or_else(|| self.carry(at))
    }

    /// A batch that is cut between these two steps lacks the count, and the next one has it.
    #[cold]
    fn carry(&self, at: usize) -> Option<()> {
        self.counters.get(at).store(0, Relaxed);
        self.overflows.send(at).ok()
    }

    /// After a call or a return.
    #[inline(always)]
    fn switch(&mut self, frame: Frame<Live>) -> Option<()> {
        let (function, cursor) = (frame.function()?, &mut self.cursor);
        if cursor.usual_call(frame, |_, id, _| Some(Position::of(id))).is_some() {
            // It is pushed.
        } else if frame.caller() == cursor.top().frame {
            let node = cursor.callee(function)?;
            cursor.push(frame.address(), Position::of(node));
        } else {
            // After a return, the frame is mostly a step or two down: a built-in function may stand in between.
            let mut near = cursor.entries.iter().copied().enumerate().rev().take(4);
            match near.find(|(_, entry)| entry.frame == frame.address()) {
                Some((at, entry)) if cursor.is_node_of(entry.position.node(), function) => {
                    cursor.entries.truncate(at + 1)
                }
                Some(_) => cursor.rebuild(frame.stack()),
                None => cursor.follow(frame.stack()),
            }
        }
        let code = function.code()?;
        let counters = match cursor.tree.node(cursor.top().position.node()).values[COUNTERS].load(Relaxed) {
            0 => self.add_counters(code)?,
            counters => counters,
        };
        (self.frame, self.code) = (frame.address(), code.start);
        (self.first, self.len) = (counters as u32 as usize, (counters >> 32) as usize);
        Some(())
    }

    fn grow(&mut self, least_len: usize) -> Option<()> {
        let larger = Arc::new(self.counters.grown(self.used, least_len)?);
        self.cursor
            .profile
            .as_ref()?
            .with_data(|_, counts: &mut OplineCounts| counts.counters = Arc::clone(&larger))?;
        self.counters = larger;
        Some(())
    }

    #[cold]
    fn add_counters(&mut self, code: Code<Live>) -> Option<u64> {
        let (first, used) = (self.used, self.used + code.len as usize);
        if used > self.counters.len() / 4 * 3 && !self.cursor.is_crowded {
            self.cursor.is_crowded = used > FOLD_AT || self.grow(used).is_none();
        }
        self.used = Some(used).filter(|&used| used <= self.counters.len())?;
        let node = self.cursor.tree.node(self.cursor.top().position.node());
        let key = node.key.load(Relaxed);
        let first_frame = match self.layouts.get(&key) {
            Some(&frame) => frame,
            None => {
                let function = FunctionId(node.function.load(Relaxed));
                let frame = self.cursor.with_recorder(|it| lay_out(function, code, it))?;
                *self.layouts.entry(key).or_insert(frame)
            }
        };
        let counters = u64::from(code.len) << 32 | first as u64;
        node.values[FIRST_FRAME].store(first_frame.0.into(), Relaxed);
        node.values[COUNTERS].store(counters, Release);
        Some(counters)
    }
}

/// Adds a frame for each opline, and gives the first.
fn lay_out(function: FunctionId, code: Code<Live>, recorder: &mut Recorder) -> FrameId {
    let first = FrameId(recorder.profile.stacks.frames().len() as u32);
    let mut ids = [None; 256];
    for opline in code.oplines() {
        let line = recorder.line(function, opline.line().unwrap_or(0));
        let stacks = &mut recorder.profile.stacks;
        let number = opline.opcode().unwrap_or(0);
        let opcode = *ids[usize::from(number)].get_or_insert_with(|| stacks.opcode(opcodes::name(number).to_owned()));
        let op = Some(Op { index: opline.index, opcode });
        stacks.push_frame(prof_profile::Frame { op, ..prof_profile::Frame::at(function, line) });
    }
    first
}
