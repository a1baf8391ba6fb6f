//! `prof.rollup`: the sums of the requests that are not kept whole, which the collector holds until they are due.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use prof_profile::dir;
use prof_profile::rollup::Rollup;
use prof_recorder::Chunk;

use super::destination::Destination;
use super::files::Files;

/// Requests may choose their own directories. Past this many, the oldest roll-up is written early.
const MAX_OPEN: usize = 8;

#[derive(Default)]
pub struct Rollups {
    /// Oldest first.
    open: Vec<Open>,
}

struct Open {
    destination: Arc<Destination>,
    period: Duration,
    due: Instant,
    rollup: Rollup,
    /// The random part of its id.
    random: u32,
}

impl Rollups {
    /// `chunk` holds all of a request's profile.
    pub fn add(&mut self, files: &mut Files, to: &Destination, period: Duration, mut chunk: Chunk) {
        // A request belongs to the period in which it ended, even if the last one is not written yet.
        self.write_due(files);
        files.describe_code(to, &mut chunk, true);
        let fits = |open: &Open| open.period == period && open.destination.has_place_of(to);
        let at = self.open.iter().position(fits).unwrap_or_else(|| {
            self.open.push(Open::new(to, period, &chunk.summary.id));
            self.open.len() - 1
        });
        self.open[at].rollup.add(chunk.summary, chunk.batch).expect("a recorder's batch is valid");
        if self.open[at].rollup.is_full() {
            self.open.remove(at).write(files);
        } else if self.open.len() > MAX_OPEN {
            self.open.remove(0).write(files);
        }
    }

    /// How long it is until the next is due, if any is open.
    pub fn time_left(&self) -> Option<Duration> {
        self.open.iter().map(|open| open.due.saturating_duration_since(Instant::now())).min()
    }

    pub fn write_due(&mut self, files: &mut Files) {
        self.open.extract_if(.., |open| open.due <= Instant::now()).for_each(|open| open.write(files));
    }

    pub fn write_all(&mut self, files: &mut Files) {
        self.open.drain(..).for_each(|open| open.write(files));
    }
}

impl Open {
    /// Periods end at multiples of their length on the clock, so that those of all workers fit one chart.
    fn new(to: &Destination, period: Duration, first_id: &str) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let passed = Duration::from_nanos((now.as_nanos() % period.as_nanos()) as u64);
        let random = first_id.rsplit('-').next().and_then(|digits| u32::from_str_radix(digits, 16).ok()).unwrap_or(0);
        let (destination, due) = (Arc::new(to.for_another_file()), Instant::now() + (period - passed));
        Self { destination, period, due, rollup: Rollup::default(), random }
    }

    fn write(self, files: &mut Files) {
        let id = dir::new_id(SystemTime::now(), self.random);
        let (summary, batch) = self.rollup.finish(id, self.period.as_nanos() as u64);
        files.store(&self.destination, Chunk { summary, batch, compiled_ns: Vec::new() }, true);
    }
}
