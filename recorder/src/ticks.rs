//! When to tick, the time that each tick stands for, and the ticks that wait for a stack.
//!
//! Time is cut into slots of one period. Each slot has one tick, at a uniformly random moment, which stands for the
//! whole slot. So every instant of a run has the same expected weight, however short the run is, and work that repeats
//! cannot keep step with the ticks. One short profile may have more time than it took, or none; many add up rightly.

use prof_profile::{NodeId, Sample};
use prof_vm::{FrameCopy, StackCopy};

use crate::places::Place;

/// An interrupt that is answered within this many nanoseconds found PHP running.
const AT_ONCE: u64 = 30_000;
/// After this many nanoseconds in one place without an answer, PHP is taken to be stuck there.
const STUCK_AFTER: u64 = 1_000_000;
const MAX_PENDING: usize = 1024;

/// Both clocks at one moment, counted from the start of the profile.
#[derive(Clone, Copy, Default)]
pub struct Clocks {
    pub wall_ns: u64,
    pub cpu_ns: u64,
}

impl Clocks {
    fn since(self, earlier: Self) -> Self {
        Self {
            wall_ns: self.wall_ns.saturating_sub(earlier.wall_ns),
            cpu_ns: self.cpu_ns.saturating_sub(earlier.cpu_ns),
        }
    }

    /// The part of `weight_ns` that was spent on a processor, if it is like this stretch of time.
    fn cpu_part_of(self, weight_ns: u64) -> u64 {
        (weight_ns as f64 * (self.cpu_ns as f64 / self.wall_ns.max(1) as f64).min(1.0)) as u64
    }
}

/// The slot whose tick comes next.
struct Slot {
    start_ns: u64,
    end_ns: u64,
    due_ns: u64,
}

/// One tick, or several in a row that saw the same.
pub struct Tick {
    pub copy: StackCopy,
    /// The innermost frame, if it had to be named at once.
    pub(crate) leaf: Option<Place>,
    /// What a mode that follows every call found running in its own tree.
    pub position: u64,
    /// The time that it stands for. Its CPU time is whole only once it is attributed.
    pub weight: Clocks,
    /// Whether several ticks saw this.
    pub is_repeated: bool,
    /// Where its last slot ends.
    end_ns: u64,
    /// The first tick's slot, which is CPU time only if PHP was running at that moment.
    first_slot_ns: u64,
    first: Clocks,
    /// Its stack, once PHP has answered. It is kept until the next tick, for the time that answering takes.
    answer: Option<NodeId>,
}

impl Tick {
    pub fn waited_ns(&self) -> u64 {
        self.weight.wall_ns.saturating_sub(self.weight.cpu_ns)
    }
}

/// How far the CPU time of the samples is behind the CPU clock, in periods. A thread's next profile takes it over, as
/// making each short profile agree with its own clock would bring a bias back.
#[derive(Clone, Copy, Default)]
pub struct CpuDebt(f64);

impl CpuDebt {
    pub const NONE: Self = Self(0.0);
}

pub struct Ticks {
    /// The length of the slots from the next one on.
    pub period_ns: u64,
    /// How many slots have been counted.
    pub count: u64,
    /// Whether PHP is in one call that uses no processor. Ticks learn nothing then, so the ticker may sleep.
    pub is_blocked: bool,
    slot: Slot,
    pending: Vec<Tick>,
    /// Both clocks when a slot was last counted.
    last: Clocks,
    cpu_debt_ns: i64,
    random: fastrand::Rng,
}

impl Ticks {
    pub fn new(period_ns: u64, debt: CpuDebt, mut random: fastrand::Rng) -> Self {
        let slot = Slot { start_ns: 0, end_ns: period_ns, due_ns: random.u64(..period_ns) };
        let cpu_debt_ns = (debt.0.clamp(-16.0, 16.0) * period_ns as f64) as i64;
        let (pending, last) = Default::default();
        Self { period_ns, count: 0, is_blocked: false, slot, pending, last, cpu_debt_ns, random }
    }

    /// The moment of the next tick.
    pub fn due_ns(&self) -> u64 {
        self.slot.due_ns
    }

    /// The ticks that PHP has not answered, oldest first.
    pub fn unanswered(&self) -> impl Iterator<Item = &Tick> {
        self.pending.iter().filter(|tick| tick.answer.is_none())
    }

    /// What the last tick saw.
    pub fn last_frames(&self) -> &[FrameCopy] {
        self.pending.last().map_or(&[], |tick| tick.copy.frames())
    }

