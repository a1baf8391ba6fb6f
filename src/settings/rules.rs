//! The file of context rules that `prof.context` names.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use prof_recorder::context::Rules;

use crate::log;

const MAX_BYTES: u64 = 1 << 20;

/// Our rules and those of a file, whose faults are logged.
pub fn read(path: Option<&[u8]>) -> Rules {
    let Some(path) = path.map(|path| Path::new(OsStr::from_bytes(path))) else { return Rules::default() };
    let text = text_of(path).unwrap_or_else(|cause| {
        log::line(format!("prof.context: cannot read {}: {cause}. Only prof's own rules apply", path.display()));
        Vec::new()
    });
    let (rules, faults) = Rules::new(&text);
    for (line, fault) in faults {
        log::line(format!("{}:{line}: {fault}. This rule is left out", path.display()));
    }
    rules
}

fn text_of(path: &Path) -> std::io::Result<Vec<u8>> {
    // Opening a pipe could wait for ever.
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(std::io::Error::other("it must be a file of at most 1 MiB"));
    }
    let mut text = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES).read_to_end(&mut text)?;
    Ok(text)
}
