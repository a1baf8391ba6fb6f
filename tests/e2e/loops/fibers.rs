//! Very many fibers, very short ones, and those that end badly.

use prof_tests::*;

#[test]
fn a_fiber_that_runs_for_microseconds_stands_below_its_own_resumer() {
    require!(Since(80100), Native);
    let code = "function red() { for ($text = str_repeat('x', 2500);;) { md5($text); Fiber::suspend(); } }
        function blue() { for ($text = str_repeat('x', 2500);;) { sha1($text); Fiber::suspend(); } }
        function left($fiber) { $fiber->resume(); } function right($fiber) { $fiber->resume(); }
        ($red = new Fiber('red'))->start(); ($blue = new Fiber('blue'))->start();
        for ($end = hrtime(true) + $argv[1] * 1e9; hrtime(true) < $end;) { left($red); right($blue); }";
    assert_converges(0.05, |seconds| {
        let profile = Php::code(code).mode(Mode::Sample).set("period", "200us").arg(seconds).profile();
        let wall = |pattern| profile.total(Metric::Wall, pattern) as f64;
        let right = wall("left > Fiber::resume > red") + wall("right > Fiber::resume > blue");
        assert!(right > 0.0, "{profile:?}");
        let wrong = wall("red") + wall("blue") - right;
        // Four fifths of the time or more is in the two hashes, also in a build that switches slowly.
        let lost = 0.75 - (wall("red > md5") + wall("blue > sha1")) / profile.sum(Metric::Wall) as f64;
        (wrong / right * 5.0).max(lost)
    });
}

#[test]
fn a_long_wait_is_not_lost_among_millions_of_short_ones() {
    require!(Since(80100), Native);
    let code = "function once() { Fiber::suspend(); } function thrice() { Fiber::suspend(); }
        function rare() { Fiber::suspend(); }
        function churn() { for (;;) { once(); thrice(); thrice(); thrice(); } }
        for ($i = 0; $i < 4; $i++) { ($fibers[] = new Fiber('churn'))->start(); }
        function rounds($fibers, $seconds) {
            for ($end = hrtime(true) + $seconds * 1e9; hrtime(true) < $end;) { foreach ($fibers as $it) { $it->resume(); } }
        }
        $first = lap(fn () => rounds($fibers, $argv[1] / 2));
        ($rare = new Fiber('rare'))->start();
        $second = lap(fn () => rounds($fibers, $argv[1] / 2));
        $rare->resume();
        report([$first + $second, $second]);";
    assert_converges(0.08, |seconds| {
        let ran = Php::code(code).mode(Mode::Sample).set("period", "200us").arg(seconds).run().clean();
        let (profile, [whole, rare]) = (ran.profile(), ran.numbers());
        let suspended = |name| profile.total(Metric::Suspended, name) as f64;
        // At any moment, three or four of them are suspended.
        let churn = suspended("churn") / whole as f64;
        let errors = [suspended("rare") / rare as f64 - 1.0, suspended("once") / suspended("churn") - 0.25];
        errors.into_iter().fold((3.0 - churn).max(churn - 4.0), |worst, error| worst.max(error.abs()))
    });
}

#[test]
fn ten_thousand_suspended_fibers_make_a_small_profile() {
    require!(Since(80100), Native);
    let code = "function idle() { Fiber::suspend(); } function waiting() { Fiber::suspend(); }
        for ($i = 0; $i < 10000; $i++) { ($fibers[] = new Fiber($i % 4 ? 'idle' : 'waiting'))->start(); }
        report([lap(fn () => usleep(500000))]);";
    let php = Php::code(code).ini("memory_limit", "-1").ini("fiber.stack_size", "64K");
    let ran = php.mode(Mode::Sample).run().clean();
    let (profile, [asleep]) = (ran.profile(), ran.numbers());
    let [idle, waiting] = ["idle", "waiting"].map(|name| profile.total(Metric::Suspended, name));
    assert!(idle + waiting >= 10_000 * asleep && idle + waiting <= 10_000 * profile.summary().duration_ns);
    assert_near("three in four", idle, 3 * waiting, 0.01);
    assert!(profile.run().timeline.parks.len() <= 2_000 && profile.profile.stacks.nodes().len() < 50, "{profile:?}");
    assert!(std::fs::metadata(&profile.path).unwrap().len() < MB / 2);
}

fn fibers_that_nest_throw_and_are_dropped_change_nothing(mode: Mode) {
    require!(Since(80100));
    let code = "function steps() { yield Fiber::suspend(1); }
        function inner() { try { foreach (steps() as $_) { throw new Exception('x'); } } finally { spin(0.01); } }
        function outer($i) {
            ($fiber = new Fiber('inner'))->start();
            Fiber::suspend();
            try { [fn () => $fiber->resume(), fn () => $fiber->throw(new Exception()), 'time'][$i % 3](); }
            catch (Exception $_) { echo $i % 10; }
        }
        for ($i = 0; $i < 3000; $i++) {
            ($fiber = new Fiber('outer'))->start($i);
            $i % 5 ? $fiber->resume() : $kept[$i % 50] = $fiber;
        }
        register_shutdown_function(function () use (&$kept) { $kept = null; spin(20); });
        (new Fiber(fn () => no_such_function()))->start();";
    let ran = Php::code(code).mode(mode).set("period", FASTEST).run_unchanged();
    assert!(ran.profile().total(Metric::Suspended, "[fiber] > inner > steps > Fiber::suspend") > 0);
}

#[test]
fn a_program_without_fibers_has_no_such_metric() {
    let profile = Php::code("work();").mode(Mode::Sample).profile();
    assert!(profile.profile.values(Metric::Suspended).is_none() && !profile.has("[fiber]"), "{profile:?}");
}

in_every_mode!(fibers_that_nest_throw_and_are_dropped_change_nothing);
