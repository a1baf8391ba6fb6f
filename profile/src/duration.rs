//! Durations as people type them, such as `250ms` or `1h 30m`.

use std::time::Duration;

/// With longer numbers the parser's sums can overflow, on which it panics. This many allow for centuries.
const MAX_DIGITS: usize = 10;
const MAX_LEN: usize = 64;

pub fn parse(text: &str) -> Result<Duration, humantime::DurationError> {
    let is_too_long = |number: &str| number.bytes().filter(u8::is_ascii_digit).count() > MAX_DIGITS;
    if text.len() > MAX_LEN || text.split(|c: char| c.is_alphabetic() || c == '.').any(is_too_long) {
        return Err(humantime::DurationError::NumberOverflow);
    }
    humantime::parse_duration(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overflow_is_an_error() {
        for text in ["18446744073709551615s 1000ms", "1844674407 3709551615s 1000ms", "584554051223years 1000ms"] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert_eq!(parse("1m 0.5s"), Ok(Duration::from_millis(60_500)));
    }
}
