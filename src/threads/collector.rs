//! The thread that does all disk work, and the bounded lock-free channel to it. No sender waits for it.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use prof_profile::{Batch, Stamp, Summary, Writer, dir};
use prof_zend::guard;

use super::descriptors::{self, ClosedInChildren};
use super::{CpuClock, Wakeup, lock, quota};
use crate::log;
use crate::session::Session;

/// The channel's bound. Past it, whole profiles are dropped. Batches of running ones are held back at a quarter.
const MAX_BYTES: usize = 64 << 20;
/// The least that a message counts for.
const MIN_BYTES: usize = 4 << 10;

struct Message {
    bytes: usize,
    work: Work,
}

enum Work {
    Batch(Arc<Session>, Box<(Summary, Batch)>),
    /// The session has finished, and its last batch is cut here, which spares PHP's thread that work.
    Last(Arc<Session>),
    Answer(Arc<Wakeup>),
}

pub struct Collector {
    channel: Sender<Message>,
    wakeup: Wakeup,
    backlog: AtomicUsize,
    dropped: AtomicUsize,
    /// The directory that took the last new profile, and the user who wrote it.
    working_dir: Mutex<Option<(PathBuf, u32)>>,
}

impl Collector {
    pub fn start() -> io::Result<(Arc<Self>, CpuClock)> {
        // A channel with a bound of its own would touch all its slots now, which costs more than the rest of a start.
        let (channel, messages) = crossbeam_channel::unbounded();
        let (wakeup, backlog, dropped, working_dir) = Default::default();
        let collector = Arc::new(Self { channel, wakeup, backlog, dropped, working_dir });
        let shared = Arc::clone(&collector);
        Ok((collector, super::spawn(c"prof-collector", move || shared.run(&messages))?))
    }

    /// Whether a running profile should send a batch now, rather than go on adding to it.
    pub fn has_room(&self) -> bool {
        self.backlog.load(Relaxed) < MAX_BYTES / 4
    }

    /// Whether the last new profile went to this directory without trouble.
    pub fn trusts(&self, dir: &Path) -> bool {
        lock(&self.working_dir).as_ref().is_some_and(|(known, user)| known == dir && *user == dir::current_user())
    }

    /// For a directory that is too slow to wait for, until the next new profile shows better.
    pub fn trust(&self, dir: &Path) {
        *lock(&self.working_dir) = Some((dir.to_owned(), dir::current_user()));
    }

    /// Says whether the batch was taken. If not, no later one of that session may be sent.
    pub fn send_batch(&self, session: &Arc<Session>, summary: Summary, batch: Batch) -> bool {
        self.send(batch.bytes(), Work::Batch(Arc::clone(session), Box::new((summary, batch))))
    }

    pub fn send_last(&self, session: &Arc<Session>, bytes: usize) -> bool {
        self.send(bytes, Work::Last(Arc::clone(session)))
    }

    fn send(&self, bytes: usize, work: Work) -> bool {
        let bytes = bytes.max(MIN_BYTES);
        if self.backlog.fetch_add(bytes, Relaxed) < MAX_BYTES && self.channel.try_send(Message { bytes, work }).is_ok()
        {
            self.wakeup.call();
            return true;
        }
        self.backlog.fetch_sub(bytes, Relaxed);
        let dropped = self.dropped.fetch_add(1, Relaxed) + 1;
        if 10usize.pow(dropped.ilog10()) == dropped {
            super::report(move || {
                format!("the disk does not keep up, so profiles are dropped ({dropped} so far): check prof.dir")
            });
        }
        false
    }

    /// Waits until all that was sent is written, and says whether that happened in time.
    pub fn wait(&self, patience: Duration) -> bool {
        let answer = Arc::<Wakeup>::default();
        let message = Message { bytes: 0, work: Work::Answer(Arc::clone(&answer)) };
        self.backlog.load(Relaxed) == 0
            || self.channel.try_send(message).is_ok() && {
                self.wakeup.call();
                answer.wait_at_most(patience)
            }
    }

