//! `trace` mode: counts every call, and times it.
//!
//! The clock is read when a call begins and ends, and the time in between goes to the node that was running. Where
//! that would cost more than the calls themselves, a node becomes untimed: its time is measured together with its
//! caller's. Ticks that find it running move their share over; with too few ticks, its share is estimated from the
//! calls that were timed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use prof_profile::{FunctionId, Metric, NodeId};
use prof_zend::{Frame, Live, Stack, calls};
use rustc_hash::FxHashMap;

use super::Source;
use super::cursor::{Cursor, Entry, Position};
use super::tree::{Export, Node, ROOT, Tree};
use crate::clock::{self, Calibration};
use crate::record::{Label, MarkerId, Record, SHUTDOWN, STARTUP, Ticks};
use crate::session::Session;

/// The meanings of a node's values. Its time is in the clock's units, and its own.
const CALLS: usize = 0;
const TIME: usize = 1;
/// A node becomes untimed after this many calls, if they took less than this many nanoseconds each.
const UNTIMED_AFTER: (u64, u64) = (6, 500);
/// After this many nanoseconds without an event, the CPU clock is asked how much of that was waiting.
const MAY_HAVE_WAITED_NS: u64 = 40_000;

static IS_ALLOWED: AtomicBool = AtomicBool::new(false);

prof_zend::per_request!(fn with_slot, in_leaf: Option<Tracer> = None);

#[inline(always)]
fn with_tracer(work: impl FnOnce(&mut Tracer)) {
    with_slot(|tracer| tracer.as_mut().map(work));
}

/// What the ticker sees of the tracer.
#[derive(Default)]
struct Shared {
    /// The top's position.
    running: AtomicU64,
    /// A longer gap between two readings of the clock gets a closer look. A tick sets it to 0, in place of an interrupt.
    attention: AtomicU64,
}

struct Tracer {
    cursor: Cursor,
    shared: Arc<Shared>,
    /// The clock when it was last read.
    last: u64,
    /// The two limits above, in the clock's units.
    short_call: u64,
    long_gap: u64,
    /// Wall time less CPU time, when that was last asked.
    waited_ns: u64,
    /// The node that has the time outside any function.
    outside: u32,
}

pub struct Hooks;

impl calls::Hooks for Hooks {
    fn is_tracing() -> bool {
        with_slot(|tracer| tracer.is_some()) == Some(true)
    }

    // The usual cases call nothing, so the compiler saves no registers for them.
    #[inline(always)]
    fn begin(frame: Frame<Live>) {
        #[inline(never)]
        extern "C" fn in_general(frame: Frame<Live>) {
            with_tracer(|tracer| tracer.begin(frame));
        }
        if in_leaf(|tracer| tracer.as_mut().is_some_and(|tracer| tracer.begin_untimed(frame).is_none())) == Some(true) {
            in_general(frame);
        }
    }

    #[inline(always)]
    fn end(frame: usize) {
        #[inline(never)]
        extern "C" fn in_general(frame: usize) {
            with_tracer(|tracer| tracer.end(frame));
        }
        if in_leaf(|tracer| tracer.as_mut().is_some_and(|tracer| tracer.end_untimed(frame).is_none())) == Some(true) {
            in_general(frame);
        }
    }
}

/// Only for use at startup.
pub fn set_allowed(is_allowed: bool) {
    IS_ALLOWED.store(is_allowed, Relaxed);
    if is_allowed {
        calls::register::<Hooks>();
    }
}

pub fn is_allowed() -> bool {
    IS_ALLOWED.load(Relaxed)
}

/// Finds the cost of a call by making some through the real hooks. Do it before the session starts.
pub fn calibrate() -> Calibration {
    Calibration::once(|| {
        let mut tracer = Tracer::new(Cursor::new(Arc::new(Tree::new()?), None), Arc::default(), 0.0);
        tracer.cursor.push(0, Position::of(ROOT));
        with_slot(|slot| *slot = Some(tracer));
        let costs = calls::rehearse::<Hooks, _>(|call| {
            let timed = clock::least_ps(call);
            with_tracer(|tracer| tracer.cursor.tree.node(ROOT + 1).is_untimed.store(true, Relaxed));
            (timed, clock::least_ps(call))
        });
        with_slot(Option::take);
        Some(costs)
    })
}