    /// Whether there is anything for [`Ticks::attribute`] to do.
    pub fn has_pending(&self) -> bool {
        self.pending.last().is_some_and(|tick| tick.answer.is_none() || tick.weight.wall_ns > 0)
    }

    /// How long the oldest tick has gone without an answer.
    pub fn unanswered_ns(&self, now_ns: u64) -> u64 {
        self.unanswered().next().map_or(0, |tick| now_ns.saturating_sub(tick.first.wall_ns))
    }

    /// Whether the last ticks found PHP in one place, blocked or not.
    pub fn is_stuck(&self) -> bool {
        let is_stuck = |tick: &Tick| self.last.since(tick.first).wall_ns >= STUCK_AFTER && tick.answer.is_none();
        self.pending.last().is_some_and(is_stuck)
    }

    /// Counts the slot whose tick is due, and any time since its end, for what the ticker sees now. Gives the tick back
    /// if it is a new one, rather than merged with the last.
    pub fn add(&mut self, now: Clocks, copy: StackCopy, position: u64) -> Option<&mut Tick> {
        let is_same = |tick: &Tick| tick.answer.is_none() && tick.position == position && tick.copy == copy;
        let passed = now.since(self.last);
        if self.pending.last().is_some_and(is_same) {
            self.prolong_last(now);
            self.is_blocked = self.is_stuck() && passed.cpu_ns < passed.wall_ns / 16;
            return None;
        }
        // The wait has ended unannounced while the ticker slept, and PHP has run since.
        let wait_end = Clocks { wall_ns: now.wall_ns.saturating_sub(passed.cpu_ns), ..self.last };
        if std::mem::take(&mut self.is_blocked) && wait_end.wall_ns >= self.slot.end_ns {
            self.prolong_last(wait_end);
        }
        let (passed, wall_ns) = self.take_slot(now);
        // With no room left, the order of the ticks is given up, and failing that their stacks.
        if self.pending.len() >= MAX_PENDING {
            let at = self.pending.iter().rposition(is_same).unwrap_or(MAX_PENDING - 1);
            self.prolong(at, passed, wall_ns);
            return None;
        }
        let (weight, end_ns) = (Clocks { wall_ns, cpu_ns: 0 }, self.slot.start_ns);
        let (leaf, is_repeated, answer) = Default::default();
        self.pending.push(Tick {
            copy,
            leaf,
            position,
            weight,
            is_repeated,
            end_ns,
            first_slot_ns: wall_ns,
            first: now,
            answer,
        });
        self.pending.last_mut()
    }

    /// Counts the slot whose tick is due for the last tick's stack. That is right while PHP is still there, or is busy
    /// answering that tick.
    pub fn prolong_last(&mut self, now: Clocks) {
        let (passed, wall_ns) = self.take_slot(now);
        if let Some(at) = self.pending.len().checked_sub(1) {
            self.pending[at].end_ns = self.slot.start_ns;
            self.prolong(at, passed, wall_ns);
        }
    }

    fn prolong(&mut self, at: usize, passed: Clocks, wall_ns: u64) {
        let (tick, cpu_ns) = (&mut self.pending[at], passed.cpu_part_of(wall_ns));
        tick.weight = Clocks { wall_ns: tick.weight.wall_ns + wall_ns, cpu_ns: tick.weight.cpu_ns + cpu_ns };
        tick.is_repeated = true;
        self.cpu_debt_ns -= cpu_ns as i64;
    }

    /// Moves on to the next slot. Gives what the clocks have counted since the last time, and the slot's weight.
    fn take_slot(&mut self, now: Clocks) -> (Clocks, u64) {
        let (start_ns, passed) = (self.slot.end_ns.max(now.wall_ns), now.since(self.last));
        let weight_ns = start_ns - self.slot.start_ns;
        self.count += (weight_ns / (self.slot.end_ns - self.slot.start_ns)).max(1);
        let due_ns = start_ns + self.random.u64(..self.period_ns);
        self.slot = Slot { start_ns, end_ns: start_ns + self.period_ns, due_ns };
        self.last = now;
        self.cpu_debt_ns += passed.cpu_ns as i64;
        (passed, weight_ns)
    }

