//! What call frames hold, whether they are running or wait in a generator or a fiber.

use std::iter::Take;

use prof_heap::{Block, Name, Step, Visitor};

use super::names::INTERNAL;
use super::objects::OBJECT;
use super::reader::{Entries, Entry, Reader, ZVAL, at};
use super::recognise::Sort;
use super::values::Scanner;
use crate::{globals, sys};

/// Calls whose arguments are being worked out nest no deeper than this in real code.
const MAX_PENDING_CALLS: usize = 64;

fn slot(frame: usize, index: usize) -> usize {
    frame.wrapping_add((sys::PROF_CALL_FRAME_SLOT + index) * ZVAL)
}

impl<'a, V: Visitor> Scanner<'a, V> {
    pub fn frame(&mut self, frame: usize) {
        let Some((reader, _)) = self.reader.within(frame) else { return };
        let function = reader.word(at!(frame, zend_execute_data.func));
        if function == 0 {
            return;
        }
        let names = self.names.function(reader, function);
        let step = |name| Step([names.name, name]);
        // A frame keeps its flags and its number of arguments in the spare bits of `This`.
        let this = at!(frame, zend_execute_data.This);
        let (flags, arguments) = (reader.int(at!(this, zval.u1)), reader.int(at!(this, zval.u2)) as usize);
        if flags & 0xff == sys::IS_OBJECT && flags & sys::ZEND_CALL_RELEASE_THIS != 0 {
            self.pointer(reader.word(this), Sort::Object, step(self.names.this));
        }
        if flags & sys::ZEND_CALL_CLOSURE != 0 {
            self.guess(function.wrapping_sub(OBJECT), step(self.names.temporary));
        }
        let Some(variables) = &names.variables else {
            return self.zvals(slot(frame, 0), arguments, step(self.names.argument));
        };

        let table = reader.word(at!(frame, zend_execute_data.symbol_table));
        if flags & sys::ZEND_CALL_HAS_SYMBOL_TABLE == 0 {
            variables.iter().enumerate().for_each(|(index, &name)| self.zval(reader, slot(frame, index), step(name)));
        } else if table != at!(globals::executor(), zend_executor_globals.symbol_table) {
            // An included file takes the variables over, and leaves stale copies in the slots of its includer.
            self.symbol_table(table, names.name, Step::named(names.name));
        }
        // Which temporaries are in use depends on the opline, and a running frame has not always saved that.
        let after_temporaries = variables.len() + names.temporaries;
        for index in variables.len()..after_temporaries {
            self.guess_zval(reader, slot(frame, index), step(self.names.temporary));
        }
        let extra = arguments.saturating_sub(names.parameters);
        self.zvals(slot(frame, after_temporaries), extra, step(self.names.argument));

        let mut call = reader.word(at!(frame, zend_execute_data.call));
        for _ in 0..MAX_PENDING_CALLS {
            let Some((reader, block)) = reader.within(call) else { break };
            let this = at!(call, zend_execute_data.This);
            let slots = (0..reader.int(at!(this, zval.u2)) as usize).map(|index| slot(call, index));
            for zval in slots.take_while(|&zval| (zval as u64) < block.address + block.bytes).chain([this]) {
                self.guess_zval(reader, zval, step(self.names.temporary));
            }
            call = reader.word(at!(call, zend_execute_data.prev_execute_data));
        }
    }

    /// Reports the globals, or the variables of a function that uses `include` or `$$name`, each below `scope`.
    pub fn symbol_table(&mut self, table: usize, scope: Name, own: Step) {
        let (reader, entries) = self.table_of_variables(table, own, INTERNAL);
        for Entry { value, kind, key } in entries {
            let step = Step([scope, self.names.symbol(reader, key)]);
            self.string(key, step);
            self.zval(reader, if kind == sys::IS_INDIRECT { reader.word(value) } else { value }, step);
        }
    }

    /// Reports a function's static variables, each below `scope`. Their names belong to the compiled code.
    pub fn static_variables(&mut self, table: usize, scope: Name, own: Step, kind: Name) {
        let (reader, entries) = self.table_of_variables(table, own, kind);
        entries.for_each(|entry| self.zval(reader, entry.value, Step([scope, self.names.variable(reader, entry.key)])));
    }

    /// Reports a table's own blocks, and gives its entries if they are in the heap.
    fn table_of_variables(&mut self, table: usize, own: Step, kind: Name) -> (Reader<'a>, Take<Entries<'a>>) {
        let entries = self.reader.entries(table);
        let (reader, block) = (entries.reader, entries.block);
        if let Some(block) = block {
            self.visitor.owns(own, kind, block, false);
        }
        self.part(table, own, kind);
        (reader, entries.take(if block.is_some() { usize::MAX } else { 0 }))
    }

    pub fn generator(&mut self, generator: usize, block: Block, class: Name) {
        let reader = self.reader;
        let frame = reader.word(at!(generator, zend_generator.execute_data));
        let function = reader.word(at!(frame, zend_execute_data.func));
        let name = if function == 0 { Name::NONE } else { self.names.function(reader, function).name };
        self.visitor.owns(Step::named(name), class, block, true);
        self.part(frame, Step::named(name), class);
        self.frame(frame);

        // What it has yielded or returned is most often in one of its variables too, and is better named by that.
        let step = Step([name, self.names.temporary]);
        let first = at!(generator, zend_generator.value);
        for zval in [first, first + ZVAL, first + 2 * ZVAL, at!(generator, zend_generator.values)] {
            self.guess_zval(reader, zval, step);
        }
        self.guess(reader.word(at!(generator, zend_generator.frozen_call_stack)), step);
        self.pointer(reader.word(at!(generator, zend_generator.node.parent)), Sort::Object, step);
    }

    #[cfg(php_fibers)]
    pub fn fiber(&mut self, fiber: usize, class: Name) {
        let reader = self.reader;
        self.zval(reader, at!(fiber, zend_fiber.fci.function_name), Step::NONE);
        self.zval(reader, at!(fiber, zend_fiber.result), Step::named(self.names.temporary));
        // A fiber that has resumed another is part of the running stack.
        let is_suspended = reader.int(at!(fiber, zend_fiber.context.status)) == sys::ZEND_FIBER_STATUS_SUSPENDED;
        if !is_suspended || reader.word(at!(fiber, zend_fiber.caller)) != 0 {
            return;
        }
        let mut frame = reader.word(at!(fiber, zend_fiber.execute_data));
        for _ in 0..self.heap.blocks.bytes as usize / size_of::<sys::zend_execute_data>() {
            let Some((reader, page)) = reader.within(frame) else { break };
            // A generator's frame belongs to the generator.
            if reader.int(at!(frame, zend_execute_data.This.u1)) & sys::ZEND_CALL_GENERATOR == 0 {
                self.visitor.owns(Step::named(self.names.call_stack), class, page, false);
                self.frame(frame);
            }
            frame = reader.word(at!(frame, zend_execute_data.prev_execute_data));
        }
    }

    #[cfg(not(php_fibers))]
    pub fn fiber(&mut self, _: usize, _: Name) {}
}
