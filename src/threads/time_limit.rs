//! Gives the program back the CPU time that our threads use. `max_execution_time` is a timer on the CPU time of the
//! whole process, so they would otherwise end even a script that only waits.

use std::time::{Duration, Instant};

use super::spawn::CpuClock;

const CHECK_EVERY: Duration = Duration::from_millis(250);
/// Less is left for the next time. The kernel rounds the timer by about as much.
const LEAST_US: i64 = 10_000;

pub struct Refund {
    clocks: [CpuClock; 2],
    /// The part of our threads' CPU time that has been given back, or that no timer counted.
    settled_us: i64,
    checked: Instant,
}

impl Refund {
    pub fn new(clocks: [CpuClock; 2]) -> Self {
        Self { clocks, settled_us: 0, checked: Instant::now() }
    }

    /// For the ticker, each time it wakes.
    pub fn pay_if_due(&mut self, now: Instant, has_time_limit: impl FnOnce() -> bool) {
        if now < self.checked + CHECK_EVERY {
            return;
        }
        self.checked = now;
        let used_us = self.clocks.iter().map(|clock| clock.ns() as i64 / 1000).sum::<i64>();
        if !has_time_limit() {
            self.settled_us = used_us;
        } else if used_us - self.settled_us >= LEAST_US {
            self.settled_us = extend_timer(used_us - self.settled_us).map_or(used_us, |added| self.settled_us + added);
        }
    }
}

/// Gives what was really added, or `None` if the timer is not running.
fn extend_timer(by_us: i64) -> Option<i64> {
    let is_near = |a: i64, b: i64| (a == 0) == (b == 0) && (a - b).abs() <= 3 * LEAST_US;
    let rest_us = Some(remaining_us()).filter(|&rest_us| rest_us > 0)?;
    let (mut expected, mut wanted) = (rest_us, rest_us + by_us);
    // PHP may set the timer at the same moment. What it set is then put back.
    loop {
        let found = swap_timer(wanted);
        if is_near(found, expected) {
            return (expected == rest_us).then(|| (remaining_us() - found).clamp(0, by_us + 2 * LEAST_US));
        }
        (expected, wanted) = (wanted, found);
    }
}

const NEVER: libc::timeval = libc::timeval { tv_sec: 0, tv_usec: 0 };

fn remaining_us() -> i64 {
    let mut timer = libc::itimerval { it_interval: NEVER, it_value: NEVER };
    // SAFETY: it writes only `timer`.
    unsafe { libc::syscall(libc::SYS_getitimer, libc::ITIMER_PROF, &raw mut timer) };
    timer.it_value.tv_sec * 1_000_000 + timer.it_value.tv_usec
}

/// Gives what remained before. If the call is refused, that seems to be nothing.
fn swap_timer(us: i64) -> i64 {
    let it_value = libc::timeval { tv_sec: us / 1_000_000, tv_usec: us % 1_000_000 };
    let (new, mut old) =
        (libc::itimerval { it_interval: NEVER, it_value }, libc::itimerval { it_interval: NEVER, it_value: NEVER });
    // SAFETY: it reads `new` and writes `old`.
    unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_PROF, &raw const new, &raw mut old) };
    old.it_value.tv_sec * 1_000_000 + old.it_value.tv_usec
}
