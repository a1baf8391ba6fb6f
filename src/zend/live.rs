//! The running PHP as a [`Memory`]: plain loads on its own thread, and checked reads from any other.

use std::mem::{MaybeUninit, offset_of};

use prof_vm::layout::{Constants, Structures, offsets};
use prof_vm::{CheckedReader, Code, Engine, Frame, Function, Layout, Memory, Stack};

use crate::globals::global;
use crate::sandbox::Permission;
use crate::{reserved, sys};

const fn size_of_field<S, F>(_field: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

macro_rules! structures {
    ($($structure:ident { $($field:ident: $type:ty),* })*) => {
        Structures { $($structure: offsets::$structure {
            size_of: size_of::<sys::$structure>(),
            $($field: {
                let size = size_of_field(|whole: &sys::$structure| &whole.$field);
                assert!(size_of::<$type>() == 0 || size_of::<$type>() == size, "a field is read as another type");
                offset_of!(sys::$structure, $field)
            }),*
        }),* }
    };
}

macro_rules! constants {
    ($($name:ident)*) => { Constants { $($name: sys::$name as u32),* } };
}

/// Of the PHP that we are built for.
pub const LAYOUT: &Layout = &Layout {
    structures: prof_vm::with_structures!(structures),
    constants: prof_vm::with_constants!(constants),
    flags_called_closures: cfg!(php_flags_called_closures),
    packs_zvals: cfg!(php_packed_zvals),
};

macro_rules! check_opcodes {
    ($($name:ident = $number:literal)*) => { [$((stringify!($name), $number)),*] };
}

/// The names and numbers of the opcodes that `prof_vm` takes for granted.
pub(crate) const KNOWN_OPCODES: &[(&str, u8)] = &prof_vm::with_opcodes!(check_opcodes);
const _: () = assert!(size_of::<sys::zend_op>() == Code::<Live>::OPLINE_SIZE);

/// Plain loads, on PHP's own thread, from a stack that is running. Only this crate makes one.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Live(pub(crate) ());

// SAFETY: it always fills all.
unsafe impl Memory for Live {
    const IS_LIVE: bool = true;

    #[inline(always)]
    fn layout(self) -> &'static Layout {
        LAYOUT
    }

    #[inline(always)]
    fn engine(self) -> Engine {
        #[cfg(php_frameless_calls)]
        // SAFETY: the list is filled at startup.
        let frameless_functions = unsafe { sys::zend_flf_functions } as usize;
        #[cfg(not(php_frameless_calls))]
        let frameless_functions = 0;
        // SAFETY: the class is set at startup.
        let generator_class = unsafe { sys::zend_ce_generator } as usize;
        Engine {
            generator_class,
            frameless_functions,
            compile_time_offset: reserved::offset_in_op_array(),
            innermost_at: 0,
        }
    }

    #[inline(always)]
    fn copy(self, address: usize, into: &mut [MaybeUninit<u8>]) -> Option<()> {
        // SAFETY: with `Live`, `prof_vm` follows only pointers that the engine keeps valid for a running frame.
        unsafe { std::ptr::copy_nonoverlapping(address as *const MaybeUninit<u8>, into.as_mut_ptr(), into.len()) };
        Some(())
    }
}

impl Live {
    #[inline(always)]
    pub(crate) fn frame(frame: *mut sys::zend_execute_data) -> Frame<Self> {
        Frame::at(Self(()), frame as usize)
    }

    pub(crate) fn function(code: *mut sys::zend_op_array) -> Function<Self> {
        Function::at(Self(()), code as usize)
    }
}

crate::per_thread! {
    /// While the compiler runs: the frame that called it, or 0.
    pub(crate) fn with_compiling: Option<usize> = None
}

/// The address of the innermost frame, or 0.
#[inline(always)]
pub fn top_frame() -> usize {
    global!(executor.current_execute_data) as usize
}

/// What PHP is running now.
#[inline]
pub fn current_stack() -> Stack<Live> {
    let top = top_frame();
    // The optimizer runs built-in functions on a stand-in stack of at most two frames, which lacks the real ones.
    let is_stand_in = |&compiling: &usize| {
        let below = |&frame: &usize| Some(Live::frame(frame as _).caller()).filter(|&caller| caller != 0);
        let frames = || std::iter::successors(Some(top).filter(|&top| top != 0), below).take(3);
        frames().count() < 3 && frames().all(|frame| frame != compiling)
    };
    Stack::at(Live(()), with_compiling(|frame| *frame).flatten().filter(is_stand_in).unwrap_or(top))
}

/// Whether [`checked_reader`] can give one.
pub static CHECKED_READS: Permission = Permission::new(|| reader_of(std::process::id()).try_once());

#[inline]
fn reader_of(process: u32) -> CheckedReader {
    CheckedReader::new(process, LAYOUT, Live(()).engine())
}

/// For any thread of this process, whose id it is given. `None` until [`CHECKED_READS`] is known to be granted.
#[inline]
pub fn checked_reader(process: u32) -> Option<CheckedReader> {
    CHECKED_READS.is_known_granted().then(|| reader_of(process))
}
