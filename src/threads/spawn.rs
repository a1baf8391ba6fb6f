//! Starting a thread that the program does not notice.

use std::ffi::{CStr, c_void};
use std::io;

use prof_zend::guard;

const STACK_LEN: usize = 512 << 10;

/// A thread's clock of CPU time.
#[derive(Clone, Copy)]
pub struct CpuClock(libc::clockid_t);

impl CpuClock {
    pub fn of_this_thread() -> Self {
        // SAFETY: the thread is the caller's own, so it is alive.
        unsafe { Self::of(libc::pthread_self()) }
    }

    /// # Safety
    /// The thread must not have been joined or detached.
    unsafe fn of(thread: libc::pthread_t) -> Self {
        let mut clock = 0;
        // SAFETY: the caller's promise.
        unsafe { libc::pthread_getcpuclockid(thread, &mut clock) };
        Self(clock)
    }

    /// Costs a system call. It is 0 once the thread has gone.
    pub fn ns(self) -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes only `time`.
        unsafe { libc::clock_gettime(self.0, &mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }
}

type Work = Box<dyn FnOnce() + Send>;

/// The thread takes none of the program's signals. It is not one of Rust's, which call `malloc` as they start: see
/// [`crate::allocator`].
pub fn spawn(name: &'static CStr, work: impl FnOnce() + Send + 'static) -> io::Result<CpuClock> {
    extern "C" fn run(work: *mut c_void) -> *mut c_void {
        // SAFETY: this is the box below, which only this thread is given.
        guard::contain("start a thread", unsafe { *Box::from_raw(work.cast::<Work>()) });
        std::ptr::null_mut()
    }
    let work: Work = Box::new(move || {
        let _ = rustix::thread::set_name(name);
        work();
    });
    let work = Box::into_raw(Box::new(work));
    // SAFETY: the structures are plain bits that these calls fill in. A new thread inherits the mask from its first
    // instruction, and ours is put back. If no thread starts, the box is still ours.
    unsafe {
        let (mut attributes, mut thread, mut all, mut own) = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK_LEN);
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut own);
        let error = libc::pthread_create(&mut thread, &attributes, run, work.cast());
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, std::ptr::null_mut());
        libc::pthread_attr_destroy(&mut attributes);
        if error != 0 {
            drop(Box::from_raw(work));
            return Err(io::Error::from_raw_os_error(error));
        }
        let clock = CpuClock::of(thread);
        libc::pthread_detach(thread);
        Ok(clock)
    }
}
