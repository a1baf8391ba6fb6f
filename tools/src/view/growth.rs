//! How fast each stack's live memory grows.

use prof_profile::Snapshot;

use super::View;

const MINUTE_NS: f64 = 60e9;

impl View {
    /// For each node, the bytes that it keeps per minute, summed over the runs; negative if it gives them back.
    /// `None` if no run has two snapshots.
    pub fn growth(&self) -> Option<Vec<f64>> {
        let mut rates = None;
        for run in &self.runs {
            let snapshots = after_warm_up(&run.timeline.live);
            let minutes = |snapshot: &Snapshot| snapshot.time_ns as f64 / MINUTE_NS;
            let mean = snapshots.iter().map(minutes).sum::<f64>() / snapshots.len().max(1) as f64;
            let spread: f64 = snapshots.iter().map(|snapshot| (minutes(snapshot) - mean).powi(2)).sum();
            if spread == 0.0 {
                continue;
            }
            // The slope of a least-squares line is a weighted sum of the points.
            let rates = rates.get_or_insert_with(|| vec![0.0; self.stacks.nodes().len()]);
            for snapshot in snapshots {
                let weight = (minutes(snapshot) - mean) / spread;
                for (&node, &bytes) in snapshot.nodes.iter().zip(&snapshot.bytes) {
                    rates[node as usize] += weight * bytes as f64;
                }
            }
        }
        rates
    }
}

/// Without the first quarter of the run, in which classes load and caches fill, as long as two snapshots are left.
pub fn after_warm_up(snapshots: &[Snapshot]) -> &[Snapshot] {
    let warm = snapshots.last().map_or(0, |last| last.time_ns / 4);
    let early = snapshots.iter().take_while(|snapshot| snapshot.time_ns < warm).count();
    &snapshots[early.min(snapshots.len().saturating_sub(2))..]
}
