pub mod heap;
mod table;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use prof_profile::Summary;

use crate::compare::{Comparison, Input};
use crate::select::{Criteria, GroupFilter, Scope, moment};
use crate::view::{MetricChoice, Shape};
use crate::{flame, output, text, web};

/// Compare two sets of profiles: what has really got slower, and what faster
#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
pub struct Args {
    /// Before and after, each a file, a directory, an id or -. With --at or --tail, any number [default: all]
    #[arg(value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// Compare the requests before and after this: so long ago (10m, 2h), or a moment in UTC (2027-01-31 14:00)
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    at: Option<SystemTime>,
    /// Compare the slowest 5% of each endpoint's requests with its usual ones
    #[arg(long, conflicts_with_all = ["at", "slowest"])]
    tail: bool,
    /// Also write a differential flame graph (.svg), or a page with that and the changes (.html)
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many rows in each table; 0 for all [default: 10; with --json all]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    metric: MetricChoice,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    shape: Shape,
}

const USAGE: &str = "\
prof diff [OPTIONS] <BEFORE> <AFTER>
       prof diff [OPTIONS] --at <WHEN> [PROFILE]...
       prof diff [OPTIONS] --tail [PROFILE]...";

const EXAMPLES: &str = "\
Examples:
  prof diff --at '2027-01-31 14:00' --since 2h   Did the deploy hurt?
  prof diff --tail --endpoint /checkout          What is different about the slow requests?
  prof diff before/ after/ -o diff.svg           Two directories, as from prof run --repeat 8 --dir before
  prof diff before/ after/ --metric calls        Exact counts, for which one run is enough (trace mode)";

const DEFAULT_LIMIT: usize = 10;

pub fn run(args: Args) -> Result<ExitCode> {
    args.output.as_deref().filter(|path| !web::is_page(path)).map(flame::check_file_name).transpose()?;
    let (shape, metric) = (&args.shape, args.metric.metric);
    let limit = output::row_limit(args.limit, (!args.json).then_some(DEFAULT_LIMIT));
    let sides = match (args.at, &args.profiles[..]) {
        (Some(at), _) => Some(around(at, &args)?),
        (None, _) if args.tail => None,
        (None, [before, after]) => Some([named(before, &args)?, named(after, &args)?]),
        _ => bail!("name two sides, as in `prof diff before/ after/`, or split one with --at WHEN or --tail."),
    };
    let snapshots = sides.as_ref().map(|sides| heap::snapshots(sides, shape, metric)).transpose()?.flatten();
    let growth = snapshots.as_ref().and_then(|[before, after]| heap::HeapGrowth::new(before, after, limit));
    let comparison = match sides {
        Some(sides) => Comparison::of_sides(sides, shape, metric)?,
        None => Comparison::of_tail(args.scope.all_sources(&args.profiles)?, shape, metric)?,
    };
    for warning in &comparison.outcome.warnings {
        warning!("{warning}");
    }

    if let Some(path) = &args.output {
        match web::is_page(path).then(|| web::comparison_page(&comparison)).transpose()? {
            Some(html) => output::write_to(Some(path), |out| out.write_all(html.as_bytes()))?,
            None => output::write_to(Some(path), |out| comparison.graph().write(out))?,
        }
        if output::is_stdout(path) {
            return Ok(ExitCode::SUCCESS);
        }
    }
    match (growth, args.json) {
        (Some(growth), true) => output::print_json(&growth.json())?,
        (Some(growth), false) => output::print(&growth.text())?,
        (None, true) => output::print_json(&table::json(&comparison, limit))?,
        (None, false) => output::print(&table::text(&comparison, limit))?,
    }
    match &args.output {
        Some(path) => note!("wrote {}", text::path(path)),
        None if args.json => {}
        None => note!("-o diff.html shows this with a flame graph"),
    }
    Ok(ExitCode::SUCCESS)
}

fn named(name: &Path, args: &Args) -> Result<Input> {
    let label = text::path(name);
    Ok(Input { sources: args.scope.sources(&[name.to_owned()]).with_context(|| label.clone())?, label })
}

/// The selected requests that started before a moment, and those that started from then on.
fn around(at: SystemTime, args: &Args) -> Result<[Input; 2]> {
    let at_ns = u64::try_from(at.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()).unwrap_or(u64::MAX);
    // A group of a roll-up that has requests from both sides belongs to neither.
    let is_on_one_side: GroupFilter =
        Arc::new(move |group: &Summary| group.started_ns >= at_ns || group.last_start_ns() < at_ns);
    let side = |word: &str, criteria: Criteria| {
        let label = format!("{word} {}", text::timestamp(at_ns));
        let sources =
            Scope { criteria, ..args.scope.clone() }.all_sources(&args.profiles).with_context(|| label.clone())?;
        anyhow::Ok(Input { label, sources: sources.into_iter().map(|it| it.keeping(&is_on_one_side)).collect() })
    };
    let chosen = &args.scope.criteria;
    Ok([
        side("before", Criteria { until: Some(chosen.until.map_or(at, |until| until.min(at))), ..chosen.clone() })?,
        side("after", Criteria { since: Some(chosen.since.map_or(at, |since| since.max(at))), ..chosen.clone() })?,
    ])
}
