//! Ini entries: ours, and those of other extensions that we must look at or change.

use std::ffi::{CStr, c_int};

use crate::globals::global;
use crate::{sys, value};

pub struct Entry {
    pub value: Vec<u8>,
    /// Whether `php_admin_value` set it.
    pub is_admin: bool,
    /// Whether this request has another value than php.ini's, as from `.user.ini` or `.htaccess`.
    pub is_modified: bool,
}

pub(crate) fn register(entries: &[(&'static CStr, &'static CStr)], module: c_int) {
    // SAFETY: zeroes are null pointers and absent callbacks, which is how the table ends.
    let end: sys::zend_ini_entry_def = unsafe { std::mem::zeroed() };
    let definitions = entries.iter().map(|(name, default)| sys::zend_ini_entry_def {
        name: name.as_ptr(),
        name_length: name.count_bytes() as _,
        value: default.as_ptr(),
        value_length: default.count_bytes() as _,
        modifiable: (sys::ZEND_INI_SYSTEM | sys::ZEND_INI_PERDIR) as _,
        ..end
    });
    // SAFETY: a module is starting. Some versions keep pointers into the table, so it is never freed.
    unsafe { sys::zend_register_ini_entries(Vec::from_iter(definitions.chain([end])).leak().as_ptr(), module) };
}

fn find(name: &CStr) -> Option<*mut sys::zend_ini_entry> {
    let table = global!(executor.ini_directives);
    // SAFETY: the table exists from before any module starts, and holds pointers to entries.
    unsafe { value::find(table, name.to_bytes()) }
}

pub fn get(name: &CStr) -> Option<Entry> {
    // SAFETY: entries live as long as their module, and their value is null or a string.
    let (entry, value) = unsafe {
        let entry = &*find(name)?;
        (entry, if entry.value.is_null() { Vec::new() } else { value::bytes(entry.value).to_vec() })
    };
    Some(Entry {
        value,
        is_admin: u32::from(entry.modifiable) == sys::ZEND_INI_SYSTEM,
        is_modified: entry.modified != 0,
    })
}

/// Reads a switch as PHP does.
pub fn is_on(name: &CStr) -> bool {
    get(name).is_some_and(|Entry { value, .. }| {
        let is_word = ["on", "yes", "true"].iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
        is_word || value.iter().take_while(|byte| byte.is_ascii_digit()).any(|&digit| digit != b'0')
    })
}

/// Changes an entry until the request ends, and says whether it could. There may be no such entry.
pub fn set_for_request(name: &CStr, value: &CStr) -> bool {
    let (kind, stage) = (sys::ZEND_INI_SYSTEM as c_int, sys::ZEND_INI_STAGE_RUNTIME as c_int);
    // SAFETY: a request is running, and the engine copies the value.
    find(name).is_none_or(|entry| unsafe {
        sys::zend_alter_ini_entry_chars_ex((*entry).name, value.as_ptr(), value.count_bytes(), kind, stage, 1) == 0
    })
}

/// Changes an entry as if php.ini had said so. Only for use while PHP starts.
pub fn set_at_startup(name: &CStr, value: &CStr) {
    let Some(entry) = find(name) else { return };
    // SAFETY: PHP is starting, on one thread, when interned strings last as long as the process.
    unsafe {
        let Some(intern) = sys::zend_string_init_interned else { return };
        let value = intern(value.as_ptr(), value.count_bytes(), true as _);
        let (it, stage) = (*entry, sys::ZEND_INI_STAGE_STARTUP as c_int);
        if it.on_modify.is_none_or(|modify| modify(entry, value, it.mh_arg1, it.mh_arg2, it.mh_arg3, stage) == 0) {
            (*entry).value = value;
        }
    }
}

/// Keeps scripts from changing an entry. Only for use while PHP starts.
pub(crate) fn lock(name: &CStr) {
    // SAFETY: PHP is starting, on one thread.
    find(name).inspect(|&entry| unsafe { (*entry).modifiable = sys::ZEND_INI_SYSTEM as _ });
}
