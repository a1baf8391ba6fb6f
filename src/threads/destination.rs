//! The directory that a profile goes to.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use prof_profile::dir;

use crate::settings::Settings;

/// The first call for the default looks at the disk.
pub fn dir_for(settings: &Settings) -> PathBuf {
    settings.dir.clone().unwrap_or_else(|| {
        let (user, known) = (dir::current_user(), &super::process().default_dirs);
        let found = super::lock(known).iter().find(|(owner, _)| *owner == user).map(|(_, dir)| dir.clone());
        found.unwrap_or_else(|| {
            let dir = installed_dir(user).unwrap_or_else(dir::default_dir);
            super::lock(known).push((user, dir.clone()));
            dir
        })
    })
}

/// The one that `prof install` made for this user. It is found by its owner, as looking up a name may use the network.
fn installed_dir(user: u32) -> Option<PathBuf> {
    let entries = std::fs::read_dir(dir::SYSTEM_DIR).ok()?.flatten();
    let own = entries.filter(|entry| entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == user));
    own.map(|entry| entry.path()).min()
}

pub fn prepare(path: &Path, settings: &Settings) -> io::Result<()> {
    if !path.is_dir() && !path.is_symlink() {
        dir::create(path)?;
    }
    if settings.dir.is_none() { dir::check_private(path, dir::current_user()) } else { Ok(()) }
}
