use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use crate::select::Input;
use crate::view::View;
use crate::web::{self, ReportOptions};
use crate::{output, text};

/// Write one HTML file with a summary, a flame graph, a timeline and a table of functions
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to write it; - for stdout
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    #[command(flatten)]
    options: ReportOptions,
    #[command(flatten)]
    input: Input,
}

const EXAMPLES: &str = "\
Examples:
  prof report                                The newest run, as report.html
  prof report --source -o slow.html ID       One profile, with its source beside the cost of each line
  prof report --url /checkout --slowest 20   The slowest requests for one URL, merged";

pub fn run(args: Args) -> Result<ExitCode> {
    let view = args.input.load()?;
    view.warn();
    write(&view, args.options, &args.output)?;
    Ok(ExitCode::SUCCESS)
}

/// Writes a report, and says so on stderr.
pub fn write(view: &View, options: ReportOptions, path: &Path) -> Result<()> {
    let html = web::report(view, options, None)?;
    output::write_to(Some(path), |out| out.write_all(html.as_bytes()))?;
    if let Some(why) = view.why_empty(view.measure(options.first.metric)?.0) {
        warning!("the report has little to show: {why}");
    }
    if !output::is_stdout(path) {
        let source = if options.source { ", with source code" } else { "" };
        note!("wrote {} ({}{source})", text::path(path), text::bytes(html.len() as u64));
    }
    Ok(())
}
