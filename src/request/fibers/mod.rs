//! Fibers and coroutines: what happens at each switch, and for how long each is suspended.
//!
//! A program may switch a million times a second. Then even the clock is too dear, and is read only at the first switch
//! after a tick. The time since the last reading goes to the fibers that were suspended at that tick, which is sampling.

pub(super) mod follow;

use std::time::{Duration, Instant};

use prof_recorder::ParkBudget;
use prof_vm::Frame;
use prof_zend::fibers::{self, Context, Fibers, Move, Switch};
use prof_zend::{Live, request};

use super::running::{Running, with_running};
use crate::session::{self, Session, Switching};

/// Switches that are closer together than this on average do not read the clock, once the budget is spent.
const FREQUENT_NS: u64 = 10_000;
/// A fiber that runs for this long without a switch holds the others up.
const LONG_TURN_NS: u64 = 10_000_000;
/// This often, the fibers that were suspended without a walk are looked at, so that a kill does not lose their time.
const SWEEP_EVERY_NS: u64 = 100_000_000;

#[derive(Default)]
struct Fiber {
    /// Names it in profiles, or is 0 until it is first suspended.
    number: u32,
    parked: Parked,
    parked_at_ns: u64,
    /// The profile that follows it, or 0; and whether it has started that profile.
    follower: u64,
    is_leader: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Parked {
    /// It is active, or was suspended before anything was profiled.
    #[default]
    Unknown,
    Unwalked,
    Walked,
}

/// It lasts from the request's first profile to its end.
struct Watch {
    fibers: Fibers<Fiber>,
    budget: ParkBudget,
    numbered: u32,
    /// How many fibers are known to be suspended.
    parked: usize,
    origin: Instant,
    /// The last reading of the clock, counted from `origin`.
    now_ns: u64,
    reads_clock: bool,
    /// When a switch last followed a tick, and how many there have been since.
    ticked_ns: u64,
    switches: u64,
    swept_ns: u64,
}

prof_zend::per_thread!(fn with_slot: Option<Watch> = None);

#[inline(always)]
fn with_watch<R>(work: impl FnOnce(&mut Watch, &mut Running) -> R) -> Option<R> {
    with_slot(|watch| with_running(|running| Some(work(watch.as_mut()?, running)))?)?
}

/// For the start of each profile.
pub(super) fn watch() {
    fibers::watch();
    with_slot(|watch| watch.get_or_insert_with(Watch::new).read_clock());
}

/// For the end of the request.
pub(super) fn unwatch() {
    fibers::unwatch();
    with_slot(Option::take);
}

pub struct Hooks;

impl fibers::Hooks for Hooks {
    #[inline(always)]
    fn switch(switch: &Switch) {
        if let Some(handover) = with_watch(|watch, running| watch.switch(switch, running)).flatten() {
            follow::hand_over(handover);
        }
    }

    fn destroy(context: Context) {
        with_watch(|watch, running| {
            // Only a scheduler of another extension's can free a fiber that is suspended.
            let fiber = watch.fibers.remove(context).filter(|fiber| fiber.parked != Parked::Unknown)?;
            watch.parked -= 1;
            let (follower, now) = (running.paused.get(&fiber.follower), Instant::now());
            running.whole().chain(follower).for_each(|session| _ = session.close_park(fiber.number, now, 1.0));
            Some(())
        });
    }
}

/// For an interrupt.
pub fn sweep() {
    with_watch(|watch, running| {
        if watch.parked > 0 && watch.elapsed_ns() >= watch.swept_ns + SWEEP_EVERY_NS {
            watch.sweep(running);
        }
    });
}

/// For a fatal error, after which no suspended stack may be walked.
pub fn died() {
    with_watch(|watch, running| {
        running.whole().for_each(|session| watch.count_unwalked(session));
        watch.fibers.forget_stacks();
    });
}

/// For a profile of the whole thread that is about to end.
pub(super) fn count_unwalked(session: &Session) {
    with_watch(|watch, _| watch.count_unwalked(session));
}

impl Watch {
    fn new() -> Self {
        let (numbered, parked, now_ns, ticked_ns, switches, swept_ns) = Default::default();
        let (fibers, budget, origin) = (Fibers::NONE, ParkBudget::new(session::random()), Instant::now());
        Self { fibers, budget, numbered, parked, origin, now_ns, reads_clock: true, ticked_ns, switches, swept_ns }
    }

    fn elapsed_ns(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    fn read_clock(&mut self) {
        self.now_ns = self.elapsed_ns();
    }

    fn at(&self, ns: u64) -> Instant {
        self.origin + Duration::from_nanos(ns)
    }

    #[inline(always)]
    fn switch<'a>(&mut self, switch: &'a Switch, running: &mut Running) -> Option<follow::Handover<'a>> {
        let (from, to, next) = self.fibers.note(switch);
        let switching = Switching { switch, from, to, next };
        let mut is_profiled = false;
        for session in running.sessions() {
            is_profiled = true;
            session.before_switch(&switching);
        }
        running.whole().for_each(|session| session.mode.switch(&switching));
        self.switches += 1;
        if switch.ticks > 0 {
            self.after_ticks(switch, running);
        } else if self.reads_clock && is_profiled {
            self.read_clock();
        }
        match switch.kind {
            Move::Start => self.fibers.data(to).follower = self.fibers.data(from).follower,
            Move::Resume => self.resume(&switching, running),
            Move::Suspend => self.suspend(from, is_profiled, running),
            Move::End => {}
        }
        running.follows().then(|| follow::at_switch(self, switching, running))?
    }

