//! What the commands say of snapshots.

use prof_tests::*;

use super::{prof, prof_json, with_big};

/// The first finding must name the holder, with a size within 5% of what freeing it gave back.
#[track_caller]
fn assert_named(php: Php, words: &[&str]) -> serde_json::Value {
    let ran = php.run().ok();
    let ([freed], profile) = (ran.numbers(), ran.profile());
    let finding = prof_json(&["explain"], &[&profile.path])["findings"][0].clone();
    let text = finding["text"].as_str().unwrap_or_default();
    assert!(words.iter().all(|word| text.contains(word)), "{finding}");
    let size = finding["share"].as_f64().unwrap() * profile.sum(Metric::Retained) as f64;
    assert!((size / freed as f64 - 1.0).abs() < 0.05, "{size} against {freed}: {finding}");
    finding
}

fn leak(name: &str) -> Php {
    Php::script(&format!("leaks/{name}.php"))
}

#[test]
fn a_listener_is_named_and_not_the_function_that_allocates() {
    let path = "$bus → Bus->listeners[*][*] → {closure:listener.php:7} → $importer → Importer->rows";
    let finding = assert_named(leak("listener"), &["`Bus->listeners` keeps", path, "Clear `Bus->listeners`"]);
    assert!(finding["file"].as_str().unwrap().ends_with("listener.php") && finding["line"] == 4, "{finding}");
}

#[test]
fn a_static_memo_is_named_at_its_line() {
    assert_eq!(assert_named(leak("memo"), &["`$memo` keeps", "slug() → $memo"])["line"], 5);
}

#[test]
fn a_suspended_generator_is_named() {
    assert_named(leak("generator"), &["`$seen` keeps", "$reader → Reader->lines → lines() → $seen"]);
}

#[test]
fn cycles_are_named_with_the_collector_that_is_off() {
    assert_named(leak("cycles"), &["[cycles] → Order->lines", "40,000 `Line` objects", "gc_enable()"]);
}

fn with_libraries(php: Php) -> Php {
    let extensions = ["ctype", "mbstring", "pdo", "pdo_sqlite"];
    extensions.into_iter().for_each(|name| installation().require(Feature::Extension(name)));
    extensions.into_iter().fold(php, |php, name| php.extension(name)).ini("error_reporting", "1")
}

#[test]
fn doctrines_identity_map_is_named() {
    require!(Since(80000));
    assert_named(with_libraries(leak("doctrine")), &["unitOfWork", "$entityManager->clear()"]);
}

#[test]
fn laravels_query_log_is_named() {
    require!(Since(80000));
    assert_named(with_libraries(leak("laravel")), &["Connection->queryLog` keeps", "DB::disableQueryLog()"]);
}

#[test]
fn after_a_death_the_first_finding_has_the_path_the_line_and_the_failed_allocation() {
    let ran = leak("listener").mode(Mode::Alloc).ini("memory_limit", "12M").run();
    let finding = &prof_json(&["explain"], &[&ran.profile().path])["findings"][0];
    assert_eq!(finding["kind"], "memory-limit");
    for words in ["`Bus->listeners` keeps", "listener.php:6`", "The allocation that failed", "Clear `Bus->listeners`"] {
        assert!(finding["text"].as_str().unwrap().contains(words), "{words}: {finding}");
    }
}

