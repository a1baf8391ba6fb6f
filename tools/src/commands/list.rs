use std::cmp::Reverse;
use std::collections::BTreeMap;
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
  prof list --endpoint 'GET /orders/{id}' --json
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
    let Args { profiles, limit, json, scope } = args;
    // A line of text takes a fraction of the memory of the summary that it is made from.
    let line = |entry: Entry| {
        let line = if json { as_json(&entry).to_string() } else { cells(&entry).join(BETWEEN_CELLS) };
        (entry.summary.duration_ns, Box::<str>::from(&*line))
    };
    let mut lines = scope.meeting_criteria(scope.candidates(&profiles)?, line)?;
    lines.drain(..lines.len().saturating_sub(output::row_limit(limit, None)));
    if scope.criteria.slowest.is_some() {
        lines.sort_by_key(|&(duration_ns, _)| Reverse(duration_ns));
    }
    let lines: Vec<Box<str>> = lines.into_iter().map(|(_, line)| line).collect();
    if json {
        output::write_to(None, |out| {
            write!(out, "[")?;
            for (at, line) in lines.iter().enumerate() {
                write!(out, "{}{line}", if at == 0 { "" } else { "," })?;
            }
            writeln!(out, "]")
        })?;
    } else if !lines.is_empty() {
        print_table(&lines)?;
    } else {
        note!("{}", scope.nothing_selected(&scope.candidates(&profiles)?));
    }
    Ok(ExitCode::SUCCESS)
}

/// No cell holds a tab, as `text::safe` escapes it.
const BETWEEN_CELLS: &str = "\t";
/// The columns are aligned within so many rows, so that a long list needs little memory.
const ROWS_AT_ONCE: usize = 10_000;

fn print_table(lines: &[Box<str>]) -> Result<()> {
    let mut titles = vec!["id", "started (UTC)", "mode", ">duration", ">CPU", ">memory", "status", "request"];
    titles.extend(lines.iter().any(|line| !line.ends_with(BETWEEN_CELLS)).then_some("labels"));
    for (at, lines) in lines.chunks(ROWS_AT_ONCE).enumerate() {
        let table = output::table(&titles, lines.iter().map(|it| it.split(BETWEEN_CELLS).map(String::from).collect()));
        output::print(table.split_once('\n').filter(|_| at > 0).map_or(&table, |(_titles, rows)| rows))?;
    }
    Ok(())
}

fn cells(entry: &Entry) -> [String; 9] {
    let summary = &entry.summary;
    let status = summary.status.map(|status| status.to_string());
    let remarks = [outcome(summary.outcome()), state(entry.state)];
    let remarks = remarks.into_iter().filter(|word| !["normal", "finished"].contains(word)).map(str::to_owned);
    let rolled_up = summary.is_rolled_up().then(|| format!("roll-up of {}", text::count(summary.requests())));
    [
        // What the other commands take.
        entry.source.id().map_or_else(|| entry.source.to_string(), text::safe),
        text::timestamp(summary.started_ns).replace('T', " ").replace('Z', ""),
        summary.mode().name().into(),
        text::duration(summary.duration_ns),
        text::duration(summary.cpu_ns),
        text::bytes(summary.peak_memory),
        status.into_iter().chain(remarks).chain(rolled_up).collect::<Vec<_>>().join(" "),
        text::request(summary),
        text::labels(summary),
    ]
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
        "endpoint": Some(text::safe(&*summary.endpoint())).filter(|name| !name.is_empty()),
        "rollup": summary.is_rolled_up(),
        "requests": summary.requests(),
        "errors": summary.failures(),
        "statuses": summary.tally.as_ref().map(|tally| BTreeMap::from_iter(tally.statuses())),
        "queries": summary.queries,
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
