//! Lines for PHP's error log. Its logger may run PHP code and is not thread-safe, so lines wait for a safe moment.

use std::time::{Duration, Instant};

/// A fault that every request of a server meets is reported this often by each worker.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

struct Log {
    waiting: Vec<String>,
    written: Vec<(String, Instant)>,
}

prof_zend::per_request!(fn with_log: Log = Log { waiting: Vec::new(), written: Vec::new() });

/// Queues a sentence, without its end. Only for PHP's threads; the others use `threads::report`.
pub fn line(text: String) {
    with_log(|log| {
        log.written.retain(|(_, time)| time.elapsed() < REPEAT_AFTER);
        if log.written.iter().all(|(earlier, _)| *earlier != text) {
            log.written.push((text.clone(), Instant::now()));
            log.waiting.push(text);
        }
    });
}

/// Writes what is queued, here and by our threads.
pub fn flush() {
    crate::threads::reports().for_each(line);
    for text in with_log(|log| std::mem::take(&mut log.waiting)).unwrap_or_default() {
        let printable = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
        prof_zend::request::log(&format!("prof: {}.", String::from_iter(text.chars().map(printable))));
    }
}
