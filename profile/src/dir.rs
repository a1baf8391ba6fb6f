//! The directory in which profiles lie: its default place and the names in it.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub const EXTENSION: &str = "prof";
/// Of a file that is about to be renamed into place. Only a writer killed at that moment leaves one.
pub const DRAFT_EXTENSION: &str = "prof-draft";
/// A default directory is named by this and the user's id.
pub const DEFAULT_PREFIX: &str = "prof-";
/// Where `prof install` makes a directory for each user, which is then that user's default.
pub const SYSTEM_DIR: &str = "/var/lib/prof";
/// Where no limit is set, nothing is deleted, and no profile is added once they take this much space.
pub const PAUSE_AT: u64 = 1 << 30;

pub fn current_user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// The current user's default directory.
pub fn default_dir() -> PathBuf {
    default_dir_with(&std::env::temp_dir())
}

/// The same, for a thread that must not read the environment.
pub fn default_dir_with(temporary_dir: &Path) -> PathBuf {
    let user = current_user();
    installed_dir(user).unwrap_or_else(|| temporary_dir.join(format!("{DEFAULT_PREFIX}{user}")))
}

/// The one that `prof install` made for a user. It is found by its owner, as looking up a name may use the network.
pub fn installed_dir(user: u32) -> Option<PathBuf> {
    let is_own = |path: &PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user);
    entries(Path::new(SYSTEM_DIR)).ok()?.flatten().filter(is_own).min()
}

/// Unlike `fs::read_dir`, this does not call libc's `malloc`, which the extension's threads must avoid.
fn entries(dir: &Path) -> io::Result<impl Iterator<Item = io::Result<PathBuf>>> {
    use rustix::fs::{Dir, Mode, OFlags};
    let entries = Dir::new(rustix::fs::open(dir, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)?;
    let entries =
        entries.filter(|entry| !entry.as_ref().is_ok_and(|it| matches!(it.file_name().to_bytes(), b"." | b"..")));
    Ok(entries.map(move |entry| Ok(dir.join(OsStr::from_bytes(entry?.file_name().to_bytes())))))
}

/// The disk space that a file of this length counts for. A file system may report none until it has written it out.
pub fn space(len: u64) -> u64 {
    len.next_multiple_of(4096)
}

/// Creates a directory if it is missing, for its owner alone.
pub fn create(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Makes a directory ready for a user's profiles, and gives its permissions. A default one must also be private.
pub fn prepare_for(user: u32, dir: &Path, is_default: bool) -> io::Result<u32> {
    let look = || if is_default { fs::symlink_metadata(dir) } else { fs::metadata(dir) };
    let metadata = match look() {
        Ok(metadata) if metadata.is_dir() || metadata.is_symlink() => metadata,
        _ => create(dir).and_then(|()| look())?,
    };
    if is_default { check_owner(&metadata, user) } else { Ok(()) }.map(|()| metadata.mode())
}

/// The same for the current user.
pub fn prepare(dir: &Path, is_default: bool) -> io::Result<()> {
    prepare_for(current_user(), dir, is_default).map(drop)
}

/// Refuses a default directory that another user may have planted in the shared temporary directory.
pub fn check_private(dir: &Path, user: u32) -> io::Result<()> {
    check_owner(&fs::symlink_metadata(dir)?, user)
}

fn check_owner(metadata: &fs::Metadata, user: u32) -> io::Result<()> {
    if metadata.is_symlink() {
        Err(io::Error::other("it is a symbolic link"))
    } else if metadata.uid() != user {
        Err(io::Error::other(format!("it belongs to another user (uid {})", metadata.uid())))
    } else {
        Ok(())
    }
}

/// An id such as `20270101-120302-123456-9f3a1c7e`: the time in UTC to the microsecond, and a random number.
pub fn new_id(started: SystemTime, random: u32) -> String {
    let time = humantime::format_rfc3339_micros(started).to_string();
    let time: String = time.chars().filter(|c| !"-:Z".contains(*c)).collect();
    format!("{}-{random:08x}", time.replace(['T', '.'], "-"))
}

pub fn path_of(dir: &Path, id: &str) -> PathBuf {
    dir.join(format!("{id}.{EXTENSION}"))
}

/// The files in `dir` that have one of these extensions, sorted by name, which for ids is oldest first.
pub fn list(dir: &Path, extensions: &[&str]) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for path in entries(dir)? {
        let path = path?;
        if path.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted)) {
            paths.push(path);
        }
    }
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

pub fn has_writer(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

/// Moves a file off the low descriptors. A daemon may still print to 0, 1 and 2, and after closing ours it would get the
/// same number for its next file.
pub fn set_apart(file: File) -> io::Result<File> {
    const FAR: i32 = 900;
    let moved = |least| rustix::io::fcntl_dupfd_cloexec(&file, least);
    Ok(moved(FAR).or_else(|_| moved(3))?.into())
}

/// Which file or socket a descriptor or a name stands for.
#[derive(Clone, Copy, PartialEq)]
pub struct Identity {
    device: u64,
    inode: u64,
}

impl Identity {
    pub fn of(descriptor: impl AsFd) -> io::Result<Self> {
        let status = rustix::fs::fstat(descriptor)?;
        Ok(Self { device: status.st_dev as _, inode: status.st_ino as _ })
    }

    pub fn hash(self) -> u64 {
        self.inode ^ self.device.rotate_left(40)
    }
}

impl From<&fs::Metadata> for Identity {
    fn from(metadata: &fs::Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}
