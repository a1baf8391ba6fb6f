//! Another process as a [`Memory`], for the length of one look at it.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::time::{Duration, Instant};

use prof_vm::{Engine, Layout, Memory};
use rustc_hash::FxHashMap;

use super::remote::Remote;

/// Divides the page size, so a block is readable as a whole or not at all.
const BLOCK: usize = 512;
/// One look reads no more blocks than this, wherever garbage leads it.
const MAX_READS: usize = 8192;
/// Opcache may restart, and put other code at the same addresses.
const SHARED_LASTS: Duration = Duration::from_secs(1);

type Block = [u8; BLOCK];

/// What holds for all looks at the processes of one PHP.
pub struct Mapped {
    pub layout: &'static Layout,
    pub engine: Engine,
    pub shared: RefCell<Shared>,
}

/// The memory that the workers share. Opcache only ever adds code to it, so its blocks can be kept.
pub struct Shared {
    pub ranges: Vec<Range<usize>>,
    blocks: FxHashMap<usize, Box<Block>>,
    since: Instant,
}

impl Shared {
    pub fn new(ranges: Vec<Range<usize>>) -> Self {
        Self { ranges, blocks: FxHashMap::default(), since: Instant::now() }
    }

    /// A block that ends in zeros may be where opcache will put the next script.
    fn may_keep(&self, address: usize, block: &Block) -> bool {
        self.ranges.iter().any(|range| range.contains(&address)) && block[BLOCK - 128..].iter().any(|&byte| byte != 0)
    }
}

/// A part of PHP's VM stack, whose inner end was copied twice.
#[derive(Default)]
pub struct Window {
    pub start: usize,
    pub bytes: Vec<u8>,
    /// The earlier copy of the last of the bytes.
    pub earlier: Vec<u8>,
}

/// Each address is read once in a look, so that all who read through it agree.
pub struct Look<'a> {
    remote: Remote,
    mapped: &'a Mapped,
    window: Option<&'a Window>,
    /// `None` for a block that cannot be read.
    blocks: RefCell<FxHashMap<usize, Option<Box<Block>>>>,
    /// Words that are known to have been different at the moment of the sample, with their addresses.
    pub corrections: RefCell<Vec<(usize, usize)>>,
}

impl<'a> Look<'a> {
    pub fn new(remote: Remote, mapped: &'a Mapped) -> Self {
        let shared = &mut *mapped.shared.borrow_mut();
        if !shared.blocks.is_empty() && (shared.blocks.len() > 4 * MAX_READS || shared.since.elapsed() > SHARED_LASTS) {
            (shared.blocks, shared.since) = (FxHashMap::default(), Instant::now());
        }
        Self { remote, mapped, window: None, blocks: RefCell::default(), corrections: RefCell::default() }
    }

    pub fn through(self, window: &'a Window) -> Self {
        Self { window: Some(window), ..self }
    }

    pub fn view(&self) -> View<'_> {
        View { look: self, is_earlier: false }
    }

    /// Fills `into` from one block.
    fn copy_from_block(&self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()> {
        let (start, shared) = (address - address % BLOCK, &mut *self.mapped.shared.borrow_mut());
        let mut take = |block: &Block| write(into, &block[address - start..]);
        let mut blocks = self.blocks.borrow_mut();
        if let Some(block) = blocks.get(&start) {
            return take(block.as_deref()?);
        } else if let Some(block) = shared.blocks.get(&start) {
            return take(block);
        } else if blocks.len() >= MAX_READS {
            return None;
        }
        let mut block = Box::new([0; BLOCK]);
        let block = self.remote.fill([(start, &mut *block)]).is_ok().then_some(block);
        if let Some(block) = block.as_ref().filter(|block| shared.may_keep(start, block)) {
            shared.blocks.insert(start, block.clone());
        }
        take(blocks.entry(start).or_insert(block).as_deref()?)
    }
}

/// Fills `into` from the first of `bytes`, if there are enough.
#[inline(always)]
fn write(into: &mut [MaybeUninit<u8>], bytes: &[u8]) -> Option<()> {
    let bytes = bytes.get(..into.len())?;
    into.iter_mut().zip(bytes).for_each(|(slot, &byte)| _ = slot.write(byte));
    Some(())
}

/// A look, with one of the window's two copies.
#[derive(Clone, Copy)]
pub struct View<'a> {
    look: &'a Look<'a>,
    is_earlier: bool,
}

impl View<'_> {
    pub fn other_copy(self) -> Self {
        Self { is_earlier: !self.is_earlier, ..self }
    }

    #[inline(always)]
    fn copy_from_window(self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()> {
        let window = self.look.window?;
        let offset = address.checked_sub(window.start)?;
        match offset.checked_sub(window.bytes.len() - window.earlier.len()) {
            Some(offset) if self.is_earlier => write(into, window.earlier.get(offset..)?),
            _ => write(into, window.bytes.get(offset..)?),
        }
    }

    fn copy_from_blocks(self, mut address: usize, mut into: &mut [MaybeUninit<u8>]) -> Option<()> {
        while !into.is_empty() {
            let (now, later) = into.split_at_mut(into.len().min(BLOCK - address % BLOCK));
            self.look.copy_from_block(address, now)?;
            (address, into) = (address.wrapping_add(now.len()), later);
        }
        Some(())
    }
}

// SAFETY: each way to succeed ends in `write`, which fills all that it is given, and the blocks cover all of `into`.
unsafe impl Memory for View<'_> {
    const IS_LIVE: bool = false;

    fn layout(self) -> &'static Layout {
        self.look.mapped.layout
    }

    fn engine(self) -> Engine {
        self.look.mapped.engine
    }

    fn process(self) -> Option<u32> {
        Some(self.look.remote.0 as u32)
    }

    #[inline]
    fn copy(self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()> {
        match self.look.corrections.borrow().iter().find(|(at, _)| *at == address) {
            Some((_, word)) => write(into, &word.to_ne_bytes()),
            None => self.copy_from_window(address, into).or_else(|| self.copy_from_blocks(address, into)),
        }
    }
}
