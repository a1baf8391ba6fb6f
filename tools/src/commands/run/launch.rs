//! Arranging that each PHP of a command loads the extension once, and profiles itself.
//!
//! An extra ini directory in `PHP_INI_SCAN_DIR` reaches child processes, and tools that restart PHP from a copy
//! of its ini files. Only a PHP that would not read it gets a `-d` option.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;

use super::Args;
use crate::new_run::{NewRun, ready_dir};
use crate::php::command_line::PhpCommand;
use crate::php::{self, Php, SCAN_DIR_VARIABLE, extension, ini};
use crate::select::Dirs;
use crate::text;

/// Settings with which a server's ini thins profiles out. A run keeps all, unless the user's variables say otherwise.
const KEEP_ALL: [(&str, &str); 2] = [("PROF_REQUEST_SHARE", "1"), ("PROF_MIN_DURATION", "0")];

pub struct Launch {
    pub command: Command,
    /// Where the profiles will be.
    pub dir: PathBuf,
    /// Deleted when dropped.
    _scan_dir: Option<TempDir>,
}

/// Fails with the exit code that a shell gives for this fault.
pub fn check_program(program: &OsStr) -> Result<(), (u8, String)> {
    let (path, name) = (Path::new(program), text::path(Path::new(program)));
    match which::which(program) {
        Ok(_) => Ok(()),
        Err(_) if path.is_file() => Err((126, format!("{name} is not a program. Try: prof run -- php {name}"))),
        Err(_) => Err((127, format!("cannot find the program {name}"))),
    }
}

/// Where no extension fits and the user has named none, the command runs as it is, to be sampled from outside.
pub fn prepare(args: &Args, run: &NewRun) -> Result<Launch> {
    match with_extension(args, run) {
        Err(why) if args.samples() && args.extension.extension.is_none() && args.php.is_none() => {
            let dir = ready_dir(Dirs { dir: args.dir.clone() }.chosen())?;
            note!("sampling from outside, without the extension: {why:#}");
            let mut command = Command::new(&args.command[0]);
            command.args(&args.command[1..]);
            Ok(Launch { command, dir, _scan_dir: None })
        }
        prepared => prepared,
    }
}

fn with_extension(args: &Args, run: &NewRun) -> Result<Launch> {
    let visible = PhpCommand::find(&args.command);
    let named = args.php.as_deref().map(Path::as_os_str).or(visible.as_ref().map(|found| &*found.words[found.php]));
    let binary = php::locate(named.unwrap_or(OsStr::new("php")))?;

    // Children start with the usual configuration, whatever options their parent has.
    let usual = Php::ask(&binary, &[])?;
    let options = visible.as_ref().map(PhpCommand::ini_options).filter(|options| !options.is_empty());
    let own = options.map(|options| Php::ask(&binary, &options)).transpose()?;
    let own = own.as_ref().unwrap_or(&usual);
    let define = |key: &str| visible.as_ref()?.defines.iter().rfind(|define| define.key == key);
    let configured = define("prof.dir").map(|define| &*define.value).or(own.fact("prof.dir"));
    let dir = ready_dir(Dirs { dir: args.dir.clone() }.chosen().or(configured.map(PathBuf::from)))?;

    let mut choice = args.extension.clone();
    let mut words = visible.as_ref().map_or(&args.command, |found| &found.words).clone();
    let mut is_loaded = own.has(extension::NAME);
    for define in visible.iter().flat_map(|found| found.defines.iter().rev()) {
        if define.key == "zend_extension" && extension::is_named_by(&define.value) {
            // The user's own option would not reach the children, so ours takes its place.
            let Some(range) = define.words.clone() else {
                is_loaded = true;
                continue;
            };
            words.drain(range);
            choice.extension = choice.extension.or(define.value.contains('/').then(|| define.value.clone().into()));
        }
    }

    let ignores_ini = visible.as_ref().is_some_and(|found| found.ignores_ini);
    let by_scan_dir = !usual.has(extension::NAME) && (!is_loaded || ignores_ini);
    let by_option = !is_loaded && (ignores_ini || !by_scan_dir);
    let mut scan_dir = None;
    if by_scan_dir || by_option {
        let line = ini::load_line(&choice.find(own).or_else(|error| choice.find(&usual).map_err(|_| error))?);
        if by_scan_dir {
            scan_dir = Some(ini_dir_with(&line).context("cannot write to the temporary directory. Set TMPDIR")?);
        }
        if let Some(found) = visible.as_ref().filter(|_| by_option) {
            words.splice(found.php + 1..found.php + 1, ["-d".into(), OsString::from_vec(line)]);
        }
    }

    // A `#!` line is left to the kernel unless it had to change.
    let words = if visible.is_some_and(|found| found.words == words) { &args.command } else { &words };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env("PROF_ENABLE", "1").env("PROF_RUN", &run.id).env("PROF_DIR", &dir);
    command.envs(args.mode.map(|mode| ("PROF_MODE", mode.name())));
    command.envs(KEEP_ALL.into_iter().filter(|(name, _)| env::var_os(name).is_none_or(|value| value.is_empty())));
    if let Some(ours) = &scan_dir {
        command.env(SCAN_DIR_VARIABLE, scan_path_with(ours.path())?);
    }
    Ok(Launch { command, dir, _scan_dir: scan_dir })
}

fn ini_dir_with(line: &[u8]) -> Result<TempDir> {
    let dir = tempfile::Builder::new().prefix("prof-run-").permissions(Permissions::from_mode(0o700)).tempdir()?;
    fs::write(dir.path().join("prof.ini"), [line, b"\n"].concat())?;
    Ok(dir)
}

/// To PHP, an empty element is its built-in directory, but an empty variable is no directory at all.
fn scan_path_with(ours: &Path) -> Result<OsString> {
    let theirs: Vec<PathBuf> = match env::var_os(SCAN_DIR_VARIABLE) {
        None => vec![PathBuf::new()],
        Some(path) if path.is_empty() => Vec::new(),
        Some(path) => env::split_paths(&path).collect(),
    };
    env::join_paths(theirs.into_iter().chain(iter::once(ours.to_owned())))
        .map_err(|_| anyhow!("PHP cannot scan {}, which has a colon in it. Set TMPDIR.", text::path(ours)))
}
