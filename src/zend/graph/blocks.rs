//! A census of PHP's allocator: which blocks are in use, and which block an address lies in.
//!
//! The allocator's structures are private, and their layout differs between releases. What they all have in common is
//! described below. The rest is searched for, and the census is refused unless it adds up to `memory_get_usage()`.

use std::cell::Cell;

use prof_heap::Block;
use prof_vm::{Memory, memory};
use rustc_hash::FxHashMap;

use crate::heap::{CHUNK, HEAP_OFFSET, chunk_of};
use crate::sys;

const PAGE: usize = 4096;
const PAGES: usize = CHUNK / PAGE;
const RECENT: usize = 32;
const IS_SMALL_RUN: u32 = 1 << 31;
const IS_LARGE_RUN: u32 = 1 << 30;
/// The size of each bin's blocks, and the pages in one run of them.
#[rustfmt::skip]
const BINS: [(u32, u16); 30] = [
    (8, 1), (16, 1), (24, 1), (32, 1), (40, 1), (48, 1), (56, 1), (64, 1), (80, 1), (96, 1), (112, 1), (128, 1),
    (160, 1), (192, 1), (224, 1), (256, 1), (320, 5), (384, 3), (448, 1), (512, 1), (640, 5), (768, 3), (896, 2),
    (1024, 2), (1280, 5), (1536, 3), (1792, 7), (2048, 4), (2560, 5), (3072, 3),
];

/// The run of equal blocks that a page belongs to. A large block is a run of one, and a free page a run of none.
#[derive(Clone, Copy, Default)]
struct Run {
    first_slot: u32,
    block_bytes: u32,
    /// 2³² divided by the size of a small block, rounded up, which spares each look-up a division. 0 for a large one.
    reciprocal: u32,
    first_page: u16,
    blocks: u16,
}

/// What lies in an aligned stretch of the size of a chunk.
#[derive(Clone, Copy)]
enum Segment {
    Chunk(u32),
    Huge(u32),
}

#[derive(Default)]
pub(super) struct Blocks {
    segments: FxHashMap<usize, Segment>,
    /// The latest answers of that table. No heap has the segment 0, so it stands for none.
    recent: [Cell<(usize, Option<Segment>)>; RECENT],
    chunks: Vec<usize>,
    /// For each page of each chunk.
    runs: Vec<Run>,
    huge: Vec<Block>,
    /// A bit for each slot.
    is_free: Vec<u64>,
    pub slots: u32,
    pub bytes: u64,
}

/// How far [`Blocks::next_of_size`] has come.
#[derive(Default)]
pub(super) struct Position {
    page: usize,
    block: u16,
}

impl Blocks {
    /// `None` if the calling thread's allocator is not PHP's own, or not as expected.
    pub fn census(memory: impl Memory) -> Option<Self> {
        // SAFETY: on one of PHP's threads, these only read its heap's header.
        let (heap, used, mapped) = unsafe {
            (sys::zend_mm_get_heap() as usize, sys::zend_memory_usage(false as _), sys::zend_memory_usage(true as _))
        };
        let first_chunk = chunk_of(heap)?;
        let header: [usize; PAGE / 8] = words(memory, first_chunk)?;
        let fields = &header[HEAP_OFFSET / 8..];
        // The heap has a free list for each bin just before its mapped size, and its huge blocks before its first chunk.
        let free_lists = (4..8).find(|at| fields[at + BINS.len()] == mapped)?;
        let huge_list = (free_lists + BINS.len()..64).find(|at| fields[at + 1] == first_chunk)?;
        // The word for the first page says "a large block of one page", as the header takes that page.
        let map = (HEAP_OFFSET / 8 + huge_list + 8..=PAGE / 8 - PAGES / 2).find(|&at| {
            let used_pages: u32 = header[at - 8..at].iter().map(|bits| bits.count_ones()).sum();
            header[at] as u32 == IS_LARGE_RUN | 1 && PAGES as u32 - used_pages == header[3] as u32
        })?;

        let mut blocks = Self { bytes: used as u64, ..Self::default() };
        let (mut chunk, mut found) = (first_chunk, 0);
        while !blocks.segments.contains_key(&(chunk / CHUNK)) {
            let header: [usize; PAGE / 8] = words(memory, chunk)?;
            (header[0] == heap && chunk.is_multiple_of(CHUNK)).then_some(())?;
            found += blocks.add_chunk(chunk, &header[map - 8..map], &header[map..])?;
            chunk = header[1];
        }
        let mut entry = fields[huge_list];
        while entry != 0 {
            let [address, bytes, next]: [usize; 3] = words(memory, entry)?;
            (address.is_multiple_of(CHUNK) && (1..=mapped).contains(&bytes)).then_some(())?;
            found += blocks.add_huge(address, bytes)?;
            entry = next;
        }
        blocks.is_free = vec![0; (blocks.slots as usize).div_ceil(64)];
        for &list in &fields[free_lists..][..BINS.len()] {
            found = found.checked_sub(blocks.add_free_list(list)?)?;
        }
        // A small block that could not be had has been added to the usage already.
        (found.abs_diff(used) <= PAGE).then_some(blocks)
    }

