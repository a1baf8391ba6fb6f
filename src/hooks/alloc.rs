//! `alloc` mode: samples allocations by bytes, and follows each sampled block until it is freed.
//!
//! Sample points fall on the allocated bytes as a Poisson process. A block of `size` bytes is hit with the chance
//! `1 - exp(-size / interval)`, and then stands for `size` divided by that chance, which has no bias. A block that
//! grows is allocated anew only by its growth.

use std::sync::Arc;

use prof_profile::{Metric, NodeId};
use prof_zend::{Stack, heap};
use rustc_hash::FxHashMap;

use super::Source;
use crate::session::{Session, State};

/// With `auto`, the mean interval in bytes for this many samples, and the one from then on.
const AUTO: (f64, u64, f64) = (2048.0, 1024, 8192.0);
/// With `auto`, a line that has been hit `n` times this often records only one hit in `n + 1`. So a line that churns
/// gigabytes costs little, and its neighbours lose no precision.
const THIN_AFTER: u32 = 8192;
const MAX_THINNING: u32 = 128;
const FILTER_LEN: usize = 1 << 16;
const SITES: usize = 1 << 12;

prof_zend::per_request!(fn with_slot, in_leaf: Option<Sampler> = None);
prof_zend::per_request!(fn with_is_installed: bool = false);

struct Sampler {
    /// Bytes until the next sample point.
    countdown: isize,
    /// How many sampled blocks have each hash. Most frees need look no further. A count that reaches 255 stays there.
    filter: Box<[u8; FILTER_LEN]>,
    /// The stacks that have a share in each sampled block, with the bytes that it stands for.
    blocks: FxHashMap<usize, Vec<(NodeId, u64)>>,
    interval: f64,
    /// With `auto`, the number of samples, and of those on each line by its hash.
    auto: Option<(u64, Box<[u32; SITES]>)>,
    random: fastrand::Rng,
    session: Arc<Session>,
}

struct Hooks;

impl heap::Hooks for Hooks {
    #[inline(always)]
    fn allocated(block: usize, size: usize) {
        #[cold]
        extern "C" fn sample(block: usize, size: usize) {
            with_slot(|sampler| sampler.as_mut()?.sample(block, size as f64));
        }
        if in_leaf(|sampler| sampler.as_mut().is_some_and(|sampler| sampler.is_hit(size))) == Some(true) {
            sample(block, size);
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
        filter: bytemuck::zeroed_slice_box(FILTER_LEN).try_into().expect("it has that length"),
        blocks: FxHashMap::default(),
        interval: chosen.map_or(AUTO.0, |interval| interval as f64),
        auto: chosen.is_none().then(|| (0, Box::new([0; SITES]))),
        random: crate::session::random(),
        session: Arc::clone(session),
    };
    sampler.restart();
    if let Some(mut state) = session.state() {
        state.record.summary.alloc_interval = sampler.interval as u64;
    }
    with_slot(|slot| *slot = Some(sampler));
    with_is_installed(|is_installed| *is_installed = true);
    heap::install::<Hooks>();
}

pub fn is_installed() -> bool {
    with_is_installed(|is_installed| *is_installed) == Some(true)
}

/// Must come before PHP resets its heap, which it skips while handlers are installed.
pub fn stop() {
    uninstall();
    with_slot(Option::take);
}

/// A forked child must not free, or lock, what it shares with its parent.
pub fn abandon() {
    uninstall();
    with_slot(|slot| std::mem::forget(slot.take()));
}

fn uninstall() {
    if with_is_installed(std::mem::take) == Some(true) {
        heap::uninstall();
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
        let thinning = self.thinning(bytes);
        self.restart();
        if thinning > 1 && self.random.u32(..thinning) != 0 {
            return None;
        }
        let hit_chance = if interval <= 1.0 { 1.0 } else { -(-bytes / interval).exp_m1() };
        let count = f64::from(thinning) / hit_chance;
        let (weight, count) = ((bytes * count).round() as u64, (count + self.random.f64()) as u64);

        let mut state = self.session.state()?;
        let State { record, source: Source::Memory(holdings), .. } = &mut *state else { return None };
        let is_in_shutdown = self.session.target.probe.is_in_shutdown();
        holdings.is_frozen |= is_in_shutdown;
        let node = record.current_node(is_in_shutdown);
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

    /// One in how many hits on this line is recorded. Large blocks are few, and always are.
    fn thinning(&mut self, bytes: f64) -> u32 {
        let Some((samples, sites)) = &mut self.auto else { return 1 };
        *samples += 1;
        if *samples == AUTO.1 {
            self.interval = AUTO.2;
        }
        let opline = Stack::current().find(|(_, function)| function.code().is_some()).map_or(0, |it| it.0.opline());
        let hits = &mut sites[opline / 32 % SITES];
        *hits = hits.saturating_add(1);
        (1 + *hits / THIN_AFTER).min(MAX_THINNING).min((AUTO.2 * f64::from(MAX_THINNING) / bytes) as u32).max(1)
    }

    fn shares_of(&mut self, block: usize) -> &mut Vec<(NodeId, u64)> {
        self.blocks.entry(block).or_insert_with(|| {
            self.filter[Self::slot(block)] = self.filter[Self::slot(block)].saturating_add(1);
            Vec::with_capacity(1)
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
            holdings.is_frozen |= self.session.target.probe.is_in_shutdown();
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
