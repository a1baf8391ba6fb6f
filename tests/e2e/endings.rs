//! However a script ends, PHP behaves as usual and the profile opens.

use prof_tests::*;

/// Code that runs `ending` three calls deep.
fn three_deep(ending: &str) -> String {
    format!(
        "function first() {{ second(); }} function second() {{ third(); }} function third() {{ work(); {ending} }}
        function last_words() {{ echo 'bye'; }}
        register_shutdown_function('last_words');
        first();"
    )
}

#[track_caller]
fn assert_ended(ran: &Ran, outcome: Outcome, status: i32) {
    let profile = ran.profile();
    assert_eq!((ran.status.code(), &*ran.stdout), (Some(status), "bye"), "{}", ran.stderr);
    assert_eq!(profile.state(), State::Finished);
    assert_eq!((profile.summary().outcome(), profile.summary().status), (outcome, Some(status)));
    profile.assert_has(&["first > second > third > work"]);
    if profile.mode() == Mode::Trace {
        assert_eq!([profile.calls("third"), profile.calls("[shutdown] > last_words")], [1, 1], "{profile:?}");
    }
}

fn exit(mode: Mode) {
    assert_ended(&Php::code(&three_deep("exit(7);")).mode(mode).run_unchanged(), Outcome::Normal, 7);
}

fn an_uncaught_exception(mode: Mode) {
    assert_ended(&Php::code(&three_deep("throw new Exception('no');")).mode(mode).run_unchanged(), Outcome::Fatal, 255);
}

fn a_fatal_error_in_the_compiler(mode: Mode) {
    let php = Php::code(&three_deep("require './bad.php';")).file("bad.php", "<?php function first() {}");
    assert_ended(&php.mode(mode).run_unchanged(), Outcome::Fatal, 255);
}

fn a_fatal_error_in_the_garbage_collector(mode: Mode) {
    let ending = "$cycle = new class { public $self; function __destruct() { eval('function first() {}'); } };
        $cycle->self = $cycle; unset($cycle); gc_collect_cycles();";
    assert_ended(&Php::code(&three_deep(ending)).mode(mode).run_unchanged(), Outcome::Fatal, 255);
}

fn the_memory_limit(mode: Mode) {
    let php = Php::code(&three_deep("for (;;) { $kept[] = str_repeat('x', 3 << 20); }")).ini("memory_limit", "16M");
    assert_ended(&php.mode(mode).run_unchanged(), Outcome::MemoryLimit, 255);
}

fn endless_recursion(mode: Mode) {
    // With threads, PHP 7.4 cannot be kept from taking C stack for each traced call.
    if mode == Mode::Trace && installation().zts {
        require!(Since(80000));
    }
    let php = Php::code(&(three_deep("again();") + "function again() { again(); }")).ini("memory_limit", "16M");
    let ran = php.mode(mode).run();
    assert_eq!((ran.status.code(), ran.profile().summary().outcome()), (Some(255), Outcome::MemoryLimit));
    ran.profile().assert_has(&["first > second > third > work"]);
}

fn the_time_limit(mode: Mode) {
    let code = three_deep("set_time_limit(1); for (;;) {}");
    let runs = [Php::code(&code), Php::with_args(["-r", &format!("require 'lib.php'; {code}")])];
    for php in runs.map(|php| php.mode(mode).set("period", FASTEST).spawn()) {
        let ran = php.finish();
        assert!(ran.stderr.contains("Maximum execution time of 1 second exceeded"), "{}", ran.stderr);
        assert_ended(&ran, Outcome::TimeLimit, 255);
    }
}

fn a_script_that_does_not_compile_or_is_empty(mode: Mode) {
    let ran = Php::code("not PHP").mode(mode).run_unchanged();
    assert_eq!(ran.profile().summary().outcome(), Outcome::Fatal);
    assert_eq!(Php::with_args(["-r", ";"]).mode(mode).profile().state(), State::Finished);
}

/// Sends `signal` once the profile on disk has time in `stack`, and returns what is left.
fn killed_in(php: Php, stack: &str, at_least_ns: u64, signal: Signal) -> Recorded {
    use std::os::unix::process::ExitStatusExt;

    let php = php.spawn();
    let running = php.profiles().wait_for(stack, |profile| profile.total(Metric::Wall, stack) >= at_least_ns);
    assert_eq!(running.state(), State::Running);
    php.signal(signal);
    let ran = php.finish();
    assert_eq!(ran.status.signal(), Some(signal.as_raw()));
    let profile = ran.profile();
    assert!(matches!(profile.state(), State::Unfinished | State::Cut), "{profile:?}");
    assert!(profile.total(Metric::Wall, stack) >= at_least_ns * 9 / 10, "{profile:?}");
    profile
}

fn sigterm_in_a_loop(mode: Mode) {
    let php = Php::code(&three_deep("for (;;) { spin(1); }")).mode(mode);
    let profile = killed_in(php, "*main.php > first > second > third > spin", 100 * MS, Signal::TERM);
    assert!(profile.total(profile.main_metric(), "third > spin") > 0, "{profile:?}");
}

fn sigkill_in_a_wait(mode: Mode) {
    let php = Php::code(&three_deep("sleep(600);")).mode(mode);
    let profile = killed_in(php, "*main.php > first > second > third > sleep", soak(300, 3000) * MS, Signal::KILL);
    // What came before the wait had not been sent when it began.
    assert!(profile.total(profile.main_metric(), "third > work") > 0, "{profile:?}");
    assert!(profile.total(Metric::Cpu, "sleep") < 20 * MS, "{profile:?}");
}

#[test]
fn a_hang_in_code_that_no_sample_has_seen_is_named_and_keeps_growing() {
    let code = "class Queue { function pop() { foreach ((function () { yield fgets(STDIN); })() as $_) {} } }
        (new Queue)->pop();";
    let stack = "*main.php > Queue::pop > {closure:main.php:1} > fgets";
    killed_in(Php::code(code).mode(Mode::Sample), stack, 1500 * MS, Signal::KILL);
}

#[test]
fn a_hang_that_ends_is_counted_once() {
    let mut php =
        Php::code("function ask() { fgets(STDIN); } work(); report([lap('ask')]); work();").mode(Mode::Sample).spawn();
    php.profiles().wait_for("the wait", |profile| profile.total(Metric::Wall, "ask > fgets") > 500 * MS);
    php.send("\n");
    let ran = php.finish().clean();
    assert_near("the wait", ran.profile().total(Metric::Wall, "ask > fgets"), ran.numbers::<1>()[0], 0.2);
}

in_every_mode!(
    exit,
    an_uncaught_exception,
    a_fatal_error_in_the_compiler,
    a_fatal_error_in_the_garbage_collector,
    the_memory_limit,
    endless_recursion,
    the_time_limit,
    a_script_that_does_not_compile_or_is_empty,
    sigterm_in_a_loop,
    sigkill_in_a_wait,
);
