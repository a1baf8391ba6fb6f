//! The ways to values that no frame leads to: globals, static properties and the objects of a class.

use prof_vm::data::{Class, Data, Instance, Roots, Table};

use crate::globals::{self, global};
use crate::live::Live;
use crate::sys;

/// A request's own objects are among the first, and no more are looked at.
const MAX_OBJECTS: usize = 50_000;

/// Those of the request that this thread is running.
pub struct RequestRoots;

/// A class that is loaded and ready for use. `name` is in lower case.
fn find_class(name: &[u8]) -> Option<Class<Live>> {
    let class = Table::at(Live(()), global!(executor.class_table) as usize)?.pointer(name)?;
    // SAFETY: the table holds classes and their aliases, which live until the request ends.
    (unsafe { (*(class as *const sys::zend_class_entry)).ce_flags } & sys::ZEND_ACC_LINKED != 0)
        .then(|| Class::at(Live(()), class))
}

impl Roots<Live> for RequestRoots {
    fn global(&self, name: &[u8]) -> Option<Data<Live>> {
        // SAFETY: this only takes the address of a field of this thread's globals.
        Table::at(Live(()), unsafe { &raw const (*globals::executor()).symbol_table } as usize)?.get(name)
    }

    fn static_property(&self, class: &[u8], name: &[u8]) -> Option<Data<Live>> {
        let class = find_class(class)?;
        // SAFETY: the class is linked. Its table is null until PHP first needs it, and then has all the properties.
        let table = unsafe { sys::prof_static_members(class.address() as _) } as usize;
        (table != 0).then(|| class.static_property(table, name))?
    }

    fn instances(&self, class: &[u8]) -> Option<impl Iterator<Item = Instance<Live>>> {
        let class = find_class(class)?.address();
        let (first, end) = (global!(executor.objects_store.object_buckets), global!(executor.objects_store.top));
        let end = if first.is_null() { 0 } else { MAX_OBJECTS.min(end as usize) };
        // SAFETY: the store has a slot for each handle from 1 on, which is odd unless it holds a live object. The
        // class of an object is linked, so its parents are classes.
        Some((1..end).filter_map(move |handle| unsafe {
            let object = Some(*first.add(handle)).filter(|&object| object as usize & 1 == 0)?.as_ref()?;
            let mut ancestry = std::iter::successors(object.ce.as_ref(), |it| it.__bindgen_anon_1.parent.as_ref());
            ancestry.any(|it| &raw const *it as usize == class).then(|| Instance::at(Live(()), &raw const *object as _))
        }))
    }
}

/// The names of a built-in class's methods, which like its own are in lower case. This also works at startup.
pub fn method_names(class: &str) -> Vec<String> {
    let class = Table::at(Live(()), global!(compiler.class_table) as usize).and_then(|it| it.pointer(class.as_bytes()));
    let names = class.into_iter().flat_map(|class| Class::at(Live(()), class).method_names());
    names.filter_map(|name| String::from_utf8(name.to_vec()?).ok()).collect()
}
