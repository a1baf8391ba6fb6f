//! What a forked child must give up. `pcntl_fork` tells no extension, and Swoole and FFI fork without it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use prof_zend::guard;

use crate::threads::descriptors;
use crate::{allocator, per_process, request};

pub fn hook() {
    static IS_HOOKED: AtomicBool = AtomicBool::new(false);
    if !IS_HOOKED.swap(true, SeqCst) {
        // Handlers run in a child in this order, so ours may allocate.
        allocator::prepare_for_forks();
        // SAFETY: the handler stays mapped, as this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// Takes no lock that another thread may have held.
extern "C" fn in_child() {
    per_process::abandon_all();
    prof_zend::Probe::abandon();
    guard::stop_panic(request::forked);
    guard::contain("fork", descriptors::close_inherited);
}
