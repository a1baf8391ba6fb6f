use prof_profile::{FailedAllocation, Metric, Mode, NamedFrame, Outcome, Snapshot};
use serde_json::json;

use crate::support::*;

#[test]
fn recursion_counts_once_in_a_total() {
    let place = Place::of(shop());
    let costs = place.costs("");
    assert_eq!(costs["Twig\\render"], [350 * MS, 420 * MS]);
    assert_eq!(costs["App\\Cart::total"], [100 * MS, 550 * MS]);
    assert_eq!(costs["md5"], [120 * MS, 120 * MS]);
    let text = place.prof("top");
    assert_has(&text, "1.00 s wall, 500 ms CPU, 20.0% waiting, 28.5% short of CPU");
    assert_has(&text, "100 ms 10.0% 550 ms 55.0% App\\Cart::total /app/Cart.php:10");
    assert_has(&text, "md5 58.3% from /app/index.php:4");
    assert_eq!(place.json("top --sort total -n 1")["rows"][0]["name"], "/app/index.php");
    assert_eq!(place.json("top --metric CPU")["total"], 500 * MS);
    place.refuses("top --metric calls", "PROF_MODE=trace");
}

#[test]
fn a_line_a_file_and_a_package_pay_for_the_builtins_they_call() {
    let place = Place::of(shop());
    assert_has(&place.prof("top --by line"), "400 ms 40.0% 400 ms 40.0% /app/Cart.php:12 App\\Cart::total");
    assert_eq!(place.costs("--by file")["/app/Cart.php"], [550 * MS; 2]);
    let packages = place.costs("--by package");
    assert_eq!([packages["twig/twig"], packages["application"]], [[420 * MS; 2], [580 * MS, 1000 * MS]]);
    assert_eq!(place.json("top --by stack")["rows"][0]["stack"][1]["line"], 12);
    place.refuses("top --by opcode", "PROF_MODE=opcode");
}

#[test]
fn a_statement_is_traced_to_the_application_that_asked_for_it() {
    let stack = "show @/app/a.php:1 #2 > send @/app/vendor/db/db/Db.php:1 #9 > PDO::query > SELECT ?";
    assert_has(&Place::of(Sketch::new(Mode::Sample).timed(&[(stack, 5)])).prof("top"), "SELECT ? from /app/a.php:2");
}

#[test]
fn a_function_has_callers_and_callees() {
    let place = Place::of(shop());
    let text = place.prof("top --function MD5");
    assert_has(&text, "50.0 ms 41.7% App\\Cart::total /app/Cart.php:13");
    assert_has(&text, "70.0 ms 58.3% Twig\\render");
    for typed in ["total", "'Cart::total'", r"'\App\Cart->total()'", "'*/Cart.php'"] {
        let callee = &place.json(&format!("top --function {typed}"))["rows"][0]["callees"][0];
        assert_eq!(json!([callee["name"], callee["total"], callee["call_line"]]), json!(["PDO::query", 400 * MS, 12]));
    }
    place.refuses("top --function Basket::total", "Did you mean App\\Cart::total?");
}

#[test]
fn filters_move_cost_and_lose_none() {
    let place = Place::of(shop());
    assert_eq!(place.json("top --focus Cart::total")["total"], 550 * MS);
    assert_eq!(place.costs("--fold-vendor")["/app/index.php"], [420 * MS, 1000 * MS]);
    assert_eq!(place.costs("--fold-builtins")["Twig\\render"], [420 * MS; 2]);
    assert_eq!(place.costs("--hide 'App*'")["/app/index.php"][0], 100 * MS);
    assert_has(&place.prof("export --format folded --fold-recursion"), "/app/index.php;Twig\\render 350000000\n");

    let place = Place::of(tangle(1));
    let (whole, plain) = (place.json("top")["total"].clone(), place.costs(""));
    for filter in ["--fold-recursion", "--fold-builtins", "--hide '*C3*' --fold-recursion", "--hide '*'"] {
        assert_eq!(place.costs(filter).values().map(|cost| cost[0]).sum::<u64>(), whole, "{filter}");
    }
    assert_eq!(place.json("top --focus C2::run")["total"], plain["App\\C2::run"][1]);
    assert!(place.costs("--fold-recursion").iter().all(|(name, cost)| cost[0] == plain[name][0]));
}

fn listing(posts: u64) -> Sketch {
    const LIST: &str = "/app/index.php > posts @/app/a.php:3";
    const FIND: &str = "/app/index.php > posts @/app/a.php:3 > array_map > author @/app/a.php:9";
    let statement = format!("{FIND} > PDO::query > SELECT * FROM users WHERE id = ?");
    let calls = [
        ("/app/index.php", 1),
        ("/app/index.php > Redis::get", 9),
        (LIST, 1),
        (&format!("{LIST} > strlen"), 5000),
        (&format!("{LIST} > array_map"), 1),
        (FIND, posts),
        (&format!("{FIND} > PDO::query"), posts),
        (&statement, posts),
    ];
    Sketch::new(Mode::Trace).with(Metric::Calls, &calls).timed(&[(&statement, 2 * posts)])
}

