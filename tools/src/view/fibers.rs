//! Suspended time, which overlaps, and so stands beside wall time and not within it.

use prof_profile::Metric;

use super::{View, sum};
use crate::text;

impl View {
    /// For profiles that follow some fibers: the part of their duration in which all of those were suspended.
    pub fn time_between_turns(&self) -> u64 {
        let follows = self.filtered_by.is_empty() && self.summaries().all(|summary| summary.follows_fibers);
        let duration = sum(self.runs.iter().map(|run| run.summary.duration_ns.saturating_sub(run.correction_ns)));
        if follows { duration.saturating_sub(self.total(Metric::Wall)).min(self.total(Metric::Suspended)) } else { 0 }
    }

    pub(super) fn suspended_note(&self) -> Option<String> {
        let suspended = text::duration(Some(self.total(Metric::Suspended)).filter(|&ns| ns > 0)?);
        let reason = match self.summaries().any(|summary| summary.follows_fibers) {
            true => "Wall time is only that for which the followed fibers ran",
            false => "That overlaps, and is no part of the wall time",
        };
        Some(format!("Fibers were suspended for {suspended} in all. {reason}: --metric suspended shows where."))
    }
}
