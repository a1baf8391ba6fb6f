//! The arguments and the result of a built-in function.

use std::ffi::{CStr, CString};
use std::mem::{offset_of, zeroed};
use std::ptr::{null, null_mut};

use prof_vm::data::Data;

use crate::live::Live;
use crate::{bailout, guard, sys};

/// The frame of a built-in function that is running.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Call(pub(crate) *mut sys::zend_execute_data);

/// Where a built-in function puts its result, which starts as null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Return(pub(crate) *mut sys::zval);

/// A PHP value, borrowed from a [`Call`].
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(&'a [u8]),
    Object(Object<'a>),
    Resource(&'a sys::zend_resource),
    Other,
}

#[derive(Clone, Copy)]
pub struct Object<'a>(pub(crate) &'a sys::zend_object);

#[derive(Clone, Copy)]
pub struct Callable(sys::zend_fcall_info, sys::zend_fcall_info_cache);

/// # Safety
/// `string` must stay alive and unchanged for `'a`.
pub(crate) unsafe fn bytes<'a>(string: *const sys::zend_string) -> &'a [u8] {
    // SAFETY: a string's bytes follow its header.
    unsafe { std::slice::from_raw_parts(string.byte_add(offset_of!(sys::zend_string, val)).cast(), (*string).len) }
}

/// # Safety
/// `table` must be alive, and hold pointers to `T`.
pub(crate) unsafe fn find<T>(table: *const sys::HashTable, name: &[u8]) -> Option<*mut T> {
    // SAFETY: the caller's promise.
    unsafe { sys::zend_hash_str_find(table, name.as_ptr().cast(), name.len()).as_ref().map(|it| it.value.ptr.cast()) }
}

impl Value<'_> {
    /// # Safety
    /// `zval` must be null, or initialised and unchanged while the value is used.
    pub(crate) unsafe fn of(zval: *const sys::zval) -> Self {
        if zval.is_null() {
            return Self::Null;
        }
        // SAFETY: the type says which member of the union holds.
        unsafe {
            let value = &(*zval).value;
            match u32::from((*zval).u1.v.type_) {
                sys::IS_UNDEF | sys::IS_NULL => Self::Null,
                sys::IS_FALSE => Self::Bool(false),
                sys::IS_TRUE => Self::Bool(true),
                sys::IS_LONG => Self::Int(value.lval),
                sys::IS_DOUBLE => Self::Float(value.dval),
                sys::IS_STRING => Self::String(bytes(value.str_)),
                sys::IS_OBJECT => Self::Object(Object(&*value.obj)),
                sys::IS_RESOURCE => Self::Resource(&*value.res),
                sys::IS_REFERENCE => Self::of(&raw const (*value.ref_).val),
                sys::IS_INDIRECT => Self::of(value.zv),
                _ => Self::Other,
            }
        }
    }
}

impl<'a> Object<'a> {
    /// Unique among the objects that are alive.
    pub fn id(self) -> u32 {
        self.0.handle
    }

    /// A declared property, read without running any of the object's code.
    pub fn property(self, name: &CStr) -> Value<'a> {
        // SAFETY: an object's class outlives it. Its table maps names to infos, whose offsets lie inside the object
        // unless the property is static.
        unsafe {
            let info = find::<sys::zend_property_info>(&(*self.0.ce).properties_info, name.to_bytes()).map(|it| &*it);
            match info.filter(|info| info.flags & sys::ZEND_ACC_STATIC == 0 && info.offset != u32::MAX) {
                Some(info) => Value::of((&raw const *self.0).byte_add(info.offset as usize).cast()),
                None => Value::Null,
            }
        }
    }
}

/// Runs PHP's own parser, which throws the usual errors and may bail out, so it comes before anything is owned:
/// `parse!(call, c"S", &raw mut name)`.
macro_rules! parse {
    ($call:expr, $format:literal $(, $out:expr)*) => {
        // SAFETY: the call is running, and each output has the type that its letter of the format asks for.
        (unsafe { sys::zend_parse_parameters($call.count() as _, $format.as_ptr() $(, $out)*) } == 0).then_some(())
    };
}

impl Call {
    fn count(&self) -> u32 {
        // SAFETY: the frame is running, and keeps the number beside `This`.
        unsafe { (*self.0).This.u2.num_args }
    }

