//! A `zend_function`: who it is, what it is called, and its oplines.

use std::hash::Hasher;
use std::mem::offset_of;

use rustc_hash::FxHasher;

use crate::memory::{self, Memory, Tolerant, field};
use crate::{extension, sys};

#[derive(Clone, Copy)]
pub struct Function<M> {
    pub(crate) memory: M,
    pub(crate) address: usize,
}

/// Tells functions apart for the length of a request, though the engine reuses their addresses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity(usize);

impl Identity {
    /// Of the function at this address, if that is one which lives until the request ends.
    pub fn if_lasting(address: usize) -> Self {
        Self(address)
    }

    /// Whether the function lives until the request ends, as closures, scripts and trampolines may not.
    #[inline(always)]
    pub fn is_lasting(self) -> bool {
        self.0 & 1 == 0
    }

    /// Even for a lasting function.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0 as u64
    }
}

/// The engine's own names, which need not be UTF-8.
pub struct Description {
    /// `None` for the top level of a script.
    pub name: Option<Vec<u8>>,
    pub class: Option<Vec<u8>>,
    /// `None` for a built-in function.
    pub file: Option<Vec<u8>>,
    pub line: u32,
}

impl<'a> Function<&'a Tolerant> {
    /// Whatever lies at an address where a function once was.
    pub fn at(memory: &'a Tolerant, address: usize) -> Self {
        Self { memory, address }
    }
}

// All kinds of function start with the fields of an op_array, up to `arg_info`.
impl<M: Memory> Function<M> {
    #[inline(always)]
    pub fn address(self) -> usize {
        self.address
    }

    #[inline(always)]
    fn name(self) -> Option<usize> {
        field!(self.memory, self.address, zend_op_array.function_name).map(|name| name as usize)
    }

    #[inline(always)]
    pub(crate) fn flags(self) -> Option<u32> {
        field!(self.memory, self.address, zend_op_array.fn_flags)
    }

    /// Freeing a function overwrites its type and flags, but not its name. A freed script is still told by its file.
    #[inline(always)]
    pub fn is_builtin(self) -> Option<bool> {
        let kind = u32::from(field!(self.memory, self.address, zend_op_array.type_)?);
        if M::IS_LIVE || kind == sys::ZEND_INTERNAL_FUNCTION {
            Some(kind == sys::ZEND_INTERNAL_FUNCTION)
        } else {
            (kind == sys::ZEND_USER_FUNCTION || self.name()? == 0).then_some(false)
        }
    }

    /// `None` for the engine's nameless stand-ins, such as the one at the base of a fiber.
    #[inline(always)]
    pub fn identity(self) -> Option<Identity> {
        self.lasting_identity().or_else(|| self.passing_identity())
    }

    /// `None` unless the function lives until the request ends.
    #[inline(always)]
    pub fn lasting_identity(self) -> Option<Identity> {
        const PASSING: u32 = sys::ZEND_ACC_CLOSURE | sys::ZEND_ACC_CALL_VIA_TRAMPOLINE | sys::ZEND_ACC_NEVER_CACHE;
        (self.flags()? & PASSING == 0 && self.name()? != 0 && !self.is_called_closure()? && !self.is_unregistered()?)
            .then_some(Identity(self.address))
    }

    /// Whether it is a built-in function that an extension has made by hand, as PDO does for a driver's methods, which
    /// it frees with the connection. Only registering a function gives it a module.
    #[inline(always)]
    fn is_unregistered(self) -> Option<bool> {
        Some(self.is_builtin()? && field!(self.memory, self.address, zend_internal_function.module)?.is_null())
    }

    /// Before PHP 8.2, `Closure::call` runs a copy on the C stack that lacks the closure flag.
    #[inline(always)]
    fn is_called_closure(self) -> Option<bool> {
        if cfg!(php_flags_called_closures) {
            return Some(false);
        }
        let name = self.name()?;
        let end = name.wrapping_add(offset_of!(sys::zend_string, val));
        let end = end.wrapping_add(field!(self.memory, name, zend_string.len)?);
        Some(memory::word::<u8>(self.memory, end.wrapping_sub(1))? == b'}')
    }

    fn passing_identity(self) -> Option<Identity> {
        let (memory, address) = (self.memory, self.address);
        let mut hash = FxHasher::default();
        hash.write_usize(field!(memory, address, zend_op_array.scope)? as usize);
        if self.is_builtin()? || (self.name()? != 0 && self.flags()? & sys::ZEND_ACC_CALL_VIA_TRAMPOLINE != 0) {
            hash.write(&memory::string(memory, self.name()?)?);
        } else {
            hash.write_usize(self.name()?);
            hash.write_usize(field!(memory, address, zend_op_array.opcodes)? as usize);
            hash.write_usize(memory::word(memory, address.wrapping_add(extension::serial_offset()))?);
        }
        Some(Identity(hash.finish() as usize | 1))
    }

    fn file(self) -> Option<Vec<u8>> {
        memory::string(self.memory, field!(self.memory, self.address, zend_op_array.filename)? as usize)
    }

    /// Whether this line of this file lies within its source.
    pub fn spans(self, file: &[u8], line: u32) -> Option<bool> {
        self.code()?;
        let first = field!(self.memory, self.address, zend_op_array.line_start)?;
        Some(
            (first..=field!(self.memory, self.address, zend_op_array.line_end)?).contains(&line)
                && self.file()? == file,
        )
    }

