//! What the engine calls in every mode.

mod engine;
mod fork;
mod headers;
pub mod jobs;
mod process;
mod signals;
mod waits;

pub use engine::hook_work_once;

/// Only for use at startup.
pub fn install() {
    engine::hook();
    prof_zend::fibers::register::<crate::request::fibers::Hooks>();
    fork::hook();
    headers::hook();
    process::hook();
    signals::hook();
    waits::hook();
}
