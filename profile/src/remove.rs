//! Deleting profiles, but nothing else and none that is being written.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::dir::{DRAFT_EXTENSION, has_writer};
use crate::read;

/// Deletes a profile or a draft, and says whether it did. It leaves one whose writer is alive, and anything that
/// only has the name of a profile.
pub fn remove_if_idle(path: &Path) -> io::Result<bool> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_file() {
        return Ok(false);
    }
    let file = File::open(path)?;
    let is_ours = if path.extension().is_some_and(|found| found == DRAFT_EXTENSION) {
        // A new draft is not locked yet.
        metadata.modified()?.elapsed().is_ok_and(|age| age.as_secs() >= 60)
    } else {
        matches!(read::read_file_header(&file), Ok(_) | Err(read::Error::Version(_)))
    };
    // Compaction unlocks a file only after it has put another in its place.
    if !is_ours || has_writer(&file) || file.metadata()?.nlink() == 0 {
        return Ok(false);
    }
    fs::remove_file(path).map(|()| true)
}
