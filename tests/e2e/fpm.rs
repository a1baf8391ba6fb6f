//! PHP-FPM behind nginx.

use prof_tests::*;

/// The query that profiles a request in a mode, or with `None` does not.
fn query(mode: Option<Mode>) -> String {
    mode.map_or(String::new(), |mode| format!("prof_enable=1&prof_mode={}", mode.name()))
}

/// No profiling, and each mode, in turn.
fn in_turn(request: usize) -> Option<Mode> {
    Mode::SETTINGS.get(request % 5).copied()
}

/// A site on which a request may choose any mode; but a thread-safe PHP samples when it is asked for opcodes.
fn any_mode() -> Site {
    Site::default().ini("prof.allow_trace", 1)
}

fn a_fastcgi_parameter_profiles_that_request_alone(mode: Mode) {
    require!(Fpm);
    let server = any_mode().opcache().fpm();
    server.get("/work.php?page=before").ok();
    let pid = server.send("POST", &format!("/work.php?page=this&status=404&{}", query(Some(mode))), &[]).body;
    server.get("/work.php?page=after").ok();
    server.get("/pid.php?prof_enable=1").ok();

    let profiles = server.profiles().finished(2);
    let summary = profiles[0].summary();
    let expected = if mode == Mode::Opcode && installation().zts { Mode::Sample } else { mode };
    assert_eq!((profiles[0].mode(), profiles[1].mode()), (expected, Mode::Sample));
    assert_eq!((&*summary.method, &*profiles[0].url(), summary.status), ("POST", "/work.php?page=this", Some(404)));
    assert_eq!((summary.pid.to_string(), &*summary.sapi), (pid, "fpm-fcgi"));
    profiles[0].assert_has(&["*/www/work.php > handle > work"]);
    assert_ne!(summary.run, profiles[1].summary().run);
}

#[test]
fn settings_come_from_admin_values_then_parameters_then_the_environment_then_ini() {
    require!(Fpm);
    let period = |site: Site, queries: &[&str]| -> Vec<u64> {
        let server = site.ini("prof.enable", 1).ini("prof.period", "2ms").fpm();
        for query in queries {
            server.get(&format!("/pid.php?{query}")).ok();
        }
        server.profiles().finished(queries.len()).iter().map(|profile| profile.summary().period_ns / MS).collect()
    };
    let with_env = || Site::default().pool("env[PROF_PERIOD] = 3ms");
    assert_eq!(period(Site::default().env("PROF_PERIOD", "6ms"), &[""]), [2], "FPM clears the environment");
    assert_eq!(period(Site::default().env("PROF_PERIOD", "6ms").pool("clear_env = no"), &[""]), [6]);
    assert_eq!(period(with_env().pool("php_value[prof.period] = 7ms"), &["", "prof_period=4ms", ""]), [3, 4, 3]);
    assert_eq!(period(with_env().pool("php_admin_value[prof.period] = 5ms"), &["", "prof_period=4ms"]), [5, 5]);
}

#[test]
fn a_pool_can_enable_profiling_and_ini_get_sees_it() {
    require!(Fpm);
    let site = Site::default().pool("php_admin_flag[prof.enable] = on").pool("php_admin_value[prof.period] = 5ms");
    let server = site.page("ini.php", "echo ini_get('prof.period');").fpm();
    assert_eq!(server.get("/ini.php?prof_enable=0").body, "5ms");
    server.profiles().finished(1);
}

#[test]
fn a_relative_directory_is_refused() {
    require!(Fpm);
    let server = Site::default().ini("prof.dir", "profiles").ini("prof.enable", 1).fpm();
    server.get("/pid.php").ok();
    let log = wait_for("the log", || server.log().pop());
    assert!(log.contains("absolute") && !server.scratch.join("www/profiles").exists(), "{log}");
}

#[test]
fn a_directory_that_cannot_be_written_harms_no_request_and_floods_no_log() {
    require!(Fpm);
    let site = Site::default().ini("prof.enable", 1).ini("display_errors", 1);
    site.scratch.mkdir("profiles", 0o555);
    let server = site.fpm();
    let pid = server.get("/pid.php").ok().body;
    let request = || assert_eq!(server.get("/pid.php").ok().body, pid);
    wait_for("the log", || (request(), server.log().pop()).1);
    (0..50).for_each(|_| request());
    let log = server.log();
    assert!(log.len() == 1 && log[0].contains("Permission denied"), "{log:?}");
}

#[test]
fn a_cold_opcache_is_noted() {
    require!(Fpm);
    let server = Site::default().opcache().ini("prof.enable", 1).fpm();
    server.get("/work.php").ok();
    server.get("/work.php").ok();
    let profiles = server.profiles().finished(2);
    assert_eq!([profiles[0].warns_of("opcache"), profiles[1].warns_of("opcache")], [true, false]);
    assert!(profiles[1].summary().optimized);
}

#[test]
fn work_after_the_response_is_in_the_profile() {
    require!(Fpm);
    let server = Site::default().page("late.php", "fastcgi_finish_request(); work();").fpm();
    server.get("/late.php?prof_enable=1").ok();
    server.profiles().finished(1)[0].assert_has(&["*late.php > work"]);
}

#[test]
fn our_threads_start_with_the_first_profile_and_park_after_it() {
    require!(Fpm);
    let server = Site::default().page("threads.php", "report([count(threads()), ticks()]);").fpm();
    let state = || server.get("/threads.php").json();
    assert_eq!(state(), json!([1, 0]));
    server.get("/work.php?prof_enable=1").ok();
    server.profiles().finished(1);
    wait_for("a quarter of a second without a tick", || {
        let before = state();
        std::thread::sleep(std::time::Duration::from_millis(250));
        (state() == before).then_some(())
    });
    assert_eq!([proc_status(server.master.pid(), "Threads"), proc_status(server.workers()[0], "Threads")], [1, 3]);
}

