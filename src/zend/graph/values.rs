//! What strings, arrays, references and plain memory consist of.

use prof_heap::{Name, Step, Value, Visitor};

use super::names::{ARRAY, INTERNAL, Names, REFERENCE, RESOURCE, STRING};
use super::reader::{Reader, WORD, ZVAL, at};
use super::recognise::{Heap, Sort, address_of, has_table_size};
use crate::sys;

/// Tells a visitor what it finds.
pub(super) struct Scanner<'a, V> {
    pub heap: &'a Heap,
    pub names: &'a Names,
    /// It is quick for the value that is being visited.
    pub reader: Reader<'a>,
    pub visitor: &'a mut V,
}

impl<'a, V: Visitor> Scanner<'a, V> {
    #[inline]
    pub fn new(heap: &'a Heap, visitor: &'a mut V) -> Self {
        Self { heap, names: &heap.names, reader: heap.reader(), visitor }
    }

    #[inline]
    pub fn value(&mut self, value: Value) {
        let address = address_of(value);
        let Some((reader, block)) = self.reader.within(address) else { return };
        self.reader = reader;
        match Sort::of(value) {
            Sort::Object => self.object(address, block),
            Sort::String => self.visitor.owns(Step::NONE, STRING, block, true),
            Sort::Array => {
                self.visitor.owns(Step::NONE, ARRAY, block, true);
                self.elements(address, Step::NONE, ARRAY, Step::ELEMENT);
            }
            Sort::Reference => {
                self.visitor.owns(Step::NONE, REFERENCE, block, false);
                self.zval(reader, at!(address, zend_reference.val), Step::NONE);
            }
            Sort::Resource => {
                self.visitor.owns(Step::NONE, RESOURCE, block, true);
                self.guess(reader.word(at!(address, zend_resource.ptr)), Step::NONE);
            }
            Sort::Memory => {
                self.visitor.owns(Step::NONE, INTERNAL, block, false);
                self.guess_from(address, block.bytes as usize, Step::NONE);
            }
        }
    }

    /// Reports the value of the zval at an address. Interned strings and immutable arrays are not counted, and so are
    /// left out.
    #[inline(always)]
    pub fn zval(&mut self, reader: Reader, zval: usize, step: Step) {
        let type_info = reader.int(at!(zval, zval.u1));
        if type_info >> sys::Z_TYPE_FLAGS_SHIFT & sys::IS_TYPE_REFCOUNTED != 0 {
            self.counted(reader.word(zval), type_info & 0xff, step);
        }
    }

    fn counted(&mut self, address: usize, kind: u32, step: Step) {
        let sort = match kind {
            sys::IS_STRING => return self.string(address, step),
            sys::IS_ARRAY => Sort::Array,
            sys::IS_OBJECT => Sort::Object,
            sys::IS_RESOURCE => Sort::Resource,
            sys::IS_REFERENCE => Sort::Reference,
            sys::IS_CONSTANT_AST => return self.part(address, step, INTERNAL),
            _ => return,
        };
        self.pointer(address, sort, step);
    }

    /// Reports this many zvals in a row, as far as their block goes.
    pub fn zvals(&mut self, first: usize, count: usize, step: Step) {
        let Some((reader, block)) = self.reader.within(first) else { return };
        let room = ((block.address + block.bytes) as usize - first) / ZVAL;
        (0..count.min(room)).for_each(|index| self.zval(reader, first + index * ZVAL, step));
    }

    #[inline]
    pub fn pointer(&mut self, address: usize, sort: Sort, step: Step) {
        if let Some(value) = self.heap.recognise(address).filter(|&value| Sort::of(value) == sort) {
            self.visitor.holds(step, value);
        }
    }

    #[inline]
    pub fn string(&mut self, address: usize, step: Step) {
        let Some((reader, block)) = self.reader.within(address) else { return };
        let header = reader.header(address) & (!sys::GC_FLAGS_MASK | sys::IS_STR_INTERNED);
        if header != sys::IS_STRING || block.address != address as u64 {
            return;
        }
        match reader.int(address) {
            1 => self.visitor.owns(step, STRING, block, true),
            _ => self.visitor.holds(step, Sort::String.at(address, block)),
        }
    }

    /// Reports the block around an address, if there is one, as a part of the value that is being visited.
    pub fn part(&mut self, address: usize, step: Step, kind: Name) {
        if let Some((_, block)) = self.reader.within(address) {
            self.visitor.owns(step, kind, block, false);
        }
    }

    /// Reports a `HashTable`'s storage at one step, and its keys and values at another.
    #[inline]
    pub fn elements(&mut self, table: usize, storage: Step, kind: Name, step: Step) {
        let entries = self.reader.entries(table);
        let (reader, Some(block)) = (entries.reader, entries.block) else { return };
        self.visitor.owns(storage, kind, block, false);
        for entry in entries {
            if entry.key != 0 {
                self.string(entry.key, step);
            }
            match entry.kind {
                sys::IS_PTR => self.guess(reader.word(entry.value), step),
                _ => self.zval(reader, entry.value, step),
            }
        }
    }

    pub fn guess(&mut self, address: usize, step: Step) {
        if let Some(value) = self.heap.recognise(address) {
            self.visitor.may_hold(step, value);
        }
    }

    /// For a zval that may be stale. Its address may since have been given to a block that no zval could hold.
    pub fn guess_zval(&mut self, reader: Reader, zval: usize, step: Step) {
        if let Some(value) = self.heap.recognise(reader.word(zval)).filter(|&value| Sort::of(value) != Sort::Memory) {
            self.visitor.may_hold(step, value);
        }
    }

    /// Reports each word of a structure that looks like a pointer, and the contents of each `HashTable` inside it.
    pub fn guess_from(&mut self, start: usize, bytes: usize, step: Step) {
        let end = start.saturating_add(bytes);
        for address in (start..end).step_by(WORD) {
            let word = self.reader.word(address);
            if end - address >= size_of::<sys::zend_array>() && self.is_table(address, word) {
                self.guess_elements(address, step);
            } else if word != 0 {
                self.guess(word, step);
            }
        }
    }

    /// A table's hash part lies before its elements, and its mask is that part's negative length.
    fn is_table(&self, address: usize, first_word: usize) -> bool {
        let reader = self.reader;
        (first_word >> 32) as u32 & !sys::GC_FLAGS_MASK == sys::IS_ARRAY && has_table_size(reader, address) && {
            let (data, mask) = (reader.table_data(address), reader.int(at!(address, zend_array.nTableMask)) as i32);
            self.heap.blocks.starting_at(data.wrapping_add_signed(mask as isize * 4)).is_some()
        }
    }

    fn guess_elements(&mut self, table: usize, step: Step) {
        self.part(self.reader.table_data(table), step, INTERNAL);
        let entries = self.reader.entries(table);
        let reader = entries.reader;
        for entry in entries {
            self.guess(entry.key, step);
            if entry.kind >= sys::IS_STRING {
                self.guess(reader.word(entry.value), step);
            }
        }
    }
}
