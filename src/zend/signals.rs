//! What one of PHP's threads and ours tell each other without a lock, beside PHP's own globals.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};

use crate::globals;

pub(crate) struct Signals {
    /// The ticks since the last switch of fibers. It is only cleared under the probe's lock, so while it is not 0, no
    /// fiber can end before a thread that holds that lock is done.
    pub ticks: AtomicU32,
    /// The first page of the running fiber's stack, or 0.
    pub page: AtomicUsize,
    /// How many interrupts we have begun to raise, have raised, and know to be answered.
    pub interrupts_begun: AtomicU32,
    pub interrupts_raised: AtomicU32,
    pub interrupts_answered: AtomicU32,

    // The rest is for PHP's thread alone.
    /// Whether switches of fibers are reported.
    pub is_watched: AtomicBool,
    /// The address of the running fiber's word, or 0 before the first switch; and the word of the script's main line.
    pub context: AtomicUsize,
    pub main_word: AtomicUsize,
}

crate::storage!(SIGNALS: Signals = Signals {
    ticks: AtomicU32::new(0),
    page: AtomicUsize::new(0),
    interrupts_begun: AtomicU32::new(0),
    interrupts_raised: AtomicU32::new(0),
    interrupts_answered: AtomicU32::new(0),
    is_watched: AtomicBool::new(false),
    context: AtomicUsize::new(0),
    main_word: AtomicUsize::new(0),
});

impl Signals {
    /// Those of the calling thread. Another thread may use them only while this one runs a request.
    #[inline(always)]
    pub fn own() -> &'static Self {
        #[cfg(not(php_zts))]
        return &SIGNALS;
        // SAFETY: they have no destructor, and so last as long as the thread.
        #[cfg(php_zts)]
        return unsafe { &*SIGNALS.with(std::ptr::from_ref) };
    }

    /// For PHP's thread at an interrupt, when it has cleared its flag. If that is still clear, all the interrupts that we
    /// had raised are answered.
    pub fn may_be_our_interrupt(&self) -> bool {
        let raised = self.interrupts_raised.load(SeqCst);
        let is_ours = self.interrupts_begun.load(SeqCst) != self.interrupts_answered.load(Relaxed);
        // SAFETY: the flag is one byte of this thread's globals, which other threads write atomically.
        if unsafe { AtomicU8::from_ptr((&raw mut (*globals::executor()).vm_interrupt).cast()) }.load(SeqCst) == 0 {
            self.interrupts_answered.store(raised, Relaxed);
        }
        is_ours
    }

    /// For the start of a request, which has no fibers yet.
    pub fn reset(&self) {
        [&self.page, &self.context, &self.main_word].into_iter().for_each(|word| word.store(0, Relaxed));
        self.is_watched.store(false, Relaxed);
    }
}
