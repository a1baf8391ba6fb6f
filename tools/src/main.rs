//! The `prof` command.

#[macro_use]
mod output;

mod analysis;
mod commands;
mod compare;
mod export;
mod flame;
mod new_run;
#[cfg(target_os = "linux")]
mod outside;
mod pattern;
mod php;
mod process;
mod select;
mod text;
mod traffic;
mod view;
mod web;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// For anything that kept a command from doing its job. 1 is left for a verdict, such as a broken budget.
const TROUBLE: u8 = 2;

/// Profile PHP, and read, draw and compare the profiles
#[derive(Parser)]
#[command(name = "prof", version, max_term_width = 110, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const EXAMPLES: &str = "\
Examples:
  prof run -- php app.php          Profile a script, summarise it and draw it
  prof attach 4242                 Profile a running process, or all workers of a master
  prof explain                     What made the newest run slow, and what to try
  prof top                         The hottest functions of the newest run
  prof report --url /checkout      Merge the requests for one URL into an HTML report
  prof diff before/ after/         What got slower
  prof help top                    A command's options and examples";

fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::message("error", output::BAD, format_args!("{error:#}"));
            ExitCode::from(TROUBLE)
        }
    }
}

/// Whether the reader of our output has seen enough, as in `prof top | head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.is::<output::ClosedPipe>()
        || error.chain().count() == 1
            && error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
