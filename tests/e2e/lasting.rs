//! What a process keeps from one profile to the next: names, stamps, and the budget of the `auto` period.

use std::time::{Duration, Instant};

use prof_profile::Stamp;
use prof_tests::*;

const KEY: &str = "a-key-that-is-long-enough";

#[test]
fn names_and_stamps_follow_changed_files_and_restarts_of_opcache_under_load() {
    require!(Fpm, Native);
    // Each version has a function of another name, which takes the same place in opcache after a restart.
    let version = |n: usize| format!("<?php function v{n:03}() {{ spin(3); }} return 'v{n:03}'; {}", " ".repeat(n));
    let page = r"$name = require __DIR__ . '/lib/part.php'; $name(); Prof\label('ran', $name);
        if (isset($_GET['reset'])) { opcache_reset(); }";
    let site =
        Site::default().opcache().ini("opcache.revalidate_freq", 0).ini("prof.enable", 1).ini("prof.period", "200us");
    let path = site.scratch.write("www/lib/part.php", version(0));
    let server = site.page("page.php", page).workers(2).fpm();
    let (requests, changing) = (480, std::sync::Mutex::new(0));
    in_parallel(3, requests, |request| {
        if request % 20 == 10 {
            let mut count = changing.lock().unwrap();
            *count += 1;
            let draft = server.scratch.write("www/lib/draft", version(*count));
            // Opcache compares whole seconds.
            let time = std::time::SystemTime::now() - Duration::from_secs(1000 - 2 * *count as u64);
            std::fs::File::open(&draft).unwrap().set_modified(time).unwrap();
            std::fs::rename(draft, &path).unwrap();
        }
        server.get(if request % 60 == 15 { "/page.php?reset" } else { "/page.php" }).ok();
    });
    let (mut named, mut stamped) = (0, 0);
    for profile in server.profiles().finished(requests) {
        let ran = &profile.labels()["ran"];
        let versions = Vec::from_iter(profile.names(Kind::User).into_iter().filter(|name| name.starts_with("v0")));
        assert!(versions.iter().all(|name| name == ran), "{ran} ran: {profile:?}");
        let stamp = versions.first().and_then(|it| profile.profile.stacks[profile.function(it).file.unwrap()].stamp);
        named += versions.len();
        stamped += usize::from(
            stamp.is_some_and(|Stamp { size, .. }| size == version(ran[1..].parse().unwrap()).len() as u64),
        );
    }
    // A file that is replaced between its compilation and the collector's look, and given an old time, cannot be told.
    assert!(named > requests / 2 && stamped > named * 2 / 3, "{named} named, {stamped} with their own stamp");
    server.assert_healthy();
}

#[test]
fn a_file_that_changes_under_cached_code_keeps_the_stamp_of_what_runs() {
    require!(Fpm);
    let site = Site::default().opcache().ini("opcache.validate_timestamps", 0).ini("prof.enable", 1);
    let server = site.page("page.php", "function job() { work(); } job();").fpm();
    let stamp = Stamp::of(&server.scratch.join("www/page.php").metadata().unwrap());
    let stamp = stamp.map(|stamp| stamp.of_content(server.scratch.read("www/page.php").as_bytes()));
    for round in 1..=2 {
        server.get("/page.php").ok();
        let profile = server.profiles().finished(round).pop().unwrap();
        assert_eq!(profile.profile.stacks[profile.function("job").file.unwrap()].stamp, stamp);
        server.scratch.write("www/page.php", "<?php // another");
    }
}

#[test]
fn a_busy_worker_settles_at_ten_milliseconds_but_not_for_a_keyed_request() {
    require!(Fpm, Native);
    let site = Site::default().ini("prof.enable", 1).ini("prof.key", KEY);
    let (server, started) = (site.page("page.php", "usleep(40000);").fpm(), Instant::now());
    let requests =
        (1..).find(|_| server.get("/page.php").ok().status != 200 || started.elapsed().as_secs() >= 5).unwrap();
    server.send("GET", "/page.php", &[("X-Prof-Key", KEY)]).ok();
    let periods = Vec::from_iter(server.profiles().finished(requests + 1).iter().map(|it| it.summary().period_ns));
    assert!(periods[..20].iter().all(|&period| period == MS) && periods[requests] == MS, "{periods:?}");
    assert!((8 * MS..=10 * MS).contains(&periods[requests - 1]), "{periods:?}");
}

#[test]
fn a_queue_worker_settles_too_unless_it_sets_the_period() {
    let code = r"for ($end = hrtime(true) + 5e9; hrtime(true) < $end;) { Prof\start(); usleep(40000); Prof\stop(); }
        Prof\start(['period' => '2ms']);";
    let periods =
        Vec::from_iter(Php::code(code).run().clean().profiles().all().iter().map(|it| it.summary().period_ns));
    assert!(matches!(periods[..], [MS, .., last, chosen] if last >= 8 * MS && chosen == 2 * MS), "{periods:?}");
}

#[test]
fn a_short_requests_file_is_written_once_with_few_system_calls() {
    require!(Fpm, Native, Root);
    let server = Site::default().opcache().ini("prof.enable", 1).page("page.php", "spin(5);").fpm();
    let serve = |from: usize, to: usize| {
        (from..to).for_each(|_| drop(server.get("/page.php").ok()));
        server.profiles().finished(to);
    };
    serve(0, 100);
    let tasks = std::fs::read_dir(format!("/proc/{}/task", server.workers()[0])).unwrap().map(|it| it.unwrap().path());
    let mut tasks =
        tasks.filter(|task| std::fs::read_to_string(task.join("comm")).unwrap().starts_with("prof-collector"));
    let (collector, log) = (tasks.next().unwrap(), server.scratch.join("calls"));
    let mut strace =
        Process::spawn(clean_command("strace").arg("-o").arg(&log).arg("-p").arg(collector.file_name().unwrap()));
    wait_for("strace", || strace.stderr().contains("attached").then_some(()));
    serve(100, 140);
    strace.signal(Signal::INT);
    strace.wait();
    let calls = server.scratch.read("calls");
    let count = |name: &str| calls.lines().filter(|line| line.starts_with(name)).count();
    assert!(count("write(") == 40 && calls.lines().count() <= 40 * 9, "{calls}");
}
