//! Roll-ups: the sums of the requests that one process did not keep whole in one period. See docs/file-format.md.
//!
//! A roll-up is an ordinary profile file. Its summary lists *groups*, each of which sums the requests with one
//! endpoint, mode, script and set of labels. Its batch holds one tree of stacks for all groups, and their values in
//! *lots*. A group has several lots so that a comparison can see how much its requests vary.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::batch::Sum;
pub use crate::lot::{Amount, Lot};
use crate::sums::GroupKey;
pub use crate::tally::{Tally, new_histogram};
use crate::{Batch, Profile, ProfileBuilder, Recording, State, Summary, endpoint, packed};

/// In one roll-up. Requests for further ones are summed under [`endpoint::OTHERS`].
pub const MAX_ENDPOINTS: usize = 500;
/// Past this many groups, further requests lose their labels.
const MAX_GROUPS: usize = 2_000;
/// A group's requests are dealt out to this many lots in turn.
const USUAL_LOTS: usize = 8;
/// The slowest tenth go to lots of their own, so that they can be set against the others.
const SLOW_LOTS: usize = 24;
/// With this many stacks or amounts, a roll-up takes about 10 MB.
const FULL_AT_NODES: usize = 100_000;
const FULL_AT_AMOUNTS: usize = 300_000;

/// A roll-up while requests are being added to it.
#[derive(Default)]
pub struct Rollup {
    /// Only its stacks are used.
    profile: Profile,
    /// The facts that all of a process's requests share, taken from the first.
    common: Summary,
    groups: Vec<Group>,
    positions: FxHashMap<GroupKey, usize>,
    endpoints: FxHashSet<String>,
    amounts: usize,
}

struct Group {
    summary: Summary,
    usual: Lots<USUAL_LOTS>,
    slow: Lots<SLOW_LOTS>,
}

/// At most `N` lots, each with the number of amounts that it had when equal stacks were last summed.
#[derive(Default)]
struct Lots<const N: usize> {
    lots: Vec<(Lot, usize)>,
    dealt: usize,
}

impl Rollup {
    fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Whether it should be written before its time, to bound the memory that it takes.
    pub fn is_full(&self) -> bool {
        self.profile.stacks.nodes().len() >= FULL_AT_NODES || self.amounts >= FULL_AT_AMOUNTS
    }

