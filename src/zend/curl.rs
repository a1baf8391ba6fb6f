//! The handles of the curl extension, which installs no header. libcurl is asked directly.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::sys;
use crate::value::Value;

/// The numbers of `CURLINFO_*`. The upper bits give the type: a string, a long or a 64-bit integer.
const EFFECTIVE_URL: c_int = 0x10_0001;
const EFFECTIVE_METHOD: c_int = 0x10_003a;
const RESPONSE_CODE: c_int = 0x20_0002;
const OS_ERRNO: c_int = 0x20_0019;
const SIZE_DOWNLOAD: c_int = 0x60_0008;
const CONTENT_LENGTH_DOWNLOAD: c_int = 0x60_000f;
const TOTAL_TIME: c_int = 0x60_0032;

static GET_INFO: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// Only for use at startup, when the extension has loaded libcurl.
pub fn find_library() {
    // SAFETY: it only looks a name up.
    GET_INFO.store(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"curl_easy_getinfo".as_ptr()) }, Relaxed);
}

/// The extension's structure behind an object of a class, or before PHP 8 a resource of a type.
fn structure(value: Value, class: &[u8], resource: &CStr) -> Option<*const usize> {
    // SAFETY: the class or type shows that the structure is there. The look-up only compares names.
    unsafe {
        match value {
            Value::Object(object) if object.extends_builtin(class) => {
                Some((&raw const *object.0).byte_sub((*object.0.handlers).offset as usize).cast())
            }
            Value::Resource(it) if it.type_ == sys::zend_fetch_list_dtor_id(resource.as_ptr()) => {
                Some(it.ptr.cast_const().cast())
            }
            _ => None,
        }
        .filter(|structure: &*const usize| !structure.is_null())
    }
}

/// One transfer's handle.
#[derive(Clone, Copy)]
pub struct Easy<'a>(*mut c_void, PhantomData<Value<'a>>);

/// How far a transfer has come.
pub struct Progress {
    /// It grows whenever libcurl works on the transfer, and stands still once that has ended.
    pub elapsed: i64,
    pub has_response: bool,
    pub has_whole_body: bool,
    pub has_error: bool,
}

impl<'a> Easy<'a> {
    pub fn of(value: Value<'a>) -> Option<Self> {
        // SAFETY: the structure begins with libcurl's handle.
        let handle = unsafe { *structure(value, b"CurlHandle", c"curl")? };
        (handle != 0).then_some(Self(handle as _, PhantomData))
    }

    /// Unique among the handles that are alive.
    pub fn id(self) -> usize {
        self.0 as usize
    }

    /// `T` must be the type that the number gives.
    fn info<T: Default>(self, what: c_int) -> Option<T> {
        type GetInfo = Option<unsafe extern "C" fn(*mut c_void, c_int, ...) -> c_int>;
        let mut value = T::default();
        // SAFETY: the pointer is null or that function, and the handle is alive. It writes one value of that type.
        let status = unsafe {
            std::mem::transmute::<*mut c_void, GetInfo>(GET_INFO.load(Relaxed))?(self.0, what, &raw mut value)
        };
        (status == 0).then_some(value)
    }

    fn text(self, what: c_int) -> Option<&'a [u8]> {
        // SAFETY: libcurl keeps the string until the handle is used again, which takes PHP code.
        unsafe { (self.info::<usize>(what)? as *const c_char).as_ref().map(|text| CStr::from_ptr(text).to_bytes()) }
    }

    /// The URL that it is set to, or last led to.
    pub fn url(self) -> Option<&'a [u8]> {
        self.text(EFFECTIVE_URL)
    }

    /// Before a transfer, libcurl knows only a method that was set by name.
    pub fn method(self) -> Option<&'a [u8]> {
        self.text(EFFECTIVE_METHOD)
    }

    pub fn progress(self) -> Progress {
        let number = |what| self.info::<i64>(what).unwrap_or(0);
        let has_response = number(RESPONSE_CODE) >= 200;
        Progress {
            elapsed: number(TOTAL_TIME),
            has_response,
            has_whole_body: has_response && number(SIZE_DOWNLOAD) == number(CONTENT_LENGTH_DOWNLOAD),
            has_error: number(OS_ERRNO) != 0,
        }
    }
}

/// The handles that have been added to a multi handle and not removed.
pub fn transfers(multi: Value<'_>) -> impl Iterator<Item = Easy<'_>> {
    // SAFETY: a list of zvals follows libcurl's handle, before which old versions have a counter. The list's fourth
    // word is the size of its elements, and its fifth a function, so the two layouts can be told apart.
    let first = structure(multi, b"CurlMultiHandle", c"curl_multi").and_then(|words| unsafe {
        let mut lists = [2, 1].into_iter().map(|skipped| &*words.add(skipped).cast::<sys::zend_llist>());
        lists.find(|list| list.size == size_of::<sys::zval>()).map(|list| list.head)
    });
    let alive = |element: *mut sys::zend_llist_element| Some(element).filter(|element| !element.is_null());
    // SAFETY: the multi handle keeps its list while no PHP code runs, and each element holds a zval.
    std::iter::successors(first.and_then(alive), move |&element| alive(unsafe { (*element).next }))
        .filter_map(|element| Easy::of(unsafe { Value::of((&raw const (*element).data).cast()) }))
}
