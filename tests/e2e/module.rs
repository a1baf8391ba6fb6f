//! prof_module.so, and the order in which PHP calls it and prof.so.

use prof_tests::*;

fn with_module(php: Php) -> Php {
    let dir = php.scratch.profiles().0;
    php.ini("extension", built("prof_module.so").display()).ini("prof_module.dir", dir.display())
}

fn enabled(code: &str) -> Php {
    with_module(Php::code(code)).ini("prof_module.enable", 1)
}

const SPANS: &str = r"ProfModule\end();
    ProfModule\begin('page');
    for ($i = 0; $i < 3; $i++) { ProfModule\begin('query'); usleep(10000); ProfModule\end(); }
    ProfModule\end();
    ProfModule\begin('never ended'); work();";

#[test]
fn it_times_the_request_and_the_spans_that_are_marked() {
    let profile = enabled(SPANS).bare().profile();
    assert_eq!((profile.mode(), profile.state()), (Mode::Spans, State::Finished));
    let stacks = ["*main.php > page", "*main.php > page > query", "*main.php > never ended"];
    assert_eq!(stacks.map(|stack| profile.calls(stack)), [1, 3, 1]);
    assert!(profile.total(Metric::Wall, "query") >= 30 * MS && profile.total(Metric::Wall, "never ended") >= 2 * MS);
    assert_eq!(profile.sum(Metric::Wall), profile.summary().duration_ns);
}

#[test]
fn it_records_nothing_until_it_is_enabled() {
    assert!(!with_module(Php::code(SPANS)).bare().run().clean().profiles().0.exists());
}

#[test]
fn its_functions_check_their_arguments() {
    let code = r"<?php declare(strict_types=1);
        foreach ([fn () => ProfModule\begin([]), fn () => ProfModule\begin(), fn () => ProfModule\end(1)] as $call) {
            try { $call(); } catch (Error $e) { echo get_class($e), ' '; }
        }";
    let ran = with_module(Php::with_args(["strict.php"])).file("strict.php", code).bare().run().clean();
    assert_eq!(ran.stdout, "TypeError ArgumentCountError ArgumentCountError ");
}

#[test]
fn a_directory_that_it_cannot_write_logs_one_line() {
    let ran = enabled("echo 'ran';").bare().file("profiles", "not a directory").run().ok();
    assert_eq!((&*ran.stdout, ran.stderr.lines().count()), ("ran", 1), "{}", ran.stderr);
    assert!(ran.stderr.contains("prof_module.dir"), "{}", ran.stderr);
}

#[test]
fn it_is_a_module_with_an_info_table_and_no_zend_extension() {
    let output = |args: &[&str]| with_module(Php::with_args(args)).bare().run().clean().stdout.clone();
    let info = output(&["--ri", "prof_module"]);
    assert!(info.contains(env!("CARGO_PKG_VERSION")) && info.contains("prof_module.enable => 0"), "{info}");
    assert!(!output(&["-v"]).contains("with prof"));
}

fn both_libraries_profile_at_once(mode: Mode) {
    let mut profiles = enabled(SPANS).mode(mode).run().clean().profiles().finished(2);
    profiles.sort_by_key(Recorded::mode);
    assert_eq!([profiles[0].mode(), profiles[1].mode()], [mode, Mode::Spans]);
    profiles[0].assert_has(&["*main.php > work"]);
    assert_eq!(profiles[1].calls("query"), 3);
}

const STARTUP: &[&str] =
    &["prof_module: MINIT", "prof: startup (zend_extension)", "prof: MINIT", "prof: post_startup (zend_extension)"];
const REQUEST_START: &[&str] = &["prof: activate (zend_extension)", "prof_module: RINIT", "prof: RINIT"];
const COMPILATION: &[&str] = &["prof: op_array_handler (zend_extension)"];
const REQUEST_REST: &[&str] = &[
    "script: execution",
    "script: shutdown function",
    "script: destructor",
    "script: output flush",
    "prof: RSHUTDOWN",
    "prof_module: RSHUTDOWN",
    "prof: deactivate (zend_extension)",
    "prof: post_deactivate",
    "prof_module: post_deactivate",
];
const SHUTDOWN: &[&str] = &["prof: MSHUTDOWN", "prof_module: MSHUTDOWN", "prof: shutdown (zend_extension)"];

/// The lines of a log that name a callback, each repetition once.
fn callbacks(log: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(log.lines().filter(|line| line.starts_with("prof") || line.starts_with("script")));
    lines.dedup();
    lines
}

#[test]
fn the_order_of_callbacks_on_the_command_line() {
    // Before PHP 8.2, the command line closes stderr while a request ends.
    require!(Since(80200));
    let php = with_module(Php::with_args([checkout().join("examples/callbacks.php")]));
    let ran = php.env("PROF_SHOW_CALLBACKS", "1").run().ok();
    assert_eq!(callbacks(&ran.stderr), [STARTUP, REQUEST_START, COMPILATION, REQUEST_REST, SHUTDOWN].concat());
}

#[test]
fn the_order_of_callbacks_in_an_fpm_worker_over_two_requests() {
    require!(Fpm);
    let site = Site::default().opcache().ini("extension", built("prof_module.so").display());
    site.scratch.write("www/callbacks.php", include_str!("../../examples/callbacks.php"));
    let server = site.env("PROF_SHOW_CALLBACKS", "1").pool("decorate_workers_output = no").fpm();
    server.get("/callbacks.php").ok();
    server.get("/callbacks.php").ok();
    let log = wait_for("both requests in the log", || {
        let log = server.master.stderr() + &server.scratch.read("server.log");
        (log.matches(REQUEST_REST.last().unwrap()).count() == 2).then_some(log)
    });
    let expected = [STARTUP, REQUEST_START, COMPILATION, REQUEST_REST, REQUEST_START, REQUEST_REST];
    assert_eq!(callbacks(&log), expected.concat());
}

in_every_mode!(both_libraries_profile_at_once);
