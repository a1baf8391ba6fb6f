//! No bug of ours ends PHP or changes what it prints. A debug build panics at the entry that a variable names.

use std::collections::BTreeSet;
use std::fs;

use prof_tests::*;

/// Reaches every entry, in the mode that has it.
const SCRIPT: &str = r"function twice($n) { return 2 * $n; }
    echo Prof\span('part', fn () => twice(21)), ' ';
    require 'Worker.php';
    eval('echo twice(2), PHP_EOL;');
    $cycle = [1]; $cycle[] = &$cycle; unset($cycle); gc_collect_cycles();
    for ($text = '', $i = 0; $i < 2000; $i++) { $text .= str_repeat('x', 1000); }
    @file_get_contents('http://:');
    ob_start(); phpinfo(INFO_MODULES); ob_end_clean();
    if (PHP_VERSION_ID >= 80100) { (new Fiber('time'))->start(); }
    usleep(30000);
    if (bare_fork() === 0) { usleep(1000); exit(0); }
    echo bare_wait(), ' ';
    register_shutdown_function(function () { echo 'bye'; });
    checkpoint('ready');
    no_such_function();";

/// The sources of the extension, each as one string.
fn sources() -> Vec<String> {
    let listed = run(clean_command("find").arg(checkout().join("src")).args(["-name", "*.rs"])).ok().stdout;
    listed.lines().map(|path| fs::read_to_string(path).unwrap()).collect()
}

fn entries() -> BTreeSet<String> {
    let mut entries = BTreeSet::new();
    for source in sources() {
        for opening in ["contain(\"", "entry(\"", "::NAME, \""] {
            entries.extend(source.split(opening).skip(1).map(|rest| rest.split('"').next().unwrap().to_owned()));
        }
    }
    entries
}

#[test]
fn every_function_that_c_calls_is_guarded() {
    let mut unguarded = Vec::new();
    for source in sources() {
        for (at, _) in source.match_indices("extern \"C\" fn ") {
            let indent = source[..at].rsplit('\n').next().unwrap();
            let body = source[at..].split(&format!("\n{indent}}}")).next().unwrap();
            let guards = ["contain(", "guard::entry(", "callback(", "compile::<H>(", "guard::stop_panic("];
            let is_exempt = source[..at].lines().rev().take(2).any(|line| line.contains("no guard of its own"));
            if !is_exempt && !guards.iter().any(|guard| body.contains(guard)) {
                unguarded.push(body.lines().next().unwrap().to_owned());
            }
        }
    }
    assert_eq!(unguarded, [""; 0]);
}

#[test]
fn a_panic_at_any_entry_leaves_the_program_as_it_was() {
    require!(Native);
    let template = Php::code(SCRIPT).file("Worker.php", "<?php echo 1;").helper().env("HOOK_MULTIPLY", "1");
    let (bare, launcher) = (template.clone().run(), template.scratch.program("seccomp", &[]));
    let (entries, unreached) = (Vec::from_iter(entries()), std::sync::Mutex::new(Vec::new()));
    assert!(entries.len() > 30, "{entries:?}");
    in_parallel(4, entries.len(), |at| {
        let entry = entries[at].as_str();
        let mode = match entry {
            "begin a call" | "end a call" | "choose handlers" | "the rare case of a hook" => Mode::Trace,
            "opcode" | "chained opcode" => Mode::Opcode,
            "allocate" | "free" | "free a watched block" | "resize" | "the end of the script" => Mode::Alloc,
            _ => Mode::Sample,
        };
        let php = template.clone().bare().ini("zend_extension", built("prof-debug.so").display());
        let php = php.mode(mode).set("allow_attach", "1").set("inject_panic", entry);
        let php = php.set("per_job", if entry.contains("statement") { "1" } else { "0" });
        // Before 8.2, the command line closes standard error before the last entries.
        let php = php.ini("error_log", template.scratch.join(format!("log{at}")).display());
        let mut php =
            if entry == "try a system call" { php.through([&launcher]).through(["fail"]) } else { php }.spawn();
        if entry == "serve prof attach" {
            php.wait_for_output("ready");
            let _ = crate::attach::ask(php.pid(), Mode::Sample, 10);
        }
        let ran = php.finish();
        assert_eq!((ran.status, &ran.stdout), (bare.status, &bare.stdout), "{entry}: {}", ran.stderr);
        if !(ran.scratch.read(&format!("log{at}")) + &ran.stderr).contains(&format!("injected into {entry}")) {
            unreached.lock().unwrap().push(entry);
        }
    });
    let mut unreached = unreached.into_inner().unwrap();
    // Only a second panic reaches a fallback, and the attempt at a system call is made by a child that logs nothing.
    // Nor can the extension's shutdown log.
    unreached.retain(|entry| !["fallback", "try a system call", "shutdown (zend_extension)"].contains(entry));
    unreached.retain(|&entry| entry != "choose handlers" || installation().has(Feature::Since(80000)));
    unreached.retain(|&entry| !entry.contains(" fiber") || installation().has(Feature::Since(80100)));
    unreached.retain(|&entry| entry != "the end of the script" || !installation().has(Feature::Since(80500)));
    assert_eq!(unreached, [""; 0]);
}

