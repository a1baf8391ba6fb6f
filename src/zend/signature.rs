//! The declarations of PHP functions, and the arginfo that the engine wants for them.

use std::ffi::CStr;

use crate::{Call, Return, sys};

pub struct Signature {
    pub name: &'static CStr,
    pub parameters: &'static [Parameter],
    pub returns: Type,
    pub body: fn(Call, Return),
    /// What keeps the script going if the body panics before it has done its work.
    pub fallback: fn(Call, Return),
}

pub struct Parameter {
    pub name: &'static CStr,
    pub kind: Type,
    /// As PHP source. Optional parameters come last.
    pub default: Option<&'static CStr>,
}

impl Parameter {
    pub const fn required(name: &'static CStr, kind: Type) -> Self {
        Self { name, kind, default: None }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Array,
    Bool,
    Callable,
    Mixed,
    NullableString,
    String,
    Void,
}

/// A table for a module's entry, which is never freed.
pub(crate) fn table(signatures: &[Signature], handler: sys::zif_handler) -> *const sys::zend_function_entry {
    // SAFETY: zeroes are null pointers and an absent handler, which is how the table ends.
    let end: sys::zend_function_entry = unsafe { std::mem::zeroed() };
    let entries = signatures.iter().map(|signature| {
        // The first row describes the result, and has the number of required parameters for a name.
        let required = signature.parameters.iter().filter(|parameter| parameter.default.is_none()).count();
        let mut rows = vec![row(required as _, signature.returns, None)];
        rows.extend(signature.parameters.iter().map(|it| row(it.name.as_ptr(), it.kind, it.default)));
        sys::zend_function_entry {
            fname: signature.name.as_ptr(),
            handler,
            arg_info: rows.leak().as_ptr(),
            num_args: signature.parameters.len() as u32,
            ..end
        }
    });
    Vec::from_iter(entries.chain([end])).leak().as_ptr()
}

#[cfg(php_union_types)]
fn row(name: *const std::ffi::c_char, kind: Type, default: Option<&CStr>) -> sys::zend_internal_arg_info {
    let type_mask = match kind {
        Type::Array => 1 << sys::IS_ARRAY,
        Type::Bool => 1 << sys::IS_FALSE | 1 << sys::IS_TRUE,
        Type::Callable => 1 << sys::IS_CALLABLE,
        Type::Mixed => sys::PROF_MAY_BE_ANY,
        Type::NullableString => 1 << sys::IS_STRING | 1 << sys::IS_NULL,
        Type::String => 1 << sys::IS_STRING,
        Type::Void => 1 << sys::IS_VOID,
    };
    let type_ = sys::zend_type { ptr: std::ptr::null_mut(), type_mask };
    sys::zend_internal_arg_info { name, type_, default_value: default.map_or(std::ptr::null(), CStr::as_ptr) }
}

#[cfg(not(php_union_types))]
fn row(name: *const std::ffi::c_char, kind: Type, _: Option<&CStr>) -> sys::zend_internal_arg_info {
    let code = match kind {
        Type::Array => sys::IS_ARRAY,
        Type::Bool => sys::_IS_BOOL,
        Type::Callable => sys::IS_CALLABLE,
        Type::Mixed => 0,
        Type::NullableString | Type::String => sys::IS_STRING,
        Type::Void => sys::IS_VOID,
    };
    let type_ = (code as usize) << 2 | usize::from(kind == Type::NullableString);
    sys::zend_internal_arg_info { name, type_, pass_by_reference: 0, is_variadic: 0 }
}
