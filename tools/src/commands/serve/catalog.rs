//! The profiles in the served directories. A file's summary is read once, unless it may still change.

use std::cmp::Reverse;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use prof_profile::{Outcome, State, Summary, dir, read};
use rustc_hash::FxHashMap;

use crate::select::Scope;
use crate::text;

/// One line of the list, as `tools/web/src/list.js` takes it.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(skip)]
    pub path: PathBuf,
    /// What a filter is matched against, in lower case.
    #[serde(skip)]
    pub words: String,
    #[serde(skip)]
    is_final: bool,
    pub key: String,
    started: u64,
    request: String,
    labels: String,
    mode: &'static str,
    status: String,
    failed: bool,
    pub duration: u64,
    cpu: u64,
    peak_memory: u64,
}

impl Row {
    fn new(path: &Path, summary: &Summary, state: State) -> Self {
        let (status, failed) = match (state, summary.outcome(), summary.status) {
            (State::Running, ..) => ("running".to_owned(), false),
            (State::Unfinished | State::Cut, ..) => ("unfinished".to_owned(), true),
            (_, Outcome::Fatal, _) => ("fatal error".to_owned(), true),
            (_, Outcome::MemoryLimit, _) => ("memory limit".to_owned(), true),
            (_, Outcome::TimeLimit, _) => ("time limit".to_owned(), true),
            (.., None) => (String::new(), false),
            (.., Some(code)) if summary.url.is_empty() => (format!("exit {code}"), code != 0),
            (.., Some(code)) => (code.to_string(), code >= 500),
        };
        let (request, labels, mode) = (text::request(summary), text::labels(summary), summary.mode().name());
        Self {
            path: path.to_owned(),
            words: format!("{request} {labels} {mode} {status}").to_lowercase(),
            is_final: state == State::Finished,
            key: text::safe(&summary.id),
            started: summary.started_ns / 1_000_000,
            request,
            labels,
            mode,
            status,
            failed,
            duration: summary.duration_ns,
            cpu: summary.cpu_ns,
            peak_memory: summary.peak_memory,
        }
    }
}

enum Known {
    Listed(Arc<Row>),
    /// It does not meet the criteria, and never will.
    Unwanted,
    /// Unreadable, or unwanted so far. It is tried again at each look, but complained of only once.
    Pending,
}

pub struct Catalog {
    scope: Scope,
    files: FxHashMap<PathBuf, Known>,
}

impl Catalog {
    /// Fails if the chosen directory is there but cannot be listed.
    pub fn open(scope: Scope) -> Result<Self> {
        match scope.dirs.chosen() {
            Some(dir) if dir.try_exists().is_ok_and(|exists| !exists) => {
                warning!("there is no {} yet; its profiles will appear once there is", text::path(&dir));
            }
            _ => drop(scope.dirs.files()?),
        }
        Ok(Self { scope, files: FxHashMap::default() })
    }

    pub fn places(&self) -> String {
        self.scope.dirs.candidates().iter().map(|dir| text::path(dir)).collect::<Vec<_>>().join(", ")
    }

    /// What the directories hold now, newest first.
    pub fn rows(&mut self) -> Vec<Arc<Row>> {
        let mut earlier = std::mem::take(&mut self.files);
        self.files.reserve(earlier.len());
        let mut rows = Vec::with_capacity(earlier.len());
        for dir in self.scope.dirs.candidates() {
            for path in dir::list(&dir, &[dir::EXTENSION]).unwrap_or_default() {
                let known = self.look_at(&path, earlier.remove(&path));
                if let Known::Listed(row) = &known {
                    rows.push(Arc::clone(row));
                }
                self.files.insert(path, known);
            }
        }
        if let Some(slowest) = self.scope.criteria.slowest {
            rows.sort_by_key(|row| Reverse(row.duration));
            rows.truncate(slowest.get());
        }
        rows.sort_by_key(|row| row.started);
        rows.reverse();
        rows
    }

    fn look_at(&self, path: &Path, earlier: Option<Known>) -> Known {
        match earlier {
            Some(Known::Listed(row)) if row.is_final => return Known::Listed(row),
            Some(Known::Unwanted) => return Known::Unwanted,
            // Opening a pipe would block.
            _ if !path.is_file() => return Known::Pending,
            _ => {}
        }
        match read::summary(path) {
            Ok((summary, state)) if self.scope.criteria.accepts(&summary) => {
                Known::Listed(Arc::new(Row::new(path, &summary, state)))
            }
            Ok((_, State::Finished)) => Known::Unwanted,
            Ok(_) => Known::Pending,
            Err(read::Error::Io(cause)) if cause.kind() == ErrorKind::NotFound => Known::Pending,
            Err(cause) => {
                if earlier.is_none() {
                    warning!("skipping {}: {cause}", text::path(path));
                }
                Known::Pending
            }
        }
    }
}
