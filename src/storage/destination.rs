//! Where one profile goes, and what has become of it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use prof_profile::dir;

use crate::per_process::{PerProcess, lock};
use crate::settings::{self, Settings};

static DEFAULT_DIRS: PerProcess<Mutex<Vec<(u32, PathBuf)>>> = PerProcess::new();

pub struct Destination {
    /// `None` for the default.
    pub chosen_dir: Option<PathBuf>,
    pub max_disk: Option<u64>,
    /// When the request began, in nanoseconds since 1970. It stands in where a file's time of compilation is unknown.
    pub began_ns: u64,
    /// Set by the collector once it has tried to make the file.
    pub path: OnceLock<Option<PathBuf>>,
    is_promised: AtomicBool,
}

impl Destination {
    pub fn new(settings: &Settings, began_ns: u64) -> Self {
        let (path, is_promised) = Default::default();
        Self { chosen_dir: settings.dir.clone(), max_disk: settings.max_disk, began_ns, path, is_promised }
    }

    /// The same directory under the same limit.
    pub(super) fn for_another_file(&self) -> Self {
        let (path, is_promised) = Default::default();
        Self { chosen_dir: self.chosen_dir.clone(), path, is_promised, ..*self }
    }

    pub(super) fn has_place_of(&self, other: &Self) -> bool {
        self.chosen_dir == other.chosen_dir && self.max_disk == other.max_disk
    }

    /// The first call for a user's default looks at the disk.
    pub fn dir_for(&self, user: u32) -> PathBuf {
        self.chosen_dir.clone().unwrap_or_else(|| {
            let found = lock(DEFAULT_DIRS.get()).iter().find(|(owner, _)| *owner == user).map(|(_, dir)| dir.clone());
            found.unwrap_or_else(|| {
                let dir = dir::default_dir_with(settings::temporary_dir());
                lock(DEFAULT_DIRS.get()).push((user, dir.clone()));
                dir
            })
        })
    }

    pub fn dir(&self) -> PathBuf {
        self.dir_for(dir::current_user())
    }

    /// Makes sure of the file even if the directory has just reached its cap, as the script is told the path.
    pub fn promise(&self) {
        self.is_promised.store(true, Relaxed);
    }

    pub fn is_promised(&self) -> bool {
        self.is_promised.load(Relaxed)
    }
}
