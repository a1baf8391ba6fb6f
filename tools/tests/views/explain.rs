//! Each rule of `prof explain`, and what all of them keep to.

use prof_profile::{FailedAllocation, MemoryPoint, Metric, Mode, NamedFrame, Opcache, Outcome, Snapshot};
use serde_json::{Value, json};

use crate::support::*;

const MAIN: &str = "/app/index.php #1";
const WORK: &str = "/app/index.php #1 > work @/app/a.php:2 #7";

/// A run with a second of computing that is spread too thinly for a finding.
fn background(mode: Mode) -> Sketch {
    (0..50).fold(Sketch::new(mode), |sketch, n| sketch.computing(&[(&format!("/app/index.php #{}", 100 + n), 20)]))
}

fn findings(sketch: Sketch) -> Vec<Value> {
    Place::of(sketch).json("explain")["findings"].as_array().unwrap().clone()
}

/// Asserts that there is one finding, of this kind, with these words, and on this line of `a.php` or on none.
#[track_caller]
fn assert_only(sketch: Sketch, kind: &str, line: Option<u32>, words: &str) {
    let findings = findings(sketch);
    let [only] = &findings[..] else { panic!("{findings:#?}") };
    assert_eq!(json!([only["kind"], only["file"], only["line"]]), json!([kind, line.map(|_| "/app/a.php"), line]));
    assert_has(only["text"].as_str().unwrap(), words);
}

fn computing(below_work: &str) -> Sketch {
    background(Mode::Sample).computing(&[(&format!("{WORK}{below_work}"), 1000)])
}

fn waiting(below_work: &str) -> Sketch {
    background(Mode::Sample).waiting(&[(&format!("{WORK}{below_work}"), 1000)])
}

#[test]
fn a_hot_line() {
    assert_only(computing(""), "line", Some(7), "`work` at `/app/a.php:7` takes 1.00 s (50.0%).");
    assert_only(computing(" > preg_match"), "line", Some(7), "backtracks");
    assert_only(computing(" > Yaml::parse @/app/vendor/a/b/Yaml.php:1 #2 > md5"), "line", Some(7), "in `Yaml::parse`");
}

#[test]
fn a_function_with_no_time_of_its_own() {
    let mut sketch = background(Mode::Sample);
    for (hook, helper) in (0..10).flat_map(|hook| (0..4).map(move |helper| (hook, helper))) {
        let stack = format!(
            "/app/vendor/a/b/main.php #1 > get_hooks @/app/vendor/a/b/hooks.php:1 #2 > hook{hook} @/app/vendor/a/b/{hook}.php:1 #2 \
             > get_settings @/app/vendor/a/b/s.php:5 #6 > get_merged @/app/vendor/a/b/s.php:10 #1{helper} \
             > step{helper} @/app/vendor/a/b/s.php:2{helper} #30"
        );
        sketch = sketch.computing(&[(&stack, 10)]);
    }
    let findings = findings(sketch);
    assert_eq!(json!([findings.len(), findings[0]["function"], findings[0]["line"]]), json!([1, "get_settings", 6]));
}

#[test]
fn n_plus_one_is_charged_with_the_work_of_the_orm() {
    let load = format!("{WORK} > Illuminate\\Database\\Model::__get @/app/vendor/laravel/framework/Model.php:1 #2");
    let statement = format!("{load} > PDO::query > SELECT * FROM users WHERE id = ?");
    let sketch = |calls| {
        background(Mode::Trace)
            .computing(&[(&load, 900)])
            .waiting(&[(&statement, 100)])
            .with(Metric::Calls, &[(&statement, calls)])
    };
    assert_only(
        sketch(200),
        "n+1",
        Some(7),
        "200 times through `Illuminate\\Database\\Model::__get`, which takes 1.00 s",
    );
    assert!(findings(sketch(9)).iter().all(|finding| finding["kind"] != "n+1"));
}

#[test]
fn a_slow_statement_or_host() {
    assert_only(waiting(" > PDO::query > SELECT SLEEP(?)"), "statement", Some(7), "runs `SELECT SLEEP(?)`");
    assert_only(waiting(" > curl_exec > https://pay.example"), "host", Some(7), "waits for `https://pay.example`");
}

#[test]
fn a_session_lock() {
    assert_only(waiting(" > session_start"), "session-lock", Some(7), "session_write_close");
    assert_only(computing(" > session_start"), "line", Some(7), "in `session_start`");
}

#[test]
fn sleeping_and_other_waits() {
    assert_only(waiting(" > usleep"), "sleep", Some(7), "sleeps in `usleep` for 1.00 s");
    assert_only(waiting(" > flock"), "wait", Some(7), "Hold the lock");
    assert_only(waiting(" > shell_exec"), "wait", Some(7), "in the background");
    assert_only(
        background(Mode::Sample).waiting(&[("[shutdown]", 1000)]),
        "wait",
        None,
        "after the script's last line",
    );
}

