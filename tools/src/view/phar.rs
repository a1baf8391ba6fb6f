//! Reads one file out of a phar in PHP's own format, without running its stub.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use flate2::read::DeflateDecoder;

const DEFLATED: u32 = 0x1000;
const BZIPPED: u32 = 0x2000;

/// For `phar:///bin/tool.phar/src/A.php`, the archive and the name in it. `None` for any other path.
pub(super) fn split(path: &[u8]) -> Option<(&Path, &[u8])> {
    let path = path.strip_prefix(b"phar://")?;
    let splits = (1..path.len()).filter(|&at| path[at] == b'/').map(|at| (&path[..at], &path[at + 1..]));
    splits.map(|(archive, name)| (Path::new(OsStr::from_bytes(archive)), name)).find(|(archive, _)| archive.is_file())
}

/// The content of the entry that has this name.
pub(super) fn extract(archive: &[u8], name: &[u8]) -> io::Result<Vec<u8>> {
    let unsupported = |why| io::Error::new(io::ErrorKind::InvalidData, why);
    let found = find(archive, &normalize(name)).ok_or_else(|| unsupported("its archive is not in the phar format"))?;
    let (stored, flags, size) = found.ok_or(io::ErrorKind::NotFound)?;
    if flags & BZIPPED != 0 {
        return Err(unsupported("its archive is compressed with bzip2"));
    } else if flags & DEFLATED == 0 {
        return Ok(stored.to_vec());
    }
    let mut content = Vec::new();
    DeflateDecoder::new(stored).take(size.into()).read_to_end(&mut content)?;
    Ok(content)
}

/// An entry's stored bytes, its flags, and its size once it is unpacked.
type Entry<'a> = (&'a [u8], u32, u32);

/// The stub is followed by a manifest that lists the entries, and then by their contents in the same order.
fn find<'a>(archive: &'a [u8], wanted: &[u8]) -> Option<Option<Entry<'a>>> {
    const HALT: &[u8] = b"__HALT_COMPILER();";
    let mut rest = &archive[archive.windows(HALT.len()).position(|bytes| bytes == HALT)? + HALT.len()..];
    if let Some(after) = rest.strip_prefix(b" ?>").or_else(|| rest.strip_prefix(b"\n?>")) {
        rest = after.strip_prefix(b"\r\n").or_else(|| after.strip_prefix(b"\n")).unwrap_or(after);
    }
    let mut contents = Cursor(rest);
    let mut manifest = Cursor(contents.string()?);
    let entries = manifest.number()?;
    let (_version_and_flags, _alias, _metadata) = (manifest.take(6)?, manifest.string()?, manifest.string()?);
    for _ in 0..entries {
        let (name, size, _time) = (manifest.string()?, manifest.number()?, manifest.number()?);
        let (stored_size, _checksum, flags) = (manifest.number()?, manifest.number()?, manifest.number()?);
        let (_metadata, stored) = (manifest.string()?, contents.take(stored_size)?);
        if name == wanted {
            return Some(Some((stored, flags, size)));
        }
    }
    Some(None)
}

/// PHP leaves `..` in the path of a file that is inside a phar.
fn normalize(name: &[u8]) -> Vec<u8> {
    let mut parts = Vec::new();
    for part in name.split(|&byte| byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join(&b'/')
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, len: u32) -> Option<&'a [u8]> {
        self.0.split_off(..len as usize)
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let len = self.number()?;
        self.take(len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive() -> Vec<u8> {
        let string = |bytes: &[u8]| [&(bytes.len() as u32).to_le_bytes(), bytes].concat();
        let entry =
            |name, size: u32| [string(name), [size, 0, size, 0, 0o644, 0].map(u32::to_le_bytes).concat()].concat();
        let manifest = [&2u32.to_le_bytes()[..], &[0; 14], &entry(b"a.php", 3), &entry(b"src/b.php", 2)].concat();
        [b"<?php __HALT_COMPILER(); ?>\r\n", &*string(&manifest), b"aaabb"].concat()
    }

    #[test]
    fn an_entry_is_found_by_any_spelling_of_its_name() {
        assert_eq!(extract(&archive(), b"src/x/.././b.php").unwrap(), b"bb");
        assert_eq!(extract(&archive(), b"c.php").unwrap_err().kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn a_damaged_archive_gives_an_error_or_some_of_its_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut bytes = archive();
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
            bytes.truncate(random.usize(at..bytes.len() + 40));
            assert!(extract(&bytes, b"src/b.php").map_or(true, |content| content.len() <= bytes.len()));
        }
    }
}
