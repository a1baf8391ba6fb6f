//! PHP's values, read without running PHP's code or changing anything.
//!
//! Through live memory, a value is valid only until PHP runs again.

mod literals;
mod table;
mod value;
mod variables;

pub use value::{Class, Data, Instance, Roots, Table, Text};
pub use variables::Variable;
