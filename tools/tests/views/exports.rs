//! Each format is read by its own reader, and must agree with `prof top` on every function.

use std::path::PathBuf;
use std::{env, fs};

use prof_profile::{Metric, Mode};
use serde_json::Value;

use crate::support::*;

/// A merge, and a trace that has no lines and no timeline.
fn places() -> [Place; 2] {
    let merged = Place::of(tangle(2));
    shop().save(&merged);
    let stacks = [("/app/index.php", 1), ("/app/index.php > f @/app/f.php:2", 7), ("/app/index.php > strlen", 90)];
    let trace = Sketch::new(Mode::Trace).with(Metric::Calls, &stacks).with(Metric::Wall, &stacks);
    [merged, Place::of(trace)]
}

fn tally(costs: &mut Costs, stack: &[&str], weight: u64) {
    for (at, name) in stack.iter().enumerate() {
        let cost = costs.entry((*name).into()).or_default();
        cost[0] += if at + 1 == stack.len() { weight } else { 0 };
        cost[1] += if stack[..at].contains(name) { 0 } else { weight };
    }
}

/// Each event says whether a function is entered or left, which, and when.
fn replay<'a>(events: impl Iterator<Item = (bool, &'a Value, u64)>) -> Costs {
    let (mut costs, mut stack, mut now) = (Costs::new(), Vec::new(), 0);
    for (is_entry, name, at) in events {
        if !stack.is_empty() {
            tally(&mut costs, &stack, at - now);
        }
        now = at;
        match is_entry {
            true => stack.push(name.as_str().unwrap()),
            false => assert_eq!(stack.pop(), name.as_str()),
        }
    }
    assert!(stack.is_empty());
    costs
}

#[test]
fn folded() {
    for place in places() {
        let mut costs = Costs::new();
        for line in place.prof("export --format folded .").lines() {
            let (stack, weight) = line.rsplit_once(' ').unwrap();
            tally(&mut costs, &Vec::from_iter(stack.split(';')), weight.parse().unwrap());
        }
        assert_eq!(costs, place.costs("."));
    }
    assert_has(&Place::of(shop()).prof("export -f folded --lines"), "App\\Cart::total;Cart.php:11 100000000\n");
}

#[test]
fn pprof() {
    let [merged, trace] = places();
    for (place, metric, unit) in [(&merged, "wall", "ns"), (&merged, "cpu", "ns"), (&trace, "calls", "count")] {
        place.prof("export --format pprof . -o out.pb.gz");
        let options = format!("tool pprof -top -nodefraction=0 -sample_index={metric} -unit={unit} out.pb.gz");
        let row = |line: &str| {
            let cells: Vec<&str> = line.split_whitespace().collect();
            (cells[5..].join(" "), [0, 3].map(|at| cells[at].trim_end_matches(unit).parse().unwrap()))
        };
        let listed = place.tool("go", &options);
        let costs: Costs = listed.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(row).collect();
        assert_eq!(costs, place.costs(&format!(". --metric {metric}")));
    }
    assert_has(&merged.tool("go", "tool pprof -top -lines out.pb.gz"), "App\\Cart::total /app/Cart.php:11");
}

#[test]
fn callgrind() {
    for place in places() {
        place.prof("export --format callgrind . -o callgrind.out");
        let mut costs = Costs::new();
        for (at, inclusive) in ["no", "yes"].into_iter().enumerate() {
            let options = format!("--inclusive={inclusive} --threshold=100 --show=wall --show-percs=no --auto=no");
            let listed = place.tool("callgrind_annotate", &format!("{options} callgrind.out"));
            for line in listed.lines().skip_while(|line| !line.contains("file:function")).skip(2) {
                let Some((amount, name)) = line.trim().split_once(' ') else { break };
                let name = name.split_once(':').unwrap().1;
                costs.entry(name.into()).or_default()[at] = amount.replace([',', '.'], "").parse().unwrap_or(0);
            }
        }
        assert_eq!(costs.remove("[all]").unwrap()[1], place.json("top .")["total"]);
        assert_eq!(costs, place.costs("."));
    }
}

#[test]
fn callgrind_keeps_a_script_apart_from_its_compilation() {
    let place = Place::of(Sketch::new(Mode::Sample).timed(&[("[compile] > /a.php", 1), ("/a.php #2", 3)]));
    place.prof("export --format callgrind -o out");
    let listed = place.tool("callgrind_annotate", "--inclusive=yes --show=wall --show-percs=no --auto=no out");
    assert_has(&listed, "3,000,000 /./a.php:/a.php\n");
    assert_has(&listed, "1,000,000 /./a.php:[compile] /a.php\n");
}

#[test]
fn callgrind_annotate_lists_a_function_once_in_the_folder_of_its_source() {
    let place = Place::new();
    let [index, cart] = ["index.php", "Cart.php"].map(|name| place.as_ref().canonicalize().unwrap().join(name));
    fs::write(&index, "<?php\ntotal();\n").unwrap();
    fs::write(&cart, "<?php\nfunction total() {\n    return md5('');\n}\n").unwrap();
    let total = format!("{} #2 > total @{}:2 #3", index.display(), cart.display());
    Sketch::new(Mode::Sample).timed(&[(&total, 3), (&format!("{total} > md5"), 4)]).save(&place);
    place.prof("export --format callgrind -o out");
    let listed = place.tool("callgrind_annotate", "--inclusive=yes --threshold=100 --show=wall --show-percs=no out");
    let rows = Vec::from_iter(listed.lines().filter(|line| line.ends_with("Cart.php:total") && !line.contains("=>")));
    assert_eq!(rows.len(), 1, "{listed}");
    assert_has(rows[0], "7,000,000 ");
    assert_has(&listed, "3,000,000 return md5('');");
}

#[test]
fn speedscope() {
    let home = || env::var_os("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let cache = env::var_os("PROF_CACHE").map_or_else(|| home().join("prof"), PathBuf::from);
    let schema = cache.join("tools/node_modules/speedscope/dist/release/file-format-schema.json");
    let place = Place::of(tangle(3));
    place.prof("export --format speedscope -o out.json");
    place.tool("/usr/bin/python3", &format!("-m jsonschema -i out.json '{}'", schema.display()));

    let file: Value = serde_json::from_slice(&fs::read(place.join("out.json")).unwrap()).unwrap();
    let profiles = file["profiles"].as_array().unwrap();
    assert_eq!(profiles.len(), 3, "wall time, CPU time, and the run in time order");
    for (profile, metric) in profiles.iter().zip(["wall", "cpu", "wall"]) {
        let name = |event: &Value| &file["shared"]["frames"][event["frame"].as_u64().unwrap() as usize]["name"];
        let events = profile["events"].as_array().unwrap();
        let costs =
            replay(events.iter().map(|event| (event["type"] == "O", name(event), event["at"].as_u64().unwrap())));
        assert_eq!(profile["endValue"], events.last().unwrap()["at"]);
        assert_eq!(costs, place.costs(&format!("--metric {metric}")));
    }
}

#[test]
fn chrome() {
    for place in places() {
        let file: Value = serde_json::from_str(&place.prof("export --format chrome .")).unwrap();
        let ns = |micros: &Value| (micros.as_f64().unwrap() * 1000.0).round() as u64;
        let events = file["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] != "M");
        let costs = replay(events.map(|event| (event["ph"] == "B", &event["name"], ns(&event["ts"]))));
        assert_eq!(costs, place.costs("."));
        place.refuses("export --format chrome --lines", "--format folded");
    }
}
