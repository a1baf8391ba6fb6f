//! The library in PHP's extension directory, and the ini file that loads it.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, iter};

use anyhow::{Context, Result, bail};

use super::cannot_write;
use crate::php::extension::{self, FILE_NAME, NAME};
use crate::php::{Php, ini};
use crate::text;

const INI: &str = "\
; Loads prof, the PHP profiler. `php --ri prof` lists the settings, which may go below.
; priority=20
zend_extension=prof.so
";
/// Precedes `INI` when no package and no `make install` owns the library.
const COPIED: &str = "; `prof install` copied prof.so, so `prof install --uninstall` deletes it.\n";

/// Says whether anything changed.
pub fn enable(php: &Php, choice: &extension::Choice) -> Result<bool> {
    let library = php.extension_dir().join(FILE_NAME);
    let source = choice.find(php)?;
    let Some(ini_file) = ini_file(php) else {
        if php.has(NAME) {
            return Ok(false);
        }
        let php_ini = php.ini_files().pop().unwrap_or_else(|| php.ini_dir().join("php.ini"));
        let line = String::from_utf8_lossy(&ini::load_line(&source)).into_owned();
        bail!("this PHP scans no directory for ini files. Add this line to {}:\n  {line}", text::path(&php_ini));
    };
    let foreign = foreign_mention(php, &ini_file);
    if let Some(entry) = foreign.as_ref().filter(|entry| !php.has(NAME) && extension::path_of(entry, php) != library) {
        bail!("{} tries to load prof, and fails. Delete that line, and run this again.", entry.place());
    }

    let is_new = !library.exists();
    let mut changed = put(&library, &fs::read(&source)?)?;
    if let Some(entry) = foreign {
        note!("{} loads it, and stays as it is", entry.place());
    } else {
        let old = content_of(&ini_file)?.unwrap_or_default();
        let loads = ini::read(&ini_file).unwrap_or_default().iter().any(|entry| entry.key == "zend_extension");
        let mark = if is_new && !String::from_utf8_lossy(&old).contains(COPIED) { COPIED } else { "" };
        changed |= put(&ini_file, &[mark.as_bytes(), if loads { b"" } else { INI.as_bytes() }, &old].concat())?;
        changed |= link(php)?;
    }
    if !Php::ask(&php.binary, &[])?.has(NAME) {
        bail!(
            "PHP still does not load prof. `php -v` and `prof doctor` say why; `prof install --uninstall` goes back."
        );
    }
    Ok(changed)
}

/// Says whether anything changed.
pub fn disable(php: &Php) -> Result<bool> {
    let ini_file = ini_file(php).unwrap_or_default();
    let foreign = foreign_mention(php, &ini_file);
    if let Some(entry) = &foreign {
        warning!("{} goes on loading prof. Delete that line, which is not from `prof install`.", entry.place());
    }
    let Some(content) = content_of(&ini_file)? else { return Ok(false) };
    let content = String::from_utf8_lossy(&content);
    crate::new_run::check_writable(&ini_file).map_err(cannot_write(&ini_file))?;
    unlink(php)?;
    if content.trim_start_matches(COPIED) == INI {
        remove(&ini_file)?;
    } else {
        let names = iter::once("ini.saved".to_owned()).chain((2..).map(|number| format!("ini.saved{number}")));
        let saved = names.map(|name| ini_file.with_extension(name)).find(|path| !path.exists()).unwrap_or_default();
        fs::rename(&ini_file, &saved).map_err(cannot_write(&saved))?;
        note!("kept your settings in {}", text::path(&saved));
    }
    let library = php.extension_dir().join(FILE_NAME);
    if content.contains(COPIED) && foreign.is_none() && library.exists() {
        remove(&library)?;
    }
    Ok(true)
}

/// Whether one of Debian's other PHP versions has prof.
pub fn is_enabled_for_another(php: &Php) -> bool {
    let versions = php.debian_dir().and_then(|dir| fs::read_dir(dir.parent()?).ok());
    versions.into_iter().flatten().flatten().any(|version| in_mods_available(&version.path()).exists())
}

fn in_mods_available(debian_dir: &Path) -> PathBuf {
    debian_dir.join("mods-available/prof.ini")
}

/// The last directory that PHP scans.
fn scan_dir(php: &Php) -> Option<PathBuf> {
    env::split_paths(php.fact("Scan this dir for additional .ini files")?).filter(|dir| dir.is_absolute()).last()
}

/// Debian's directory for this PHP, unless `PHP_INI_SCAN_DIR` leads elsewhere.
fn managed_dir(php: &Php) -> Option<PathBuf> {
    php.debian_dir().filter(|debian| scan_dir(php).is_some_and(|dir| dir.starts_with(debian)))
}

fn ini_file(php: &Php) -> Option<PathBuf> {
    managed_dir(php).map(|dir| in_mods_available(&dir)).or_else(|| Some(scan_dir(php)?.join("prof.ini")))
}

/// A line that loads prof from a file other than ours, such as one from `docker-php-ext-enable` or PIE.
fn foreign_mention(php: &Php, ours: &Path) -> Option<ini::Entry> {
    extension::mentions(php).into_iter().find(|entry| entry.file.canonicalize().ok() != ours.canonicalize().ok())
}

/// On Debian, makes the link in each SAPI's `conf.d`. Says whether one was missing.
fn link(php: &Php) -> Result<bool> {
    let Some(dir) = managed_dir(php) else { return Ok(false) };
    let links = || glob::glob(&format!("{}/*/conf.d/*-prof.ini", dir.display())).into_iter().flatten().count();
    let before = links();
    debian_tool(php, "phpenmod", &[NAME])?;
    Ok(links() != before)
}

fn unlink(php: &Php) -> Result<()> {
    if managed_dir(php).is_some() {
        // Given all SAPIs at once, phpdismod purges its records of the last one only.
        for sapi in debian_tool(php, "phpquery", &["-S"])?.lines() {
            debian_tool(php, "phpdismod", &["-p", "-s", sapi, NAME])?;
        }
    }
    Ok(())
}

fn debian_tool(php: &Php, tool: &str, words: &[&str]) -> Result<String> {
    let mut command = Command::new(Path::new("/usr/sbin").join(tool));
    let output = command.args(["-v", php.series()]).args(words).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {tool}"))?;
    if !output.status.success() {
        bail!("{tool} failed. Run this with sudo.");
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// `None` if it is missing.
fn content_of(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        content => content.map(Some).with_context(|| format!("cannot read {}", text::path(path))),
    }
}

/// Replaces a file by renaming, since writing into a library that a running PHP has mapped crashes that PHP.
/// Says whether the content was different.
fn put(path: &Path, content: &[u8]) -> Result<bool> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(false);
    }
    let write = || {
        let dir = path.parent().unwrap_or(path);
        fs::create_dir_all(dir)?;
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.write_all(content)?;
        // The user may have hidden an ini file that holds a key.
        let permissions = fs::metadata(path).map_or(Permissions::from_mode(0o644), |old| old.permissions());
        draft.as_file().set_permissions(permissions)?;
        draft.persist(path).map_err(|failure| failure.error)
    };
    write().map_err(cannot_write(path))?;
    note!("wrote {}", text::path(path));
    Ok(true)
}

fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).map_err(cannot_write(path))?;
    note!("deleted {}", text::path(path));
    Ok(())
}
