//! The thread that wakes when a running profile is due for a tick. With none running, it is parked.

use std::io;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Instant;

use prof_zend::Permission;

use super::lock;
use crate::session::Session;

#[derive(Default)]
struct Agenda {
    arrivals: Vec<(Instant, Arc<Session>)>,
    /// When the thread will next look here by itself.
    wakes: Option<Instant>,
}

pub struct Ticker {
    agenda: Arc<Mutex<Agenda>>,
    thread: Thread,
}

impl Ticker {
    pub fn start() -> io::Result<Self> {
        let agenda = Arc::<Mutex<Agenda>>::default();
        let shared = Arc::clone(&agenda);
        Ok(Self { agenda, thread: super::spawn("prof-ticker", move || run(&shared))? })
    }

    pub fn add(&self, session: Arc<Session>, due: Instant) {
        let mut agenda = lock(&self.agenda);
        // Many short profiles may come and go before the thread wakes.
        agenda.arrivals.retain(|(_, session)| !session.is_finished());
        agenda.arrivals.push((due, session));
        if agenda.wakes.is_none_or(|wakes| wakes > due) {
            agenda.wakes = Some(due);
            drop(agenda);
            self.thread.unpark();
        }
    }
}

static SHORT_SLICE: Permission = Permission::new(ask_for_short_slice);

/// From Linux 6.12, a thread with a short slice gets a busy processor as soon as it wakes. Otherwise a tick may have to
/// wait until PHP sleeps, and find only that. It needs no privilege, and gives us no larger share.
fn ask_for_short_slice() -> bool {
    const SCHED_FLAG_KEEP_POLICY: u64 = 0x08;
    let size = size_of::<libc::sched_attr>() as u32;
    // SAFETY: the structure is plain numbers, and both calls concern only the calling thread.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 && {
            (attributes.sched_flags, attributes.sched_runtime) = (SCHED_FLAG_KEEP_POLICY, 100_000);
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) == 0
        }
    }
}

fn run(agenda: &Mutex<Agenda>) {
    // With the usual slack, the kernel would wake us together with PHP's own timers, and ticks would favour them.
    let _ = rustix::thread::set_current_timer_slack(NonZero::new(1));
    if SHORT_SLICE.is_granted() {
        ask_for_short_slice();
    }
    let mut sessions: Vec<(Instant, Arc<Session>)> = Vec::new();
    loop {
        let now = Instant::now();
        sessions.retain_mut(|(due, session)| {
            if *due > now {
                return !session.is_finished();
            }
            let next = catch_unwind(AssertUnwindSafe(|| session.tick())).ok().flatten();
            next.map(|next| *due = next).is_some()
        });
        let mut agenda = lock(agenda);
        sessions.append(&mut agenda.arrivals);
        let next = sessions.iter().map(|(due, _)| *due).min();
        agenda.wakes = next;
        drop(agenda);
        match next {
            Some(next) => thread::park_timeout(next.saturating_duration_since(Instant::now())),
            None => thread::park(),
        }
    }
}
