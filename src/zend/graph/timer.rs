//! Keeps a snapshot from using up the script's `max_execution_time`, after which PHP would end the process.

use std::ptr::null_mut;

use crate::globals;

/// While it lives, the timer behind `max_execution_time` stands still. In a PHP with threads that timer is another, or
/// belongs to all of them, so it runs on.
pub struct PausedTimer(Option<libc::itimerval>);

impl PausedTimer {
    pub fn pause() -> Self {
        let zero = libc::timeval { tv_sec: 0, tv_usec: 0 };
        let stopped = libc::itimerval { it_interval: zero, it_value: zero };
        let mut earlier = stopped;
        // SAFETY: it reads one structure and writes the other.
        let is_paused = !cfg!(php_zts) && unsafe { libc::setitimer(libc::ITIMER_PROF, &stopped, &mut earlier) } == 0;
        Self(is_paused.then_some(earlier))
    }
}

impl Drop for PausedTimer {
    fn drop(&mut self) {
        if let Some(earlier) = &self.0 {
            // SAFETY: it only reads the structure.
            unsafe { libc::setitimer(libc::ITIMER_PROF, earlier, null_mut()) };
        }
    }
}

/// Whether the script's time has run out, and PHP waits to say so.
pub fn has_timed_out() -> bool {
    // SAFETY: the flag is a byte of this thread's globals, which a signal handler may set at any moment.
    unsafe { (&raw const (*globals::executor()).timed_out).cast::<u8>().read_volatile() != 0 }
}