    /// For a process that is about to end, or to lose its right to the directory.
    pub fn drain(&self) {
        const PATIENCE: Duration = Duration::from_secs(5);
        if !self.wait(PATIENCE) {
            log::line(format!("the disk did not answer in {PATIENCE:?}, so a profile is unfinished: check prof.dir"));
        }
    }

    fn run(&self, messages: &Receiver<Message>) {
        descriptors::take_own_table();
        let mut open: Vec<Open> = Vec::new();
        loop {
            // Waiting in the channel itself would use a thread-local.
            for Message { bytes, work } in messages.try_iter() {
                match work {
                    Work::Answer(answer) => answer.call(),
                    work => _ = guard::contain("collect", || self.handle(&mut open, work)),
                }
                open.retain(|(owner, _)| owner.strong_count() > 0);
                self.backlog.fetch_sub(bytes, Relaxed);
            }
            self.wakeup.wait(None);
        }
    }

    fn handle(&self, open: &mut Vec<Open>, work: Work) {
        match work {
            Work::Batch(session, chunk) => self.store(open, &session, chunk.0, chunk.1),
            Work::Last(session) => {
                if let Some((summary, batch)) = session.take_last_batch() {
                    self.store(open, &session, summary, batch);
                }
                open.retain(|(owner, _)| owner.as_ptr() != Arc::as_ptr(&session));
            }
            Work::Answer(_) => {}
        }
    }

    fn store(&self, open: &mut Vec<Open>, session: &Arc<Session>, summary: Summary, mut batch: Batch) {
        for file in batch.files.iter_mut().filter(|file| file.path.starts_with(b"/")) {
            let stamp = std::fs::metadata(OsStr::from_bytes(&file.path)).ok().and_then(|metadata| Stamp::of(&metadata));
            file.stamp = stamp.filter(|stamp| stamp.modified_ns <= session.target.began_ns);
        }
        let known = open.iter().position(|(owner, _)| owner.as_ptr() == Arc::as_ptr(session));
        let (dir, written) = match known.map(|at| open.swap_remove(at).1) {
            Some(None) => return open.push((Arc::downgrade(session), None)),
            Some(Some(file)) => (file.dir.clone(), file.append(session, &summary, &batch).map(Some)),
            None => {
                let dir = super::dir_for(&session.settings);
                (dir.clone(), self.create(dir, session, &summary, &batch))
            }
        };
        let file = written.unwrap_or_else(|cause| {
            let remedy = "Set prof.dir to a directory that this user can write to and that has room";
            super::report(move || format!("cannot write a profile to {}: {cause}. {remedy}", dir.display()));
            None
        });
        let _ = session.path.set(file.as_ref().map(|file| file.writer.path().to_owned()));
        open.push((Arc::downgrade(session), file));
    }

    fn create(&self, dir: PathBuf, session: &Session, summary: &Summary, batch: &Batch) -> io::Result<Option<File>> {
        let limit = session.settings.max_disk;
        let created = dir::prepare(&dir, session.settings.dir.is_none()).and_then(|()| {
            let has_room = quota::admits(&dir, limit);
            let writer = (has_room || session.is_promised()).then(|| Writer::create(&dir, summary, batch));
            Ok((has_room, writer.transpose()?))
        });
        *lock(&self.working_dir) = matches!(created, Ok((true, _))).then(|| (dir.clone(), dir::current_user()));
        Ok(created?.1.map(|writer| {
            quota::charge(&dir, limit, 0, writer.size());
            File { _registration: ClosedInChildren::new(&writer), writer, dir }
        }))
    }
}

/// The file of a session that has sent a batch; `None` once it has failed.
type Open = (Weak<Session>, Option<File>);

struct File {
    _registration: ClosedInChildren,
    writer: Writer,
    dir: PathBuf,
}

impl File {
    fn append(mut self, session: &Session, summary: &Summary, batch: &Batch) -> io::Result<Self> {
        let size_before = self.writer.size();
        self.writer.append(summary, batch, || dir::prepare(&self.dir, session.settings.dir.is_none()))?;
        quota::charge(&self.dir, session.settings.max_disk, size_before, self.writer.size());
        // Appending may replace the descriptor.
        Ok(Self { _registration: ClosedInChildren::new(&self.writer), ..self })
    }
}