#[test]
fn a_span_that_is_named_like_a_builtin_is_not_taken_for_it() {
    let mut sketch = background(Mode::Sample);
    let (caller, stacks) = (sketch.node(WORK), &mut sketch.recorder.stacks);
    let span = stacks.function(prof_profile::Function::named(prof_profile::Kind::Span, "sleep"));
    let node = stacks.call(Some(caller), span, 0);
    [Metric::Wall, Metric::Cpu].into_iter().for_each(|metric| sketch.recorder.add(metric, node, 1000 * MS));
    assert_only(sketch, "line", Some(7), "takes 1.00 s");
}

#[test]
fn a_storm_of_file_checks() {
    assert_only(computing(" > file_exists"), "file-checks", Some(7), "Remember each answer");
}

#[test]
fn autoloading() {
    let composer =
        " > Composer\\Autoload\\ClassLoader::findFile @/app/vendor/composer/ClassLoader.php:1 #2 > file_exists";
    assert_only(computing(composer), "autoload", Some(7), "composer dump-autoload --optimize");
    assert_only(computing(" > my_autoload @/app/a.php:20 #21 > is_file"), "autoload", Some(21), "from a map");
}

#[test]
fn templates_without_a_cache() {
    let compile = " > Twig\\Environment::compileSource @/app/vendor/twig/twig/E.php:1 #2 > preg_match";
    assert_only(computing(compile), "templates", Some(7), "`cache` option");
}

#[test]
fn each_state_of_opcache_has_its_setting() {
    let files = ["a", "b", "c", "d"].map(|name| format!("{WORK} > [compile] > /app/{name}.php"));
    let each = |amount| files.each_ref().map(|stack| (&**stack, amount));
    let sketch = |sapi: &str, bytes, opcache| {
        let sketch = background(Mode::Sample).computing(&each(250)).with(Metric::Compiled, &each(bytes));
        sketch.and(|summary| (summary.sapi, summary.opcache) = (sapi.into(), Some(opcache)))
    };
    let on = |revalidate_s, full: &str| Opcache { is_on: true, revalidate_s, full: full.into(), has_refused: false };
    for (sketch, words) in [
        (sketch("cli", 9, Opcache::default()), "`opcache.file_cache`"),
        (sketch("fpm-fcgi", 9, Opcache::default()), "`opcache.enable=1`"),
        (sketch("fpm-fcgi", 9, on(None, "")), "Repeat the request"),
        (sketch("fpm-fcgi", 9, on(None, "opcache.max_accelerated_files")), "Raise `opcache.max_accelerated_files`"),
        (sketch("fpm-fcgi", 9, Opcache { has_refused: true, ..on(None, "") }), "`opcache.file_update_protection`"),
        (sketch("fpm-fcgi", 0, on(Some(0), "")), "Raise `opcache.revalidate_freq`"),
    ] {
        assert_only(sketch, "opcache", None, words);
    }
    assert_eq!(findings(sketch("fpm-fcgi", 9, on(None, "")).and(|it| it.compiled_afresh = true)), [] as [Value; 0]);
    assert_eq!(findings(sketch("fpm-fcgi", 0, on(None, ""))), [] as [Value; 0]);
}

#[test]
fn a_line_that_loads_the_costliest_file_is_named() {
    let sketch = computing(" > [compile] > /app/row.php")
        .with(Metric::Compiled, &[(&format!("{WORK} > [compile] > /app/row.php"), 9)]);
    assert_only(sketch, "opcache", Some(7), "loads `/app/row.php`");
}

#[test]
fn a_trace_that_is_merged_with_samples_adds_to_their_line() {
    let place = Place::of(waiting(" > usleep"));
    Sketch::new(Mode::Trace).waiting(&[("/app/index.php > work @/app/a.php:2 > usleep", 3000)]).save(&place);
    let findings = place.json("explain .")["findings"].clone();
    assert_eq!(json!([findings[0]["line"], findings[0]["share"], findings[1]]), json!([7, 0.8, null]));
}

#[test]
fn the_cycle_collector() {
    assert_only(computing(" > [gc]"), "gc", Some(7), "gc_disable()");
    assert_only(computing(" > gc_collect_cycles > [gc]"), "gc", Some(7), "far less often");
}

#[test]
fn a_linear_builtin_in_a_loop() {
    assert_only(computing(" > in_array"), "quadratic", Some(7), "isset()");
    let called = |calls| computing(" > array_merge").with(Metric::Calls, &[(&format!("{WORK} > array_merge"), calls)]);
    assert_only(called(5000), "quadratic", Some(7), "Each of its 5,000 calls");
    assert_only(called(2), "line", Some(7), "in `array_merge`");
}

#[test]
fn a_leak_comes_before_a_larger_cache() {
    let cache = format!("{MAIN} > warm_up @/app/a.php:20 #21");
    let held = [(WORK, 12 << 20), (&*cache, 29 << 20)];
    let mut sketch = background(Mode::Alloc).with(Metric::Live, &held).with(Metric::Peak, &held);
    let nodes = vec![sketch.node(WORK).0, sketch.node(&cache).0];
    let snapshot = |second: u64| Snapshot {
        time_ns: second * 1000 * MS,
        nodes: nodes.clone(),
        bytes: vec![second << 20, 29 << 20],
    };
    sketch.recorder.timeline.live = (0..=12).map(snapshot).collect();
    let found = Value::from_iter(findings(sketch).iter().map(|finding| json!([finding["kind"], finding["line"]])));
    assert_eq!(found, json!([["leak", 7], ["memory", 21]]));
}

