//! What a forked child must give up. `pcntl_fork` tells no extension, and Swoole and FFI fork without it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use prof_zend::guard;

/// Call it before starting a thread.
pub fn watch() {
    static IS_WATCHED: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHED.swap(true, SeqCst) {
        // Handlers run in a child in this order, so ours may allocate.
        crate::allocator::prepare_for_forks();
        // SAFETY: the handler stays mapped, as this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}

/// Takes no lock that another thread may have held.
extern "C" fn in_child() {
    super::PROCESS.store(std::ptr::null_mut(), SeqCst);
    prof_zend::Probe::abandon();
    guard::stop_panic(crate::request::forked);
    guard::contain("fork", super::descriptors::close_inherited);
}
