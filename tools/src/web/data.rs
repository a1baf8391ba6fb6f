//! Packs a profile for `tools/web/src/data.js`: a head in JSON, a zero byte, and columns of varints, all deflated.
//!
//! The columns have one number for each node, in depth-first order: its depth, its function, its line, the last line
//! of its range, its opline, the owner that is charged for it, how many nodes before it the blamed one is, its
//! activity, and then its value in each of the head's metrics.
//! The page numbers these nodes from 1.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use flate2::{Compression, write::ZlibEncoder};
use prof_profile::{FunctionId, Metric, Mode, NodeId, Run, State, Summary};
use prost::encoding::encode_varint;
use serde::Serialize;

use super::diagnosis::Diagnosis;
use super::excerpt::{Excerpt, excerpts};
use super::lanes::{Lane, lanes};
use super::slowest::{SlowRequest, slowest};
use super::{ReportOptions, Setting};
use crate::analysis::Analysis;
use crate::text;
use crate::view::{View, sum, timeline_grain_ns};

/// Only the slowest runs of a merge bring their timelines along.
const MAX_TIMELINES: usize = 20;
const NS_PER_MS: u64 = 1_000_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Head<'a> {
    title: String,
    started: u64,
    facts: Vec<String>,
    warnings: Vec<String>,
    notes: Vec<String>,
    /// The part of the cost that is in stacks which lack callers, and that a total may therefore lack.
    gap_share: f64,
    metric: &'static str,
    metrics: Vec<MetricRow>,
    peak_memory: u64,
    memory_limit: u64,
    #[serde(flatten)]
    diagnosis: Diagnosis<'a>,
    functions: Vec<FunctionRow<'a>>,
    oplines: &'a [String],
    slowest: Vec<SlowRequest>,
    timelines: Vec<TimelineRow>,
    why_no_timeline: Option<&'static str>,
    size: usize,
    home: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MetricRow {
    name: &'static str,
    noun: &'static str,
    unit: &'static str,
    why_empty: Option<String>,
    /// How many requests have recorded it, which is what a mean divides by.
    count: u64,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    kind: String,
    path: Option<String>,
    line: u32,
    owner: u32,
    source: Option<Excerpt>,
}

#[derive(Serialize)]
struct TimelineRow {
    id: String,
    labels: String,
    title: String,
    duration: u64,
    /// The time that one sample stands for.
    grain: u64,
    samples: Vec<[u64; 4]>,
    memory: Vec<[u64; 2]>,
    lanes: Vec<Lane>,
}

/// The page's numbers. Functions that no stack uses get none, so what a filter took out is not in the file.
struct Numbering {
    functions: Vec<FunctionId>,
    of_function: Vec<u32>,
    of_node: Vec<u32>,
    oplines: Vec<String>,
    /// For each frame, one more than its position in `oplines`, or 0.
    opline_of_frame: Vec<u32>,
}

impl Numbering {
    fn new(view: &View) -> Self {
        let mut functions = Vec::new();
        let mut of_function = vec![u32::MAX; view.stacks.functions().len()];
        let mut of_node = vec![0; view.stacks.nodes().len()];
        let (mut oplines, mut opline_of_frame) = (Vec::new(), vec![0; view.stacks.frames().len()]);
        for (visit, number) in view.walk().iter().zip(1..) {
            of_node[visit.node as usize] = number;
            let function = view.function_at(visit.id());
            if of_function[function.index()] == u32::MAX {
                of_function[function.index()] = functions.len() as u32;
                functions.push(function);
            }
            let frame = view.stacks[visit.id()].frame;
            if view.stacks[frame].op.is_some() && opline_of_frame[frame.index()] == 0 {
                oplines.push(view.opline(frame));
                opline_of_frame[frame.index()] = oplines.len() as u32;
            }
        }
        Self { functions, of_function, of_node, oplines, opline_of_frame }
    }
}

pub fn pack(view: &View, options: ReportOptions, setting: Setting) -> Result<Vec<u8>> {
    let (numbering, analysis) = (Numbering::new(view), Analysis::new(view));
    let mut bytes = serde_json::to_vec(&head(&analysis, &numbering, options, setting)?)?;
    bytes.push(0);

    let walk = view.walk();
    let frames = || walk.iter().map(|visit| view.stacks[view.stacks[visit.id()].frame]);
    let depths = walk.iter().map(|visit| visit.depth);
    let functions = frames().map(|frame| numbering.of_function[frame.function.index()]);
    let lines = frames().map(|frame| frame.line).chain(frames().map(|frame| frame.last_line));
    let oplines = walk.iter().map(|visit| numbering.opline_of_frame[view.stacks[visit.id()].frame.index()]);
    let payers = walk.iter().map(|visit| analysis.owners.payer(visit.id()));
    let number = |node: NodeId| numbering.of_node[node.index()];
    let blamed = walk.iter().map(|visit| number(visit.id()) - number(analysis.blame.of(visit.id())));
    let activities = walk.iter().map(|visit| analysis.activities[visit.node as usize] as u32);
    let shape = depths.chain(functions).chain(lines).chain(oplines).chain(payers).chain(blamed).chain(activities);
    shape.for_each(|number| encode_varint(number.into(), &mut bytes));
    for values in view.metrics().filter_map(|metric| view.values(metric)) {
        walk.iter().for_each(|visit| encode_varint(values[visit.node as usize], &mut bytes));
    }

    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::new(2));
    deflated.write_all(&bytes)?;
    Ok(deflated.finish()?)
}

