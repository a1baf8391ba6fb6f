//! The list of profiles: which rows a URL asks for.

use std::cmp::Reverse;
use std::sync::Arc;

use super::query::Query;
use crate::select::{UrlPattern, fits_id, without_method};
use crate::traffic::Row;

/// The list shows no more; a filter finds the others.
const MAX_ROWS: usize = 500;
/// A shorter word is more likely a status or a part of a URL than the start or the end of an id.
const SHORTEST_ID: usize = 4;

#[derive(serde::Serialize)]
pub struct Listing {
    total: usize,
    /// How many rows match, of those that had arrived by `upto`.
    matching: usize,
    /// How many match that arrived later.
    newer: usize,
    /// With this in its URL, a later list or merge leaves out what has arrived since.
    upto: u64,
    rows: Vec<Arc<Row>>,
}

impl Listing {
    /// `all` is newest first.
    pub fn new(all: Vec<Arc<Row>>, query: &Query) -> Self {
        let upto = query.number("upto").unwrap_or_else(|| all.iter().map(|row| row.arrived).max().unwrap_or(0));
        let total = all.len();
        let (mut rows, newer): (Vec<_>, Vec<_>) = filtered(all, query).partition(|row| row.arrived <= upto);
        if query.text("order") == Some("slowest") {
            rows.sort_by_key(|row| Reverse(row.duration));
        }
        let matching = rows.len();
        rows.truncate(MAX_ROWS);
        Self { total, matching, newer: newer.len(), upto, rows }
    }
}

/// The rows that the list showed as "all".
pub fn pinned(all: Vec<Arc<Row>>, query: &Query) -> Vec<Arc<Row>> {
    let upto = query.number("upto").unwrap_or(u64::MAX);
    filtered(all, query).filter(|row| row.arrived <= upto).collect()
}

/// Those in the query's time that have all the words of its `filter`.
fn filtered(all: Vec<Arc<Row>>, query: &Query) -> impl Iterator<Item = Arc<Row>> {
    let words: Vec<Word> = query.text("filter").unwrap_or_default().split_whitespace().map(Word::new).collect();
    let selection = query.selection();
    all.into_iter().filter(move |row| selection.holds(row.started) && words.iter().all(|word| word.is_in(row)))
}

struct Word {
    lower: String,
    pattern: UrlPattern,
}

impl Word {
    fn new(typed: &str) -> Self {
        Self { lower: typed.to_lowercase(), pattern: UrlPattern::new(typed) }
    }

    fn is_in(&self, row: &Row) -> bool {
        let url = without_method(&row.request);
        let method = row.request[..row.request.len() - url.len()].trim_end();
        let others = [method, row.mode, &row.status].into_iter().chain(row.labels.split(' '));
        self.lower.len() >= SHORTEST_ID && fits_id(&row.key, &self.lower)
            || others.chain([url]).any(|text| self.pattern.matches(text))
    }
}