    #[cold]
    fn after_ticks(&mut self, switch: &Switch, running: &Running) {
        let began_ns = self.now_ns;
        self.read_clock();
        // With one tick, the ticker may just have been kept waiting while there were many switches.
        if switch.ticks > 1 && self.now_ns - began_ns >= LONG_TURN_NS && self.parked > 0 {
            running.sessions().for_each(|session| session.note_long_turn(self.at(began_ns), self.at(self.now_ns)));
        }
        let passed_ns = self.now_ns - std::mem::replace(&mut self.ticked_ns, self.now_ns);
        self.reads_clock = !self.budget.is_spent() || self.switches * FREQUENT_NS < passed_ns;
        self.switches = 0;
        // Tokens for the fibers that run just after a tick would bias the sampling of the others.
        if self.reads_clock {
            self.budget.refill(passed_ns);
        }
        if self.now_ns >= self.swept_ns + SWEEP_EVERY_NS {
            self.sweep(running);
        }
    }

    #[inline(always)]
    fn suspend(&mut self, position: usize, is_profiled: bool, running: &Running) {
        let is_walked = is_profiled && self.budget.take_token();
        self.parked += usize::from(self.fibers.data(position).parked == Parked::Unknown);
        let fiber = self.fibers.data(position);
        (fiber.parked, fiber.parked_at_ns) = (Parked::Unwalked, self.now_ns);
        if is_walked {
            self.walk(position, running);
        }
    }

    /// Makes the profiles of the whole thread count a suspended fiber by the clock.
    #[inline(never)]
    fn walk(&mut self, position: usize, running: &Running) {
        let Some(top) = self.fibers.top(position) else { return };
        let (number, since) = self.describe(position);
        running.whole().for_each(|session| _ = session.open_park(number, top, since));
        self.fibers.data(position).parked = Parked::Walked;
    }

    /// A suspended fiber's number, and when it was suspended.
    fn describe(&mut self, position: usize) -> (u32, Instant) {
        let fiber = self.fibers.data(position);
        if fiber.number == 0 {
            self.numbered = self.numbered.checked_add(1).unwrap_or(1);
            fiber.number = self.numbered;
        }
        (fiber.number, self.origin + Duration::from_nanos(fiber.parked_at_ns))
    }

    #[inline(always)]
    fn resume(&mut self, &Switching { switch, to: position, next: top, .. }: &Switching, running: &Running) {
        let fiber = self.fibers.data(position);
        let (parked, duration_ns) = (std::mem::take(&mut fiber.parked), self.now_ns - fiber.parked_at_ns);
        self.parked -= usize::from(parked != Parked::Unknown);
        let scale = if parked == Parked::Walked { Some(1.0) } else { self.budget.choose(duration_ns, self.now_ns) };
        if let Some(scale) = scale {
            switch.without_resumer(|| running.whole().for_each(|session| self.count(position, top, scale, session)));
        }
    }

    /// Ends a suspension in one profile, which may not know of it yet.
    #[inline(never)]
    fn count(&mut self, position: usize, top: Option<Frame<Live>>, scale: f64, session: &Session) {
        let ((number, since), now) = (self.describe(position), self.at(self.now_ns));
        if !session.close_park(number, now, 1.0) && top.and_then(|top| session.open_park(number, top, since)).is_some()
        {
            session.close_park(number, now, scale);
        }
    }

    /// Walks those that have lasted so long that they would be walked in any case. Once the script has ended, destructors
    /// may have freed what the frames of a coroutine use.
    #[cold]
    fn sweep(&mut self, running: &Running) {
        self.swept_ns = self.elapsed_ns();
        let Some(latest_ns) = self.swept_ns.checked_sub(self.budget.threshold_ns.max(SWEEP_EVERY_NS)) else { return };
        for position in (0..self.fibers.limit()).filter(|_| !request::is_in_shutdown()) {
            let fiber = self.fibers.data(position);
            if fiber.parked == Parked::Unwalked && fiber.parked_at_ns <= latest_ns {
                self.budget.count_walk();
                self.walk(position, running);
            }
        }
    }

    fn count_unwalked(&mut self, session: &Session) {
        if self.parked == 0 || request::is_in_shutdown() {
            return;
        }
        self.read_clock();
        for position in 0..self.fibers.limit() {
            let Fiber { parked, parked_at_ns, .. } = *self.fibers.data(position);
            // Most of those that have been walked are open in this profile, and need no walk.
            let scale = match parked {
                Parked::Unknown => None,
                Parked::Walked => Some(1.0),
                Parked::Unwalked => self.budget.choose(self.now_ns - parked_at_ns, self.now_ns),
            };
            scale.inspect(|&scale| self.count(position, self.fibers.top(position), scale, session));
        }
    }
}
