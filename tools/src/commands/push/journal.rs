//! What has been sent, in a file of JSON lines that is only appended to, so that a kill at any moment loses nothing.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::text;

const HEADER: &str = "prof push state 1\n";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// What earlier batches sent, by [`key`]. Here, one key may list several groups.
    Sent(Vec<String>),
    /// Starts or resumes a batch. The records that follow are about that one.
    Begin(Batch),
    /// The server took the batch's next request.
    Accepted,
    /// It took them all.
    End,
    /// It took none.
    Abandon,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub keys: Vec<String>,
    pub stamp_ms: u64,
    /// How many of its requests the server has.
    pub accepted: usize,
}

pub struct Journal {
    path: PathBuf,
    file: File,
    _lock: File,
    sent: FxHashSet<String>,
    /// For each roll-up of which only a part has been sent, the positions of those groups.
    sent_groups: FxHashMap<String, FxHashSet<usize>>,
    /// Those that have begun and not ended, the latest last. No two share a profile.
    open: Vec<Batch>,
    /// Records since the file was last rewritten.
    appended: usize,
}

/// A file's path as text, in which no tab is left. For one group of a roll-up, a tab and its position follow.
pub fn key(path: &Path, group: Option<usize>) -> String {
    let path = path.as_os_str().as_bytes().escape_ascii();
    group.map_or_else(|| path.to_string(), |group| format!("{path}\t{group}"))
}

impl Journal {
    pub fn open(path: &Path) -> Result<Self> {
        Self::load(path).with_context(|| format!("cannot keep the state in {} (--state)", text::path(path)))
    }

    fn load(path: &Path) -> Result<Self> {
        path.parent().map(prof_profile::dir::create).transpose()?;
        let lock = File::options().create(true).append(true).open(beside(path, ".lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another `prof push` is using it"),
            locked => locked?,
        }
        let mut file = File::options().create(true).read(true).append(true).open(path)?;
        let content = io::read_to_string(&mut file).ok().filter(|text| text.is_empty() || text.starts_with(HEADER));
        let content = content.context("that file is something else")?;
        let mut journal = Self {
            path: path.into(),
            file,
            _lock: lock,
            sent: <_>::default(),
            sent_groups: <_>::default(),
            open: vec![],
            appended: 0,
        };
        // A kill may have cut the last line short.
        for (line, number) in content.split_inclusive('\n').zip(1..).skip(1).filter(|(line, _)| line.ends_with('\n')) {
            journal.apply(serde_json::from_str(line).ok().with_context(|| format!("line {number} is damaged"))?);
        }
        journal.rewrite()?;
        Ok(journal)
    }

    /// Whether the server has the whole file, or else this group of it.
    pub fn has_sent(&self, profile: &Path, group: Option<usize>) -> bool {
        let key = key(profile, None);
        self.sent.contains(&key) || group.zip(self.sent_groups.get(&key)).is_some_and(|(at, sent)| sent.contains(&at))
    }

    pub fn open_batches(&self) -> &[Batch] {
        &self.open
    }

    pub fn write(&mut self, record: Record) -> Result<()> {
        let written = self.file.write_all(line_of(&record).as_bytes());
        written.with_context(|| format!("cannot write {}", text::path(&self.path)))?;
        self.appended += 1;
        self.apply(record);
        Ok(())
    }

    /// Writes a record about a batch that need not be the last to have begun.
    pub fn write_about(&mut self, batch: &Batch, record: Record) -> Result<()> {
        if self.open.last().is_none_or(|last| last.keys != batch.keys) {
            self.write(Record::Begin(batch.clone()))?;
        }
        self.write(record)
    }

