//! Source code, handed out only if it is what ran.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fmt, fs, io};

use prof_profile::{SourceFile, Stamp};

use crate::text;

#[derive(Debug)]
pub enum SourceError {
    /// The profile cannot vouch for any file.
    Unknown,
    Gone,
    Changed,
    Unreadable(io::Error),
}

/// Completes a sentence that begins with the file's path.
impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown => write!(f, "was not a plain file, or changed during or between the runs"),
            Self::Gone => write!(f, "is gone (if it is elsewhere now, pass --path-map FROM=TO)"),
            Self::Changed => write!(f, "has changed since the run"),
            Self::Unreadable(cause) => write!(f, "cannot be read: {cause}"),
        }
    }
}

/// The file's lines, safe for a terminal and with tabs expanded. Line 1 is at index 0.
pub fn read_source(file: &SourceFile) -> Result<Vec<String>, SourceError> {
    let recorded = file.stamp.ok_or(SourceError::Unknown)?;
    let path = Path::new(OsStr::from_bytes(&file.path));
    let failed = |cause: io::Error| match cause.kind() {
        io::ErrorKind::NotFound => SourceError::Gone,
        _ => SourceError::Unreadable(cause),
    };
    let metadata = fs::metadata(path).map_err(failed)?;
    if !metadata.is_file() || !Stamp::of(&metadata).is_some_and(|now| is_same(recorded, now)) {
        return Err(SourceError::Changed);
    }
    Ok(lines(&fs::read(path).map_err(failed)?))
}

/// Archives and container images keep whole seconds only.
fn is_same(a: Stamp, b: Stamp) -> bool {
    const SECOND: u64 = 1_000_000_000;
    let grain = if [a, b].iter().any(|stamp| stamp.modified_ns.is_multiple_of(SECOND)) { SECOND } else { 1 };
    a.size == b.size && a.modified_ns / grain == b.modified_ns / grain
}

/// Like PHP's scanner, this ends a line at LF, CRLF or a lone CR.
fn lines(source: &[u8]) -> Vec<String> {
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    let lines = source.strip_suffix(b"\n").unwrap_or(source).split(|&byte| byte == b'\n');
    let lines = lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'));
    lines.map(|line| line.split(|&byte| byte == b'\t').map(text::safe).collect::<Vec<_>>().join("    ")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn lines_are_counted_as_php_counts_them() {
        assert_eq!(super::lines(b"\xef\xbb\xbfa\r\n\tb\rc\n\n\x1b\n"), ["a", "    b", "c", "", "\\x1b"]);
    }
}
