//! The thread that does all disk work, and the bounded lock-free channel to it. No sender waits for it.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use prof_profile::dir;
use prof_recorder::Chunk;
use prof_zend::guard;

use super::destination::Destination;
use super::files::Files;
use super::quota::Place;
use super::rollups::Rollups;
use crate::log;
use crate::per_process::lock;
use crate::threads::{CpuClock, Wakeup, arrived, descriptors, spawn};

/// The channel's bound. Past it, whole profiles are dropped. Batches of running ones are held back at a quarter.
const MAX_BYTES: usize = 64 << 20;
/// The least that a message counts for.
const MIN_BYTES: usize = 4 << 10;

struct Message {
    bytes: usize,
    work: Work,
}

type Cut = Box<dyn FnOnce() -> Option<Chunk> + Send>;

enum Work {
    Chunk(Arc<Destination>, Box<Chunk>),
    /// The profile has finished, and its last chunk is cut here, which spares PHP's thread that work.
    Last(Arc<Destination>, Cut),
    /// The same for a profile that has no file, and is added to the roll-up with this period.
    RollUp(Arc<Destination>, Duration, Cut),
    WriteRollups,
    Answer(Arc<Wakeup>),
}

pub struct Collector {
    channel: Sender<Message>,
    wakeup: Wakeup,
    backlog: AtomicUsize,
    dropped: AtomicUsize,
    /// Whether a profile has been sent to a roll-up since all of those were last asked for.
    has_rollups: AtomicBool,
    /// The directory that took the last new profile, and the user who wrote it.
    working_dir: Mutex<Option<Place>>,
}

impl Collector {
    pub fn start() -> io::Result<(Arc<Self>, CpuClock)> {
        // A channel with a bound of its own would touch all its slots now, which costs more than the rest of a start.
        let (channel, messages) = crossbeam_channel::unbounded();
        let (wakeup, backlog, dropped, has_rollups, working_dir) = Default::default();
        let collector = Arc::new(Self { channel, wakeup, backlog, dropped, has_rollups, working_dir });
        let shared = Arc::clone(&collector);
        Ok((collector, spawn(c"prof-collector", move || shared.run(&messages))?))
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

    /// Says whether the chunk was taken. If not, no later one of that profile may be sent.
    pub fn send(&self, destination: &Arc<Destination>, chunk: Chunk) -> bool {
        self.enqueue(chunk.batch.bytes(), Work::Chunk(Arc::clone(destination), Box::new(chunk)))
    }

    /// For a profile that holds this many bytes until `cut` has made its last chunk.
    pub fn send_last(
        &self,
        to: &Arc<Destination>,
        bytes: usize,
        cut: impl FnOnce() -> Option<Chunk> + Send + 'static,
    ) -> bool {
        self.enqueue(bytes, Work::Last(Arc::clone(to), Box::new(cut)))
    }

    /// Like [`Self::send_last`], for a profile that only adds to the roll-up of this `period`.
    pub fn roll_up(
        &self,
        to: &Arc<Destination>,
        period: Duration,
        bytes: usize,
        cut: impl FnOnce() -> Option<Chunk> + Send + 'static,
    ) {
        self.enqueue(bytes, Work::RollUp(Arc::clone(to), period, Box::new(cut)));
        self.has_rollups.store(true, Relaxed);
    }

    fn enqueue(&self, bytes: usize, work: Work) -> bool {
        let bytes = bytes.max(MIN_BYTES);
        if self.backlog.fetch_add(bytes, Relaxed) < MAX_BYTES && self.channel.try_send(Message { bytes, work }).is_ok()
        {
            self.wakeup.call();
            return true;
        }
        self.backlog.fetch_sub(bytes, Relaxed);
        let dropped = self.dropped.fetch_add(1, Relaxed) + 1;
        if 10usize.pow(dropped.ilog10()) == dropped {
            log::from_any_thread(move || {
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
        if self.has_rollups.swap(false, Relaxed) {
            // This must not be dropped, however crowded the channel is.
            self.backlog.fetch_add(MIN_BYTES, Relaxed);
            let _ = self.channel.try_send(Message { bytes: MIN_BYTES, work: Work::WriteRollups });
        }
        if !self.wait(PATIENCE) {
            log::line(format!("the disk did not answer in {PATIENCE:?}, so a profile is unfinished: check prof.dir"));
        }
    }

    fn run(&self, messages: &Receiver<Message>) {
        descriptors::take_own_table();
        let (mut files, mut rollups) = (Files::default(), Rollups::default());
        loop {
            // Waiting in the channel itself would use a thread-local.
            for Message { bytes, work } in arrived(messages) {
                match work {
                    Work::Answer(answer) => answer.call(),
                    work => _ = guard::contain("collect", || self.handle(&mut files, &mut rollups, work)),
                }
                self.backlog.fetch_sub(bytes, Relaxed);
            }
            guard::contain("collect", || rollups.write_due(&mut files));
            self.wakeup.wait(rollups.time_left());
        }
    }

    fn handle(&self, files: &mut Files, rollups: &mut Rollups, work: Work) {
        match work {
            Work::Chunk(destination, chunk) => files.store(&destination, *chunk, false),
            Work::Last(destination, cut) => cut().into_iter().for_each(|chunk| files.store(&destination, chunk, true)),
            Work::RollUp(to, period, cut) => cut().into_iter().for_each(|chunk| rollups.add(files, &to, period, chunk)),
            Work::WriteRollups => rollups.write_all(files),
            Work::Answer(_) => {}
        }
        lock(&self.working_dir).clone_from(&files.working_place);
    }
}
