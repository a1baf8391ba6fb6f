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

/// Each change's name, endpoint, and amounts in whole milliseconds.
fn changes(diff: &Value) -> Value {
    let ms = |amount: &Value| (amount.as_f64().unwrap() / 1e6).round() as u64;
    let change = |it: &Value| json!([it["name"], it["endpoint"], ms(&it["before"]), ms(&it["after"])]);
    diff["changes"].as_array().unwrap().iter().map(change).collect()
}

/// `count` requests that take a millisecond more or less in each stack by turns. A frame `name:line` is a function of
/// the user's, which is at the line after its declaration.
fn requests(count: u64, url: &str, stacks: &[(&str, u64)]) -> Vec<Sketch> {
    let frame = |frame: &str| match frame.split_once(':') {
        Some((name, line)) => format!("{name} @/app/a.php:{line} #{}", line.parse::<u32>().unwrap() + 1),
        None => frame.to_owned(),
    };
    let request = |n: u64| {
        let add = |sketch: Sketch, ((stack, ms), at): (&(&str, u64), u64)| {
            let stack = format!("/app/index.php #1 > {}", Vec::from_iter(stack.split(" > ").map(frame)).join(" > "));
            sketch.timed(&[(&stack, ms + (n + at) % 3 - 1)])
        };
        stacks.iter().zip(0..).fold(Sketch::new(Mode::Sample), add).url(url)
    };
    (0..count).map(request).collect()
}

fn save(requests: Vec<Sketch>, place: &Place, side: &str) {
    requests.into_iter().for_each(|sketch| _ = sketch.save(place.join(side)));
}

fn compared(before: &[(&str, u64)], after: &[(&str, u64)]) -> Place {
    let place = Place::new();
    save(requests(6, "/", before), &place, "before");
    save(requests(6, "/", after), &place, "after");
    place
}

#[test]
fn a_real_change_stands_out_from_noise() {
    let before = [("slower:10", 100), ("jitter:20", 400), ("removed:30", 90)];
    let place = compared(&before, &[("slower:10", 300), ("jitter:20", 410)]);
    let text = place.prof("diff before after -o out.svg");
    assert!(text.starts_with("slower got slower in GET /: 100 ms → 300 ms per request (+200%)."), "{text}");
    assert_has(&text, "wall time per request: 590 ms → 710 ms (+120 ms, +20%)");
    assert_has(&text, "+200 ms +200% 100 ms 300 ms slower /app/a.php:11\n");
    assert_has(&text, "-90.0 ms gone");
    assert!(!text.contains("jitter"), "{text}");
    let blocks = blocks(&place);
    let redness =
        |name| i16::from(find(&blocks, name).fill[0]).saturating_sub(find(&blocks, name).fill[2].into()).signum();
    assert_eq!(["slower (100 ms → 300 ms", "jitter", "removed"].map(redness), [1, 0, -1]);
}

#[test]
fn one_run_a_side_claims_no_change_in_time() {
    let side = |ms| Sketch::new(Mode::Sample).timed(&[("work", ms)]);
    let place = of(side(100), side(300));
    let text = place.prof("diff before after");
    assert_has(&text, "Too few runs to tell a change in time from chance.");
    assert_has(&text, "~ +200 ms +200% 100 ms 300 ms work");
    let diff = place.json("diff before after");
    assert_eq!(
        json!([changes(&diff), diff["total"]["within_noise"], own(&diff, "work")["within_noise"]]),
        json!([[], true, true])
    );
}

#[test]
fn noise_is_how_much_the_requests_vary() {
    let place = Place::new();
    for (side, times) in [("before", &[100; 3][..]), ("steady", &[150; 6]), ("erratic", &[20, 20, 20, 20, 20, 800])] {
        times.iter().for_each(|&ms| _ = Sketch::new(Mode::Sample).timed(&[("work", ms)]).save(place.join(side)));
    }
    for (side, is_noise) in [("steady", false), ("erratic", true)] {
        let work = own(&place.json(&format!("diff before {side}")), "work");
        assert_eq!(json!([work["before"], work["after"], work["within_noise"]]), json!([100e6, 150e6, is_noise]));
    }
}

#[test]
fn being_short_of_cpu_is_no_change() {
    let place = Place::new();
    for (side, wall) in [("before", 100), ("after", 200)] {
        for _ in 0..5 {
            let costs = |ms| [("work @/app/a.php:1", ms * MS), ("file_exists", ms * MS / 4)];
            let sketch = Sketch::new(Mode::Sample).with(Metric::Wall, &costs(wall)).with(Metric::Cpu, &costs(100));
            let sketch = sketch.with(Metric::Wall, &[("usleep", 50 * MS)]);
            sketch
                .and(|it| (it.duration_ns, it.cpu_ns) = (wall * MS * 5 / 4 + 50 * MS, 125 * MS))
                .save(place.join(side));
        }
    }
    let text = place.prof("diff before after");
    assert_has(&text, "No change stands out from the noise.");
    assert_has(&text, "PHP was shorter of CPU after than before.");
}

#[test]
fn the_function_that_caused_a_change_is_named() {
    let shared = [("page:1 > a:10 > helper:30", 100), ("page:1 > b:20 > helper:30", 100), ("other:40", 200)];
    let with = |a, b| [(shared[0].0, a), (shared[1].0, b), shared[2]];
    for (after, expected) in
        [(with(160, 100), json!([["a", "GET /", 100, 160]])), (with(160, 160), json!([["helper", "GET /", 200, 320]]))]
    {
        assert_eq!(changes(&compared(&shared, &after).json("diff before after")), expected);
    }

    let place =
        compared(&[("dedupe:10 > in_array", 200), ("dedupe:10", 10), shared[2]], &[("dedupe:10", 12), shared[2]]);
    let diff = place.json("diff before after");
    assert_eq!(changes(&diff), json!([["dedupe", "GET /", 210, 12]]));
    assert_eq!(json!([diff["changes"][0]["through"], diff["changes"][0]["file"]]), json!(["in_array", "/app/a.php"]));
    let focused = place.json("diff before after --focus in_array");
    assert_eq!(changes(&focused), json!([["in_array", "GET /", 200, 0]]));
    place.refuses("diff before after --focus nonesuch", "no function in the profile matches");
}

