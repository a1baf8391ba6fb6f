//! Wrappers around chosen built-in functions, made by swapping their handlers at startup.

use crate::bailout::finally;
use crate::globals::global;
use crate::guard::contain;
use crate::value::{Return, find};
use crate::{Call, heap, reserved, sys};

pub trait Hooks {
    /// What `enter` gives to `leave`.
    type Token: Copy;

    /// `which` is the function's place in the list given to [`wrap`].
    fn enter(which: usize, call: Call) -> Around<Self::Token>;
    /// Also called on a bailout, with no result.
    fn leave(which: usize, token: Self::Token, call: Call, result: Option<Return>);
}

pub enum Around<T> {
    Nothing,
    Leave(T),
    /// Takes our allocator hooks away while the function runs.
    HideHeapHooks,
}

type Handler = unsafe extern "C" fn(*mut sys::zend_execute_data, *mut sys::zval);

/// What our reserved word of a wrapped function points to. Inherited methods and closures have copies of the word.
struct Wrapped {
    original: Handler,
    which: usize,
}

/// Wraps those of these lower-case `function` and `class::method` names that exist, and that are not wrapped yet. Only
/// for use at startup.
pub fn wrap<H: Hooks>(names: impl Iterator<Item = impl AsRef<str>>) {
    let Some(word) = reserved::index() else { return };
    let (functions, classes) = (global!(compiler.function_table), global!(compiler.class_table));
    // The methods of one class mostly follow each other.
    let mut family = (String::new(), Vec::new());
    for (which, name) in names.enumerate() {
        let name = name.as_ref();
        // SAFETY: PHP is starting, on one thread, and these tables hold pointers to built-in functions and classes.
        unsafe {
            let (tables, name) = match name.split_once("::") {
                Some((class, method)) => {
                    if family.0 != class {
                        family = (class.to_owned(), method_tables(classes, class));
                    }
                    (&family.1[..], method)
                }
                None => (&[functions][..], name),
            };
            let original =
                tables.first().and_then(|&table| find::<sys::zend_internal_function>(table, name.as_bytes()));
            let original = original.filter(|&function| (*function).reserved[word].is_null());
            let Some(original) = original.and_then(|function| (*function).handler) else { continue };
            let wrapped = Box::into_raw(Box::new(Wrapped { original, which }));
            for function in
                tables.iter().filter_map(|&table| find::<sys::zend_internal_function>(table, name.as_bytes()))
            {
                if (*function).handler.is_some_and(|handler| std::ptr::fn_addr_eq(handler, original)) {
                    (*function).reserved[word] = wrapped.cast();
                    (*function).handler = Some(wrapper::<H>);
                }
            }
        }
    }
}

/// The methods of a class, then those of its children, which have copies of them.
///
/// # Safety
/// `classes` must be the class table while PHP starts.
unsafe fn method_tables(classes: *mut sys::HashTable, name: &str) -> Vec<*mut sys::HashTable> {
    // SAFETY: the caller's promise. Children are registered after their parent, so the search starts there.
    unsafe {
        let Some(class) = find::<sys::zend_class_entry>(classes, name.as_bytes()) else { return Vec::new() };
        let buckets = classes.byte_add(16).cast::<*const sys::Bucket>().read();
        let buckets = std::slice::from_raw_parts(buckets, (*classes).nNumUsed as usize);
        let all = buckets.iter().filter(|it| u32::from(it.val.u1.v.type_) == sys::IS_PTR).map(|it| it.val.value.ce);
        let family =
            all.skip_while(|&it| it != class).filter(|&it| it == class || (*it).__bindgen_anon_1.parent == class);
        family.map(|class| &raw mut (*class).function_table).collect()
    }
}

extern "C" fn wrapper<H: Hooks>(frame: *mut sys::zend_execute_data, result: *mut sys::zval) {
    // SAFETY: the frame runs a function that `wrap` has given this handler and the word, or a copy of one.
    let wrapped = reserved::index()
        .and_then(|word| unsafe { (*(*frame).func).internal_function.reserved[word].cast::<Wrapped>().as_ref() });
    let Some(&Wrapped { original, which }) = wrapped else { return };
    // SAFETY: PHP would have made this call.
    let original = move || unsafe { original(frame, result) };
    match contain("enter a built-in function", || H::enter(which, Call(frame))).unwrap_or(Around::Nothing) {
        Around::Nothing => original(),
        Around::HideHeapHooks => heap::without_hooks(original),
        Around::Leave(token) => finally(original, move |done| {
            contain("leave a built-in function", || H::leave(which, token, Call(frame), done.map(|()| Return(result))));
        }),
    }
}
