//! Keeps a directory within its size limit, with many processes writing to it.
//!
//! A small ledger in the directory holds how much may still be written before someone must count the files again.
//! Each user has their own, and a count allows at most a twentieth of the limit, so that users miss little of each
//! other's growth. Trouble with the ledger never stops a profile.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use prof_profile::dir::{self, PAUSE_AT};

use super::descriptors::ClosedInChildren;

/// Seconds after which a directory that had no room is counted again.
const RECOUNT_WHEN_FULL: u64 = 5;

#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Ledger {
    credit: u64,
    /// The limit that the count was made for, and when, in seconds since 1970.
    limit: u64,
    counted: u64,
    is_full: u64,
}

/// Whether a new profile may be started.
pub fn admits(dir: &Path, limit: Option<u64>) -> bool {
    let is_paused = limit.is_none() && update(dir, limit, 0).is_ok_and(|ledger| ledger.is_full != 0);
    if is_paused {
        let remedy = "Run prof clean, or set prof.max_disk to have the oldest deleted";
        let dir = dir.to_owned();
        super::report(move || format!("profiling is paused, as {} holds 1 GB of profiles. {remedy}", dir.display()));
    }
    !is_paused
}

/// Notes that a file has grown, and deletes the oldest profiles if that is due.
pub fn charge(dir: &Path, limit: Option<u64>, size_before: u64, size: u64) {
    let growth = dir::space(size).saturating_sub(dir::space(size_before));
    if growth > 0 {
        let _ = update(dir, limit, growth);
    }
}

fn update(dir: &Path, limit: Option<u64>, growth: u64) -> io::Result<Ledger> {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = dir::above_stdio(options.open(dir.join(format!(".usage-{}", dir::current_user())))?)?;
    // In a shared directory, the name could be a link that someone else made to a file of ours.
    if file.metadata()?.nlink() != 1 {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let _registration = ClosedInChildren::new(&file);
    file.lock()?;
    let mut ledger = Ledger::default();
    let _ = file.read_at(bytemuck::bytes_of_mut(&mut ledger), 0);

    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let is_due = match ledger.is_full {
        0 => ledger.credit < growth,
        _ => now.abs_diff(ledger.counted) >= RECOUNT_WHEN_FULL,
    };
    if is_due || ledger.limit != limit.unwrap_or(PAUSE_AT) {
        let (used, limit) = (count(dir, limit).unwrap_or(0), limit.unwrap_or(PAUSE_AT));
        let credit = limit.saturating_sub(used).min(limit / 20);
        ledger = Ledger { credit, limit, counted: now, is_full: u64::from(used >= PAUSE_AT && limit == PAUSE_AT) };
    } else {
        ledger.credit = ledger.credit.saturating_sub(growth);
    }
    let written = file.write_all_at(bytemuck::bytes_of(&ledger), 0);
    file.unlock().and(written).map(|()| ledger)
}

/// The disk space that profiles take, after making room if they have passed `limit`.
fn count(dir: &Path, limit: Option<u64>) -> io::Result<u64> {
    let paths = dir::list(dir, &[dir::EXTENSION, dir::DRAFT_EXTENSION])?;
    let space = |path| std::fs::symlink_metadata(path).map_or(0, |it| dir::space(it.len()));
    let sizes = Vec::from_iter(paths.iter().map(space));
    let mut used: u64 = sizes.iter().sum();
    if let Some(limit) = limit.filter(|&limit| used >= limit) {
        for (path, size) in paths.iter().zip(sizes) {
            if used > limit - limit / 20 && dir::remove_if_idle(path).unwrap_or(false) {
                used -= size;
            }
        }
    }
    Ok(used)
}
