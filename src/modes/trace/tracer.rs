//! The work of PHP's thread at each call: moving the cursor, counting, and reading the clock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use prof_profile::NodeId;
use prof_recorder::{COMPILE, Marker, MarkerId, Opening, SHUTDOWN, STARTUP, Shares, Tick, shares};
use prof_vm::{Frame, Stack};
use prof_zend::{Live, current_stack, top_frame};
use rustc_hash::FxHashMap;

use super::clock::{self, Calibration};
use super::export::{CALLS, CallTimes, Shared, TIME};
use crate::modes::call_tree::{Cursor, Entry, Node, Position, ROOT};
use crate::session::RunningProfile;
use crate::session::sampling::Closing;

/// A node becomes untimed after this many calls, if they took less than this many nanoseconds each.
const UNTIMED_AFTER: (u64, u64) = (6, 500);
/// After this many nanoseconds without an event, the CPU clock is asked how much of that was waiting.
const MAY_HAVE_WAITED_NS: u64 = 40_000;

pub struct Tracer {
    pub cursor: Cursor,
    shared: Arc<Shared>,
    /// The clock when it was last read.
    last: u64,
    /// The two limits above, in the clock's units.
    short_call: u64,
    long_gap: u64,
    units_per_ns: f64,
    /// Wall time less CPU time, when that was last asked.
    waited_ns: u64,
    /// The node that has the time outside any function.
    outside: u32,
    /// Whether files are compiled only for the sake of this trace. That time is kept out of the program's stacks.
    compiles_afresh: bool,
    /// The marker of a call that waits for several things, and their nodes.
    shared_wait: Option<(MarkerId, Shares<u32>)>,
    /// The mirror of each coroutine that has started another, whose frames cannot be found again.
    pub starters: FxHashMap<usize, Vec<Entry>>,
}

#[inline(always)]
fn count(node: &Node) {
    node.values[CALLS].store(node.values[CALLS].load(Relaxed) + 1, Relaxed);
}

impl Tracer {
    pub fn new(cursor: Cursor, shared: Arc<Shared>, units_per_ns: f64) -> Self {
        let units = |ns: u64| (ns as f64 * units_per_ns) as u64;
        let long_gap = Some(units(MAY_HAVE_WAITED_NS)).filter(|&gap| gap > 0).unwrap_or(u64::MAX);
        Self {
            cursor,
            shared,
            last: clock::now(),
            short_call: units(UNTIMED_AFTER.1),
            long_gap,
            units_per_ns,
            waited_ns: 0,
            outside: ROOT,
            compiles_afresh: false,
            shared_wait: None,
            starters: FxHashMap::default(),
        }
    }

    pub fn for_profile(profile: &Arc<RunningProfile>) -> Option<Self> {
        let mut tracer = profile.with_data(|recorder, times: &mut CallTimes| {
            let units_per_ns = Calibration::known().units_per_ns;
            let tracer = Self::new(Cursor::new(&times.tree, profile), Arc::clone(&times.shared), units_per_ns);
            Self { last: times.started.1, compiles_afresh: recorder.summary.compiled_afresh, ..tracer }
        })?;
        tracer.set_outside(if top_frame() == 0 { STARTUP } else { SHUTDOWN });
        tracer.rebuild(current_stack());
        Some(tracer)
    }

    pub fn open_marker(&mut self, id: MarkerId, opening: Opening) -> Option<()> {
        let markers = self.cursor.with_recorder(|recorder| recorder.markers_of(opening))?;
        self.read_clock();
        self.cursor.follow(current_stack());
        if markers.len() > 1 {
            let caller = self.cursor.top().position.node();
            let node = |it: Marker| it.functions().fold(caller, |parent, it| self.cursor.named_child(parent, it));
            self.shared_wait = Some((id, shares(&markers, node)));
        }
        let depth = self.cursor.entries.len();
        self.cursor.open_marker(id, markers[0]);
        let counted = self.cursor.entries[depth..].iter().filter(|_| opening.is_counted);
        counted.for_each(|entry| count(self.cursor.tree.node(entry.position.node())));
        self.publish();
        Some(())
    }

