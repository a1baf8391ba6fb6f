//! A tree of calling contexts that follows PHP's stack, for the modes that count every call or opline.

mod arena;
mod cursor;
mod recent;
mod tree;

pub use arena::{Arena, resident};
pub use cursor::{Cursor, Entry, Position};
pub use tree::{Export, Node, ROOT, SharedTree};