pub fn start(session: &Arc<Session>) {
    let parts = session.state().and_then(|state| match &state.source {
        Source::Calls(harvest) => Some((Arc::clone(&harvest.tree), Arc::clone(&harvest.shared), harvest.started.1)),
        _ => None,
    });
    let Some((tree, shared, started)) = parts else { return };
    let mut tracer = Tracer::new(Cursor::new(tree, Some(Arc::clone(session))), shared, calibrate().units_per_ns);
    tracer.last = started;
    tracer.set_outside(if Stack::top() == 0 { STARTUP } else { SHUTDOWN });
    tracer.rebuild(Stack::current());
    with_slot(|slot| *slot = Some(tracer));
    calls::awaken::<Hooks>();
}

/// A forked child must not free, or lock, what it shares with its parent.
pub fn abandon() {
    with_slot(|slot| std::mem::forget(slot.take()));
}

pub fn stop() {
    settle();
    with_slot(Option::take);
}

/// Answers the pending ticks.
pub fn settle() {
    with_tracer(Tracer::settle);
}

pub fn enter(id: MarkerId, label: &Label) {
    with_tracer(|tracer| {
        let function = tracer.cursor.session.as_ref().and_then(|session| {
            let record = &mut session.state()?.record;
            label.functions(&mut record.names, &mut record.recorder.stacks)[0]
        });
        if let Some(function) = function {
            tracer.read_clock();
            tracer.cursor.follow(Stack::current());
            tracer.cursor.open_marker(id, function);
            count(tracer.cursor.tree.node(tracer.cursor.top().position.node()));
            tracer.publish();
        }
    });
}

/// Gives the marker's node. A script that was compiled becomes the marker's child, and takes its time.
pub fn leave(id: MarkerId, script: Option<FunctionId>) -> Option<NodeId> {
    with_slot(|tracer| {
        let tracer = tracer.as_mut()?;
        // A bailout or a fiber may have left other frames on top.
        if tracer.cursor.top().frame != if id.anchor == 0 { Cursor::NO_FRAME } else { id.anchor } {
            tracer.read_clock();
            tracer.cursor.rebuild(Stack::current());
        }
        tracer.cursor.close_marker(id).then_some(())?;
        let marker = tracer.cursor.top().position.node();
        let node = script.map_or(marker, |script| tracer.cursor.named_child(marker, script));
        tracer.cursor.entries.last_mut()?.position = Position::of(node);
        tracer.read_clock();
        tracer.cursor.pop();
        tracer.publish();
        Some(NodeId(node - 1))
    })?
}

#[inline(always)]
fn count(node: &Node) {
    node.values[CALLS].store(node.values[CALLS].load(Relaxed) + 1, Relaxed);
}

impl Tracer {
    fn new(cursor: Cursor, shared: Arc<Shared>, units_per_ns: f64) -> Self {
        let units = |ns: u64| (ns as f64 * units_per_ns) as u64;
        let long_gap = Some(units(MAY_HAVE_WAITED_NS)).filter(|&gap| gap > 0).unwrap_or(u64::MAX);
        Self {
            cursor,
            shared,
            last: clock::now(),
            short_call: units(UNTIMED_AFTER.1),
            long_gap,
            waited_ns: 0,
            outside: ROOT,
        }
    }

    #[inline(always)]
    fn begin_untimed(&mut self, frame: Frame<Live>) -> Option<()> {
        let if_untimed =
            |caller: Position, id, node: &Node| node.is_untimed.load(Relaxed).then(|| caller.with_node(id));
        let (position, node) = self.cursor.usual_call(frame, if_untimed)?;
        count(node);
        self.shared.running.store(position.0, Relaxed);
        Some(())
    }

