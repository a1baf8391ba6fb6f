use prof_profile::{Metric, Mode};

use crate::check::check;
use crate::support::*;

const CART: &str = "/app/phpunit > [test] CartTest::testTotal > load @/app/a.php:1 #2 > PDO::query > SELECT a FROM b";
const USER: &str = "/app/phpunit > [test] UserTest::testName > find @/app/a.php:5 #6 > PDO::query > SELECT c FROM d";

/// Two tests whose statements had no sample.
fn sampled_tests() -> Sketch {
    let sketch = Sketch::new(Mode::Sample).computing(&[("/app/phpunit > [test] UserTest::testName", 100)]);
    let sketch =
        sketch.with(Metric::Waits, &[(CART, 30), (USER, 5)]).with(Metric::Waited, &[(CART, 15 * MS), (USER, MS)]);
    sketch.and(|summary| summary.queries = Some(35))
}

#[test]
fn hooks_are_ranked_with_and_without_the_hooks_inside_them() {
    let place = Place::of(Sketch::new(Mode::Sample).computing(&[
        ("/app/index.php", 50),
        ("/app/index.php > [hook] init > a @/app/a.php:1", 10),
        ("/app/index.php > [hook] init > a @/app/a.php:1 > [event] saved > md5", 30),
    ]));
    let rows = &place.json("top --by hook .")["rows"];
    let row = |at: usize| (rows[at]["name"].as_str(), rows[at]["self"].as_u64(), rows[at]["total"].as_u64());
    assert_eq!(row(0), (Some("saved"), Some(30 * MS), Some(30 * MS)));
    assert_eq!(row(1), (Some("init"), Some(10 * MS), Some(40 * MS)));
    assert!(rows[2].is_null());
    assert_has(&place.attempt("top --by test .").1, "no stack is within a test");
}

#[test]
fn statements_are_counted_and_explained_without_a_trace() {
    let place = Place::of(sampled_tests());
    let top = place.json("top .");
    let row = top["rows"].as_array().unwrap().iter().find(|row| row["name"] == "SELECT a FROM b").unwrap();
    assert_eq!(row["calls"], 30);
    assert_has(&place.attempt("explain .").1, "`SELECT a FROM b` 30 times");
    assert_has(&place.attempt("explain .").1, "15.0 ms");
}

#[test]
fn budgets_on_statements_need_no_trace_and_name_the_test() {
    let place = Place::of(sampled_tests());
    for (budget, code, part) in [
        ("function = 'SELECT *'; max = 34", 1, "most in the test CartTest::testTotal, with 30"),
        ("function = 'PDO::query'; max = 35", 0, "at most 35 calls"),
        ("function = 'SELECT *'; max = 30; per = 'test'", 0, "at most 30 calls"),
        ("function = 'SELECT *'; max = 29; per = 'test'", 1, "CartTest::testTotal"),
        ("metric = 'wall'; max = '50ms'; per = 'test'", 1, "UserTest::testName"),
        ("function = 'SELECT a*'; metric = 'wall'; max = '500us'", 1, "15.0 ms"),
        ("function = 'DELETE *'; max = 0; optional = true", 0, "ok"),
        ("function = 'md5'; max = 0; optional = true", 2, "PROF_MODE=trace"),
        ("function = 'PDO::*'; max = 99", 2, "PROF_MODE=trace"),
        ("max = 1; per = 'day'", 2, "`per` must be test or job"),
        ("metric = 'wall'; max = '1s'; per = 'job'", 2, "no stack is within a job"),
    ] {
        check(&place, budget, ".", code, part);
    }
    let older = Place::of(sampled_tests().and(|summary| summary.queries = None));
    check(&older, "function = 'SELECT *'; max = 99", ".", 2, "PROF_MODE=trace");
}
