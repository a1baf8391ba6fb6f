//! What our threads are made of, and the ticker. They know nothing of profiles.

pub mod descriptors;
mod spawn;
mod ticker;
mod time_limit;
mod wakeup;

pub use spawn::{CpuClock, spawn};
pub use ticker::{Task, Ticker};
pub use wakeup::Wakeup;
