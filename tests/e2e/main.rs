//! Every test that needs real PHP, a module per topic. The harness is in `tests/src`.

mod attach_command;
mod clean_command;
mod installing;
mod push_command;
mod run_command;
