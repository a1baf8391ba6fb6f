//! When a snapshot is taken.

use prof_tests::*;

use super::{BIG, retained, with_big};

const LEAK: &str = "class Cache { static $rows = []; } for (;;) { Cache::$rows[] = big(); }";

in_every_mode!(a_death_at_the_limit_leaves_a_snapshot_in_a_profile_that_is_kept);

fn a_death_at_the_limit_leaves_a_snapshot_in_a_profile_that_is_kept(mode: Mode) {
    let code = format!("register_shutdown_function(function () {{ echo 'shut down'; }}); {LEAK}");
    let ran = with_big(&code).mode(mode).set("min_duration", "1h").ini("memory_limit", "16M").run();
    let profile = ran.profile();
    assert_eq!((profile.mode(), profile.summary().outcome()), (mode, Outcome::MemoryLimit));
    assert!(retained(&profile, "Cache::$rows > [*]") > 14 * MB, "{profile:?}");
    assert_eq!((ran.stdout.as_str(), ran.status.code()), ("shut down", Some(255)));
}

#[test]
fn a_request_that_is_not_profiled_or_has_opted_out_takes_none() {
    let php = || with_big(LEAK).ini("memory_limit", "16M");
    assert!(php().run().profiles().paths().is_empty());
    assert!(php().mode(Mode::Sample).set("snapshot_time", "0").run().profile().summary().heap.is_none());
}

/// Each dies inside the engine, with something half made. The name is that of what holds most by then.
const HALF_MADE: [(&str, &str); 12] = [
    ("$all", "for ($i = 0;; $i++) { $all[] = $i; }"),
    ("$all", "for ($i = 0;; $i++) { $all[\"k$i\"] = $i; }"),
    ("$all", "$all = range(0, 250000); $all['key'] = 1; for (;;) { $all[] = [$all[0]]; }"),
    ("$all", "for ($all = 'x';;) { $all .= $all; }"),
    ("$all", "for (;;) { $all[] = new stdClass; }"),
    ("$all", "$one = (object) range('a', 'z'); for (;;) { $all[] = $copy = clone $one; $copy->x = 1; }"),
    ("$all", "for (;;) { $all[] = unserialize(serialize([new ArrayObject([new DateTime]), new Exception])); }"),
    (
        "$all",
        "for ($all = new SplObjectStorage, $i = 0;; $i++) { $all[function () use ($i) { static $a = [1]; }] = $i; }",
    ),
    ("$all", "function g($a) { yield $a; } for (;;) { ($all[] = g([1]))->current(); }"),
    ("[call stack]", "function deeper($a) { deeper($a); } deeper(1);"),
    (
        "[compiled code]",
        "for ($i = 0;; $i++) { eval(\"class C$i { static \\$a = [1]; function f() { return $i; } }\"); }",
    ),
    ("$all", "for ($json = '[' . str_repeat('{\"a\":[1]},', 2000) . '1]';;) { $all[] = json_decode($json); }"),
];

#[test]
fn a_death_in_the_middle_of_anything_is_survived() {
    in_parallel(2, HALF_MADE.len(), |at| {
        let (holder, code) = HALF_MADE[at];
        let profile = Php::code(code)
            .mode(Mode::Sample)
            .ini("memory_limit", "12M")
            .ini("memory_hard_limit_percent", 1000)
            .run()
            .profile();
        assert_eq!(profile.state(), State::Finished, "{code}");
        let before_the_error = profile.sum(Metric::Retained) - retained(&profile, "[backtrace]");
        assert!(retained(&profile, holder) > before_the_error / 2, "{code}: {profile:?}");
    });
}

#[test]
fn alloc_mode_ends_with_a_snapshot_that_knows_the_lines() {
    let code = "class Box { public $rows; function __destruct() {} }
        function small() { return str_repeat('y', 50000 + mt_rand(1, 2)); }
        $box = new Box; for ($i = 0; $i < 20; $i++) { $box->rows[] = big(); $box->rows[] = small(); }";
    let profile = with_big(code).mode(Mode::Alloc).profile();
    let lines = |function| {
        profile.by_line(Metric::Retained, &format!("$box > Box->rows > [*] > string > [allocated in] {function}"))
    };
    assert_eq!(retained(&profile, "Box->rows > [*]"), 20 * (BIG + 53_248));
    // A block of this size is all but sure to be sampled, and then stands for little more than itself.
    assert!(lines("big")[&1].abs_diff(20 * BIG) < BIG && lines("small")[&2].abs_diff(20 * 53_248) < BIG, "{profile:?}");
}

#[test]
fn stopping_alloc_mode_takes_one_too() {
    let code = "function job() { $rows = big(); Prof\\stop(); } Prof\\start(['mode' => 'alloc']); job();";
    assert_eq!(retained(&with_big(code).profile(), "job() > $rows > string > [allocated in] big") / 1000, BIG / 1000);
}

in_every_mode!(the_function_gives_a_file_of_its_own);

fn the_function_gives_a_file_of_its_own(mode: Mode) {
    let ran = with_big("$kept = big(); echo Prof\\snapshot(); work();").mode(mode).run().clean();
    let snapshot = Recorded::open(ran.stdout.as_ref());
    assert_eq!((snapshot.mode(), snapshot.state()), (Mode::Heap, State::Finished));
    assert_eq!(retained(&snapshot, "$kept"), BIG);
    assert_eq!(snapshot.has("[allocated in] big"), mode == Mode::Alloc);
    assert_eq!(ran.profiles().paths().len(), 2);
}

#[test]
fn a_server_goes_on_after_a_death_and_a_snapshot() {
    require!(Fpm);

    let site = Site::default()
        .ini("prof.enable", 1)
        .ini("memory_limit", "12M")
        .workers(1)
        .page("leak.php", &format!("{} {LEAK}", super::BIG_FUNCTION));
    let server = site.fpm();
    let die = || assert_eq!(server.get("/leak.php").status, 500);
    die();
    let worker = server.workers();
    (0..2).for_each(|_| die());
    for profile in server.profiles().finished(3) {
        assert!(retained(&profile, "Cache::$rows") > 10 * MB, "{profile:?}");
    }
    assert_eq!(server.workers(), worker);
}
