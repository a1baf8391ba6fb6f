//! Users' text made safe to show, and quantities made easy to read.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use prof_profile::{Metric, Summary};

/// One line that a terminal shows as it is, and that XML can hold once escaped. Control characters, those that
/// reorder text, and bytes that are not UTF-8 become escapes such as `\n` and `\xff`.
pub fn safe(bytes: impl AsRef<[u8]>) -> String {
    let is_plain = bytes.as_ref().iter().all(|byte| matches!(byte, b' '..=b'~'));
    if is_plain && let Ok(plain) = str::from_utf8(bytes.as_ref()) {
        return plain.to_owned();
    }
    let mut shown = String::with_capacity(bytes.as_ref().len());
    for chunk in bytes.as_ref().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\n' | '\r' | '\t' => shown.extend(c.escape_default()),
                _ if c.is_ascii_control() => _ = write!(shown, "\\x{:02x}", c as u8),
                '\u{80}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
                    shown.extend(c.escape_unicode());
                }
                _ => shown.push(c),
            }
        }
        for byte in chunk.invalid() {
            _ = write!(shown, "\\x{byte:02x}");
        }
    }
    shown
}

pub fn path(path: &Path) -> String {
    safe(path.as_os_str().as_bytes())
}

/// For the text and the attributes of XML and HTML.
pub fn xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// At most `limit` characters, without the middle if need be.
pub fn shorten(text: &str, limit: usize) -> String {
    let len = text.chars().count();
    if len <= limit {
        return text.to_owned();
    }
    let head = limit.saturating_sub(1) / 2;
    let tail = limit.saturating_sub(head + 1);
    text.chars().take(head).chain(['…']).chain(text.chars().skip(len - tail)).collect()
}

/// Three digits and a unit: `850 ns`, `1.25 ms`, `62.0 s`.
pub fn duration(ns: u64) -> String {
    scaled(ns, 1000.0, &["ns", "µs", "ms", "s"])
}

/// In powers of 1024, as PHP counts `memory_limit`.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

fn scaled(amount: u64, step: f64, units: &[&str]) -> String {
    let (mut amount, mut unit) = (amount as f64, 0);
    while amount >= step - 0.5 && unit + 1 < units.len() {
        (amount, unit) = (amount / step, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { usize::from(amount < 99.95) + usize::from(amount < 9.995) };
    format!("{amount:.decimals$} {}", units[unit])
}

/// As in `memory_limit`, a megabyte is 1024 × 1024 bytes however it is spelt.
pub fn parse_bytes(typed: &str) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(typed.trim()).ok()
}

/// `1,234,567`.
pub fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// `1 profile`, `1,200 profiles`.
pub fn plural(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number as u64), if number == 1 { "" } else { "s" })
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Nanoseconds,
    Count,
    Bytes,
}

impl Unit {
    pub fn of(metric: Metric) -> Self {
        match metric {
            Metric::Wall | Metric::Cpu | Metric::Waited | Metric::Suspended => Self::Nanoseconds,
            Metric::Calls | Metric::Ops | Metric::Allocs | Metric::Values | Metric::Waits => Self::Count,
            Metric::Alloc | Metric::Live | Metric::Peak | Metric::Compiled | Metric::Retained => Self::Bytes,
        }
    }

    pub fn name(self) -> &'static str {
        ["nanoseconds", "count", "bytes"][self as usize]
    }

    pub fn format(self, amount: u64) -> String {
        [duration, count, bytes][self as usize](amount)
    }
}

/// An amount in its metric's unit.
pub fn amount(metric: Metric, amount: u64) -> String {
    Unit::of(metric).format(amount)
}

/// An amount that says what it counts: `1.25 ms`, `1,200 calls`.
pub fn quantity(of: Metric, value: u64) -> String {
    match Unit::of(of) {
        Unit::Count => format!("{} {}", count(value), metric(of)),
        unit => unit.format(value),
    }
}

/// A path as short as it can be while an editor started here still finds it.
pub fn nearby(path: &str) -> &str {
    static HERE: LazyLock<Option<String>> = LazyLock::new(|| std::env::current_dir().ok().map(|dir| self::path(&dir)));
    HERE.as_ref().and_then(|here| path.strip_prefix(here)?.strip_prefix('/')).unwrap_or(path)
}

/// What a metric measures, in a few words.
pub fn metric(metric: Metric) -> &'static str {
    match metric {
        Metric::Wall => "wall time",
        Metric::Cpu => "CPU time",
        Metric::Calls => "calls",
        Metric::Ops => "opcodes run",
        Metric::Alloc => "bytes allocated",
        Metric::Allocs => "allocations",
        Metric::Live => "live memory",
        Metric::Peak => "memory at the peak",
        Metric::Compiled => "compiled code",
        Metric::Retained => "retained memory",
        Metric::Values => "values",
        Metric::Waits => "external calls",
        Metric::Suspended => "suspended time",
        Metric::Waited => "time in external calls",
    }
}

pub fn time(since_1970_ns: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(since_1970_ns)
}

/// `2027-01-01T12:03:02Z`.
pub fn timestamp(since_1970_ns: u64) -> String {
    humantime::format_rfc3339_seconds(time(since_1970_ns)).to_string()
}

/// `5 minutes ago`.
pub fn age(since_1970_ns: u64) -> String {
    let age = time(since_1970_ns).elapsed().unwrap_or_default();
    if age.as_secs() == 0 { "just now".into() } else { format!("{} ago", indicatif::HumanDuration(age)) }
}

/// What was profiled: `GET /shop?page=2`, or `/app/artisan migrate`. Rolled-up requests have only their endpoint.
pub fn request(summary: &Summary) -> String {
    if summary.is_rolled_up() {
        return if summary.endpoint.is_empty() { "several endpoints".into() } else { safe(&summary.endpoint) };
    }
    let words = match summary.url.is_empty() {
        true => [&summary.script, summary.command.as_bytes()],
        false => [summary.method.as_bytes(), &summary.url],
    };
    safe(words.join(&b' ').trim_ascii())
}

/// `route=home job=7`.
pub fn labels(summary: &Summary) -> String {
    let pairs = summary.labels.iter().map(|label| format!("{}={}", safe(&label.key), safe(&label.value)));
    pairs.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_stray_bytes_become_escapes() {
        assert_eq!(safe(b"a\x1b[2J\n\xff\xc3\xa9\\b"), "a\\x1b[2J\\n\\xffé\\b");
        assert_eq!(safe("\u{9b}\u{202e}"), "\\u{9b}\\u{202e}");
    }

    #[test]
    fn quantities_keep_three_digits() {
        let shown = [0, 999, 1000, 9_996, 999_600, 62_000_000_000, 7_200_000_000_000].map(duration);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "1.00 ms", "62.0 s", "7200 s"]);
        assert_eq!([1023, 128 << 20].map(bytes), ["1023 B", "128 MiB"]);
    }

    #[test]
    fn shortening_keeps_both_ends() {
        assert_eq!(shorten("ééééébbbbb", 5), "éé…bb");
    }
}