#[test]
fn a_statement_in_a_loop_is_pointed_out_once() {
    let place = Place::of(listing(50));
    let text = place.prof("top");
    assert_has(&text, "50 2.00 ms PDO::query");
    assert_has(&text, "50 × SELECT * FROM users WHERE id = ? 100 ms\n the loop is in posts /app/a.php:3");
    assert_eq!(place.json("top")["repeats"].as_array().unwrap().len(), 1);
    place.refuses("top --by line", "no lines");
}

#[test]
fn repeats_are_counted_per_request() {
    let place = Place::new();
    (0..12).for_each(|_| _ = listing(1).save(&place));
    assert_eq!(place.json("top .")["repeats"], json!([]));

    let place = Place::of(listing(30));
    (0..9).for_each(|_| _ = Sketch::new(Mode::Trace).with(Metric::Calls, &[("/app/index.php", 1)]).save(&place));
    assert_eq!(place.json("top .")["repeats"][0]["calls_per_request"], 30);
}

#[test]
fn death_at_memory_limit_leads_with_the_holder() {
    let sketch = Sketch::new(Mode::Alloc)
        .with(Metric::Alloc, &[("/app/index.php #2 > churn @/app/a.php:1 #2", 5 << 30)])
        .with(Metric::Live, &[("/app/index.php #3 > hoard @/app/a.php:7 #8 > str_repeat", 120 << 20)])
        .and(|summary| (summary.outcome, summary.memory_limit) = (Outcome::MemoryLimit as i32, 128 << 20));
    let text = Place::of(sketch).prof("top");
    assert!(text.starts_with("The script died at memory_limit (128 MiB)."), "{text}");
    assert_has(&text, "120 MiB 100.0% str_repeat\n hoard /app/a.php:8\n /app/index.php:3\n");
}

#[test]
fn one_large_allocation_leads_and_a_small_holder_is_not_blamed() {
    let frame = |function: &str, file: &str, line| NamedFrame { function: function.into(), file: file.into(), line };
    let stack = vec![frame("str_repeat", "", 0), frame("import", "/app/a.php", 3)];
    let sketch = Sketch::new(Mode::Alloc)
        .with(Metric::Live, &[("/app/index.php #3 > settings @/app/a.php:2 #2 > strval", 161 << 10)])
        .and(|summary| (summary.outcome, summary.memory_limit) = (Outcome::MemoryLimit as i32, 128 << 20))
        .and(|summary| summary.failed_allocation = Some(FailedAllocation { bytes: 200 << 20, stack }));
    let text = Place::of(sketch).prof("top");
    let lead = text.split("\n\n").next().unwrap();
    assert_has(lead, "(128 MiB). /app/a.php:3 asked for 200 MiB at once:\n str_repeat\n");
    assert!(!lead.contains("strval"), "{text}");
}

#[test]
fn growth_ranks_a_leak_and_not_a_cache_that_filled_early() {
    const LEAK: &str = "/app/index.php #1 > leak @/app/a.php:1 #2";
    const CACHE: &str = "/app/index.php #1 > cache @/app/a.php:5 #6";
    let mut sketch = Sketch::new(Mode::Alloc).with(Metric::Live, &[(LEAK, 20_000), (CACHE, 50 << 20)]);
    let nodes = vec![sketch.node(LEAK).0, sketch.node(CACHE).0];
    sketch.recorder.timeline.live = Vec::from_iter((0..=20).map(|second: u64| Snapshot {
        time_ns: second * 1000 * MS,
        nodes: nodes.clone(),
        bytes: vec![second * 1000, (second.min(2) * 25) << 20],
    }));
    let place = Place::new();
    let _running = sketch.and(|summary| summary.finished = false).start(&place);
    let growth = place.json("top --growth");
    let [row] = &growth["rows"].as_array().unwrap()[..] else { panic!("{growth}") };
    assert_eq!(json!([row["stack"][1]["name"], row["bytes_per_minute"]]), json!(["leak", 60_000]));
    assert_has(&place.prof("top --growth"), "still running");
    Place::of(shop()).refuses("top --growth", "PROF_MODE=alloc");
}

#[test]
fn what_distorts_a_profile_is_said() {
    let place = Place::of(shop().and(|summary| {
        summary.warn("Xdebug is active.");
        summary.finished = false;
    }));
    for command in ["top", "flamegraph", "export --format folded", "annotate", "diff . ."] {
        let (_, said) = place.attempt(command);
        assert_has(&said, "Xdebug is active.");
        assert_has(&said, "unfinished");
    }
}

#[test]
fn a_run_without_samples_says_so() {
    let place = Place::of(Sketch::new(Mode::Sample).and(|summary| summary.duration_ns = 80_000));
    assert_has(&place.prof("top"), "the run took 80.0 µs, too short for a sample");
    assert_has(&place.prof("top --json"), "too short for a sample");
    for command in ["flamegraph", "export --format pprof", "annotate", "diff . ."] {
        place.refuses(command, "too short for a sample");
    }
}
