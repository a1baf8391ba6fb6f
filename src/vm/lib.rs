//! Reads the frames, functions and oplines of PHP's virtual machine through a [`Memory`], with the offsets of a
//! [`Layout`]. It calls nothing of PHP's and builds without it, so the same code reads the running thread, another
//! thread, another process, and the made-up memory of a test.

mod checked;
mod code;
mod copy;
pub mod data;
#[cfg(any(test, feature = "fake"))]
pub mod fake;
mod frame;
mod function;
pub mod layout;
mod lines;
pub mod memory;
pub mod opcode;
#[cfg(target_os = "linux")]
mod slice;

pub use checked::CheckedReader;
pub use code::{Code, Opline};
pub use copy::{FrameCopy, StackCopy};
pub use frame::{Frame, MAX_DELEGATORS, Stack};
pub use function::{CodeId, Description, Function, Identity};
pub use layout::Layout;
pub use memory::{Engine, Memory};
#[cfg(target_os = "linux")]
pub use slice::ask_for_short_slice;
