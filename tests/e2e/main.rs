//! Every test that needs real PHP, a module per topic. The harness is in `tests/src`.

mod alloc;
mod apache;
mod attach_command;
mod clean_command;
mod endings;
mod forks;
mod fpm;
mod frames;
mod installing;
mod key;
mod loading;
mod opcode;
mod peers;
mod push_command;
mod run_command;
mod sampling;
mod secrets;
mod settings;
mod signals;
mod threads;
mod waits;
