//! Made-up memory in which a test lays out functions and frames, as PHP would.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use crate::code::OPLINE;
use crate::layout::{Constants, Layout, Structures, offsets};
use crate::memory::{Engine, Memory};
use crate::{with_constants, with_structures};

/// Lower addresses cannot be read.
const BASE: usize = 0x1_0000;
/// After the fields of any structure.
const COMPILE_TIME: usize = 248;

/// Fields lie in the order of their list, and constants are numbered, but for the flags.
static LAYOUT: LazyLock<Layout> = LazyLock::new(|| {
    let mut next;
    let step = |next: &mut usize| std::mem::replace(next, *next + 8);
    macro_rules! structures {
        ($($structure:ident { $($field:ident: $type:ty),* })*) => {
            Structures { $($structure: { next = 8; offsets::$structure { $($field: step(&mut next),)* size_of: next } }),* }
        };
    }
    let mut structures = with_structures!(structures);
    structures.zend_op =
        offsets::zend_op { op1: 0, op2: 4, extended_value: 8, lineno: 12, opcode: 16, ..structures.zend_op };
    structures.zend_refcounted_h.u = 4;
    structures.zend_string.val = structures.zend_string.size_of;
    structures.zend_execute_data.This = 64;
    structures.zend_internal_function = offsets::zend_internal_function { handler: 232, module: 240, size_of: 248 };
    let mut number = 0;
    macro_rules! constants {
        ($($name:ident)*) => { Constants { $($name: { number += 1; number }),* } };
    }
    let numbered = with_constants!(constants);
    let constants = Constants {
        GC_TYPE_MASK: 0xff,
        IS_STR_INTERNED: 1 << 8,
        ZEND_CALL_CLOSURE: 1 << 9,
        ZEND_ACC_CLOSURE: 1 << 10,
        ZEND_ACC_CALL_VIA_TRAMPOLINE: 1 << 11,
        ZEND_ACC_NEVER_CACHE: 1 << 12,
        ZEND_ACC_TRAIT_CLONE: 1 << 13,
        ZEND_ACC_STATIC: 1 << 14,
        ZEND_CALL_HAS_SYMBOL_TABLE: 1 << 15,
        ZEND_ACC_FAKE_CLOSURE: 1 << 16,
        ZEND_CALL_TOP: 1 << 17,
        ..numbered
    };
    Layout { structures, constants, flags_called_closures: true, packs_zvals: true }
});

#[derive(Default)]
pub struct FakeMemory(RefCell<Vec<u8>>);

/// The same memory as PHP's own thread sees it, where all that is read is alive.
#[derive(Clone, Copy)]
pub struct Alive<'a>(pub &'a FakeMemory);

/// An opline: its opcode, its line, and the index of the opline that it jumps to, if it does.
pub type FakeOpline = (u8, u32, Option<u32>);

impl FakeMemory {
    fn allocate(&self, len: usize) -> usize {
        let mut bytes = self.0.borrow_mut();
        let start = bytes.len();
        bytes.resize(start + len.next_multiple_of(OPLINE), 0);
        BASE + start
    }

    pub fn write(&self, address: usize, bytes: &[u8]) {
        self.0.borrow_mut()[address - BASE..][..bytes.len()].copy_from_slice(bytes);
    }

    fn set(&self, address: usize, word: usize) {
        self.write(address, &word.to_ne_bytes());
    }

    fn string(&self, text: &str) -> usize {
        let (fields, types) = (&LAYOUT.structures.zend_string, &LAYOUT.constants);
        let string = self.allocate(fields.val + text.len());
        self.write(
            string + LAYOUT.structures.zend_refcounted_h.u,
            &(types.IS_STRING | types.IS_STR_INTERNED).to_ne_bytes(),
        );
        self.set(string + fields.len, text.len());
        self.write(string + fields.val, text.as_bytes());
        string
    }

    pub fn builtin(&self, name: &str) -> usize {
        let (function, fields) = (self.allocate(256), &LAYOUT.structures);
        self.set(function + fields.zend_op_array.type_, LAYOUT.constants.ZEND_INTERNAL_FUNCTION as usize);
        self.set(function + fields.zend_op_array.function_name, self.string(name));
        self.set(function + fields.zend_internal_function.module, 1);
        function
    }

