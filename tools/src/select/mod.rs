//! From what the user typed to profiles: which files, and their sum.

mod criteria;
mod dirs;
mod load;
mod share;
mod why_none;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use prof_profile::{State, Summary, dir, read};

pub use criteria::{Criteria, UrlPattern, moment, without_method};
pub use dirs::Dirs;
pub use load::{GroupFilter, Source, each_recording, merge};
pub use share::FairShare;

use crate::view::{Shape, View};
use crate::{output, text};

/// The arguments of a command that shows one merged, filtered profile.
#[derive(clap::Args, Clone, Default)]
pub struct Input {
    /// A file, a directory, an id or - for stdin. Several are merged [default: the newest run]
    #[arg(value_name = "PROFILE")]
    pub profiles: Vec<PathBuf>,
    #[command(flatten)]
    pub scope: Scope,
    #[command(flatten)]
    pub shape: Shape,
}

impl Input {
    pub fn load(&self) -> Result<View> {
        View::new(merge(&self.scope.sources(&self.profiles)?)?, &self.shape)
    }
}

/// Where to look for profiles, and which of them to take.
#[derive(clap::Args, Clone, Default)]
pub struct Scope {
    #[command(flatten)]
    pub dirs: Dirs,
    #[command(flatten)]
    pub criteria: Criteria,
}

/// A profile of which only the summary has been read.
#[derive(Clone)]
pub struct Entry {
    pub source: Source,
    pub summary: Summary,
    pub state: State,
}

impl Scope {
    /// The profiles to merge: those named, or else all that meet the criteria, or else the newest run. Never empty.
    pub fn sources(&self, names: &[PathBuf]) -> Result<Vec<Source>> {
        let sources = if !self.criteria.is_empty() {
            self.all_sources(names)?
        } else if names.is_empty() {
            let entries = newest_run(self.dirs.files()?)?;
            if entries.is_empty() {
                bail!("{}", self.dirs.nothing_found());
            }
            let sources: Vec<Source> = entries.into_iter().map(|entry| entry.source).collect();
            announce("the newest run: ", &sources)?;
            sources
        } else {
            self.resolve(names)?
        };
        Ok(sources)
    }

    /// The named profiles, or else all, that meet the criteria. Never empty.
    pub fn all_sources(&self, names: &[PathBuf]) -> Result<Vec<Source>> {
        self.chosen(self.candidates(names)?)
    }

    /// The named profiles that meet the criteria. One that cannot be read is an error even if a directory led to it.
    pub fn every_source(&self, names: &[PathBuf]) -> Result<Vec<Source>> {
        let mut sources = self.resolve(names)?;
        sources.iter_mut().for_each(|source| source.required = true);
        if self.criteria.is_empty() {
            return Ok(sources);
        }
        self.chosen(sources)
    }

    fn chosen(&self, candidates: Vec<Source>) -> Result<Vec<Source>> {
        let sources = self.meeting_criteria(candidates.clone(), |entry| entry.source)?;
        if sources.is_empty() {
            bail!(self.nothing_selected(&candidates));
        }
        announce("", &sources)?;
        Ok(sources)
    }

    /// What to tell a user who has no profiles, or none that meets the criteria.
    pub fn nothing_selected(&self, candidates: &[Source]) -> String {
        match self.criteria.is_empty() || candidates.is_empty() {
            true => self.dirs.nothing_found(),
            false => format!("no profile matches {}. {}", self.criteria, why_none::explain(&self.criteria, candidates)),
        }
    }

    /// The named profiles, or else all, whether or not they meet the criteria.
    pub fn candidates(&self, names: &[PathBuf]) -> Result<Vec<Source>> {
        if names.is_empty() { self.dirs.files() } else { self.resolve(names) }
    }

    /// The summaries of the named profiles, or else of all, that meet the criteria; oldest first. Those of roll-ups
    /// come without their groups.
    pub fn entries(&self, names: &[PathBuf]) -> Result<Vec<Entry>> {
        self.meeting_criteria(self.candidates(names)?, |mut entry| {
            entry.summary.groups = Vec::new();
            entry
        })
    }

