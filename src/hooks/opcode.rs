//! `opcode` mode: counts each opline in each calling context. Times come from the sampler, which is exact to the
//! opline here, as the engine saves each one before it calls a handler.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU16};

use prof_profile::{FrameId, FunctionId, Op, OpCounts, Stacks};
use prof_zend::{Code, Frame, Live, Stack, guard, ini, opcodes};
use rustc_hash::FxHashMap;

use super::Source;
use super::arena::{Arena, resident};
use super::cursor::{Cursor, Position};
use super::tree::{Export, ROOT, Tree};
use crate::record::{Label, MarkerId, Record};
use crate::session::Session;

/// The meanings of a node's values: where its counters begin, with their number in the upper half, and the frame of
/// its first opline.
const COUNTERS: usize = 0;
const FIRST_FRAME: usize = 1;
const FIRST_COUNTERS: usize = 1 << 20;
const MAX_COUNTERS: usize = 1 << 24;
/// Past this, calls are folded as in a full tree, which leaves the rest for one set of counters per function.
const FOLD_AT: usize = MAX_COUNTERS / 4 * 3;

/// They are narrow so that they stay in the processor's cache. One that is full is emptied into [`Harvest::carried`].
type Counters = Arena<AtomicU16>;

static IS_PROCESS_WIDE: AtomicBool = AtomicBool::new(false);

prof_zend::per_request!(fn with_slot, in_leaf: Option<Counter> = None);
prof_zend::per_request!(fn with_is_installed: bool = false);

fn with_counter(work: impl FnOnce(&mut Counter)) {
    with_slot(|counter| counter.as_mut().map(work));
}

struct Counter {
    /// The frame that ran the last opline, the address of its code, and its counters.
    frame: usize,
    code: usize,
    first: usize,
    len: usize,
    counters: Arc<Counters>,
    used: usize,
    cursor: Cursor,
    /// The frame of the first opline, by a node's key.
    layouts: FxHashMap<u64, FrameId>,
}

struct Hooks;

impl opcodes::Hooks for Hooks {
    #[inline(always)]
    fn step(frame: Frame<Live>) {
        // The usual case calls nothing, so the compiler saves no registers for it.
        let is_unusual = |counter: &Counter| counter.counter_of(frame).and_then(|at| counter.count(at)).is_none();
        if in_leaf(|counter| counter.as_ref().is_some_and(is_unusual)) == Some(true) {
            guard::out_of_line(frame, |frame| with_counter(|counter| _ = counter.count_in_general(frame)));
        }
    }
}

/// Only for use at startup. With handlers for the whole process, opcache may go on optimising and caching, as long as
/// no other process reads the result. The JIT would print a warning and switch itself off.
pub fn set_process_wide(is_process_wide: bool) {
    IS_PROCESS_WIDE.store(is_process_wide, Relaxed);
    if is_process_wide {
        ini::set_at_startup(c"opcache.file_cache_only", c"0");
        ini::set_at_startup(c"opcache.file_cache", c"");
        ini::set_at_startup(c"opcache.jit", c"disable");
        ini::set_at_startup(c"opcache.jit_buffer_size", c"0");
        opcodes::install::<Hooks>();
    }
}

pub fn is_process_wide() -> bool {
    IS_PROCESS_WIDE.load(Relaxed)
}

/// Makes sure that what this request compiles has our handlers, and says whether it could. Code with handlers must
/// not reach a cache that other requests read, so opcache is off until the request ends.
pub fn install() -> bool {
    if is_process_wide() || with_is_installed(|is_installed| *is_installed) == Some(true) {
        return true;
    }
    let can = !prof_zend::IS_THREADED && ini::set_for_request(c"opcache.enable", c"0");
    if can {
        opcodes::install::<Hooks>();
        with_is_installed(|is_installed| *is_installed = true);
    }
    can
}

/// For when none of the request's code is left.
pub fn uninstall() {
    if with_is_installed(std::mem::take) == Some(true) {
        opcodes::uninstall();
    }
}

pub fn start(session: &Arc<Session>) {
    let parts = session.state().and_then(|state| match &state.source {
        Source::Ops(harvest) => Some((Arc::clone(&harvest.tree), Arc::clone(&harvest.counters))),
        _ => None,
    });
    let Some((tree, counters)) = parts else { return };
    let (cursor, layouts) = (Cursor::new(tree, Some(Arc::clone(session))), FxHashMap::default());
    with_slot(|slot| *slot = Some(Counter { frame: 0, code: 0, first: 0, len: 0, counters, used: 0, cursor, layouts }));
}

