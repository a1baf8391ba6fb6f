//! Where one build of PHP keeps the fields that we read, and the values of its flags.
//!
//! To read one more, add it to a list below. The extension fills the lists in from PHP's headers as it compiles, so
//! there every offset is a constant. Only names that all supported versions have can be listed.

/// Calls a macro with PHP's structures, their fields, and the type that each is read as. A field of type `()` is only
/// ever used for its offset.
#[macro_export]
macro_rules! with_structures {
    ($callback:ident) => {
        $callback! {
            zval { u1: (), u2: () }
            zend_refcounted_h { u: u32 }
            zend_string { h: u64, len: usize, val: () }
            zend_reference { val: () }
            zend_array { u: (), nTableMask: u32, nNumUsed: u32 }
            Bucket { h: u64, key: usize }
            zend_object { ce: usize, properties: usize }
            zend_property_info { offset: u32, flags: u32 }
            zend_class_entry { name: usize, properties_info: (), function_table: () }
            zend_execute_data { opline: usize, func: usize, This: (), prev_execute_data: usize, symbol_table: usize }
            zend_generator { execute_data: usize, node: () }
            zend_generator_node { parent: usize }
            zend_internal_function { handler: usize, module: usize }
            zend_op_array {
                type_: u8, fn_flags: u32, function_name: usize, scope: usize, refcount: usize, opcodes: usize,
                last: u32, filename: usize, line_start: u32, line_end: u32, literals: usize, last_literal: u32,
                num_args: u32, last_var: u32, vars: usize
            }
            zend_op {
                op1: u32, op2: u32, result: u32, extended_value: u32, lineno: u32, opcode: u8,
                op1_type: u8, op2_type: u8, result_type: u8
            }
        }
    };
}

/// Calls a macro with the names of PHP's constants.
#[macro_export]
macro_rules! with_constants {
    ($callback:ident) => {
        $callback! {
            IS_LONG IS_DOUBLE IS_STRING IS_OBJECT IS_STR_INTERNED GC_TYPE_MASK
            IS_FALSE IS_TRUE IS_ARRAY IS_RESOURCE IS_REFERENCE IS_INDIRECT IS_CONST IS_CV
            ZEND_ACC_STATIC ZEND_CALL_HAS_SYMBOL_TABLE ZEND_CALL_TOP
            ZEND_INTERNAL_FUNCTION ZEND_USER_FUNCTION ZEND_EVAL_CODE ZEND_CALL_CLOSURE
            ZEND_ACC_CLOSURE ZEND_ACC_FAKE_CLOSURE ZEND_ACC_CALL_VIA_TRAMPOLINE ZEND_ACC_NEVER_CACHE ZEND_ACC_TRAIT_CLONE
        }
    };
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub structures: Structures,
    pub constants: Constants,
    /// Whether the copy of a closure that `Closure::call` runs has the closure flag, as it does from PHP 8.2.
    pub flags_called_closures: bool,
    /// Whether a list holds bare zvals, as it does from PHP 8.2, and no buckets.
    pub packs_zvals: bool,
}

macro_rules! declare_structures {
    ($($structure:ident { $($field:ident: $type:ty),* })*) => {
        /// For each structure, its size and the offsets of its fields.
        #[allow(non_camel_case_types, non_snake_case)]
        pub mod offsets {$(
            #[derive(Clone, Debug, PartialEq)]
            pub struct $structure { pub size_of: usize, $(pub $field: usize),* }
        )*}

        #[allow(non_camel_case_types, non_snake_case)]
        pub mod types {$(
            pub mod $structure { $(pub type $field = $type;)* }
        )*}

        #[allow(non_snake_case)]
        #[derive(Clone, Debug, PartialEq)]
        pub struct Structures { $(pub $structure: offsets::$structure),* }
    };
}
with_structures!(declare_structures);

macro_rules! declare_constants {
    ($($name:ident)*) => {
        #[allow(non_snake_case)]
        #[derive(Clone, Debug, PartialEq)]
        pub struct Constants { $(pub $name: u32),* }
    };
}
with_constants!(declare_constants);