    /// Makes a sample of each pending tick, with the node that `locate` finds for it. `is_answer` is false if the
    /// ticker does this for a PHP that is still where it was. `cpu_now` costs a system call.
    pub fn attribute(
        &mut self,
        (now_ns, is_answer): (u64, bool),
        cpu_now: impl Fn() -> u64,
        mut locate: impl FnMut(&Tick) -> NodeId,
    ) -> Vec<Sample> {
        let cpu_now = std::cell::LazyCell::new(cpu_now);
        if is_answer && now_ns >= self.slot.due_ns && self.pending.last().is_some_and(|tick| tick.answer.is_none()) {
            self.prolong_last(Clocks { wall_ns: now_ns, cpu_ns: *cpu_now });
        }
        self.is_blocked &= !is_answer;
        let mut samples = Vec::with_capacity(self.pending.len());
        for at in 0..self.pending.len() {
            let (first, next) = (self.pending[at].first, self.pending.get(at + 1).map(|next| next.first));
            let first_slot_ns = std::mem::take(&mut self.pending[at].first_slot_ns);
            if first_slot_ns > 0 {
                let waited_ns = next.map_or(now_ns, |next| next.wall_ns).saturating_sub(first.wall_ns);
                let ran_ns = || next.map_or_else(|| *cpu_now, |next| next.cpu_ns).saturating_sub(first.cpu_ns);
                let was_running = waited_ns < AT_ONCE || ran_ns() >= (waited_ns / 2).min(AT_ONCE * 10);
                self.pending[at].weight.cpu_ns += self.cpu_of_slot(first_slot_ns, was_running);
            }
            let tick = &mut self.pending[at];
            let node = tick.answer.unwrap_or_else(|| locate(tick));
            tick.answer = tick.answer.or(is_answer.then_some(node));
            let Clocks { wall_ns, cpu_ns } = std::mem::take(&mut tick.weight);
            samples.extend((wall_ns > 0).then_some(Sample { time_ns: tick.end_ns, node: node.0, wall_ns, cpu_ns }));
        }
        self.pending.drain(..self.pending.len().saturating_sub(1));
        samples
    }

    /// A slot in which PHP was running is all CPU time, and one in which it waited has none. Where ticks misjudge that,
    /// as on a busy machine, the samples fall behind the CPU clock, and are slowly brought back to it.
    fn cpu_of_slot(&mut self, slot_ns: u64, was_running: bool) -> u64 {
        let (slot, period) = (slot_ns as i64, self.period_ns as i64);
        let owed = self.cpu_debt_ns - if was_running { slot } else { 0 };
        let cpu_ns = match was_running {
            true => (slot + (owed - owed.clamp(-2 * period, 2 * period)) / 16).clamp(0, 2 * slot),
            // Work in slices too short for a tick to find.
            false => (owed - 32 * period).clamp(0, slot),
        };
        self.cpu_debt_ns -= cpu_ns;
        cpu_ns as u64
    }

    /// For the end of the profile, after [`Ticks::attribute`]. Slots that have wholly passed without their tick, as the
    /// ticker got no processor, go to the last stack that was seen.
    pub fn close(&mut self, now: Clocks) -> Option<Sample> {
        let node = self.pending.last()?.answer.filter(|_| now.wall_ns >= self.slot.end_ns)?;
        self.prolong_last(now);
        let Clocks { wall_ns, cpu_ns } = self.pending.pop()?.weight;
        Some(Sample { time_ns: now.wall_ns, node: node.0, wall_ns, cpu_ns })
    }

    /// For a profile that has ended with this much CPU time.
    pub fn cpu_debt(&self, cpu_ns: u64) -> CpuDebt {
        CpuDebt((self.cpu_debt_ns + cpu_ns.saturating_sub(self.last.cpu_ns) as i64) as f64 / self.period_ns as f64)
    }
}

/// For profiles that take turns on one thread. One series of slots goes on all the time, and each slot is lent to the
/// profile whose fiber is running at its tick.
impl Ticks {
    /// Counts the slot whose tick is due for no stack of these ticks', and gives what it stands for.
    pub fn lend_slot(&mut self, now: Clocks) -> Clocks {
        let (passed, wall_ns) = self.take_slot(now);
        self.cpu_debt_ns = 0;
        Clocks { wall_ns, cpu_ns: passed.cpu_part_of(wall_ns) }
    }

    /// Makes a lent slot the one that is due now.
    pub fn borrow_slot(&mut self, now: Clocks, weight: Clocks) {
        self.slot = Slot { start_ns: now.wall_ns, end_ns: now.wall_ns + weight.wall_ns.max(1), due_ns: now.wall_ns };
        (self.last, self.cpu_debt_ns, self.is_blocked) = (now.since(weight), 0, false);
    }

    /// Leaves no tick due until a slot is borrowed.
    pub fn await_slot(&mut self) {
        (self.slot.end_ns, self.slot.due_ns) = (u64::MAX, u64::MAX);
    }
}
