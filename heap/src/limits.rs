//! When a walk gives up.

use std::time::{Duration, Instant};

/// The limits are looked at once in this many steps of work.
const CHECK_EVERY: u32 = 4096;

pub struct Limits<'a> {
    /// For both passes. The first may use half.
    pub time: Duration,
    /// The bytes of the walk's own tables.
    pub memory: usize,
    /// Small paths are merged until the tree has at most about this many nodes.
    pub nodes: usize,
    /// Whether the walk must end at once.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Time,
    Memory,
    Cancelled,
}

pub(crate) struct Watch<'a> {
    limits: &'a Limits<'a>,
    started: Instant,
    allowed: Duration,
    countdown: u32,
    is_over: bool,
    first_met: Option<Limit>,
}

impl<'a> Watch<'a> {
    pub fn new(limits: &'a Limits<'a>) -> Self {
        let (started, allowed) = (Instant::now(), limits.time / 2);
        Self { limits, started, allowed, countdown: CHECK_EVERY, is_over: false, first_met: None }
    }

    /// The second pass covers only what the first has seen, so it goes on after a limit.
    pub fn begin_second_pass(&mut self) {
        (self.allowed, self.is_over) = (self.limits.time, self.first_met == Some(Limit::Cancelled));
    }

    /// Counts one step of work, and says whether this pass may go on. `memory` gives the bytes in use.
    #[inline]
    pub fn allows(&mut self, memory: impl FnOnce() -> usize) -> bool {
        self.countdown -= 1;
        if self.countdown == 0 {
            self.check(memory());
        }
        !self.is_over
    }

    #[cold]
    fn check(&mut self, memory: usize) {
        self.countdown = CHECK_EVERY;
        let met = if (self.limits.is_cancelled)() {
            Limit::Cancelled
        } else if memory > self.limits.memory {
            Limit::Memory
        } else if self.started.elapsed() > self.allowed {
            Limit::Time
        } else {
            return;
        };
        self.is_over = true;
        self.first_met.get_or_insert(met);
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn limit_met(&self) -> Option<Limit> {
        self.first_met
    }
}
