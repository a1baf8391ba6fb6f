//! The directories that are searched when the user names no file.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
use prof_profile::dir;

use super::Source;
use crate::text;

#[derive(clap::Args, Clone, Default)]
pub struct Dirs {
    /// Where the profiles are [default: $PROF_DIR, or else every default directory that you can read]
    #[arg(long, help_heading = "Selection")]
    pub dir: Option<PathBuf>,
}

impl Dirs {
    /// The directory that `--dir` or `PROF_DIR` names.
    pub fn chosen(&self) -> Option<PathBuf> {
        self.dir.clone().or_else(|| env::var_os("PROF_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from))
    }

    /// The chosen directory, or else the default directories that exist, readable or not.
    pub fn candidates(&self) -> Vec<PathBuf> {
        if let Some(dir) = self.chosen() {
            return vec![dir];
        }
        let children = |parent: &Path| fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut dirs: Vec<PathBuf> = children(&env::temp_dir()).filter(|dir| is_default_dir(dir)).collect();
        dirs.extend(children(Path::new(dir::SYSTEM_DIR)).filter(|dir| dir.is_dir()));
        dirs.sort();
        dirs
    }

    /// The profiles in those directories. It says on stderr which default directories were denied.
    pub fn files(&self) -> Result<Vec<Source>> {
        if let Some(dir) = self.chosen() {
            return files_in(&dir);
        }
        let mut files = Vec::new();
        for dir in self.candidates() {
            match list(&dir) {
                Ok(found) => files.extend(found),
                Err(cause) => note!("cannot look in {}: {cause}. Try as its owner, or with sudo.", text::path(&dir)),
            }
        }
        Ok(files)
    }

    /// What to tell a user who has no profiles.
    pub fn nothing_found(&self) -> String {
        let mut dirs = self.candidates();
        if dirs.is_empty() {
            dirs.push(dir::default_dir());
        }
        let dirs: Vec<String> = dirs.iter().map(|dir| text::path(dir)).collect();
        format!(
            "found no profile in {}. Record one with `prof run -- php script.php`, pass --dir, or ask `prof doctor`.",
            dirs.join(", ")
        )
    }
}

/// Whether this is `prof-<uid>`, and the extension would write to it: anyone can plant that name.
fn is_default_dir(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str);
    let user = name.and_then(|name| name.strip_prefix(dir::DEFAULT_PREFIX)?.parse().ok());
    user.is_some_and(|user| dir::check_private(path, user).is_ok()) && path.is_dir()
}

pub(super) fn files_in(dir: &Path) -> Result<Vec<Source>> {
    list(dir).with_context(|| format!("cannot look for profiles in {}", text::path(dir)))
}

fn list(dir: &Path) -> io::Result<Vec<Source>> {
    Ok(dir::list(dir, &[dir::EXTENSION])?.into_iter().map(Source::found).collect())
}
