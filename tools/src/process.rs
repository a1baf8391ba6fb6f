//! What Linux's /proc tells about a process. Elsewhere, and where it is denied, nothing is known.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::php::extension;

pub struct Process {
    pub pid: i32,
}

impl Process {
    pub fn new(pid: i32) -> Self {
        Self { pid }
    }

    #[cfg(target_os = "linux")]
    pub fn current() -> Self {
        Self::new(std::process::id() as i32)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Self::new)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    fn text(&self, name: &str) -> Option<String> {
        fs::read(self.file(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    fn status(&self, field: &str) -> Vec<String> {
        let status = self.text("status").unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        line.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
    }

    pub fn is_alive(&self) -> bool {
        self.status("State").first().is_some_and(|state| state != "Z" && state != "X")
    }

    /// The effective one.
    pub fn user(&self) -> Option<u32> {
        self.status("Uid").get(1)?.parse().ok()
    }

    /// The id that the process itself sees, which differs inside a container.
    #[cfg(target_os = "linux")]
    pub fn own_pid(&self) -> u32 {
        self.status("NSpid").last().and_then(|pid| pid.parse().ok()).unwrap_or(self.pid as u32)
    }

    pub fn has_extension(&self) -> Option<bool> {
        let is_ours = |line: &str| extension::is_named_by(line.trim_end_matches(" (deleted)"));
        Some(self.text("maps")?.lines().any(|line| line.contains(".so") && is_ours(line)))
    }

    /// The configuration file, if this is a master of FPM.
    pub fn fpm_config(&self) -> Option<PathBuf> {
        let title = self.text("cmdline")?;
        Some(title.strip_prefix("php-fpm: master process (")?.rsplit_once(')')?.0.into())
    }

    /// Whether this absolute path leads the process elsewhere than us, as in a private /tmp. It need not exist yet.
    pub fn sees_another(&self, path: &Path) -> bool {
        let identity = |path: &Path| fs::metadata(path).map(|metadata| (metadata.dev(), metadata.ino())).ok();
        let theirs = |path: &Path| identity(&self.file("root").join(path.strip_prefix("/").ok()?));
        path.ancestors().find_map(|part| Some(Some(theirs(part)?) != identity(part))).unwrap_or(false)
    }
}
