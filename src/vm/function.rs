//! A `zend_function`: who it is, and what it is called.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use crate::code::{Code, OPLINE, Opline};
use crate::memory::{self, Memory};
use crate::{constant, field, offset, opcode};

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

    /// A lasting function's address, and an odd number for any other.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0 as u64
    }
}

/// Tells built-in functions, and those that opcache keeps, apart for the life of the process. Code that is compiled
/// again, as its file has changed or opcache has restarted, has another, even at the same address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CodeId([u64; 3]);

/// The engine's own names, which need not be UTF-8.
pub struct Description {
    /// `None` for the top level of a script.
    pub name: Option<Vec<u8>>,
    pub class: Option<Vec<u8>>,
    /// `None` for a built-in function.
    pub file: Option<Vec<u8>>,
    pub line: u32,
}

// All kinds of function start with the fields of an op_array, up to `arg_info`.
impl<M: Memory> Function<M> {
    /// Whatever lies at an address where a function is or was.
    #[inline(always)]
    pub fn at(memory: M, address: usize) -> Self {
        Self { memory, address }
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.address
    }

    #[inline(always)]
    fn name(self) -> Option<usize> {
        field!(self.memory, self.address, zend_op_array.function_name)
    }

    #[inline(always)]
    pub fn flags(self) -> Option<u32> {
        field!(self.memory, self.address, zend_op_array.fn_flags)
    }

    #[inline(always)]
    fn kind(self) -> Option<u32> {
        field!(self.memory, self.address, zend_op_array.type_).map(u32::from)
    }

    /// Whether it stands in for `__call` or the like, and has no code of its own.
    #[inline(always)]
    pub fn is_trampoline(self) -> Option<bool> {
        Some(self.flags()? & constant!(self.memory, ZEND_ACC_CALL_VIA_TRAMPOLINE) != 0 && self.name()? != 0)
    }

    /// Whether it lacks a name, as the top level of a script does, and the base of a fiber.
    pub fn is_nameless(self) -> bool {
        self.name() == Some(0)
    }

    /// Whether it is the top level of what `eval` or `php -r` was given.
    pub fn is_evaluated(self) -> bool {
        self.kind() == Some(constant!(self.memory, ZEND_EVAL_CODE))
    }

