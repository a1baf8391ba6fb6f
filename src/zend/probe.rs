//! How another thread looks at a request, and asks for its attention.

use std::mem::offset_of;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::{Arc, Mutex, PoisonError};

use prof_vm::{CheckedReader, FrameCopy, StackCopy};

use crate::globals::{self, global};
use crate::racing::{Pages, Racing, load};
use crate::signals::Signals;
use crate::{heap, swoole, sys, version};

/// Lets any thread look at a request for as long as that runs, and gives nothing afterwards.
#[derive(Clone)]
pub struct Probe(Arc<Mutex<Option<RequestView>>>);

/// The parts of a running request that another thread may read. It is only ever lent, while the request cannot end.
pub struct RequestView {
    executor: usize,
    heap: Option<usize>,
    /// Memory that lasts as long as the request: the VM stack's first page, or the whole chunk of the heap around it,
    /// where many generators have their frames too.
    page: (usize, usize),
    signals: &'static Signals,
    /// See [`version::can_be_interrupted`].
    pub can_interrupt: bool,
    /// Whether the JIT may have compiled its code.
    pub has_jit: bool,
}

crate::per_thread!(fn with_view: Option<RequestView> = None);
crate::per_thread!(fn with_probe: Option<Probe> = None);

/// For RINIT, where no fiber runs yet.
pub(crate) fn begin_request() {
    let mut page = global!(executor.vm_stack);
    // SAFETY: the pages of a running request form a list that ends in a null.
    let end = unsafe {
        while !(*page).prev.is_null() {
            page = (*page).prev;
        }
        (*page).end
    };
    let (executor, has_jit) = (globals::executor() as usize, version::may_use_jit());
    let (heap, signals, can_interrupt) = (heap::address(), Signals::own(), version::can_be_interrupted(has_jit));
    let chunk = heap.and_then(heap::chunk_of).filter(|&chunk| chunk == page as usize & !(heap::CHUNK - 1));
    let page = chunk.filter(|_| heap::can_hook()).map_or((page as usize, end as usize), |it| (it, it + heap::CHUNK));
    signals.reset();
    with_view(|view| *view = Some(RequestView { executor, heap, page, signals, can_interrupt, has_jit }));
}

/// For a switch of fibers: waits for a thread that is looking, and gives the number of ticks since the last switch.
#[cfg(php_fibers)]
#[cold]
pub(crate) fn take_ticks() -> u32 {
    const SPINS: u32 = 1000;
    let take = || Signals::own().ticks.swap(0, SeqCst);
    let once_alone = |probe: &mut Option<Probe>| {
        let Some(probe) = probe else { return take() };
        // A tick takes microseconds, and sleeping would cost more.
        let spun = (0..SPINS).find_map(|_| probe.0.try_lock().inspect_err(|_| std::hint::spin_loop()).ok());
        spun.map_or_else(|| probe.look(|_| take()), |_guard| take())
    };
    with_probe(once_alone).unwrap_or(0)
}

