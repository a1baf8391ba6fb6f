use std::fs::{self, File};

use prof_profile::{Label, Mode};
use serde_json::Value;

use crate::support::*;

fn request(url: &str, ms: u64, minutes_ago: u64) -> Sketch {
    let sketch = Sketch::new(Mode::Sample).timed(&[("/app/index.php #1", ms)]).url(url);
    sketch.and(|summary| summary.started_ns -= minutes_ago * 60_000 * MS)
}

#[test]
fn criteria_select_and_what_they_select_is_merged() {
    let place = Place::new();
    request("/shop?page=2", 1, 90).save(&place);
    let route = Label { key: "route".into(), value: "cart.show".into() };
    request("/cart", 10, 30).and(|summary| (summary.labels, summary.status) = (vec![route], Some(503))).save(&place);
    request("/shop", 100, 20).save(&place);
    request("/", 1000, 1).save(&place);
    for (options, ms) in [
        ("", 1000),
        (".", 1111),
        (". ./", 1111),
        ("--since 1h", 1110),
        ("--until 25m", 11),
        ("--since 1h --until 10m", 110),
        ("--endpoint 'GET /shop'", 101),
        ("--endpoint /", 1000),
        ("--endpoint '/C*'", 10),
        ("--url /shop", 101),
        ("--url /", 1000),
        ("--url https://example.com", 1000),
        ("--url https://example.com/shop?page=2", 1),
        ("--label route", 10),
        ("--label 'route=cart.*'", 10),
        ("--slowest 2", 1100),
        ("--url shop --slowest 1", 100),
    ] {
        assert_eq!(place.json(&format!("top {options}"))["total"], ms * MS, "{options}");
    }
    assert_has(&place.attempt("top").1, "using the newest run");
    assert_has(&place.prof("list"), "sample 10.0 ms 5.00 ms 2.00 MiB 503 GET /cart route=cart.show\n");
    assert_eq!(place.json("list -n 2")[0]["request"], "GET /shop");
    place.refuses("top --url /blog", "no profile matches --url /blog");
    place.refuses("top --since soon", "expected a duration");
}

#[test]
fn criteria_select_within_roll_ups() {
    let place = Place::new();
    roll_up([request("/orders/1", 1, 61), request("/orders/2", 2, 61), request("/caf%C3%A9", 10, 59)], &place);
    roll_up([request("/orders/3", 100, 5)], &place);
    request("/orders/4", 1000, 3).save(&place);
    for (options, ms, requests) in [
        (".", 1113, 5),
        ("--endpoint '/orders/{id}'", 1103, 4),
        ("--since 1h", 1110, 3),
        ("--until 1h", 3, 2),
        ("--url café", 10, 1),
        ("--url '/orders/*' --until 4m", 103, 3),
        ("--slowest 3", 1000, 1),
    ] {
        assert_eq!(place.json(&format!("top {options}"))["total"], ms * MS, "{options}");
        let listed = place.json(&format!("list {options}"));
        let counts = listed.as_array().unwrap().iter().map(|row| row["requests"].as_u64().unwrap());
        assert_eq!(counts.sum::<u64>(), requests, "{options}");
    }
    let endpoints = place.json("list").as_array().unwrap().iter().map(|row| row["endpoint"].clone()).collect::<Value>();
    assert_eq!(endpoints, serde_json::json!([null, "GET /orders/{id}", "GET /orders/{id}"]));
    assert_has(&place.prof("list"), "roll-up of 3 several endpoints");
}

#[test]
fn the_newest_run_is_all_its_processes() {
    let place = Place::new();
    for (ms, minutes_ago, run) in [(1, 9, "old"), (10, 5, "new"), (100, 4, "new")] {
        request("", ms, minutes_ago).and(|summary| summary.run = run.into()).save(&place);
    }
    assert_eq!(place.json("top")["total"], 110 * MS);
}

#[test]
fn a_profile_is_a_file_an_id_or_stdin() {
    let place = Place::new();
    let path = request("/", 7, 5).save(&place);
    request("/", 100, 1).save(&place);
    let id = path.file_stem().unwrap().to_str().unwrap();
    for name in [path.to_str().unwrap(), id, &id[id.len() - 8..]] {
        assert_eq!(place.json(&format!("top {name}"))["total"], 7 * MS);
    }
    let piped = place.prof_command("top - --json").stdin(File::open(&path).unwrap()).output().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&piped.stdout).unwrap()["total"], 7 * MS);
    place.refuses("top nonesuch", "neither a file nor the id");
    place.refuses(&format!("flamegraph -o {}", path.display()), "is a profile, and would be lost");
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let place = Place::new();
    place.refuses("top", "found no profile");
    let good = fs::read(shop().save(&place)).unwrap();
    let mut damaged = good.clone();
    damaged[good.len() - 5] ^= 1;
    for (content, fault) in [
        (&b""[..], "is empty"),
        (b"<?php echo 1;", "not a prof profile"),
        (&good[..40], "cut off"),
        (&damaged, "corrupt"),
    ] {
        fs::write(place.join("bad.prof"), content).unwrap();
        place.refuses("top bad.prof", fault);
        let (code, said) = place.attempt("top .");
        assert!(code == 0 && said.contains("skipping ./bad.prof") && said.contains(fault), "{said}");
    }
}

#[test]
fn an_empty_selection_names_the_option_to_blame() {
    let place = Place::of(shop().url("/shop"));
    shop().url("/cart").and(|summary| summary.mode = prof_profile::Mode::Trace as i32).save(&place);
    for (options, cause) in [
        ("--url /blog --in-mode trace", "None fits --url /blog: there is GET /cart, GET /shop."),
        ("--url /shop --in-mode alloc", "None fits --in-mode alloc: there is sample, trace."),
        (
            "--url /shop --in-mode trace",
            "--url /shop selects 1 and --in-mode trace selects 1, but no profile meets them all",
        ),
        ("--label job", "No profile has a label."),
        ("--until 2h", "The profiles started from"),
        ("--since 1h --until 2h", "--since must be earlier than --until"),
    ] {
        place.refuses(&format!("explain {options}"), cause);
    }
    Place::new().refuses("explain --url /shop", "found no profile in");
}