#[test]
fn like_endpoints_are_compared_and_a_changed_mix_is_told() {
    let place = Place::new();
    for (side, checkouts, ms) in [("before", 6, 400), ("after", 36, 200)] {
        save(requests(checkouts, "/checkout", &[("pay:10", ms)]), &place, side);
        roll_up(requests(60, "/", &[("home:20", 10)]), place.join(side));
    }
    save(requests(1, "/new", &[("fresh:30", 900)]), &place, "after");
    let diff = place.json("diff before after");
    assert_eq!(changes(&diff), json!([["pay", "GET /checkout", 400, 200]]));
    assert!(diff["total"]["after"].as_f64() < diff["total"]["before"].as_f64(), "{diff}");
    let text = place.prof("diff before after");
    assert_has(&text, "-200 ms -50% 400 ms 200 ms 6 → 36 GET /checkout");
    assert_has(&text, "The mix of endpoints has changed: GET /");
    assert_has(&text, "Not compared, as they ran only after: GET /new.");
}

#[test]
fn a_function_that_all_endpoints_share_is_named_once() {
    let place = Place::new();
    for (side, ms) in [("before", 20), ("after", 60)] {
        let of = |name| requests(6, &format!("/{name}"), &[("boot:1", ms), (&format!("{name}:9"), 50)]);
        roll_up(["a", "b", "c", "d", "e"].into_iter().flat_map(of), place.join(side));
    }
    assert_eq!(changes(&place.json("diff before after")), json!([["boot", null, 20, 60]]));
}

#[test]
fn one_directory_is_split_at_a_moment() {
    let place = Place::new();
    let ago = |minutes: u64, ms| {
        let sketches = requests(6, "/", &[("work:1", ms), ("other:9", 50)]).into_iter();
        sketches.map(move |sketch| sketch.and(|summary| summary.started_ns -= minutes * 60_000 * MS))
    };
    roll_up(ago(200, 900), &place);
    roll_up(ago(30, 50), &place);
    // Its group has requests from both sides.
    roll_up(ago(11, 50).chain(ago(8, 100)), &place);
    ago(5, 100).for_each(|sketch| _ = sketch.save(&place));
    let diff = place.json("diff --at 10m --since 1h");
    assert_eq!(json!([changes(&diff), diff["requests"]]), json!([[["work", "GET /", 50, 100]], [6, 6]]));
    place.refuses("diff --at 1s", "no profile matches --since");
    place.refuses("diff .", "name two sides");
}

#[test]
fn the_slowest_requests_are_set_against_the_usual_ones() {
    for is_rolled_up in [false, true] {
        let place = Place::new();
        let mut all = requests(114, "/", &[("render:1", 20)]);
        for (n, slow) in requests(6, "/", &[("render:1", 20), ("rates:9 > curl_exec", 300)]).into_iter().enumerate() {
            all.insert(n * 19, slow);
        }
        // The slowest of all are no slower than is usual for their endpoint.
        all.extend(requests(21, "/export", &[("export:20", 900)]));
        match is_rolled_up {
            true => drop(roll_up(all, &place)),
            false => save(all, &place, ""),
        }
        assert_eq!(changes(&place.json("diff --tail")), json!([["rates", "GET /", 0, 300]]));
        assert_has(&place.prof("diff --tail"), "rates takes 300 ms in the slow requests of GET /, and usually 0 ns.");
    }
}

/// Requests of 300 functions, whose samples fall at random, on a machine whose speed varies by a third between them.
#[test]
fn many_functions_do_not_add_up_to_false_claims() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut side = |place: &Place, name: &str, doubled: u32| {
        let request = |_| {
            let samples = (0..random.u32(40..54)).map(|_| random.u32(0..300) * random.u32(0..300) / 300);
            let sample = |sketch: Sketch, id| {
                sketch.timed(&[(&format!("f{id} @/app/a.php:{id}"), 1 + u64::from(id == doubled))])
            };
            Vec::from_iter(samples).into_iter().fold(Sketch::new(Mode::Sample), sample)
        };
        let requests = Vec::from_iter((0..if doubled == 300 { 20 } else { 400 }).map(request));
        requests.into_iter().for_each(|sketch| _ = sketch.save(place.join(name)));
    };
    let claims = (0..20).filter(|_| {
        let place = Place::new();
        ["before", "after"].into_iter().for_each(|name| side(&place, name, 300));
        changes(&place.json("diff before after")) != json!([])
    });
    assert!(claims.count() <= 1);
    let place = Place::new();
    side(&place, "before", 301);
    side(&place, "after", 0);
    assert_eq!(place.json("diff before after")["changes"][0]["name"], "f0");
}

#[test]
fn counts_have_no_noise() {
    let side = |calls| Sketch::new(Mode::Trace).with(Metric::Calls, &[("PDO::query", calls)]);
    let place = of(side(1000), side(1001));
    assert_eq!(own(&place.json("diff before after --metric calls"), "PDO::query")["within_noise"], false);
    assert_has(&place.prof("diff before after --metric calls"), "PDO::query has more calls");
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
