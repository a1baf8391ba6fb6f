//! Temporary directories, and the profiles that appear in them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use prof_profile::{State, dir, read};
use tempfile::TempDir;

use crate::{Recorded, patience, poll, wait_for};

/// A temporary directory that every user may write to, since servers drop their privileges.
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Self {
        let dir = TempDir::with_prefix("e2e-").unwrap();
        fs::set_permissions(dir.path(), Permissions::from_mode(0o777)).unwrap();
        Self(dir)
    }
}

impl Scratch {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    /// Writes a file, with the directories above it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A text file's content; empty if it is missing.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.join(name)).unwrap_or_default()).into_owned()
    }

    pub fn mkdir(&self, name: &str, mode: u32) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(&path).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        path
    }

    /// Asserts that a text is neither in a log nor in the name or content of any file among the profiles.
    #[track_caller]
    pub fn assert_keeps_secret(&self, secret: &str, log: &str) {
        assert!(!log.contains(secret), "the log has {secret}: {log}");
        for path in fs::read_dir(self.profiles().0).unwrap().map(|entry| entry.unwrap().path()) {
            let text = format!("{path:?} {}", String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()));
            assert!(!text.contains(secret), "a file has {secret}: {text:?}");
        }
    }

    /// Where [`crate::Php`] and [`crate::Site`] send profiles.
    pub fn profiles(&self) -> ProfileDir {
        ProfileDir(self.join("profiles"))
    }
}

/// A directory of profiles, which need not exist.
#[derive(Clone, Debug)]
pub struct ProfileDir(pub PathBuf);

impl ProfileDir {
    /// Oldest first.
    pub fn paths(&self) -> Vec<PathBuf> {
        dir::list(&self.0, &[dir::EXTENSION]).unwrap_or_default()
    }

    /// Oldest first. Each must open.
    pub fn all(&self) -> Vec<Recorded> {
        self.paths().iter().map(|path| Recorded::open(path)).collect()
    }

    /// All as one.
    pub fn merged(&self) -> Recorded {
        let mut profile = prof_profile::Profile::default();
        self.paths().iter().for_each(|path| profile.add(read::open(path).unwrap()));
        Recorded { path: self.0.clone(), profile }
    }

    #[track_caller]
    pub fn only(&self) -> Recorded {
        let paths = self.paths();
        assert_eq!(paths.len(), 1, "expected one profile: {paths:?}");
        Recorded::open(&paths[0])
    }

    /// Waits for `count` finished profiles, and asserts that there is no other.
    #[track_caller]
    pub fn finished(&self, count: usize) -> Vec<Recorded> {
        poll(patience(), || (self.paths().iter().filter(|path| is_finished(path)).count() >= count).then_some(()));
        let all = self.all();
        let found: Vec<_> = all.iter().map(|one| (one.url(), one.state())).collect();
        assert!(all.len() == count, "expected {count} profiles, found {found:?}");
        assert!(all.iter().all(|one| one.state() == State::Finished), "not all are finished: {found:?}");
        all
    }

    /// Waits for the profile with this id to be finished.
    #[track_caller]
    pub fn by_id(&self, id: &str) -> Recorded {
        let path = dir::path_of(&self.0, id);
        wait_for(id, || is_finished(&path).then(|| Recorded::open(&path)))
    }

    /// Waits for a profile, finished or not, that passes a test.
    #[track_caller]
    pub fn wait_for(&self, what: &str, test: impl Fn(&Recorded) -> bool) -> Recorded {
        let found = poll(patience(), || self.all().into_iter().find(&test));
        found.unwrap_or_else(|| panic!("no profile shows {what}: {:#?}", self.all()))
    }
}

fn is_finished(path: &Path) -> bool {
    matches!(read::summary(path), Ok((_, State::Finished)))
}
