//! Reads that cannot crash, however wrong a pointer is.

use std::mem::MaybeUninit;

use prof_heap::Block;
use prof_vm::{CheckedReader, Engine, Layout, Memory, memory};

use super::blocks::Blocks;
use crate::sys;

/// The address of a field of the structure at an address: `at!(address, zend_object.ce)`.
macro_rules! at {
    ($address:expr, $type:ident.$($field:ident).+) => {
        ($address as usize).wrapping_add(std::mem::offset_of!($crate::sys::$type, $($field).+))
    };
}
pub(super) use at;

pub(super) const WORD: usize = size_of::<usize>();
pub(super) const ZVAL: usize = size_of::<sys::zval>();

/// The memory that is not the heap's.
pub(super) struct Outside {
    pub checked: CheckedReader,
    /// The start and the size of opcache's.
    pub shared: (usize, usize),
}

/// Loads what lies in a block of the heap or in opcache's memory directly, and everything else by a system call that may
/// fail. What cannot be read is given as zero, which the engine's structures take for null, empty or undefined.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    blocks: &'a Blocks,
    outside: &'a Outside,
    /// The start and the size of a block that is known to be in use, in which reads need no look-up.
    near: (usize, usize),
}

impl<'a> Reader<'a> {
    pub fn new(blocks: &'a Blocks, outside: &'a Outside) -> Self {
        Self { blocks, outside, near: (0, 0) }
    }

    /// The same, but quicker within the block around this address, which it gives too.
    #[inline(always)]
    pub fn within(self, address: usize) -> Option<(Self, Block)> {
        let block = self.blocks.containing(address)?;
        Some((Self { near: (block.address as usize, block.bytes as usize), ..self }, block))
    }

    #[inline(always)]
    pub fn word(self, address: usize) -> usize {
        memory::word(self, address).unwrap_or(0)
    }

    #[inline(always)]
    pub fn int(self, address: usize) -> u32 {
        memory::word(self, address).unwrap_or(0)
    }

    #[inline(always)]
    pub fn byte(self, address: usize) -> u32 {
        memory::word::<u8>(self, address).map_or(0, u32::from)
    }

    /// The bytes of the `zend_string` whose address is stored here.
    pub fn string(self, address: usize) -> Option<Vec<u8>> {
        memory::string(self, self.word(address))
    }

    /// The type and flags in the header of a counted value.
    #[inline(always)]
    pub fn header(self, value: usize) -> u32 {
        self.int(at!(value, zend_refcounted_h.u))
    }

    /// The engine's `ZEND_MAP_PTR_GET` of the field at this address.
    pub fn mapped(self, address: usize) -> usize {
        match self.word(address) {
            // SAFETY: it only adds the offset to a global of this thread.
            offset if offset & 1 == 1 => self.word(unsafe { sys::prof_map_ptr_slot(offset) } as usize),
            pointer if cfg!(php_direct_map_pointers) || pointer == 0 => pointer,
            slot => self.word(slot),
        }
    }

    #[cold]
    fn copy_far(self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()> {
        let shared = Self { near: self.outside.shared, ..self };
        if shared.is_near(address, into.len()) {
            return shared.copy(address, into);
        }
        match self.within(address) {
            Some((reader, _)) if reader.is_near(address, into.len()) => reader.copy(address, into),
            // No page is mapped this low, and fields of a null pointer are read often.
            _ if address < 4096 => None,
            _ => address.checked_add(into.len()).and_then(|_| (&self.outside.checked).copy(address, into)),
        }
    }

    #[inline(always)]
    fn is_near(self, address: usize, len: usize) -> bool {
        address.wrapping_sub(self.near.0).checked_add(len).is_some_and(|end| end <= self.near.1)
    }
}

// SAFETY: it fills all, or leaves that to a reader that does.
unsafe impl Memory for Reader<'_> {
    const IS_LIVE: bool = false;

