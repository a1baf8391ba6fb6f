//! The engine's process-wide hooks for interrupts, fatal errors, compilation and garbage collection. Each chains to
//! the hook that was there before.

use std::ffi::{c_char, c_int};

use prof_vm::Function;

use crate::bailout::finally;
use crate::guard::{self, contain};
use crate::live::{self, with_compiling};
use crate::signals::Signals;
use crate::{Live, Slot, sys};

pub trait Hooks {
    /// What `enter_*` gives to `leave_*`. With `None`, that is not called.
    type Token: Copy;

    /// PHP has reached a check of its interrupt flag, which others raise too.
    fn interrupt();
    fn fatal_error(error: FatalError);
    fn enter_compiler() -> Option<Self::Token>;
    fn enter_collector() -> Option<Self::Token>;
    /// Also called on a bailout. `script` is what the compiler made or opcache had, if anything, and `bytes` how much of
    /// it was compiled just now.
    fn leave_compiler(token: Self::Token, script: Option<Function<Live>>, bytes: u64);
    fn leave_collector(token: Self::Token);
    /// Comes before `leave_compiler`, for a file that opcache did not have.
    fn compiled_file(file: CompiledFile);
}

#[derive(Clone, Copy)]
pub struct CompiledFile<'a> {
    pub path: &'a [u8],
    /// What the compiler read, which a stream wrapper may have made.
    pub code: &'a [u8],
    /// When it began, in nanoseconds since 1970.
    pub began_ns: Option<u64>,
    /// Whether opcache has kept the result.
    pub is_cached: bool,
}

/// The place is where the error arose. Some releases raise the one for `memory_limit` later, at an interrupt check.
#[derive(Clone, Copy)]
pub struct FatalError<'a> {
    pub message: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
}

type OpArray = *mut sys::zend_op_array;

static NEXT_INTERRUPT: Slot<Option<unsafe extern "C" fn(*mut sys::zend_execute_data)>> = Slot::new(None);
static NEXT_COMPILE_FILE: Slot<Option<unsafe extern "C" fn(*mut sys::zend_file_handle, c_int) -> OpArray>> =
    Slot::new(None);
static NEXT_COLLECT: Slot<Option<unsafe extern "C" fn() -> c_int>> = Slot::new(None);

/// Puts a hook in a global of the engine, and the one that was there in a slot.
macro_rules! chain {
    ($global:ident, $next:ident, $hook:expr) => {
        // SAFETY: no other thread runs PHP code while hooks are installed.
        unsafe {
            $next.set(sys::$global);
            sys::$global = Some($hook);
        }
    };
}
pub(crate) use chain;

/// Hooks interrupts and errors, which must be done at startup.
pub fn hook_events<H: Hooks>() {
    chain!(zend_interrupt_function, NEXT_INTERRUPT, interrupt::<H>);
    #[cfg(php_observers)]
    // SAFETY: PHP is starting.
    unsafe {
        sys::zend_observer_error_register(Some(error::<H>));
    }
    #[cfg(not(php_observers))]
    chain!(zend_error_cb, NEXT_ERROR, error::<H>);
}

/// Hooks the compiler and the collector. Do it once, in a request: at startup, opcache would hide its hits from us.
/// No other thread may be running PHP code.
pub fn hook_work<H: Hooks>() {
    chain!(zend_compile_file, NEXT_COMPILE_FILE, compile_file::<H>);
    chain!(zend_compile_string, NEXT_COMPILE_STRING, compile_string::<H>);
    chain!(gc_collect_cycles, NEXT_COLLECT, collect::<H>);
}

/// How often the cycle collector has run in this request.
pub fn collector_runs() -> u32 {
    // SAFETY: the engine fills in a structure of plain numbers.
    unsafe {
        let mut status = std::mem::zeroed();
        sys::zend_gc_get_status(&mut status);
        status.runs
    }
}

crate::per_thread!(fn with_keeps_interrupts: bool = false);

/// Says whether our own interrupts are kept from the hooks that were there before ours.
pub fn keep_interrupts(keeps: bool) {
    with_keeps_interrupts(|it| *it = keeps);
}

extern "C" fn interrupt<H: Hooks>(frame: *mut sys::zend_execute_data) {
    let is_kept = guard::stop_panic(|| with_keeps_interrupts(|it| *it && Signals::own().may_be_our_interrupt()));
    guard::entry("interrupt", H::interrupt);
    if let Some(next) = NEXT_INTERRUPT.get().filter(|_| is_kept.flatten() != Some(true)) {
        // SAFETY: PHP would have called it here.
        unsafe { next(frame) };
    }
}

/// Leaves out the errors that the script's own handler may still catch.
fn is_fatal(kind: c_int) -> bool {
    kind as u32 & (sys::E_ERROR | sys::E_CORE_ERROR | sys::E_COMPILE_ERROR | sys::E_PARSE) != 0
}

#[cfg(php_string_filenames)]
pub(crate) type Filename = *mut sys::zend_string;
#[cfg(not(php_string_filenames))]
pub(crate) type Filename = *const c_char;

/// # Safety
/// `file` must be null, or stay alive for `'a`.
pub(crate) unsafe fn file_name<'a>(file: Filename) -> &'a [u8] {
    if file.is_null() {
        return b"";
    }
    // SAFETY: the caller's promise.
    #[cfg(php_string_filenames)]
    return unsafe { crate::value::bytes(file) };
    // SAFETY: the caller's promise.
    #[cfg(not(php_string_filenames))]
    return unsafe { std::ffi::CStr::from_ptr(file) }.to_bytes();
}

