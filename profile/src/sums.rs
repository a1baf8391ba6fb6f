//! Summaries that stand for many requests.

use crate::tally::{Tally, add};
use crate::{Label, Outcome, Summary};

/// A sum keeps no more different warnings.
const MAX_WARNINGS: usize = 20;

/// What the requests of one group have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GroupKey {
    pub endpoint: String,
    pub labels: Vec<Label>,
    pub mode: i32,
    pub script: Vec<u8>,
}

impl GroupKey {
    pub fn of(summary: &Summary) -> Self {
        let (labels, script) = (summary.labels.clone(), summary.script.clone());
        Self { endpoint: summary.endpoint().into_owned(), labels, mode: summary.mode, script }
    }
}

impl Summary {
    /// Whether this is a sum of requests: a roll-up file, or a group from one.
    pub fn is_rolled_up(&self) -> bool {
        self.tally.is_some()
    }

    /// How many requests this stands for, which is 1 unless it is rolled up.
    pub fn requests(&self) -> u64 {
        self.tally.as_ref().map_or(1, |tally| tally.requests)
    }

    /// How many of them ended with a fatal error, a status of 500 or more, or an exit code other than 0.
    pub fn failures(&self) -> u64 {
        let is_bad = |status| if self.url.is_empty() { status != 0 } else { status >= 500 };
        let has_failed = self.outcome() != Outcome::Normal || self.status.is_some_and(is_bad);
        self.tally.as_ref().map_or(has_failed.into(), |tally| tally.failures)
    }

    /// The time by which this is selected: when the request started, or the middle of the starts of those in a sum.
    pub fn moment_ns(&self) -> u64 {
        self.started_ns.midpoint(self.last_start_ns())
    }

    /// When the request started, or the last of those in a sum.
    pub fn last_start_ns(&self) -> u64 {
        self.started_ns.saturating_add(self.tally.as_ref().map_or(0, |tally| tally.span_ns))
    }

    /// Keeps some of a roll-up's groups, and brings its own sums in line with them.
    pub fn retain_groups(&mut self, keep: impl FnMut(&Summary) -> bool) {
        let before = self.groups.len();
        self.groups.retain(keep);
        if self.groups.len() < before {
            self.sum_up_groups();
        }
    }

    /// Makes a roll-up's own figures the sums of its groups. The histogram stays with the groups.
    pub(crate) fn sum_up_groups(&mut self) {
        let groups = std::mem::take(&mut self.groups);
        (self.tally, self.queries) = (Some(Tally::default()), None);
        (self.duration_ns, self.cpu_ns, self.ticks, self.gc_runs, self.peak_memory) = (0, 0, 0, 0, 0);
        groups.iter().for_each(|group| self.absorb(group));
        self.tally.iter_mut().for_each(|tally| tally.durations = Vec::new());
        let shared = groups.first().filter(|first| groups.iter().all(|group| group.endpoint == first.endpoint));
        self.endpoint = shared.map_or(String::new(), |group| group.endpoint.clone());
        self.groups = groups;
    }

    /// Adds a request, or another sum, to this sum.
    pub(crate) fn absorb(&mut self, other: &Summary) {
        let single;
        let more = match &other.tally {
            Some(tally) => tally,
            None => {
                single = Tally::of_one(other.duration_ns, other.status, other.failures());
                &single
            }
        };
        let tally = self.tally.get_or_insert_default();
        if tally.requests == 0 {
            self.started_ns = other.started_ns;
        }
        let last_ns = self.started_ns.saturating_add(tally.span_ns).max(other.started_ns.saturating_add(more.span_ns));
        self.started_ns = self.started_ns.min(other.started_ns);
        tally.span_ns = last_ns - self.started_ns;
        tally.add(more);

        // A sum tells of the worst state that opcache was in.
        let trouble = |summary: &Summary| summary.opcache.as_ref().map(|it| (!it.full.is_empty(), it.has_refused));
        if trouble(other) > trouble(self) {
            self.opcache.clone_from(&other.opcache);
        }
        add(&mut self.duration_ns, other.duration_ns);
        add(&mut self.cpu_ns, other.cpu_ns);
        add(&mut self.ticks, other.ticks);
        add(&mut self.gc_runs, other.gc_runs);
        if let Some(queries) = other.queries {
            add(self.queries.get_or_insert(0), queries);
        }
        self.follows_fibers |= other.follows_fibers;
        self.peak_memory = self.peak_memory.max(other.peak_memory);
        self.period_ns = self.period_ns.max(other.period_ns);
        self.alloc_interval = self.alloc_interval.max(other.alloc_interval);
        for warning in &other.warnings {
            if self.warnings.len() < MAX_WARNINGS {
                self.warn(warning);
            }
        }
    }
}