    /// An argument as it was passed, or null.
    pub fn argument(&self, index: u32) -> Value<'_> {
        // SAFETY: a built-in function's arguments follow its frame, and live until it has returned.
        unsafe {
            let slot = self.0.cast::<sys::zval>().add(sys::PROF_CALL_FRAME_SLOT + index as usize);
            Value::of(if index < self.count() { slot } else { null() })
        }
    }

    /// An argument of any type, as it was passed.
    pub fn data(self, index: u32) -> Option<Data<Live>> {
        Live::frame(self.0).builtin_argument(index)
    }

    pub fn this(&self) -> Option<Object<'_>> {
        // SAFETY: the frame is running, and holds its object.
        match unsafe { Value::of(&raw const (*self.0).This) } {
            Value::Object(object) => Some(object),
            _ => None,
        }
    }

    /// This and the other `parse` methods give `None` when they have thrown an error.
    pub fn parse_nothing(&self) -> Option<()> {
        parse!(self, c"")
    }

    pub fn parse_string(&self) -> Option<&[u8]> {
        let mut string: *mut sys::zend_string = null_mut();
        // SAFETY: the frame holds the argument.
        parse!(self, c"S", &raw mut string).map(|()| unsafe { bytes(string) })
    }

    pub fn parse_two_strings(&self) -> Option<(&[u8], &[u8])> {
        let (mut first, mut second): (*mut sys::zend_string, *mut sys::zend_string) = (null_mut(), null_mut());
        // SAFETY: the frame holds the arguments.
        parse!(self, c"SS", &raw mut first, &raw mut second).map(|()| unsafe { (bytes(first), bytes(second)) })
    }

    pub fn parse_string_and_callable(&self) -> Option<(&[u8], Callable)> {
        let mut string: *mut sys::zend_string = null_mut();
        // SAFETY: zeroes are null pointers.
        let mut callable: Callable = unsafe { zeroed() };
        parse!(self, c"Sf", &raw mut string, &raw mut callable.0, &raw mut callable.1)?;
        // SAFETY: the frame holds the argument.
        Some((unsafe { bytes(string) }, callable))
    }

    /// The keys and values of an array that may be left out.
    pub fn parse_optional_array(&self) -> Option<Vec<(Vec<u8>, Value<'_>)>> {
        let mut table: *mut sys::HashTable = null_mut();
        parse!(self, c"|h", &raw mut table)?;
        let (mut entries, mut position) = (Vec::new(), 0);
        // SAFETY: the frame holds the array, and the engine checks the position.
        unsafe {
            while !table.is_null() {
                let value = sys::zend_hash_get_current_data_ex(table, &mut position);
                if value.is_null() {
                    break;
                }
                let (mut name, mut index) = (null_mut(), 0);
                sys::zend_hash_get_current_key_ex(table, &mut name, &mut index, &raw mut position);
                let key = if name.is_null() { index.to_string().into_bytes() } else { bytes(name).to_vec() };
                entries.push((key, Value::of(value)));
                sys::zend_hash_move_forward_ex(table, &mut position);
            }
        }
        Some(entries)
    }

    pub fn throw_type_error(&self, message: &str) {
        // SAFETY: the class is set at startup.
        throw(unsafe { sys::zend_ce_type_error }, message);
    }

    /// Before PHP 8, which has no `ValueError`, it is an `Error`.
    pub fn throw_value_error(&self, message: &str) {
        #[cfg(php_union_types)]
        // SAFETY: the class is set at startup.
        throw(unsafe { sys::zend_ce_value_error }, message);
        #[cfg(not(php_union_types))]
        throw(null_mut(), message);
    }
}

fn throw(class: *mut sys::zend_class_entry, message: &str) {
    let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
    // SAFETY: a built-in function is running, and a null class means `Error`.
    bailout::defer(|| unsafe { sys::zend_throw_error(class, c"%s".as_ptr(), message.as_ptr()) });
}

impl Return {
    pub fn value(&self) -> Value<'_> {
        // SAFETY: a result is always initialised.
        unsafe { Value::of(self.0) }
    }

    pub fn data(self) -> Option<Data<Live>> {
        Data::at(Live(()), self.0 as usize)
    }

    pub fn set_bool(self, value: bool) {
        // SAFETY: the result is null, so nothing is lost.
        unsafe { (*self.0).u1.type_info = if value { sys::IS_TRUE } else { sys::IS_FALSE } };
    }

    pub fn set_string(self, value: &[u8]) {
        // SAFETY: the result is null, so nothing is lost, and it takes over the new string.
        bailout::defer(|| unsafe {
            (*self.0).value.str_ = sys::prof_string_new(value.as_ptr().cast(), value.len());
            (*self.0).u1.type_info = sys::IS_STRING_EX;
        });
    }

    /// Calls `callable` for the result. Then it runs `after`, whatever happened.
    pub fn set_by_calling(self, callable: Callable, after: impl FnOnce()) {
        let call = move || {
            let Callable(mut info, mut cache) = callable;
            info.retval = self.0;
            // SAFETY: the running frame holds the callable. An exception leaves the result undefined, and a function
            // that returns by reference leaves a reference, which is replaced by its value.
            unsafe {
                sys::zend_call_function(&mut info, &mut cache);
                match u32::from((*self.0).u1.v.type_) {
                    sys::IS_UNDEF => (*self.0).u1.type_info = sys::IS_NULL,
                    sys::IS_REFERENCE => sys::prof_unwrap_reference(self.0),
                    _ => {}
                }
            }
        };
        bailout::defer(call);
        guard::stop_panic(after);
    }
}
