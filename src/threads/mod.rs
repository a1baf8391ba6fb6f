//! Our threads: one ticker and one collector for the process, started at its first profile, and the listener for
//! `prof attach`. A forked child has none of them, and starts its own.

pub mod attach;
mod collector;
mod destination;
pub mod fork;
mod quota;
mod ticker;

use std::io;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crossbeam_channel::{Receiver, Sender};
use once_cell::sync::OnceCell;

pub use collector::Collector;
pub use destination::dir_for;
pub use ticker::Ticker;

pub struct Threads {
    pub ticker: Ticker,
    pub collector: Collector,
}

/// What belongs to one process. A forked child abandons its parent's, as their locks may be held for ever.
#[derive(Default)]
struct Process {
    threads: OnceCell<Threads>,
    listener: OnceCell<attach::Listener>,
    reports: OnceCell<(Sender<String>, Receiver<String>)>,
    default_dirs: Mutex<Vec<(u32, std::path::PathBuf)>>,
}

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
        Ok(Threads { collector: Collector::start()?, ticker: Ticker::start()? })
    })
}

/// What our threads have to say, for PHP's thread to log.
pub fn reports() -> impl Iterator<Item = String> {
    process().reports.get().into_iter().flat_map(|(_, reports)| reports.try_iter())
}

/// Leaves a sentence, without its end, for the log. Any thread may.
pub fn report(line: String) {
    let _ = process().reports.get_or_init(|| crossbeam_channel::bounded(8)).0.try_send(line);
}

/// Turns a panic, which some `catch_unwind` of ours will stop, into a line for the log.
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| report(format!("profiling stopped on a bug; please report it: {panic}"))));
}

/// For data that stays sound whichever step a panic interrupted.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a thread that takes none of the program's signals.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<std::thread::Thread> {
    // SAFETY: the sets are plain bits, and the mask is put back. A new thread inherits it from its first instruction.
    let swap_mask = |new: libc::sigset_t| unsafe {
        let mut old = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, &new, &mut old);
        old
    };
    // SAFETY: as above.
    let old = swap_mask(unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        all
    });
    let thread = std::thread::Builder::new().name(name.to_owned()).stack_size(512 << 10).spawn(work);
    swap_mask(old);
    Ok(thread?.thread().clone())
}
