//! Writes the profiles on a thread of its own, so that a slow disk delays no sample.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::{fs, io};

use anyhow::{Context, Result};
use prof_profile::{Stamp, Writer, dir};
use prof_recorder::{Chunk, make_room};
use rustc_hash::FxHashMap;

use crate::process::Process;
use crate::select::Source;
use crate::text;

/// A source file is looked at again for a request that began this many nanoseconds later.
const STAMP_LASTS: u64 = 2_000_000_000;

pub struct Store {
    sender: SyncSender<Chunk>,
    thread: JoinHandle<Result<Vec<Source>>>,
}

impl Store {
    pub fn start(dir: PathBuf) -> Result<Self> {
        let (sender, chunks) = sync_channel(1024);
        let write = move || {
            let remedy = "Set PROF_DIR to a directory that you can write to and that has room";
            write_all(&dir, chunks).with_context(|| format!("cannot write a profile to {}. {remedy}", text::path(&dir)))
        };
        Ok(Self { sender, thread: std::thread::Builder::new().spawn(write)? })
    }

    pub fn send(&self, chunk: Chunk) {
        let _ = self.sender.send(chunk);
    }

    /// Whether writing has failed, or has reached its limit.
    pub fn has_stopped(&self) -> bool {
        self.thread.is_finished()
    }

    /// The profiles, oldest first.
    pub fn finish(self) -> Result<Vec<Source>> {
        drop(self.sender);
        self.thread.join().expect("writing does not panic")
    }
}

fn write_all(dir: &Path, chunks: Receiver<Chunk>) -> io::Result<Vec<Source>> {
    // Root can read every user's processes, and a shared directory must not pass on what it saw there.
    let mode = if dir::current_user() == 0 { 0o700 } else { 0o777 };
    let (mut open, mut paths, mut space) = (FxHashMap::<String, Writer>::default(), Vec::new(), 0);
    let mut stamps = FxHashMap::<Vec<u8>, (Option<Stamp>, u64)>::default();
    for Chunk { summary, mut batch, .. } in chunks {
        for file in batch.files.iter_mut().filter(|file| file.path.starts_with(b"/")) {
            let known = stamps.get(&file.path).filter(|(_, at_ns)| summary.started_ns < at_ns + STAMP_LASTS);
            let stamp = known.map(|(stamp, _)| *stamp).unwrap_or_else(|| {
                let path = Path::new(OsStr::from_bytes(&file.path));
                let theirs = Process::new(summary.pid as i32).file("root").join(OsStr::from_bytes(&file.path[1..]));
                let stamp = fs::metadata(theirs).or_else(|_| fs::metadata(path)).ok().and_then(|it| Stamp::of(&it));
                make_room(&mut stamps).insert(file.path.clone(), (stamp, summary.started_ns));
                stamp
            });
            file.stamp = stamp.filter(|stamp| stamp.modified_ns <= summary.started_ns);
        }
        let writer = match open.remove(&summary.id) {
            Some(mut writer) => {
                space -= dir::space(writer.size());
                writer.append(&summary, &batch, || dir::create(dir)).map(|()| writer)?
            }
            None => {
                Writer::create_within(dir, mode, &summary, &batch).inspect(|it| paths.push(it.path().to_owned()))?
            }
        };
        space += dir::space(writer.size());
        open.extend((!summary.finished).then_some((summary.id, writer)));
        if space >= dir::PAUSE_AT {
            warning!("sampling from outside has stopped, as its profiles take {}", text::bytes(space));
            break;
        }
    }
    paths.sort_unstable();
    Ok(paths.into_iter().map(Source::found).collect())
}