#[test]
fn values_with_two_holders_name_both() {
    let code = "class Index { public $list; public $byId; }
        for ($index = new Index, $i = 0; $i < 50; $i++) { $index->list[] = $index->byId[\"k$i\"] = big(); }
        Prof\\snapshot();";
    let text = prof(&["explain"], &[&with_big(code).profile().path]);
    assert!(text.contains("`Index->list` keeps") && text.contains("`Index->byId` holds the same values"), "{text}");
}

#[test]
fn every_view_shows_a_snapshot() {
    let ran = leak("listener").run().ok();
    let path = &*ran.profile().path;
    let rows = &prof_json(&["top", "--metric", "retained"], &[path])["rows"];
    assert_eq!(rows[1]["path"], json!(["$bus", "Bus->listeners"]));
    let classes = &prof_json(&["top", "--by", "class"], &[path])["rows"];
    assert_eq!((&classes[0]["name"], &classes[0]["count"]), (&json!("Importer"), &json!(500)));
    let own: u64 = classes.as_array().unwrap().iter().map(|row| row["self"].as_u64().unwrap()).sum();
    assert_eq!(own, ran.profile().sum(Metric::Retained));

    for (arguments, words) in [
        (&["top"][..], "500 Closure"),
        (&["flamegraph", "-o", "-"], "Bus-&gt;listeners"),
        (
            &["export", "--format", "folded"],
            "$bus;Bus->listeners;[*];[*];{closure:listener.php:7};$importer;Importer->rows",
        ),
        (&["export", "--format", "speedscope"], "Bus->listeners"),
        (&["export", "--format", "callgrind"], "Bus->listeners"),
        (&["list"], "heap"),
    ] {
        let text = prof(arguments, &[path]);
        assert!(text.contains(words), "{arguments:?}: {text}");
    }
}

#[test]
fn a_snapshot_is_no_request() {
    let ran = with_big("Prof\\snapshot(); work();").mode(Mode::Sample).run().clean();
    let dir = &*ran.profiles().0;
    assert_eq!(prof_json(&["top", "--by", "endpoint"], &[dir])["rows"][0]["requests"], 1);
    assert_eq!(prof_json(&["top", "--metric", "wall"], &[dir])["requests"], 1);
    assert_eq!(prof_json(&["top", "--in-mode", "heap"], &[dir])["metric"], "retained");
}

/// A large cache that stays as it is, and a small log that grows.
const WORKER: &str = "class Log { public $lines = []; }
    for ($i = 0; $i < 100; $i++) { $cache[] = big(); }
    $log = new Log;
    function job(Log $log) { $log->lines[] = big(); }";

#[test]
fn a_diff_names_the_path_that_grows_and_not_the_largest() {
    let code =
        format!("{WORKER} job($log); Prof\\snapshot(); for ($i = 0; $i < 20; $i++) {{ job($log); }} Prof\\snapshot();");
    let ran = with_big(&code).run().clean();
    let [before, after] = &ran.profiles().paths()[..] else { panic!("two snapshots were expected") };
    let change = &prof_json(&["diff"], &[before, after])["changes"][0];
    assert_eq!(change["name"], "Log->lines");
    assert_eq!((change["after"].as_u64().unwrap() - change["before"].as_u64().unwrap()) / super::BIG, 20);
    assert!(prof(&["diff"], &[before, after]).contains("`Log->lines` keeps"));
    assert!(prof(&["diff", "-o", "-"], &[before, after]).contains("Log-&gt;lines"));
    assert_eq!(prof_json(&["diff"], &[after, after])["changes"], json!([]));
}

#[test]
fn attaching_takes_a_snapshot_of_a_worker_or_two() {
    let code = format!("{WORKER} for (print 'ready'; count($log->lines) < 2000; usleep(20000)) {{ job($log); }}");
    let mut worker = with_big(&code).ini("memory_limit", "1G").set("allow_attach", "1").spawn();
    worker.wait_for_output("ready");
    let attach = |options: &[&str]| {
        run(clean_command(built("prof")).args(["attach", "--heap", &worker.pid().to_string()]).args(options))
            .ok()
            .stderr
    };
    assert!(attach(&[]).contains("`$cache` keeps"));
    let growth = attach(&["--for", "1s"]);
    assert!(growth.contains("`Log->lines` keeps") && !growth.contains("$cache"), "{growth}");
    assert_eq!(worker.profiles().paths().len(), 3);
}

#[test]
fn a_blocked_worker_takes_its_snapshot_when_it_wakes() {
    let mut worker =
        with_big("$kept = big(); checkpoint('ready'); work(); echo 'done';").set("allow_attach", "1").spawn();
    worker.wait_for_output("ready");
    let mut attach = Process::spawn(clean_command(built("prof")).args(["attach", "--heap", &worker.pid().to_string()]));
    wait_for("prof to wait", || attach.stderr().contains("waiting").then_some(()));
    let ran = worker.finish().clean();
    assert!(attach.wait().ok().stderr.contains("$kept"));
    assert_eq!(ran.stdout, "ready\ndone");
}
