//! The harness itself must not let a fault pass.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use prof_tests::*;

#[test]
fn a_fault_in_one_run_of_four_does_not_converge() {
    for phase in 0..4 {
        let mut errors = (0..).map(|run| if run % 4 == phase { 0.5 } else { 0.0 });
        assert!(catch_unwind(AssertUnwindSafe(|| assert_converges(0.1, |_| errors.next().unwrap()))).is_err());
    }
}

#[test]
fn a_bad_spell_of_the_machine_is_waited_out_and_a_lasting_fault_is_not() {
    let converges = |spell: f64| {
        let mut elapsed = 0.0;
        let measure = |seconds| {
            elapsed += seconds;
            if elapsed <= spell { 0.5 } else { 0.0 }
        };
        catch_unwind(AssertUnwindSafe(|| assert_converges(0.1, measure))).is_ok()
    };
    assert_eq!([50.0, 70.0].map(converges), [true, false]);
}

#[test]
fn noise_that_shrinks_in_longer_runs_converges() {
    let mut runs = 0;
    assert_converges(0.1, |seconds| {
        runs += 1;
        0.1 / seconds
    });
    assert!(runs > 12);
}

#[test]
fn a_test_that_cannot_run_counts_as_skipped() {
    let mut runner = Command::new(std::env::current_exe().unwrap());
    runner.args(["--exact", "loops::times::no_task_is_suspended_for_a_tick::swoole"]).env_remove("PROF_TEST_SWOOLE");
    let said = run(&mut runner).ok().stdout;
    assert!(said.contains("ignored (it needs ") && said.contains(" 0 passed; 0 failed; 1 ignored;"), "{said}");
}
