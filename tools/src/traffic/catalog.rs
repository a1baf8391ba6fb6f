//! The profiles in some directories. A file's summary is read once, unless it may still change.

use std::cmp::Reverse;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use anyhow::Result;
use prof_profile::{State, dir, read};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rustc_hash::{FxHashMap, FxHashSet};

use super::file::{File, Row, parts_of};
use super::names::{self, NameId, Names};
use super::releases::{Releases, Sighting};
use super::{Grouping, MAX_ENDPOINTS, Selection};
use crate::select::{Scope, Source};
use crate::{output, text};

/// Past this many names, the cheaper half are dropped, so that a scanner's URLs cannot exhaust the memory.
const MAX_NAMES: usize = 100_000;
/// So many files are read side by side before their names are looked up.
const FILES_AT_ONCE: usize = 512;

/// Files that are not in the kernel's cache keep a thread waiting for the disk, so there are more threads than cores.
static READERS: LazyLock<ThreadPool> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(16).build().expect("the system allows a few threads"));

pub struct Catalog {
    pub(super) scope: Scope,
    pub(super) grouping: Grouping,
    pub(super) names: Names,
    pub(super) releases: Releases,
    /// Newest first.
    files: Vec<File>,
    left_out: FxHashMap<OsString, LeftOut>,
    last_arrival: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum LeftOut {
    /// It does not meet the criteria, and never will.
    ForGood,
    /// It is unreadable, or unwanted so far. It is tried again at each look, but complained of only once.
    ForNow,
}

enum Reading {
    /// With the name of each part.
    Wanted(File, Vec<String>, Vec<Sighting>),
    Unwanted(LeftOut),
}

impl Catalog {
    /// A catalog of the scope's directories, which is empty until it is refreshed. Fails if the chosen directory is
    /// there but cannot be listed.
    pub fn watching(scope: Scope) -> Result<Self> {
        match scope.dirs.chosen() {
            Some(dir) if dir.try_exists().is_ok_and(|exists| !exists) => {
                warning!("there is no {} yet; its profiles will appear once there is", text::path(&dir));
            }
            _ => drop(scope.dirs.files()?),
        }
        Ok(Self::empty(scope, Grouping::Endpoint))
    }

    /// The named profiles, or else all, that meet the criteria. Fails if there is none.
    pub fn load(scope: &Scope, profiles: &[PathBuf], grouping: Grouping) -> Result<Self> {
        let mut catalog = Self::empty(scope.clone(), grouping);
        catalog.add(scope.candidates(profiles)?, &FxHashMap::default())?;
        anyhow::ensure!(catalog.files().next().is_some(), scope.nothing_selected(&scope.candidates(profiles)?));
        Ok(catalog)
    }

    fn empty(scope: Scope, grouping: Grouping) -> Self {
        let (names, releases) = (Names::new(grouping.others()), Releases::default());
        Self { scope, grouping, names, releases, files: Vec::new(), left_out: FxHashMap::default(), last_arrival: 0 }
    }

    pub fn places(&self) -> String {
        self.scope.dirs.candidates().iter().map(|dir| text::path(dir)).collect::<Vec<_>>().join(", ")
    }

    /// Takes in what the directories hold now.
    pub fn refresh(&mut self) {
        let dirs = self.scope.dirs.candidates();
        let paths = Vec::from_iter(dirs.iter().flat_map(|dir| dir::list(dir, &[dir::EXTENSION]).unwrap_or_default()));
        let mut unread: FxHashSet<&OsStr> = paths.iter().map(|path| path.as_os_str()).collect();
        let mut arrivals = FxHashMap::default();
        self.files.retain(|File { row, is_finished, .. }| {
            if !is_finished {
                arrivals.insert(row.source.path.clone(), row.arrived);
            }
            *is_finished && unread.remove(row.source.path.as_os_str())
        });
        self.left_out.retain(|path, why| match why {
            LeftOut::ForGood => unread.remove(&**path),
            LeftOut::ForNow => unread.contains(&**path),
        });
        let unread = paths.iter().filter(|path| unread.contains(path.as_os_str()));
        let added = self.add(unread.cloned().map(Source::found).collect(), &arrivals);
        added.expect("a file that was merely found is skipped if it cannot be read");
    }

    /// `arrivals` tells when those arrived that have been read before.
    fn add(&mut self, mut sources: Vec<Source>, arrivals: &FxHashMap<PathBuf, u64>) -> Result<()> {
        self.scope.criteria.drop_too_old(&mut sources);
        let (bar, earliest) = (output::progress("Reading", sources.len()), self.last_arrival + 1);
        for sources in sources.chunks(FILES_AT_ONCE) {
            let read = |source: &Source| self.read(source, arrivals.get(&source.path).copied(), earliest);
            for (source, reading) in
                sources.iter().zip(READERS.install(|| sources.par_iter().map(read).collect::<Vec<_>>()))
            {
                self.take(source, reading)?;
            }
            if self.names.len() > MAX_NAMES {
                self.drop_cheap_names();
            }
            bar.inc(sources.len() as u64);
        }
        self.put_in_order();
        Ok(())
    }