#[test]
fn functions_that_are_freed_early_are_not_taken_to_last() {
    require!(Extension("pdo"), Extension("pdo_sqlite"));
    let code = r"function use_a_driver_method() { $db = new PDO('sqlite::memory:'); @$db->sqliteCreateFunction('f', 'strlen'); }
        use_a_driver_method();
        for ($n = 1; $n < 300; $n++) { for ($i = 0; $i < 20; $i++) { $kept[] = str_repeat('x', $n); } }
        Prof\start(['mode' => 'trace']);
        for ($i = 0; $i < 5; $i++) { use_a_driver_method(); @(new PDO('sqlite::memory:'))->sqliteCreateCollation('c', 'strcmp'); }";
    let profile = Php::code(code).extension("pdo").extension("pdo_sqlite").ini("prof.allow_trace", 1).profile();
    assert_eq!([profile.calls("PDO::sqliteCreateFunction"), profile.calls("PDO::sqliteCreateCollation")], [5, 5]);
}

#[test]
fn a_profile_may_stop_or_start_inside_a_function_that_hides_the_allocator_hooks() {
    for inside in [r"Prof\stop();", r"Prof\stop(); Prof\start(['mode' => 'alloc']);"] {
        let code = format!(
            r"Prof\start(['mode' => 'alloc']);
            ob_start(function () {{ {inside} return ''; }}, 1); phpinfo(INFO_LICENSE); ob_end_clean();
            spin(2); echo 'alive';"
        );
        assert_eq!(Php::code(&code).run().clean().stdout, "alive");
    }
}

#[test]
fn a_duration_that_overflows_is_refused() {
    let code = r"try { Prof\start(['min_duration' => '18446744073709551615s 1000ms']); } catch (Error $e) { echo 'refused'; }
        echo (int) Prof\start(['min_duration' => '9999999999years']); work();";
    assert_eq!(Php::code(code).run().clean().stdout, "refused1");
}

#[test]
fn the_memory_limit_may_strike_inside_any_of_our_functions() {
    for call in [
        r"Prof\start(); $e = [Prof\stop(), range(0, 500)];",
        r"try { Prof\start(['mdoe' => 1]); } catch (Error $e) { $e = [$e]; }",
    ] {
        let code = format!(
            r"register_shutdown_function(function () {{ echo 'bye'; }}); for ($kept = null;;) {{ {call} $kept = [$kept, $e ?? 0]; }}"
        );
        let ran = Php::code(&code).ini("memory_limit", "4M").run();
        assert!(ran.status.code() == Some(255) && ran.stderr.contains("Allowed memory size"), "{:?}", *ran);
    }
}

#[test]
fn our_threads_never_read_the_environment() {
    require!(Native);
    let php = Php::code("work(); usleep(50000);").mode(Mode::Sample).unset("dir").set("allow_attach", "1");
    let (library, tmp) = (php.scratch.library("getenv"), php.scratch.path().to_owned());
    php.clone().env("LD_PRELOAD", &library).env("TMPDIR", tmp).run().clean();
    // Nor does the report of an error, whose text depends on the locale.
    let ran = php.env("LD_PRELOAD", library).set("dir", "/dev/null/profiles").run().ok();
    assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
}

#[test]
fn a_script_cannot_pass_its_own_class_for_a_curl_handle() {
    require!(Extension("curl"));
    let code = "if (!class_exists('CurlHandle')) { class CurlHandle { public $a = 1; } $fake = new CurlHandle; }
        try { @curl_exec($fake ?? new stdClass); } catch (TypeError $e) {} echo 'alive';";
    assert_eq!(Php::code(code).extension("curl").mode(Mode::Sample).run().clean().stdout, "alive");
}