    /// A script that was compiled becomes the marker's child, and takes its time.
    pub fn close_marker(&mut self, id: MarkerId, closing: Closing) -> Option<()> {
        // A bailout or a fiber may have left other frames on top.
        if self.cursor.top().frame != if id.anchor == 0 { Cursor::NO_FRAME } else { id.anchor } {
            self.read_clock();
            self.cursor.rebuild(current_stack());
        }
        let marker = self.cursor.close_marker(id)?;
        let mut node = self.cursor.top().position.node();
        if let Some(script) = closing.script
            && let Some(name) = self.cursor.with_recorder(|recorder| recorder.name(script).ok()?).flatten()
        {
            if self.compiles_afresh && !script.is_evaluated() {
                node = self.cursor.engine_function(COMPILE).map_or(node, |it| self.cursor.named_child(ROOT, it));
            }
            node = self.cursor.named_child(node, name);
        }
        self.cursor.entries.last_mut()?.position = Position::of(node);
        let before = self.cursor.tree.node(node).values[TIME].load(Relaxed);
        self.read_clock();
        if let Some((_, shares)) = self.shared_wait.take_if(|(open, _)| *open == id) {
            let time = self.cursor.tree.node(node).values[TIME].load(Relaxed).saturating_sub(before);
            let share = |_: &mut _, times: &mut CallTimes| times.share(node, (time, self.units_per_ns), &shares);
            self.cursor.profile.as_ref().map(|profile| profile.with_data(share));
        }
        marker.functions().for_each(|_| self.cursor.pop());
        self.publish();
        let profile = self.cursor.profile.as_ref().filter(|_| !closing.amounts.is_empty())?;
        closing.add_amounts(&mut *profile.state()?, NodeId(node - 1));
        Some(())
    }

    #[inline(always)]
    pub fn begin_untimed(&mut self, frame: Frame<Live>) -> Option<()> {
        let if_untimed =
            |caller: Position, id, node: &Node| node.is_untimed.load(Relaxed).then(|| caller.with_node(id));
        let (position, node) = self.cursor.usual_call(frame, if_untimed)?;
        count(node);
        self.shared.running.store(position.0, Relaxed);
        Some(())
    }

    #[inline(always)]
    pub fn end_untimed(&mut self, frame: usize) -> Option<()> {
        let &[.., caller, top] = &*self.cursor.entries else { return None };
        (top.frame == frame && top.position.owner() != top.position.node() && !caller.is_delegator()).then_some(())?;
        self.cursor.entries.pop();
        self.shared.running.store(caller.position.0, Relaxed);
        Some(())
    }

    #[inline(always)]
    pub fn begin(&mut self, frame: Frame<Live>) {
        if frame.caller() != self.cursor.top().frame {
            self.find_caller(frame);
        }
        let node = frame.function().and_then(|function| self.cursor.callee(function));
        let position = node.map_or(self.cursor.top().position, |node| {
            let inner = self.cursor.in_context(node, frame);
            count(self.cursor.tree.node(inner));
            if inner != node && self.cursor.tree.node(inner).parent.load(Relaxed) == node {
                count(self.cursor.tree.node(node));
            }
            self.cursor.position_of(inner)
        });
        if position.owner() == position.node() {
            self.read_clock();
        }
        self.cursor.push(frame.address(), position);
        self.shared.running.store(position.0, Relaxed);
    }