    /// A function of `/app.php` that opcache keeps. One with no name is the file's top level.
    pub fn function(&self, name: &str, oplines: &[FakeOpline]) -> usize {
        let function = self.allocate(256);
        self.recompile(function, name, oplines, 1);
        function
    }

    /// Puts other code at a function's address.
    pub fn recompile(&self, function: usize, name: &str, oplines: &[FakeOpline], time_ns: usize) {
        let (fields, op) = (&LAYOUT.structures.zend_op_array, &LAYOUT.structures.zend_op);
        let code =
            Some(self.opline(function, 0)).filter(|&code| code != 0).unwrap_or_else(|| self.allocate(64 * OPLINE));
        for (index, &(opcode, line, target)) in oplines.iter().enumerate() {
            let distance = target.map_or(0, |target| (target as i32 - index as i32) * OPLINE as i32).to_ne_bytes();
            let opline = code + index * OPLINE;
            [op.op1, op.op2, op.extended_value].into_iter().for_each(|field| self.write(opline + field, &distance));
            self.write(opline + op.lineno, &line.to_ne_bytes());
            self.write(opline + op.opcode, &[opcode]);
        }
        let flags = if name.ends_with('}') { LAYOUT.constants.ZEND_ACC_CLOSURE } else { 0 };
        self.set(function + fields.type_, LAYOUT.constants.ZEND_USER_FUNCTION as usize);
        self.set(function + fields.fn_flags, flags as usize);
        self.set(function + fields.function_name, if name.is_empty() { 0 } else { self.string(name) });
        self.set(function + fields.filename, self.string("/app.php"));
        self.set(function + fields.line_start, oplines[0].1 as usize);
        self.set(function + fields.opcodes, code);
        self.set(function + fields.last, oplines.len());
        self.set(function + COMPILE_TIME, time_ns);
    }

    /// Frees a function's name and the name of its file, whose memory then holds two strings of the program's.
    pub fn reuse_strings(&self, function: usize, [name, file]: [&str; 2]) {
        let fields = &LAYOUT.structures;
        for (field, text) in [(fields.zend_op_array.function_name, name), (fields.zend_op_array.filename, file)] {
            let string = self.string(text);
            self.write(string + fields.zend_refcounted_h.u, &LAYOUT.constants.IS_STRING.to_ne_bytes());
            self.set(function + field, string);
        }
    }

    /// The address of one of a function's oplines.
    pub fn opline(&self, function: usize, index: usize) -> usize {
        crate::field!(self, function, zend_op_array.opcodes).unwrap_or(0) + index * OPLINE
    }

    /// Room for a frame.
    pub fn new_frame(&self) -> usize {
        self.allocate(128)
    }

    /// Makes a frame run a function's opline for a caller, which is 0 for the outermost.
    pub fn run(&self, frame: usize, caller: usize, function: usize, opline: usize) {
        let fields = &LAYOUT.structures.zend_execute_data;
        self.set(frame + fields.prev_execute_data, caller);
        self.set(frame + fields.func, function);
        self.set(frame + fields.opline, self.opline(function, opline));
    }
}

// SAFETY: it fills all or fails.
unsafe impl Memory for &FakeMemory {
    const IS_LIVE: bool = false;

    fn layout(self) -> &'static Layout {
        &LAYOUT
    }

    fn engine(self) -> Engine {
        Engine { compile_time_offset: Some(COMPILE_TIME), ..Engine::default() }
    }

    fn copy(self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()> {
        let bytes = self.0.borrow();
        let bytes = bytes.get(address.checked_sub(BASE)?..)?.get(..into.len())?;
        into.iter_mut().zip(bytes).for_each(|(into, &byte)| _ = into.write(byte));
        Some(())
    }
}

// SAFETY: as above.
unsafe impl Memory for Alive<'_> {
    const IS_LIVE: bool = true;

    fn layout(self) -> &'static Layout {
        &LAYOUT
    }

    fn engine(self) -> Engine {
        self.0.engine()
    }

    fn copy(self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()> {
        self.0.copy(address, into)
    }
}
