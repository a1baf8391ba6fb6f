//! The directory that a profile goes to.

use std::path::PathBuf;

use prof_profile::dir;

use crate::settings::{self, Settings};

/// The first call for the default looks at the disk.
pub fn dir_for(settings: &Settings) -> PathBuf {
    settings.dir.clone().unwrap_or_else(|| {
        let (user, known) = (dir::current_user(), &super::process().default_dirs);
        let found = super::lock(known).iter().find(|(owner, _)| *owner == user).map(|(_, dir)| dir.clone());
        found.unwrap_or_else(|| {
            let dir = dir::default_dir_with(settings::temporary_dir());
            super::lock(known).push((user, dir.clone()));
            dir
        })
    })
}
