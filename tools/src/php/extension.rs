//! Finding a prof.so that a given PHP can load.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};

use super::platform::Platform;
use super::{Php, ini};
use crate::text;

pub const NAME: &str = "prof";
pub const FILE_NAME: &str = "prof.so";

#[derive(clap::Args, Clone, Default)]
pub struct Choice {
    /// The prof.so to use [default: the one beside this command, or else the one in PHP's extension directory]
    #[arg(long, value_name = "FILE")]
    pub extension: Option<PathBuf>,
}

impl Choice {
    /// The absolute path of the first candidate that was built for `php`.
    pub fn find(&self, php: &Php) -> Result<PathBuf> {
        let candidates = match &self.extension {
            Some(named) => vec![named.clone()],
            None => candidates(php),
        };
        let mut faults = String::new();
        for candidate in candidates {
            match check(&candidate, php) {
                Ok(()) => return Ok(std::path::absolute(candidate)?),
                Err(fault) => faults += &format!("\n  {fault:#}"),
            }
        }
        bail!(
            "found no {FILE_NAME} for {} (PHP {}, {}):{faults}\n\
             Build one with `make PHP_CONFIG=<that PHP's php-config>`, or pass --extension with its path.",
            text::path(&php.binary),
            php.version,
            php.build
        )
    }
}

fn candidates(php: &Php) -> Vec<PathBuf> {
    let mut found = beside_this_command();
    found.push(php.extension_dir().join(FILE_NAME));
    for path in mentions(php).iter().map(|entry| path_of(entry, php)) {
        if !found.contains(&path) {
            found.push(path);
        }
    }
    found
}

/// As in a build directory and an unpacked tarball. In a shared directory, another user may have planted the file.
fn beside_this_command() -> Vec<PathBuf> {
    // The two differ if the command was started through a link.
    let typed = env::args_os().next().and_then(|name| which::which(name).ok());
    let owner = |path: &Path| fs::metadata(path).map(|metadata| metadata.uid()).ok();
    let neighbour =
        |command: PathBuf| Some(command.with_file_name(FILE_NAME)).filter(|it| owner(it) == owner(&command));
    let mut found: Vec<_> = typed.into_iter().chain(env::current_exe().ok()).filter_map(neighbour).collect();
    found.dedup();
    found
}

/// Fails, saying why, unless `php` can load this file.
pub fn check(path: &Path, php: &Php) -> Result<()> {
    let name = text::path(path);
    if !fs::metadata(path).with_context(|| name.clone())?.is_file() {
        bail!("{name} is not a file");
    }
    let library = fs::read(path).with_context(|| name.clone())?;
    // A script that starts PHP has no platform, and neither has a static program.
    let platforms = Platform::of(path).zip(Platform::of(&php.binary));
    if let Some((found, wanted)) = platforms.filter(|(found, wanted)| found != wanted) {
        bail!("{name} was built for another system ({found}, not {wanted})");
    }
    match build_of(&library) {
        Some(build) if build == php.build => Ok(()),
        Some(build) => bail!("{name} was built for another PHP ({build}, not {})", php.build),
        None => bail!("{name} is not a Zend extension"),
    }
}

/// The build id that every Zend extension holds as a C string. A module's has one digit fewer.
fn build_of(library: &[u8]) -> Option<&str> {
    let starts = library
        .windows(13)
        .enumerate()
        .filter(|(_, text)| text.starts_with(b"API") && text[3..12].iter().all(u8::is_ascii_digit) && text[12] == b',');
    let mut ids = starts.filter_map(|(at, _)| std::ffi::CStr::from_bytes_until_nul(&library[at..]).ok()?.to_str().ok());
    ids.find(|id| matches!(&id[13..], "NTS" | "TS" | "NTS,debug" | "TS,debug"))
}

/// Whether the value of `zend_extension` or `extension` stands for prof.
pub fn is_named_by(value: &str) -> bool {
    matches!(value.rsplit('/').next(), Some(NAME | FILE_NAME | "libprof.so"))
}

/// The ini lines that try to load prof, as either kind of extension.
pub fn mentions(php: &Php) -> Vec<ini::Entry> {
    let loads = |key: &str| matches!(&*key.to_lowercase(), "zend_extension" | "extension");
    php.ini_entries().into_iter().filter(|entry| loads(&entry.key) && is_named_by(&entry.value)).collect()
}

/// The file that such a line leads PHP to.
pub fn path_of(entry: &ini::Entry, php: &Php) -> PathBuf {
    php.extension_dir().join(&entry.value).with_extension("so")
}

#[cfg(test)]
mod tests {
    use super::build_of;

    #[test]
    fn the_zend_build_id_is_told_from_the_modules() {
        assert_eq!(build_of(b"\x7fAPI20220829,NTS\0API420220829,NTS\0"), Some("API420220829,NTS"));
        assert_eq!(build_of(b"xAPI420240924,TS,debug\0"), Some("API420240924,TS,debug"));
        assert_eq!(build_of(b"API20220829,NTS\0API420220829,NTS"), None);
    }
}