    #[inline(always)]
    fn end_untimed(&mut self, frame: usize) -> Option<()> {
        let &[.., caller, top] = &*self.cursor.entries else { return None };
        (top.frame == frame && top.position.owner() != top.position.node() && !caller.is_delegator()).then_some(())?;
        self.cursor.entries.pop();
        self.shared.running.store(caller.position.0, Relaxed);
        Some(())
    }

    #[inline(always)]
    fn begin(&mut self, frame: Frame<Live>) {
        if frame.caller() != self.cursor.top().frame {
            self.find_caller(frame);
        }
        let node = frame.function().and_then(|function| self.cursor.callee(function));
        let position = node.map_or(self.cursor.top().position, |node| {
            count(self.cursor.tree.node(node));
            self.cursor.position_of(node)
        });
        if position.owner() == position.node() {
            self.read_clock();
        }
        self.cursor.push(frame.address(), position);
        self.shared.running.store(position.0, Relaxed);
    }

    #[inline(always)]
    fn end(&mut self, frame: usize) {
        let Entry { frame: expected, position, .. } = self.cursor.top();
        if expected != frame {
            return self.end_unexpectedly(frame);
        }
        if position.owner() == position.node() {
            self.read_clock();
            self.judge(self.cursor.tree.node(position.node()));
        }
        self.cursor.pop();
        if self.cursor.top().is_delegator() {
            self.leave_delegators();
        }
        self.publish();
    }

    /// After a timed call, decides whether the next will be. The first call does not count, as it finds all cold.
    #[inline(always)]
    fn judge(&self, node: &Node) {
        let (calls, time) = (node.values[CALLS].load(Relaxed), node.values[TIME].load(Relaxed));
        if calls == 1 {
            node.call_time.store(time as u32, Relaxed);
        } else if calls >= UNTIMED_AFTER.0 {
            let later = time.saturating_sub(node.call_time.load(Relaxed).into());
            // An outermost frame has no caller to be timed with.
            if later < (calls - 1) * self.short_call
                && node.parent.load(Relaxed) != ROOT
                && !node.is_untimed.swap(true, Relaxed)
            {
                node.call_time.store((later / (calls - 1)) as u32, Relaxed);
                node.timed_calls.store(calls as u32, Relaxed);
            }
        }
    }

    #[inline(always)]
    fn publish(&self) {
        self.shared.running.store(self.cursor.top().position.0, Relaxed);
    }

    /// Gives the time since the last reading to the top's owner.
    #[inline(always)]
    fn read_clock(&mut self) {
        let now = clock::now();
        let gap = now.saturating_sub(std::mem::replace(&mut self.last, now));
        let owner = Some(self.cursor.top().position.owner()).filter(|&owner| owner != ROOT).unwrap_or(self.outside);
        let time = &self.cursor.tree.node(owner).values[TIME];
        time.store(time.load(Relaxed) + gap, Relaxed);
        if gap > self.shared.attention.load(Relaxed) {
            self.attend(owner, gap);
        }
    }

    #[cold]
    fn attend(&mut self, owner: u32, gap: u64) {
        let has_ticked = self.shared.attention.swap(self.long_gap, Relaxed) == 0;
        if gap > self.long_gap {
            self.note_wait(owner, gap);
        }
        if has_ticked {
            self.settle_ticks();
        }
    }

    fn note_wait(&mut self, owner: u32, gap: u64) -> Option<()> {
        let session = self.cursor.session.as_ref()?;
        let cpu_ns = session.cpu_ns();
        let waited_ns = session.elapsed_ns().saturating_sub(cpu_ns);
        // On a busy machine the kernel often takes the processor away in that very call. The next node is not to blame.
        let now = clock::now();
        let delay = now.saturating_sub(std::mem::replace(&mut self.last, now));
        self.cursor.tree.node(owner).values[TIME].fetch_add(delay, Relaxed);
        let gap = gap + delay;
        let more_ns = waited_ns.saturating_sub(std::mem::replace(&mut self.waited_ns, waited_ns));
        // Less is the noise of reading two clocks.
        if more_ns > MAY_HAVE_WAITED_NS / 10 {
            let gap_ns = (gap as f64 / self.long_gap as f64 * MAY_HAVE_WAITED_NS as f64) as u64;
            let Source::Calls(harvest) = &mut session.state()?.source else { return None };
            *harvest.waited_ns.entry(owner).or_default() += more_ns.min(gap_ns);
        }
        Some(())
    }

