use std::fs;

use prof_profile::{Metric, Mode, Outcome};

use crate::support::*;

fn traced(url: &str, queries: u64) -> Sketch {
    let calls = [("/app/index.php", 1), ("/app/index.php > App\\load @/app/a.php:1 > PDO::query", queries)];
    Sketch::new(Mode::Trace).url(url).with(Metric::Calls, &calls).timed(&[(calls[1].0, 100)])
}

#[track_caller]
pub fn check(place: &Place, budget: &str, options: &str, code: i32, part: &str) {
    fs::write(place.join("prof.toml"), format!("[[budget]]\n{}\n", budget.replace("; ", "\n"))).unwrap();
    let (found, said) = place.attempt(&format!("check --budget prof.toml {options}"));
    assert_eq!(found, code, "{budget}: {said}");
    assert_has(&said, part);
}

#[test]
fn each_request_is_judged_by_itself() {
    let place = Place::of(traced("/home", 15));
    traced("/shop", 20).save(&place);
    for (budget, code, part) in [
        ("function = 'PDO::query'; max = 20", 0, "ok PDO::query (prof.toml:1): at most 20 calls"),
        (
            "function = 'PDO::*'; max = 19",
            1,
            "BROKEN PDO::* (prof.toml:1): 20 calls, 1 over the limit of 19; 20 in PDO::query\n in GET /shop",
        ),
        ("function = 'PDO::query'; max = 15; url = '/home'", 0, "at most 15"),
        ("function = 'App\\load'; metric = 'wall'; max = '99ms'", 1, "100 ms wall time, 1.00 ms over"),
        ("metric = 'Wall'; max = '0.1 s'", 0, "0 broken"),
        ("metric = 'peak'; max = '2 MB'", 0, "2.00 MiB"),
        ("metric = 'peak'; max = '2047k'", 1, "1.00 KiB over"),
        ("function = 'curl_exec'; max = 0; optional = true", 0, "ok"),
    ] {
        check(&place, budget, ".", code, part);
    }
    fs::write(place.join("prof.toml"), "\u{feff}[[budget]]\r\n\r\nfunction = 'pdo::query()'\r\nmax = 19\r\n").unwrap();
    assert_eq!(place.attempt("check .").0, 1);
}

#[test]
fn a_budget_that_says_nothing_sure_never_passes() {
    let place = Place::of(traced("/home", 1));
    for (budget, part) in [
        ("function = 'PDO::query'; maximum = 20", "unknown field `maximum`"),
        ("max = 1; [[budgets]]", "unknown field `budgets`"),
        ("function = 'PDO::query'", "needs `max`"),
        ("function = 'query'; max = 20", "Did you mean PDO::query?"),
        ("max = 20; url = '/blog'", "select no profile"),
        ("function = \"App\\load\"; max = 1", "single quotes"),
        ("function = \"App\\new\"; max = 1; optional = true", "single quotes"),
        ("max = '64MB'", "add metric"),
        ("max = -1", "no count"),
        ("metric = 'peak'; max = 64", "needs a unit"),
        ("metric = 'memory'; max = '1MB'", "no metric 'memory'"),
        ("metric = 'alloc'; max = '1MB'; optional = true", "PROF_MODE=alloc"),
        ("function = 'PDO::query'; metric = 'wall'; max = '10us'", "less than one sample"),
        ("max_increase = 0.1", "no percentage"),
        ("max_increase = '10%'", "pass --baseline"),
    ] {
        check(&place, budget, ".", 2, part);
    }
    fs::write(place.join("prof.toml"), "# nothing\n").unwrap();
    place.refuses("check .", "no [[budget]]");
}

#[test]
fn a_budget_file_may_be_saved_and_typed_in_any_usual_way() {
    let place = Place::of(traced("/shop", 21));
    let attempt = |content: &[u8]| {
        fs::write(place.join("prof.toml"), content).unwrap();
        place.attempt("check .")
    };
    let clean = "[[budget]]\nfunction = 'PDO::query'\nmax = 20\noptional = true\n";
    let expected = attempt(clean.as_bytes());
    assert_has(&expected.1, "BROKEN PDO::query (prof.toml:1): 21 calls");
    for content in [
        format!("\u{feff}{}", clean.replace('\n', " \r\n\r\n")),
        clean.trim_end().replace("20", "\" 20\""),
        format!("{clean}url = ' /SHOP '\nmode = 'Trace'\nmetric = 'CALLS'"),
        format!("{clean}name = ''\nurl = ''\nlabel = ''"),
    ] {
        assert_eq!(attempt(content.as_bytes()), expected, "{content}");
    }
    for (content, cause) in [
        (format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(), "is not UTF-8"),
        ([clean.as_bytes(), b"name = 'caf\xe9'"].concat(), "is not UTF-8"),
        (clean.replace("[[budget]]", "[budget]").into(), "in two brackets"),
        (clean.replace("max = 20", "max_increase = 2.5%").into(), "in straight quotes"),
        (clean.replace("'PDO::query'", "“PDO::query”").into(), "in straight quotes"),
        (clean.replace("max", "Max").into(), "unknown field `Max`"),
    ] {
        let (code, said) = attempt(&content);
        assert_eq!(code, 2, "{said}");
        assert_has(&said, cause);
    }
}

