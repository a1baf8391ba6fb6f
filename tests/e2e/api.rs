//! The functions in the `Prof` namespace.

use std::path::Path;

use prof_tests::*;

/// The modes that a script can start.
const STARTABLE: [Mode; 3] = [Mode::Sample, Mode::Trace, Mode::Alloc];

#[test]
fn the_functions_and_their_stubs_declare_the_same_signatures() {
    let expected = [
        r"Prof\is_running(): bool",
        r"Prof\label(string $key, string $value): void",
        r"Prof\snapshot(): ?string",
        r"Prof\span(string $name, callable $work): mixed",
        r"Prof\start(array $options?): bool",
        r"Prof\stop(): ?string",
    ];
    let stubs = Php::script("signatures.php").args([checkout().join("stubs/prof.stub.php")]).bare();
    for php in [Php::script("signatures.php"), stubs] {
        assert_eq!(Vec::from_iter(php.run().clean().stdout.lines()), expected);
    }
}

#[test]
fn arguments_can_be_named() {
    require!(Since(80000));
    let code = r"Prof\start(options: ['period' => '2ms']); Prof\label(value: 'v', key: 'k'); Prof\span(work: 'work', name: 'job');";
    let profile = Php::code(code).profile();
    profile.assert_has(&["job > work"]);
    assert_eq!((profile.summary().period_ns, &*profile.labels()["k"]), (2 * MS, "v"));
}