    /// Adds a finished request. `batch` holds all of its profile.
    pub fn add(&mut self, summary: Summary, batch: Batch) -> Result<(), &'static str> {
        let mut sum = Sum::default();
        sum.add(batch)?;
        let lots = self.profile.add_by_lot(Recording { summary, state: State::Finished, sum, lots: Vec::new() });
        let (Some(run), Ok([lot])) = (self.profile.runs.pop(), <[Lot; 1]>::try_from(lots)) else {
            return Err("a roll-up takes single requests");
        };
        let mut request = run.summary;
        if self.is_empty() {
            let Summary { host, php_version, sapi, script, pid, mode, optimized, memory_limit, .. } = request.clone();
            self.common =
                Summary { host, php_version, sapi, script, pid, mode, optimized, memory_limit, ..Summary::default() };
        }
        // Warnings are much the same for all requests, so they are stored once.
        let warnings = std::mem::take(&mut request.warnings);
        self.common.absorb(&Summary { warnings, ..Summary::default() });
        self.common.code_changed_ns = self.common.code_changed_ns.max(request.code_changed_ns);
        self.common.opcache = request.opcache.take().or(self.common.opcache.take());
        self.common.compiled_afresh |= request.compiled_afresh;
        if !request.real_script.is_empty() {
            self.common.real_script = std::mem::take(&mut request.real_script);
        }
        let position = self.group_for(&request);
        let group = &mut self.groups[position];
        let (lot, is_slow) = (Lot { run: position, ..lot }, group.is_slow(&request));
        let growth = if is_slow { group.slow.add(lot) } else { group.usual.add(lot) };
        self.amounts = self.amounts.saturating_add_signed(growth);
        group.summary.absorb(&request);
        Ok(())
    }

    fn group_for(&mut self, request: &Summary) -> usize {
        let mut key = GroupKey::of(request);
        if let Some(&position) = self.positions.get(&key) {
            return position;
        }
        if self.endpoints.len() < MAX_ENDPOINTS {
            self.endpoints.insert(key.endpoint.clone());
        } else if !self.endpoints.contains(&key.endpoint) {
            key.endpoint = endpoint::OTHERS.to_owned();
            key.labels.retain(|label| label.key != endpoint::LABEL);
        }
        if self.groups.len() >= MAX_GROUPS && !self.positions.contains_key(&key) {
            (key.labels, key.script) = (Vec::new(), self.common.script.clone());
            self.common.warn("Labels had too many different values, so some rolled-up requests have lost theirs.");
        }
        *self.positions.entry(key).or_insert_with_key(|key| {
            let GroupKey { endpoint, labels, mode, script } = key.clone();
            let script = if script == self.common.script { Vec::new() } else { script };
            let summary = Summary { endpoint, labels, mode, script, ..Summary::default() };
            self.groups.push(Group { summary, usual: Lots::default(), slow: Lots::default() });
            self.groups.len() - 1
        })
    }

    /// What goes into the file. `id` should be made from the present time, so that it sorts after every request in
    /// the roll-up.
    pub fn finish(self, id: String, period_ns: u64) -> (Summary, Batch) {
        let mut recorder = ProfileBuilder::default();
        recorder.stacks = self.profile.stacks;
        let tables = recorder.take_batch();
        let mut summary = Summary { run: id.clone(), id, finished: true, rollup_ns: period_ns, ..self.common };
        let mut lots = Vec::new();
        for group in self.groups {
            summary.groups.push(group.summary);
            lots.extend(group.usual.lots.into_iter().chain(group.slow.lots).map(|(lot, _)| lot));
        }
        summary.sum_up_groups();
        (summary, packed::pack(tables, lots.into_iter()))
    }
}

impl Group {
    /// Whether less than a tenth of the group's requests so far took as long. The first few have lots of their own
    /// anyway, as each of them may be the slowest.
    fn is_slow(&self, request: &Summary) -> bool {
        let Some(tally) = self.summary.tally.as_ref().filter(|tally| tally.requests >= 10) else { return true };
        let as_slow = tally.durations().filter(|&(duration_ns, _)| duration_ns >= request.duration_ns);
        as_slow.map(|(_, count)| count).sum::<u64>() * 10 < tally.requests
    }
}

impl<const N: usize> Lots<N> {
    /// Returns by how much the number of stored amounts has changed.
    fn add(&mut self, request: Lot) -> isize {
        let (turn, added) = (self.dealt % N, request.amounts.len() as isize);
        self.dealt += 1;
        let Some((lot, summed_len)) = self.lots.get_mut(turn) else {
            self.lots.push((request, added as usize));
            return added;
        };
        let len_before = lot.amounts.len() as isize;
        lot.requests += request.requests;
        lot.duration_ns = lot.duration_ns.saturating_add(request.duration_ns);
        lot.cpu_ns = lot.cpu_ns.saturating_add(request.cpu_ns);
        lot.amounts.extend(request.amounts);
        if lot.amounts.len() > 2 * *summed_len + 64 {
            sum_equal_stacks(&mut lot.amounts);
            *summed_len = lot.amounts.len();
        }
        lot.amounts.len() as isize - len_before
    }
}

fn sum_equal_stacks(amounts: &mut Vec<Amount>) {
    amounts.sort_unstable_by_key(|amount| (amount.node, amount.metric));
    amounts.dedup_by(|later, kept| {
        let is_same = (later.node, later.metric) == (kept.node, kept.metric);
        if is_same {
            kept.value = kept.value.saturating_add(later.value);
        }
        is_same
    });
}
