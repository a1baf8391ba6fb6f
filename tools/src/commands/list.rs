use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use prof_profile::{Outcome, State};
use serde_json::{Value, json};

use crate::select::{Entry, Scope};
use crate::{output, text};

/// List profiles with their time, request, status, duration and labels
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  prof list                                 Oldest first, so the newest is next to your prompt
  prof list --since 1h --slowest 10
  prof list --label route=checkout --json
  prof top 9f3a1c7e                         The end of an id names a profile")]
pub struct Args {
    /// Files, directories or ids [default: all]
    #[arg(value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// Only the newest N
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON, with times in nanoseconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scope: Scope,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut entries = args.scope.entries(&args.profiles)?;
    entries.drain(..entries.len().saturating_sub(output::row_limit(args.limit, None)));
    if args.scope.criteria.slowest.is_some() {
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.summary.duration_ns));
    }
    if args.json {
        output::print_json(&entries.iter().map(as_json).collect::<Value>())?;
    } else if !entries.is_empty() {
        output::print(&table(&entries))?;
    } else if args.scope.criteria.is_empty() {
        note!("{}", args.scope.dirs.nothing_found());
    } else {
        note!("no profile matches {}", args.scope.criteria);
    }
    Ok(ExitCode::SUCCESS)
}

fn table(entries: &[Entry]) -> String {
    let has_labels = entries.iter().any(|entry| !entry.summary.labels.is_empty());
    let mut titles = vec!["id", "started (UTC)", "mode", ">duration", ">CPU", ">memory", "status", "request"];
    titles.extend(has_labels.then_some("labels"));
    let row = |entry: &Entry| {
        let summary = &entry.summary;
        let status = summary.status.map(|status| status.to_string());
        let remarks = [outcome(summary.outcome()), state(entry.state)];
        let remarks = remarks.into_iter().filter(|word| !["normal", "finished"].contains(word)).map(str::to_owned);
        let mut cells = vec![
            // What the other commands take.
            entry.source.id().map_or_else(|| entry.source.to_string(), text::safe),
            text::timestamp(summary.started_ns).replace('T', " ").replace('Z', ""),
            summary.mode().name().into(),
            text::duration(summary.duration_ns),
            text::duration(summary.cpu_ns),
            text::bytes(summary.peak_memory),
            status.into_iter().chain(remarks).collect::<Vec<_>>().join(" "),
            text::request(summary),
        ];
        cells.extend(has_labels.then(|| text::labels(summary)));
        cells
    };
    output::table(&titles, entries.iter().map(row))
}

fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Normal => "normal",
        Outcome::Fatal => "fatal",
        Outcome::MemoryLimit => "memory_limit",
        Outcome::TimeLimit => "max_execution_time",
    }
}

fn state(state: State) -> &'static str {
    match state {
        State::Finished => "finished",
        State::Running => "running",
        State::Unfinished => "unfinished",
        State::Cut => "cut",
    }
}

fn as_json(entry: &Entry) -> Value {
    let summary = &entry.summary;
    let labels = summary.labels.iter().map(|label| (text::safe(&label.key), text::safe(&label.value)));
    json!({
        "id": text::safe(&summary.id),
        "run": text::safe(&summary.run),
        "path": entry.source.to_string(),
        "started": text::timestamp(summary.started_ns),
        "mode": summary.mode().name(),
        "state": state(entry.state),
        "outcome": outcome(summary.outcome()),
        "status": summary.status,
        "request": text::request(summary),
        "script": text::safe(&summary.script),
        "labels": labels.collect::<Value>(),
        "wall": summary.duration_ns,
        "cpu": summary.cpu_ns,
        "peak_memory": summary.peak_memory,
        "gc_runs": summary.gc_runs,
        "host": text::safe(&summary.host),
        "pid": summary.pid,
        "php": text::safe(&summary.php_version),
        "sapi": text::safe(&summary.sapi),
        "warnings": summary.warnings.iter().map(text::safe).collect::<Value>(),
    })
}
