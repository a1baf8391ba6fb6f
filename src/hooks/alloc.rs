//! `alloc` mode: samples allocations by bytes, and follows each sampled block until it is freed.
//!
//! Sample points fall on the allocated bytes as a Poisson process. A block of `size` bytes is hit with the chance
//! `1 - exp(-size / interval)`, and then stands for `size` divided by that chance, which has no bias. A block that
//! grows is allocated anew only by its growth.

use std::sync::Arc;

use prof_profile::{Metric, NodeId};
use prof_zend::{Stack, guard, heap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Source;
use crate::record::{MarkerState, make_room};
use crate::session::{Session, State};

/// With `auto`, the mean interval in bytes for this many samples, and the one from then on.
const AUTO: (f64, u64, f64) = (2048.0, 1024, 8192.0);
/// With `auto`, a stack that has been hit `n` times this often records only one hit in `n + 1`. So a stack that churns
/// gigabytes costs little, and the others lose no precision.
const THIN_AFTER: u32 = 8192;
const MAX_THINNING: u32 = 128;
const FILTER_LEN: usize = 1 << 16;
/// Deeper stacks are thinned together if they end alike, and are named anew for each sample.
const SITE_DEPTH: usize = 256;

/// The stacks that have a share in a sampled block, with the bytes that each stands for.
type Shares = SmallVec<[(NodeId, u64); 1]>;

/// A stack of PHP's frames that has been hit.
#[derive(Default)]
struct Site {
    hits: u32,
    /// Its node the last time, which holds for as long as the markers and the phase of the request do.
    known: Option<(MarkerState, bool, NodeId)>,
}

prof_zend::per_request!(fn with_slot, in_leaf: Option<Sampler> = None);

struct Sampler {
    /// Bytes until the next sample point.
    countdown: isize,
    /// How many sampled blocks have each hash. Most frees need look no further. A count that reaches 255 stays there.
    filter: Box<[u8; FILTER_LEN]>,
    blocks: FxHashMap<usize, Shares>,
    /// By their fingerprints.
    sites: FxHashMap<u64, Site>,
    interval: f64,
    /// With `auto`, the number of hits.
    auto: Option<u64>,
    random: fastrand::Rng,
    session: Arc<Session>,
}

struct Hooks;

impl heap::Hooks for Hooks {
    #[inline(always)]
    fn allocated(block: usize, size: usize) {
        if in_leaf(|sampler| sampler.as_mut().is_some_and(|sampler| sampler.is_hit(size))) == Some(true) {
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
        Self::allocated(new, growth.max(0) as usize);
    }

    #[inline(always)]
    fn is_watched(block: usize) -> bool {
        in_leaf(|sampler| sampler.as_ref().is_some_and(|it| it.filter[Sampler::slot(block)] != 0)) == Some(true)
    }

    fn freed(block: usize) {
        with_slot(|sampler| sampler.as_mut()?.relocate(block, 0, 0.0));
    }
}

/// Only if `heap::can_hook`.
pub fn start(session: &Arc<Session>) {
    let chosen = session.settings.alloc_interval;
    let mut sampler = Sampler {
        countdown: 0,
        filter: bytemuck::zeroed_box(),
        blocks: FxHashMap::default(),
        sites: FxHashMap::default(),
        interval: chosen.map_or(AUTO.0, |interval| interval as f64),
        auto: chosen.is_none().then_some(0),
        random: crate::session::random(),
        session: Arc::clone(session),
    };
    sampler.restart();
    if let Some(mut state) = session.state() {
        state.record.summary.alloc_interval = sampler.interval as u64;
    }
    with_slot(|slot| *slot = Some(sampler));
    heap::install::<Hooks>();
}

pub fn is_installed() -> bool {
    heap::is_installed()
}

/// Of two profiles that run at once, only the first has the hooks.
pub fn stop_for(session: &Arc<Session>) {
    if with_slot(|slot| slot.as_ref().is_some_and(|it| !Arc::ptr_eq(&it.session, session))) != Some(true) {
        stop();
    }
}

pub fn stop() {
    heap::uninstall();
    with_slot(Option::take);
}

/// A forked child must not free, or lock, what it shares with its parent.
pub fn abandon() {
    heap::uninstall();
    with_slot(|slot| std::mem::forget(slot.take()));
}

impl Site {
    /// One in how many hits is recorded. Large blocks are few, and always are.
    fn thinning(&self, bytes: f64) -> u32 {
        (1 + self.hits / THIN_AFTER).min(MAX_THINNING).min((AUTO.2 * f64::from(MAX_THINNING) / bytes) as u32).max(1)
    }
}

impl Sampler {
    #[inline(always)]
    fn is_hit(&mut self, bytes: usize) -> bool {
        self.countdown = self.countdown.wrapping_sub_unsigned(bytes);
        self.countdown < 0
    }

    /// Neighbouring blocks have neighbouring counts, which keeps the filter's working set small.
    #[inline(always)]
    fn slot(block: usize) -> usize {
        (block / 16 + (block >> 21)) % FILTER_LEN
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
            self.interval = if *hits < AUTO.1 { AUTO.0 } else { AUTO.2 };
        }
        self.restart();
        let mut stack = Stack::current();
        let (code, addresses) = stack.fingerprint(SITE_DEPTH);
        let site = make_room(&mut self.sites).entry(code).or_default();
        site.hits = site.hits.saturating_add(1);
        let thinning = if self.auto.is_some() { site.thinning(bytes) } else { 1 };
        if thinning > 1 && self.random.u32(..thinning) != 0 {
            return None;
        }
        let hit_chance = if interval <= 1.0 { 1.0 } else { -(-bytes / interval).exp_m1() };
        let count = f64::from(thinning) / hit_chance;
        let (weight, count) = ((bytes * count).round() as u64, (count + self.random.f64()) as u64);

        let mut state = self.session.state()?;
        let State { record, source: Source::Memory(holdings), .. } = &mut *state else { return None };
        let is_in_shutdown = prof_zend::request::is_in_shutdown();
        holdings.is_frozen |= is_in_shutdown;
        let markers = record.markers.state(addresses).filter(|_| stack.is_complete() && Stack::top() != 0);
        let known = site.known.filter(|known| (Some(known.0), known.1) == (markers, is_in_shutdown));
        let node = known.map_or_else(|| record.current_node(is_in_shutdown), |known| known.2);
        site.known = markers.map(|markers| (markers, is_in_shutdown, node));
        record.summary.alloc_interval = self.interval as u64;
        record.recorder.add(Metric::Alloc, node, weight);
        record.recorder.add(Metric::Allocs, node, count);
        holdings.add(&mut record.recorder, node, weight);
        drop(state);

        let shares = self.shares_of(block);
        match shares.iter_mut().rev().take(8).find(|(owner, _)| *owner == node) {
            Some((_, share)) => *share += weight,
            None => shares.push((node, weight)),
        }
        Some(())
    }

    fn shares_of(&mut self, block: usize) -> &mut Shares {
        self.blocks.entry(block).or_insert_with(|| {
            self.filter[Self::slot(block)] = self.filter[Self::slot(block)].saturating_add(1);
            Shares::new()
        })
    }

    /// Moves a block, of which the part `kept` remains; nothing if it is freed.
    #[inline(never)]
    fn relocate(&mut self, old: usize, new: usize, kept: f64) -> Option<()> {
        let mut shares = self.blocks.remove(&old)?;
        let count = &mut self.filter[Self::slot(old)];
        *count -= u8::from(*count < u8::MAX);
        if kept < 1.0 {
            let mut state = self.session.state()?;
            let State { record, source: Source::Memory(holdings), .. } = &mut *state else { return None };
            holdings.is_frozen |= prof_zend::request::is_in_shutdown();
            for (node, share) in &mut shares {
                let rest = (*share as f64 * kept) as u64;
                holdings.remove(&mut record.recorder, *node, std::mem::replace(share, rest) - rest);
            }
        }
        if new != 0 {
            *self.shares_of(new) = shares;
        }
        Some(())
    }
}
