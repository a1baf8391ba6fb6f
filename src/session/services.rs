//! What all the profiles of a process share. It starts with the first, and a forked child starts its own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use once_cell::sync::OnceCell;
use prof_recorder::SymbolTable;
use prof_zend::guard;

use crate::allocator;
use crate::per_process::PerProcess;
use crate::storage::Collector;
use crate::threads::Ticker;

static SERVICES: PerProcess<OnceCell<Services>> = PerProcess::new();

pub struct Services {
    pub collector: Arc<Collector>,
    pub(super) ticker: Arc<Ticker>,
    pub symbols: Arc<SymbolTable>,
    pub(super) process: u32,
}

impl Services {
    pub fn running() -> Option<&'static Self> {
        SERVICES.get().get()
    }

    /// Like [`Self::start`], but it also fails after a [`breakdown`]. The error is a sentence without its end.
    pub fn for_a_profile() -> Result<&'static Self, String> {
        breakdown().map_or(Ok(()), Err)?;
        Self::start().map_err(|cause| format!("cannot start a thread: {}", cause.kind()))
    }

    /// The first call starts the threads, and must come from one of PHP's.
    pub fn start() -> io::Result<&'static Self> {
        SERVICES.get().get_or_try_init(|| {
            let (collector, clock) = Collector::start()?;
            let symbols = Arc::new(SymbolTable::new(crate::settings::context_rules()));
            Ok(Self { collector, ticker: Ticker::start(clock)?, symbols, process: std::process::id() })
        })
    }
}

/// Why no profile may run any more, as a sentence without its end.
pub fn breakdown() -> Option<&'static str> {
    match (guard::has_panicked(), allocator::is_exhausted()) {
        (true, _) => Some("Profiling has stopped in this process on a bug of prof's"),
        (_, true) => Some("Profiling has stopped in this process, as the system has no memory left for it"),
        _ => None,
    }
}

pub fn since_1970(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

/// A generator that a forked child does not share with its parent, as it would one that lived on.
pub fn random() -> fastrand::Rng {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let process = Services::running().map_or_else(std::process::id, |services| services.process);
    let serial = SERIAL.fetch_add(0x9e37_79b9_7f4a_7c15, Relaxed);
    fastrand::Rng::with_seed(serial ^ since_1970(SystemTime::now()) ^ u64::from(process) << 40)
}
