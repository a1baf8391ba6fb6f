//! What a reader should know about a profile before trusting its numbers.

use prof_profile::{Metric, Mode, Outcome, Run, State, Summary};

use super::{View, sum};
use crate::text;

/// Below this many ticks, a share of a half is uncertain by more than ten points.
const FEW_TICKS: u64 = 100;

impl View {
    /// `GET /shop`, or `12 profiles of GET /shop and others`.
    pub fn title(&self) -> String {
        let Some(first) = self.summaries().next().map(text::request) else { return String::new() };
        let requests = sum(self.summaries().map(Summary::requests));
        if requests == 1 {
            return first;
        }
        let others = if self.summaries().all(|summary| text::request(summary) == first) { "" } else { " and others" };
        let noun = if self.summaries().any(Summary::is_rolled_up) { "request" } else { "profile" };
        format!("{} of {first}{others}", text::plural(requests as usize, noun))
    }

    /// Whole sentences on what distorts the profile or is missing from it, safe for a terminal.
    pub fn warnings(&self) -> Vec<String> {
        let mut counted: Vec<(String, usize)> = Vec::new();
        let mut positions = rustc_hash::FxHashMap::default();
        for warning in self.runs.iter().flat_map(warnings_of) {
            let at = *positions.entry(warning.clone()).or_insert(counted.len());
            match counted.get_mut(at) {
                Some((_, runs)) => *runs += 1,
                None => counted.push((warning, 1)),
            }
        }
        let mut warnings: Vec<String> = (counted.into_iter())
            .map(|(warning, runs)| match self.runs.len() {
                // A roll-up does not know how many of its requests a warning was about.
                _ if self.summaries().any(Summary::is_rolled_up) => format!("{warning} (some or all of the requests)"),
                1 => warning,
                all => format!("{warning} ({runs} of {all} profiles)"),
            })
            .collect();
        warnings.extend(self.limit_warnings.iter().cloned());
        if self.mode().is_none() {
            warnings.push("Profiles of different modes are merged; select one with --in-mode.".to_owned());
        }
        warnings
    }

    /// Prints the warnings on stderr.
    pub fn warn(&self) {
        self.warnings().iter().for_each(|warning| warning!("{warning}"));
    }

    /// Whole sentences on how the numbers came about.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let correction = sum(self.runs.iter().map(|run| run.correction_ns));
        if correction > 0 {
            let cost_ps = self.summaries().map(|summary| summary.call_cost_ps).max().unwrap_or(0);
            let (correction, cost) = (text::duration(correction), cost_ps as f64 / 1000.0);
            notes.push(format!("The tracer's own cost ({correction}, at {cost:.1} ns a call) has been subtracted."));
        }
        let ticks = sum(self.summaries().map(|summary| summary.ticks));
        if (1..FEW_TICKS).contains(&ticks) && !matches!(self.mode(), Some(Mode::Alloc | Mode::Trace)) {
            notes
                .push(format!("The times rest on only {}, so they are rough.", text::plural(ticks as usize, "sample")));
        }
        if self.mode() == Some(Mode::Opcode) {
            let optimized = self.summaries().filter(|summary| summary.optimized).count();
            notes.push(match optimized {
                0 => "The opcodes are the compiler's; opcache's optimizer did not run.".to_owned(),
                _ if optimized == self.runs.len() => "The opcodes are those of opcache's optimizer.".to_owned(),
                _ => "Some runs had opcache's optimizer and some had not, so their opcodes differ.".to_owned(),
            });
        }
        if let Some(interval) = self.summaries().map(|summary| summary.alloc_interval).max().filter(|&mean| mean > 1) {
            notes.push(format!("Memory is estimated from one sample in about {}.", text::bytes(interval)));
        }
        notes.extend(self.suspended_note());
        notes.extend(self.cut_names_note());
        if !self.filtered_by.is_empty() {
            notes.push(format!("Filtered by {}.", self.filtered_by));
        }
        notes
    }

    /// Why there is nothing to show for this metric, if that is so.
    pub fn why_empty(&self, metric: Metric) -> Option<String> {
        if self.total(metric) > 0 {
            return None;
        }
        let duration = text::duration(sum(self.summaries().map(|summary| summary.duration_ns)));
        let is_blank = self.metrics().all(|metric| self.total(metric) == 0);
        Some(if !self.filtered_by.is_empty() {
            format!("the profile has no {} left after {}", text::metric(metric), self.filtered_by)
        } else if self.runs.iter().all(|run| run.state != State::Finished) && is_blank {
            format!("the profile has no stacks yet: it is unfinished, and ends after {duration}")
        } else if is_blank || metric == Metric::Wall {
            format!(
                "the run took {duration}, too short for a sample. Use PROF_MODE=trace, which sees every call, \
                 or a shorter PROF_PERIOD, or repeat the work"
            )
        } else {
            format!("the profile has no {}. Try another --metric", text::metric(metric))
        })
    }
}

fn warnings_of(run: &Run) -> impl Iterator<Item = String> {
    let outcome = match run.summary.outcome() {
        Outcome::Normal => None,
        Outcome::Fatal => Some("The script ended with a fatal error or an uncaught exception."),
        Outcome::MemoryLimit if run.summary.mode() == Mode::Alloc || run.summary.heap.is_some() => {
            Some("The script died at memory_limit.")
        }
        Outcome::MemoryLimit => Some("The script died at memory_limit. PROF_MODE=alloc shows who held the memory."),
        Outcome::TimeLimit => Some("The script died at max_execution_time."),
    };
    let missing = match run.summary.unwritten_ns {
        0 => "its last moment is".to_owned(),
        ns => format!("up to {} at its end are", text::duration(ns)),
    };
    let state = match run.state {
        State::Finished => None,
        State::Running => Some("the process is still running".to_owned()),
        State::Unfinished => Some(format!("the process was killed, and {missing} missing")),
        State::Cut => Some("the file is cut off, and its last part is left out".to_owned()),
    };
    let state = state.map(|why| format!("The profile is unfinished: {why}."));
    outcome.into_iter().map(str::to_owned).chain(state).chain(run.summary.warnings.iter().map(text::safe))
}
