//! Look-ups in a `HashTable`, as `zend_hash.c` makes them.

use std::ffi::c_char;

use crate::memory::{self, Memory, type_of};
use crate::{field, offset};

pub const ZVAL: usize = 16;
/// Where a table has the address of its elements, which is in a union whose name varies.
const ELEMENTS: usize = 16;
const PACKED: u32 = 1 << 2;
/// Stale memory could hold a ring of collisions.
const MAX_CHAIN: usize = 256;

pub enum Key {
    Int(i64),
    /// The address of a `zend_string`.
    String(usize),
}

/// Whether the `zend_string` at an address has this text.
pub fn is_string(memory: impl Memory, string: usize, text: &[u8]) -> bool {
    let bytes = string.wrapping_add(offset!(memory, zend_string.val));
    field!(memory, string, zend_string.len) == Some(text.len())
        && text.iter().enumerate().all(|(at, &byte)| memory::word(memory, bytes.wrapping_add(at)) == Some(byte))
}

/// The address of the zval under a key.
pub fn find(memory: impl Memory, table: usize, key: &[u8]) -> Option<usize> {
    let hash = key.iter().fold(5381u64, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte as c_char as u64));
    let hash = hash | 1 << 63;
    let buckets: usize = memory::word(memory, table.wrapping_add(ELEMENTS))?;
    // The heads of the chains lie before the buckets, at negative indices.
    let head = (hash as u32 | field!(memory, table, zend_array.nTableMask)?) as i32;
    let mut index: u32 = memory::word(memory, buckets.wrapping_add_signed(head as isize * 4))?;
    for _ in 0..MAX_CHAIN {
        let bucket = buckets
            .wrapping_add(Some(index).filter(|&index| index != u32::MAX)? as usize * offset!(memory, Bucket.size_of));
        let name = field!(memory, bucket, Bucket.key)?;
        if field!(memory, bucket, Bucket.h)? == hash && name != 0 && is_string(memory, name, key) {
            return Some(bucket);
        }
        index = memory::word(memory, bucket.wrapping_add(offset!(memory, zval.u2)))?;
    }
    None
}

/// The keys and the addresses of the zvals, in order. Those that were removed are undefined.
pub fn entries(memory: impl Memory, table: usize) -> impl Iterator<Item = (Key, usize)> {
    let is_packed = memory::word::<u32>(memory, table.wrapping_add(offset!(memory, zend_array.u)))
        .is_some_and(|it| it & PACKED != 0);
    let stride = if is_packed && memory.layout().packs_zvals { ZVAL } else { offset!(memory, Bucket.size_of) };
    let first: usize = memory::word(memory, table.wrapping_add(ELEMENTS)).unwrap_or(0);
    (0..field!(memory, table, zend_array.nNumUsed).unwrap_or(0) as usize).map_while(move |index| {
        let zval = first.wrapping_add(index * stride);
        type_of(memory, zval)?;
        let key = match if is_packed { 0 } else { field!(memory, zval, Bucket.key)? } {
            0 => Key::Int(if is_packed { index as i64 } else { field!(memory, zval, Bucket.h)? as i64 }),
            name => Key::String(name),
        };
        Some((key, zval))
    })
}