    /// Gives the bytes of all blocks in the chunk's runs, whether or not they are in use.
    fn add_chunk(&mut self, chunk: usize, is_used: &[usize], map: &[usize]) -> Option<usize> {
        self.segments.insert(chunk / CHUNK, Segment::Chunk(self.chunks.len() as u32));
        self.chunks.push(chunk);
        allow_reading(chunk, CHUNK);
        self.runs.resize(self.chunks.len() * PAGES, Run::default());
        let runs = &mut self.runs[(self.chunks.len() - 1) * PAGES..];
        let (mut page, mut bytes) = (1, 0);
        while page < PAGES {
            if is_used[page / 64] >> (page % 64) & 1 == 0 {
                page += 1;
                continue;
            }
            let info = (map[page / 2] >> (page % 2 * 32)) as u32;
            let (block_bytes, pages) = match info & IS_SMALL_RUN {
                0 => ((info & 0x3ff) * PAGE as u32, (info & 0x3ff) as u16),
                _ => *BINS.get(info as usize & 0x1f)?,
            };
            let count = (u32::from(pages) * PAGE as u32).checked_div(block_bytes)?;
            let reciprocal = if count > 1 { u32::MAX / block_bytes + 1 } else { 0 };
            let (first_slot, first_page) = (self.slots, page as u16);
            let run = Run { first_slot, block_bytes, reciprocal, first_page, blocks: count as u16 };
            runs.get_mut(page..page + usize::from(pages))?.fill(run);
            self.slots = self.slots.checked_add(count)?;
            (page, bytes) = (page + usize::from(pages), bytes + (count * block_bytes) as usize);
        }
        Some(bytes)
    }

    fn add_huge(&mut self, address: usize, bytes: usize) -> Option<usize> {
        for segment in address / CHUNK..address.checked_add(bytes)?.div_ceil(CHUNK) {
            self.segments.insert(segment, Segment::Huge(self.huge.len() as u32)).is_none().then_some(())?;
        }
        self.huge.push(Block { slot: self.slots, address: address as u64, bytes: bytes as u64 });
        self.slots = self.slots.checked_add(1)?;
        allow_reading(address, bytes);
        Some(bytes)
    }

    /// Gives the bytes of the list's blocks.
    fn add_free_list(&mut self, mut address: usize) -> Option<usize> {
        let mut bytes = 0;
        while address != 0 {
            let block = self.starting_at(address)?;
            self.is_free[block.slot as usize / 64] |= 1 << (block.slot % 64);
            bytes += block.bytes as usize;
            // SAFETY: the block lies in a chunk, which is mapped, and starts with the address of the next free one.
            address = unsafe { (address as *const usize).read() };
        }
        Some(bytes)
    }

    /// The block in use that has this address in it.
    #[inline(always)]
    pub fn containing(&self, address: usize) -> Option<Block> {
        let number = address / CHUNK;
        let recent = &self.recent[number % RECENT];
        if recent.get().0 != number {
            recent.set((number, self.segment(number)));
        }
        match recent.get().1? {
            Segment::Huge(at) => Some(self.huge[at as usize]).filter(|it| address as u64 - it.address < it.bytes),
            Segment::Chunk(at) => {
                let run = self.runs[at as usize * PAGES + address % CHUNK / PAGE];
                let offset = (address % CHUNK - usize::from(run.first_page) * PAGE) as u64;
                self.block(number * CHUNK, run, ((offset * u64::from(run.reciprocal)) >> 32) as u32)
            }
        }
    }

    #[inline(never)]
    fn segment(&self, number: usize) -> Option<Segment> {
        self.segments.get(&number).copied()
    }

    #[inline]
    pub fn starting_at(&self, address: usize) -> Option<Block> {
        self.containing(address).filter(|block| block.address == address as u64)
    }

    #[inline(always)]
    fn block(&self, chunk: usize, run: Run, index: u32) -> Option<Block> {
        let slot = run.first_slot + index;
        let address = (chunk + usize::from(run.first_page) * PAGE) as u64 + u64::from(index * run.block_bytes);
        (index < run.blocks.into() && self.is_free[slot as usize / 64] >> (slot % 64) & 1 == 0).then_some(Block {
            slot,
            address,
            bytes: run.block_bytes.into(),
        })
    }

    /// The next block in use whose size is one of these, which must be those of runs of one page.
    pub fn next_of_size(&self, at: &mut Position, sizes: &[u64], is_wanted: impl Fn(u32) -> bool) -> Option<Block> {
        loop {
            let run = *self.runs.get(at.page)?;
            while at.block < run.blocks && sizes.contains(&run.block_bytes.into()) {
                let index = u32::from(at.block);
                at.block += 1;
                if is_wanted(run.first_slot + index)
                    && let Some(block) = self.block(self.chunks[at.page / PAGES], run, index)
                {
                    return Some(block);
                }
            }
            *at = Position { page: at.page + 1, block: 0 };
        }
    }
}

fn words<const N: usize>(memory: impl Memory, start: usize) -> Option<[usize; N]> {
    let mut words = [0; N];
    for (word, address) in words.iter_mut().zip((start..).step_by(size_of::<usize>())) {
        *word = memory::word(memory, address)?;
    }
    Some(words)
}

/// The walk looks at padding and stale words on purpose, which valgrind would report as the use of undefined values.
fn allow_reading(address: usize, bytes: usize) {
    // SAFETY: it touches no memory, and does nothing outside valgrind.
    unsafe { sys::prof_mark_defined(address as _, bytes) };
}