#[test]
fn bad_arguments_throw_phps_usual_errors_and_start_nothing() {
    let value_error = if installation().has(Feature::Since(80000)) { "ValueError" } else { "Error" };
    let cases = [
        ("start('sample')", "TypeError", "array"),
        ("stop(1)", "ArgumentCountError", "0"),
        ("label('key', [])", "TypeError", "string"),
        ("span('name', 'no_such_function')", "TypeError", "call"),
        ("start(['mdoe' => 'sample'])", value_error, "mdoe"),
        ("start(['mode' => 'tarce'])", value_error, "tarce"),
        ("start(['period' => 'fast'])", value_error, "fast"),
        ("start(['sample'])", "Error", ""),
        ("start(['period' => []])", "Error", "period"),
    ];
    let attempts = cases.map(|(call, ..)| {
        format!(r#"try {{ Prof\{call}; echo "nothing\n"; }} catch (Error $e) {{ echo get_class($e), ': ', $e->getMessage(), "\n"; }}"#)
    });
    let php = Php::with_args(["strict.php"])
        .file("strict.php", &format!("<?php declare(strict_types=1); {}", attempts.concat()));
    let ran = php.run().clean();
    assert_eq!(ran.stdout.lines().count(), cases.len(), "{}", ran.stdout);
    for (line, (call, class, word)) in ran.stdout.lines().zip(cases) {
        assert!(line.contains(&format!("{class}: ")) && line.contains(word), "{call} gave {line}");
    }
    assert!(ran.profiles().paths().is_empty());
}

#[test]
fn a_profile_holds_what_lies_between_start_and_stop() {
    let code = r"function before() { spin(5); } function during() { work(); } function after() { spin(5); }
        during(); before();
        $answers = [Prof\is_running(), Prof\stop(), Prof\start(['mode' => $argv[1]]), Prof\is_running(), Prof\start()];
        during();
        $path = Prof\stop();
        after();
        report([array_merge($answers, [Prof\is_running(), Prof\stop()]), $path]);";
    for mode in STARTABLE {
        let ran = Php::code(code).ready_for(mode).run().clean();
        let profile = ran.profile();
        assert_eq!(ran.json()[0], json!([false, null, true, true, false, false, null]));
        assert_eq!((profile.mode(), &*profile.path), (mode, Path::new(ran.json()[1].as_str().unwrap())));
        profile.assert_has(&["*main.php > during > work"]);
        profile.assert_lacks(&["before", "after"]);
        if mode == Mode::Trace {
            assert_eq!(profile.calls("during"), 1);
        }
    }
}

#[test]
fn stop_may_come_at_any_depth() {
    let code = r"function begin() { Prof\start(['mode' => $GLOBALS['argv'][1]]); work(); }
        function deep($then) { array_map($then, [1]); work(); }
        function shallow() { work(); }
        deep('begin'); shallow(); Prof\stop();
        begin(); deep(function () { work(); Prof\stop(); }); shallow();";
    for mode in STARTABLE {
        let profiles = Php::code(code).ready_for(mode).run().clean().profiles().finished(2);
        let stacks =
            ["*main.php > deep > array_map > begin > work", "*main.php > deep > work", "*main.php > shallow > work"];
        profiles[0].assert_has(&stacks);
        profiles[1].assert_has(&["*main.php > deep > array_map > {closure:main.php:5} > work"]);
        profiles[1].assert_lacks(&["shallow", "deep > work"]);
    }
}

#[test]
fn start_and_stop_work_inside_fibers_and_generators() {
    require!(Since(80100));
    let code = r"function sleeper() { Fiber::suspend(); work(); Fiber::suspend(); Prof\stop(); }
        function steps() { Prof\start(['mode' => $GLOBALS['argv'][1]]); work(); yield; }
        function starter() { foreach (steps() as $_) { Fiber::suspend(); } }
        function between() { work(); }
        $sleeper = new Fiber('sleeper'); $sleeper->start();
        $starter = new Fiber('starter'); $starter->start();
        $sleeper->resume(); between(); $sleeper->resume(); $starter->resume();";
    for mode in STARTABLE {
        let profile = Php::code(code).ready_for(mode).profile();
        profile.assert_has(&["starter > steps > work", "sleeper > work", "*main.php > between > work"]);
    }
}

fn stop_ends_a_profile_that_the_settings_began(mode: Mode) {
    let code = r"function first() { work(); } function second() { work(); }
        $refused = !Prof\start(); first(); Prof\stop();
        report([$refused, Prof\start(['mode' => 'sample'])]); second();";
    let ran = Php::code(code).mode(mode).run().clean();
    assert_eq!(ran.json(), json!([true, true]));
    let profiles = ran.profiles().finished(2);
    assert_eq!([profiles[0].mode(), profiles[1].mode()], [mode, Mode::Sample]);
    assert_eq!(
        profiles.iter().map(|it| [it.has("first"), it.has("second")]).collect::<Vec<_>>(),
        [[true, false], [false, true]]
    );
}

#[test]
fn options_hold_for_one_profile() {
    let code = r"Prof\start(['dir' => __DIR__ . '/jobs', 'period' => '3ms', 'mode' => 'alloc', 'alloc_interval' => 512]); Prof\stop();
        Prof\start(['min_duration' => '1h']); report(Prof\stop());
        Prof\start(); Prof\stop();";
    let ran = Php::code(code).run().clean();
    let (first, last) = (ProfileDir(ran.scratch.join("jobs")).only(), ran.profile());
    assert_eq!((first.summary().period_ns, first.summary().alloc_interval), (3 * MS, 512));
    assert_eq!((ran.json(), last.mode(), last.summary().period_ns), (json!(null), Mode::Sample, MS));
}

#[test]
fn start_refuses_opcode_mode_with_the_reason() {
    let code = r"try { var_dump(Prof\start(['mode' => 'opcode'])); } catch (Error $e) { echo $e->getMessage(); }";
    let ran = Php::code(code).run().ok();
    assert!(format!("{}{}", ran.stdout, ran.stderr).contains("compile"), "{:?}", *ran);
    assert!(ran.profiles().paths().is_empty());
}

#[test]
fn a_trace_that_is_not_allowed_is_sampled_and_names_the_line_to_add() {
    let ran = Php::code(r"Prof\start(['mode' => 'trace']); work();").run().ok();
    ran.assert_logged(&["prof.allow_trace"]);
    let profile = ran.profile();
    assert!(profile.mode() == Mode::Sample && profile.warns_of("prof.allow_trace"), "{profile:?}");
}

#[test]
fn a_label_belongs_to_the_running_profile_and_the_last_value_wins() {
    let code = r#"Prof\start(); Prof\label('job', 'old'); Prof\label('job', "a\0<b>"); Prof\label('queue', 'mail'); Prof\stop();
        Prof\start(); Prof\stop();"#;
    let profiles = Php::code(code).run().clean().profiles().finished(2);
    assert_eq!(json!([profiles[0].labels(), profiles[1].labels()]), json!([{"job": "a\0<b>", "queue": "mail"}, {}]));
}

const SPANS: &str = r"function render() { work(); return [1, 'two']; } function after() { work(); }
    $result = Prof\span('page', fn () => Prof\span('part ' . 1, 'render'));
    try { Prof\span('failing', function () { throw new LogicException('lost'); }); } catch (LogicException $e) { after(); }
    Prof\label('idle', 'is fine');
    report([$result, $e->getMessage()]);
    Prof\span('last', function () { exit(0); });";

fn a_span_is_a_frame_that_passes_on_the_result_or_exception(mode: Mode) {
    let ran = Php::code(SPANS).mode(mode).run().clean();
    assert_eq!(ran.json(), json!([[1, "two"], "lost"]));
    let profile = ran.profile();
    profile.assert_has(&["*main.php > page > {closure:main.php:2} > part 1 > render > work", "*main.php > after"]);
    assert_eq!(profile.function("page").kind, Kind::Span);
}

#[test]
fn a_span_only_calls_its_work_when_nothing_is_profiled() {
    assert_eq!(Php::code(SPANS).run().clean().json(), json!([[1, "two"], "lost"]));
}

fn spans_in_two_fibers_do_not_mix(mode: Mode) {
    require!(Since(80100));
    let code = r"function red() { Fiber::suspend(); work(); } function blue() { Fiber::suspend(); work(); }
        $fibers = array_map(fn ($name) => new Fiber(fn () => Prof\span(strtoupper($name), $name)), ['red', 'blue']);
        foreach ($fibers as $fiber) { $fiber->start(); }
        foreach ($fibers as $fiber) { $fiber->resume(); }";
    let profile = Php::code(code).mode(mode).profile();
    profile.assert_has(&["RED > red > work", "BLUE > blue > work"]);
    profile.assert_lacks(&["RED > blue", "BLUE > red"]);
}

#[test]
fn many_rounds_leave_memory_threads_and_descriptors_flat() {
    require!(Native);
    let code = r"function job($i) { return str_repeat('x', 1000 + $i % 100); }
        function rounds($count) {
            for ($i = 0; $i < $count; $i++) {
                Prof\start(['mode' => $GLOBALS['argv'][1]]); Prof\label('job', $i); job($i); $path = Prof\stop();
                // Lets the collector keep up, however slow the disk is.
                if ($i % 50 === 49) { while (!file_exists($path)) { usleep(500); } }
            }
            return [resident(), count(threads()), descriptors(), memory_get_usage()];
        }
        report(array_merge(rounds(100), rounds((int) $argv[2])));";
    for mode in STARTABLE {
        let rounds = soak(1000, 10_000);
        let ran = Php::code(code).ready_for(mode).arg(rounds).run().clean();
        let [resident, threads, descriptors, usage, after @ ..] = ran.numbers::<8>();
        note!("{mode:?}: {}", ran.stdout);
        assert!(after[0] < resident + 2 * MB && after[1] == threads && after[3] < usage + 4096, "{}", ran.stdout);
        // The collector may still have the last file open.
        assert!(after[2] <= descriptors + 2, "{}", ran.stdout);
        assert_eq!(ran.profiles().paths().len(), rounds + 100);
    }
}

in_every_mode!(
    stop_ends_a_profile_that_the_settings_began,
    a_span_is_a_frame_that_passes_on_the_result_or_exception,
    spans_in_two_fibers_do_not_mix,
);
