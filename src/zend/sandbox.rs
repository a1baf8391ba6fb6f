//! Trying a system call that a seccomp filter may answer by killing the process, as systemd's do by default.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// A system call that may be denied. Forked children keep the verdict, as they keep the filter.
pub struct Permission {
    /// Makes the call and says whether it worked. It may take no lock and allocate nothing.
    attempt: fn() -> bool,
    verdict: AtomicU8,
}

const UNKNOWN: u8 = 2;

impl Permission {
    pub const fn new(attempt: fn() -> bool) -> Self {
        Self { attempt, verdict: AtomicU8::new(UNKNOWN) }
    }

    /// False until [`Permission::is_granted`] has found otherwise.
    pub fn is_known_granted(&self) -> bool {
        self.verdict.load(Relaxed) == 1
    }

    /// Finds out, once. Under a filter, a throwaway child makes the attempt.
    pub fn is_granted(&self) -> bool {
        if self.verdict.load(Relaxed) == UNKNOWN {
            // SAFETY: this only asks.
            let is_filtered = unsafe { libc::prctl(libc::PR_GET_SECCOMP) } != 0;
            self.verdict.store(if is_filtered { self.works_in_child() } else { (self.attempt)() }.into(), Relaxed);
        }
        self.is_known_granted()
    }

    fn works_in_child(&self) -> bool {
        extern "C" fn child(permission: *mut c_void) -> c_int {
            // SAFETY: the first call keeps only this child from dumping core, and the pointer is `self` below.
            unsafe {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                c_int::from(
                    crate::guard::contain("try a system call", (*permission.cast::<Permission>()).attempt)
                        != Some(true),
                )
            }
        }
        let mut stack = vec![0u128; 8 << 10];
        let mut status = 1;
        // SAFETY: the child gets a copy of our memory, runs on its copy of `stack`, and exits. With no exit signal, the
        // program gets no SIGCHLD and its own `wait` does not see the child.
        unsafe {
            let top = stack.as_mut_ptr_range().end.cast();
            let child = libc::clone(child, top, libc::CLONE_FILES, std::ptr::from_ref(self).cast_mut().cast());
            while child > 0
                && libc::waitpid(child, &mut status, libc::__WALL) < 0
                && std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted
            {}
        }
        status == 0
    }
}
