//! Overrides of `zend_execute_internal`, for built-in functions, and of `zend_execute_ex`, for the others. They stand
//! in where there is no observer: in older versions, and in one request of a process that has none.
//! A bailout may cross these hooks, so they own nothing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::hooks::Hooks;
use crate::bailout::finally;
use crate::engine::chain;
use crate::guard::{contain, stop_panic};
use crate::{Live, Slot, sys};

/// With the override, each PHP call takes about 200 bytes of the C stack. From PHP 8.1 that may be a fiber's 2 MB.
const MAX_DEPTH: usize = if cfg!(php_observers) { 3_000 } else { 16_000 };

static NEXT_BUILTIN: Slot<Option<unsafe extern "C" fn(*mut sys::zend_execute_data, *mut sys::zval)>> = Slot::new(None);
static NEXT_USER: Slot<Option<unsafe extern "C" fn(*mut sys::zend_execute_data)>> = Slot::new(None);
static HAS_USER_HOOK: AtomicBool = AtomicBool::new(false);

pub fn install<H: Hooks>(for_builtins: bool, for_user_code: bool) {
    HAS_USER_HOOK.store(for_user_code, Relaxed);
    if for_builtins {
        chain!(zend_execute_internal, NEXT_BUILTIN, builtin::<H>);
    }
    if for_user_code {
        chain!(zend_execute_ex, NEXT_USER, user::<H>);
    }
}

#[cfg(php_observers)]
pub fn has_user_hook() -> bool {
    HAS_USER_HOOK.load(Relaxed)
}

/// Only for a PHP without threads that has both hooks.
pub fn uninstall() {
    if HAS_USER_HOOK.swap(false, Relaxed) {
        // SAFETY: no other thread runs PHP, and these are the hooks that were there before ours.
        unsafe { (sys::zend_execute_internal, sys::zend_execute_ex) = (NEXT_BUILTIN.get(), NEXT_USER.get()) };
    }
}

/// Runs a frame with the hooks that were there before ours. Only for a PHP without threads that has both hooks.
#[cold]
fn run_unhooked(frame: *mut sys::zend_execute_data) {
    // SAFETY: no other thread runs PHP, which would have called the next hook here. The globals are put back.
    unsafe {
        let hooks = (sys::zend_execute_internal, sys::zend_execute_ex);
        (sys::zend_execute_internal, sys::zend_execute_ex) = (NEXT_BUILTIN.get(), NEXT_USER.get());
        let run = move || _ = NEXT_USER.get().map(|next| next(frame));
        finally(run, move |_| (sys::zend_execute_internal, sys::zend_execute_ex) = hooks);
    }
}

/// A trampoline only leads to the real `__call` or closure, which comes through the hooks itself.
fn flags(frame: *mut sys::zend_execute_data) -> Option<u32> {
    Live::frame(frame).function()?.flags().filter(|flags| flags & sys::ZEND_ACC_CALL_VIA_TRAMPOLINE == 0)
}

extern "C" fn builtin<H: Hooks>(frame: *mut sys::zend_execute_data, result: *mut sys::zval) {
    let is_call = flags(frame).is_some();
    if is_call {
        contain("begin a call", || H::begin(Live::frame(frame)));
    }
    // SAFETY: PHP would have called it here.
    unsafe { NEXT_BUILTIN.get().unwrap_or(sys::execute_internal)(frame, result) };
    if is_call {
        contain("end a call", || H::end(frame as usize));
    }
}

extern "C" fn user<H: Hooks>(frame: *mut sys::zend_execute_data) {
    // SAFETY: the frame is about to run, and keeps its flags in the type of `This`.
    let is_resumed = unsafe { (*frame).This.u1.type_info } & sys::ZEND_CALL_GENERATOR != 0;
    // Making a generator is no call, as observers see it.
    let is_call = flags(frame).is_some_and(|flags| flags & sys::ZEND_ACC_GENERATOR == 0 || is_resumed);
    if is_call {
        contain("begin a call", || H::begin(Live::frame(frame)));
    }
    if !cfg!(php_zts) && stop_panic(H::depth) > Some(MAX_DEPTH) {
        stop_panic(|| H::skipped_callees(MAX_DEPTH));
        run_unhooked(frame);
    } else {
        // SAFETY: PHP would have called it here.
        NEXT_USER.get().inspect(|next| unsafe { next(frame) });
    }
    if is_call {
        contain("end a call", || H::end(frame as usize));
    }
}

/// Most of a call's cost here is entering the interpreter anew, so the function gets one opline to run: a return.
pub fn with_test_call<H: Hooks, R>(
    frame: *mut sys::zend_execute_data,
    measure: impl FnOnce(&mut dyn FnMut(u32)) -> R,
) -> R {
    // SAFETY: a return without a place for its value reads no operand. It frees nothing of a top frame, and makes its
    // caller current, which is undone. No other extension's hook is given the frame.
    unsafe {
        let mut opline: sys::zend_op = std::mem::zeroed();
        (opline.opcode, opline.op1_type) = (sys::ZEND_RETURN as u8, sys::IS_CONST as u8);
        sys::zend_vm_set_opcode_handler(&mut opline);
        (*frame).opline = &raw const opline;
        (*frame).This.u1.type_info = sys::ZEND_CALL_TOP;
        let is_plain = NEXT_USER.get().is_some_and(|next| next as usize == sys::execute_ex as *const () as usize)
            && sys::zend_get_user_opcode_handler(opline.opcode).is_none()
            && !is_observed();
        let current = &raw mut (*crate::globals::executor()).current_execute_data;
        let real = *current;
        let result = measure(&mut |times| {
            for _ in 0..times {
                if is_plain {
                    *current = frame;
                    std::hint::black_box(user::<H> as extern "C" fn(_))(frame);
                } else {
                    H::begin(Live::frame(frame));
                    H::end(frame as usize);
                }
            }
        });
        *current = real;
        result
    }
}

/// Whether another extension has an observer, which must not be shown a made-up frame.
fn is_observed() -> bool {
    #[cfg(php_observers)]
    // SAFETY: the number is set at startup.
    return unsafe { sys::zend_observer_fcall_op_array_extension } != -1;
    #[cfg(not(php_observers))]
    false
}
