//! What may be stored of text that could hold a secret. When in doubt, text is dropped.

mod commands;
mod names;
#[cfg(test)]
mod real_paths;
mod sql;
mod url;
mod words;

pub use commands::{program, program_in_line, subcommand};
pub use names::{Numbers, pattern_shape, push_name_shape, push_number, push_route_shape};
pub use sql::{Dialect, statement_shape};
pub use url::{address, database, origin, path_shape, request_url, script_path};
use words::is_plain;

/// The query parameters that are stored unless the user names others.
pub const KEEP_PARAMS: &std::ffi::CStr = c"action,page,post_type";

/// No more of a statement or URL is looked at.
pub const MAX_TEXT: usize = 8 << 10;