#[cfg(php_observers)]
extern "C" fn error<H: Hooks>(kind: c_int, file: Filename, line: u32, message: *mut sys::zend_string) {
    if is_fatal(kind) {
        // SAFETY: the engine holds both texts while it tells its observers.
        let (message, file) = unsafe { (crate::value::bytes(message), file_name(file)) };
        contain("fatal error", || H::fatal_error(FatalError { message, file, line }));
        #[cfg(not(php_late_observers))]
        guard::stop_panic(end_observed_command_line_code);
    }
}

/// After a fatal error, PHP 8.0 and 8.1 free the code of `php -r`, and then crash in ending the observed calls.
#[cfg(all(php_observers, not(php_late_observers)))]
fn end_observed_command_line_code() {
    let is_evaluated = live::current_stack().last().is_some_and(|(_, function)| function.is_evaluated());
    // SAFETY: the frames are still running, and the request is about to die.
    unsafe {
        if sys::zend_observer_fcall_op_array_extension != -1 && is_evaluated {
            sys::zend_observer_fcall_end_all();
        }
    }
}

#[cfg(not(php_observers))]
static NEXT_ERROR: Slot<Option<unsafe extern "C" fn(c_int, Filename, u32, *const c_char, sys::ProfArguments)>> =
    Slot::new(None);

#[cfg(not(php_observers))]
extern "C" fn error<H: Hooks>(kind: c_int, file: Filename, line: u32, format: *const c_char, rest: sys::ProfArguments) {
    // SAFETY: the format is a C string that fits the arguments, which are copied. PHP would have called the next hook.
    unsafe {
        if is_fatal(kind) {
            let mut message = [0; 256];
            sys::prof_format(message.as_mut_ptr(), message.len(), format, rest);
            let error = FatalError {
                message: std::ffi::CStr::from_ptr(message.as_ptr()).to_bytes(),
                file: file_name(file),
                line,
            };
            contain("fatal error", || H::fatal_error(error));
        }
        NEXT_ERROR.get().inspect(|next| next(kind, file, line, format, rest));
    }
}

crate::per_thread!(fn with_compiled_bytes: u64 = 0);

/// For each function and script that the compiler has finished, which is none that opcache already had.
pub(crate) fn note_compiled(function: Function<Live>) {
    with_compiled_bytes(|bytes| *bytes += function.compiled_size().unwrap_or(0));
}

/// `file` is null for `eval`.
fn compile<H: Hooks>(file: *const sys::zend_file_handle, next: impl Fn() -> OpArray + Copy) -> OpArray {
    let Some(token) = contain("enter the compiler", H::enter_compiler).flatten() else { return next() };
    with_compiling(|frame| *frame = Some(live::top_frame()));
    with_compiled_bytes(std::mem::take);
    finally(next, move |script| {
        with_compiling(Option::take);
        let script = script.filter(|script| !script.is_null());
        let bytes = with_compiled_bytes(std::mem::take).filter(|_| script.is_some()).unwrap_or(0);
        contain("leave the compiler", || {
            // SAFETY: the compiler has just returned the script, and its caller has yet to destroy the handle.
            let compiled = script.filter(|_| bytes > 0).and_then(|script| unsafe { compiled_file(file, script) });
            compiled.into_iter().for_each(H::compiled_file);
            H::leave_compiler(token, script.map(Live::function), bytes);
        });
    })
}

/// # Safety
/// `script` must be alive for `'a`, and so must `file` unless it is null.
unsafe fn compiled_file<'a>(file: *const sys::zend_file_handle, script: OpArray) -> Option<CompiledFile<'a>> {
    // SAFETY: a script has a name, and a handle's buffer is null or holds `len` bytes.
    unsafe {
        let file = file.as_ref().filter(|file| !file.buf.is_null())?;
        Some(CompiledFile {
            path: crate::value::bytes((*script).filename),
            code: std::slice::from_raw_parts(file.buf.cast(), file.len),
            began_ns: Live::function(script).compiled_ns(),
            // Code that opcache owns is not counted.
            is_cached: (*script).refcount.is_null(),
        })
    }
}

extern "C" fn compile_file<H: Hooks>(file: *mut sys::zend_file_handle, kind: c_int) -> OpArray {
    // SAFETY: PHP would have called it here.
    compile::<H>(file, move || NEXT_COMPILE_FILE.get().map_or(0 as _, |next| unsafe { next(file, kind) }))
}

macro_rules! compile_string {
    ($($argument:ident: $type:ty),*) => {
        static NEXT_COMPILE_STRING: Slot<Option<unsafe extern "C" fn($($type),*) -> OpArray>> = Slot::new(None);

        extern "C" fn compile_string<H: Hooks>($($argument: $type),*) -> OpArray {
            // SAFETY: PHP would have called it here.
            compile::<H>(std::ptr::null(), move || NEXT_COMPILE_STRING.get().map_or(0 as _, |next| unsafe { next($($argument),*) }))
        }
    };
}

#[cfg(not(php_observers))]
compile_string!(source: *mut sys::zval, name: *mut c_char);
#[cfg(all(php_observers, not(php_compile_position)))]
compile_string!(source: *mut sys::zend_string, name: *const c_char);
#[cfg(php_compile_position)]
compile_string!(source: *mut sys::zend_string, name: *const c_char, position: sys::zend_compile_position);

extern "C" fn collect<H: Hooks>() -> c_int {
    // SAFETY: PHP would have called it here.
    let next = || NEXT_COLLECT.get().map_or(0, |next| unsafe { next() });
    let Some(token) = contain("enter the collector", H::enter_collector).flatten() else { return next() };
    finally(next, move |_| _ = contain("leave the collector", || H::leave_collector(token)))
}
