//! Lets one thread sleep until another has work for it. Unlike `thread::park`, it uses no thread-local.

use std::sync::atomic::{AtomicU32, Ordering::AcqRel};
use std::time::{Duration, Instant};

use rustix::thread::futex;

const AWAKE: u32 = 0;
const CALLED: u32 = 1;
const ASLEEP: u32 = 2;

#[derive(Default)]
pub struct Wakeup(AtomicU32);

impl Wakeup {
    /// Ends the current or else the next wait. It makes a system call only if the thread is asleep.
    pub fn call(&self) {
        if self.0.swap(CALLED, AcqRel) == ASLEEP {
            let _ = futex::wake(&self.0, futex::Flags::PRIVATE, 1);
        }
    }

    /// Says whether it was called. It may also return early for no reason.
    pub fn wait(&self, limit: Option<Duration>) -> bool {
        if self.0.compare_exchange(AWAKE, ASLEEP, AcqRel, std::sync::atomic::Ordering::Acquire).is_ok() {
            let limit = limit.and_then(|limit| limit.try_into().ok());
            let _ = futex::wait(&self.0, futex::Flags::PRIVATE, ASLEEP, limit.as_ref());
        }
        self.0.swap(AWAKE, AcqRel) == CALLED
    }

    /// Says whether it was called within that time.
    pub fn wait_at_most(&self, limit: Duration) -> bool {
        let deadline = Instant::now() + limit;
        std::iter::from_fn(|| deadline.checked_duration_since(Instant::now())).any(|rest| self.wait(Some(rest)))
    }
}