fn a_request_that_fpm_kills_leaves_its_profile(mode: Mode) {
    require!(Fpm);
    let site = any_mode().pool("request_terminate_timeout = 2").ini("prof.min_duration", "200ms");
    let server = site.fpm();
    assert_eq!(server.get(&format!("/work.php?sleep=600000&{}", query(Some(mode)))).status, 502);
    let profile = server.profiles().wait_for("a writer that has gone", |profile| profile.state() != State::Running);
    assert_eq!((profile.state(), &*profile.url()), (State::Unfinished, "/work.php"));
    assert!(profile.total(Metric::Wall, "*work.php > handle > usleep") > 50 * MS, "{profile:?}");
}

fn a_worker_serves_on_after_fatal_errors(mode: Mode) {
    require!(Fpm);
    let site = any_mode().opcache().ini("memory_limit", "8M");
    let server = site.page("hog.php", "function hog() { for (;;) { $kept[] = str_repeat('x', 5000); } } hog();").fpm();
    let pid = server.get("/pid.php").body;
    for _ in 0..3 {
        assert_eq!(server.get(&format!("/hog.php?{}", query(Some(mode)))).status, 500);
        assert_eq!(server.get("/work.php").ok().body, pid);
    }
    for profile in server.profiles().finished(3) {
        assert_eq!((profile.summary().outcome(), profile.summary().status), (Outcome::MemoryLimit, Some(500)));
    }
}

fn preloading_and_a_reload(mode: Mode) {
    require!(Fpm);
    let site = Site::default().jit().ini("prof.enable", 1).ini("prof.mode", mode.name()).workers(2);
    let preload = site.scratch.write(
        "preload.php",
        "<?php function preloaded($n) { return $n < 2 ? $n : preloaded($n - 1) + preloaded($n - 2); }",
    );
    let site = site.ini("opcache.preload", preload.display()).ini("opcache.preload_user", "www-data");
    let server = site.page("page.php", "echo preloaded(10);").fpm();
    for round in 1..=2 {
        (0..50).for_each(|_| assert_eq!(server.get("/page.php").ok().body, "55"));
        let profiles = server.profiles().finished(50 * round);
        assert!(profiles.iter().all(|profile| profile.url() == "/page.php" && profile.mode() == mode));
        assert!(mode != Mode::Trace || profiles.iter().all(|profile| profile.calls("preloaded") == 177));
        assert_eq!(proc_status(server.master.pid(), "Threads"), 1);
        server.reload();
    }
    server.assert_healthy();
}

#[test]
fn a_thousand_requests_in_mixed_modes_answer_alike() {
    require!(Fpm);
    let page = "function steps($n) { for ($i = 0; $i < $n; $i++) { yield $i; } }
        class Sum { public $total = 0; function add($n) { $this->total += $n % 7; } }
        $sum = new Sum;
        foreach (steps(300) as $step) { try { $step % 50 ? $sum->add($step) : intdiv(1, 0); } catch (Error $e) {} }
        report([md5($sum->total), isset($_GET['jit']) && jit_is_on()]);";
    let server = any_mode().jit().workers(2).page("page.php", page).fpm();
    // The very first request is hooked, while the cache is empty.
    let expected = server.get(&format!("/page.php?{}", query(Some(Mode::Opcode)))).ok().body;
    let workers = wait_for("two workers", || Some(server.workers()).filter(|workers| workers.len() == 2));
    in_parallel(2, 1000, |request| {
        assert_eq!(server.get(&format!("/page.php?{}", query(in_turn(request)))).ok().body, expected);
    });
    assert_eq!(server.get("/page.php?jit").json()[1], installation().has(Feature::Since(80000)));
    assert_eq!(server.workers(), workers);
    for profile in server.profiles().finished(801) {
        match profile.mode() {
            Mode::Trace => assert_eq!(profile.calls("Sum::add"), 294),
            Mode::Opcode => assert!(profile.own(Metric::Ops, "Sum::add") >= 294 && !profile.summary().optimized),
            _ => {}
        }
    }
    if !installation().zts {
        server.assert_healthy();
    }
}

fn a_workers_size_stays_flat(mode: Mode) {
    require!(Fpm);
    let page = "for ($i = 0; $i < 200; $i++) { $kept[] = str_repeat('x', 5000); } $kept[] = &$kept; echo resident();";
    let server = any_mode().opcache().page("page.php", page).fpm();
    let serve = |count: usize| {
        let sizes =
            (0..count).map(|request| server.get(&format!("/page.php?{}", query((request % 2 == 0).then_some(mode)))));
        // The least of the last few, when the collector has no backlog.
        sizes.map(|size| size.ok().body.parse::<u64>().unwrap()).collect::<Vec<_>>()[count - 20..]
            .iter()
            .copied()
            .min()
            .unwrap()
    };
    let (warm, end) = (serve(100), serve(soak(400, 10_000)));
    note!("resident {warm} then {end}");
    assert!(end < warm + MB);
}

in_every_mode!(
    a_fastcgi_parameter_profiles_that_request_alone,
    a_request_that_fpm_kills_leaves_its_profile,
    a_worker_serves_on_after_fatal_errors,
    preloading_and_a_reload,
    a_workers_size_stays_flat,
);
