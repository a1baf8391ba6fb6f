//! prof.so, the profiler that PHP loads. `docs/architecture.md` is the map.
//!
//! Each module uses only those that are listed after it.

// Unit tests run outside PHP, so they are built without the entry points and all that only those reach.
#![cfg_attr(test, allow(dead_code))]

// What PHP calls.
mod entry;

mod api;
mod hooks;

// Whether a request is profiled.
mod request;

mod attach;

// How each mode works.
mod modes;

// When to tick and to cut a batch.
mod session;

// Who holds the memory.
mod snapshot;

// Where batches go, and the threads.
mod storage;
mod threads;

mod settings;

mod log;

mod allocator;
mod per_process;

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;
