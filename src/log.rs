//! Lines for PHP's error log. Its logger may run PHP code and is not thread-safe, so lines wait for a safe moment.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::per_process::{PerProcess, lock};

/// A fault that every request of a server meets is reported this often by each worker.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

struct Log {
    waiting: Vec<String>,
    written: Vec<(String, Instant)>,
}

prof_zend::per_thread!(fn with_log: Log = Log { waiting: Vec::new(), written: Vec::new() });

/// Queues a sentence, without its end. Only for PHP's threads; the others use [`from_any_thread`].
pub fn line(text: String) {
    with_log(|log| {
        log.written.retain(|(_, time)| time.elapsed() < REPEAT_AFTER);
        if log.written.iter().all(|(earlier, _)| *earlier != text) {
            log.written.push((text.clone(), Instant::now()));
            log.waiting.push(text);
        }
    });
}

type Sentence = Box<dyn FnOnce() -> String + Send>;

static REPORTS: PerProcess<Mutex<Vec<Sentence>>> = PerProcess::new();

/// Queues a sentence, without its end. PHP's thread puts it into words, as the text of an `errno` comes from the
/// environment's locale.
pub fn from_any_thread(sentence: impl FnOnce() -> String + Send + 'static) {
    const MAX_WAITING: usize = 8;
    let mut reports = lock(REPORTS.get());
    if reports.len() < MAX_WAITING {
        reports.push(Box::new(sentence));
    }
}

/// Writes what is queued, here and by our threads.
pub fn flush() {
    let reports = std::mem::take(&mut *lock(REPORTS.get()));
    reports.into_iter().for_each(|sentence| line(sentence()));
    for text in with_log(|log| std::mem::take(&mut log.waiting)).unwrap_or_default() {
        let printable = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
        prof_zend::error_log::write(&format!("prof: {}.", String::from_iter(text.chars().map(printable))));
    }
}
