//! The traffic by endpoint and over time.

use std::cmp::Reverse;
use std::sync::Arc;

use super::names::NameId;
use super::releases::Release;
use super::sums::{Bar, Figures, Sums};
use super::{Catalog, MAX_ENDPOINTS, Row, Selection};

const MAX_INTERVALS: u64 = 120;
const MAX_SLOWEST: usize = 20;

#[derive(serde::Serialize)]
pub struct Overview {
    pub selection: Selection,
    /// The moments of the first and the last request in the catalog, whatever is selected. 0 if there is none.
    pub first: u64,
    pub last: u64,
    /// The length of each of the `buckets`, in milliseconds.
    pub step: u64,
    /// The selected time, cut at multiples of `step`.
    pub buckets: Vec<Interval>,
    pub releases: Vec<Release>,
    pub all: Figures,
    /// Costliest first, and last the row of the others, if there are too many.
    pub endpoints: Vec<Endpoint>,
    pub histogram: Vec<Bar>,
    /// Of the requests that were kept whole.
    pub slowest: Vec<Arc<Row>>,
}

#[derive(serde::Serialize)]
pub struct Interval {
    pub start: u64,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(serde::Serialize)]
pub struct Endpoint {
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
}

impl Catalog {
    pub fn overview(&self, selection: &Selection) -> Overview {
        let moments = self.files().flat_map(|file| file.moments());
        let span = moments
            .fold(None, |span: Option<(u64, u64)>, at| Some(span.map_or((at, at), |(a, b)| (a.min(at), b.max(at)))));
        let (first, last) = span.unwrap_or_default();
        let from = selection.from.map_or(first, |from| from.max(first));
        let until = selection.to.map_or(last, |to| to.saturating_sub(1).min(last));
        // A roll-up cannot tell at what time within its period a request came.
        let is_near = |started: u64, period: u64| started <= until && started.saturating_add(period) >= from;
        let periods = self.files().filter(|file| is_near(file.row.started, file.period)).map(|file| file.period);
        let step = step_for(until.saturating_sub(from), periods.max().unwrap_or(0));
        let steps = if span.is_some() && from <= until { from / step..until / step + 1 } else { 0..0 };

        let is_wanted = self.wanted_names(selection);
        let mut listed =
            self.costliest(selection, if selection.endpoint.is_some() { usize::MAX } else { MAX_ENDPOINTS });
        listed.retain(|&id| selection.endpoint.as_ref().is_none_or(|name| name == self.names.get(id)));
        let mut rows = vec![listed.len(); self.names.len()];
        listed.iter().enumerate().for_each(|(row, id)| rows[id.index()] = row);
        listed.push(NameId::OTHERS);

        let (mut all, mut slowest) = (Sums::new(), Vec::new());
        let (mut by_row, mut by_step) = (vec![Sums::new(); listed.len()], vec![Sums::new(); steps.clone().count()]);
        for file in self.files() {
            for (moment, part, buckets) in file.parts(selection, &is_wanted) {
                all.add(part, buckets);
                by_row[rows[part.name.index()]].add(part, buckets);
                by_step[(moment / step - steps.start) as usize].add(part, buckets);
                slowest.extend(file.row.rolled_up.is_none().then_some(&file.row));
            }
        }
        slowest.sort_by_cached_key(|row| Reverse(row.duration));

        let endpoint =
            |(id, sums): (_, Sums)| Endpoint { name: self.names.get(id).to_owned(), figures: sums.figures() };
        let interval = |(at, sums): (u64, Sums)| Interval { start: at * step, figures: sums.figures() };
        Overview {
            selection: selection.clone(),
            first,
            last,
            step,
            buckets: steps.zip(by_step).map(interval).collect(),
            releases: self.releases.between(first, from, until),
            all: all.figures(),
            endpoints: listed.into_iter().zip(by_row).map(endpoint).filter(|row| row.figures.requests > 0).collect(),
            histogram: all.histogram(),
            slowest: slowest.into_iter().take(MAX_SLOWEST).cloned().collect(),
        }
    }
}

/// A round length of time that cuts `span` into at most [`MAX_INTERVALS`], and is a multiple of `period` unless that
/// is 0. All are in milliseconds.
fn step_for(span: u64, period: u64) -> u64 {
    const SECONDS: [u64; 18] =
        [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400];
    // The two ends each lie in an interval of which they fill only a part.
    let least = span.div_ceil(MAX_INTERVALS - 1).max(1);
    let round = SECONDS.into_iter().map(|seconds| seconds * 1000).find(|&step| step >= least);
    round.unwrap_or(least.next_multiple_of(86_400_000)).next_multiple_of(period.max(1))
}
