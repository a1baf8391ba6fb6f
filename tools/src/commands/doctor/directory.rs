//! Whether workers can write their profiles, and the user can find them.

use std::env;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{Gid, Group, User};
use prof_profile::dir::{self, SYSTEM_DIR};

use super::settings::{Workers, is_on};
use super::{Report, quoted};
use crate::new_run::check_writable;
use crate::php::servers::{Server, account};
use crate::text;

pub fn examine(report: &mut Report, workers: &Workers) {
    let Some(user) = user_of(workers) else {
        return report
            .note("the workers' user has no account here, so its directory was not examined", "getent passwd");
    };
    let problems = report.problems;
    let chosen = workers.setting("dir").map(PathBuf::from);
    if workers.served.is_some() && chosen.as_ref().is_some_and(|dir| dir.is_relative()) {
        return report.problem("dir is a relative path, which a server cannot use", workers.line_for("dir", "/path"));
    }
    let dir = chosen.clone().unwrap_or_else(|| default_dir(report, &user, workers.served.is_some()));
    let dir = std::path::absolute(&dir).unwrap_or(dir);
    let install = format!("sudo prof install --user {}", user.name);
    let lasting = Path::new(SYSTEM_DIR).join(&user.name);
    let move_out = match chosen {
        Some(_) => format!("{install}, and {}", workers.line_for("dir", &text::path(&lasting))),
        None => install,
    };
    if workers.served.is_some_and(|(server, _)| is_private(server, &dir)) {
        let fault = format!("the server has a private /tmp (systemd's PrivateTmp), which hides {}", text::path(&dir));
        return report.problem(fault, move_out);
    }
    if chosen.is_none()
        && let Err(fault) = dir::check_private(&dir, user.uid.as_raw())
        && fault.kind() == ErrorKind::Other
    {
        return report.problem(format!("{} is refused: {fault}", text::path(&dir)), move_out);
    }
    writing(report, &dir, &user, &move_out);
    if report.problems == problems {
        contents(report, workers, &dir, &user);
    }
}

fn user_of(workers: &Workers) -> Option<User> {
    let Some((server, pool)) = workers.served else { return account(&dir::current_user().to_string()) };
    // Only a master that is root can change to the pool's user.
    let master = server.master.as_ref().and_then(|master| master.user());
    let name = pool.user.clone().filter(|_| master.is_none_or(|master| master == 0));
    account(&name.unwrap_or_else(|| master.unwrap_or_else(dir::current_user).to_string()))
}

/// As the extension chooses it.
fn default_dir(report: &mut Report, user: &User, is_server: bool) -> PathBuf {
    let lasting = Path::new(SYSTEM_DIR).join(&user.name);
    if let Some(installed) = dir::installed_dir(user.uid.as_raw()) {
        return installed;
    } else if let Err(fault) = dir::check_private(&lasting, user.uid.as_raw())
        && fault.kind() == ErrorKind::Other
    {
        report.problem(
            format!("{} is passed over: {fault}", text::path(&lasting)),
            format!("sudo mv {0} {0}.old && sudo prof install --user {1}", quoted(&lasting), user.name),
        );
    }
    if is_server { "/tmp".into() } else { env::temp_dir() }.join(format!("{}{}", dir::DEFAULT_PREFIX, user.uid))
}

fn is_private(server: &Server, dir: &Path) -> bool {
    let by_unit = server
        .unit()
        .iter()
        .rfind(|entry| entry.key == "PrivateTmp")
        .is_some_and(|entry| is_on(&entry.value) || entry.value == "disconnected");
    let in_fact = server.master.as_ref().is_some_and(|master| master.sees_another(dir));
    (dir.starts_with("/tmp") || dir.starts_with("/var/tmp")) && (by_unit || in_fact)
}

fn writing(report: &mut Report, dir: &Path, user: &User, move_out: &str) {
    // The extension creates what is missing.
    let Some(existing) = dir.ancestors().find(|part| part.exists()) else { return };
    let (name, shown) = (&user.name, text::path(dir));
    let disk = statvfs(existing).ok();
    if !existing.is_dir() {
        report.problem(format!("{} is not a directory", text::path(existing)), move_out);
    } else if disk.is_some_and(|disk| disk.flags().contains(FsFlags::ST_RDONLY)) {
        report.problem(format!("{shown} is on a read-only file system"), move_out);
    } else if disk.is_some_and(|disk| disk.blocks() > 0 && disk.blocks_available() == 0) {
        report.problem(format!("{shown} is on a full disk"), format!("sudo prof clean --all --dir {}", quoted(dir)));
    } else if !can_write(existing, user) {
        let fix = match existing.ancestors().skip(1).find(|part| !mode_allows(part, user, 0o1)) {
            Some(closed) => format!("sudo chmod o+x {}", quoted(closed)),
            None => format!("sudo install -d -o {name} -m 700 {}", quoted(dir)),
        };
        report.problem(format!("{name} cannot write to {shown}"), fix);
    }
}

fn can_write(dir: &Path, user: &User) -> bool {
    if user.uid.as_raw() == dir::current_user() {
        return check_writable(dir).is_ok();
    }
    // Only a process of that user takes access control lists into account, and only root can start one.
    let mut test = Command::new("test");
    test.arg("-w").arg(dir).uid(user.uid.as_raw()).gid(user.gid.as_raw());
    mode_allows(dir, user, 0o3) && dir.ancestors().all(|part| mode_allows(part, user, 0o1))
        || test.status().is_ok_and(|status| status.success())
}

/// `wanted` holds the bits for others: 2 to write, 1 to enter.
fn mode_allows(dir: &Path, user: &User, wanted: u32) -> bool {
    let is_member = |metadata: &Metadata| {
        let group = Group::from_gid(Gid::from_raw(metadata.gid())).ok().flatten();
        metadata.gid() == user.gid.as_raw() || group.is_some_and(|group| group.mem.contains(&user.name))
    };
    let Ok(metadata) = fs::metadata(dir) else { return false };
    let shift = if metadata.uid() == user.uid.as_raw() { 6 } else { 3 * u32::from(is_member(&metadata)) };
    user.uid.is_root() || (metadata.mode() >> shift) & wanted == wanted
}

fn contents(report: &mut Report, workers: &Workers, dir: &Path, user: &User) {
    let shown = text::path(dir);
    let files = match dir::list(dir, &[dir::EXTENSION]) {
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
            let fact = format!("profiles go to {shown}, another user's directory that you cannot read");
            return report.note(fact, format!("sudo -u {} prof list --dir {}", user.name, quoted(dir)));
        }
        files => files.unwrap_or_default(),
    };
    let size: u64 =
        files.iter().filter_map(|file| file.metadata().ok()).map(|metadata| dir::space(metadata.len())).sum();
    if size >= dir::PAUSE_AT && workers.setting("max_disk").is_none() {
        let fault = format!("profiling has paused, because {shown} holds {}", text::bytes(size));
        report.problem(fault, workers.line_for("max_disk", "1G"));
    } else {
        report.fine(format!("profiles go to {shown}, which holds {}", text::plural(files.len(), "profile")));
    }
}
