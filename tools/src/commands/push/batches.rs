//! Which profiles are merged into one request, and merging them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use prof_profile::{Groups, Profile, Recording, Summary, Timeline, read};
use rustc_hash::FxHashMap;

use super::journal::{self, Journal};
use super::series::{Naming, Series};
use crate::select::{Criteria, Source};
use crate::view::View;

/// Profiles with the same labels that ended in the same stretch of this length are merged.
pub const WINDOW: Duration = Duration::from_secs(10);

/// A whole profile, or the group at this position of a roll-up.
struct Piece {
    path: Rc<Path>,
    group: Option<usize>,
}

/// What the pieces of a batch share besides their labels.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bond {
    /// One of the journal's open batches, whose requests can be made again only from the same pieces.
    Interrupted(usize),
    Window(u64),
}

#[derive(Default)]
struct Pieces {
    pieces: Vec<Piece>,
    ended_ms: u64,
}

/// The sum of those pieces of a batch that could be read. The others have had a warning.
pub struct Merged {
    pub series: Series,
    pub view: View,
    pub keys: Vec<String>,
    pub ended_ms: u64,
}

/// The batches to send, oldest first.
pub struct Batches {
    batches: BTreeMap<(Bond, Series), Pieces>,
    /// The position of the open batch that each piece is in, by its key.
    interrupted: FxHashMap<String, usize>,
}

impl Batches {
    pub fn new(journal: &Journal) -> Self {
        let open = journal.open_batches().iter().enumerate();
        let interrupted = open.flat_map(|(at, batch)| batch.keys.iter().map(move |key| (key.clone(), at))).collect();
        Self { batches: BTreeMap::new(), interrupted }
    }

    /// Adds what is selected of a file and not yet sent. Returns the positions of a roll-up's selected groups.
    pub fn add(
        &mut self,
        path: &Path,
        file: &Summary,
        criteria: &Criteria,
        naming: &Naming,
        journal: &Journal,
    ) -> Vec<usize> {
        let ended_ns =
            if file.is_rolled_up() { file.last_start_ns() } else { file.started_ns.saturating_add(file.duration_ns) };
        let (path, ended_ms) = (Rc::<Path>::from(path), ended_ns / 1_000_000);
        let mut add = |group: Option<usize>, summary: &Summary| {
            let window = Bond::Window(ended_ms / WINDOW.as_millis() as u64);
            let bond = self.interrupted.get(&journal::key(&path, group)).map_or(window, |&at| Bond::Interrupted(at));
            let batch = self.batches.entry((bond, naming.series_of(file, summary))).or_default();
            batch.pieces.push(Piece { path: Rc::clone(&path), group });
            batch.ended_ms = batch.ended_ms.max(ended_ms);
        };
        if !file.is_rolled_up() {
            add(None, file);
        }
        let selected = Vec::from_iter((0..file.groups.len()).filter(|&at| criteria.accepts(&file.groups[at])));
        for &at in selected.iter().filter(|&&at| !journal.has_sent(&path, Some(at))) {
            add(Some(at), &file.groups[at]);
        }
        selected
    }

    /// Reads the files of each batch in turn.
    pub fn merged(self) -> impl Iterator<Item = Merged> {
        // A roll-up has a piece in many batches of one window, and is read once for all of them.
        let (mut rollups, mut window) = (FxHashMap::<PathBuf, Option<Groups>>::default(), None);
        self.batches.into_iter().map(move |((bond, series), Pieces { pieces, ended_ms })| {
            if window.replace(bond) != Some(bond) {
                rollups.clear();
            }
            let (mut profile, mut keys) = (Profile::default(), Vec::new());
            for Piece { path, group } in pieces {
                let recording = match group {
                    None => open(&path),
                    Some(at) => {
                        let groups = rollups.entry(path.to_path_buf()).or_insert_with(|| open(&path).map(Groups::from));
                        groups.as_ref().and_then(|groups| groups.get(at))
                    }
                };
                let Some(recording) = recording else { continue };
                profile.add(recording);
                profile.runs.last_mut().into_iter().for_each(|run| run.timeline = Timeline::default());
                keys.push(journal::key(&path, group));
            }
            Merged { series, view: profile.into(), keys, ended_ms }
        })
    }
}

fn open(path: &Path) -> Option<Recording> {
    Source::found(path.to_owned()).judge(read::open(path)).ok().flatten()
}
