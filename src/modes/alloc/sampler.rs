//! Samples allocations by bytes, and follows each sampled block until it is freed.
//!
//! Sample points fall on the allocated bytes as a Poisson process. A block of `size` bytes is hit with the chance
//! `1 - exp(-size / interval)`, and then stands for `size` divided by that chance, which has no bias. A block that
//! grows is allocated anew only by its growth.

use std::hash::Hasher;
use std::sync::Arc;

use prof_profile::{Metric, NodeId};
use prof_recorder::make_room;
use prof_vm::Stack;
use prof_zend::{current_stack, guard, heap, request, top_frame};
use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;

use super::filter::Filter;
use super::holdings::Holdings;
use crate::session::{self, RunningProfile};
use crate::snapshot::Origins;

/// With `auto`, the mean interval in bytes until there have been this many hits, and the one from then on.
const EARLY: [(u64, f64); 2] = [(1024, 2048.0), (2048, 8192.0)];
const LATE: f64 = 16384.0;
/// A process that is profiled all the time has an interval that is longer by its budget's factor, up to this.
const LONGEST: f64 = 65536.0;
/// With `auto`, a stack that has been hit `n` times this often records only one hit in `n + 1`. So a stack that churns
/// gigabytes costs little, and the others lose no precision. Hits are counted by stack once there are this many in all.
const THIN_AFTER: u32 = 4096;
const MAX_THINNING: u32 = 64;
/// When a block of this size moves, the memory that it leaves may go back to the system.
const MAY_BE_UNMAPPED: usize = 256 << 10;
/// Deeper stacks are thinned together if they end alike.
const SITE_DEPTH: usize = 256;

/// The stacks that have a share in a sampled block, with the bytes that each stands for.
type Shares = SmallVec<[(NodeId, u64); 1]>;

prof_zend::per_thread!(fn with_slot, in_leaf: Option<Sampler> = None);

struct Sampler {
    /// Bytes until the next sample point.
    countdown: isize,
    filter: Box<Filter>,
    blocks: FxHashMap<usize, Shares>,
    /// How often each stack has been hit, by its fingerprint.
    sites: FxHashMap<u64, u32>,
    /// The last such block. Until the engine has its new address, a context rule could follow the old one.
    moved_block: usize,
    interval: f64,
    /// With `auto`, the number of hits.
    auto: Option<u64>,
    thrift: f64,
    random: fastrand::Rng,
    profile: Arc<RunningProfile>,
}

struct Hooks;

impl heap::Hooks for Hooks {
    #[inline(always)]
    fn allocated(block: usize, size: usize) {
        // SAFETY: it only counts down.
        if unsafe { in_leaf(|sampler| sampler.as_mut().is_some_and(|sampler| sampler.is_hit(size))) } == Some(true) {
            guard::out_of_line((block, size), |(block, size)| {
                with_slot(|sampler| sampler.as_mut()?.sample(block, size as f64));
            });
        }
    }

    #[inline(always)]
    fn resized(old: usize, new: usize, size: usize, growth: isize) {
        if (old != new || growth < 0) && Self::is_watched(old) {
            let kept = size as f64 / (size + growth.min(0).unsigned_abs()) as f64;
            with_slot(|sampler| sampler.as_mut()?.relocate(old, new, kept));
        }
        if old != new && size >= MAY_BE_UNMAPPED {
            with_slot(|sampler| sampler.as_mut().map(|sampler| sampler.moved_block = new));
        }
        Self::allocated(new, growth.max(0) as usize);
    }

    #[inline(always)]
    fn is_watched(block: usize) -> bool {
        // SAFETY: it only reads the filter.
        unsafe { in_leaf(|sampler| sampler.as_ref().is_some_and(|it| it.filter.may_have(block))) == Some(true) }
    }

    fn freed(block: usize) {
        with_slot(|sampler| sampler.as_mut()?.relocate(block, 0, 0.0));
    }
}

/// Only if `heap::can_hook`. The interval is `None` for `auto`.
pub fn start(profile: &Arc<RunningProfile>, chosen: Option<u64>, thrift: f64) {
    let mut sampler = Sampler {
        countdown: 0,
        filter: Box::default(),
        blocks: FxHashMap::default(),
        sites: FxHashMap::default(),
        moved_block: 0,
        interval: chosen.map_or(auto_interval(0, thrift), |interval| interval as f64),
        auto: chosen.is_none().then_some(0),
        thrift,
        random: session::random(),
        profile: Arc::clone(profile),
    };
    sampler.restart();
    profile.state().into_iter().for_each(|mut state| state.recorder.summary.alloc_interval = sampler.interval as u64);
    with_slot(|slot| *slot = Some(sampler));
    heap::install::<Hooks>();
}

/// Of two profiles that run at once, only the first has the hooks.
pub fn stop(profile: &Arc<RunningProfile>) {
    if with_slot(|slot| slot.as_ref().is_some_and(|it| !Arc::ptr_eq(&it.profile, profile))) != Some(true) {
        heap::uninstall();
        with_slot(Option::take);
    }
}

