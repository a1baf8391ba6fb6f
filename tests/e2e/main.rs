//! Every test that needs real PHP, a module per topic. The harness is in `tests/src`.

#[macro_use]
extern crate prof_test_macros;

mod alloc;
mod always_on;
mod apache;
mod api;
mod attach;
mod attach_command;
mod clean_command;
mod context;
mod daemons;
mod directory;
mod endings;
mod explain_command;
mod fixtures;
mod forks;
mod fpm;
mod frames;
mod harness;
mod heap;
mod installing;
mod key;
mod lasting;
mod layers;
mod loading;
mod loops;
mod manual;
mod module;
mod opcode;
mod outside;
mod panics;
mod past_limits;
mod peers;
mod program_limits;
mod push_command;
mod rollups;
mod run_command;
mod sampling;
mod secrets;
mod services;
mod settings;
mod short_runs;
mod signals;
mod stress;
mod threads;
mod trace;
mod trace_on_demand;
mod waits;

fn main() -> std::process::ExitCode {
    prof_tests::run_all()
}
