use prof_profile::{Metric, Mode};
use serde_json::{Value, json};

use crate::flamegraph::{blocks, find};
use crate::support::*;

fn of(before: Sketch, after: Sketch) -> Place {
    let place = Place::new();
    before.save(place.join("before"));
    after.save(place.join("after"));
    place
}

fn own(diff: &Value, name: &str) -> Value {
    let row = diff["rows"].as_array().unwrap().iter().find(|row| row["name"] == name);
    row.unwrap_or_else(|| panic!("no {name} in {diff}"))["self"].clone()
}

#[test]
fn a_real_change_stands_out_from_noise() {
    let side = |stacks: &[(&str, u64)]| Sketch::new(Mode::Sample).timed(stacks);
    let place =
        of(side(&[("slower", 100), ("jitter", 400), ("removed", 90)]), side(&[("slower", 300), ("jitter", 420)]));
    let text = place.prof("diff before after -o out.svg");
    assert_has(&text, "wall time: 590 ms → 720 ms (+130 ms, +22%)");
    assert_has(&text, "+200 ms +200% 100 ms 300 ms +200 ms slower\n~ +20.0 ms +5.0% 400 ms 420 ms ~ +20.0 ms jitter");
    assert_has(&text, "-90.0 ms gone");
    let blocks = blocks(&place);
    let redness =
        |name| i16::from(find(&blocks, name).fill[0]).saturating_sub(find(&blocks, name).fill[2].into()).signum();
    assert_eq!(["slower (100 ms → 300 ms", "jitter", "removed"].map(redness), [1, 0, -1]);
}

#[test]
fn several_requests_are_compared_per_request() {
    let place = Place::new();
    for (side, times) in [("before", &[100, 100][..]), ("steady", &[150; 6]), ("erratic", &[20, 20, 20, 20, 20, 800])] {
        times.iter().for_each(|&ms| _ = Sketch::new(Mode::Sample).timed(&[("work", ms)]).save(place.join(side)));
    }
    for (side, is_noise) in [("steady", false), ("erratic", true)] {
        let work = own(&place.json(&format!("diff before {side}")), "work");
        assert_eq!(json!([work["before"], work["after"], work["within_noise"]]), json!([100e6, 150e6, is_noise]));
    }
}

#[test]
fn counts_have_no_noise() {
    let side = |calls| Sketch::new(Mode::Trace).with(Metric::Calls, &[("PDO::query", calls)]);
    let place = of(side(1000), side(1001));
    assert_eq!(own(&place.json("diff before after --metric calls"), "PDO::query")["within_noise"], false);
    place.refuses("diff before after --metric live", "before: this profile has");
}

#[test]
fn frames_match_across_checkouts_and_moved_lines() {
    let checkout = |root: &str, shift: u32, hash: char, extra: &[(&str, u64)]| {
        let at = |file: &str, line: u32| format!("@{root}/{file}:{}", line + shift);
        let closure = |line| format!("{{closure:A.php:{}}} {}", line + shift, at("A.php", line));
        let frames = [
            format!("A::run {}", at("A.php", 10)),
            closure(11),
            closure(12),
            format!("class@anonymous:A.php:{}::run {}", 20 + shift, at("A.php", 21)),
            format!("{root}/a/view.php"),
            format!("{root}/b/view.php"),
            format!("{root}/A.php({}) : eval()'d code", 30 + shift),
            format!("ComposerAutoloaderInit{}::load {}", hash.to_string().repeat(32), at("real.php", 1)),
            format!("moved @{root}/file{shift}.php:1"),
        ];
        let mut sketch = Sketch::new(Mode::Sample).timed(extra);
        for (frame, ms) in frames.iter().zip(1..) {
            sketch = sketch.timed(&[(&format!("{root}/index.php > {frame}"), ms)]);
        }
        sketch
    };
    let added = [("{closure:A.php:18} @/new/site/A.php:18", 50)];
    let diff = of(checkout("/old", 0, 'a', &[]), checkout("/new/site", 1, 'b', &added)).json("diff before after");
    let rows = diff["rows"].as_array().unwrap();
    let changed = rows.iter().filter(|row| row["total"]["before"] != row["total"]["after"]);
    assert_eq!(changed.map(|row| row["name"].clone()).collect::<Value>(), json!(["{closure:A.php:18}"]));
    assert_eq!(rows.len(), 11);
}
