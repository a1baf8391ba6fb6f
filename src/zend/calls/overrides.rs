//! `zend_execute_internal` for built-in functions before PHP 8.2, and `zend_execute_ex` for the others on 7.4.
//! A bailout may cross these hooks, so they own nothing.

use super::Hooks;
use crate::engine::chain;
use crate::guard::contain;
use crate::{Frame, Slot, sys};

static NEXT_BUILTIN: Slot<Option<unsafe extern "C" fn(*mut sys::zend_execute_data, *mut sys::zval)>> = Slot::new(None);
#[cfg(not(php_observers))]
static NEXT_USER: Slot<Option<unsafe extern "C" fn(*mut sys::zend_execute_data)>> = Slot::new(None);

pub fn register<H: Hooks>() {
    chain!(zend_execute_internal, NEXT_BUILTIN, builtin::<H>);
    #[cfg(not(php_observers))]
    chain!(zend_execute_ex, NEXT_USER, user::<H>);
}

/// A trampoline only leads to the real `__call` or closure, which comes through the hooks itself.
fn flags(frame: *mut sys::zend_execute_data) -> Option<u32> {
    Frame::live(frame).function()?.flags().filter(|flags| flags & sys::ZEND_ACC_CALL_VIA_TRAMPOLINE == 0)
}

extern "C" fn builtin<H: Hooks>(frame: *mut sys::zend_execute_data, result: *mut sys::zval) {
    let is_call = flags(frame).is_some();
    if is_call {
        contain("begin a call", || H::begin(Frame::live(frame)));
    }
    // SAFETY: PHP would have called it here.
    unsafe { NEXT_BUILTIN.get().unwrap_or(sys::execute_internal)(frame, result) };
    if is_call {
        contain("end a call", || H::end(frame as usize));
    }
}

#[cfg(not(php_observers))]
extern "C" fn user<H: Hooks>(frame: *mut sys::zend_execute_data) {
    // SAFETY: the frame is about to run, and keeps its flags in the type of `This`.
    let is_resumed = unsafe { (*frame).This.u1.type_info } & sys::ZEND_CALL_GENERATOR != 0;
    // Making a generator is no call, as observers see it.
    let is_call = flags(frame).is_some_and(|flags| flags & sys::ZEND_ACC_GENERATOR == 0 || is_resumed);
    if is_call {
        contain("begin a call", || H::begin(Frame::live(frame)));
    }
    // SAFETY: PHP would have called it here.
    NEXT_USER.get().inspect(|next| unsafe { next(frame) });
    if is_call {
        contain("end a call", || H::end(frame as usize));
    }
}

/// Most of a call's cost here is entering the interpreter anew, so the function gets one opline to run: a return.
#[cfg(not(php_observers))]
pub fn rehearse<H: Hooks, R>(frame: *mut sys::zend_execute_data, measure: impl FnOnce(&mut dyn FnMut(u32)) -> R) -> R {
    // SAFETY: a return without a place for its value reads no operand. It frees nothing of a top frame, and makes its
    // caller current, which is undone. No other extension's hook is given the frame.
    unsafe {
        let mut opline: sys::zend_op = std::mem::zeroed();
        (opline.opcode, opline.op1_type) = (sys::ZEND_RETURN as u8, sys::IS_CONST as u8);
        sys::zend_vm_set_opcode_handler(&mut opline);
        (*frame).opline = &raw const opline;
        (*frame).This.u1.type_info = sys::ZEND_CALL_TOP;
        let is_plain = NEXT_USER.get().is_some_and(|next| next as usize == sys::execute_ex as *const () as usize)
            && sys::zend_get_user_opcode_handler(opline.opcode).is_none();
        let current = &raw mut (*crate::globals::executor()).current_execute_data;
        let real = *current;
        let result = measure(&mut |times| {
            for _ in 0..times {
                if is_plain {
                    *current = frame;
                    std::hint::black_box(user::<H> as extern "C" fn(_))(frame);
                } else {
                    H::begin(Frame::live(frame));
                    H::end(frame as usize);
                }
            }
        });
        *current = real;
        result
    }
}