    fn read(&self, source: &Source, arrived: Option<u64>, earliest: u64) -> Result<Reading, read::Error> {
        let metadata = fs::metadata(&source.path).ok();
        // Opening a pipe that merely lies in the directory would block.
        if !source.required && metadata.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return Err(io::Error::other("it is no regular file").into());
        }
        let (mut summary, state) = source.summary()?;
        if !self.scope.criteria.narrow(&mut summary) {
            return Ok(Reading::Unwanted(if state == State::Finished { LeftOut::ForGood } else { LeftOut::ForNow }));
        }
        // The file's own time gives the same order of arrival when `prof serve` is started again.
        let changed = metadata.map_or(0, |it| it.ctime().saturating_mul(1000) + it.ctime_nsec() / 1_000_000);
        let arrived = arrived.unwrap_or(earliest.max(changed.try_into().unwrap_or(0)));
        let names = parts_of(&summary).iter().map(|part| self.grouping.name_of(part)).collect();
        Ok(Reading::Wanted(File::new(source.clone(), &summary, state, arrived), names, Sighting::all_in(&summary)))
    }

    fn take(&mut self, source: &Source, reading: Result<Reading, read::Error>) -> Result<()> {
        let path = source.path.as_os_str();
        if reading.is_err() && self.left_out.contains_key(path) {
            return Ok(());
        }
        match source.judge(reading)?.unwrap_or(Reading::Unwanted(LeftOut::ForNow)) {
            Reading::Unwanted(why) => drop(self.left_out.insert(path.to_owned(), why)),
            Reading::Wanted(mut file, names, sightings) => {
                file.parts.iter_mut().zip(names).for_each(|(part, name)| part.name = self.names.intern(name));
                sightings.into_iter().for_each(|sighting| self.releases.note(sighting));
                self.last_arrival = self.last_arrival.max(file.row.arrived);
                self.left_out.remove(path);
                self.files.push(file);
            }
        }
        Ok(())
    }

    fn drop_cheap_names(&mut self) {
        let new_ids = self.names.retain(&self.costliest(&Selection::default(), MAX_NAMES / 2));
        let parts = self.files.iter_mut().flat_map(|file| &mut file.parts);
        parts.for_each(|part| part.name = new_ids[part.name.index()]);
    }

    fn put_in_order(&mut self) {
        fn identity(file: &File) -> (u64, &str) {
            (file.row.started, &file.row.key)
        }
        self.files.sort_by(|a, b| identity(b).cmp(&identity(a)).then(b.is_finished.cmp(&a.is_finished)));
        for copies in self.files.chunk_by_mut(|a, b| identity(a) == identity(b)) {
            copies.iter_mut().enumerate().for_each(|(at, file)| file.is_hidden = at > 0);
        }
        if let Some(slowest) = self.scope.criteria.slowest {
            let mut shown: Vec<&mut File> = self.files.iter_mut().filter(|file| !file.is_hidden).collect();
            shown.sort_by_key(|file| Reverse(file.row.duration));
            shown.into_iter().skip(slowest.get()).for_each(|file| file.is_hidden = true);
        }
    }

    /// Newest first. A file and its copies are one.
    pub(super) fn files(&self) -> impl DoubleEndedIterator<Item = &File> {
        self.files.iter().filter(|file| !file.is_hidden)
    }

    /// Newest first.
    pub fn rows(&self) -> Vec<Arc<Row>> {
        self.files().map(|file| Arc::clone(&file.row)).collect()
    }

    /// The names whose requests took the most time in all, within the selected time.
    pub(super) fn costliest(&self, selection: &Selection, limit: usize) -> Vec<NameId> {
        let (mut costs, all) = (vec![None::<u64>; self.names.len()], vec![true; self.names.len()]);
        for (_, part, _) in self.files().flat_map(|file| file.parts(selection, &all)) {
            crate::view::add(costs[part.name.index()].get_or_insert(0), part.wall);
        }
        names::costliest(&costs, limit)
    }

    /// For each name, whether the selection takes it.
    pub(super) fn wanted_names(&self, selection: &Selection) -> Vec<bool> {
        let Some(wanted) = selection.endpoint.as_deref() else { return vec![true; self.names.len()] };
        if wanted != self.grouping.others() {
            return self.names.iter().map(|name| name == wanted).collect();
        }
        let mut is_other = vec![true; self.names.len()];
        self.costliest(selection, MAX_ENDPOINTS).into_iter().for_each(|id| is_other[id.index()] = false);
        is_other
    }
}
