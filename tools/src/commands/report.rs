use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use crate::select::Input;
use crate::traffic::{Catalog, Grouping, Selection};
use crate::view::View;
use crate::web::{self, EndpointData, OverviewData, ReportOptions};
use crate::{output, text};

/// Write one HTML file with a summary, a flame graph, a timeline and a table of functions
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to write it; - for stdout
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    /// Write the overview of all the selected requests, with a page for each of the costliest endpoints
    #[arg(long)]
    overview: bool,
    #[command(flatten)]
    options: ReportOptions,
    #[command(flatten)]
    input: Input,
}

const EXAMPLES: &str = "\
Examples:
  prof report                                The newest run, as report.html
  prof report --source -o slow.html ID       One profile, with its source beside the cost of each line
  prof report --url /checkout --slowest 20   The slowest requests for one URL, merged
  prof report --overview --since 24h         A day's traffic by endpoint and over time";

/// Each endpoint's page holds a whole report, so an overview has only so many.
const MAX_ENDPOINT_PAGES: usize = 20;

pub fn run(args: Args) -> Result<ExitCode> {
    if args.overview {
        return save(&overview(&args)?, args.options, &args.output).map(|()| ExitCode::SUCCESS);
    }
    let view = args.input.load()?;
    view.warn();
    write(&view, args.options, &args.output)?;
    Ok(ExitCode::SUCCESS)
}

/// Writes a report, and says so on stderr.
pub fn write(view: &View, options: ReportOptions, path: &Path) -> Result<()> {
    let html = web::report(view, options, Default::default())?;
    if let Some(why) = view.why_empty(view.measure(options.first.metric)?.0) {
        warning!("the report has little to show: {why}");
    }
    save(&html, options, path)
}

fn overview(Args { input, options, .. }: &Args) -> Result<String> {
    let catalog = Catalog::load(&input.scope, &input.profiles, Grouping::Endpoint)?;
    let (traffic, mut endpoints) = (catalog.overview(&Selection::default()), BTreeMap::new());
    for name in traffic.endpoints.iter().take(MAX_ENDPOINT_PAGES).map(|endpoint| &endpoint.name) {
        let own = Selection { endpoint: Some(name.clone()), ..Selection::default() };
        match EndpointData::new(catalog.overview(&own), catalog.sources(&own), &input.shape, *options, None) {
            Ok(page) => drop(endpoints.insert(name.clone(), page)),
            Err(cause) => warning!("{name} gets no page of its own: {cause:#}"),
        }
    }
    web::site_page("overview", "Overview", &OverviewData { traffic, endpoints }, None)
}

fn save(html: &str, options: ReportOptions, path: &Path) -> Result<()> {
    output::write_to(Some(path), |out| out.write_all(html.as_bytes()))?;
    if !output::is_stdout(path) {
        let source = if options.source { ", with source code" } else { "" };
        note!("wrote {} ({}{source})", text::path(path), text::bytes(html.len() as u64));
    }
    Ok(())
}