    #[cold]
    fn find_caller(&mut self, frame: Frame<Live>) {
        self.read_clock();
        let mut callers = frame.stack();
        callers.next();
        self.cursor.follow(callers);
        if frame.caller() == 0 {
            self.set_outside(SHUTDOWN);
        }
    }

    #[cold]
    fn end_unexpectedly(&mut self, frame: usize) {
        self.read_clock();
        let mut stack = Stack::current();
        if Stack::top() == frame {
            stack.next();
        }
        // Mostly this is `Fiber::resume`, a little below frames that are suspended now.
        if self.cursor.entries.iter().rev().take(64).any(|entry| entry.frame == frame) {
            while self.cursor.top().frame != frame {
                self.cursor.pop();
            }
            return self.end(frame);
        }
        self.rebuild(stack);
        self.leave_delegators();
        self.publish();
    }

    #[cold]
    fn leave_delegators(&mut self) {
        self.read_clock();
        while self.cursor.top().is_delegator() {
            self.cursor.pop();
        }
    }

    fn rebuild(&mut self, stack: Stack<Live>) {
        self.cursor.rebuild(stack);
        self.publish();
    }

    fn set_outside(&mut self, name: &str) {
        if let Some(function) = self.cursor.engine_function(name) {
            self.outside = self.cursor.named_child(ROOT, function);
        }
    }

    fn settle(&mut self) {
        self.read_clock();
        // A bailout has taken all frames away.
        if Stack::top() == 0 && self.cursor.top().frame != Cursor::NO_FRAME {
            self.rebuild(Stack::current());
        }
        self.settle_ticks();
    }

    fn settle_ticks(&mut self) {
        let Some(session) = &self.cursor.session else { return };
        let Some(state) = &mut session.state() else { return };
        let state = &mut **state;
        let Source::Calls(harvest) = &mut state.source else { return };
        let (tree, outside) = (&self.cursor.tree, self.outside);
        let units_per_ns = self.long_gap as f64 / MAY_HAVE_WAITED_NS as f64;
        let locate = |tick: &crate::record::Tick| {
            let (node, owner) = (Position(tick.node).node(), Position(tick.node).owner());
            let ticks = &tree.node(node).ticks;
            if node != owner {
                ticks.store(ticks.load(Relaxed).saturating_add(1), Relaxed);
            }
            // One tick is mostly chance; several in a row are not.
            if node != owner
                && owner != ROOT
                && (ticks.load(Relaxed) > 1 || tick.later_cpu_ns > 0 || tick.waited_ns() > MAY_HAVE_WAITED_NS)
            {
                ticks.fetch_max(2, Relaxed);
                let (from, to) = (&tree.node(owner).values[TIME], &tree.node(node).values[TIME]);
                let moved = from.load(Relaxed).min((tick.wall_ns as f64 * units_per_ns) as u64);
                from.store(from.load(Relaxed) - moved, Relaxed);
                to.store(to.load(Relaxed) + moved, Relaxed);
                harvest.move_wait(owner, node, tick.waited_ns());
            }
            NodeId(if node == ROOT { outside } else { node } - 1)
        };
        for sample in state.ticks.settle(session.elapsed_ns(), || session.cpu_ns(), locate) {
            state.record.recorder.timeline.push_sample(sample);
        }
    }
}

/// Brings the tree into the record, which has no other nodes: so node `n` of the tree is node `n - 1` there.
pub struct Harvest {
    tree: Arc<Tree>,
    shared: Arc<Shared>,
    export: Export,
    waited_ns: FxHashMap<u32, u64>,
    /// Both clocks at the start, and at the end once that has come.
    started: (Instant, u64),
    ended: Option<(Instant, u64)>,
}

