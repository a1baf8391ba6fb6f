//! What our threads are made of, and the ticker. They know nothing of profiles.

mod channel;
pub mod descriptors;
mod spawn;
mod ticker;
mod time_limit;
mod wakeup;

pub use channel::arrived;
pub use spawn::{CpuClock, spawn};
pub use ticker::{Task, Ticker};
pub use wakeup::Wakeup;
