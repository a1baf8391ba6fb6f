//! Running and suspended time in every loop, against the script's own stopwatch.

use prof_tests::*;

use super::{Loop, in_every_loop};

/// Two tasks that compute and wait by turns, and short ones that come and go, for `$argv[1]` seconds.
const TASKS: &str = "function alpha() { spin(2); } function beta() { spin(5); } function brief() { spin(0.3); }
    function slow_query() { pause(20); } function quick_cache() { pause(4); }
    $end = hrtime(true) + $argv[1] * 1e9;
    spawn(function () use ($end) {
        while (hrtime(true) < $end) { clocked('running', 'alpha'); clocked('suspended', 'slow_query'); }
    });
    spawn(function () use ($end) {
        while (hrtime(true) < $end) {
            clocked('running', 'beta');
            spawn(fn () => clocked('running', 'brief'));
            clocked('suspended', 'quick_cache');
        }
    });
    $before = array_sum($truth['running']);
    $whole = lap('run_loop');
    $truth['running']['run_loop'] = $whole - (array_sum($truth['running']) - $before);
    report($truth);";

fn times_are_on_the_right_functions(it: Loop) {
    for mode in Mode::SETTINGS {
        assert_converges(0.05, |seconds| {
            let ran = it.php(TASKS).mode(mode).arg(seconds).run().clean();
            let (profile, truth) = (ran.profile(), ran.json());
            profile.assert_has(&[it.wait(), "lap > slow_query > pause"]);
            profile.assert_lacks(&["alpha > pause", "pause > spin", "[shutdown] > [fiber]"]);
            // It is by the clock, and each stack stands alone.
            let suspended = profile.total(Metric::Suspended, "[fiber]");
            assert_eq!(suspended, profile.sum(Metric::Suspended), "{profile:?}");
            let true_sum = truth["suspended"].as_object().unwrap().values().map(|ns| ns.as_u64().unwrap()).sum();
            let of_sum = suspended.abs_diff(true_sum) as f64 / true_sum as f64;
            let wall = profile.sum(Metric::Wall) + profile.run().correction_ns;
            assert_near("wall time", wall, profile.summary().duration_ns, 0.1);
            let of_suspended = profile.misplaced(Metric::Suspended, &truth["suspended"]);
            // A trace takes its own cost out of the times, and the stopwatch does not.
            let allowed = profile.run().correction_ns as f64 / wall as f64;
            (profile.misplaced(Metric::Wall, &truth["running"]) - allowed).max(of_suspended).max(of_sum)
        });
    }
}

fn the_loops_wait_is_nobody_elses(it: Loop) {
    let code = "function slow_query() { pause(300); } spawn('slow_query'); run_loop();";
    for mode in [Mode::Sample, Mode::Trace] {
        let profile = it.php(code).mode(mode).profile();
        assert!(profile.total(Metric::Wall, it.wait()) > 200 * MS, "{profile:?}");
        assert!(profile.total(Metric::Wall, "slow_query") < 100 * MS, "{profile:?}");
    }
}

fn a_span_around_a_wait_has_its_whole_duration(it: Loop) {
    let code = r"spawn(fn () => report([lap(fn () => Prof\span('fetch', fn () => pause(200)))])); run_loop();";
    for mode in [Mode::Sample, Mode::Trace] {
        let ran = it.php(code).mode(mode).run().clean();
        let (profile, [duration]) = (ran.profile(), ran.numbers());
        let found = profile.total(Metric::Suspended, "fetch") + profile.total(Metric::Wall, "fetch");
        assert_near("the span", found, duration, 0.1);
    }
}

fn a_task_that_is_suspended_at_the_end_or_at_a_kill_counts(it: Loop) {
    let start = "function stuck() { pause(600000); } spawn('stuck');";
    for mode in [Mode::Sample, Mode::Trace] {
        let stops = format!(r"{start} usleep(100000); Prof\stop(); checkpoint('stopped');");
        let mut running = it.php(&stops).mode(mode).spawn();
        let profile = running.profiles().finished(1).remove(0);
        assert!(profile.total(Metric::Suspended, "stuck") >= 100 * MS, "{profile:?}");
        running.wait_for_output("stopped");

        let running = it.php(&format!("{start} run_loop();")).mode(mode).spawn();
        running.profiles().wait_for("the wait", |profile| profile.total(Metric::Suspended, "stuck") > 300 * MS);
        running.signal(Signal::KILL);
        assert!(running.finish().profile().total(Metric::Suspended, "stuck") > 300 * MS);
    }
}

fn a_profile_that_starts_late_has_those_that_were_suspended_before(it: Loop) {
    let code = r"function early() { pause(300); } spawn('early'); usleep(100000);
        Prof\start(['mode' => $argv[1]]); run_loop(); Prof\stop();";
    for mode in [Mode::Sample, Mode::Trace] {
        let profile = it.php(code).ready_for(mode).profile();
        let suspended = profile.total(Metric::Suspended, "[fiber] > early > pause");
        assert!(suspended > 0 && suspended <= profile.summary().duration_ns, "{profile:?}");
    }
}

/// A program may count on running undisturbed from one wait to the next.
fn no_task_is_suspended_for_a_tick(it: Loop) {
    let code = "$inside = $overlaps = 0;
        for ($i = 0; $i < 200; $i++) {
            spawn(function () use (&$inside, &$overlaps) { $overlaps += $inside++; spin(0.5); $inside--; pause(1); });
        }
        run_loop(); echo $overlaps;";
    for mode in Mode::SETTINGS {
        assert_eq!(it.php(code).mode(mode).set("period", FASTEST).run().clean().stdout, "0");
    }
}

fn calls_and_opcodes_are_counted_in_their_own_tasks(it: Loop) {
    let code = "function step() {} function red() { step(); pause(1); step(); } function blue() { pause(1); step(); }
        function starter() { for ($i = 0; $i < 50; $i++) { spawn('red'); spawn('blue'); step(); } }
        spawn('starter'); run_loop();";
    for (mode, metric) in [(Mode::Trace, Metric::Calls), (Mode::Opcode, Metric::Ops)] {
        let profile = it.php(code).mode(mode).profile();
        let counts = ["red > step", "blue > step", "starter > step"].map(|stack| profile.own(metric, stack));
        assert_eq!(counts, [100, 50, 50], "{profile:?}");
    }
}

fn a_long_turn_is_on_the_timeline_with_those_that_it_held_up(it: Loop) {
    let code = "function hog() { pause(1); spin(200); } spawn(fn () => pause(300)); spawn('hog'); run_loop();";
    let profile = it.php(code).mode(Mode::Sample).profile();
    let timeline = &profile.run().timeline;
    assert!(timeline.turns.iter().any(|turn| turn.end_ns - turn.start_ns >= 200 * MS), "{timeline:?}");
    // Batches have cut the first one's wait into many pieces.
    assert_eq!(Vec::from_iter(timeline.parks.iter().map(|park| park.fiber)), [1, 2], "{timeline:?}");
}

in_every_loop!(
    times_are_on_the_right_functions,
    the_loops_wait_is_nobody_elses,
    a_span_around_a_wait_has_its_whole_duration,
    a_task_that_is_suspended_at_the_end_or_at_a_kill_counts,
    a_profile_that_starts_late_has_those_that_were_suspended_before,
    no_task_is_suspended_for_a_tick,
    calls_and_opcodes_are_counted_in_their_own_tasks,
    a_long_turn_is_on_the_timeline_with_those_that_it_held_up,
);
