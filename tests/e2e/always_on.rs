//! Leaving the profiler on: `request_share`, `min_duration`, `max_disk`, and a disk that stalls.

use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use prof_tests::*;
use rustix::fs::inotify;

fn always_on() -> Site {
    Site::default().opcache().ini("prof.enable", 1)
}

fn disk_usage(profiles: &ProfileDir) -> u64 {
    let files = fs::read_dir(&profiles.0).unwrap().filter_map(|entry| entry.ok()?.metadata().ok());
    files.map(|file| file.blocks() * 512).sum()
}

#[test]
fn request_share_profiles_that_share_and_workers_choose_independently() {
    require!(Fpm);
    // Each worker serves four requests. Had all the same random numbers, 0, 100, 200... would be profiled.
    let site = always_on().ini("prof.request_share", 0.125).pool("pm.max_requests = 4");
    let server = site.page("running.php", r"echo (int) Prof\is_running();").fpm();
    let profiled = (0..400).filter(|_| server.get("/running.php").ok().body == "1").count();
    // Five and a half standard deviations.
    assert!((14..=86).contains(&profiled), "{profiled}");
    server.profiles().finished(profiled);
}

#[test]
fn a_request_below_min_duration_touches_no_disk() {
    let ran = Php::code("work();").mode(Mode::Sample).set("min_duration", "1h").run().clean();
    assert!(!ran.profiles().0.exists());
}

fn a_request_past_min_duration_is_kept_from_its_start(mode: Mode) {
    let php = Php::code("function early() { work(); } early(); usleep(250000);");
    let profile = php.mode(mode).set("min_duration", "200ms").profile();
    assert!(profile.total(profile.main_metric(), "early") > 0, "{profile:?}");
}

#[test]
fn max_disk_deletes_the_oldest_of_our_profiles_whose_writer_has_gone() {
    let php = Php::code("if ($argc > 1) { sleep(600); }").mode(Mode::Sample).set("max_disk", "64K");
    let profiles = php.scratch.profiles();
    let [alive, killed] = [(); 2].map(|()| {
        let sleeper = php.clone().arg("sleep").spawn();
        let path = profiles.wait_for("the sleeper", |profile| profile.summary().pid == sleeper.pid()).path;
        (sleeper, path)
    });
    drop(killed.0);
    let foreign = ["notes.txt", "00000000-mine.prof"].map(|name| php.scratch.write(format!("profiles/{name}"), "mine"));

    let mut made = Vec::new();
    for _ in 0..24 {
        php.run().clean();
        made.extend(profiles.paths().pop());
    }
    assert!(alive.1.exists() && !killed.1.exists() && foreign.iter().all(|path| path.exists()));
    let exist: Vec<_> = made.iter().map(|path| path.exists()).collect();
    assert!(exist.is_sorted() && !exist[0] && exist[20], "{exist:?}");
}

#[test]
fn without_max_disk_nothing_is_deleted_and_profiling_pauses_at_a_gigabyte() {
    let earlier = Php::code("").mode(Mode::Sample).run().clean();
    let (path, php) = (earlier.profile().path, Php::code("work(); echo 'ran';").mode(Mode::Sample));
    let copy = php.scratch.mkdir("profiles", 0o700).join(path.file_name().unwrap());
    fs::copy(path, &copy).unwrap();
    File::options().write(true).open(&copy).unwrap().set_len(1025 * MB).unwrap();

    let ran = php.run().ok();
    ran.assert_logged(&["max_disk"]);
    assert_eq!((&*ran.stdout, ran.profiles().paths()), ("ran", vec![copy.clone()]));
    let stopped =
        php.clone().file("main.php", r"<?php var_export([Prof\stop(), Prof\start(), Prof\stop()]);").run().ok();
    assert_eq!(stopped.stdout.matches("NULL").count(), 2, "{}", stopped.stdout);
    // It goes on once there is room.
    fs::remove_file(copy).unwrap();
    wait_for("a profile", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        php.run().profiles().paths().pop()
    });
}

#[test]
fn max_disk_does_not_scan_the_directory_for_each_request() {
    require!(Fpm);
    let site = always_on().ini("prof.max_disk", "1M");
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&watcher, site.scratch.mkdir("profiles", 0o777), inotify::WatchFlags::OPEN).unwrap();
    let server = site.fpm();
    let requests = 600;
    (0..requests).for_each(|_| drop(server.get("/pid.php").ok()));
    server.reload();

    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut events = inotify::Reader::new(watcher, &mut buffer);
    let opened_dir = std::iter::from_fn(|| events.next().ok().map(|event| event.file_name().is_none()));
    let scans = opened_dir.filter(|&is_dir| is_dir).count();
    assert!(scans > 0 && scans < requests / 10, "{scans} scans");
}

