//! A call before each statement of chosen files. All other code runs as it does without it.

use std::ffi::c_int;

use prof_vm::Frame;

use crate::bailout::finally;
use crate::engine::file_name;
use crate::globals;
use crate::guard::{self, contain};
use crate::live::Live;
use crate::local::Slot;
use crate::sys;

/// `ZEND_COMPILE_EXTENDED_STMT`.
const MARK_STATEMENTS: u32 = 1;

pub trait Hooks {
    /// `path` is as the script has written it.
    fn is_wanted(path: &[u8]) -> bool;
    /// A debugger makes PHP call this for other files too.
    fn statement(frame: Frame<Live>);
}

type Compile = unsafe extern "C" fn(*mut sys::zend_file_handle, c_int) -> *mut sys::zend_op_array;

static NEXT_COMPILE_FILE: Slot<Option<Compile>> = Slot::new(None);

/// Only for the command line's one request, as it begins. `extension` is our `zend_extension`'s name.
pub fn hook<H: Hooks>(extension: &std::ffi::CStr) {
    // SAFETY: no other thread runs PHP code yet. The engine calls what its own copy of the extension's entry names.
    unsafe {
        if let Some(entry) = sys::zend_get_extension(extension.as_ptr()).as_mut() {
            entry.statement_handler = Some(statement::<H>);
            NEXT_COMPILE_FILE.set(sys::zend_compile_file);
            sys::zend_compile_file = Some(compile_file::<H>);
        }
    }
}

extern "C" fn statement<H: Hooks>(frame: *mut sys::zend_execute_data) {
    guard::entry("statement", || H::statement(Live::frame(frame)));
}

extern "C" fn compile_file<H: Hooks>(file: *mut sys::zend_file_handle, kind: c_int) -> *mut sys::zend_op_array {
    // SAFETY: PHP would have called the next hook here. The handle keeps its name, and the options are this thread's.
    unsafe {
        let next = move || NEXT_COMPILE_FILE.get().map_or(0 as _, |next| next(file, kind));
        if contain("choose a file for statements", || H::is_wanted(file_name((*file).filename))) != Some(true) {
            return next();
        }
        let options = &raw mut (*globals::compiler()).compiler_options;
        let before = options.replace(*options | MARK_STATEMENTS);
        finally(next, move |_| *options = before)
    }
}
