//! Strings, arrays, objects and classes.

use super::table::{self, Key, ZVAL};
use crate::function::Function;
use crate::memory::{self, Memory, type_of};
use crate::{constant, field, offset};

/// A value of any type but null and float, which have no use here.
#[derive(Clone, Copy)]
pub enum Data<M> {
    Bool(bool),
    Int(i64),
    Text(Text<M>),
    Array(Table<M>),
    Object(Instance<M>),
    /// The address of a `zend_resource`.
    Resource(usize),
}

/// A `zend_string`.
#[derive(Clone, Copy)]
pub struct Text<M>(pub(super) M, pub(super) usize);

/// An array, or one of the engine's own tables.
#[derive(Clone, Copy)]
pub struct Table<M>(pub(super) M, pub(super) usize);

/// A `zend_object`.
#[derive(Clone, Copy)]
pub struct Instance<M>(pub(super) M, usize);

/// A `zend_class_entry`.
#[derive(Clone, Copy)]
pub struct Class<M>(pub(super) M, pub(super) usize);

/// The ways to values that no frame leads to. The names of classes are in lower case.
pub trait Roots<M> {
    fn global(&self, name: &[u8]) -> Option<Data<M>>;
    fn static_property(&self, class: &[u8], name: &[u8]) -> Option<Data<M>>;
    /// The objects of a class and its descendants, roughly from the oldest on. `None` if the class is not loaded.
    fn instances(&self, class: &[u8]) -> Option<impl Iterator<Item = Instance<M>>>;
}

impl<M: Memory> Data<M> {
    /// The value of the zval at an address, behind any reference.
    pub fn at(memory: M, mut zval: usize) -> Option<Self> {
        // A symbol table's entry can point to a variable, which can hold a reference.
        for _ in 0..3 {
            let value: usize = memory::word(memory, zval)?;
            zval = match type_of(memory, zval)? {
                kind if kind == constant!(memory, IS_STRING) => return Some(Self::Text(Text(memory, value))),
                kind if kind == constant!(memory, IS_OBJECT) => return Some(Self::Object(Instance(memory, value))),
                kind if kind == constant!(memory, IS_ARRAY) => return Some(Self::Array(Table(memory, value))),
                kind if kind == constant!(memory, IS_LONG) => return Some(Self::Int(value as i64)),
                kind if kind == constant!(memory, IS_RESOURCE) => return Some(Self::Resource(value)),
                kind if kind == constant!(memory, IS_TRUE) => return Some(Self::Bool(true)),
                kind if kind == constant!(memory, IS_FALSE) => return Some(Self::Bool(false)),
                kind if kind == constant!(memory, IS_INDIRECT) => value,
                kind if kind == constant!(memory, IS_REFERENCE) => {
                    value.wrapping_add(offset!(memory, zend_reference.val))
                }
                _ => return None,
            };
        }
        None
    }

    pub fn text(self) -> Option<Text<M>> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn int(self) -> Option<i64> {
        if let Self::Int(int) = self { Some(int) } else { None }
    }

    pub fn array(self) -> Option<Table<M>> {
        if let Self::Array(table) = self { Some(table) } else { None }
    }

    pub fn object(self) -> Option<Instance<M>> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// An object's property or an array's element.
    pub fn member(self, name: &[u8]) -> Option<Self> {
        match self {
            Self::Object(object) => object.property(object.class()?, name),
            Self::Array(table) => table.get(name),
            _ => None,
        }
    }

    /// Whether PHP takes it for true, but that any array is.
    pub fn is_true(self) -> bool {
        match self {
            Self::Bool(value) => value,
            Self::Int(int) => int != 0,
            Self::Text(text) => text.length().is_some_and(|len| len > 0) && !text.is(b"0"),
            Self::Array(_) | Self::Object(_) | Self::Resource(_) => true,
        }
    }
}

impl<M: Memory> Text<M> {
    fn length(self) -> Option<usize> {
        field!(self.0, self.1, zend_string.len)
    }

    pub fn address(self) -> usize {
        self.1
    }

    /// At most its first 4 KiB.
    pub fn to_vec(self) -> Option<Vec<u8>> {
        memory::string(self.0, self.1)
    }

    pub fn is(self, text: &[u8]) -> bool {
        table::is_string(self.0, self.1, text)
    }