    /// Forgets the profiles that have gone from `dir`, so that the state stays as small as the directories.
    pub fn forget_all_but(&mut self, dir: &Path, present: &[PathBuf]) -> Result<()> {
        let (prefix, present) =
            (key(&dir.join(""), None), present.iter().map(|path| key(path, None)).collect::<FxHashSet<_>>());
        let is_in_dir = |key: &str| key.strip_prefix(&prefix).is_some_and(|name| !name.contains('/'));
        let before = self.sent.len();
        let remains =
            |key: &String| !is_in_dir(key) || key.split('\t').next().is_some_and(|path| present.contains(path));
        self.sent.retain(remains);
        self.sent_groups.retain(|key, _| remains(key));
        self.open.retain(|batch| batch.keys.iter().any(remains));
        self.appended += before - self.sent.len();
        if self.appended > self.sent.len() + self.sent_groups.len() {
            self.rewrite().with_context(|| format!("cannot write {}", text::path(&self.path)))?;
        }
        Ok(())
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Sent(keys) => self.mark_sent(keys),
            Record::Begin(batch) => {
                let keys: FxHashSet<&String> = batch.keys.iter().collect();
                self.open.retain(|other| !other.keys.iter().any(|key| keys.contains(key)));
                self.open.push(batch);
            }
            Record::Accepted => self.open.last_mut().into_iter().for_each(|batch| batch.accepted += 1),
            Record::End => {
                let keys = self.open.pop().map(|batch| batch.keys);
                self.mark_sent(keys.unwrap_or_default());
            }
            Record::Abandon => drop(self.open.pop()),
        }
    }

    fn mark_sent(&mut self, keys: Vec<String>) {
        for key in keys {
            if let Some((path, groups)) = key.split_once('\t') {
                let groups = groups.split('\t').filter_map(|group| group.parse::<usize>().ok());
                self.sent_groups.entry(path.to_owned()).or_default().extend(groups);
            } else {
                self.sent_groups.remove(&key);
                self.sent.insert(key);
            }
        }
    }

    fn rewrite(&mut self) -> io::Result<()> {
        let partly = self
            .sent_groups
            .iter()
            .map(|(path, groups)| groups.iter().fold(path.clone(), |key, at| key + "\t" + &at.to_string()));
        let sent = line_of(&Record::Sent(self.sent.iter().cloned().chain(partly).collect()));
        let open: String = self.open.iter().map(|batch| line_of(&Record::Begin(batch.clone()))).collect();
        let draft = beside(&self.path, ".new");
        let mut file = File::create(&draft)?;
        file.write_all([HEADER, &sent, &open].concat().as_bytes())?;
        file.sync_all()?;
        fs::rename(draft, &self.path)?;
        (self.file, self.appended) = (file, 0);
        Ok(())
    }
}

fn line_of(record: &Record) -> String {
    serde_json::to_string(record).expect("a record holds only strings and numbers") + "\n"
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_cut_at_any_byte_never_claims_an_unsent_profile() {
        let dir = tempfile::tempdir().unwrap();
        let (path, profile) = (dir.path().join("state"), Path::new("/p/a\n\u{e9}.prof"));
        let mut journal = Journal::open(&path).unwrap();
        for record in
            [Record::Begin(Batch { keys: vec![key(profile, None)], stamp_ms: 7, accepted: 0 }), Record::Accepted]
        {
            journal.write(record).unwrap();
        }
        journal.write(Record::End).unwrap();
        drop(journal);
        let whole = fs::read(&path).unwrap();
        for len in HEADER.len()..=whole.len() {
            fs::write(&path, &whole[..len]).unwrap();
            assert_eq!(Journal::open(&path).unwrap().has_sent(profile, None), len == whole.len(), "{len}");
        }
    }

    #[test]
    fn only_profiles_gone_from_the_listed_directory_are_forgotten() {
        let dir = tempfile::tempdir().unwrap();
        let mut journal = Journal::open(&dir.path().join("state")).unwrap();
        let paths = ["/p/gone", "/p/here", "/p/q/other", "/pq/other"].map(PathBuf::from);
        journal.write(Record::Sent(paths.iter().map(|path| key(path, None)).collect())).unwrap();
        journal.forget_all_but(Path::new("/p"), &paths[1..2]).unwrap();
        assert_eq!(paths.map(|path| journal.has_sent(&path, None)), [false, true, true, true]);
    }
}
