//! What objects hold: their properties, and for built-in classes what they keep beside those.
//!
//! A built-in class puts its own fields before the `zend_object`, at the start of the block. Only those of closures,
//! generators and fibers come after it.

use prof_heap::{Block, Name, Step, Visitor};
use rustc_hash::FxHashMap;

use super::names::{ClassNames, Special};
use super::reader::{Reader, WORD, ZVAL, at};
use super::recognise::Sort;
use super::values::Scanner;
use crate::sys;

pub(super) const OBJECT: usize = size_of::<sys::zend_object>();

impl<V: Visitor> Scanner<'_, V> {
    #[inline]
    pub fn object(&mut self, object: usize, block: Block) {
        let reader = self.reader;
        let class = self.names.class(reader, reader.word(at!(object, zend_object.ce)));
        match class.special {
            Some(Special::Closure) => return self.closure(object, block, class.name),
            Some(Special::Generator) => return self.generator(object, block, class.name),
            _ => self.visitor.owns(Step::NONE, class.name, block, true),
        }

        let (start, end) = (block.address as usize, (block.address + block.bytes) as usize);
        let slots = (at!(object, zend_object.properties_table)..end).step_by(ZVAL);
        slots.zip(&class.properties).for_each(|(slot, &name)| self.zval(reader, slot, Step::named(name)));
        let table = reader.word(at!(object, zend_object.properties));
        if table != 0 {
            self.dynamic_properties(table, &class);
        }
        if !self.heap.objects.lazy.is_empty()
            && let Some(&info) = self.heap.objects.lazy.get(&(reader.int(at!(object, zend_object.handle)) as usize))
        {
            self.guess(info, Step::named(class.internal));
        }

        match class.special {
            Some(Special::Fiber) => self.fiber(object, class.name),
            Some(Special::ArrayObject) => self.zval(reader, start, Step::NONE),
            Some(Special::WeakMap) => self.elements(start, Step::NONE, class.name, Step::ELEMENT),
            Some(Special::ObjectStorage) => self.object_storage(start, class.name),
            Some(Special::LinkedList) => self.linked_list(reader.word(start), class.name),
            Some(Special::FixedArray) => {
                let (len, elements) = (reader.word(start), reader.word(start + WORD));
                self.part(elements, Step::NONE, class.name);
                self.zvals(elements, len, Step::ELEMENT);
            }
            Some(_) => {}
            None if start < object => self.guess_from(start, object - start, Step::named(class.internal)),
            // An iterator of the engine's is an object with further fields.
            None if class.is_builtin && class.properties.is_empty() => {
                self.guess_from(object + OBJECT, end.saturating_sub(object + OBJECT), Step::named(class.internal));
            }
            None => {}
        }
    }

    /// The table also has an entry for each declared property, which only points to its slot.
    fn dynamic_properties(&mut self, table: usize, class: &ClassNames) {
        let step = Step::named(class.dynamic);
        // A cast between an array and an object leaves both with the same table.
        if self.reader.int(table) > 1 {
            return self.pointer(table, Sort::Array, step);
        }
        if self.heap.recognise(table).is_some_and(|value| Sort::of(value) == Sort::Array) {
            self.part(table, Step::NONE, class.name);
            self.elements(table, Step::NONE, class.name, step);
        }
    }

    /// A closure has a copy of its function, and then its `$this`. The variables that it uses are static ones.
    fn closure(&mut self, object: usize, block: Block, class: Name) {
        let (reader, function) = (self.reader, object + OBJECT);
        let names = self.names.function(reader, function);
        let own = Step::named(names.name);
        self.visitor.owns(own, class, block, true);
        self.zval(reader, function + size_of::<sys::zend_function>(), Step([names.name, self.names.this]));
        let flags = reader.int(at!(function, zend_op_array.fn_flags));
        if names.variables.is_some() && flags & sys::ZEND_ACC_HEAP_RT_CACHE != 0 {
            self.part(reader.word(at!(function, zend_op_array.run_time_cache__ptr)), own, class);
        }
        // A closure that was made from a named function shares that function's static variables.
        if names.variables.is_some() && flags & sys::ZEND_ACC_FAKE_CLOSURE == 0 {
            let table = reader.mapped(at!(function, zend_op_array.static_variables_ptr__ptr));
            self.static_variables(table, names.name, own, class);
        }
    }

    /// Each entry points to a pair of the object and its data. Older releases keep the object in a whole zval.
    fn object_storage(&mut self, table: usize, class: Name) {
        self.part(self.reader.table_data(table), Step::NONE, class);
        for (pair, key) in self.reader.pointers(table) {
            let Some((reader, block)) = self.reader.within(pair) else { continue };
            self.visitor.owns(Step::NONE, class, block, false);
            self.string(key, Step::NONE);
            self.pointer(reader.word(pair), Sort::Object, Step::ELEMENT);
            self.last_zval(reader, block, WORD);
        }
    }

    /// A list starts with its first link. A link has the previous one, the next one, in older releases a count, and a
    /// zval.
    fn linked_list(&mut self, list: usize, class: Name) {
        self.part(list, Step::NONE, class);
        let (mut previous, mut link) = (0, self.reader.word(list));
        while let Some((reader, block)) = self.reader.within(link).filter(|(reader, _)| reader.word(link) == previous) {
            self.visitor.owns(Step::NONE, class, block, false);
            self.last_zval(reader, block, 2 * WORD);
            (previous, link) = (link, reader.word(link + WORD));
        }
    }

    /// Reports the zval that lies at this offset in a block, or in older releases one word further. The wrong place of
    /// the two holds no address of a value.
    fn last_zval(&mut self, reader: Reader, block: Block, offset: usize) {
        for offset in [offset, offset + WORD].into_iter().filter(|offset| offset + ZVAL <= block.bytes as usize) {
            self.zval(reader, block.address as usize + offset, Step::ELEMENT);
        }
    }
}

/// What the engine keeps for each lazy object, by the object's handle.
#[cfg(php_lazy_objects)]
pub(super) fn lazy_objects(reader: Reader) -> FxHashMap<usize, usize> {
    let table = at!(crate::globals::executor(), zend_executor_globals.lazy_objects_store.infos);
    let (first, is_packed) = (reader.table_data(table), reader.is_packed(table));
    // A packed table has no room for keys, and an entry's position is its key.
    let handle = |value: usize| if is_packed { (value - first) / ZVAL } else { reader.word(at!(value, Bucket.h)) };
    reader.entries(table).map(|entry| (handle(entry.value), reader.word(entry.value))).collect()
}

#[cfg(not(php_lazy_objects))]
pub(super) fn lazy_objects(_: Reader) -> FxHashMap<usize, usize> {
    FxHashMap::default()
}
