//! How a thread that reads PHP's stack gets a processor in time.

/// From Linux 6.12, a thread with a short slice gets a busy processor as soon as it wakes. Otherwise a tick may have to
/// wait until PHP sleeps, and find only that. It needs no privilege, and gives us no larger share.
pub fn ask_for_short_slice() -> bool {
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