pub fn stop() {
    with_slot(Option::take);
}

/// A forked child must not free, or lock, what it shares with its parent.
pub fn abandon() {
    with_slot(|slot| std::mem::forget(slot.take()));
}

/// Only a span or the collector runs PHP code often enough to need a place in the counts.
pub fn enter(id: MarkerId, label: &Label) {
    with_counter(|counter| {
        if matches!(label, Label::Span(_) | Label::Gc)
            && let Some(function) = counter.cursor.marker_function(label)
        {
            counter.cursor.follow(Stack::current());
            counter.cursor.open_marker(id, function);
            counter.frame = 0;
        }
    });
}

pub fn leave(id: MarkerId) {
    with_counter(|counter| {
        if counter.cursor.close_marker(id) {
            counter.cursor.rebuild(Stack::current());
            counter.frame = 0;
        }
    });
}

impl Counter {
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

    /// Under the lock, so that a harvest sees the count in one place or the other.
    #[cold]
    fn carry(&self, at: usize) -> Option<()> {
        let Source::Ops(harvest) = &mut self.cursor.session.as_ref()?.state()?.source else { return None };
        *harvest.carried.entry(at).or_default() += u64::from(self.counters.get(at).swap(0, Relaxed)) + 1;
        Some(())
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
        let Source::Ops(harvest) = &mut self.cursor.session.as_ref()?.state()?.source else { return None };
        harvest.counters = Arc::clone(&larger);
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
                let stacks = &mut self.cursor.session.as_ref()?.state()?.record.recorder.stacks;
                let frame = lay_out(FunctionId(node.function.load(Relaxed)), code, stacks);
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
fn lay_out(function: FunctionId, code: Code<Live>, stacks: &mut Stacks) -> FrameId {
    let first = FrameId(stacks.frames().len() as u32);
    let mut ids = [None; 256];
    for opline in code.oplines() {
        let number = opline.opcode().unwrap_or(0);
        let opcode = *ids[usize::from(number)].get_or_insert_with(|| stacks.opcode(opcodes::name(number).to_owned()));
        let (line, op) = (opline.line().unwrap_or(0), Some(Op { index: opline.index, opcode }));
        stacks.push_frame(prof_profile::Frame { op, ..prof_profile::Frame::at(function, line) });
    }
    first
}

pub struct Harvest {
    pub(super) tree: Arc<Tree>,
    counters: Arc<Counters>,
    /// What full counters held, by their position.
    carried: BTreeMap<usize, u64>,
    export: Export,
    /// The sum of each node's counters when they were last reaped.
    sums: Vec<u64>,
    /// By a function's first frame, the positions of jumps that the opline before may take.
    fused: FxHashMap<u32, Vec<usize>>,
}

impl Harvest {
    pub fn new() -> Option<Self> {
        let counters = Arc::new(Arena::new(FIRST_COUNTERS)?);
        let (carried, export, sums, fused) = Default::default();
        Some(Self { tree: Arc::new(Tree::new()?), counters, carried, export, sums, fused })
    }

    /// Roughly: a function has a few dozen oplines.
    pub fn bytes(&self) -> usize {
        self.tree.bytes() + resident(self.tree.len.load(Relaxed) as usize * 48 * size_of::<AtomicU16>())
    }

    pub fn reap(&mut self, Record { recorder, summary, .. }: &mut Record) {
        let len = self.export.catch_up(&self.tree, &mut recorder.stacks, summary);
        self.sums.resize(len as usize, 0);
        let mut counts = Vec::new();
        for id in ROOT + 1..len {
            let node = self.tree.node(id);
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
                self.fused.entry(first_frame).or_insert_with(|| fused(&recorder.stacks, first_frame, counts.len()));
            for &jump in fused.iter() {
                if counts[jump] == 0 {
                    counts[jump] = counts[jump - 1];
                }
            }
            counts.truncate(counts.iter().rposition(|&count| count != 0).map_or(0, |last| last + 1));
            let parent = self.export.id(node.parent.load(Relaxed)).map_or(0, |parent| parent.0 + 1);
            recorder.op_counts.push(OpCounts::new(parent, first_frame, &counts));
        }
    }
}

fn fused(stacks: &Stacks, first_frame: u32, len: usize) -> Vec<usize> {
    let name = |index: usize| stacks.frames()[first_frame as usize + index].op.map_or("", |op| &stacks[op.opcode]);
    (1..len).filter(|&index| opcodes::can_fuse(name(index - 1), name(index))).collect()
}
