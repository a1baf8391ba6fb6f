//! The slowest whole requests of a merge, so that the page can lead to each.

use std::cmp::Reverse;

use prof_profile::Summary;

use crate::text;
use crate::view::View;

const MAX_SLOWEST: usize = 5;

#[derive(serde::Serialize)]
pub struct SlowRequest {
    /// The profile's id.
    key: String,
    /// In milliseconds since 1970.
    started: u64,
    request: String,
    labels: String,
    duration: u64,
}

pub fn slowest(view: &View) -> Vec<SlowRequest> {
    let mut summaries: Vec<&Summary> = view.summaries().filter(|summary| !summary.is_rolled_up()).collect();
    summaries.sort_by_key(|summary| Reverse(summary.duration_ns));
    let row = |summary: &Summary| SlowRequest {
        key: text::safe(&summary.id),
        started: summary.started_ns / 1_000_000,
        request: text::request(summary),
        labels: text::labels(summary),
        duration: summary.duration_ns,
    };
    summaries.into_iter().take(MAX_SLOWEST).map(row).collect()
}
