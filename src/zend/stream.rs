//! Streams and their contexts.

use std::ffi::CStr;

use prof_vm::data::Data;

use crate::live::Live;
use crate::sys;

/// A resource of any type.
#[derive(Clone, Copy)]
pub struct Resource<'a>(&'a sys::zend_resource);

pub trait AsResource {
    fn resource(&self) -> Option<Resource<'_>>;
}

impl AsResource for Data<Live> {
    fn resource(&self) -> Option<Resource<'_>> {
        // SAFETY: a live value keeps its resource.
        if let Self::Resource(address) = *self { Some(Resource(unsafe { &*(address as *const _) })) } else { None }
    }
}

impl<'a> Resource<'a> {
    /// No other resource of the request has it, not even later.
    pub fn id(self) -> u64 {
        self.0.handle as u64
    }

    fn stream(self) -> Option<&'a sys::php_stream> {
        // SAFETY: the functions give constants, and a resource of those types holds a stream.
        unsafe {
            let is_stream = [sys::php_file_le_stream(), sys::php_file_le_pstream()].contains(&self.0.type_);
            is_stream.then(|| self.0.ptr.cast::<sys::php_stream>().as_ref())?
        }
    }

    /// Whether it is a stream that has read more than it has given out.
    pub fn has_buffered_data(self) -> bool {
        self.stream().is_some_and(|stream| stream.writepos > stream.readpos)
    }

    pub fn is_socket(self) -> bool {
        // SAFETY: a stream's operations are static, and have a label such as `tcp_socket/ssl`.
        let label = |stream: &sys::php_stream| unsafe { CStr::from_ptr((*stream.ops).label) }.to_bytes();
        self.stream().is_some_and(|stream| label(stream).split(|byte| b"_/".contains(byte)).any(|it| it == b"socket"))
    }

    /// If it is a stream context, its options by wrapper.
    pub fn context_options(self) -> Option<Data<Live>> {
        // SAFETY: the look-up only compares names, and a resource of that type holds a context.
        unsafe {
            (self.0.type_ == sys::zend_fetch_list_dtor_id(c"stream-context".as_ptr())).then_some(())?;
            Data::at(Live(()), &raw const self.0.ptr.cast::<sys::php_stream_context>().as_ref()?.options as usize)
        }
    }
}