    /// Freeing a function overwrites its type and flags, but not its name. A freed script is still told by its file.
    #[inline(always)]
    pub fn is_builtin(self) -> Option<bool> {
        let (kind, builtin) = (self.kind()?, constant!(self.memory, ZEND_INTERNAL_FUNCTION));
        if M::IS_LIVE || kind == builtin {
            Some(kind == builtin)
        } else {
            (kind == constant!(self.memory, ZEND_USER_FUNCTION) || self.name()? == 0).then_some(false)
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
        let flags = &self.memory.layout().constants;
        let passing = flags.ZEND_ACC_CLOSURE | flags.ZEND_ACC_CALL_VIA_TRAMPOLINE | flags.ZEND_ACC_NEVER_CACHE;
        (self.flags()? & passing == 0 && self.name()? != 0 && !self.is_called_closure()? && !self.is_unregistered()?)
            .then_some(Identity(self.address))
    }

    /// Whether it is a built-in function that an extension has made by hand, as PDO does for a driver's methods, which
    /// it frees with the connection. Only registering a function gives it a module.
    #[inline(always)]
    fn is_unregistered(self) -> Option<bool> {
        Some(self.is_builtin()? && field!(self.memory, self.address, zend_internal_function.module)? == 0)
    }

    /// Before PHP 8.2, `Closure::call` runs a copy on the C stack that lacks the closure flag.
    #[inline(always)]
    fn is_called_closure(self) -> Option<bool> {
        if self.memory.layout().flags_called_closures {
            return Some(false);
        }
        let (memory, name) = (self.memory, self.name()?);
        let end =
            name.wrapping_add(offset!(memory, zend_string.val)).wrapping_add(field!(memory, name, zend_string.len)?);
        Some(memory::word::<u8>(memory, end.wrapping_sub(1))? == b'}')
    }

    fn passing_identity(self) -> Option<Identity> {
        let (memory, address) = (self.memory, self.address);
        let mut hash = FxHasher::default();
        hash.write_usize(field!(memory, address, zend_op_array.scope)?);
        if self.is_builtin()? || self.is_trampoline()? {
            hash.write(&memory::string(memory, self.name()?)?);
        } else {
            // Where the time of compilation is unknown, the file's name has to do.
            let serial = memory.engine().compile_time_offset.unwrap_or(offset!(memory, zend_op_array.filename));
            hash.write_usize(self.name()?);
            hash.write_usize(field!(memory, address, zend_op_array.opcodes)?);
            hash.write_usize(memory::word(memory, address.wrapping_add(serial))?);
        }
        Some(Identity(hash.finish() as usize | 1))
    }

    /// When it was compiled, in nanoseconds since 1970, if that is known.
    pub fn compiled_ns(self) -> Option<u64> {
        (!self.is_builtin()? && !self.is_trampoline()?).then_some(())?;
        let at = self.address.wrapping_add(self.memory.engine().compile_time_offset?);
        memory::word(self.memory, at).filter(|&ns| ns != 0)
    }

    /// `None` for code that ends with its request.
    pub fn code_id(self) -> Option<CodeId> {
        let (memory, address) = (self.memory, self.address);
        let scope = field!(memory, address, zend_op_array.scope)?;
        if self.is_builtin()? {
            let handler =
                self.lasting_identity().and_then(|_| field!(memory, address, zend_internal_function.handler))?;
            return Some(CodeId([handler, self.name()?, scope].map(|word| word as u64)));
        }
        // Opcache takes the count of references away from what it keeps.
        let compiled_ns = self.compiled_ns().filter(|_| field!(memory, address, zend_op_array.refcount) == Some(0))?;
        // A trait's method has the same code in each class that uses it, perhaps under another name.
        let mut names = 0;
        if self.flags()? & constant!(memory, ZEND_ACC_TRAIT_CLONE) != 0 && self.name()? != 0 && scope != 0 {
            let hash = |string: usize| field!(memory, string, zend_string.h).filter(|&hash| hash != 0);
            names = hash(self.name()?)? ^ hash(field!(memory, scope, zend_class_entry.name)?)?.rotate_left(29);
        }
        Some(CodeId([compiled_ns, field!(memory, address, zend_op_array.opcodes)? as u64, names]))
    }

    pub fn file(self) -> Option<Vec<u8>> {
        memory::string(self.memory, field!(self.memory, self.address, zend_op_array.filename)?)
    }

    /// Whether this line of this file lies within its source.
    pub fn spans(self, file: &[u8], line: u32) -> Option<bool> {
        let (memory, address) = (self.code()?.memory, self.address);
        let lines =
            field!(memory, address, zend_op_array.line_start)?..=field!(memory, address, zend_op_array.line_end)?;
        Some(lines.contains(&line) && self.file()? == file)
    }

    /// A trampoline, or a closure made from one, is named by a string of the program's. Once that is freed, its memory
    /// may hold any other.
    fn has_borrowed_name(self) -> Option<bool> {
        let (memory, name) = (self.memory, self.name()?);
        if name == 0 || self.lasting_identity().is_some() {
            return Some(false);
        }
        Some(self.is_trampoline()? || (self.is_builtin()? && !memory::is_interned(memory, name)?))
    }

    /// Whether it is a closure that was written as one, and not made from another function.
    pub fn is_anonymous(self) -> Option<bool> {
        let flags = &self.memory.layout().constants;
        let sort = self.flags()? & (flags.ZEND_ACC_CLOSURE | flags.ZEND_ACC_FAKE_CLOSURE);
        Some(sort == flags.ZEND_ACC_CLOSURE && !self.is_builtin()?)
    }

    /// The name of its file, if that may be freed before the request ends.
    pub fn passing_file(self) -> Option<Vec<u8>> {
        (self.lasting_identity().is_none() && !self.is_builtin()?).then_some(())?;
        let file = field!(self.memory, self.address, zend_op_array.filename)?;
        (!memory::is_interned(self.memory, file)?).then(|| self.file())?
    }

    /// `None` if this does not look like a function.
    pub fn describe(self) -> Option<Description> {
        let (memory, address) = (self.memory, self.address);
        if !M::IS_LIVE && self.has_borrowed_name()? {
            return None;
        }
        let name = match self.name()? {
            0 => None,
            // Its name is freed with its code, and that memory may then hold any string of the program's.
            _ if !M::IS_LIVE && self.is_anonymous()? => Some(b"{closure}".to_vec()),
            name => Some(memory::string(memory, name)?),
        };
        let class = match field!(memory, address, zend_op_array.scope)? {
            0 => None,
            class => Some(memory::string(memory, field!(memory, class, zend_class_entry.name)?)?),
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
        let start = field!(memory, function, zend_op_array.opcodes)?;
        let len = if self.is_trampoline()? { 0 } else { field!(memory, function, zend_op_array.last)? };
        Some(Code { memory, start, len })
    }

    /// A hash of the code that is the same each time its source is compiled, and tells apart closures on one line.
    pub fn fingerprint(self) -> Option<u64> {
        const LOOKED_AT: usize = 16;
        let (memory, address, types) = (self.memory, self.address, &self.memory.layout().constants);
        let mut hash = FxHasher::default();
        for opline in self.code()?.oplines().take(LOOKED_AT) {
            hash.write_u8(opline.opcode()?);
        }
        let literals = field!(memory, address, zend_op_array.literals)?;
        for index in 0..(field!(memory, address, zend_op_array.last_literal)? as usize).min(LOOKED_AT) {
            let literal = literals.wrapping_add(index * offset!(memory, zval.size_of));
            match memory::type_of(memory, literal)? {
                kind if kind == types.IS_LONG || kind == types.IS_DOUBLE => {
                    hash.write_u64(memory::word(memory, literal)?)
                }
                kind if kind == types.IS_STRING => {
                    let text = memory::string(memory, memory::word(memory, literal)?).unwrap_or_default();
                    // The keys of nested closures and classes hold a counter after a NUL.
                    hash.write(text.split(|&byte| byte == 0).next().unwrap_or_default());
                }
                kind => hash.write_u32(kind),
            }
        }
        Some(hash.finish())
    }

    /// The bytes of its oplines and literals.
    pub fn compiled_size(self) -> Option<u64> {
        let literals = field!(self.memory, self.address, zend_op_array.last_literal)? as usize;
        Some((self.code()?.len as usize * OPLINE + literals * offset!(self.memory, zval.size_of)) as u64)
    }
}

impl<M: Memory> Opline<M> {
    /// The built-in function that this opline calls without a frame, as PHP does from 8.4.
    pub fn frameless_callee(self) -> Option<Function<M>> {
        let (memory, list) = (self.memory, self.memory.engine().frameless_functions);
        (list != 0 && (opcode::FRAMELESS_ICALL_0..=opcode::FRAMELESS_ICALL_3).contains(&self.opcode()?))
            .then_some(())?;
        // The list ends in a null.
        let entry = |at: usize| memory::word(memory, list + at * size_of::<usize>()).filter(|&address| address != 0);
        let address = (0..).map_while(entry).nth(field!(memory, self.address, zend_op.extended_value)? as usize)?;
        Some(Function { memory, address })
    }
}
