//! Keeps a directory within its size limit, with many processes writing to it.
//!
//! A small ledger in the directory holds how much may still be written before someone must count the files again.
//! Each user has their own, and a count allows at most a twentieth of the limit, so that users miss little of each
//! other's growth. A process that writes many profiles takes credit from the ledger ahead, so that most need no
//! look at it. Trouble with the ledger never stops a profile.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use prof_profile::dir::{self, PAUSE_AT};

use crate::log;
use crate::threads::descriptors::ClosedInChildren;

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

/// A directory, and the user who writes to it.
pub type Place = (PathBuf, u32);

/// What this process has taken from one ledger, and not yet used.
#[derive(Default)]
pub struct Quota {
    account: Option<(Place, Option<u64>)>,
    credit: u64,
    /// All that it has written there. It takes no more than that ahead, so a process that writes once takes nothing.
    written: u64,
}

impl Quota {
    /// Whether a new profile may be started.
    pub fn admits(&mut self, place: &Place, limit: Option<u64>) -> bool {
        self.switch_to(place, limit);
        let is_paused = limit.is_none() && self.credit == 0 && update(place, limit, 0).is_ok_and(|it| it.is_full != 0);
        if is_paused {
            let (dir, remedy) = (place.0.clone(), "Run prof clean, or set prof.max_disk to have the oldest deleted");
            log::from_any_thread(move || {
                format!("profiling is paused, as {} holds 1 GB of profiles. {remedy}", dir.display())
            });
        }
        !is_paused
    }

    /// Notes that a file has grown, and deletes the oldest profiles if that is due.
    pub fn charge(&mut self, place: &Place, limit: Option<u64>, size_before: u64, size: u64) {
        self.switch_to(place, limit);
        let growth = dir::space(size).saturating_sub(dir::space(size_before));
        if growth > self.credit {
            // A hundred processes together then hold at most a twentieth of the limit.
            let ahead = self.written.min(limit.unwrap_or(PAUSE_AT) / 2000);
            let is_granted = update(place, limit, growth - self.credit + ahead).is_ok_and(|it| it.is_full == 0);
            self.credit = growth + if is_granted { ahead } else { 0 };
        }
        (self.credit, self.written) = (self.credit - growth, self.written + growth);
    }

    fn switch_to(&mut self, place: &Place, limit: Option<u64>) {
        if self.account.as_ref().is_none_or(|account| (&account.0, account.1) != (place, limit)) {
            *self = Self { account: Some((place.clone(), limit)), ..Self::default() };
        }
    }
}

fn update((dir, user): &Place, limit: Option<u64>, growth: u64) -> io::Result<Ledger> {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = dir::set_apart(options.open(dir.join(format!(".usage-{user}")))?)?;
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
            if used > limit - limit / 20 && prof_profile::remove_if_idle(path).unwrap_or(false) {
                used -= size;
            }
        }
    }
    Ok(used)
}