/// A block that several stacks have grown counts for the one that has most of it.
pub fn origins(profile: &Arc<RunningProfile>) -> Option<Origins> {
    with_slot(|slot| {
        let sampler = slot.as_ref().filter(|sampler| Arc::ptr_eq(&sampler.profile, profile))?;
        let blocks = sampler.blocks.iter().filter_map(|(&address, shares)| {
            Some((address, shares.iter().max_by_key(|share| share.1)?.0, shares.iter().map(|share| share.1).sum()))
        });
        Some(Origins::new(&profile.state()?.recorder.profile.stacks, blocks))
    })?
}

/// A forked child must not free, or lock, what it shares with its parent.
pub fn abandon() {
    heap::uninstall();
    with_slot(|slot| std::mem::forget(slot.take()));
}

fn auto_interval(hits: u64, thrift: f64) -> f64 {
    (EARLY.iter().find(|(until, _)| hits < *until).map_or(LATE, |&(_, interval)| interval) * thrift).min(LONGEST)
}

/// A hash of what the innermost frames are running.
fn fingerprint() -> u64 {
    let mut hash = FxHasher::default();
    for (frame, function) in current_stack().take(SITE_DEPTH) {
        hash.write_usize(if function.is_builtin() == Some(true) { function.address() } else { frame.opline() });
    }
    hash.finish()
}

impl Sampler {
    #[inline(always)]
    fn is_hit(&mut self, bytes: usize) -> bool {
        self.countdown = self.countdown.wrapping_sub_unsigned(bytes);
        self.countdown < 0
    }

    fn restart(&mut self) {
        self.countdown =
            if self.interval <= 1.0 { 0 } else { (-(1.0 - self.random.f64()).ln() * self.interval) as isize };
    }

    #[cold]
    fn sample(&mut self, block: usize, bytes: f64) -> Option<()> {
        let interval = self.interval;
        if let Some(hits) = &mut self.auto {
            *hits += 1;
            self.interval = auto_interval(*hits, self.thrift);
        }
        self.restart();
        let thinning = self.thinning(bytes);
        if thinning > 1 && self.random.u32(..thinning) != 0 {
            return None;
        }
        let hit_chance = if interval <= 1.0 { 1.0 } else { -(-bytes / interval).exp_m1() };
        let count = f64::from(thinning) / hit_chance;
        let (weight, count) = ((bytes * count).round() as u64, (count + self.random.f64()) as u64);

        let node = self.profile.with_data(|recorder, holdings: &mut Holdings| {
            holdings.is_frozen |= request::is_in_shutdown();
            let reader = (block == self.moved_block).then(|| self.profile.checked_reader()).flatten();
            let node = match &reader {
                Some(reader) => recorder.node_of(|| Stack::at(reader, top_frame()), request::is_in_shutdown()),
                None => recorder.node_of(current_stack, request::is_in_shutdown()),
            };
            recorder.summary.alloc_interval = self.interval as u64;
            recorder.profile.add(Metric::Alloc, node, weight);
            recorder.profile.add(Metric::Allocs, node, count);
            holdings.add(&mut recorder.profile, node, weight);
            node
        })?;

        let shares = self.shares_of(block);
        match shares.iter_mut().rev().take(8).find(|(owner, _)| *owner == node) {
            Some((_, share)) => *share += weight,
            None => shares.push((node, weight)),
        }
        Some(())
    }

    /// One in how many hits of the running stack is recorded. Large blocks are few, and always are.
    fn thinning(&mut self, bytes: f64) -> u32 {
        if self.auto.is_none_or(|hits| hits < THIN_AFTER.into()) {
            return 1;
        }
        let hits = make_room(&mut self.sites).entry(fingerprint()).or_default();
        *hits = hits.saturating_add(1);
        (1 + *hits / THIN_AFTER).min(MAX_THINNING).min((LATE * f64::from(MAX_THINNING) / bytes) as u32).max(1)
    }

    fn shares_of(&mut self, block: usize) -> &mut Shares {
        self.blocks.entry(block).or_insert_with(|| {
            self.filter.insert(block);
            Shares::new()
        })
    }

    /// Moves a block, of which the part `kept` remains; nothing if it is freed.
    #[inline(never)]
    fn relocate(&mut self, old: usize, new: usize, kept: f64) -> Option<()> {
        let mut shares = self.blocks.remove(&old)?;
        self.filter.remove(old);
        if kept < 1.0 {
            self.profile.with_data(|recorder, holdings: &mut Holdings| {
                holdings.is_frozen |= request::is_in_shutdown();
                for (node, share) in &mut shares {
                    let rest = (*share as f64 * kept) as u64;
                    holdings.remove(&mut recorder.profile, *node, std::mem::replace(share, rest) - rest);
                }
            })?;
        }
        if new != 0 {
            *self.shares_of(new) = shares;
        }
        Some(())
    }
}
