//! The values of some requests, apart from those of the others in a merge or a roll-up.

use crate::{Metric, NodeId};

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
