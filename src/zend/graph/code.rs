//! The blocks of compiled code. Those that opcache holds lie outside the heap, and are passed over like any such block.

use prof_heap::{Step, Visitor};

use super::names::{INTERNAL, Row, STRING};
use super::reader::{WORD, at};
use super::values::Scanner;
use crate::globals::{self, global};
use crate::sys;

impl<V: Visitor> Scanner<'_, V> {
    pub fn code(&mut self) {
        let (reader, step) = (self.reader, self.row(Row::Code));
        let mut arena = global!(compiler.arena) as usize;
        while reader.within(arena).is_some() {
            self.part(arena, step, INTERNAL);
            arena = reader.word(at!(arena, zend_arena.prev));
        }
        let interned = at!(globals::compiler(), zend_compiler_globals.interned_strings);
        self.part(reader.table_data(interned), step, INTERNAL);
        reader.entries(interned).for_each(|entry| self.part(entry.key, step, STRING));
        for constant in self.user_constants() {
            self.structure(constant, size_of::<sys::zend_constant>(), step);
        }

        // Scripts and closures are in no table, but each that is in use has been named by now.
        let mut functions = self.names.met_functions.take();
        functions.retain(|&function| reader.byte(function) != sys::ZEND_INTERNAL_FUNCTION);
        functions.extend(self.user_functions());
        for class in self.user_classes().into_iter().filter(|&class| reader.within(class).is_some()) {
            self.class(class, step);
            functions.extend(self.user_methods(class));
        }
        let mut is_done = rustc_hash::FxHashSet::default();
        while let Some(function) = functions.pop() {
            if reader.within(function).is_some() && is_done.insert(function) {
                self.function(function, step, &mut functions);
            }
        }
    }

    fn class(&mut self, class: usize, step: Step) {
        let reader = self.reader;
        self.structure(class, size_of::<sys::zend_class_entry>(), step);
        let count = reader.int(at!(class, zend_class_entry.default_properties_count)) as usize;
        self.zvals(reader.word(at!(class, zend_class_entry.default_properties_table)), count, step);
        let count = reader.int(at!(class, zend_class_entry.default_static_members_count)) as usize;
        self.zvals(reader.word(at!(class, zend_class_entry.default_static_members_table)), count, step);
        for (info, _) in reader.pointers(at!(class, zend_class_entry.properties_info)) {
            self.structure(info, size_of::<sys::zend_property_info>(), step);
        }
        for (constant, _) in reader.pointers(at!(class, zend_class_entry.constants_table)) {
            self.structure(constant, size_of::<sys::zend_class_constant>(), step);
        }
    }

    /// Adds the functions that are declared inside it to `inner`.
    fn function(&mut self, function: usize, step: Step, inner: &mut Vec<usize>) {
        let reader = self.reader;
        self.elements(reader.word(at!(function, zend_op_array.static_variables)), step, INTERNAL, step);
        self.structure(function, size_of::<sys::zend_op_array>(), step);
        let count = reader.int(at!(function, zend_op_array.last_literal)) as usize;
        self.zvals(reader.word(at!(function, zend_op_array.literals)), count, step);
        #[cfg(php_inner_functions)]
        if let table = reader.word(at!(function, zend_op_array.dynamic_func_defs))
            && let Some((reader, block)) = reader.within(table)
        {
            let count = reader.int(at!(function, zend_op_array.num_dynamic_func_defs)) as usize;
            inner.extend((0..count.min(block.bytes as usize / WORD)).map(|index| reader.word(table + index * WORD)));
        }
        #[cfg(not(php_inner_functions))]
        let _ = inner;
    }

    /// Reports a structure that has no stale fields, and each block that it points to.
    fn structure(&mut self, start: usize, bytes: usize, step: Step) {
        let Some((reader, block)) = self.reader.within(start) else { return };
        self.visitor.owns(step, INTERNAL, block, false);
        (start..start + bytes).step_by(WORD).for_each(|field| self.part(reader.word(field), step, INTERNAL));
    }
}
