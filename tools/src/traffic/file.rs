//! What the catalog keeps of one file. A day of traffic has millions of groups, so each takes few bytes.

use std::sync::Arc;

use prof_profile::{Outcome, State, Summary};

use super::names::NameId;
use super::{Selection, moment_of};
use crate::select::Source;
use crate::text;

/// One line of the list of profiles.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(skip)]
    pub source: Source,
    /// The profile's id.
    pub key: Box<str>,
    pub started: u64,
    /// When the catalog first had the file. A later look gives new files a greater number than any it had before.
    pub arrived: u64,
    pub request: Box<str>,
    pub labels: Box<str>,
    pub mode: &'static str,
    pub status: Box<str>,
    pub failed: bool,
    /// How many requests a roll-up holds. Its duration and CPU time are then their means.
    pub rolled_up: Option<u64>,
    pub duration: u64,
    pub cpu: u64,
    pub peak_memory: u64,
}

impl Row {
    fn new(source: Source, summary: &Summary, state: State, arrived: u64) -> Self {
        let status = match (state, summary.outcome(), summary.status) {
            _ if summary.is_rolled_up() => format!("roll-up of {}", text::count(summary.requests())),
            (State::Running, ..) => "running".to_owned(),
            (State::Unfinished | State::Cut, ..) => "unfinished".to_owned(),
            (_, Outcome::Fatal, _) => "fatal error".to_owned(),
            (_, Outcome::MemoryLimit, _) => "memory limit".to_owned(),
            (_, Outcome::TimeLimit, _) => "time limit".to_owned(),
            (.., None) => String::new(),
            (.., Some(code)) if summary.url.is_empty() => format!("exit {code}"),
            (.., Some(code)) => code.to_string(),
        };
        Self {
            key: text::safe(source.whole_id().unwrap_or(&summary.id)).into(),
            source,
            started: summary.started_ns / 1_000_000,
            arrived,
            request: text::request(summary).into(),
            labels: text::labels(summary).into(),
            mode: summary.mode().name(),
            status: status.into(),
            failed: !summary.is_rolled_up() && failures(summary, state) > 0,
            rolled_up: summary.is_rolled_up().then(|| summary.requests()),
            duration: summary.duration_ns / summary.requests().max(1),
            cpu: summary.cpu_ns / summary.requests().max(1),
            peak_memory: summary.peak_memory,
        }
    }
}

/// A request whose process was killed has failed too.
fn failures(summary: &Summary, state: State) -> u64 {
    summary.failures().max(matches!(state, State::Unfinished | State::Cut).into())
}

/// A whole profile, or one group of a roll-up.
pub(super) struct Part {
    pub name: NameId,
    /// Milliseconds after the start of the file's row.
    delay: u32,
    pub requests: u32,
    pub failures: u32,
    /// `u32::MAX` if they were not counted.
    queries: u32,
    /// How many of the file's buckets are its own.
    buckets: u32,
    pub wall: u64,
    pub cpu: u64,
    pub peak_memory: u64,
}

impl Part {
    pub fn queries(&self) -> Option<u32> {
        Some(self.queries).filter(|&queries| queries != u32::MAX)
    }
}

/// A duration, and how many requests took that long.
#[derive(Clone, Copy)]
pub(super) struct Bucket {
    pub duration: f32,
    pub requests: u32,
}

pub(super) struct File {
    pub row: Arc<Row>,
    pub is_finished: bool,
    /// Whether it is left out, as a copy of another or as not among the slowest.
    pub is_hidden: bool,
    /// The period of a roll-up in milliseconds, or else 0.
    pub period: u64,
    pub parts: Box<[Part]>,
    /// Those of each part in turn.
    buckets: Box<[Bucket]>,
}

/// A roll-up's groups, or else the profile itself. A snapshot of the heap is no request.
pub(super) fn parts_of(summary: &Summary) -> &[Summary] {
    if summary.is_rolled_up() || summary.mode() == prof_profile::Mode::Heap {
        &summary.groups
    } else {
        std::slice::from_ref(summary)
    }
}

impl File {
    /// Its parts follow [`parts_of`], and are yet to be named.
    pub fn new(source: Source, summary: &Summary, state: State, arrived: u64) -> Self {
        let narrow = |number: u64| u32::try_from(number).unwrap_or(u32::MAX);
        let row = Row::new(source, summary, state, arrived);
        let mut buckets = Vec::new();
        let part = |summary: &Summary| {
            let first = buckets.len();
            let bucket = |(duration, requests)| Bucket { duration: duration as f32, requests: narrow(requests) };
            match &summary.tally {
                Some(tally) => buckets.extend(tally.durations().map(bucket)),
                None => buckets.push(bucket((summary.duration_ns, 1))),
            }
            Part {
                name: NameId::OTHERS,
                delay: narrow(moment_of(summary).saturating_sub(row.started)),
                requests: narrow(summary.requests()),
                failures: narrow(failures(summary, state)),
                queries: summary.queries.map_or(u32::MAX, narrow),
                buckets: (buckets.len() - first) as u32,
                wall: summary.duration_ns,
                cpu: summary.cpu_ns,
                peak_memory: summary.peak_memory,
            }
        };
        let parts = parts_of(summary).iter().map(part).collect();
        let (is_finished, period) = (state == State::Finished, summary.rollup_ns / 1_000_000);
        Self { row: Arc::new(row), is_finished, is_hidden: false, period, parts, buckets: buckets[..].into() }
    }

    pub fn moments(&self) -> impl Iterator<Item = u64> {
        self.parts.iter().map(|part| self.row.started + u64::from(part.delay))
    }

    /// Those in the selected time whose names are wanted, each with its moment and its durations.
    pub fn parts<'a>(
        &'a self,
        selection: &'a Selection,
        is_wanted: &'a [bool],
    ) -> impl Iterator<Item = (u64, &'a Part, &'a [Bucket])> {
        let mut rest = &self.buckets[..];
        self.moments().zip(&self.parts).filter_map(move |(moment, part)| {
            let buckets = rest.split_off(..part.buckets as usize)?;
            (is_wanted[part.name.index()] && selection.holds(moment)).then_some((moment, part, buckets))
        })
    }
}
