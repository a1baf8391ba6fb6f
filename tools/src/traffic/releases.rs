//! When a new release first ran.
//!
//! A release shows in the label `release` or `version`, or in a numbered folder above the script, as in
//! `/app/releases/102/public/index.php`. One that replaced files in place shows only in their times of change.

use std::collections::BTreeMap;

use prof_profile::Summary;

use super::file::parts_of;
use super::moment_of;
use crate::text;

const LABELS: [&[u8]; 2] = [b"release", b"version"];
/// Past this many, the labels or the folders cannot be those of releases.
const MAX_KNOWN: usize = 10_000;
/// Files that changed within so many milliseconds of each other belong to one release.
const DEPLOYMENT: u64 = 60_000;
/// The series of the releases that are known only by when their files changed. That time is their name.
const IN_PLACE: &[u8] = b"";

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
        let of_file = in_path(if file.real_script.is_empty() { &file.script } else { &file.real_script });
        let changed = file.code_changed_ns / 1_000_000;
        if changed > 0 {
            let at = changed.max(file.started_ns / 1_000_000);
            sightings.push(Self { series: IN_PLACE.to_vec(), name: changed.to_be_bytes().to_vec(), at });
        }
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

    /// Those that first ran in this time, oldest first. What was there at `first`, the first request of all, is not new.
    pub fn between(&self, first: u64, from: u64, until: u64) -> Vec<Release> {
        let mut releases = self.named();
        let mut last_change = None;
        for ((_, name), &at) in self.first_runs.iter().take_while(|((series, _), _)| series == IN_PLACE) {
            let changed = u64::from_be_bytes(name[..].try_into().unwrap_or_default());
            let is_next =
                changed > first && last_change.replace(changed).is_none_or(|last| changed - last > DEPLOYMENT);
            let has_mark = |release: &Release| (changed..=at + DEPLOYMENT).contains(&(release.at + DEPLOYMENT / 2));
            if is_next && !releases.iter().any(has_mark) {
                releases.push(Release { at, name: "code changed".to_owned() });
            }
        }
        releases.retain(|release| (from..=until).contains(&release.at));
        releases.sort_by_key(|release| release.at);
        releases
    }

    /// All but the first of each series.
    fn named(&self) -> Vec<Release> {
        let named = self.first_runs.iter().filter(|((series, _), _)| series != IN_PLACE);
        let mut runs = Vec::from_iter(named.map(|((series, name), &at)| (series, at, name)));
        runs.sort_unstable();
        let mut new = BTreeMap::<String, u64>::new();
        for series in runs.chunk_by(|a, b| a.0 == b.0) {
            for pair in series.windows(2) {
                let first = new.entry(what_differs(pair[0].2, pair[1].2)).or_insert(pair[1].1);
                *first = pair[1].1.min(*first);
            }
        }
        new.into_iter().map(|(name, at)| Release { at, name }).collect()
    }
}

/// `102` for `web1/101` and `web1/102`.
fn what_differs(old: &[u8], new: &[u8]) -> String {
    let [old, new] = [old, new].map(|name| Vec::from_iter(name.split(|&byte| byte == b'/')));
    let shared = old.iter().zip(&new[..new.len() - 1]).take_while(|(old, new)| old == new).count();
    text::safe(new[shared..].join(&b'/'))
}

#[cfg(test)]
mod tests {
    use prof_profile::Label;

    use super::*;

    const MINUTE: u64 = 60_000;

    /// The minute and the name of each mark, for requests that come a minute apart from minute 100 on.
    fn marks(requests: impl IntoIterator<Item = Summary>) -> Vec<(u64, String)> {
        let mut releases = Releases::default();
        for (request, minute) in requests.into_iter().zip(100..) {
            let request = Summary { started_ns: minute * MINUTE * 1_000_000, ..request };
            Sighting::all_in(&request).into_iter().for_each(|sighting| releases.note(sighting));
        }
        releases.between(100 * MINUTE, 0, u64::MAX).into_iter().map(|it| (it.at / MINUTE, it.name)).collect()
    }

    #[test]
    fn a_new_folder_or_label_is_one_release_and_a_new_script_is_none() {
        let paths = ["101/index.php", "101/cron.php", "102/index.php", "101/index.php", "102/cron.php"];
        let of_path = |path| Summary { script: format!("/web1/releases/{path}").into(), ..Summary::default() };
        assert_eq!(marks(paths.map(of_path)), [(102, "102".into())]);
        let of_label = |value: &str| Summary {
            labels: vec![Label { key: "release".into(), value: value.into() }],
            ..Summary::default()
        };
        assert_eq!(marks(["a", "a", "a", "b", "a"].map(of_label)), [(103, "b".into())]);
    }

    #[test]
    fn files_that_change_together_under_traffic_are_one_release() {
        let of_change = |seconds: u64| Summary { code_changed_ns: seconds * 1_000_000_000, ..Summary::default() };
        assert_eq!(marks([10, 5_000, 6_090, 6_095, 5_000].map(of_change)), [(102, "code changed".into())]);
    }
}
