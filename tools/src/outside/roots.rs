//! The values of a request that no frame leads to, such as the route that a framework has matched.

use prof_vm::data::{Class, Data, Instance, Roots, Table};
use prof_vm::{field, memory, offset};

use super::interpreter::Interpreter;
use super::memory::View;

/// Each object costs a system call, and those of a framework's core are among the first.
const MAX_OBJECTS: usize = 2048;
const MAX_ANCESTORS: usize = 32;
const WORD: usize = size_of::<usize>();

pub struct RequestRoots<'a> {
    pub php: &'a Interpreter,
    pub memory: View<'a>,
}

impl<'a> RequestRoots<'a> {
    fn word(&self, address: usize, offset: usize) -> Option<usize> {
        memory::word(self.memory, address.wrapping_add(offset)).filter(|&word| word != 0)
    }

    fn class(&self, name: &[u8]) -> Option<usize> {
        Table::at(self.memory, self.word(self.php.globals.compiler, self.php.fields.classes)?)?.pointer(name)
    }

    /// An entry of `$_SERVER`, once a script has used that.
    pub fn server_variable(&self, name: &[u8]) -> Option<Vec<u8>> {
        const TRACK_VARS_SERVER: usize = 3;
        let offset = self.php.fields.http_globals + TRACK_VARS_SERVER * offset!(self.memory, zval.size_of);
        Data::at(self.memory, self.php.globals.core.wrapping_add(offset))?.array()?.get(name)?.text()?.to_vec()
    }
}

impl<'a> Roots<View<'a>> for RequestRoots<'a> {
    fn global(&self, name: &[u8]) -> Option<Data<View<'a>>> {
        Table::at(self.memory, self.php.globals.executor.wrapping_add(self.php.fields.symbol_table))?.get(name)
    }

    /// As `ZEND_MAP_PTR_GET` does it: an odd number is the offset of a slot in the request's map.
    fn static_property(&self, class: &[u8], name: &[u8]) -> Option<Data<View<'a>>> {
        let (class, fields) = (self.class(class)?, &self.php.fields);
        let table = match self.word(class, fields.static_members)? {
            // From PHP 8.1, the map's address makes up for the odd bit.
            offset if offset % 2 == 1 => self.word(
                self.word(self.php.globals.compiler, fields.pointer_map)?.wrapping_add(offset) & !(WORD - 1),
                0,
            )?,
            slot if self.php.version.as_str() < "8.2" => self.word(slot, 0)?,
            table => table,
        };
        Class::at(self.memory, class).static_property(table, name)
    }

    fn instances(&self, class: &[u8]) -> Option<impl Iterator<Item = Instance<View<'a>>>> {
        let (class, fields, executor) = (self.class(class)?, &self.php.fields, self.php.globals.executor);
        let (first, end) = (self.word(executor, fields.objects)?, self.word(executor, fields.object_count)? as u32);
        // A slot is odd unless it holds a live object.
        let objects = (1..MAX_OBJECTS.min(end as usize)).filter_map(move |handle| self.word(first, handle * WORD));
        let is_instance = move |&object: &usize| {
            let own = (object % 2 == 0).then(|| field!(self.memory, object, zend_object.ce)).flatten();
            std::iter::successors(own, |&it| self.word(it, fields.parent_class))
                .take(MAX_ANCESTORS)
                .any(|it| it == class)
        };
        Some(objects.filter(is_instance).map(|object| Instance::at(self.memory, object)))
    }
}
