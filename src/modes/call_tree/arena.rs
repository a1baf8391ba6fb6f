//! A large array of zeroes that takes memory only where it is touched.

use std::marker::PhantomData;

use bytemuck::Zeroable;
use memmap2::{Advice, MmapMut, MmapOptions};

/// Past this many bytes it asks for huge pages, which spare a large tree most of its faults and TLB misses.
const SMALL: usize = 256 << 10;
const HUGE_PAGE: usize = 2 << 20;

pub struct Arena<T> {
    /// The address of the first item, which lies inside the map.
    start: usize,
    /// One less than the number of items, which is a power of two.
    mask: usize,
    map: MmapMut,
    _items: PhantomData<T>,
}

impl<T: Zeroable> Arena<T> {
    /// `None` if the process may not have that much more address space.
    pub fn new(least_len: usize) -> Option<Self> {
        let len = least_len.next_power_of_two();
        let mut map = MmapOptions::new().len(len * size_of::<T>() + HUGE_PAGE).no_reserve_swap().map_anon().ok()?;
        let base = map.as_mut_ptr() as usize;
        let huge = (base + SMALL).next_multiple_of(HUGE_PAGE);
        let _ = map.advise_range(Advice::NoHugePage, 0, huge - base);
        let _ = map.advise_range(Advice::HugePage, huge - base, map.len() - (huge - base));
        Some(Self { start: huge - SMALL, mask: len - 1, map, _items: PhantomData })
    }

    /// A larger arena that starts with the first `used` items of this one. Only for the one thread that writes them.
    pub fn grown(&self, used: usize, least_len: usize) -> Option<Self> {
        let larger = Self::new(least_len.max(2 * self.len()))?;
        // SAFETY: both have that many items, nothing else knows the new one, and no other thread writes the old one.
        unsafe { (larger.start as *mut T).copy_from_nonoverlapping(self.start as *const T, used.min(self.len())) };
        Some(larger)
    }

    pub fn len(&self) -> usize {
        self.mask + 1
    }

    /// An index past the end wraps around, which spares the hottest hooks a branch.
    #[inline(always)]
    pub fn get(&self, index: usize) -> &T {
        // SAFETY: the map has room for `mask + 1` items after the page-aligned start, and zeroes are valid items.
        unsafe { &*(self.start as *const T).add(index & self.mask) }
    }

    /// Makes the first `len` items zero again.
    pub fn wipe(&mut self, len: usize) {
        let start = self.start - self.map.as_ptr() as usize;
        self.map[start..][..len * size_of::<T>()].fill(0);
    }
}

/// The memory that an arena takes when this many bytes of it are in use.
pub fn resident(used: usize) -> usize {
    used.min(SMALL) + used.saturating_sub(SMALL).next_multiple_of(HUGE_PAGE)
}
