//! Roll-ups: the sums of the requests that one process did not keep whole in one period. See docs/file-format.md.
//!
//! A roll-up is an ordinary profile file. Its summary lists *groups*, each of which sums the requests with one
//! endpoint, mode, script and set of labels. Its batch holds one tree of stacks for all groups, and their values in
//! *lots*. A group has several lots so that a comparison can see how much its requests vary.

mod builder;
mod merge;
mod packed;
mod tally;

pub use builder::{MAX_ENDPOINTS, Rollup};
pub(crate) use packed::unpack;
pub use tally::{Tally, new_histogram};

use crate::{Label, Metric, NodeId, Summary};

/// One stack's own amount of one metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount {
    pub metric: Metric,
    pub node: NodeId,
    pub value: u64,
}

/// Requests whose values are known only as a sum: a whole profile, or some of a group's requests.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lot {
    /// The position of its run in a [`crate::Profile`], or of its group in a roll-up.
    pub run: usize,
    pub requests: u64,
    pub duration_ns: u64,
    pub cpu_ns: u64,
    /// A stack may be listed more than once.
    pub amounts: Vec<Amount>,
}

/// What the requests of one group have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GroupKey {
    endpoint: String,
    labels: Vec<Label>,
    mode: i32,
    script: Vec<u8>,
}

impl GroupKey {
    fn of(summary: &Summary) -> Self {
        let (labels, script) = (summary.labels.clone(), summary.script.clone());
        Self { endpoint: summary.endpoint().into_owned(), labels, mode: summary.mode, script }
    }
}
