//! Telling what a pointer leads to.

use prof_heap::{Block, Value};
use rustc_hash::FxHashMap;

use super::blocks::Blocks;
use super::names::Names;
use super::reader::{Outside, Reader, WORD, at};
use crate::sys;

/// The sizes of the blocks of a `zend_array` and a `zend_reference`. A debug build adds a trailer to each block.
pub(super) const ARRAY_BLOCK: u64 = if cfg!(php_debug) { 96 } else { 56 };
pub(super) const REFERENCE_BLOCK: u64 = if cfg!(php_debug) { 64 } else { 32 };
const TYPE_AND_FLAGS: u32 = sys::GC_TYPE_MASK | sys::GC_FLAGS_MASK;

/// A value's token is its address, with this in the three bits that alignment leaves free.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sort {
    String,
    Array,
    Object,
    Resource,
    Reference,
    /// A block whose layout we do not know.
    Memory,
}

impl Sort {
    #[inline]
    pub fn of(value: Value) -> Self {
        use Sort::*;
        [String, Array, Object, Resource, Reference, Memory, Memory, Memory][value.token as usize % 8]
    }

    #[inline]
    pub fn at(self, address: usize, block: Block) -> Value {
        Value { token: address as u64 | self as u64, slot: block.slot }
    }
}

#[inline]
pub(super) fn address_of(value: Value) -> usize {
    value.token as usize & !7
}

/// What is known of the heap before any value is looked at.
pub(super) struct Heap {
    pub blocks: Blocks,
    pub outside: Outside,
    pub names: Names,
    pub objects: ObjectStore,
}

/// The engine's list of all objects, by handle.
pub(super) struct ObjectStore {
    pub buckets: usize,
    pub len: u32,
    /// The block of the initialiser or the real instance of each lazy object, by handle.
    pub lazy: FxHashMap<usize, usize>,
}

impl Heap {
    #[inline(always)]
    pub fn reader(&self) -> Reader<'_> {
        Reader::new(&self.blocks, &self.outside)
    }

    /// The value that a pointer leads to. It is plain memory if it is the start of a block and has no value's header.
    #[inline(always)]
    pub fn recognise(&self, address: usize) -> Option<Value> {
        let (reader, block) = self.reader().within(address).filter(|_| address.is_multiple_of(WORD))?;
        let (header, is_start) = (reader.header(address), block.address == address as u64);
        // The header's upper bits belong to the cycle collector, which takes only arrays and objects. Without that
        // test, the upper half of a pointer could pass for a header.
        let is_plain = is_start && header & !TYPE_AND_FLAGS == 0;
        let sort = match header & sys::GC_TYPE_MASK {
            sys::IS_OBJECT if self.is_listed(reader, address) => Sort::Object,
            sys::IS_ARRAY if is_start && block.bytes == ARRAY_BLOCK && has_table_size(reader, address) => Sort::Array,
            sys::IS_STRING if is_plain && (reader.word(at!(address, zend_string.len)) as u64) < block.bytes => {
                Sort::String
            }
            sys::IS_REFERENCE if is_plain && block.bytes == REFERENCE_BLOCK => Sort::Reference,
            sys::IS_RESOURCE if is_plain && block.bytes <= REFERENCE_BLOCK => Sort::Resource,
            _ if is_start => Sort::Memory,
            _ => return None,
        };
        Some(sort.at(address, block))
    }

    #[inline]
    fn is_listed(&self, reader: Reader, object: usize) -> bool {
        let handle = reader.int(at!(object, zend_object.handle));
        // SAFETY: the engine keeps this many buckets, and changes the list's address only once it has grown.
        handle < self.objects.len
            && unsafe { (self.objects.buckets as *const usize).add(handle as usize).read() } == object
    }
}

#[inline]
pub(super) fn has_table_size(reader: Reader, table: usize) -> bool {
    let size = reader.int(at!(table, zend_array.nTableSize));
    size.is_power_of_two() && reader.int(at!(table, zend_array.nNumUsed)) <= size
}