#[test]
fn many_workers_keep_to_max_disk_through_reloads_and_kills() {
    require!(Fpm);
    let (requests, limit) = (soak(2000, 100_000), soak(2, 20) * MB);
    let server = always_on().ini("prof.max_disk", limit).workers(4).page("size.php", "echo resident();").fpm();
    let (failed, disturbing) = (AtomicUsize::new(0), std::sync::Mutex::new(()));
    let sizes = std::sync::Mutex::new(Vec::new());
    in_parallel(4, requests, |request| {
        if request % (requests / 8) == requests / 16 {
            let _alone = disturbing.lock();
            match request / (requests / 8) % 4 {
                1 => server.reload(),
                _ => kill(wait_for("a worker", || server.workers().pop()), Signal::KILL),
            }
        }
        match server.get("/size.php") {
            // A worker may be killed between its headers and its body.
            Response { status: 200, body, .. } if !body.is_empty() => {
                sizes.lock().unwrap().push(body.parse::<u64>().unwrap())
            }
            _ => drop(failed.fetch_add(1, Ordering::Relaxed)),
        }
    });
    server.reload();

    let (usage, mut sizes) = (disk_usage(&server.profiles()), sizes.into_inner().unwrap());
    let medians = [1, 7].map(|eighth| *sizes[eighth * requests / 8 - 100..][..100].select_nth_unstable(50).1);
    note!("{failed:?} failed; {usage} of {limit} bytes; resident {medians:?}");
    assert!(failed.into_inner() <= 6, "more failed than were killed");
    assert_near("the directory", usage, limit, 0.1);
    assert!(medians[1] < medians[0] + MB);
    assert!(server.profiles().all().iter().all(|profile| profile.url() == "/size.php"));
    server.assert_healthy();
}

/// The variables that stall the profiles' directory, for as long as the file `stalled` exists.
fn stall(scratch: &Scratch) -> [(&'static str, String); 3] {
    let paths = [scratch.library("stall"), scratch.profiles().0, scratch.write("stalled", "")];
    let [library, dir, gate] = paths.map(|path| path.display().to_string());
    [("LD_PRELOAD", library), ("STALL_DIR", dir), ("STALL_WHILE", gate)]
}

#[test]
fn requests_are_served_in_bounded_memory_while_the_disk_stalls() {
    require!(Fpm);
    let page =
        "function a($n) { if ($n) { a($n - 1); b($n - 1); } } function b($n) { if ($n) { a($n - 1); b($n - 1); } }
        a(13); echo resident();";
    let site = always_on().ini("prof.mode", "trace").page("wide.php", page);
    let server = stall(&site.scratch).iter().fold(site, |site, (name, value)| site.env(name, value)).fpm();
    let size = || server.get("/wide.php").ok().body.parse::<u64>().unwrap();
    let (at_start, at_limit) =
        (size(), wait_for("dropped profiles", || Some(size()).filter(|_| !server.log().is_empty())));
    let later = (0..soak(100, 5000)).map(|_| size()).max().unwrap();
    note!("resident {at_start}, {at_limit} at the limit, then {later}");
    assert!(at_limit < at_start + 128 * MB && later < at_limit + 4 * MB);
    let log = server.log();
    assert!(log.len() < 5 && log[0].contains("drop") && server.profiles().paths().is_empty(), "{log:?}");

    fs::remove_file(server.scratch.join("stalled")).unwrap();
    wait_for("a new profile", || {
        server.get("/pid.php").ok();
        server.profiles().paths().pop().filter(|path| Recorded::open(path).url() == "/pid.php")
    });
}

#[test]
fn a_script_exits_although_the_disk_stalls() {
    require!(Native);
    let php = Php::code("work(); echo 'ran';").mode(Mode::Sample);
    let ran = stall(&php.scratch).iter().fold(php, |php, (name, value)| php.env(name, value)).run().ok();
    assert_eq!((&*ran.stdout, ran.log().len()), ("ran", 1), "{}", ran.stderr);
}

#[test]
fn totals_stay_right_through_a_stall() {
    require!(Native);
    let code = "function tiny() {}
        for ($calls = 0, $end = hrtime(true) + $argv[1] * 1e9; hrtime(true) < $end; $calls++) { tiny(); usleep(100); }
        unlink('stalled'); report([$calls]);";
    let php = Php::code(code).arg(soak(1.5, 120.0)).mode(Mode::Trace);
    let ran = stall(&php.scratch).iter().fold(php, |php, (name, value)| php.env(name, value)).run().clean();
    assert_eq!([ran.profile().calls("tiny")], ran.numbers());
}

in_every_mode!(a_request_past_min_duration_is_kept_from_its_start);
