//! The PHP installations on this machine: what they are, how they are configured, and which prof.so fits them.

pub mod command_line;
pub mod extension;
pub mod ini;
mod platform;
pub mod servers;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};

use crate::text;

pub const SCAN_DIR_VARIABLE: &str = "PHP_INI_SCAN_DIR";

/// What one PHP says about itself under one configuration. It comes from `-i`, which FPM answers too.
pub struct Php {
    pub binary: PathBuf,
    pub version: String,
    /// Such as `API420220829,NTS`. A Zend extension loads only where this equals its own.
    pub build: String,
    info: String,
}

#[derive(clap::Args)]
pub struct Target {
    /// The PHP to work on: its command-line program
    #[arg(long, value_name = "PROGRAM", default_value = "php")]
    php: PathBuf,
    /// FPM's main configuration file [default: the one that comes with that PHP]
    #[arg(long, value_name = "FILE")]
    fpm_config: Option<PathBuf>,
}

impl Target {
    pub fn cli(&self) -> Result<Php> {
        Php::ask(&locate(&self.php)?, &[])
    }

    /// The servers that run the same PHP as `cli`.
    pub fn servers(&self, cli: &Php) -> Result<Vec<servers::Server>> {
        Ok(servers::fpm(cli, self.fpm_config.as_deref())?.into_iter().chain(servers::apache(cli)?).collect())
    }
}

/// The program that a shell would start for this name.
pub fn locate(name: impl AsRef<OsStr>) -> Result<PathBuf> {
    let name = name.as_ref();
    which::which(name).map_err(|_| {
        anyhow!("cannot find the program {}. Pass --php with the path of your PHP.", text::safe(name.as_bytes()))
    })
}

impl Php {
    /// `options` choose the ini files: `-n` and `-c`.
    pub fn ask(binary: &Path, options: &[OsString]) -> Result<Self> {
        Self::answer_of(Command::new(binary).args(options))
    }

    fn answer_of(command: &mut Command) -> Result<Self> {
        let binary = PathBuf::from(command.get_program());
        // Asking must leave no profile, preload no application and call no debugger.
        command.args(["-d", "opcache.preload=", "-d", "xdebug.start_with_request=no", "-i"]);
        command.env("PROF_ENABLE", "0").env_remove("XDEBUG_MODE");
        let output = command.stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot run {}", text::path(&binary)))?;
        let info = String::from_utf8_lossy(&output.stdout);
        // What follows lists the environment, in which any text can stand.
        let info = info.split("\nEnvironment\n").next().unwrap_or_default();
        // A relocated binary, such as conda's, has its paths padded with NULs.
        let info = info.replace('\0', "");
        let mut php = Self { binary, version: String::new(), build: String::new(), info };
        let (Some(version), Some(build)) = (php.fact("PHP Version"), php.fact("Zend Extension Build")) else {
            let said = String::from_utf8_lossy(&output.stderr);
            let said = said.lines().next().map_or(output.status.to_string(), str::to_owned);
            bail!("`{} -i` does not answer as PHP does ({said}). Pass --php with a PHP.", text::path(&php.binary));
        };
        (php.version, php.build) = (version.to_owned(), build.to_owned());
        Ok(php)
    }

    /// The value of a line `name => value`; of a setting, its local value.
    pub fn fact(&self, name: &str) -> Option<&str> {
        let row = self.info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(" => "))?;
        // An empty cell of an extension's table is printed as a space.
        row.split(" => ").next().map(str::trim).filter(|value| !matches!(*value, "" | "(none)" | "no value"))
    }

    /// Whether an extension, named in any letter case, is loaded.
    pub fn has(&self, extension: &str) -> bool {
        self.info.lines().any(|line| line.eq_ignore_ascii_case(extension))
    }

    pub fn extension_dir(&self) -> PathBuf {
        self.fact("extension_dir").unwrap_or_default().into()
    }

    /// `8.2`.
    pub fn series(&self) -> &str {
        self.version.match_indices('.').nth(1).map_or(&self.version, |(at, _)| &self.version[..at])
    }

    /// Where this SAPI looks for its php.ini.
    pub fn ini_dir(&self) -> PathBuf {
        self.fact("Configuration File (php.ini) Path").unwrap_or_default().into()
    }

    /// Debian's `/etc/php/8.2`, which holds `mods-available` and a directory for each SAPI.
    pub fn debian_dir(&self) -> Option<PathBuf> {
        self.ini_dir().parent().filter(|dir| dir.join("mods-available").is_dir()).map(Path::to_owned)
    }

    /// The ini files, in the order in which PHP read them.
    pub fn ini_files(&self) -> Vec<PathBuf> {
        let scanned = self.info.split_once("\nAdditional .ini files parsed => ").map_or("", |(_, rest)| rest);
        let scanned = scanned.lines().map(|line| line.trim_end_matches(',')).take_while(|line| line.ends_with(".ini"));
        self.fact("Loaded Configuration File").into_iter().chain(scanned).map(PathBuf::from).collect()
    }

    /// What those files set this to, even if the extension that reads it is not loaded.
    pub fn ini_value(&self, key: &str) -> Option<String> {
        self.ini_entries().into_iter().rfind(|entry| entry.key == key).map(|entry| entry.value)
    }

    /// Every assignment in those files.
    pub fn ini_entries(&self) -> Vec<ini::Entry> {
        self.ini_files().iter().flat_map(|file| ini::read(file).unwrap_or_default()).collect()
    }
}
