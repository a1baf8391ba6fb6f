//! Sending one batch so that each of its profiles counts once.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use prof_profile::{Profile, Timeline};

use super::client::{Answer, Client, brief};
use super::journal::{self, Batch, Journal, Record};
use super::parts::{self, Part};
use super::series::Series;
use crate::select::{self, Source};
use crate::text;
use crate::view::View;

pub struct Sender {
    pub client: Client,
    pub journal: Journal,
    /// Of two profiles with the same labels and the same millisecond, the server keeps one.
    used_stamps: BTreeSet<u64>,
    has_delayed: bool,
}

impl Sender {
    pub fn new(client: Client, journal: Journal) -> Self {
        Self { client, journal, used_stamps: BTreeSet::new(), has_delayed: false }
    }

    /// Merges and sends the files, or goes on where their batch stopped. Says how many are now on the server.
    pub fn send(&mut self, series: &Series, files: &[PathBuf], ended_ms: u64) -> Result<usize> {
        let (view, keys) = merge(files);
        let parts = parts::split(&view);
        let count = keys.len();
        let interrupted = self.journal.open_batches().iter().find(|batch| batch.keys == keys).cloned();
        let first_ms = self.reserve(interrupted.as_ref().map_or(ended_ms, |batch| batch.stamp_ms), parts.len());
        let batch = interrupted.unwrap_or(Batch { keys, stamp_ms: first_ms, accepted: 0 });
        self.journal.write(Record::Begin(batch.clone()))?;
        for (at, part) in parts.iter().enumerate().skip(batch.accepted) {
            if let Answer::Refused(why) | Answer::Untimely(why) =
                self.deliver(series, part, batch.stamp_ms + at as u64)?
            {
                warning!("the server refuses {} of {}: {}", text::plural(count, "profile"), series.0, brief(&why));
                if at == 0 {
                    self.journal.write(Record::Abandon)?;
                }
                return Ok(0);
            }
            self.journal.write(Record::Accepted)?;
        }
        self.journal.write(Record::End)?;
        Ok(count)
    }

    /// What has become too old for the server goes under the present time, with a label that says so.
    fn deliver(&mut self, series: &Series, part: &Part, stamp_ms: u64) -> Result<Answer> {
        match self.client.send(&series.0, &part.body(stamp_ms))? {
            Answer::Untimely(_) if stamp_ms < now_ms() => {}
            answer => return Ok(answer),
        }
        let body = part.body(self.reserve(now_ms(), 1));
        let answer = self.client.send(&series.delayed().0, &body)?;
        if matches!(answer, Answer::Accepted) && !std::mem::replace(&mut self.has_delayed, true) {
            warning!("what is too old for the server goes under the present time, with the label delayed=true");
        }
        Ok(answer)
    }

    /// The first of `count` unused milliseconds in a row.
    fn reserve(&mut self, mut first: u64, count: usize) -> u64 {
        /// Batches go out oldest first, so only recent stamps can clash.
        const REMEMBERED: usize = 100_000;
        while let Some(taken) = self.used_stamps.range(first..first + count as u64).next_back() {
            first = taken + 1;
        }
        self.used_stamps.extend(first..first + count as u64);
        while self.used_stamps.len() > REMEMBERED {
            self.used_stamps.pop_first();
        }
        first
    }
}

/// The sum of those that can be read, and their keys. The others have had a warning.
fn merge(files: &[PathBuf]) -> (View, Vec<String>) {
    let sources: Vec<Source> = files.iter().cloned().map(Source::found).collect();
    let (mut profile, mut keys) = (Profile::default(), Vec::new());
    let _none_was_readable = select::each_recording(&sources, |source, recording| {
        profile.add(recording);
        profile.runs.last_mut().into_iter().for_each(|run| run.timeline = Timeline::default());
        keys.push(journal::key(&source.path));
        Ok(())
    });
    (profile.into(), keys)
}

fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
