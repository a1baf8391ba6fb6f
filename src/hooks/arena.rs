//! A large array of zeroes that takes memory only where it is touched, and never moves.

use std::marker::PhantomData;
use std::ops::Deref;

use bytemuck::Zeroable;
use memmap2::{Advice, MmapMut, MmapOptions};

/// Past this many bytes it asks for huge pages, which spare a large tree most of its faults and TLB misses.
const SMALL: usize = 256 << 10;
const HUGE_PAGE: usize = 2 << 20;

pub struct Arena<T, const LEN: usize> {
    /// The address of the first item, which lies inside the map.
    start: usize,
    map: MmapMut,
    _items: PhantomData<T>,
}

impl<T: Zeroable, const LEN: usize> Arena<T, LEN> {
    pub fn new() -> Option<Self> {
        let mut map = MmapOptions::new().len(size_of::<[T; LEN]>() + HUGE_PAGE).no_reserve_swap().map_anon().ok()?;
        let base = map.as_mut_ptr() as usize;
        let huge = (base + SMALL).next_multiple_of(HUGE_PAGE);
        let _ = map.advise_range(Advice::NoHugePage, 0, huge - base);
        let _ = map.advise_range(Advice::HugePage, huge - base, map.len() - (huge - base));
        Some(Self { start: huge - SMALL, map, _items: PhantomData })
    }

    /// Makes the first `len` items zero again.
    pub fn wipe(&mut self, len: usize) {
        let start = self.start - self.map.as_ptr() as usize;
        self.map[start..][..len * size_of::<T>()].fill(0);
    }
}

impl<T: Zeroable, const LEN: usize> Deref for Arena<T, LEN> {
    type Target = [T; LEN];

    #[inline(always)]
    fn deref(&self) -> &[T; LEN] {
        // SAFETY: the map has room for that many items after the page-aligned start, and zeroes are valid items.
        unsafe { &*(self.start as *const [T; LEN]) }
    }
}

/// The memory that an arena takes when this many bytes of it are in use.
pub fn resident(used: usize) -> usize {
    used.min(SMALL) + used.saturating_sub(SMALL).next_multiple_of(HUGE_PAGE)
}
