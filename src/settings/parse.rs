//! The forms that values take. Each error lists the allowed ones.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use prof_profile::Mode;

pub type Result<T> = std::result::Result<T, &'static str>;

fn lower(text: &[u8]) -> String {
    String::from_utf8_lossy(text).trim().to_lowercase()
}

pub fn switch(text: &[u8]) -> Result<bool> {
    prof_profile::switch::parse(&lower(text)).ok_or("1, on, true or yes, or 0, off, false or no")
}

pub fn mode(text: &[u8]) -> Result<Mode> {
    Mode::from_setting(&lower(text)).ok_or(Mode::CHOICES)
}

/// A server's working directory changes with each script, so only the command line may name a relative path.
pub fn dir(text: &[u8], may_be_relative: bool) -> Result<Option<PathBuf>> {
    let path = Path::new(OsStr::from_bytes(text));
    if text.is_empty() {
        return Ok(None);
    }
    let is_allowed = !text.contains(&0) && (may_be_relative || path.is_absolute());
    std::path::absolute(path).ok().filter(|_| is_allowed).map(Some).ok_or("an absolute path")
}

pub fn period(text: &[u8]) -> Result<Option<Duration>> {
    let allowed = Duration::from_micros(50)..=Duration::from_secs(1);
    let period = prof_profile::duration::parse(&lower(text)).ok().filter(|period| allowed.contains(period));
    or_auto(text, period).ok_or("auto, or a time from 50us to 1s, such as 250us or 10ms")
}

pub fn min_duration(text: &[u8]) -> Result<Duration> {
    prof_profile::duration::parse(&lower(text)).or(Err("0, or a time such as 250ms or 2s"))
}

/// `None` for off.
pub fn rollup(text: &[u8]) -> Result<Option<Duration>> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
    let period = prof_profile::duration::parse(&lower(text)).ok().filter(|period| allowed.contains(period));
    let is_off = switch(text) == Ok(false);
    (is_off || period.is_some()).then_some(period).ok_or("0, or a time from 100ms to 24h, such as 1m")
}

pub fn share(text: &[u8]) -> Result<f64> {
    lower(text).parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("a number from 0 to 1, such as 0.01")
}

pub fn alloc_interval(text: &[u8]) -> Result<Option<u64>> {
    or_auto(text, size(text)).ok_or("auto, a size such as 4K or 1M, or 1 for every allocation")
}

pub fn max_disk(text: &[u8]) -> Result<Option<u64>> {
    if text.is_empty() { Ok(None) } else { size(text).map(Some).ok_or("a size such as 500M or 2G") }
}

fn or_auto<T>(text: &[u8], value: Option<T>) -> Option<Option<T>> {
    if lower(text) == "auto" { Some(None) } else { value.map(Some) }
}

/// Units are powers of 1024, as elsewhere in php.ini.
fn size(text: &[u8]) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(text.trim_ascii()).ok().filter(|&size| size > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_type_them() {
        assert_eq!(period(b" 250 US\r"), Ok(Some(Duration::from_micros(250))));
        assert_eq!(period(b"0.5ms"), Ok(Some(Duration::from_micros(500))));
        assert_eq!(period(b"Auto"), Ok(None));
        assert_eq!(min_duration(b"0"), Ok(Duration::ZERO));
        for text in ["2g", "2G", "2 GB", "2GiB", "2048M"] {
            assert_eq!(max_disk(text.as_bytes()), Ok(Some(2 << 30)), "{text}");
        }
    }

    #[test]
    fn ambiguous_values_are_refused() {
        assert!(period(b"10").is_err() && period(b"1ns").is_err() && min_duration(b"5").is_err());
        assert!(share(b"50%").is_err() && share(b"nan").is_err() && max_disk(b"0").is_err());
        assert!(dir(b"profiles", false).is_err() && dir(b"/a\0b", true).is_err());
    }
}
