//! User opcode handlers. The compiler binds them to oplines, so they see only code compiled while they are installed,
//! and such code must not outlive them.

use std::ffi::{CStr, c_int};

use prof_vm::Frame;

use crate::guard::contain;
use crate::{Live, Slot, sys};

pub trait Hooks {
    /// The frame's saved opline is about to run.
    fn step(frame: Frame<Live>);
}

static NEXT: [Slot<sys::user_opcode_handler_t>; 256] = [const { Slot::new(None) }; 256];

/// The oplines of the others lie outside any function, or never run.
fn hooked() -> impl Iterator<Item = u8> {
    const SKIPPED: [u32; 4] =
        [sys::ZEND_USER_OPCODE, sys::ZEND_HANDLE_EXCEPTION, sys::ZEND_CALL_TRAMPOLINE, sys::ZEND_OP_DATA];
    (0..=sys::ZEND_VM_LAST_OPCODE).filter(|opcode| !SKIPPED.contains(opcode)).map(|opcode| opcode as u8)
}

/// The table is the process's: under ZTS, only for use at startup.
pub fn install<H: Hooks>() {
    debug_assert!(crate::live::KNOWN_OPCODES.iter().all(|&(known, number)| name(number) == known));
    for opcode in hooked() {
        // SAFETY: no other thread runs PHP.
        unsafe {
            let next = sys::zend_get_user_opcode_handler(opcode);
            NEXT[usize::from(opcode)].set(next);
            sys::zend_set_user_opcode_handler(opcode, Some(if next.is_some() { chained::<H> } else { alone::<H> }));
        }
    }
}

/// Only for use once all code compiled since [`install`] is gone.
pub fn uninstall() {
    for opcode in hooked() {
        // SAFETY: no other thread runs PHP, and no opline is bound to our handlers.
        unsafe { sys::zend_set_user_opcode_handler(opcode, NEXT[usize::from(opcode)].get()) };
    }
}

/// As PHP's own dump has it, such as `ASSIGN_DIM`.
pub fn name(opcode: u8) -> &'static str {
    // SAFETY: the engine checks the number, and gives null or a literal.
    let name = unsafe { sys::zend_get_opcode_name(opcode).as_ref().map(|name| CStr::from_ptr(name)) };
    name.and_then(|name| name.to_str().ok()?.strip_prefix("ZEND_")).unwrap_or("UNKNOWN")
}

/// Whether an opline named `first` may take the jump of the `second` after it, which then never reaches a handler.
pub fn can_fuse(first: &str, second: &str) -> bool {
    const TESTS: [&str; 8] = ["IS_", "ISSET_", "CASE", "INSTANCEOF", "TYPE_CHECK", "DEFINED", "IN_ARRAY", "ARRAY_KEY_"];
    matches!(second, "JMPZ" | "JMPNZ") && TESTS.iter().any(|test| first.starts_with(test))
}

extern "C" fn alone<H: Hooks>(frame: *mut sys::zend_execute_data) -> c_int {
    contain("opcode", || H::step(Live::frame(frame)));
    sys::ZEND_USER_OPCODE_DISPATCH as c_int
}

extern "C" fn chained<H: Hooks>(frame: *mut sys::zend_execute_data) -> c_int {
    contain("chained opcode", || H::step(Live::frame(frame)));
    let dispatch = sys::ZEND_USER_OPCODE_DISPATCH as c_int;
    // SAFETY: the engine has saved the opline, and would have called the next handler here.
    unsafe { NEXT[usize::from((*(*frame).opline).opcode)].get().map_or(dispatch, |next| next(frame)) }
}
