//! `prof push`.

mod pprof;
mod pyroscope;

use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use prof_profile::rollup::Rollup;
use prof_profile::{Batch, Function, Label, ProfileBuilder, Summary, Writer, dir};
use prof_tests::*;
use pyroscope::{Pyroscope, Turn, now_ms};

const WALL: &str = "wall:wall:nanoseconds:wall:nanoseconds";
const CPU: &str = "process_cpu:cpu:nanoseconds:cpu:nanoseconds";
const ALLOC: &str = "memory:alloc_space:bytes:space:bytes";

#[derive(Default)]
struct Machine(Scratch);

impl Machine {
    fn push(&self, url: &str, options: &[&str]) -> Command {
        let mut command = clean_command(built("prof"));
        command.args(["push", "--to", url]).args(options);
        command.env("HOME", self.0.path()).env("PROF_DIR", self.0.profiles().0);
        command
    }

    /// Its writer is alive while the result is held.
    fn record(&self, summary: Summary, depth: usize, leaves: usize) -> Writer {
        self.write(&summary, &stacks(depth, leaves))
    }

    fn write(&self, summary: &Summary, batch: &Batch) -> Writer {
        dir::create(&self.0.profiles().0).unwrap();
        Writer::create(&self.0.profiles().0, summary, batch).unwrap()
    }

    /// A roll-up with one small request for each of these endpoints.
    fn roll_up(&self, endpoints: impl IntoIterator<Item = String>, age_ms: i64) {
        let mut rollup = Rollup::default();
        for endpoint in endpoints {
            rollup.add(Summary { endpoint, host: "web1".into(), ..finished(age_ms) }, stacks(1, 1)).unwrap();
        }
        let (summary, batch) = rollup.finish(finished(age_ms).id, 1);
        self.write(&summary, &batch);
    }

    fn record_small(&self, age_ms: i64) {
        self.record(finished(age_ms), 1, 1);
    }
}

/// `leaves` stacks that each end in `work`, after 3 ns of which 2 are on the processor.
fn stacks(depth: usize, leaves: usize) -> Batch {
    let mut recorder = ProfileBuilder::default();
    let call = |recorder: &mut ProfileBuilder, parent, name: String| {
        let function = recorder.stacks.function(Function::named(Kind::Span, name));
        recorder.stacks.call(parent, function, 0)
    };
    let trunk = (0..depth).fold(None, |parent, level| Some(call(&mut recorder, parent, format!("t{level}"))));
    for leaf in 0..leaves {
        let branch = call(&mut recorder, trunk, format!("branch{leaf}"));
        let work = call(&mut recorder, Some(branch), "work".into());
        recorder.add(Metric::Wall, work, 3);
        recorder.add(Metric::Cpu, work, 2);
    }
    recorder.take_batch()
}

fn finished(age_ms: i64) -> Summary {
    let started = Duration::from_millis((now_ms() - age_ms) as u64);
    let id = dir::new_id(UNIX_EPOCH + started, fastrand::u32(..));
    Summary { id, finished: true, started_ns: started.as_nanos() as u64, ..Summary::default() }
}

#[test]
fn real_profiles_arrive_once_with_their_totals_and_labels() {
    let (machine, server) = (Machine::default(), Pyroscope::start());
    let code = r#"function job() { spin(20); $kept = str_repeat('x', 9 << 20); } Prof\label('route', 'home'); job();"#;
    for mode in [Mode::Sample, Mode::Sample, Mode::Trace, Mode::Alloc] {
        Php::code(code).mode(mode).set("dir", machine.0.profiles().0).run().ok();
    }
    for sent in ["sent 4 new profiles", "sent 0 new profiles"] {
        let output = run(&mut machine.push(&server.url, &["--service", "shop", "--tag", "env=live"])).ok();
        assert!(output.stderr.contains(sent), "{}", output.stderr);
    }
    let all = machine.0.profiles().all();
    for (kind, metric) in [(WALL, Metric::Wall), (CPU, Metric::Cpu), (ALLOC, Metric::Alloc)] {
        let recorded: u64 = all.iter().map(|one| one.sum(metric)).sum();
        assert!(recorded > 0 && server.total(kind, "") == recorded as i64, "{kind}");
    }
    assert!(server.total(ALLOC, ";job;str_repeat") > 8 << 20);
    for stored in &server.state().stored {
        assert_eq!(
            ["service_name", "env", "route", "sapi"].map(|key| &stored.labels[key]),
            ["shop", "live", "home", "cli"]
        );
    }
}

