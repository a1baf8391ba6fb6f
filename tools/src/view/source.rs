//! Source code, handed out only if it is what ran.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fmt, fs, io};

use prof_profile::{SourceFile, Stamp};

use super::phar;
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
            Self::Changed => write!(f, "has changed since the run, or was rewritten as PHP loaded it"),
            Self::Unreadable(cause) => write!(f, "cannot be read: {cause}"),
        }
    }
}

/// The file's lines, safe for a terminal and with tabs expanded. Line 1 is at index 0.
pub fn read_source(file: &SourceFile) -> Result<Vec<String>, SourceError> {
    let recorded = file.stamp.ok_or(SourceError::Unknown)?;
    let failed = |cause: io::Error| match cause.kind() {
        io::ErrorKind::NotFound => SourceError::Gone,
        _ => SourceError::Unreadable(cause),
    };
    if let Some((archive, name)) = phar::split(&file.path) {
        let content = fs::read(archive).and_then(|archive| phar::extract(&archive, name)).map_err(failed)?;
        let is_same = is_same_content(recorded, recorded.of_content(&content));
        return is_same.then(|| lines_of(&content)).ok_or(SourceError::Changed);
    }
    let path = Path::new(OsStr::from_bytes(&file.path));
    let metadata = fs::metadata(path).map_err(failed)?;
    let now = Stamp::of(&metadata).filter(|now| metadata.is_file() && now.size == recorded.size);
    let (now, content) = (now.ok_or(SourceError::Changed)?, fs::read(path).map_err(failed)?);
    is_same_content(recorded, now.of_content(&content)).then(|| lines_of(&content)).ok_or(SourceError::Changed)
}

/// Without two checksums, the time of change decides. Archives and container images keep its whole seconds only.
pub(super) fn is_same_content(a: Stamp, b: Stamp) -> bool {
    const SECOND: u64 = 1_000_000_000;
    let grain = if [a, b].iter().any(|stamp| stamp.modified_ns.is_multiple_of(SECOND)) { SECOND } else { 1 };
    let is_same_time = a.modified_ns / grain == b.modified_ns / grain;
    a.size == b.size && a.checksum.zip(b.checksum).map_or(is_same_time, |(a, b)| a == b)
}

/// Like PHP's scanner, this ends a line at LF, CRLF or a lone CR.
pub(super) fn lines_of(source: &[u8]) -> Vec<String> {
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    let lines = source.strip_suffix(b"\n").unwrap_or(source).split(|&byte| byte == b'\n');
    let lines = lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'));
    lines.map(|line| line.split(|&byte| byte == b'\t').map(text::safe).collect::<Vec<_>>().join("    ")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn lines_are_counted_as_php_counts_them() {
        assert_eq!(super::lines_of(b"\xef\xbb\xbfa\r\n\tb\rc\n\n\x1b\n"), ["a", "    b", "c", "", "\\x1b"]);
    }
}
