//! Which database a PDO object talks to.

use std::ffi::CStr;

use crate::value::bytes;
use crate::{Object, sys};

/// The name of the driver of a `PDO`, such as `pgsql`, once it is connected.
pub fn connection_driver(object: Object<'_>) -> Option<&[u8]> {
    driver(object, b"PDO", false)
}

/// The name of the driver of the connection that made a `PDOStatement`.
pub fn statement_driver(object: Object<'_>) -> Option<&[u8]> {
    driver(object, b"PDOStatement", true)
}

fn driver<'a>(object: Object<'a>, class: &[u8], is_statement: bool) -> Option<&'a [u8]> {
    // SAFETY: the object is an instance of PDO's own class, so PDO's structure surrounds it. A driver's name lasts as
    // long as its extension.
    unsafe {
        let name = object.extends_builtin(class).then(|| sys::prof_pdo_driver(object.0, is_statement))?;
        name.as_ref().map(|name| CStr::from_ptr(name).to_bytes())
    }
}

impl Object<'_> {
    /// Whether the root of the object's ancestry is a built-in class of this name, which no script can have declared.
    pub(crate) fn extends_builtin(self, name: &[u8]) -> bool {
        // SAFETY: an object's class is linked, so it and its parents are classes that outlive the object.
        unsafe {
            let mut class = &*self.0.ce;
            while let Some(parent) = class.__bindgen_anon_1.parent.as_ref() {
                class = parent;
            }
            class.type_ as u32 == sys::ZEND_INTERNAL_CLASS && bytes(class.name) == name
        }
    }
}