#[test]
fn many_requests_are_merged_and_a_huge_one_is_cut_to_the_limits() {
    let (machine, server) = (Machine::default(), Pyroscope::start());
    (0..300).for_each(|_| machine.record_small(120_000));
    run(&mut machine.push(&server.url, &[])).ok();
    assert!(server.state().arrivals.len() <= 4);
    // Too many stacks for one request, and then too many bytes.
    machine.record(finished(60_000), 1, 17_000);
    machine.record(finished(0), 600, 2_000);
    run(&mut machine.push(&server.url, &[])).ok();
    assert_eq!([WALL, CPU].map(|kind| server.total(kind, ";work")), [3 * 19_300, 2 * 19_300]);
}

#[test]
fn endpoints_go_side_by_side_to_a_server_that_holds_each_request() {
    let (machine, server) = (Machine::default(), Pyroscope::version_2());
    let endpoints = || (0..200).map(|n| format!("GET /route{n}"));
    machine.roll_up(endpoints(), 0);
    machine.record(Summary { method: "GET".into(), url: "/orders/7".into(), ..finished(0) }, 1, 1);
    for sent in ["sent 2 new profiles", "sent 0 new profiles"] {
        let output = run(&mut machine.push(&server.url, &[])).ok();
        assert!(output.stderr.contains(sent), "{}", output.stderr);
    }
    assert_eq!([WALL, CPU].map(|kind| server.total(kind, "work")), [3 * 201, 2 * 201]);
    let state = server.state();
    let labelled = BTreeSet::from_iter(state.stored.iter().map(|stored| stored.labels["endpoint"].clone()));
    assert_eq!(labelled, endpoints().chain(["GET /orders/(id)".into()]).collect());
    assert_eq!(state.stored.iter().filter(|it| it.labels.get("host").is_some_and(|host| host == "web1")).count(), 400);
    // An idle machine has all 200 under way at once.
    assert!(state.largest_flush >= 10, "{}", state.largest_flush);
}

#[test]
fn a_series_that_is_refused_holds_up_no_other_and_is_sent_later() {
    let (machine, server) = (Machine::default(), Pyroscope::start());
    machine.roll_up(["b".into(), "c".into()], 120_000);
    run(&mut machine.push(&server.url, &[])).ok();
    server.state().max_series = Some(2);
    [60_000, 0].into_iter().for_each(|age| machine.roll_up(["a", "b", "c"].map(String::from), age));
    let output = run(&mut machine.push(&server.url, &["--retry-for", "1h"]));
    assert!(output.status.code() == Some(1) && output.stderr.contains("endpoint=a,"), "{output:?}");
    assert_eq!(server.total(WALL, "work"), 3 * 6);
    server.state().max_series = None;
    run(&mut machine.push(&server.url, &[])).ok();
    assert_eq!([WALL, CPU].map(|kind| server.total(kind, "work")), [3 * 8, 2 * 8]);
}

#[test]
fn a_roll_up_may_be_sent_one_endpoint_at_a_time() {
    let (machine, server) = (Machine::default(), Pyroscope::start());
    machine.roll_up(["a", "b", "c"].map(String::from), 0);
    for (options, requests) in [(&["--endpoint", "b"][..], 1), (&[], 3), (&[], 3)] {
        run(&mut machine.push(&server.url, options)).ok();
        assert_eq!(server.total(WALL, "work"), 3 * requests);
    }
}

#[test]
fn any_labels_are_made_acceptable() {
    let (machine, server) = (Machine::default(), Pyroscope::start());
    let mut random = fastrand::Rng::with_seed(8);
    let pieces: [&[u8]; 14] =
        [b"a", b"7", b"{", b"}", b",", b"=", b" ", b"\n", b"\xff", b"&", b"%", b"__", b"service_name", &[0xe9; 900]];
    for _ in 0..40 {
        let count = random.usize(..60);
        let mut text = || (0..random.usize(..4)).flat_map(|_| pieces[random.usize(..pieces.len())].to_vec()).collect();
        let labels = (0..count).map(|_| Label { key: text(), value: text() }).collect();
        machine.record(Summary { labels, ..finished(0) }, 1, 1);
    }
    run(&mut machine.push(&server.url, &[])).ok();
    assert_eq!(server.total(WALL, "work"), 3 * 40);
    assert!(server.state().stored.iter().all(|stored| stored.labels["service_name"] == "php"));
}

