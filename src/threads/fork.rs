//! What a forked child must give up. `pcntl_fork` tells no extension, and Swoole and FFI fork without it.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

const FREE: i32 = -1;
static DESCRIPTORS: [AtomicI32; 256] = [const { AtomicI32::new(FREE) }; 256];

/// While this lives, children close a descriptor of ours. Otherwise they would keep its lock or its socket's name
/// after we are gone. Drop it before the descriptor.
pub struct ClosedInChildren(Option<&'static AtomicI32>);

impl ClosedInChildren {
    pub fn new(descriptor: impl AsFd) -> Self {
        let number = descriptor.as_fd().as_raw_fd();
        Self(DESCRIPTORS.iter().find(|slot| slot.compare_exchange(FREE, number, SeqCst, SeqCst).is_ok()))
    }
}

impl Drop for ClosedInChildren {
    fn drop(&mut self) {
        self.0.inspect(|slot| slot.store(FREE, SeqCst));
    }
}

/// Call it before starting a thread.
pub fn watch() {
    static IS_WATCHED: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHED.swap(true, SeqCst) {
        // SAFETY: the handler stays mapped, as this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// Takes no lock and allocates nothing.
extern "C" fn in_child() {
    super::PROCESS.store(std::ptr::null_mut(), SeqCst);
    for number in DESCRIPTORS.iter().map(|slot| slot.swap(FREE, SeqCst)).filter(|&number| number != FREE) {
        // SAFETY: its owner was a thread that the child does not have.
        unsafe { libc::close(number) };
    }
    crate::request::forked();
}
