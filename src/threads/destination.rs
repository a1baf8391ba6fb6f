//! The directory that a profile goes to.

use std::io;
use std::path::{Path, PathBuf};

use prof_profile::dir;

use crate::settings::Settings;

/// The first call for the default looks at the disk.
pub fn dir_for(settings: &Settings) -> PathBuf {
    settings.dir.clone().unwrap_or_else(|| {
        let (user, known) = (dir::current_user(), &super::process().default_dirs);
        let found = super::lock(known).iter().find(|(owner, _)| *owner == user).map(|(_, dir)| dir.clone());
        found.unwrap_or_else(|| {
            let dir = dir::default_dir();
            super::lock(known).push((user, dir.clone()));
            dir
        })
    })
}

pub fn prepare(path: &Path, settings: &Settings) -> io::Result<()> {
    if !path.is_dir() && !path.is_symlink() {
        dir::create(path)?;
    }
    if settings.dir.is_none() { dir::check_private(path, dir::current_user()) } else { Ok(()) }
}
