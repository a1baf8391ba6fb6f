//! The offsets of each PHP version's structures, which `scripts/layouts` has taken from its headers.

use std::sync::LazyLock;

use prof_vm::Layout;
use prof_vm::layout::{Constants, Structures, offsets};

/// One row for each name, and one column for each version.
const TEXT: &str = include_str!("layouts.txt");

/// What only a reader of another process needs, beside the lists in `prof_vm::layout`. `scripts/layouts` reads this.
macro_rules! with_outside_fields {
    ($callback:ident) => {
        $callback! {
            api: "ZEND_MODULE_API_NO",
            module_api: "zend_module_entry.zend_api",
            module_version: "zend_module_entry.version",
            elements: "zend_array.arData",
            parent_class: "zend_class_entry.parent",
            static_members: "zend_class_entry.static_members_table__ptr",
            symbol_table: "zend_executor_globals.symbol_table",
            constants: "zend_executor_globals.zend_constants",
            stack_top: "zend_executor_globals.vm_stack_top",
            stack_end: "zend_executor_globals.vm_stack_end",
            stack_page: "zend_executor_globals.vm_stack",
            current_frame: "zend_executor_globals.current_execute_data",
            objects: "zend_executor_globals.objects_store.object_buckets",
            object_count: "zend_executor_globals.objects_store.top",
            exception_op: "zend_executor_globals.exception_op",
            active: "zend_executor_globals.active",
            flags: "zend_executor_globals.flags",
            in_shutdown: "EG_FLAGS_IN_SHUTDOWN",
            functions: "zend_compiler_globals.function_table",
            classes: "zend_compiler_globals.class_table",
            pointer_map: "zend_compiler_globals.map_ptr_base",
            in_compilation: "zend_compiler_globals.in_compilation",
            memory_limit: "php_core_globals.memory_limit",
            http_globals: "php_core_globals.http_globals",
            server_context: "sapi_globals_struct.server_context",
            method: "sapi_globals_struct.request_info.request_method",
            query: "sapi_globals_struct.request_info.query_string",
            script: "sapi_globals_struct.request_info.path_translated",
            uri: "sapi_globals_struct.request_info.request_uri",
            argc: "sapi_globals_struct.request_info.argc",
            argv: "sapi_globals_struct.request_info.argv",
            request_time: "sapi_globals_struct.global_request_time",
            content_types: "sapi_globals_struct.known_post_content_types",
            pdo_object: "pdo_dbh_object_t.std",
            pdo_driver: "pdo_dbh_t.driver",
            statement_object: "pdo_stmt_t.std",
            statement_pdo: "pdo_stmt_t.dbh",
        }
    };
}

macro_rules! declare {
    ($($field:ident: $name:literal,)*) => {
        #[derive(Clone)]
        pub struct Fields { $(pub $field: usize),* }

        impl Fields {
            fn of(column: usize) -> Option<Self> {
                Some(Self { $($field: cell($name, column)?),* })
            }
        }
    };
}
with_outside_fields!(declare);

pub struct Table {
    /// Such as `8.2`.
    pub series: &'static str,
    pub layout: Layout,
    pub fields: Fields,
}

/// Oldest first. A version whose column has a gap is left out.
pub static TABLES: LazyLock<Vec<Table>> =
    LazyLock::new(|| row("php").enumerate().filter_map(|(column, series)| table(column, series)).collect());

fn row(name: &str) -> impl Iterator<Item = &'static str> {
    let cells = TEXT.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    cells.unwrap_or_default().split_whitespace()
}

fn cell(name: &str, column: usize) -> Option<usize> {
    row(name).nth(column)?.parse().ok()
}

fn table(column: usize, series: &'static str) -> Option<Table> {
    macro_rules! structures {
        ($($structure:ident { $($field:ident: $type:ty),* })*) => {
            Structures { $($structure: offsets::$structure {
                size_of: cell(concat!(stringify!($structure), ".size_of"), column)?,
                $($field: cell(concat!(stringify!($structure), ".", stringify!($field)), column)?),*
            }),* }
        };
    }
    macro_rules! constants {
        ($($name:ident)*) => { Constants { $($name: cell(stringify!($name), column)? as u32),* } };
    }
    let layout = Layout {
        structures: prof_vm::with_structures!(structures),
        constants: prof_vm::with_constants!(constants),
        flags_called_closures: series >= "8.2",
        packs_zvals: series >= "8.2",
    };
    Some(Table { series, layout, fields: Fields::of(column)? })
}
