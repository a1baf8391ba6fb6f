//! Keeps our descriptors apart from the program's, which a daemon closes and reuses at will.
//!
//! A thread of ours that opens files first takes a descriptor table of its own. The program then cannot close them, a
//! forked child does not inherit them, and they do not count against its limit. Where the kernel refuses that (before
//! Linux 5.9, or under a filter), the table is shared, and each descriptor is checked before it is used or closed.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::SeqCst};

use prof_profile::dir::Identity;
use prof_zend::Permission;

static OWN_TABLE: Permission = Permission::new(leave_shared_table);

fn leave_shared_table() -> bool {
    // SAFETY: with this flag the calling thread gets a new, empty table, and the program's is untouched.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) == 0 }
}

/// Only for a thread of ours, before it opens anything.
pub fn take_own_table() {
    if OWN_TABLE.is_granted() && leave_shared_table() {
        // What libc prints when it aborts must not land in a profile.
        for _standard_stream in 0..3 {
            // SAFETY: it opens nothing that can be read or written.
            unsafe { libc::open(c"/dev/null".as_ptr(), libc::O_PATH) };
        }
    }
}

const FREE: i32 = -1;
/// Descriptors in the shared table, each with the hash of its identity.
static SHARED: [(AtomicI32, AtomicU64); 256] = [const { (AtomicI32::new(FREE), AtomicU64::new(0)) }; 256];

/// While this lives, children close a descriptor that we have in the shared table. Otherwise they would keep its lock
/// or its socket's name after we are gone.
pub struct ClosedInChildren(Option<&'static AtomicI32>);

impl ClosedInChildren {
    pub fn new(descriptor: impl AsFd) -> Self {
        let identity = (!OWN_TABLE.is_known_granted()).then(|| Identity::of(&descriptor).ok()).flatten();
        identity.map_or(Self(None), |identity| Self::of(descriptor, identity))
    }

    /// For a descriptor that the program may have closed already.
    pub fn of(descriptor: impl AsFd, identity: Identity) -> Self {
        let number = descriptor.as_fd().as_raw_fd();
        let mut slots = SHARED.iter().filter(|_| !OWN_TABLE.is_known_granted());
        let slot = slots.find(|slot| slot.0.compare_exchange(FREE, number, SeqCst, SeqCst).is_ok());
        Self(slot.inspect(|slot| slot.1.store(identity.hash(), SeqCst)).map(|slot| &slot.0))
    }
}

impl Drop for ClosedInChildren {
    fn drop(&mut self) {
        self.0.inspect(|slot| slot.store(FREE, SeqCst));
    }
}

/// For a forked child. It takes no lock and allocates nothing.
pub fn close_inherited() {
    for (number, hash) in SHARED.iter().map(|slot| (slot.0.swap(FREE, SeqCst), slot.1.load(SeqCst))) {
        // SAFETY: it is closed only if it is still the one whose owner was a thread that the child does not have.
        unsafe {
            if number != FREE && Identity::of(BorrowedFd::borrow_raw(number)).is_ok_and(|it| it.hash() == hash) {
                libc::close(number);
            }
        }
    }
}
