//! Snapshots of the heap.

mod commands;
mod moments;
mod walk;

use prof_tests::*;

/// The size of the blocks of `big()` in the tests' scripts.
const BIG: u64 = 102_400;
const BIG_FUNCTION: &str = "function big() { return str_repeat('x', 100000 + mt_rand(1, 2)); }";

fn with_big(code: &str) -> Php {
    Php::code(&format!("{BIG_FUNCTION} {code}"))
}

/// Also checks what holds for every snapshot: its parts add up to the memory in use.
#[track_caller]
fn retained(profile: &Recorded, pattern: &str) -> u64 {
    assert_eq!(profile.summary().heap.map(|facts| facts.used), Some(profile.sum(Metric::Retained)), "{profile:?}");
    profile.total(Metric::Retained, pattern)
}

fn prof(arguments: &[&str], paths: &[&std::path::Path]) -> String {
    run(clean_command(built("prof")).args(arguments).args(paths)).ok().stdout
}

fn prof_json(arguments: &[&str], paths: &[&std::path::Path]) -> serde_json::Value {
    serde_json::from_str(&prof(&[arguments, &["--json"]].concat(), paths)).unwrap()
}
