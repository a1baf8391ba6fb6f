//! The thread that wakes when a task is due. With none, it sleeps.

use std::io;
use std::num::NonZero;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prof_zend::{Permission, guard};

use super::spawn::{CpuClock, spawn};
use super::time_limit::Refund;
use super::wakeup::Wakeup;
use crate::per_process::lock;

/// No longer delay in waking is allowed for.
const MAX_LATENCY: Duration = Duration::from_micros(200);

/// A profile, as the ticker sees it.
pub trait Task: Send + Sync {
    fn due(&self) -> Instant;
    /// How much earlier than it is due it may be run.
    fn leeway(&self) -> Duration;
    fn is_finished(&self) -> bool;
    /// Whether its request has a `max_execution_time`.
    fn has_time_limit(&self) -> bool;
    /// Does what is due within `early` from now, which moves [`Task::due`] on or finishes the task.
    fn run(&self, early: Duration);
}

/// When a thread that wakes this late should ask to be woken.
fn wake_time(task: &dyn Task, latency: Duration) -> Instant {
    task.due() - latency.min(task.leeway())
}

#[derive(Default)]
struct Agenda {
    arrivals: Vec<Arc<dyn Task>>,
    /// When the thread will next look here by itself.
    wakes: Option<Instant>,
}

#[derive(Default)]
pub struct Ticker {
    agenda: Mutex<Agenda>,
    wakeup: Wakeup,
}

impl Ticker {
    pub fn start(collector: CpuClock) -> io::Result<Arc<Self>> {
        let ticker = Arc::<Self>::default();
        let shared = Arc::clone(&ticker);
        spawn(c"prof-ticker", move || shared.run(Refund::new([collector, CpuClock::of_this_thread()])))?;
        Ok(ticker)
    }

    pub fn add(&self, task: Arc<dyn Task>) {
        let due = task.due();
        let mut agenda = lock(&self.agenda);
        // Many short profiles may come and go before the thread wakes.
        agenda.arrivals.retain(|task| !task.is_finished());
        agenda.arrivals.push(task);
        drop(agenda);
        self.wake_by(due);
    }

    /// For a task that has become due earlier than it was.
    pub fn wake_by(&self, due: Instant) {
        let mut agenda = lock(&self.agenda);
        if agenda.wakes.is_none_or(|wakes| wakes > due) {
            agenda.wakes = Some(due);
            drop(agenda);
            self.wakeup.call();
        }
    }

    fn run(&self, mut refund: Refund) {
        // With the usual slack, the kernel would wake us together with PHP's own timers, and ticks would favour them.
        let _ = rustix::thread::set_current_timer_slack(NonZero::new(1));
        if SHORT_SLICE.is_granted() {
            prof_vm::ask_for_short_slice();
        }
        let mut tasks: Vec<Arc<dyn Task>> = Vec::new();
        // How late this thread usually wakes. It asks to be woken that much earlier, or the start of every run would be
        // seen too little, and its end not at all.
        let mut latency = Duration::ZERO;
        loop {
            let now = Instant::now();
            tasks.retain(|task| {
                let early = task.due().saturating_duration_since(now);
                let is_due = wake_time(&**task, latency) <= now;
                let goes_on = !is_due || guard::contain("tick", || task.run(early)).is_some();
                goes_on && !task.is_finished()
            });
            refund.pay_if_due(now, || tasks.iter().any(|task| task.has_time_limit()));
            let mut agenda = lock(&self.agenda);
            tasks.append(&mut agenda.arrivals);
            agenda.wakes = tasks.iter().map(|task| task.due()).min();
            drop(agenda);
            let Some(next) = tasks.iter().map(|task| wake_time(&**task, latency)).min() else {
                self.wakeup.wait(None);
                continue;
            };
            if next.checked_duration_since(Instant::now()).is_some_and(|rest| !self.wakeup.wait(Some(rest))) {
                latency = towards(latency, next.elapsed().min(MAX_LATENCY));
            }
        }
    }
}

/// A step that makes an estimate follow the median of what is seen.
fn towards(estimate: Duration, seen: Duration) -> Duration {
    let step = (estimate / 16).max(Duration::from_micros(2));
    seen.clamp(estimate.saturating_sub(step), estimate + step)
}

static SHORT_SLICE: Permission = Permission::new(prof_vm::ask_for_short_slice);
