//! The directories under /var/lib/prof, which the extension prefers to one in a /tmp that may be private.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::Path;

use anyhow::{Context, Result};
use nix::unistd::User;
use prof_profile::dir;

use super::cannot_write;
use crate::php::servers::{Server, account};
use crate::text;

/// The named users, and those of the servers' workers.
pub fn accounts(named: &[String], servers: &[Server]) -> Result<Vec<User>> {
    let named = named.iter().map(|name| account(name).with_context(|| format!("there is no user {name}")));
    let mut users: Vec<User> = named.collect::<Result<_>>()?;
    for name in servers.iter().flat_map(|server| &server.pools).filter_map(|pool| pool.user.as_ref()) {
        match account(name) {
            Some(user) => users.push(user),
            None => warning!("a pool runs as {name}, who is not a user here. Name that user with --user."),
        }
    }
    users.sort_by_key(|user| user.uid.as_raw());
    users.dedup_by_key(|user| user.uid);
    Ok(users)
}

pub fn create(users: &[User]) -> Result<()> {
    let parent = Path::new(dir::SYSTEM_DIR);
    for user in users {
        let path = parent.join(&user.name);
        if path.symlink_metadata().is_ok() {
            if let Err(fault) = dir::check_private(&path, user.uid.as_raw()) {
                warning!("{} will not be used: {fault}. Move it away, and run this again.", text::path(&path));
            }
        } else if dir::current_user() != 0 {
            note!("only root can create {}, so the profiles of {} go to /tmp", text::path(&path), user.name);
        } else {
            let create = || {
                if !parent.exists() {
                    fs::create_dir_all(parent)?;
                    // Whatever the umask, each user must be able to pass through.
                    fs::set_permissions(parent, Permissions::from_mode(0o755))?;
                }
                dir::create(&path)?;
                lchown(&path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
            };
            create().map_err(cannot_write(&path))?;
            note!("created {} for the profiles of {}", text::path(&path), user.name);
        }
    }
    Ok(())
}

/// Leaves a directory that holds anything but the extension's ledger.
pub fn remove_empty() {
    let children = |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten();
    let is_ledger = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".usage-");
    for dir in children(Path::new(dir::SYSTEM_DIR)).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        let dir = dir.path();
        let removed = children(&dir).filter(is_ledger).try_for_each(|ledger| fs::remove_file(ledger.path()));
        match removed.and_then(|()| fs::remove_dir(&dir)) {
            Ok(()) => note!("deleted {}", text::path(&dir)),
            Err(cause) => note!("kept {}: {cause}", text::path(&dir)),
        }
    }
    // This fails if something was kept.
    let _ = fs::remove_dir(dir::SYSTEM_DIR);
}