    /// A trampoline, or a closure made from one, is named by a string of the program's. Once that is freed, its memory
    /// may hold any other.
    fn has_borrowed_name(self) -> Option<bool> {
        let name = self.name()?;
        if name == 0 || self.lasting_identity().is_some() {
            return Some(false);
        }
        let type_info: u32 = memory::word(self.memory, name.wrapping_add(offset_of!(sys::zend_refcounted_h, u)))?;
        let is_trampoline = self.flags()? & sys::ZEND_ACC_CALL_VIA_TRAMPOLINE != 0;
        Some(is_trampoline || (self.is_builtin()? && type_info & sys::IS_STR_INTERNED == 0))
    }

    /// `None` if this does not look like a function.
    pub fn describe(self) -> Option<Description> {
        let (memory, address) = (self.memory, self.address);
        if !M::IS_LIVE && self.has_borrowed_name()? {
            return None;
        }
        let name = match self.name()? {
            0 => None,
            name => Some(memory::string(memory, name)?),
        };
        let class = match field!(memory, address, zend_op_array.scope)? as usize {
            0 => None,
            class => Some(memory::string(memory, field!(memory, class, zend_class_entry.name)? as usize)?),
        };
        if self.is_builtin()? {
            return Some(Description { name: Some(name?), class, file: None, line: 0 });
        }
        let line = field!(memory, address, zend_op_array.line_start)?;
        Some(Description { name, class, file: Some(self.file()?), line })
    }

    /// `None` for a built-in function.
    #[inline(always)]
    pub fn code(self) -> Option<Code<M>> {
        let (memory, function) = (self.memory, self.address);
        if self.is_builtin()? {
            return None;
        }
        let start = field!(memory, function, zend_op_array.opcodes)? as usize;
        let is_trampoline = self.name()? != 0 && self.flags()? & sys::ZEND_ACC_CALL_VIA_TRAMPOLINE != 0;
        let len = if is_trampoline { 0 } else { field!(memory, function, zend_op_array.last)? };
        Some(Code { memory, start, len })
    }

    /// A hash of the code that is the same each time its source is compiled, and tells apart closures on one line.
    pub fn fingerprint(self) -> Option<u64> {
        const LOOKED_AT: usize = 16;
        let (memory, address) = (self.memory, self.address);
        let mut hash = FxHasher::default();
        for opline in self.code()?.oplines().take(LOOKED_AT) {
            hash.write_u8(opline.opcode()?);
        }
        let literals = field!(memory, address, zend_op_array.literals)? as usize;
        for index in 0..(field!(memory, address, zend_op_array.last_literal)? as usize).min(LOOKED_AT) {
            let literal = literals.wrapping_add(index * size_of::<sys::zval>());
            let kind: u8 = memory::word(memory, literal.wrapping_add(offset_of!(sys::zval, u1)))?;
            match u32::from(kind) {
                sys::IS_LONG | sys::IS_DOUBLE => hash.write_u64(memory::word(memory, literal)?),
                sys::IS_STRING => {
                    let text = memory::string(memory, memory::word(memory, literal)?).unwrap_or_default();
                    // The keys of nested closures and classes hold a counter after a NUL.
                    hash.write(text.split(|&byte| byte == 0).next().unwrap_or_default());
                }
                _ => hash.write_u8(kind),
            }
        }
        Some(hash.finish())
    }

    /// The bytes of its oplines and literals.
    pub fn compiled_size(self) -> Option<u64> {
        let literals = field!(self.memory, self.address, zend_op_array.last_literal)? as usize;
        Some((self.code()?.len as usize * OPLINE + literals * size_of::<sys::zval>()) as u64)
    }
}

const OPLINE: usize = size_of::<sys::zend_op>();

/// The oplines of a function.
#[derive(Clone, Copy)]
pub struct Code<M> {
    memory: M,
    pub start: usize,
    pub len: u32,
}

impl<M: Memory> Code<M> {
    /// Where an opline stands in the code that begins at `start`. It is far past the end if it lies elsewhere.
    #[inline(always)]
    pub fn index_from(start: usize, opline: usize) -> usize {
        opline.wrapping_sub(start).rotate_right(OPLINE.trailing_zeros())
    }

    /// The opline at this address, if it is one of these. A frame's saved opline may be stale or uninitialised.
    #[inline(always)]
    pub fn at(self, address: usize) -> Option<Opline<M>> {
        let index = Self::index_from(self.start, address);
        (index < self.len as usize).then_some(Opline { memory: self.memory, address, index: index as u32 })
    }

    pub fn nth(self, index: u32) -> Option<Opline<M>> {
        self.at(self.start.wrapping_add(index as usize * OPLINE))
    }

    pub fn oplines(self) -> impl Iterator<Item = Opline<M>> {
        (0..self.len).map_while(move |index| self.nth(index))
    }
}

#[derive(Clone, Copy)]
pub struct Opline<M> {
    pub(crate) memory: M,
    pub(crate) address: usize,
    pub index: u32,
}

impl<M: Memory> Opline<M> {
    pub fn line(self) -> Option<u32> {
        field!(self.memory, self.address, zend_op.lineno)
    }

    pub fn opcode(self) -> Option<u8> {
        field!(self.memory, self.address, zend_op.opcode)
    }

    /// The built-in function that this opline calls without a frame, as PHP does from 8.4.
    pub fn frameless_callee(self) -> Option<Function<crate::Live>> {
        #[cfg(php_frameless_calls)]
        if (sys::ZEND_FRAMELESS_ICALL_0..=sys::ZEND_FRAMELESS_ICALL_3).contains(&self.opcode()?.into()) {
            let index = field!(self.memory, self.address, zend_op.extended_value)? as usize;
            // SAFETY: the table is filled at startup, and ends in a null.
            let mut functions =
                (0..).map(|at| unsafe { *sys::zend_flf_functions.add(at) }).take_while(|f| !f.is_null());
            return functions
                .nth(index)
                .map(|function| Function { memory: crate::Live(()), address: function as usize });
        }
        None
    }
}
