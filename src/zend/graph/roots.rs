//! Where the paths begin.

use prof_heap::{Name, Step, Visitor};
use prof_vm::memory;
use rustc_hash::FxHashSet;

use super::blocks::Position;
use super::names::{self, INTERNAL, Label, Row};
use super::reader::{WORD, ZVAL, at};
use super::recognise::{ARRAY_BLOCK, Sort};
use super::values::Scanner;
use crate::globals::{self, global};
use crate::sys;

/// The groups of roots, in the order in which they are charged.
pub(super) enum Roots {
    /// What outlasts every function: globals, static properties and variables, constants and callbacks.
    Lasting,
    /// Each running frame, outermost first.
    Frame(usize),
    Code,
    /// The tables of PHP and its extensions.
    Engine,
}

fn executor() -> usize {
    globals::executor() as usize
}

impl<V: Visitor> Scanner<'_, V> {
    pub fn roots(&mut self, roots: Roots) {
        match roots {
            Roots::Lasting => {
                let globals = at!(executor(), zend_executor_globals.symbol_table);
                self.symbol_table(globals, Name::NONE, self.row(Row::Engine));
                self.statics();
                self.constants();
                self.callbacks();
            }
            Roots::Frame(frame) => {
                if self.reader.int(at!(frame, zend_execute_data.This.u1)) & sys::ZEND_CALL_GENERATOR == 0 {
                    self.part(frame, Step::named(self.names.call_stack), INTERNAL);
                }
                self.frame(frame);
            }
            Roots::Code => self.code(),
            Roots::Engine => self.engine(),
        }
    }

    pub fn row(&self, row: Row) -> Step {
        Step::named(self.names.of(Label::Row(row)))
    }

    /// What is written in PHP, of a table whose first `lasting` places outlive the request. Those hold the thousands of
    /// built-in entries, which are not read, and after them what was preloaded.
    fn users_entries(&self, table: usize, lasting: u32, is_users: impl Fn(usize) -> bool) -> Vec<usize> {
        let (earlier, later) = self.reader.entries(table).split_at(lasting as usize);
        let preloaded = Vec::from_iter(earlier.pointers().rev().map(|(it, _)| it).take_while(|&it| is_users(it)));
        // All are listed first, as the table and its entries would push each other out of the reader's cache.
        let later = Vec::from_iter(later.pointers().map(|(it, _)| it));
        preloaded.into_iter().rev().chain(later.into_iter().filter(|&it| is_users(it))).collect()
    }

    fn is_user_function(&self, function: usize) -> bool {
        self.reader.byte(function) == sys::ZEND_USER_FUNCTION
    }

    pub fn user_functions(&self) -> Vec<usize> {
        let (table, lasting) = (global!(executor.function_table), global!(executor.persistent_functions_count));
        self.users_entries(table as usize, lasting, |function| self.is_user_function(function))
    }

    pub fn user_methods(&self, class: usize) -> Vec<usize> {
        self.users_entries(at!(class, zend_class_entry.function_table), 0, |method| self.is_user_function(method))
    }

    pub fn user_classes(&self) -> Vec<usize> {
        let (table, lasting) = (global!(executor.class_table), global!(executor.persistent_classes_count));
        self.users_entries(table as usize, lasting, |class| names::is_user_class(self.reader, class))
    }

    /// The global constants that lie in the heap.
    pub fn user_constants(&self) -> Vec<usize> {
        let (table, lasting) = (global!(executor.zend_constants), global!(executor.persistent_constants_count));
        self.users_entries(table as usize, lasting, |constant| self.reader.within(constant).is_some())
    }

    fn statics(&mut self) {
        let (reader, mut tables) = (self.reader, FxHashSet::default());
        let mut functions = self.user_functions();
        for class in self.user_classes() {
            self.static_properties(class);
            self.class_constants(class);
            functions.extend(self.user_methods(class));
        }
        for function in functions {
            let table = reader.mapped(at!(function, zend_op_array.static_variables_ptr__ptr));
            // An inherited method may share its table with the parent's.
            if reader.within(table).is_some() && tables.insert(table) {
                self.static_variables(table, self.names.function(reader, function).name, self.row(Row::Code), INTERNAL);
            }
        }
    }

    fn static_properties(&mut self, class: usize) {
        let reader = self.reader;
        let table = reader.mapped(at!(class, zend_class_entry.static_members_table__ptr));
        if reader.within(table).is_none() {
            return;
        }
        self.part(table, self.row(Row::Code), INTERNAL);
        for (info, _) in reader.pointers(at!(class, zend_class_entry.properties_info)) {
            if reader.int(at!(info, zend_property_info.flags)) & sys::ZEND_ACC_STATIC != 0
                && let Some(name) = names::property_name(reader, info)
            {
                // The slot of an inherited property only points to the parent's, and so is passed over.
                let slot = table + reader.int(at!(info, zend_property_info.offset)) as usize * ZVAL;
                self.named_root(slot, |it| it.names.member(reader, class, class, "::$", &name));
            }
        }
    }

    fn class_constants(&mut self, class: usize) {
        let reader = self.reader;
        let mut tables = vec![at!(class, zend_class_entry.constants_table)];
        // Opcache's classes keep the constants that are worked out at run time in a table of their own.
        #[cfg(php_mutable_class_data)]
        {
            let data = reader.mapped(at!(class, zend_class_entry.mutable_data__ptr));
            tables.push(reader.word(at!(data, zend_class_mutable_data.constants_table)));
        }
        tables.retain(|&table| reader.within(reader.table_data(table)).is_some());
        for (constant, key) in tables.into_iter().flat_map(|table| reader.pointers(table)) {
            if reader.word(at!(constant, zend_class_constant.ce)) == class {
                let name = || memory::string(reader, key).unwrap_or_default();
                self.named_root(constant, |it| it.names.member(reader, class, class, "::", &name()));
            }
        }
    }

    fn constants(&mut self) {
        let reader = self.reader;
        for constant in self.user_constants() {
            let name = reader.word(at!(constant, zend_constant.name));
            let text = || memory::string(reader, name).filter(|_| names::is_from_code(reader, name));
            self.named_root(constant, |it| it.names.of(Label::Step(text().unwrap_or("[constant]".into()))));
        }
    }

    /// Reports a zval, which is named only if it holds something. An expression that is yet to be worked out is code.
    fn named_root(&mut self, zval: usize, name: impl FnOnce(&Self) -> Name) {
        let kind = self.reader.byte(at!(zval, zval.u1));
        if kind == sys::IS_CONSTANT_AST {
            self.zval(self.reader, zval, self.row(Row::Code));
        } else if kind >= sys::IS_STRING && self.reader.within(self.reader.word(zval)).is_some() {
            self.zval(self.reader, zval, Step::named(name(self)));
        }
    }

    fn callbacks(&mut self) {
        let (reader, executor) = (self.reader, executor());
        let handlers = [
            (
                "[error handlers]",
                at!(executor, zend_executor_globals.user_error_handler),
                at!(executor, zend_executor_globals.user_error_handlers),
            ),
            (
                "[exception handlers]",
                at!(executor, zend_executor_globals.user_exception_handler),
                at!(executor, zend_executor_globals.user_exception_handlers),
            ),
        ];
        for (name, current, earlier) in handlers {
            let (step, (elements, len)) = (Step::named(self.names.step(name)), self.stack(earlier));
            self.zval(reader, current, step);
            self.part(elements, step, INTERNAL);
            self.zvals(elements, len, step);
        }
        // SAFETY: it reads a global of this thread.
        let shutdown_functions = unsafe { sys::prof_shutdown_functions() } as usize;
        self.pointer(shutdown_functions, Sort::Array, Step::named(self.names.step("[shutdown functions]")));
        self.autoloaders();

        // SAFETY: it gives the address of a global of this thread.
        let (elements, len) = self.stack(unsafe { sys::prof_output_handlers() } as usize);
        let step = self.row(Row::Output);
        self.part(elements, step, INTERNAL);
        for handler in (0..len).map(|index| reader.word(elements + index * WORD)) {
            self.part(reader.word(at!(handler, php_output_handler.buffer.data)), step, names::STRING);
            self.guess(handler, step);
        }
    }

    /// The elements of a `zend_stack`, and their number.
    fn stack(&self, stack: usize) -> (usize, usize) {
        let (elements, len) = (at!(stack, zend_stack.elements), at!(stack, zend_stack.top));
        (self.reader.word(elements), self.reader.int(len) as usize)
    }

    /// No symbol leads to SPL's table of autoloaders. It is known by its entries: pointers to small blocks that begin
    /// with the address of a function, and go on with the function's object or closure.
    fn autoloaders(&mut self) {
        let (step, mut position) = (Step::named(self.names.step("[autoloaders]")), Position::default());
        while let Some(block) = self.heap.blocks.next_of_size(&mut position, &[ARRAY_BLOCK], |_| true) {
            let table = block.address as usize;
            let Some((reader, _)) = self.reader.within(table) else { continue };
            let is_of_values =
                reader.word(at!(table, zend_array.pDestructor)) == sys::zval_ptr_dtor as *const () as usize;
            if reader.header(table) & !sys::GC_FLAGS_MASK != sys::IS_ARRAY || is_of_values {
                continue;
            }
            let is_loader = |(entry, _): (usize, usize)| {
                let function = reader.word(entry);
                reader.within(entry).is_some_and(|(_, block)| block.bytes < ARRAY_BLOCK)
                    && [sys::ZEND_USER_FUNCTION, sys::ZEND_INTERNAL_FUNCTION].contains(&reader.byte(function))
                    && reader.string(at!(function, zend_op_array.function_name)).is_some()
            };
            if reader.within(reader.table_data(table)).is_some() && reader.pointers(table).next().is_some_and(is_loader)
            {
                self.guess(table, step);
            }
        }
    }

    fn engine(&mut self) {
        let (reader, step) = (self.reader, self.row(Row::Engine));
        // These two point to values that they do not hold, so they must not be searched.
        self.part(self.heap.objects.buckets, step, INTERNAL);
        let mut page = global!(executor.vm_stack) as usize;
        while reader.within(page).is_some() {
            self.part(page, Step::named(self.names.call_stack), INTERNAL);
            page = reader.word(at!(page, _zend_vm_stack.prev));
        }
        #[cfg(php_error_backtraces)]
        self.zval(reader, at!(executor(), zend_executor_globals.last_fatal_error_backtrace), self.row(Row::Backtrace));
        #[cfg(php_observers)]
        self.part(global!(executor.get_gc_buffer.start) as usize, step, INTERNAL);

        self.guess_from(globals::core() as usize, size_of::<sys::php_core_globals>(), step);
        self.guess_from(globals::sapi() as usize, size_of::<sys::sapi_globals_struct>(), step);
        for (module, _) in reader.pointers(&raw const sys::module_registry as usize) {
            let name = c_string(self, reader.word(at!(module, zend_module_entry.name)));
            let name = self.names.of(Label::Step([b"[extension ", &*name, b"]"].concat()));
            // SAFETY: the module is a registered one, and it gives the address of its globals for this thread.
            let globals = unsafe { sys::prof_module_globals(module as _) } as usize;
            self.guess_from(globals, reader.word(at!(module, zend_module_entry.globals_size)), Step::named(name));
        }
        self.guess_from(executor(), size_of::<sys::zend_executor_globals>(), step);
        self.guess_from(globals::compiler() as usize, size_of::<sys::zend_compiler_globals>(), step);
    }
}

fn c_string<V>(scanner: &Scanner<V>, address: usize) -> Vec<u8> {
    (0..64).map(|index| scanner.reader.byte(address + index) as u8).take_while(|&byte| byte != 0).collect()
}