/// For `deactivate`, before PHP frees anything. It waits for a thread that is looking.
pub(crate) fn end_request() {
    with_view(Option::take);
    if let Some(probe) = with_probe(Option::take).flatten() {
        *probe.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

impl Probe {
    /// `None` unless the calling thread runs a request.
    pub fn of_this_request() -> Option<Self> {
        let view = RequestView::with_own(|view| RequestView { ..*view })?;
        with_probe(|probe| probe.get_or_insert_with(|| Self(Arc::new(Mutex::new(Some(view))))).clone())
    }

    /// For a forked child, which lacks the thread that may hold the lock of its parent's probe.
    pub fn abandon() {
        with_probe(|probe| std::mem::forget(probe.take()));
    }

    /// Runs `work` with the request, or with `None` if that has ended.
    pub fn look<R>(&self, work: impl FnOnce(Option<&RequestView>) -> R) -> R {
        work(self.0.lock().unwrap_or_else(PoisonError::into_inner).as_ref())
    }
}

impl RequestView {
    /// Runs `work` with the calling thread's request, if it has one. That needs no lock.
    #[inline]
    pub fn with_own<R>(work: impl FnOnce(&Self) -> R) -> Option<R> {
        Some(work(&with_view(|view| view.as_ref().map(|view| Self { ..*view }))??))
    }

    /// Whether `max_execution_time` is set.
    pub fn has_time_limit(&self) -> bool {
        load(self.executor + offset_of!(sys::zend_executor_globals, timeout_seconds)) != 0
    }

    /// Makes PHP call the interrupt hook at its next check, if that is safe.
    pub fn interrupt(&self) {
        if self.can_interrupt {
            swoole::keep_interrupts_from_scheduler();
            self.signals.interrupts_begun.fetch_add(1, SeqCst);
            self.byte(offset_of!(sys::zend_executor_globals, vm_interrupt)).store(1, Release);
            self.signals.interrupts_raised.fetch_add(1, SeqCst);
        }
    }

    /// For the start of a tick. It keeps PHP from switching fibers until the probe is let go.
    pub fn announce_tick(&self) {
        let _ = self.signals.ticks.fetch_update(SeqCst, SeqCst, |ticks| Some(ticks.saturating_add(1)));
    }

    /// The pages of stack that cannot go away: the request's first and, once a tick is announced, the running fiber's.
    #[inline]
    fn lasting_pages(&self) -> Pages {
        let page = if self.signals.ticks.load(SeqCst) > 0 { self.signals.page.load(SeqCst) } else { 0 };
        Pages([self.page, (page, if page == 0 { 0 } else { load(page + offset_of!(sys::_zend_vm_stack, end)) })])
    }

    /// Where the engine keeps [`Self::top`].
    pub fn top_at(&self) -> usize {
        self.executor + offset_of!(sys::zend_executor_globals, current_execute_data)
    }

    /// The address of the innermost frame, or 0.
    pub fn top(&self) -> usize {
        load(self.top_at())
    }

    /// Whether the script has ended, and shutdown functions or destructors run.
    pub fn is_in_shutdown(&self) -> bool {
        self.byte(offset_of!(sys::zend_executor_globals, flags)).load(Relaxed) & sys::EG_FLAGS_IN_SHUTDOWN as u8 != 0
    }

    /// `memory_get_usage()` and `memory_get_peak_usage()`. While PHP moves a large block, another thread finds both too
    /// high.
    #[inline]
    pub fn memory(&self) -> (u64, u64) {
        self.heap.map_or((0, 0), |heap| (load(heap + heap::SIZE) as u64, load(heap + heap::PEAK) as u64))
    }

    /// Whether a copy needed system calls.
    pub fn was_slow(&self, copy: &StackCopy) -> bool {
        let pages = self.lasting_pages();
        copy.frames().iter().any(|frame| !pages.hold(frame.address))
    }

    /// Copies the innermost frames while PHP runs on. Without a reader, it stops at the first frame outside the
    /// memory that lasts.
    ///
    /// Our read of the top makes PHP's next call wait for that memory, so a frame that is read only afterwards is too
    /// often found just before a call. The frames of the `last` copy are therefore fetched together with the top.
    pub fn copy_stack(&self, reader: Option<&CheckedReader>, last: &[FrameCopy]) -> StackCopy {
        let pages = self.lasting_pages();
        let memory = Racing::new(pages, self.executor + offset_of!(sys::zend_executor_globals, vm_stack_top), reader);
        for frame in last.iter().take(2).filter(|frame| pages.hold(frame.address)) {
            crate::prefetch(frame.address);
        }
        let top = || {
            memory.begin_again();
            self.top()
        };
        let mut copy = StackCopy::take(&memory, top, |frame| reader.is_some() || pages.hold(frame));
        copy.is_in_shutdown = self.is_in_shutdown();
        copy
    }

    fn byte(&self, offset: usize) -> &AtomicU8 {
        // SAFETY: the thread's globals outlive its request, and the offset is that of a one-byte field.
        unsafe { AtomicU8::from_ptr((self.executor + offset) as *mut u8) }
    }
}
