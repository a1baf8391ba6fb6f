//! What `prof explain` says of real event loops.

use prof_tests::*;
use serde_json::Value;

use super::{Loop, in_every_loop};

fn findings(ran: &Ran, kind: &str) -> Vec<Value> {
    let said = run(clean_command(built("prof")).args(["explain", "--json"]).args(ran.profiles().paths())).ok().stdout;
    note!("{said}");
    let all = serde_json::from_str::<Value>(&said).unwrap()["findings"].as_array().unwrap().clone();
    assert!(all.iter().all(|it| it["kind"] != "wait"), "the loop's own wait is a finding");
    all.into_iter().filter(|finding| finding["kind"] == kind).collect()
}

/// Makes the loop a library, whose lines are not the user's.
fn with_library(it: Loop, code: &str) -> Php {
    let php = it.php(code);
    for name in ["lib.php", "loop.php"] {
        php.scratch
            .write(format!("vendor/a/b/{name}"), std::fs::read(checkout().join("tests/php").join(name)).unwrap());
    }
    php.clone().ini("include_path", php.scratch.join("vendor/a/b").display())
}

/// The many short sleepers are suspended for longer in all, but the loop waits longest for the slow query.
fn it_says_what_the_idle_loop_waited_for(it: Loop) {
    let code = "function slow_query() { pause(1200); }
        function quick_cache() { pause(100); }
        spawn('slow_query'); for ($i = 0; $i < 50; $i++) { spawn('quick_cache'); } run_loop();";
    for mode in [Mode::Sample, Mode::Trace] {
        let found = findings(&with_library(it, code).mode(mode).run().clean(), "suspended");
        assert_eq!(found[0]["function"], "slow_query");
        assert!(found[0]["share"].as_f64() > Some(0.6));
    }
}

fn it_names_what_blocks_the_loop(it: Loop) {
    let code = "function heartbeat() { for ($i = 0; $i < 60; $i++) { pause(5); } }
        function blocking_read() { for ($i = 0; $i < 60; $i++) { usleep(4000); pause(1); } }
        function resize_image() { pause(1); for ($sum = $i = 0; $i < 30000000; $i++) { $sum = ($sum + $i) % 65521; } }
        array_map('spawn', ['heartbeat', 'blocking_read', 'resize_image']); run_loop();";
    let found = findings(&with_library(it, code).mode(Mode::Sample).run().clean(), "blocked-loop");
    let text = |name: &str| found.iter().find(|it| it["function"] == name).expect(name)["text"].to_string();
    assert!(text("blocking_read").contains("blocks the loop in `usleep`"));
    assert!(text("resize_image").contains("by computing"));
}

fn a_followed_request_is_explained_by_its_waits(it: Loop) {
    let code = r"function slow_query() { pause(400); }
        spawn(function () { Prof\start(['follow' => true]); spin(5); slow_query(); }); run_loop();";
    let found = findings(&with_library(it, code).run().clean(), "suspended");
    assert!(found[0]["function"] == "slow_query" && (0.6..=1.0).contains(&found[0]["share"].as_f64().unwrap()));
}

in_every_loop!(
    it_says_what_the_idle_loop_waited_for,
    it_names_what_blocks_the_loop,
    a_followed_request_is_explained_by_its_waits,
);

#[test]
fn the_users_own_await_is_not_named_for_its_callers() {
    let code = "function await($ms) { $GLOBALS['timers']->insert([hrtime(true) + $ms * 1e6, $ms, Fiber::getCurrent()]); Fiber::suspend(); }
        function slow_query() { await(400); }
        function quick_cache() { await(20); }
        spawn('slow_query'); spawn('quick_cache'); run_loop();";
    let php = Loop::Fibers.php(code);
    let found = findings(&php.mode(Mode::Sample).run().clean(), "suspended");
    assert_eq!(json!([found[0]["function"], found[0]["line"]]), json!(["slow_query", 2]));
}
