//! Past a limit of the extension's, a figure is right, marked as a bound, or refused.

use prof_profile::{Label, Metric, Mode};

use crate::check::check;
use crate::support::*;

const QUERY: &str = "/app/index.php > PDO::query";

fn lost_statements(lost: u64) -> Sketch {
    let calls = [
        ("/app/index.php", 1),
        (QUERY, lost + 1),
        (&format!("{QUERY} > SELECT * FROM users"), 1),
        (&format!("{QUERY} > [truncated]"), lost),
    ];
    Sketch::new(Mode::Trace).with(Metric::Calls, &calls).timed(&[(calls[2].0, 10), (calls[3].0, 90)])
}

/// `inner` called `leaf`, which called `md5`, but a trace keeps such deep calls only by function.
fn folded() -> Sketch {
    const GAP: &str = "/app/index.php > outer @/app/a.php:1 > [truncated]";
    let stacks =
        ["inner @/app/b.php:1", "leaf @/app/b.php:2", "md5", "PDO::query"].map(|name| format!("{GAP} > {name}"));
    let [inner, leaf, md5, query] = stacks.each_ref().map(String::as_str);
    Sketch::new(Mode::Trace).with(Metric::Calls, &[(inner, 3000), (leaf, 1), (md5, 500), (query, 50)]).timed(&[
        (inner, 5),
        (leaf, 15),
        (md5, 70),
        ("/app/index.php", 10),
    ])
}

#[test]
fn lost_names_keep_a_budget_from_passing_only_if_they_could_break_it() {
    let place = Place::of(lost_statements(500));
    for (budget, code, part) in [
        ("function = 'SELECT * FROM users*'; max = 20", 2, "1 to 501 calls, and the limit is 20"),
        ("function = 'SELECT * FROM posts'; max = 20; optional = true", 2, "0 to 500 calls"),
        ("function = 'SELECT * FROM users*'; max = 501", 0, "at most 501 calls"),
        ("function = 'SELECT * FROM users*'; max = 0", 1, "over the limit"),
        ("function = 'PDO::query'; max = 500", 1, "501 calls, 1 over"),
        ("function = 'SELECT*'; metric = 'wall'; max = '50ms'", 2, "10.0 ms to 100 ms"),
    ] {
        check(&place, budget, ".", code, part);
    }
    assert_has(&place.prof("top --focus PDO::query"), "90.0% of the wall time (500 calls) is in later ones");
    assert_eq!(place.costs("--by file")["/app/index.php"], [100 * MS; 2]);
}

#[test]
fn a_baseline_with_lost_names_proves_no_increase() {
    let place = Place::new();
    lost_statements(500).save(place.join("lost"));
    let calls = [(&*format!("{QUERY} > SELECT * FROM users"), 100)];
    Sketch::new(Mode::Trace).with(Metric::Calls, &calls).save(place.join("whole"));
    let budget = "function = 'SELECT*'; max_increase = '10%'";
    check(&place, budget, "--baseline lost whole", 2, "100 calls, and the baseline has 1 to 501");
    check(&place, budget, "--baseline whole lost", 2, "1 to 501 calls, and the baseline has 100");
}

#[test]
fn a_total_that_may_lack_callees_is_a_bound() {
    let place = Place::of(folded());
    check(&place, "function = 'inner'; metric = 'wall'; max = '50ms'", ".", 2, "5.00 ms to 90.0 ms");
    check(&place, "function = 'outer'; metric = 'wall'; max = '90ms'", ".", 0, "at most 90.0 ms");
    check(&place, "function = 'inner'; max = 3000", ".", 0, "at most 3,000 calls");

    let text = place.prof("top");
    assert_has(&text, "5.00 ms 5.0% ≥5.00 ms");
    assert_has(&text, "0 ns 0.0% 90.0 ms 90.0% outer");
    assert_has(&text, "md5 from [truncated]");
    assert_has(&place.prof("top --function leaf"), "total ≥15.0 ms");
    assert_has(&place.prof("top --focus inner"), "90.0% of the wall time is in stacks that lack callers");
    let json = place.json("top");
    assert_eq!(json["rows"][1]["total_at_most"], 90 * MS);
    assert_eq!(json["repeats"], serde_json::json!([]));
    assert_eq!(place.costs("--by file")["[truncated]"][0], 70 * MS);
}

#[test]
fn a_pattern_that_reaches_past_a_cut_is_not_judged() {
    let statement = format!("{QUERY} > SELECT {} ...", "a, ".repeat(340));
    let place = Place::of(Sketch::new(Mode::Trace).with(Metric::Calls, &[(&statement, 30)]).timed(&[(&statement, 5)]));
    check(&place, "function = 'SELECT * FROM users*'; max = 20; optional = true", ".", 2, "0 to 30 calls");
    check(&place, "function = 'SELECT a*'; max = 20", ".", 1, "30 calls");
    check(&place, "function = 'UPDATE *'; max = 20; optional = true", ".", 0, "at most 0");
    assert_has(&place.prof("top"), "1 long name is cut");
}

#[test]
fn a_budget_does_not_skip_a_request_whose_url_or_labels_are_cut() {
    let label = |key: u8| Label { key: vec![b'k', key], value: vec![] };
    let sketch = lost_statements(1).url(&"/a".repeat(512)).and(|it| it.labels = (33..97).map(label).collect());
    let place = Place::of(sketch);
    check(&place, "max = 1; url = '/export'; optional = true", ".", 2, "its URL is cut");
    check(&place, "max = 1; url = '/export*'; optional = true", ".", 0, "applies to no profile");
    check(&place, "max = 1; label = 'job'; optional = true", ".", 2, "labels are cut or too many");
}

#[test]
fn a_limit_below_the_longer_period_of_deep_stacks_is_not_judged() {
    let place = Place::of(shop().and(|summary| summary.ticks = 25));
    check(&place, "function = 'md5'; metric = 'wall'; max = '5ms'", ".", 2, "less than one sample, which is 20.0 ms");
}
