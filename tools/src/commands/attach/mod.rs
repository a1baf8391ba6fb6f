#[cfg(target_os = "linux")]
mod linux;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use prof_profile::Mode;

use crate::new_run::{Presentation, mode_parser};

/// Profile a PHP process that is already running
///
/// The process must have started with prof.allow_attach=1, and be yours unless you are root. The request that it
/// is serving, and each that it starts meanwhile, leaves a profile. Ctrl-C shows what there is so far.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The process: a script, or a worker of FPM or Apache
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    pid: i32,
    /// How long to profile it [default: 10s]. With --heap, the time between two snapshots
    #[arg(long = "for", value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Say who holds its memory, or with --for what grows
    #[arg(long, conflicts_with = "mode")]
    heap: bool,
    /// How to profile
    #[arg(long, default_value = "sample", ignore_case = true)]
    #[arg(value_parser = mode_parser(&[Mode::Sample, Mode::Alloc]))]
    mode: Mode,
    #[command(flatten)]
    presentation: Presentation,
}

const EXAMPLES: &str = "\
Examples:
  prof attach 4242 --for 10s -o worker.svg     What is this worker doing?
  prof attach 4242 --heap                      Who holds its memory?
  prof attach 4242 --heap --for 1m             Which variable or property grows?
  prof attach 4242 --for 5m --mode alloc       Which line allocates what it keeps? Then: prof top --growth";

#[cfg(target_os = "linux")]
const USUAL_DURATION: Duration = Duration::from_secs(10);

fn duration(typed: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    let duration = prof_profile::duration::parse(typed).ok().filter(|duration| allowed.contains(duration));
    duration.ok_or("expected a time from 1ms to 24h, such as 10s or 5m")
}

#[cfg(target_os = "linux")]
pub fn run(args: Args) -> Result<ExitCode> {
    args.presentation.check()?;
    let process = linux::Target::new(args.pid)?;
    match (args.heap, args.duration) {
        (false, duration) => args.presentation.show(&process.record(args.mode, duration.unwrap_or(USUAL_DURATION))?)?,
        (true, None) => args.presentation.show(&process.snapshot()?)?,
        (true, Some(duration)) => {
            let before = process.snapshot()?;
            note!("the second snapshot comes in {}, or at Ctrl-C", humantime::format_duration(duration));
            process.wait(duration, || false)?;
            args.presentation.show_growth(&before, &process.snapshot()?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: Args) -> Result<ExitCode> {
    anyhow::bail!("attaching works only on Linux. Run prof in the container or on the server that runs PHP.")
}
