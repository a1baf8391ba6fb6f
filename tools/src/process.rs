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

#[cfg(target_os = "linux")]
impl Process {
    /// That of its program, cut to 15 bytes.
    pub fn name(&self) -> String {
        self.text("comm").unwrap_or_default().trim_end().to_owned()
    }

    pub fn parent(&self) -> Option<Self> {
        self.status("PPid").first()?.parse().ok().map(Self::new)
    }

    pub fn threads(&self) -> u32 {
        self.status("Threads").first().and_then(|count| count.parse().ok()).unwrap_or(0)
    }

    /// Those of its first thread, or of all. `None` once it is gone.
    pub fn children(&self, of_all_threads: bool) -> Option<Vec<i32>> {
        let mut lists = vec![fs::read_to_string(self.file(&format!("task/{}/children", self.pid))).ok()];
        if of_all_threads || lists[0].is_none() {
            let threads = fs::read_dir(self.file("task")).ok()?.flatten();
            lists = threads.map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
        }
        Some(
            lists
                .iter()
                .flatten()
                .flat_map(|list| list.split_whitespace())
                .filter_map(|pid| pid.parse().ok())
                .collect(),
        )
    }

    /// Whether it has run no other program since it was forked.
    pub fn is_fork(&self) -> bool {
        use procfs_core::FromRead;
        use procfs_core::process::{Stat, StatFlags};
        Stat::from_file(self.file("stat")).is_ok_and(|stat| stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0)
    }

    /// Whether it was started with this variable.
    pub fn has_variable(&self, name: &str) -> bool {
        let is_named = |entry: &str| entry.split_once('=').is_some_and(|(found, _)| found == name);
        self.text("environ").is_some_and(|environment| environment.split('\0').any(is_named))
    }

    /// Whether its extension waits for `prof attach`.
    pub fn listens(&self) -> bool {
        let name = format!(" @{}", prof_profile::attach::socket_name(self.own_pid()));
        self.has_extension() == Some(true)
            && self.text("net/unix").is_some_and(|sockets| sockets.lines().any(|line| line.ends_with(&name)))
    }
}
