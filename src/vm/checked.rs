//! Reading a process by a system call that fails instead of crashing.

use std::cell::RefCell;
use std::mem::MaybeUninit;

use crate::frame::Stack;
use crate::layout::Layout;
use crate::memory::{self, Engine, Memory};

/// Divides the page size, so a block is readable as a whole or not at all.
const BLOCK: usize = 1024;
const BLOCKS: usize = 8;

/// Reads any address from any thread with `process_vm_readv`. It keeps the blocks that it has read, so make a new one
/// for each look at the process.
pub struct CheckedReader {
    process: libc::pid_t,
    layout: &'static Layout,
    engine: Engine,
    /// The number of the block that each place holds.
    numbers: RefCell<[usize; BLOCKS]>,
    blocks: RefCell<MaybeUninit<[[u8; BLOCK]; BLOCKS]>>,
}

impl CheckedReader {
    #[inline]
    pub fn new(process: u32, layout: &'static Layout, engine: Engine) -> Self {
        let (numbers, blocks) = (RefCell::new([usize::MAX; BLOCKS]), RefCell::new(MaybeUninit::uninit()));
        Self { process: process as _, layout, engine, numbers, blocks }
    }

    /// One for the same process and thread as some memory, which has not read anything yet.
    pub fn afresh(memory: impl Memory) -> Option<Self> {
        Some(Self::new(memory.process()?, memory.layout(), memory.engine()))
    }

    /// The same, for the thread that keeps the address of its innermost frame here.
    #[inline]
    pub fn for_thread(&self, innermost_at: usize) -> Self {
        Self::new(self.process as _, self.layout, Engine { innermost_at, ..self.engine })
    }

    /// The frames that are running, if the thread is known.
    pub fn stack(&self) -> Option<Stack<&Self>> {
        Some(Stack::at(self, memory::word(self, self.engine.innermost_at)?))
    }

    /// For a reader of the caller's own process: makes one read, and says whether it worked.
    pub fn try_once(&self) -> bool {
        let marker = 1usize;
        memory::word::<usize>(self, &raw const marker as usize).is_some()
    }
}

// SAFETY: the loop ends only once all is filled, from blocks that the kernel has filled.
unsafe impl Memory for &CheckedReader {
    const IS_LIVE: bool = false;

    fn layout(self) -> &'static Layout {
        self.layout
    }

    fn engine(self) -> Engine {
        self.engine
    }

    fn process(self) -> Option<u32> {
        Some(self.process as _)
    }

    fn copy(self, mut address: usize, mut into: &mut [MaybeUninit<u8>]) -> Option<()> {
        let (mut numbers, mut blocks) = (self.numbers.borrow_mut(), self.blocks.borrow_mut());
        while !into.is_empty() {
            let (number, offset) = (address / BLOCK, address % BLOCK);
            let block = blocks.as_mut_ptr().cast::<MaybeUninit<u8>>().wrapping_add(number % BLOCKS * BLOCK);
            if numbers[number % BLOCKS] != number {
                #[cfg(target_os = "linux")]
                let is_read = {
                    let local = libc::iovec { iov_base: block.cast(), iov_len: BLOCK };
                    let remote = libc::iovec { iov_base: (number * BLOCK) as _, iov_len: BLOCK };
                    // SAFETY: the kernel checks `remote`, and writes at most the block that `local` names.
                    unsafe { libc::process_vm_readv(self.process, &local, 1, &remote, 1, 0) == BLOCK as isize }
                };
                #[cfg(not(target_os = "linux"))]
                let is_read = false;
                numbers[number % BLOCKS] = if is_read { number } else { usize::MAX };
                is_read.then_some(())?;
            }
            let (now, later) = into.split_at_mut(into.len().min(BLOCK - offset));
            // SAFETY: that many bytes lie in the block after the offset.
            now.copy_from_slice(unsafe { std::slice::from_raw_parts(block.add(offset), now.len()) });
            (address, into) = (address.wrapping_add(now.len()), later);
        }
        Some(())
    }
}
