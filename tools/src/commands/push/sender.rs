//! Sending batches side by side, so that each of their profiles counts once.
//!
//! From version 2.0, Pyroscope answers a request only when it next writes a segment, which is twice a second. One
//! request at a time would therefore send one series a second.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::batches::Merged;
use super::client::{Answer, Client, MAX_CONNECTIONS, brief};
use super::journal::{Batch, Journal, Record};
use super::parts::{self, Part};
use super::series::Series;

/// No batch is started while those under way hold this many bytes.
const MAX_BYTES_UNDER_WAY: usize = 32 << 20;
/// A server that has too many series refuses hundreds in the same words.
const MAX_REFUSALS_SHOWN: usize = 5;

pub struct Sender {
    pub client: Client,
    journal: Mutex<Journal>,
    /// Of two profiles with the same labels and the same millisecond, the server keeps one.
    used_stamps: Mutex<BTreeSet<u64>>,
    has_delayed: AtomicBool,
}

/// Why the server refused a batch, if it did.
type Refusal = Option<String>;

impl Sender {
    pub fn new(client: Client, journal: Journal) -> Self {
        Self { client, journal: journal.into(), used_stamps: Mutex::default(), has_delayed: false.into() }
    }

    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The journal then tells what the server has. A batch that it refuses holds up no other.
    pub fn send_all(&self, mut batches: impl Iterator<Item = Merged>) -> Result<()> {
        let (report, reports) = mpsc::channel::<(usize, Result<Refusal>)>();
        let (mut under_way, mut bytes, mut ended, mut refused) = (0, 0, 0, 0);
        let outcome = thread::scope(|threads| {
            loop {
                // A server that is down, or wants other credentials, is asked by one batch and not by hundreds.
                let room = if ended == 0 || self.client.is_in_trouble() { 1 } else { MAX_CONNECTIONS };
                if let Some(merged) =
                    (under_way < room && bytes < MAX_BYTES_UNDER_WAY).then(|| batches.next()).flatten()
                {
                    let (parts, report) = (parts::split(&merged.view), report.clone());
                    let Merged { series, keys, ended_ms, .. } = merged;
                    let size = parts.iter().map(Part::len).sum();
                    (under_way, bytes) = (under_way + 1, bytes + size);
                    let send = move || report.send((size, self.send(&series, &parts, keys, ended_ms))).is_ok();
                    thread::Builder::new()
                        .spawn_scoped(threads, send)
                        .inspect_err(|_| self.client.give_up())
                        .context("cannot start a thread")?;
                } else if under_way == 0 {
                    return Ok(());
                } else {
                    let (size, outcome) = reports.recv()?;
                    (under_way, bytes, ended) = (under_way - 1, bytes - size, ended + 1);
                    if let Some(why) = outcome.inspect_err(|_| self.client.give_up())? {
                        refused += 1;
                        if refused <= MAX_REFUSALS_SHOWN {
                            warning!("{why}");
                        }
                    }
                }
            }
        });
        if refused > MAX_REFUSALS_SHOWN {
            warning!("the server refuses {} more batches", refused - MAX_REFUSALS_SHOWN);
        }
        outcome
    }

    /// Sends a batch's parts in turn, or goes on where it stopped.
    fn send(&self, series: &Series, parts: &[Part], keys: Vec<String>, ended_ms: u64) -> Result<Refusal> {
        let interrupted = self.journal().open_batches().iter().find(|batch| batch.keys == keys).cloned();
        let first_ms = self.reserve(interrupted.as_ref().map_or(ended_ms, |batch| batch.stamp_ms), parts.len());
        let mut batch = interrupted.unwrap_or(Batch { keys, stamp_ms: first_ms, accepted: 0 });
        self.journal().write(Record::Begin(batch.clone()))?;
        for (at, part) in parts.iter().enumerate().skip(batch.accepted) {
            if let Answer::Refused(why) | Answer::Untimely(why) =
                self.deliver(series, part, batch.stamp_ms + at as u64)?
            {
                if at == 0 {
                    self.journal().write_about(&batch, Record::Abandon)?;
                }
                let advice = if why.contains("series limit") { " Fewer labels help: see --drop-label." } else { "" };
                return Ok(Some(format!("the server refuses {}: {}{advice}", series.0, brief(&why))));
            }
            self.journal().write_about(&batch, Record::Accepted)?;
            batch.accepted += 1;
        }
        self.journal().write_about(&batch, Record::End).map(|()| None)
    }

    /// What has become too old for the server goes under the present time, with a label that says so.
    fn deliver(&self, series: &Series, part: &Part, stamp_ms: u64) -> Result<Answer> {
        match self.client.send(&series.0, &part.body(stamp_ms))? {
            Answer::Untimely(_) if stamp_ms < now_ms() => {}
            answer => return Ok(answer),
        }
        let body = part.body(self.reserve(now_ms(), 1));
        let answer = self.client.send(&series.delayed().0, &body)?;
        if matches!(answer, Answer::Accepted) && !self.has_delayed.swap(true, Relaxed) {
            warning!("what is too old for the server goes under the present time, with the label delayed=true");
        }
        Ok(answer)
    }

    /// The first of `count` unused milliseconds in a row.
    fn reserve(&self, mut first: u64, count: usize) -> u64 {
        /// Batches go out oldest first, so only recent stamps can clash.
        const REMEMBERED: usize = 100_000;
        let mut used = self.used_stamps.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some(taken) = used.range(first..first + count as u64).next_back() {
            first = taken + 1;
        }
        used.extend(first..first + count as u64);
        while used.len() > REMEMBERED {
            used.pop_first();
        }
        first
    }
}

fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