    /// What `keep` makes of each profile that meets the criteria; oldest first. One summary is in memory at a time.
    pub fn meeting_criteria<T>(&self, mut sources: Vec<Source>, mut keep: impl FnMut(Entry) -> T) -> Result<Vec<T>> {
        self.criteria.drop_too_old(&mut sources);
        let criteria = self.criteria.clone();
        let groups: GroupFilter = Arc::new(move |group| criteria.accepts(group));
        let mut kept = Vec::new();
        for source in output::progress("Selecting", sources.len()).wrap_iter(sources.into_iter()) {
            let Some(mut entry) = source.entry()? else { continue };
            if self.criteria.narrow(&mut entry.summary) {
                entry.source = entry.source.keeping(&groups);
                kept.push((entry.summary.started_ns, entry.summary.duration_ns, keep(entry)));
            }
        }
        if let Some(slowest) = self.criteria.slowest {
            kept.sort_by_key(|&(_, duration_ns, _)| Reverse(duration_ns));
            kept.truncate(slowest.get());
        }
        kept.sort_by_key(|&(started_ns, ..)| started_ns);
        Ok(kept.into_iter().map(|(.., item)| item).collect())
    }

    /// Each file once, however many names lead to it.
    fn resolve(&self, names: &[PathBuf]) -> Result<Vec<Source>> {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut sources = Vec::new();
        for name in names {
            let found = self.resolve_one(name)?;
            let real = |source: &Source| source.path.canonicalize().unwrap_or_else(|_| source.path.clone());
            sources.extend(found.into_iter().filter(|source| names.len() == 1 || seen.insert(real(source))));
        }
        Ok(sources)
    }

    fn resolve_one(&self, name: &Path) -> Result<Vec<Source>> {
        if name.is_dir() {
            let files = dirs::files_in(name)?;
            if files.is_empty() {
                bail!("there is no *.{} file in {}", dir::EXTENSION, text::path(name));
            }
            return Ok(files);
        }
        let is_bare_word = name.components().count() == 1;
        if name == Path::new("-") || !is_bare_word || name.exists() {
            return Ok(vec![Source::named(name)?]);
        }
        // An id, or the start or the end of one.
        let typed = name.to_string_lossy().to_lowercase();
        let typed = typed.trim().trim_end_matches(".prof");
        let mut files = self.dirs.files()?;
        files.retain(|source| source.id().is_some_and(|id| fits_id(id, typed)));
        match &files[..] {
            [only] => Ok(vec![Source::named(&only.path)?]),
            [] => bail!("{} is neither a file nor the id of a profile. `prof list` shows the ids.", text::path(name)),
            _ => bail!("{} fits the ids of {} profiles. Give more of the id.", text::path(name), files.len()),
        }
    }
}

/// Whether this is the id, or the start or the end of it.
pub fn fits_id(id: &str, typed: &str) -> bool {
    id.starts_with(typed) || id.ends_with(typed)
}

/// The profile that started last, and the others of its run; oldest first.
fn newest_run(sources: Vec<Source>) -> Result<Vec<Entry>> {
    // A file that still has its id for a name tells when it started without being opened.
    let (mut dated, renamed): (Vec<_>, Vec<_>) = sources.into_iter().partition(|source| source.id().is_some());
    dated.sort_by(|a, b| a.id().cmp(&b.id()));
    let mut entries = Vec::new();
    while entries.is_empty()
        && let Some(source) = dated.pop()
    {
        entries.extend(source.entry()?);
    }
    for source in renamed {
        entries.extend(source.entry()?);
    }
    let Some(newest) = entries.iter().max_by_key(|entry| entry.summary.started_ns).cloned() else { return Ok(entries) };
    let run = &newest.summary.run;
    if run.is_empty() {
        return Ok(vec![newest]);
    }
    // No profile is older than its run, whose name is usually an id too.
    let run_began = load::time_in_id(run);
    for source in dated.iter().filter(|source| source.id() >= run_began) {
        entries.extend(source.entry()?);
    }
    entries.retain(|entry| entry.summary.run == *run);
    entries.sort_by(|a, b| (a.summary.started_ns, &a.summary.id).cmp(&(b.summary.started_ns, &b.summary.id)));
    // A renamed copy may lie beside its original.
    entries.dedup_by(|a, b| a.summary.id == b.summary.id);
    Ok(entries)
}

fn announce(lead: &str, sources: &[Source]) -> Result<()> {
    let Some(Entry { source, summary, .. }) = sources[0].entry()? else { return Ok(()) };
    let age = text::age(summary.started_ns);
    match sources.len() {
        1 => note!("using {lead}{source} ({}, {age})", text::request(&summary)),
        n => note!("using {lead}{}, the first of them {source} ({age})", text::plural(n, "profile")),
    }
    Ok(())
}

impl Source {
    pub fn summary(&self) -> Result<(Summary, State), read::Error> {
        match &self.piped {
            Some(bytes) => read::from_bytes(bytes).map(|recording| (recording.summary, recording.state)),
            None => read::summary(&self.path),
        }
    }

    fn entry(&self) -> Result<Option<Entry>> {
        Ok(self.judge(self.summary())?.map(|(summary, state)| Entry { source: self.clone(), summary, state }))
    }
}