    #[inline(always)]
    fn layout(self) -> &'static Layout {
        crate::live::LAYOUT
    }

    fn engine(self) -> Engine {
        (&self.outside.checked).engine()
    }

    #[inline(always)]
    fn copy(self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()> {
        if !self.is_near(address, into.len()) {
            return self.copy_far(address, into);
        }
        // SAFETY: the bytes lie in opcache's memory, or in a block of this thread's heap. No PHP code has run since the
        // census found that.
        unsafe { std::ptr::copy_nonoverlapping(address as *const MaybeUninit<u8>, into.as_mut_ptr(), into.len()) };
        Some(())
    }
}

/// An element of a `HashTable`.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// The address of its zval.
    pub value: usize,
    pub kind: u32,
    /// Its key's `zend_string`, or 0.
    pub key: usize,
}

/// The elements of a `HashTable`, which may be in the middle of growing.
#[derive(Clone)]
pub(super) struct Entries<'a> {
    /// It is quick for the elements.
    pub reader: Reader<'a>,
    /// The block of the elements, if they are in the heap.
    pub block: Option<Block>,
    next: usize,
    left: usize,
    has_keys: bool,
    stride: usize,
}

impl<'a> Reader<'a> {
    /// The address of a table's elements, whose field has no name that all releases share.
    #[inline]
    pub fn table_data(self, table: usize) -> usize {
        self.word(at!(table, zend_array.nNumUsed).wrapping_sub(size_of::<usize>()))
    }

    #[inline]
    pub fn is_packed(self, table: usize) -> bool {
        self.int(at!(table, zend_array.u)) & sys::HASH_FLAG_PACKED != 0
    }

    #[inline]
    pub fn entries(self, table: usize) -> Entries<'a> {
        let (data, used) = (self.table_data(table), self.int(at!(table, zend_array.nNumUsed)) as usize);
        let has_keys = !self.is_packed(table);
        let stride = if cfg!(php_packed_zvals) && !has_keys { ZVAL } else { size_of::<sys::Bucket>() };
        let (reader, block) = self.within(data).map_or((self, None), |(reader, block)| (reader, Some(block)));
        // Outside the heap there are only the tables of functions, classes and the like.
        let room = block.map_or(1 << 20, |block| ((block.address + block.bytes) as usize - data) / stride);
        Entries { reader, block, next: data, left: used.min(room), has_keys, stride }
    }

    /// The structures that a table of pointers points to, each with its key.
    pub fn pointers(self, table: usize) -> impl Iterator<Item = (usize, usize)> {
        self.entries(table).pointers()
    }
}

impl Entries<'_> {
    /// See [`Reader::pointers`].
    pub fn pointers(self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let reader = self.reader;
        self.filter(|entry| entry.kind == sys::IS_PTR).map(move |entry| (reader.word(entry.value), entry.key))
    }

    /// The elements in the table's first `places`, some of which may be empty, and the rest.
    pub fn split_at(self, places: usize) -> (Self, Self) {
        let places = places.min(self.left);
        let next = self.next.wrapping_add(places * self.stride);
        (Self { left: places, ..self.clone() }, Self { next, left: self.left - places, ..self })
    }

    #[inline(always)]
    fn at(&self, value: usize) -> Option<Entry> {
        let kind = u32::from(memory::word::<u8>(self.reader, at!(value, zval.u1))?);
        let has_key = self.has_keys && kind != sys::IS_UNDEF;
        Some(Entry { value, kind, key: if has_key { self.reader.word(at!(value, Bucket.key)) } else { 0 } })
    }
}

impl DoubleEndedIterator for Entries<'_> {
    fn next_back(&mut self) -> Option<Entry> {
        loop {
            self.left = self.left.checked_sub(1)?;
            let entry = self.at(self.next.wrapping_add(self.left * self.stride))?;
            if entry.kind != sys::IS_UNDEF {
                return Some(entry);
            }
        }
    }
}

impl Iterator for Entries<'_> {
    type Item = Entry;

    #[inline]
    fn next(&mut self) -> Option<Entry> {
        loop {
            self.left = self.left.checked_sub(1)?;
            let entry = self.at(self.next)?;
            self.next = self.next.wrapping_add(self.stride);
            if entry.kind != sys::IS_UNDEF {
                return Some(entry);
            }
        }
    }
}
