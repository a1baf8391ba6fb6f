//! Many requests at once: which endpoints they went to, when, and how long they took. It reads only summaries.
//!
//! Like `analysis`, it decides and does not present. Durations are in nanoseconds, and moments in milliseconds
//! since 1970.

mod catalog;
mod file;
mod names;
mod overview;
mod releases;
mod sums;

use std::sync::Arc;

use prof_profile::{Summary, endpoint};
use rustc_hash::FxHashSet;

pub use catalog::Catalog;
pub use file::Row;
pub use overview::Overview;
pub use prof_profile::rollup::MAX_ENDPOINTS;
pub use sums::Figures;

use crate::select::{GroupFilter, Source};
use crate::text;

/// What requests are grouped by.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Grouping {
    #[default]
    Endpoint,
    /// The value of the label with this key.
    Label(String),
}

impl Grouping {
    /// The name of the requests that lack the label.
    pub const UNLABELLED: &str = "(none)";

    /// Safe for a terminal.
    fn name_of(&self, summary: &Summary) -> String {
        let Self::Label(key) = self else { return text::safe(&*summary.endpoint()) };
        let label = summary.labels.iter().rfind(|label| label.key == key.as_bytes());
        label.map_or_else(|| Self::UNLABELLED.to_owned(), |label| text::safe(&label.value))
    }

    /// The one name of those that are past [`MAX_ENDPOINTS`].
    fn others(&self) -> &'static str {
        if *self == Self::Endpoint { endpoint::OTHERS } else { "(other values)" }
    }
}

/// A part of the traffic.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Selection {
    /// The first moment that is in it.
    pub from: Option<u64>,
    /// The first moment that is past it.
    pub to: Option<u64>,
    /// A name exactly as the overview gives it.
    pub endpoint: Option<String>,
}

impl Selection {
    pub fn holds(&self, moment: u64) -> bool {
        self.from.is_none_or(|from| moment >= from) && self.to.is_none_or(|to| moment < to)
    }
}

fn moment_of(summary: &Summary) -> u64 {
    summary.moment_ns() / 1_000_000
}

impl Catalog {
    /// The files that hold the selected requests, oldest first. A roll-up among them yields only those requests.
    pub fn sources(&self, selection: &Selection) -> Vec<Source> {
        let is_wanted = self.wanted_names(selection);
        // A name that the catalog has dropped counts among the others, so those are told by what they are not.
        let is_others = selection.endpoint.as_deref() == Some(self.grouping.others());
        let named = self.names.iter().zip(&is_wanted).filter(|&(_, &is_wanted)| is_wanted != is_others);
        let named: Option<FxHashSet<String>> =
            selection.endpoint.is_some().then(|| named.map(|(name, _)| name.to_owned()).collect());
        let (criteria, grouping, times) = (self.scope.criteria.clone(), self.grouping.clone(), selection.clone());
        let groups: GroupFilter = Arc::new(move |group| {
            times.holds(moment_of(group))
                && named.as_ref().is_none_or(|named| named.contains(&grouping.name_of(group)) != is_others)
                && criteria.accepts(group)
        });
        let files = self.files().rev().filter(|file| file.parts(selection, &is_wanted).next().is_some());
        files.map(|file| file.row.source.clone().keeping(&groups)).collect()
    }
}