fn head<'a>(
    analysis: &'a Analysis,
    numbering: &'a Numbering,
    options: ReportOptions,
    Setting { home, note }: Setting<'a>,
) -> Result<Head<'a>> {
    let view = analysis.view;
    let fullest = view.summaries().max_by_key(|summary| summary.peak_memory);
    let metric_row = |metric: Metric| MetricRow {
        name: metric.name(),
        noun: text::metric(metric),
        unit: text::Unit::of(metric).name(),
        why_empty: view.why_empty(metric),
        count: analysis.basis.count_of(metric),
    };
    let (metric, values) = view.measure(options.first.metric)?;
    let gaps = view.notable_gap_values(values);
    Ok(Head {
        title: view.title(),
        started: view.summaries().map(|summary| summary.started_ns).min().unwrap_or(0) / NS_PER_MS,
        facts: facts(view),
        warnings: note.into_iter().chain(view.warnings()).collect(),
        notes: view.notes().into_iter().chain(thinning_note(&view.runs)).collect(),
        gap_share: gaps.map_or(0.0, |gaps| sum(gaps) as f64 / view.total(metric) as f64),
        metric: metric.name(),
        metrics: view.metrics().map(metric_row).collect(),
        peak_memory: fullest.map_or(0, |summary| summary.peak_memory),
        memory_limit: fullest.map_or(0, |summary| summary.memory_limit),
        diagnosis: Diagnosis::new(analysis, &numbering.of_function),
        why_no_timeline: why_no_timeline(view),
        functions: functions(analysis, &numbering.functions, options.source),
        oplines: &numbering.oplines,
        slowest: slowest(view),
        timelines: timelines(&view.runs, &numbering.of_node),
        size: view.stacks.nodes().len() + 1,
        home,
    })
}

fn why_no_timeline(view: &View) -> Option<&'static str> {
    if view.runs.iter().any(|run| !run.timeline.samples.is_empty()) {
        return None;
    }
    let is_trace = view.mode() == Some(Mode::Trace);
    Some(match view.runs.first()?.state {
        _ if view.summaries().all(Summary::is_rolled_up) => "These requests were rolled up, which keeps no timeline.",
        _ if view.runs.len() > 1
            && view.total(Metric::Wall) > 0
            && view.runs.iter().all(|run| run.state == State::Finished) =>
        {
            "Too many profiles were merged to keep their timelines. Select fewer, such as with --slowest 20."
        }
        State::Running if is_trace => "A trace writes its timeline when it ends, and this one is still running.",
        State::Unfinished | State::Cut if is_trace => {
            "A trace writes its timeline when it ends, and this process was killed."
        }
        _ if !view.filtered_by.is_empty() => "No sample is left after the filters.",
        _ => "No sample was taken.",
    })
}

fn thinning_note(runs: &[Run]) -> Option<String> {
    let thinned = runs.iter().filter(|run| timeline_grain_ns(run) > run.summary.period_ns.saturating_mul(2));
    let grain = text::duration(thinned.map(timeline_grain_ns).max()?);
    Some(format!("The timeline keeps one stack in about {grain}, so the figures of a range are estimates from those."))
}

/// Short phrases for the header, each only if all runs agree on it.
fn facts(view: &View) -> Vec<String> {
    let phrases: [fn(&Summary) -> String; 5] = [
        text::labels,
        |summary| match summary.status {
            Some(status) => format!("{} {status}", if summary.url.is_empty() { "exit code" } else { "HTTP" }),
            None => String::new(),
        },
        |summary| format!("{} mode", summary.mode().name()),
        |summary| text::safe(format!("PHP {} {}", summary.php_version, summary.sapi)),
        |summary| text::safe(&summary.host),
    ];
    let agreed = |phrase| {
        let mut versions: BTreeSet<String> = view.summaries().map(phrase).collect();
        versions.pop_first().filter(|first| versions.is_empty() && !first.is_empty())
    };
    let filters = (!view.filtered_by.is_empty()).then(|| text::safe(&view.filtered_by));
    filters.into_iter().chain(phrases.into_iter().filter_map(agreed)).collect()
}

fn functions<'a>(analysis: &'a Analysis, ids: &[FunctionId], with_source: bool) -> Vec<FunctionRow<'a>> {
    let view = analysis.view;
    let mut sources = if with_source { excerpts(view, ids) } else { Default::default() };
    let row = |&id: &FunctionId| FunctionRow {
        name: view.name(id),
        kind: format!("{:?}", view.stacks[id].kind).to_lowercase(),
        path: view.path(id),
        line: view.stacks[id].line,
        owner: analysis.owners.of_function(id),
        source: sources.remove(&id),
    };
    ids.iter().map(row).collect()
}

fn timelines(runs: &[Run], of_node: &[u32]) -> Vec<TimelineRow> {
    let mut runs: Vec<&Run> = runs.iter().filter(|run| !run.timeline.samples.is_empty()).collect();
    runs.sort_by_key(|run| Reverse(run.summary.duration_ns));
    let row = |run @ Run { summary, timeline, .. }: &Run| TimelineRow {
        grain: timeline_grain_ns(run),
        title: text::request(summary),
        duration: timeline.samples.iter().map(|sample| sample.time_ns).fold(summary.duration_ns.max(1), u64::max),
        id: text::safe(&summary.id),
        labels: text::labels(summary),
        samples: (timeline.samples.iter())
            .map(|sample| [sample.time_ns, of_node[sample.node as usize].into(), sample.wall_ns, sample.cpu_ns])
            .collect(),
        memory: timeline.memory.iter().map(|point| [point.time_ns, point.bytes]).collect(),
        lanes: lanes(timeline, of_node),
    };
    runs.into_iter().take(MAX_TIMELINES).map(row).collect()
}