impl Harvest {
    pub fn new() -> Option<Self> {
        let (tree, (shared, export, waited_ns)) = (Arc::new(Tree::new()?), Default::default());
        Some(Self { tree, shared, export, waited_ns, started: clock::both_clocks(), ended: None })
    }

    /// Gives the position that is running, and asks the tracer to settle the tick.
    pub fn tick(&self) -> u64 {
        let running = self.shared.running.load(Relaxed);
        self.shared.attention.store(0, Relaxed);
        running
    }

    /// Gives the bytes that it holds.
    pub fn close(&mut self) -> usize {
        self.ended = Some(clock::both_clocks());
        self.tree.bytes()
    }

    fn move_wait(&mut self, from: u32, to: u32, ns: u64) {
        let Some(waited_ns) = self.waited_ns.get_mut(&from) else { return };
        let moved = ns.min(*waited_ns);
        *waited_ns -= moved;
        *self.waited_ns.entry(to).or_default() += moved;
    }

    pub fn reap(&mut self, Record { recorder, summary, .. }: &mut Record, ticks: &Ticks) {
        let len = self.export.catch_up(&self.tree, &mut recorder.stacks, summary);
        let now = self.ended.unwrap_or_else(clock::both_clocks);
        let ns_per_unit =
            (now.0 - self.started.0).as_nanos() as f64 / now.1.saturating_sub(self.started.1).max(1) as f64;
        let Calibration { timed_call_ps, untimed_call_ps, .. } = Calibration::known();
        let clock_ns = (timed_call_ps - untimed_call_ps) / 2000.0;
        let (mut all_calls, mut untimed_calls) = (0, 0);
        // For each node its time, and its nearest timed ancestor or itself.
        let mut rows: Vec<(u64, u32)> = Vec::with_capacity(len as usize);
        for (id, node) in (ROOT..len).map(|id| (id, self.tree.node(id))) {
            let calls = node.values[CALLS].load(Relaxed);
            let mut row = ((node.values[TIME].load(Relaxed) as f64 * ns_per_unit) as u64, id);
            if node.is_untimed.load(Relaxed) {
                let untimed = calls.saturating_sub(node.timed_calls.load(Relaxed).into());
                row.1 = rows[node.parent.load(Relaxed) as usize].1;
                if node.ticks.load(Relaxed) < 2 {
                    let call_ns = f64::from(node.call_time.load(Relaxed)) * ns_per_unit - clock_ns;
                    let owner_ns = &mut rows[row.1 as usize].0;
                    let estimate_ns = ((untimed as f64 * call_ns) as u64).min(*owner_ns);
                    *owner_ns -= estimate_ns;
                    row.0 += estimate_ns;
                }
                untimed_calls += untimed;
            }
            all_calls += calls;
            self.export.id(id).inspect(|&id| recorder.set(Metric::Calls, id, calls));
            rows.push(row);
        }
        for (id, &(wall_ns, _)) in (0..).map(NodeId).zip(&rows[1..]) {
            recorder.set(Metric::Wall, id, wall_ns);
            recorder.set(Metric::Cpu, id, wall_ns);
        }
        for (id, &waited_ns) in self.waited_ns.iter().filter_map(|(&id, ns)| Some((self.export.id(id)?, ns))) {
            recorder.set(Metric::Cpu, id, recorder.get(Metric::Wall, id).saturating_sub(waited_ns));
        }
        // A call that hangs has no time in the tree until it ends. The next harvest replaces what is added here.
        for (id, tick) in
            ticks.pending.iter().filter_map(|tick| Some((self.export.id(Position(tick.node).node())?, tick)))
        {
            recorder.add(Metric::Wall, id, tick.wall_ns);
            recorder.add(Metric::Cpu, id, tick.later_cpu_ns);
        }
        let untimed_share = untimed_calls as f64 / all_calls.max(1) as f64;
        summary.call_cost_ps = (timed_call_ps * (1.0 - untimed_share) + untimed_call_ps * untimed_share) as u64;
    }
}
