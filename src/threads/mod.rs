//! Our threads: one ticker and one collector for the process, started at its first profile, and the listener for
//! `prof attach`. A forked child has none of them, and starts its own.

pub mod attach;
mod collector;
mod descriptors;
mod destination;
mod fork;
mod quota;
mod spawn;
mod ticker;
mod time_limit;
mod wakeup;

use std::io;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use once_cell::sync::OnceCell;

pub use collector::Collector;
pub use destination::dir_for;
pub use spawn::CpuClock;
use spawn::spawn;
pub use ticker::Ticker;
use wakeup::Wakeup;

pub struct Threads {
    pub ticker: Arc<Ticker>,
    pub collector: Arc<Collector>,
}

/// What belongs to one process. A forked child abandons its parent's, as their locks may be held for ever.
#[derive(Default)]
struct Process {
    threads: OnceCell<Threads>,
    listener: OnceCell<attach::Listener>,
    reports: Mutex<Vec<Report>>,
    default_dirs: Mutex<Vec<(u32, std::path::PathBuf)>>,
}

type Report = Box<dyn FnOnce() -> String + Send>;

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());

fn process() -> &'static Process {
    let mut process = PROCESS.load(Ordering::Acquire);
    if process.is_null() {
        let new = Box::into_raw(Box::default());
        process = PROCESS.compare_exchange(process, new, Ordering::AcqRel, Ordering::Acquire).err().unwrap_or(new);
    }
    // SAFETY: it came from a box that is never freed.
    unsafe { &*process }
}

pub fn running() -> Option<&'static Threads> {
    process().threads.get()
}

pub fn start() -> io::Result<&'static Threads> {
    process().threads.get_or_try_init(|| {
        fork::watch();
        let (collector, clock) = Collector::start()?;
        Ok(Threads { collector, ticker: Ticker::start(clock)? })
    })
}

/// What our threads have to say, for PHP's thread to log.
pub fn reports() -> impl Iterator<Item = String> {
    std::mem::take(&mut *lock(&process().reports)).into_iter().map(|report| report())
}

/// Leaves a sentence, without its end, for the log. Any thread may. PHP's thread puts it into words, as the text of an
/// `errno` comes from the environment's locale.
pub fn report(sentence: impl FnOnce() -> String + Send + 'static) {
    const MAX_WAITING: usize = 8;
    let mut reports = lock(&process().reports);
    if reports.len() < MAX_WAITING {
        reports.push(Box::new(sentence));
    }
}

/// For data that stays sound whichever step a panic interrupted.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
