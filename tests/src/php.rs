//! Running command-line PHP with the extension.

use std::ffi::{OsStr, OsString};
use std::ops::{Deref, DerefMut};
use std::process::Command;
use std::sync::Arc;

use crate::{Ini, Mode, Output, Process, ProfileDir, Recorded, Scratch};
use crate::{built, checkout, clean_command, installation, prof_lines};

/// Whether PHP runs under a tool such as valgrind.
pub fn is_wrapped() -> bool {
    !wrapper().is_empty()
}

fn wrapper() -> Vec<String> {
    std::env::var("PROF_TEST_WRAPPER").unwrap_or_default().split_whitespace().map(Into::into).collect()
}

/// A command line to be run: `php -n` with prof.so loaded and idle, in a [`Scratch`] that also takes the profiles.
///
/// Scripts can `require 'lib.php'`. Errors and the extension's log go to stderr.
#[derive(Clone)]
pub struct Php {
    pub scratch: Arc<Scratch>,
    launcher: Vec<OsString>,
    /// In order. The extension's own line is among them.
    ini: Vec<(String, String)>,
    env: Vec<(String, OsString)>,
    args: Vec<OsString>,
}

impl Php {
    /// PHP with these arguments, such as `-v`.
    pub fn with_args(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let scratch = Arc::new(Scratch::default());
        let dir = scratch.profiles().0;
        Self { scratch, launcher: vec![], ini: vec![], env: vec![], args: vec![] }
            .ini("zend_extension", built("prof.so").display())
            .ini("include_path", format!("{}:/usr/share/php", checkout().join("tests/php").display()))
            .ini("display_errors", "0")
            .ini("log_errors", "1")
            .set("dir", dir)
            .env("VALGRIND_OPTS", format!("--suppressions={}", checkout().join("tests/valgrind.supp").display()))
            .args(args)
    }

    /// A script in `tests/php`.
    pub fn script(name: &str) -> Self {
        Self::with_args([checkout().join("tests/php").join(name)])
    }

