#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod outside;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use prof_profile::Mode;

use crate::new_run::{Presentation, mode_parser};

/// Profile a PHP process that is already running
///
/// It asks the extension where that was started with prof.allow_attach=1, and samples any other PHP from outside.
/// The process must be yours unless you are root. The request that it is serving, and each that it starts meanwhile,
/// leaves a profile. Ctrl-C shows what there is so far.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Scripts or workers, or the master of FPM or Apache for all its workers
    #[arg(required = true, value_name = "PID", value_parser = clap::value_parser!(i32).range(1..))]
    pids: Vec<i32>,
    /// How long to profile it [default: 10s]. With --heap, the time between two snapshots
    #[arg(long = "for", value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Say who holds its memory, or with --for what grows
    #[arg(long, conflicts_with_all = ["mode", "live", "outside", "period"])]
    heap: bool,
    /// How to profile
    #[arg(long, default_value = "sample", ignore_case = true)]
    #[arg(value_parser = mode_parser(&[Mode::Sample, Mode::Alloc]))]
    mode: Mode,
    /// Sample from outside, and show a ranking that updates until Ctrl-C or --for ends it
    #[arg(long)]
    live: bool,
    /// Sample from outside, even where the extension listens
    #[arg(long)]
    outside: bool,
    /// Sample from outside at this period [default: 1ms, and longer for over 6 workers]
    #[arg(long, value_name = "TIME", value_parser = period)]
    period: Option<Duration>,
    #[command(flatten)]
    presentation: Presentation,
}

const EXAMPLES: &str = "\
Examples:
  prof attach 4242 --for 10s -o worker.svg     What is this worker doing?
  sudo prof attach $(pgrep -o php-fpm) --live  What is the whole pool doing?
  prof attach 4242 --heap                      Who holds its memory?
  prof attach 4242 --heap --for 1m             Which variable or property grows?
  prof attach 4242 --for 5m --mode alloc       Which line allocates what it keeps? Then: prof top --growth";

#[cfg(target_os = "linux")]
const USUAL_DURATION: Duration = Duration::from_secs(10);
#[cfg(target_os = "linux")]
const LIVE_DURATION: Duration = Duration::from_secs(24 * 3600);

fn duration(typed: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    let duration = prof_profile::duration::parse(typed).ok().filter(|duration| allowed.contains(duration));
    duration.ok_or("expected a time from 1ms to 24h, such as 10s or 5m")
}

pub fn period(typed: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_micros(50)..=Duration::from_secs(1);
    let period = prof_profile::duration::parse(typed).ok().filter(|period| allowed.contains(period));
    period.ok_or("expected a time from 50us to 1s, such as 10ms")
}

#[cfg(target_os = "linux")]
pub fn run(args: Args) -> Result<ExitCode> {
    args.presentation.check()?;
    if !args.heap {
        let duration = args.duration.unwrap_or(if args.live { LIVE_DURATION } else { USUAL_DURATION });
        args.presentation.show(&match outside::reason(&args)? {
            Some(reason) => outside::record(&args, duration, reason)?,
            None => linux::record(&args.pids, args.mode, duration)?,
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    anyhow::ensure!(args.pids.len() == 1, "--heap looks at one process at a time");
    let process = linux::Target::new(args.pids[0])?;
    match args.duration {
        None => args.presentation.show(&process.snapshot()?)?,
        Some(duration) => {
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
