mod directory;
mod loading;
mod settings;

use std::fmt::{Display, Write};
use std::process::ExitCode;

use anyhow::Result;
use prof_profile::Mode;

use crate::new_run::mode_parser;
use crate::output::{self, BAD, BOLD, DIM, GOOD};
use crate::php::Target;
use crate::text;
use settings::Workers;

/// Find out why there is no profile
///
/// It examines one PHP in the CLI, FPM and Apache, changes nothing, and gives the line that fixes each problem.
/// It exits with 1 if it found one. As root, it also sees into the running servers.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The mode that requests ask for, in a header or a FastCGI parameter
    #[arg(long, ignore_case = true, value_parser = mode_parser(&Mode::SETTINGS))]
    mode: Option<Mode>,
}

const EXAMPLES: &str = "\
Examples:
  sudo prof doctor
  sudo prof doctor --php php8.4 --mode trace";

pub fn run(args: Args) -> Result<ExitCode> {
    let cli = args.target.cli()?;
    let mut report = Report::default();
    report.heading(format_args!("Command line: PHP {} ({})", cli.version, text::path(&cli.binary)));
    loading::examine(&mut report, &cli, None, &cli);
    let workers = Workers { php: &cli, served: None };
    settings::examine(&mut report, &workers, args.mode);
    directory::examine(&mut report, &workers);

    for server in args.target.servers(&cli)? {
        let state = server.master.as_ref().map_or("not running".to_owned(), |master| format!("process {}", master.pid));
        report.heading(format_args!("{} ({state})", server.name()));
        loading::examine(&mut report, &server.php, Some(&server), &cli);
        for pool in &server.pools {
            if !pool.name.is_empty() {
                report.heading(format_args!("{}, pool {}", server.name(), pool.name));
            }
            let workers = Workers { php: &server.php, served: Some((&server, pool)) };
            settings::examine(&mut report, &workers, args.mode);
            directory::examine(&mut report, &workers);
        }
    }
    output::print(&format!("{}\n{} found.\n", report.text.trim_start(), text::plural(report.problems, "problem")))?;
    Ok(ExitCode::from(u8::from(report.problems > 0)))
}

#[derive(Default)]
struct Report {
    text: String,
    problems: usize,
}

impl Report {
    fn heading(&mut self, title: impl Display) {
        let _ = writeln!(self.text, "\n{BOLD}{}{BOLD:#}", text::safe(title.to_string()));
    }

    fn fine(&mut self, fact: impl Display) {
        self.line(GOOD, "ok", fact);
    }

    /// Something that may be as the user wants it.
    fn note(&mut self, fact: impl Display, change: impl Display) {
        self.line(DIM, "note", fact);
        self.line(DIM, "", change);
    }

    fn problem(&mut self, fault: impl Display, fix: impl Display) {
        self.problems += 1;
        self.line(BAD, "problem", fault);
        self.line(BOLD, "fix", fix);
    }

    fn line(&mut self, style: anstyle::Style, label: &str, words: impl Display) {
        let _ = writeln!(self.text, "  {style}{label:>7}{style:#}  {}", text::safe(words.to_string()));
    }
}

/// A word for a command that the user may paste into a shell.
fn quoted(path: &std::path::Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}