    /// A script `main.php` whose first line is `<?php require 'lib.php'; ` and the first line of `code`.
    pub fn code(code: &str) -> Self {
        let php = Self::with_args([""; 0]);
        let path = php.scratch.write("main.php", format!("<?php require 'lib.php'; {code}"));
        php.args([path])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn arg(self, arg: impl ToString) -> Self {
        self.args([arg.to_string()])
    }

    /// Lets `Prof\start` use this mode, and gives the script its name as `$argv[1]`.
    pub fn ready_for(self, mode: Mode) -> Self {
        self.ini("prof.allow_trace", u8::from(mode == Mode::Trace)).arg(mode.name())
    }

    /// Switches profiling on.
    pub fn mode(self, mode: Mode) -> Self {
        self.set("enable", "1").set("mode", mode.name())
    }

    /// Gives one of prof's settings through the environment.
    pub fn set(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env(&format!("PROF_{}", name.to_uppercase()), value)
    }

    pub fn unset(mut self, name: &str) -> Self {
        self.env.retain(|(known, _)| *known != format!("PROF_{}", name.to_uppercase()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Loads the module in `tests/c/helper.c`.
    pub fn helper(self) -> Self {
        let path = self.scratch.library("helper");
        self.ini("extension", path.display())
    }

    /// Adds a file beside the script.
    pub fn file(self, name: &str, content: &str) -> Self {
        self.scratch.write(name, content);
        self
    }

    /// Moves prof.so behind the extensions that were added so far.
    pub fn load_last(self) -> Self {
        self.bare().ini("zend_extension", built("prof.so").display())
    }

    /// Leaves prof.so out.
    pub fn bare(mut self) -> Self {
        self.ini.retain(|(_, value)| !value.ends_with("/prof.so"));
        self
    }

    /// Makes PHP use `malloc`, whose freed blocks are overwritten, and which valgrind can watch.
    ///
    /// Valgrind is told to allow uninitialised values, as every new frame then has the one in `tests/valgrind.supp`.
    pub fn with_malloc(self) -> Self {
        self.env("USE_ZEND_ALLOC", "0").env("MALLOC_PERTURB_", "85").env("VALGRIND_OPTS", "--undef-value-errors=no")
    }

    /// Starts PHP through another program, such as `taskset -c 0`.
    pub fn through(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.launcher.extend(words.into_iter().map(|word| word.as_ref().into()));
        self
    }

    pub fn command(&self) -> Command {
        let mut words = self.launcher.clone();
        words.extend(wrapper().into_iter().map(OsString::from));
        words.extend([installation().binary.clone().into(), "-n".into()]);
        words.extend(self.ini.iter().map(|(name, value)| format!("-d{name}={value}").into()));
        let mut command = clean_command(&words[0]);
        command.args(&words[1..]).args(&self.args).envs(self.env.iter().cloned()).current_dir(self.scratch.path());
        command
    }

    pub fn spawn(&self) -> Running {
        Running { process: Process::spawn(&mut self.command()), scratch: self.scratch.clone() }
    }

    #[track_caller]
    pub fn run(&self) -> Ran {
        self.spawn().finish()
    }

    /// Runs it, and asserts that output and exit status are those of the same command without prof.so.
    #[track_caller]
    pub fn run_unchanged(&self) -> Ran {
        let (bare, ran) = (self.clone().bare().run(), self.run());
        assert_eq!(*ran, *bare, "prof.so (left) changed what PHP does (right)");
        ran
    }

    /// The one profile of a run that must go well.
    #[track_caller]
    pub fn profile(&self) -> Recorded {
        self.run().clean().profile()
    }
}

impl Ini for Php {
    fn ini(mut self, name: &str, value: impl ToString) -> Self {
        self.ini.push((name.into(), value.to_string()));
        self
    }
}

/// PHP at work.
pub struct Running {
    process: Process,
    pub scratch: Arc<Scratch>,
}

impl Running {
    pub fn profiles(&self) -> ProfileDir {
        self.scratch.profiles()
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        Ran { output: self.process.wait(), scratch: self.scratch }
    }
}

impl Deref for Running {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Running {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

/// What a run left.
pub struct Ran {
    output: Output,
    pub scratch: Arc<Scratch>,
}

impl Ran {
    /// Asserts an exit code of 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        Self { output: self.output.ok(), ..self }
    }

    /// Asserts an exit code of 0 and an empty log.
    #[track_caller]
    pub fn clean(self) -> Self {
        assert!(self.stderr.is_empty(), "{}, with a log: {}", self.status, self.stderr);
        self.ok()
    }

    /// The lines that the extension logged.
    pub fn log(&self) -> Vec<String> {
        prof_lines(&self.stderr)
    }

    /// Asserts that the extension logged exactly one line, and that it contains all of `words`.
    #[track_caller]
    pub fn assert_logged(&self, words: &[&str]) {
        let log = self.log();
        let is_right = log.len() == 1 && words.iter().all(|word| log[0].contains(word));
        assert!(is_right, "expected one line with {words:?}: {}", self.stderr);
    }

    /// The last line of standard output.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        let line = self.stdout.lines().last().unwrap_or_default();
        serde_json::from_str(line).unwrap_or_else(|cause| panic!("{cause}: {:?}", self.output))
    }

    /// The last line of standard output, which is a list of whole numbers.
    #[track_caller]
    pub fn numbers<const N: usize>(&self) -> [u64; N] {
        serde_json::from_value::<Vec<u64>>(self.json()).unwrap().try_into().unwrap()
    }

    pub fn profiles(&self) -> ProfileDir {
        self.scratch.profiles()
    }

    /// The only profile.
    #[track_caller]
    pub fn profile(&self) -> Recorded {
        self.profiles().only()
    }
}

impl Deref for Ran {
    type Target = Output;

    fn deref(&self) -> &Output {
        &self.output
    }
}
