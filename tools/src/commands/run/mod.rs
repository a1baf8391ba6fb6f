mod launch;
mod supervise;
#[cfg(target_os = "linux")]
mod unseen;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use prof_profile::Mode;

use crate::new_run::{NewRun, Presentation, mode_parser};
use crate::output;
use crate::php::extension;

/// Run a command with PHP under the profiler, and summarise the result
///
/// Every PHP process that the command starts belongs to the run; one without prof.so is sampled from outside.
/// Stdin, stdout, signals and the exit code are
/// the command's own; the summary goes to stderr. Other settings pass as variables, such as PROF_PERIOD=250us.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How to profile [default: $PROF_MODE, or else sample]
    #[arg(long, ignore_case = true, value_parser = mode_parser(&Mode::SETTINGS))]
    mode: Option<Mode>,
    /// Run the command this many times, which lets prof diff and prof check tell a change in time from chance
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroUsize,
    #[command(flatten)]
    presentation: Presentation,
    /// Where the profiles go [default: $PROF_DIR, or else prof.dir, or else your default directory]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The PHP that COMMAND starts, if that is not plain from COMMAND [default: php]
    #[arg(long, value_name = "PROGRAM")]
    php: Option<PathBuf>,
    #[command(flatten)]
    extension: extension::Choice,
    /// PHP and its arguments, a script with a #! line, or any program that starts PHP
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

const EXAMPLES: &str = "\
Examples:
  prof run -- php app.php
  prof run -o tests.svg -- vendor/bin/phpunit --filter Checkout
  prof run --repeat 8 --dir before -- php app.php
  prof run --mode alloc -- php artisan import:orders";

impl Args {
    /// Whether the mode is `sample`, which is the one that also works from outside.
    fn samples(&self) -> bool {
        let inherited = || Mode::from_setting(std::env::var("PROF_MODE").ok()?.trim());
        cfg!(target_os = "linux") && self.mode.or_else(inherited).is_none_or(|mode| mode == Mode::Sample)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Err((code, why)) = launch::check_program(&args.command[0]) {
        output::message("error", output::BAD, format_args!("{why}"));
        return Ok(ExitCode::from(code));
    }
    args.presentation.check()?;
    let mut run = NewRun::begin();
    let mut launch = launch::prepare(&args, &run)?;
    let (mut left, mut id) = (args.repeat.get(), run.id.clone());
    let status = loop {
        left -= 1;
        #[cfg(target_os = "linux")]
        let watch = |pid| args.samples().then(|| unseen::Watcher::start(pid, id, launch.dir.clone()));
        #[cfg(not(target_os = "linux"))]
        let watch = |_| drop(id);
        let (status, is_interrupted) = supervise::run(&mut launch.command, left == 0, watch)?;
        if left == 0 {
            break status;
        } else if !status.success() || is_interrupted {
            let why = if is_interrupted { "was interrupted" } else { "failed" };
            warning!("run {} of {} {why}, so the command is not repeated", args.repeat.get() - left, args.repeat);
            break status;
        }
        id = run.repeat().to_owned();
        launch.command.env("PROF_RUN", &id);
    };
    let shown = run.profiles_in(&launch.dir).and_then(|profiles| {
        anyhow::ensure!(!profiles.is_empty(), NO_PROFILE);
        args.presentation.show(&profiles)
    });
    if let Err(error) = shown {
        warning!("{error:#}");
    }
    drop(launch);
    Ok(supervise::end_as(status))
}

const NO_PROFILE: &str = "\
the command left no profile. Unless PHP has said why, the command ran no PHP code, or started a PHP without prof.so \
or its settings. That one is only ever sampled, and only if it lives for some milliseconds. Put `prof run --` directly \
before that PHP.";
