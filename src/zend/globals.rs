//! The engine's `EG`, `CG`, `SG` and `PG`.

use crate::sys;

macro_rules! globals {
    ($($name:ident: $type:ident = $variable:ident, $offset:ident;)*) => {$(
        /// Those of the calling thread, which must be one of PHP's.
        #[inline(always)]
        pub(crate) fn $name() -> *mut sys::$type {
            #[cfg(not(php_zts))]
            return &raw mut sys::$variable;
            // SAFETY: the offset is set before any extension loads, and PHP's threads all have a cache.
            #[cfg(php_zts)]
            return unsafe { sys::tsrm_get_ls_cache().byte_add(sys::$offset).cast() };
        }
    )*};
}

globals! {
    executor: zend_executor_globals = executor_globals, executor_globals_offset;
    compiler: zend_compiler_globals = compiler_globals, compiler_globals_offset;
    sapi: sapi_globals_struct = sapi_globals, sapi_globals_offset;
    core: php_core_globals = core_globals, core_globals_offset;
}

/// Reads a field of the calling thread's globals: `global!(executor.flags)`.
macro_rules! global {
    ($globals:ident.$($field:ident).+) => {
        // SAFETY: a PHP thread's globals live as long as it does, and it alone writes the fields that are read.
        unsafe { (*$crate::globals::$globals()).$($field).+ }
    };
}
pub(crate) use global;