#[test]
fn a_profile_that_says_nothing_sure_never_passes() {
    let unfinished = traced("/", 1).and(|summary| summary.finished = false);
    let died = traced("/", 1).and(|summary| summary.outcome = Outcome::Fatal as i32);
    for (sketch, part) in [(unfinished, "unfinished"), (died, "fatal error"), (shop(), "PROF_MODE=trace")] {
        let place = Place::of(sketch);
        traced("/", 1).save(&place);
        check(&place, "function = 'PDO::query'; max = 20", ".", 2, part);
    }
    let place = Place::of(traced("/", 1));
    fs::write(place.join("empty.prof"), "").unwrap();
    for options in [".", ". --url /"] {
        check(&place, "max = 20", options, 2, "empty.prof");
    }
}

#[test]
fn a_request_is_compared_with_its_like_in_the_baseline() {
    let place = Place::new();
    for (dir, url, queries) in [
        ("base", "/a", 10),
        ("base", "/b", 100),
        ("ok", "/a", 11),
        ("ok", "/b", 90),
        ("bad", "/a", 12),
        ("new", "/c", 1),
    ] {
        let slowly = if dir == "ok" { 5000 } else { 0 };
        traced(url, queries).timed(&[("/app/index.php", slowly)]).save(place.join(dir));
    }
    let budget = "function = 'PDO::query'; max_increase = '10%'";
    let closest = "11 calls, 10.0% over the baseline's 10, where 10% is allowed\n the closest of 2: GET /a";
    check(&place, budget, "--baseline base ok", 0, closest);
    check(&place, budget, "--baseline base bad", 1, "12 calls, 20.0% over the baseline's 10");
    check(&place, budget, "--baseline base new", 2, "the baseline has no such request");
    check(&place, "max_increase = '10%'", "--baseline base ok", 0, "0 broken");
    check(&place, "max_increase = '10%'; metric = 'wall'", "--baseline base ok", 2, "Too few runs to tell");
    check(&place, "max_increase = '10%'; metric = 'wall'", "--baseline ok base", 0, "100 ms wall time, 98.0% under");
}

#[test]
fn a_time_breaks_its_budget_only_if_it_has_really_changed() {
    let place = Place::new();
    let sides =
        [("base", [100, 102, 98, 101, 99]), ("slow", [150, 152, 148, 151, 149]), ("stall", [100, 99, 350, 101, 100])];
    for (dir, times) in sides {
        let run = |ms| Sketch::new(Mode::Sample).timed(&[("work @/app/a.php:1", ms), ("other @/app/a.php:9", 50)]);
        times.into_iter().for_each(|ms| _ = run(ms).save(place.join(dir)));
    }
    let work = "function = 'work'; metric = 'wall'; max_increase = '10%'";
    check(&place, work, "--baseline base slow", 1, "150 ms wall time, 50.0% over the baseline's 100 ms");
    check(&place, work, "--baseline base stall", 0, "(the means of 5 and 5 profiles), but that is within noise");
    check(&place, &work.replace("10%", "60%"), "--baseline base slow", 0, "0 broken");
    check(&place, "metric = 'cpu'; max_increase = '10%'", "--baseline base slow", 1, "100 ms CPU time");
}

#[test]
fn rolled_up_requests_are_judged_by_the_mean_of_each_endpoint() {
    let place = Place::new();
    roll_up([traced("/home", 2), traced("/shop", 10), traced("/shop", 30)], &place);
    check(&place, "function = 'PDO::query'; max = 20", ".", 0, "at most 20 calls");
    check(&place, "function = 'PDO::query'; max = 19", ".", 1, "in GET /shop, as the mean of 2 rolled-up requests");
}
