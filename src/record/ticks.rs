//! Ticks that wait for a stack, and the time that each stands for.

use prof_profile::{NodeId, Sample, Stacks};
use prof_zend::StackCopy;

use super::Place;

/// An interrupt that is answered within this many nanoseconds found PHP running.
const AT_ONCE: u64 = 30_000;
const MAX_PENDING: usize = 1024;

/// One tick, or several in a row that saw the same.
pub struct Tick {
    pub copy: StackCopy,
    /// The innermost frame, if it had to be named at once.
    pub leaf: Option<Place>,
    /// In `trace` mode, what was running in the call tree.
    pub node: u64,
    pub wall_ns: u64,
    /// The CPU time after the first of these ticks.
    pub later_cpu_ns: u64,
    time_ns: u64,
    /// The CPU time before the first tick, which belongs to this stack only if PHP was running then.
    first_cpu_ns: u64,
    /// Both clocks at the first tick.
    first: (u64, u64),
}

impl Tick {
    pub fn waited_ns(&self) -> u64 {
        self.wall_ns.saturating_sub(self.first_cpu_ns + self.later_cpu_ns)
    }
}

#[derive(Default)]
pub struct Ticks {
    pub pending: Vec<Tick>,
    /// Both clocks at the last tick, counted from the start of the profile.
    last: (u64, u64),
    /// CPU time that ended in a wait, for the next tick that finds PHP running.
    carried_cpu_ns: u64,
    last_node: Option<NodeId>,
    last_running_node: Option<NodeId>,
}

impl Ticks {
    /// Gives the tick back if it is a new one, rather than merged with the last.
    pub fn add(&mut self, now: (u64, u64), copy: StackCopy, node: u64) -> Option<&mut Tick> {
        let (wall_ns, cpu_ns) = self.advance(now);
        // With no room left, the order of the ticks is given up, and failing that their stacks.
        let reach = if self.pending.len() < MAX_PENDING { 1 } else { MAX_PENDING };
        let same = self.pending.iter().rev().take(reach).position(|tick| tick.node == node && tick.copy == copy);
        if let Some(earlier) = same.or((reach > 1).then_some(0)).and_then(|back| self.pending.iter_mut().nth_back(back))
        {
            earlier.wall_ns += wall_ns;
            earlier.later_cpu_ns += cpu_ns;
            if reach == 1 {
                earlier.time_ns = now.0;
            }
            return None;
        }
        let (time_ns, first_cpu_ns) = (now.0, cpu_ns);
        self.pending.push(Tick { copy, leaf: None, node, wall_ns, later_cpu_ns: 0, time_ns, first_cpu_ns, first: now });
        self.pending.last_mut()
    }

    /// How long the oldest tick has gone without an answer.
    pub fn unanswered_ns(&self, now_ns: u64) -> u64 {
        self.pending.first().map_or(0, |tick| now_ns.saturating_sub(tick.first.0))
    }

    /// Takes the pending ticks, and makes a sample of each with the node that `locate` finds for it.
    /// `cpu_now` costs a system call.
    pub fn settle(
        &mut self,
        now_ns: u64,
        cpu_now: impl Fn() -> u64,
        mut locate: impl FnMut(&Tick) -> NodeId,
    ) -> Vec<Sample> {
        let mut samples = Vec::with_capacity(self.pending.len());
        for (index, tick) in self.pending.iter().enumerate() {
            let next = self.pending.get(index + 1).map(|next| next.first);
            let waited_ns = next.map_or(now_ns, |next| next.0).saturating_sub(tick.first.0);
            let ran_ns = || next.map_or_else(&cpu_now, |next| next.1).saturating_sub(tick.first.1);
            let node = locate(tick);
            let mut cpu_ns = tick.later_cpu_ns;
            self.carried_cpu_ns += tick.first_cpu_ns;
            if waited_ns < AT_ONCE || ran_ns() >= (waited_ns / 2).min(AT_ONCE * 10) {
                cpu_ns += std::mem::take(&mut self.carried_cpu_ns);
                self.last_running_node = Some(node);
            }
            self.last_node = Some(node);
            samples.push(Sample { time_ns: tick.time_ns, node: node.0, wall_ns: tick.wall_ns, cpu_ns });
        }
        self.pending.clear();
        samples
    }

    /// The time since the last tick, so that totals are whole. It goes to that tick's stack, unless it is CPU time
    /// and that stack was waiting. If no tick found PHP running, the CPU time goes to the wait's caller.
    pub fn remainder(&mut self, now: (u64, u64), stacks: &Stacks) -> impl Iterator<Item = Sample> + use<> {
        let (wall_ns, cpu_ns) = self.advance(now);
        let cpu_ns = cpu_ns + std::mem::take(&mut self.carried_cpu_ns);
        let running = self.last_running_node.or_else(|| stacks.nodes().get(self.last_node?.index())?.parent);
        let running_ns = if running.is_some() { cpu_ns.min(wall_ns) } else { 0 };
        let sample =
            |node: Option<NodeId>, time_ns, wall_ns, cpu_ns| Some(Sample { time_ns, node: node?.0, wall_ns, cpu_ns });
        let waiting = sample(self.last_node, now.0 - running_ns, wall_ns - running_ns, 0);
        let samples = waiting.into_iter().chain(sample(running, now.0, running_ns, cpu_ns));
        samples.filter(|sample| sample.wall_ns > 0 || sample.cpu_ns > 0)
    }

    fn advance(&mut self, now: (u64, u64)) -> (u64, u64) {
        let last = std::mem::replace(&mut self.last, now);
        (now.0.saturating_sub(last.0), now.1.saturating_sub(last.1))
    }
}
