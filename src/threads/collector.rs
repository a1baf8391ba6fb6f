//! The thread that does all disk work, and the bounded lock-free channel to it. No sender ever waits for it.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use prof_profile::{Batch, Stamp, Summary, Writer};

use super::fork::ClosedInChildren;
use super::quota;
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
    Answer(Sender<()>),
}

pub struct Collector {
    channel: Sender<Message>,
    backlog: Arc<AtomicUsize>,
    dropped: AtomicUsize,
}

impl Collector {
    pub fn start() -> io::Result<Self> {
        // A channel with a bound of its own would touch all its slots now, which costs more than the rest of a start.
        let (channel, messages) = crossbeam_channel::unbounded();
        let backlog = Arc::<AtomicUsize>::default();
        let shared = Arc::clone(&backlog);
        super::spawn("prof-collector", move || run(&messages, &shared))?;
        Ok(Self { channel, backlog, dropped: AtomicUsize::new(0) })
    }

    /// Whether a running profile should send a batch now, rather than go on adding to it.
    pub fn has_room(&self) -> bool {
        self.backlog.load(Relaxed) < MAX_BYTES / 4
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
            return true;
        }
        self.backlog.fetch_sub(bytes, Relaxed);
        let dropped = self.dropped.fetch_add(1, Relaxed) + 1;
        if 10usize.pow(dropped.ilog10()) == dropped {
            super::report(format!(
                "the disk does not keep up, so profiles are dropped ({dropped} so far): check prof.dir"
            ));
        }
        false
    }

    /// Waits, for a bounded time, until all that was sent is written. For a process that is about to exit.
    pub fn drain(&self) {
        const PATIENCE: Duration = Duration::from_secs(5);
        if self.backlog.load(Relaxed) == 0 {
            return;
        }
        let (answer, answered) = crossbeam_channel::bounded(1);
        let is_sent = self.channel.try_send(Message { bytes: 0, work: Work::Answer(answer) }).is_ok();
        if !is_sent || answered.recv_timeout(PATIENCE).is_err() {
            log::line(format!("the disk did not answer in {PATIENCE:?}, so a profile is unfinished: check prof.dir"));
        }
    }
}

/// The file of a session that has sent a batch; `None` once it has failed.
type Open = (Weak<Session>, Option<File>);

struct File {
    registration: ClosedInChildren,
    writer: Writer,
}

fn run(messages: &Receiver<Message>, backlog: &AtomicUsize) {
    let mut open: Vec<Open> = Vec::new();
    for Message { bytes, work } in messages {
        let _ = catch_unwind(AssertUnwindSafe(|| match work {
            Work::Batch(session, chunk) => store(&mut open, &session, chunk.0, chunk.1),
            Work::Last(session) => {
                if let Some((summary, batch)) = session.take_last_batch() {
                    store(&mut open, &session, summary, batch);
                }
                open.retain(|(owner, _)| owner.as_ptr() != Arc::as_ptr(&session));
            }
            Work::Answer(answer) => _ = answer.send(()),
        }));
        open.retain(|(owner, _)| owner.strong_count() > 0);
        backlog.fetch_sub(bytes, Relaxed);
    }
}

fn store(open: &mut Vec<Open>, session: &Arc<Session>, summary: Summary, mut batch: Batch) {
    for file in batch.files.iter_mut().filter(|file| file.path.starts_with(b"/")) {
        let stamp = std::fs::metadata(OsStr::from_bytes(&file.path)).ok().and_then(|metadata| Stamp::of(&metadata));
        file.stamp = stamp.filter(|stamp| stamp.modified_ns <= session.target.began_ns);
    }
    let known = open.iter().position(|(owner, _)| owner.as_ptr() == Arc::as_ptr(session));
    let file = match known.map(|at| open.swap_remove(at).1) {
        Some(None) => None,
        earlier => {
            let dir = super::dir_for(&session.settings);
            let explain = |cause| {
                let remedy = "Set prof.dir to a directory that this user can write to and that has room";
                super::report(format!("cannot write a profile to {}: {cause}. {remedy}", dir.display()));
            };
            write(earlier.flatten(), session, &dir, &summary, &batch).map_err(explain).ok().flatten()
        }
    };
    open.push((Arc::downgrade(session), file));
}

fn write(
    earlier: Option<File>,
    session: &Session,
    dir: &std::path::Path,
    summary: &Summary,
    batch: &Batch,
) -> io::Result<Option<File>> {
    let limit = session.settings.max_disk;
    let (writer, size_before) = match earlier {
        Some(File { registration, mut writer }) => {
            // Appending may replace the descriptor.
            drop(registration);
            let size_before = writer.size();
            writer.append(summary, batch)?;
            (writer, size_before)
        }
        None => {
            prof_profile::dir::prepare(dir, session.settings.dir.is_none())?;
            if !quota::admits(dir, limit) {
                return Ok(None);
            }
            (Writer::create(dir, summary, batch)?, 0)
        }
    };
    let file = File { registration: ClosedInChildren::new(&writer), writer };
    quota::charge(dir, limit, size_before, file.writer.size());
    Ok(Some(file))
}