    /// The address of a string that PHP keeps until the request ends, as it does a literal of the source.
    pub fn interned(self) -> Option<usize> {
        memory::is_interned(self.0, self.1)?.then_some(self.1)
    }
}

impl<M: Memory> Instance<M> {
    pub fn at(memory: M, address: usize) -> Self {
        Self(memory, address)
    }

    pub fn class(self) -> Option<Class<M>> {
        Some(Class(self.0, field!(self.0, self.1, zend_object.ce)?))
    }

    /// A property as code of `scope` sees it, which is the object's class or an ancestor. No hook or `__get` runs.
    pub fn property(self, scope: Class<M>, name: &[u8]) -> Option<Data<M>> {
        let Self(memory, object) = self;
        match scope.property(name).or_else(|| self.class()?.property(name)) {
            // A virtual property has no slot.
            Some((offset, is_static)) => {
                Data::at(memory, object.wrapping_add(Some(offset).filter(|_| !is_static && offset != u32::MAX)? as _))
            }
            None => Table::at(memory, field!(memory, object, zend_object.properties)?)?.get(name),
        }
    }

    /// The properties that the object's class does not declare, as in a `stdClass`.
    pub fn dynamic_properties(self) -> Option<Table<M>> {
        Table::at(self.0, field!(self.0, self.1, zend_object.properties)?)
    }
}

impl<M: Memory> Class<M> {
    pub fn at(memory: M, address: usize) -> Self {
        Self(memory, address)
    }

    pub fn address(self) -> usize {
        self.1
    }

    pub fn name(self) -> Option<Text<M>> {
        Some(Text(self.0, field!(self.0, self.1, zend_class_entry.name)?))
    }

    /// The offset of a declared property, and whether it is static.
    fn property(self, name: &[u8]) -> Option<(u32, bool)> {
        let info =
            Table(self.0, self.1.wrapping_add(offset!(self.0, zend_class_entry.properties_info))).pointer(name)?;
        let is_static = field!(self.0, info, zend_property_info.flags)? & constant!(self.0, ZEND_ACC_STATIC) != 0;
        Some((field!(self.0, info, zend_property_info.offset)?, is_static))
    }

    /// `table` is the address of the class's static properties in this request.
    pub fn static_property(self, table: usize, name: &[u8]) -> Option<Data<M>> {
        let (index, _) = self.property(name).filter(|&(_, is_static)| is_static)?;
        Data::at(self.0, table.wrapping_add(index as usize * ZVAL))
    }

    fn methods(self) -> Table<M> {
        Table(self.0, self.1.wrapping_add(offset!(self.0, zend_class_entry.function_table)))
    }

    /// `name` is in lower case.
    pub fn method(self, name: &[u8]) -> Option<Function<M>> {
        Some(Function::at(self.0, self.methods().pointer(name)?))
    }

    /// They are in lower case.
    pub fn method_names(self) -> impl Iterator<Item = Text<M>> {
        let name = move |(key, _)| if let Key::String(name) = key { Some(Text(self.0, name)) } else { None };
        table::entries(self.0, self.methods().1).filter_map(name)
    }
}

impl<M: Memory> Table<M> {
    pub fn at(memory: M, address: usize) -> Option<Self> {
        (address != 0).then_some(Self(memory, address))
    }

    /// The element under a key that is text.
    pub fn get(self, key: &[u8]) -> Option<Data<M>> {
        Data::at(self.0, table::find(self.0, self.1, key)?)
    }

    /// The pointer under a key, in a table of the engine's.
    pub fn pointer(self, key: &[u8]) -> Option<usize> {
        memory::word(self.0, table::find(self.0, self.1, key)?)
    }

    /// The keys and values in order, without those that are no [`Data`].
    pub fn entries(self) -> impl Iterator<Item = (Data<M>, Data<M>)> {
        table::entries(self.0, self.1).filter_map(move |(key, zval)| {
            let key = match key {
                Key::Int(int) => Data::Int(int),
                Key::String(address) => Data::Text(Text(self.0, address)),
            };
            Some((key, Data::at(self.0, zval)?))
        })
    }

    pub fn values(self) -> impl Iterator<Item = Data<M>> {
        self.entries().map(|(_, value)| value)
    }
}