#[test]
fn credentials_are_sent_and_never_shown() {
    let server = Pyroscope::start();
    let attempt = |url: &str, variables: &[(&str, &str)]| {
        let machine = Machine::default();
        machine.record_small(0);
        server.state().stored.clear();
        let output = run(machine.push(url, &["--tenant", "a"]).envs(variables.iter().copied()));
        assert!(!output.stderr.contains("cret"), "{}", output.stderr);
        (output.status.code().unwrap(), output.stderr.contains("PROF_PUSH_TOKEN"))
    };
    server.state().required = vec![("Authorization", "Basic bWU6c0BjcmV0"), ("X-Scope-OrgID", "a")];
    assert_eq!(attempt(&server.url, &[("PROF_PUSH_USER", "me"), ("PROF_PUSH_PASSWORD", "s@cret\r\n")]), (0, false));
    assert_eq!(attempt(&server.url.replace("//", "//me:s%40cret@"), &[]), (0, false));
    assert_eq!(attempt(&server.url.replace("//", "//me:secret@"), &[]), (2, true));
    server.state().required = vec![("Authorization", "Bearer secret")];
    assert_eq!(attempt(&format!("{}/ingest/", server.url), &[("PROF_PUSH_TOKEN", "secret")]), (0, false));
}

#[test]
fn a_busy_server_is_tried_again_after_growing_pauses() {
    let (machine, server) = (Machine::default(), Pyroscope::start());
    machine.record_small(0);
    let limited = "pushing IngestInput-pprof failed resource_exhausted: push rate limit (4.0 MiB) exceeded";
    server.state().turns = [Turn::Answer(503, ""), Turn::Answer(422, limited), Turn::Answer(429, "")].into();
    run(&mut machine.push(&server.url, &[])).ok();
    assert_eq!(server.total(WALL, "work"), 3);
    let arrivals = &server.state().arrivals;
    assert!((0..3).all(|at| (arrivals[at + 1] - arrivals[at]).as_millis() >= 250 << at));
}

#[test]
fn what_a_server_did_not_take_is_sent_the_next_time() {
    let server = Pyroscope::start();
    for (status, words, code) in [(503, "down", 2), (302, "moved", 2), (422, "invalid_argument: too many labels", 1)] {
        for accepted in 0..2 {
            let machine = Machine::default();
            machine.record_small(0);
            server.state().stored.clear();
            server.state().turns = (0..accepted).map(|_| Turn::Normal).chain([Turn::Answer(status, words)]).collect();
            let output = run(&mut machine.push(&server.url, &["--retry-for", "0s"]));
            assert!(output.status.code() == Some(code) && output.stderr.contains(words), "{output:?}");
            run(&mut machine.push(&server.url, &[])).ok();
            assert_eq!([WALL, CPU].map(|kind| server.total(kind, "work")), [3, 2], "{status} after {accepted}");
        }
    }
}

#[test]
fn a_kill_at_any_request_loses_nothing_and_repeats_nothing() {
    for accepted in 0..4 {
        let (machine, server) = (Machine::default(), Pyroscope::start());
        [60_000, 60_000, 30_000].into_iter().for_each(|age| machine.record_small(age));
        server.state().turns = (0..accepted).map(|_| Turn::Normal).chain([Turn::Hang]).collect();
        let mut first = Process::spawn(&mut machine.push(&server.url, &["--follow"]));
        wait_for("the request", || server.state().hanging.first().map(drop));
        assert!(run(&mut machine.push(&server.url, &[])).stderr.contains("another `prof push`"));
        first.signal(Signal::KILL);
        first.wait();
        // This one would have joined the interrupted batch.
        machine.record_small(60_000);
        run(&mut machine.push(&server.url, &[])).ok();
        assert_eq!([WALL, CPU].map(|kind| server.total(kind, "work")), [12, 8], "after {accepted}");
    }
}

#[test]
fn follow_sends_each_profile_when_its_writer_has_gone() {
    let (machine, server) = (Machine::default(), Pyroscope::start());
    let follower = Process::spawn(&mut machine.push(&server.url, &["--follow", "--every", "20ms"]));
    wait_for("the missing directory", || follower.stderr().contains("cannot look in").then_some(()));
    let running = machine.record(Summary { finished: false, ..finished(500) }, 1, 10);
    machine.0.write("profiles/junk.prof", "junk");
    machine.record_small(0);
    wait_for("the finished one", || (server.total(WALL, "work") == 3).then_some(()));
    drop(running);
    wait_for("the killed one", || (server.total(WALL, "work") == 33).then_some(()));
    assert_eq!(follower.stderr().matches("junk.prof").count(), 1);
}

#[test]
fn a_profile_too_old_for_the_server_goes_under_the_present_time() {
    let (machine, server) = (Machine::default(), Pyroscope::start());
    [180, 120, 57].into_iter().for_each(|minutes| machine.record_small(minutes * 60_000));
    run(&mut machine.push(&server.url, &[])).ok();
    assert_eq!(server.total(WALL, "work"), 9);
    let delayed = server.state().stored.iter().filter(|stored| stored.labels.contains_key("delayed")).count();
    assert_eq!(delayed, 4, "the wall and CPU times of the two old ones");
}
