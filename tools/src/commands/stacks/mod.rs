use std::process::ExitCode;

use anyhow::Result;

#[cfg(target_os = "linux")]
mod linux;

/// Show what each worker is doing now, for which request and since when
///
/// Workers with the same stack are shown together, the largest group first. It needs no extension, and disturbs
/// nothing. The processes must be yours unless you are root.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// PHP processes, or the master of FPM or Apache for all its workers
    #[arg(required = true, value_name = "PID", value_parser = clap::value_parser!(i32).range(1..))]
    pids: Vec<i32>,
    /// Show every group, request and frame, and not just a screenful
    #[arg(long)]
    all: bool,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  sudo prof stacks $(pgrep -o php-fpm)     Why is the pool full?
  prof stacks 4242 --all                   Where is this script stuck?";

#[cfg(target_os = "linux")]
pub fn run(args: Args) -> Result<ExitCode> {
    let pool = linux::Pool::read(&args.pids)?;
    if args.json { crate::output::print_json(&pool) } else { crate::output::print(&pool.text(args.all)) }?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: Args) -> Result<ExitCode> {
    anyhow::bail!("reading a process works only on Linux. Run prof in the container or on the server that runs PHP.")
}
