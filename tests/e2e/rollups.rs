//! `prof.rollup`: summing the requests that are not kept whole.

use std::collections::BTreeMap;

use prof_tests::*;
use serde_json::Value;

fn rolling_up(period: &str) -> Site {
    // However busy the machine is, no request is kept whole unless a test says so.
    Site::default().opcache().ini("prof.enable", 1).ini("prof.rollup", period).ini("prof.min_duration", "1h")
}

fn prof(words: &[&str], profiles: &ProfileDir) -> Value {
    let output = run(clean_command(built("prof")).args(words).arg("--json").arg("--dir").arg(&profiles.0));
    serde_json::from_str(&output.stdout).unwrap_or_default()
}

/// The requests and the errors of each endpoint.
fn counts(profiles: &ProfileDir) -> BTreeMap<String, [u64; 2]> {
    let top = prof(&["top", "--by", "endpoint"], profiles);
    let row = |row: &Value| {
        (row["name"].as_str().unwrap().to_owned(), ["requests", "errors"].map(|it| row[it].as_u64().unwrap()))
    };
    top["rows"].as_array().into_iter().flatten().map(row).collect()
}

fn wait_for_counts<const N: usize>(profiles: &ProfileDir, expected: [(&str, [u64; 2]); N]) {
    let expected = BTreeMap::from(expected.map(|(name, counts)| (name.to_owned(), counts)));
    poll(patience(), || (counts(profiles) == expected).then_some(()));
    assert_eq!(counts(profiles), expected);
}

#[test]
fn idle_workers_write_on_time_and_each_request_counts_once() {
    require!(Fpm);
    let server = rolling_up("1s").ini("prof.min_duration", "300ms").workers(2).fpm();
    for n in 0..40 {
        server.get(&format!("/work.php/orders/{n}?status={}", if n < 3 { 503 } else { 200 }));
    }
    server.get("/work.php/orders/7?sleep=400").ok();
    server.get("/pid.php").ok();
    let profiles = server.profiles();
    wait_for_counts(&profiles, [("GET /work.php/orders/{id}", [41, 3]), ("GET /pid.php", [1, 0])]);

    let listed = prof(&["list"], &profiles);
    let (rollups, whole): (Vec<&Value>, Vec<&Value>) =
        listed.as_array().unwrap().iter().partition(|it| it["rollup"] == true);
    assert!(!rollups.is_empty() && whole.iter().all(|it| it["wall"].as_u64() >= Some(300_000_000)), "{listed}");
    assert!(whole.iter().any(|it| it["request"] == "GET /work.php/orders/7"), "{listed}");
    server.assert_healthy();
}

#[test]
fn a_worker_writes_before_it_exits() {
    require!(Fpm);
    let server = rolling_up("1h").pool("pm.max_requests = 4").fpm();
    (0..10).for_each(|_| _ = server.get("/pid.php").ok());
    server.reload();
    wait_for_counts(&server.profiles(), [("GET /pid.php", [10, 0])]);
    // Three workers, and one more file if the hour has just turned.
    assert!(server.profiles().paths().len() <= 4);
    server.assert_healthy();
}

#[test]
fn a_keyed_request_is_kept_whole() {
    require!(Fpm);
    const KEY: &str = "0123456789abcdef";
    let server = rolling_up("1h").ini("prof.key", KEY).fpm();
    server.send("GET", "/work.php", &[("X-Prof-Key", KEY)]).ok();
    server.reload();
    assert_eq!(server.profiles().only().url(), "/work.php");
}

fn jobs_are_summed_with_their_stacks(mode: Mode) {
    let code = r"function job() { work(); }
        for ($n = 0; $n < 12; $n++) {
            Prof\start(); Prof\label('endpoint', $n % 3 ? 'mail' : 'resize'); job(); echo Prof\stop();
        }";
    let php = Php::code(code).ready_for(mode).set("mode", mode.name()).set("rollup", "1h").set("min_duration", "1h");
    let ran = php.run().clean();
    assert_eq!(ran.stdout, "");
    wait_for_counts(&ran.profiles(), [("mail", [8, 0]), ("resize", [4, 0])]);
    let top = prof(&["top", "--endpoint", "resize"], &ran.profiles());
    let job =
        top["rows"].as_array().unwrap().iter().find(|row| row["name"] == "job").unwrap_or_else(|| panic!("{top}"));
    assert!(job["total"].as_u64() > Some(0) && (mode != Mode::Trace || job["calls"] == 4), "{top}");
}

#[test]
fn without_min_duration_a_second_is_slow_and_a_zero_keeps_all() {
    for (code, min_duration, is_rolled_up) in [("", "", true), ("usleep(1050000);", "", false), ("", "0", false)] {
        let profile =
            Php::code(code).mode(Mode::Sample).set("rollup", "1m").set("min_duration", min_duration).profile();
        // A stalled machine may make the short one slow.
        let is_slow = profile.summary().duration_ns >= 1_000_000_000;
        assert_eq!(profile.summary().is_rolled_up(), is_rolled_up && !is_slow, "{profile:?}");
    }
}

#[test]
fn a_fork_or_a_kill_of_its_own_loses_and_repeats_nothing() {
    require!(Extension("pcntl"), Extension("posix"), Native);
    let code = r"function job($name) { Prof\start(); Prof\label('endpoint', $name); Prof\stop(); }
        job('parent');
        if (pcntl_fork() === 0) { job('child'); exit; }
        pcntl_wait($status);
        Prof\start(); Prof\label('endpoint', 'last'); posix_kill(getmypid(), SIGKILL);";
    let ran = Php::code(code).extension("posix").set("rollup", "1h").set("min_duration", "1h").run();
    wait_for_counts(&ran.profiles(), [("parent", [1, 0]), ("child", [1, 0]), ("last", [1, 0])]);
}

#[test]
fn a_summary_tells_the_release_behind_a_link() {
    require!(Fpm);
    let site = rolling_up("100ms");
    let real = site.scratch.write("www/releases/102/index.php", "<?php usleep(30000);");
    std::os::unix::fs::symlink("releases/102", site.scratch.join("www/current")).unwrap();
    let server = site.fpm();
    server.get("/current/index.php").ok();
    let path = wait_for("the roll-up", || server.profiles().paths().pop());
    let (summary, _) = prof_profile::read::summary(&path).unwrap();
    let changed = real.metadata().unwrap().modified().unwrap().duration_since(std::time::UNIX_EPOCH).unwrap();
    assert!(summary.real_script.ends_with(b"/releases/102/index.php"), "{summary:?}");
    assert_eq!(u128::from(summary.code_changed_ns), changed.as_nanos());
}

in_every_mode!(jobs_are_summed_with_their_stacks);