    #[inline(always)]
    pub fn end(&mut self, frame: usize) {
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
            // An outermost frame has no caller to be timed with, and the untimed path reads no context.
            if later < (calls - 1) * self.short_call
                && node.parent.load(Relaxed) != ROOT
                && !node.has_context.load(Relaxed)
                && !node.is_untimed.swap(true, Relaxed)
            {
                node.call_time.store((later / (calls - 1)) as u32, Relaxed);
                node.timed_calls.store(calls as u32, Relaxed);
            }
        }
    }

    #[inline(always)]
    pub fn publish(&self) {
        self.shared.running.store(self.cursor.top().position.0, Relaxed);
    }

    /// Gives the time since the last reading to the top's owner.
    #[inline(always)]
    pub fn read_clock(&mut self) {
        let owner = Some(self.cursor.top().position.owner()).filter(|&owner| owner != ROOT).unwrap_or(self.outside);
        let gap = self.charge(owner);
        if gap > self.shared.attention.load(Relaxed) {
            self.look_closer(owner, gap);
        }
    }

    /// Gives a node the time since the last reading, and says how much that was.
    #[inline(always)]
    fn charge(&mut self, node: u32) -> u64 {
        let now = clock::now();
        let gap = now.saturating_sub(std::mem::replace(&mut self.last, now));
        let time = &self.cursor.tree.node(node).values[TIME];
        time.store(time.load(Relaxed) + gap, Relaxed);
        gap
    }

    #[cold]
    fn look_closer(&mut self, owner: u32, gap: u64) {
        let has_ticked = self.shared.attention.swap(self.long_gap, Relaxed) == 0;
        if gap > self.long_gap {
            self.note_wait(owner, gap);
        }
        if has_ticked {
            self.attribute_pending();
        }
    }

    fn note_wait(&mut self, owner: u32, gap: u64) -> Option<()> {
        let profile = self.cursor.profile.as_ref()?;
        let cpu_ns = profile.cpu_ns();
        let waited_ns = profile.elapsed_ns().saturating_sub(cpu_ns);
        // On a busy machine the kernel often takes the processor away in that very call. The next node is not to blame.
        let gap = gap + self.charge(owner);
        let more_ns = waited_ns.saturating_sub(std::mem::replace(&mut self.waited_ns, waited_ns));
        // Less is the noise of reading two clocks.
        if more_ns > MAY_HAVE_WAITED_NS / 10 {
            let gap_ns = (gap as f64 / self.units_per_ns) as u64;
            let add =
                |_: &mut _, times: &mut CallTimes| *times.waited_ns.entry(owner).or_default() += more_ns.min(gap_ns);
            self.cursor.profile.as_ref()?.with_data(add)?;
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
        let mut stack = current_stack();
        if top_frame() == frame {
            stack.next();
        }
        // Mostly this is `Fiber::resume`, a little below frames that are suspended now.
        if self.cursor.entries.iter().rev().take(64).any(|entry| entry.frame == frame) {
            while self.cursor.top().frame != frame {
                self.cursor.pop();
            }
            return self.end(frame);
        }
        self.cursor.rebuild(stack);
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

    /// For a profile that follows some fibers, when others have run: their time is no node's, and its stack has gone.
    pub fn skip_pause(&mut self) {
        if let Some(profile) = &self.cursor.profile {
            self.waited_ns = profile.elapsed_ns().saturating_sub(profile.cpu_ns());
        }
        self.cursor.entries.truncate(1);
        self.last = clock::now();
    }

    fn set_outside(&mut self, name: &str) {
        if let Some(function) = self.cursor.engine_function(name) {
            self.outside = self.cursor.named_child(ROOT, function);
        }
    }

    pub fn attribute_ticks(&mut self) {
        self.read_clock();
        // A bailout has taken all frames away.
        if top_frame() == 0 && self.cursor.top().frame != Cursor::NO_FRAME {
            self.rebuild(current_stack());
        }
        self.attribute_pending();
    }

    fn attribute_pending(&mut self) {
        let Some(profile) = &self.cursor.profile else { return };
        let Some(state) = &mut profile.state() else { return };
        let state = &mut **state;
        let Some(times) = state.data.downcast_mut::<CallTimes>() else { return };
        let (tree, outside, units_per_ns) = (&self.cursor.tree, self.outside, self.units_per_ns);
        let locate = |tick: &Tick| {
            let (node, owner) = (Position(tick.position).node(), Position(tick.position).owner());
            let ticks = &tree.node(node).ticks;
            if node != owner {
                ticks.store(ticks.load(Relaxed).saturating_add(1), Relaxed);
            }
            // One tick is mostly chance; several in a row are not.
            if node != owner
                && owner != ROOT
                && (ticks.load(Relaxed) > 1 || tick.is_repeated || tick.waited_ns() > MAY_HAVE_WAITED_NS)
            {
                ticks.fetch_max(2, Relaxed);
                let (from, to) = (&tree.node(owner).values[TIME], &tree.node(node).values[TIME]);
                let moved = from.load(Relaxed).min((tick.weight.wall_ns as f64 * units_per_ns) as u64);
                from.store(from.load(Relaxed) - moved, Relaxed);
                to.store(to.load(Relaxed) + moved, Relaxed);
                times.move_wait(owner, node, tick.waited_ns());
            }
            NodeId(if node == ROOT { outside } else { node } - 1)
        };
        let was_blocked = state.ticks.is_blocked;
        for sample in state.ticks.attribute((profile.elapsed_ns(), true), || profile.cpu_ns(), locate) {
            state.recorder.profile.timeline.push_sample(sample);
        }
        profile.after_answer(state, was_blocked);
    }
}
