//! One profile for each of the requests that a loop interleaves.

use prof_tests::*;

use super::{Loop, in_every_loop};

/// Two routes that share no function, and `handle`, which profiles one request in the mode `$argv[1]`.
pub(super) const ROUTES: &str = r"function cart_work() { spin(3); } function cart_wait() { pause(30); }
    function search_work() { spin(3); } function search_wait() { pause(10); }
    function search_child() { pause(5); search_work(); }
    function cart() { cart_work(); cart_wait(); cart_work(); }
    function search() { search_work(); spawn('search_child'); search_wait(); search_wait(); }
    function handle($route) {
        Prof\start(['follow' => true, 'mode' => $GLOBALS['argv'][1]]) or print('not started');
        Prof\label('route', $route);
        $route();
        Prof\stop() or print('not stopped');
    }";

#[track_caller]
pub(super) fn assert_routes_are_apart(profiles: &[Recorded]) {
    let (mut work, mut cut_short) = (0, Vec::new());
    for profile in profiles {
        let route = &profile.labels()["route"];
        let other = if route == "cart" { "search" } else { "cart" };
        let names = profile.names(Kind::User);
        assert!(!names.iter().any(|name| name.starts_with(other)), "{route} has {names:?}");
        let [own, child] = [&format!("{route}_wait"), "search_child"].map(|it| profile.total(Metric::Suspended, it));
        assert!(own > 0 && (route == "cart" || child > 0), "{profile:?}");
        cut_short.extend((own < 18 * MS || route == "search" && child < 4 * MS).then_some(profile));
        // The other requests use forty times as much.
        assert!(profile.summary().cpu_ns < 40 * MS, "{} {profile:?}", profile.summary().cpu_ns);
        work += profile.total(Metric::Wall, &format!("{route}_work"));
    }
    // A task may lose its processor after it has set its timer, and before it is suspended.
    assert!(cut_short.len() <= 2, "{cut_short:?}");
    assert!(work > profiles.len() as u64 * 3 * MS, "{work}");
}

fn fifty_overlapping_requests_get_fifty_profiles(it: Loop) {
    let code = "for ($i = 0; $i < 50; $i++) { spawn(fn () => handle($i % 2 ? 'cart' : 'search')); } run_loop();";
    for mode in [Mode::Sample, Mode::Trace] {
        let ran = it.php(&format!("{ROUTES} {code}")).ready_for(mode).run().clean();
        let profiles = ran.profiles().finished(50);
        assert_eq!(ran.stdout, "");
        assert_routes_are_apart(&profiles);
        for profile in profiles.iter().filter(|_| mode == Mode::Trace) {
            assert_eq!(profile.calls("*_work"), 2, "{profile:?}");
        }
    }
}

/// Each turn is shorter than a period.
fn short_turns_add_up_to_their_time(it: Loop) {
    let code = r"function red() { spin(0.2); } function blue() { spin(0.4); }
        foreach (['red', 'blue'] as $name) {
            spawn(function () use ($name, $argv) {
                Prof\start(['follow' => true, 'period' => '1ms']);
                for ($end = hrtime(true) + $argv[1] * 2e9; hrtime(true) < $end;) { clocked('running', $name); pause(1); }
            });
        }
        run_loop(); report(array_values($truth['running']));";
    assert_converges(0.15, |seconds| {
        let ran = it.php(code).arg(seconds).run().clean();
        let (profile, truth) = (ran.profiles().merged(), ran.numbers::<2>());
        let error = |at: usize| profile.total(Metric::Wall, ["red", "blue"][at]) as f64 / truth[at] as f64 - 1.0;
        error(0).abs().max(error(1).abs())
    });
}

fn a_profile_ends_with_its_task_and_leaves_the_others_alone(it: Loop) {
    let code = r"function start($name) { $started = Prof\start(['follow' => true]); Prof\label('name', $name); return $started; }
        function left_behind() { pause(40); work(); }
        spawn(function () use (&$seen) { $seen = [start('ends'), start('ends')]; spawn('left_behind'); pause(1); });
        spawn(function () use (&$seen) { $seen[] = Prof\is_running(); $seen[] = Prof\stop(); });
        $seen[] = Prof\start(); Prof\label('name', 'whole');
        spawn(function () { start('inner'); pause(1); Prof\stop(); });
        run_loop();
        $seen[] = Prof\is_running();
        report($seen);";
    let ran = it.php(code).run().clean();
    assert_eq!(ran.json(), json!([true, false, false, null, true, true]));
    for profile in ran.profiles().finished(3) {
        let is_whole = profile.labels()["name"] == "whole";
        assert_eq!((profile.summary().follows_fibers, profile.has("left_behind > work")), (!is_whole, is_whole));
    }
}

in_every_loop!(
    fifty_overlapping_requests_get_fifty_profiles,
    short_turns_add_up_to_their_time,
    a_profile_ends_with_its_task_and_leaves_the_others_alone,
);

#[test]
fn without_fibers_it_follows_the_script() {
    let profile = Php::code(r"Prof\start(['follow' => true]); work();").profile();
    assert!(profile.state() == State::Finished && profile.total(Metric::Wall, "work") > 0, "{profile:?}");
}

#[test]
fn what_cannot_follow_is_refused() {
    let code = r"foreach ([['follow' => 'yes'], ['follow' => true, 'mode' => 'alloc']] as $options) {
            try { Prof\start($options); } catch (Error $error) { echo $error->getMessage(); }
        }";
    let said = Php::code(code).run().clean().stdout.clone();
    assert!(said.contains("true or false for \"follow\"") && said.contains("share one heap"), "{said}");
}

#[test]
fn past_the_limit_no_more_start_and_a_fork_leaves_them_to_the_parent() {
    require!(Since(80100));
    let code = r"for ($started = $i = 0; $i < 1025; $i++) {
            $fibers[] = $fiber = new Fiber(fn () => Fiber::suspend(Prof\start(['follow' => true, 'min_duration' => '1h'])));
            $started += $fiber->start();
        }
        if (bare_fork() === 0) { array_map(fn ($it) => $it->resume(), $fibers); exit((int) Prof\is_running()); }
        report([$started, bare_wait()]);";
    let ran = Php::code(code).helper().run().ok();
    assert_eq!(ran.numbers(), [1024, 0]);
    ran.assert_logged(&["1024 profiles follow fibers already"]);
}
