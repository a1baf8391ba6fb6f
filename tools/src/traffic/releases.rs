//! When a new release first ran.
//!
//! A release shows in the label `release` or `version`, or in a numbered folder above the script, as in
//! `/app/releases/102/public/index.php`.

use std::collections::BTreeMap;

use prof_profile::Summary;

use super::file::parts_of;
use super::moment_of;
use crate::text;

const LABELS: [&[u8]; 2] = [b"release", b"version"];
/// Past this many, the labels or the folders cannot be those of releases.
const MAX_KNOWN: usize = 10_000;

#[derive(Debug, PartialEq, serde::Serialize)]
pub struct Release {
    pub at: u64,
    pub name: String,
}

/// A request that shows which release it ran.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sighting {
    /// What all releases of one application share: the label's key, or the script's path without its numbered folders.
    series: Vec<u8>,
    name: Vec<u8>,
    at: u64,
}

impl Sighting {
    /// The first for each release.
    pub fn all_in(file: &Summary) -> Vec<Self> {
        let mut sightings = Vec::new();
        let of_file = in_path(&file.script);
        for part in parts_of(file) {
            let label = LABELS.iter().find_map(|&key| part.labels.iter().rfind(|label| label.key == key));
            let found = match label {
                Some(label) => Some((label.key.clone(), label.value.clone())),
                None if part.script.is_empty() => of_file.clone(),
                None => in_path(&part.script),
            };
            sightings.extend(found.map(|(series, name)| Self { series, name, at: moment_of(part) }));
        }
        sightings.sort_unstable();
        sightings.dedup_by(|later, first| (&later.series, &later.name) == (&first.series, &first.name));
        sightings
    }
}

/// The series, and the folders that have a digit in their names, if there are any.
fn in_path(script: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut parts: Vec<&[u8]> = script.split(|&byte| byte == b'/').collect();
    let (_, folders) = parts.split_last_mut()?;
    let numbered = folders.iter_mut().filter(|folder| folder.iter().any(u8::is_ascii_digit));
    let numbered: Vec<&[u8]> = numbered.map(std::mem::take).collect();
    (!numbered.is_empty()).then(|| (parts.join(&b'/'), numbered.join(&b'/')))
}

/// For each series, when each of its releases first ran.
#[derive(Default)]
pub(super) struct Releases {
    first_runs: BTreeMap<(Vec<u8>, Vec<u8>), u64>,
}

impl Releases {
    pub fn note(&mut self, Sighting { series, name, at }: Sighting) {
        let key = (series, name);
        if self.first_runs.len() < MAX_KNOWN || self.first_runs.contains_key(&key) {
            let first = self.first_runs.entry(key).or_insert(at);
            *first = at.min(*first);
        }
    }

    /// Those that first ran in this time, oldest first. The first of a series is not new.
    pub fn between(&self, from: u64, until: u64) -> Vec<Release> {
        let mut runs = Vec::from_iter(self.first_runs.iter().map(|((series, name), &at)| (series, at, name)));
        runs.sort_unstable();
        let mut new = BTreeMap::<String, u64>::new();
        for series in runs.chunk_by(|a, b| a.0 == b.0) {
            for pair in series.windows(2) {
                let first = new.entry(what_differs(pair[0].2, pair[1].2)).or_insert(pair[1].1);
                *first = pair[1].1.min(*first);
            }
        }
        let shown = new.into_iter().filter(|(_, at)| (from..=until).contains(at));
        let mut releases = Vec::from_iter(shown.map(|(name, at)| Release { at, name }));
        releases.sort_by_key(|release| release.at);
        releases
    }
}

/// `102` for `web1/101` and `web1/102`.
fn what_differs(old: &[u8], new: &[u8]) -> String {
    let [old, new] = [old, new].map(|name| Vec::from_iter(name.split(|&byte| byte == b'/')));
    let shared = old.iter().zip(&new[..new.len() - 1]).take_while(|(old, new)| old == new).count();
    text::safe(new[shared..].join(&b'/'))
}