#[test]
fn steady_growth_in_the_default_mode_asks_for_alloc_mode() {
    let sketch = |bytes: fn(u64) -> u64| {
        let mut sketch = background(Mode::Sample);
        sketch.recorder.timeline.memory =
            (0..80).map(|n| MemoryPoint { time_ns: n * 100 * MS, bytes: bytes(n) }).collect();
        sketch
    };
    assert_only(sketch(|n| n << 19), "leak", None, "--mode alloc");
    assert_eq!(findings(sketch(|n| (n / 40) << 25)), [] as [Value; 0]);
}

#[test]
fn a_death_at_a_limit() {
    let at_limit =
        |sketch: Sketch| sketch.and(|it| (it.outcome, it.memory_limit) = (Outcome::MemoryLimit as i32, 128 << 20));
    // One line holds 43% in three stacks, and another 21% in one.
    let stacks = [" > md5", " > str_repeat", ""].map(|end| format!("{WORK}{end}"));
    let live = [(&*stacks[0], 15), (&stacks[1], 14), (&stacks[2], 14), (MAIN, 21)].map(|(stack, mb)| (stack, mb << 20));
    assert_only(at_limit(background(Mode::Alloc).with(Metric::Live, &live)), "memory-limit", Some(7), "43.0 MiB");

    let frame = |file: &str, line| NamedFrame { function: "f".into(), file: file.into(), line };
    let failed =
        FailedAllocation { bytes: 200 << 20, stack: vec![frame("/app/vendor/a/b/c.php", 1), frame("/app/a.php", 3)] };
    let sketch = at_limit(background(Mode::Sample)).and(|summary| summary.failed_allocation = Some(failed));
    assert_only(sketch, "memory-limit", Some(3), "asked for 200 MiB at once");
    assert_only(computing("").and(|it| it.outcome = Outcome::TimeLimit as i32), "time-limit", Some(7), "does not end");
}

#[test]
fn a_starved_process_is_not_said_to_wait() {
    let place = Place::of(waiting(" > md5").computing(&[(&format!("{WORK} > md5"), 50)]));
    let explained = place.json("explain");
    assert_eq!(json!([explained["findings"][0]["kind"], explained["time"]["waiting"]]), json!(["starved", 0]));
    assert_has(&place.prof("top"), "48.8% short of CPU");

    // Of two built-in functions that could block, only one is off the processor more than PHP code is.
    let halved = [WORK.to_owned(), format!("{WORK} > imagescale")];
    let sketch = Sketch::new(Mode::Sample)
        .timed(&[(&halved[0], 200), (&halved[1], 600)])
        .waiting(&[(&format!("{WORK} > fread"), 200)]);
    let time = &Place::of(sketch).json("explain")["time"];
    assert_eq!(json!([time["short_of_cpu"], time["waiting"]]), json!([400 * MS, 200 * MS]));
}

#[test]
fn short_sleeps_on_a_crowded_machine_are_still_waits() {
    let sketch = Sketch::new(Mode::Sample).timed(&[(WORK, 200), (&format!("{WORK} > usleep"), 600)]);
    assert_eq!(Place::of(sketch).json("explain")["time"]["waiting"], 300 * MS);
}

#[test]
fn a_debugger() {
    assert_only(background(Mode::Sample).and(|it| it.warn("Xdebug was active.")), "debugger", None, "xdebug.mode=off");
}

#[test]
fn no_rule_speaks_of_a_small_share_or_from_few_samples() {
    for end in ["", " > usleep", " > PDO::query > SELECT ?", " > [gc]", " > in_array", " > is_file", " > flock"] {
        let stack = format!("{WORK}{end}");
        assert_eq!(findings(background(Mode::Sample).waiting(&[(&stack, 25)])), [] as [Value; 0], "{end}");
        let short = Place::of(Sketch::new(Mode::Sample).waiting(&[(&stack, 3)]));
        assert_has(&short.prof("explain"), "Nothing stands out, but that rests on only about 3 samples");
    }
}

#[test]
fn the_diagnosis_is_short_and_users_text_is_no_markup() {
    let mut sketch = Sketch::new(Mode::Sample).url("/<b>`x`");
    for (line, end) in (0..4).flat_map(|line| ["usleep", "is_file", "PDO::query > SELECT `a`"].map(|end| (line, end))) {
        sketch = sketch.waiting(&[(&format!("/app/index.php #1{line} > {end}"), 100)]);
    }
    let place = Place::of(sketch.and(|summary| (0..30).for_each(|n| summary.warn(&format!("<i>{n}\n[a](b)")))));
    let text = place.prof("explain");
    assert!(text.lines().count() <= 60, "{text}");
    for part in
        ["# `` GET /<b>`x` ``\n", "## 6. ", "runs `` SELECT `a` ``", "- \\<i>0\\\\n[a\\](b)", " smaller findings"]
    {
        assert_has(&text, part);
    }
}
