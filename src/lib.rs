//! prof.so, the profiler that PHP loads. `docs/architecture.md` is the map.

// Unit tests run outside PHP, so they are built without the entry points and all that only those reach.
#![cfg_attr(test, allow(dead_code))]

mod allocator;
mod api;
mod clock;
mod describe;
mod entry;
mod hooks;
mod log;
mod record;
mod redact;
mod request;
mod session;
mod settings;
mod threads;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;
