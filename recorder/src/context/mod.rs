//! The application's own terms: hooks, events, templates, jobs, tests and routes.
//!
//! No call is hooked for them. A rule names a function and a value that it has, and when a stack is built, the frame of
//! such a function is read.

pub(crate) mod endpoint;
mod parse;
pub(crate) mod plan;
pub(crate) mod rules;
pub(crate) mod templates;
mod text;

pub use plan::{Effect, Source};
pub use rules::{Role, Rules};
pub use templates::compiled_template;
