use std::fs;

use prof_profile::{Label, Mode, Outcome};
use serde_json::{Value, json};

use crate::support::*;

fn request(url: &str, ms: u64) -> Sketch {
    let sketch = Sketch::new(Mode::Sample).timed(&[("/app/index.php #1", ms)]).url(url);
    sketch.and(|summary| (summary.status, summary.queries) = (Some(200), Some(ms % 2 * 3)))
}

fn column(top: &Value, member: &str) -> Value {
    top["rows"].as_array().unwrap().iter().map(|row| row[member].clone()).collect()
}

#[test]
fn endpoints_have_the_same_figures_whole_rolled_up_or_both() {
    for kept_whole_from in [0, 150, 1000] {
        let place = Place::new();
        let orders = (1..=200).map(|ms| request(&format!("/orders/{ms}"), ms));
        let failed = [
            request("/cart", 7).and(|summary| (summary.status, summary.peak_memory) = (Some(503), 9 << 20)),
            request("/cart", 7).and(|summary| summary.set_outcome(Outcome::MemoryLimit)),
            request("/cart", 7).and(|summary| summary.status = Some(404)),
        ];
        let (slow, fast): (Vec<_>, Vec<_>) =
            orders.chain(failed).partition(|sketch| sketch.summary.duration_ns >= kept_whole_from * MS);
        slow.into_iter().for_each(|sketch| _ = sketch.save(&place));
        if !fast.is_empty() {
            roll_up(fast, &place);
        }

        let top = place.json("top --by endpoint");
        assert_eq!(column(&top, "name"), json!(["GET /orders/{id}", "GET /cart"]));
        assert_eq!(column(&top, "requests"), json!([200, 3]));
        assert_eq!(column(&top, "total"), json!([20_100 * MS, 21 * MS]));
        assert_eq!(column(&top, "cpu"), json!([20_100 * MS / 2, 21 * MS / 2]));
        assert_eq!(column(&top, "errors"), json!([0, 2]));
        assert_eq!(column(&top, "queries"), json!([1.5, 3.0]));
        assert_eq!(column(&top, "peak_memory"), json!([2 << 20, 9 << 20]));
        for (member, ms) in [("p50", 100), ("p95", 190), ("p99", 198)] {
            let found = top["rows"][0][member].as_u64().unwrap();
            assert!(found.abs_diff(ms * MS) * 250 <= ms * MS, "{member} is {found}");
        }
        assert_eq!(column(&place.json("top --by endpoint --endpoint /cart"), "requests"), json!([3]));
        assert_has(&place.prof("top --by ENDPOINT"), "2 3.0 9.00 MiB GET /cart\n");
    }
}

#[test]
fn requests_are_grouped_by_a_label() {
    let place = Place::new();
    let of = |tenant: &str, ms| {
        let label = Label { key: "tenant".into(), value: tenant.into() };
        request("/", ms).and(|summary| summary.labels.push(label))
    };
    roll_up([of("a\x1b[2J", 1), of("a\x1b[2J", 2), of("b", 10), request("/", 5)], &place);
    of("b", 100).save(&place);
    let top = place.json("top --by label:tenant");
    assert_eq!(column(&top, "name"), json!(["b", "(none)", "a\\x1b[2J"]));
    assert_eq!(column(&top, "total"), json!([110 * MS, 5 * MS, 3 * MS]));
    place.refuses("top --by label:user", "no request has the label user");
    place.refuses("top --by endpoint --focus x", "ranks whole requests");
    place.refuses("top --by endpoint --url /blog", "no profile matches --url /blog");
    place.refuses("top --by route", "endpoint, label:KEY");
}

#[test]
fn a_copied_file_counts_once() {
    let place = Place::new();
    fs::copy(request("/", 1).save(&place), place.join("copy.prof")).unwrap();
    assert_eq!(place.json("top --by endpoint")["requests"], 1);
}

#[test]
fn a_scanner_folds_into_one_row_and_crowds_no_endpoint_out() {
    let place = Place::new();
    for file in 0..3 {
        let probe = |n| request("/", 1).and(|summary| summary.endpoint = format!("GET /probe-{file}-{n}"));
        roll_up((0..400).map(probe), &place);
    }
    request("/shop", 50).save(&place);
    let top = place.json("top --by endpoint");
    let rows = top["rows"].as_array().unwrap();
    assert_eq!(json!([rows.len(), top["requests"]]), json!([501, 1201]));
    assert_eq!(
        json!([rows[0]["name"], rows[0]["requests"], rows[1]["name"]]),
        json!(["(other endpoints)", 701, "GET /shop"])
    );
}
