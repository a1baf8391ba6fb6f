//! `alloc` mode: who allocates, who keeps, and no change to PHP's own figures.

use prof_tests::*;

fn alloc(code: &str) -> Php {
    Php::code(code).mode(Mode::Alloc).ini("memory_limit", "-1")
}

/// Asserts that each sampled figure is within 5% of its truth over four runs, and within 12% in each of them.
#[track_caller]
fn assert_within_five_percent(php: impl Fn() -> Php, figures: impl Fn(&Ran, &Recorded) -> Vec<(u64, u64)>) {
    let runs = [(); 4].map(|()| php().run().clean()).map(|ran| figures(&ran, &ran.profile()));
    note!("found and true: {runs:?}");
    for figure in 0..runs[0].len() {
        let pairs = runs.each_ref().map(|run| run[figure]);
        for (found, truth) in pairs {
            assert_near("one run", found, truth, 0.12);
        }
        assert_near("all runs", pairs.iter().map(|it| it.0).sum(), pairs.iter().map(|it| it.1).sum(), 0.05);
    }
}

#[test]
fn two_functions_allocate_one_to_nine() {
    // With their headers, these strings take 64 and 1,024 bytes.
    let code = "function little() { for ($i = 0; $i < 16; $i++) { $text = str_repeat('x', 32); } }
        function much() { for ($i = 0; $i < 9; $i++) { $text = str_repeat('x', 992); } }
        for ($round = 0; $round < 100000; $round++) { little(); much(); }";
    require!(Native, Release);
    assert_within_five_percent(
        || alloc(code),
        |_, profile| {
            let [bytes, counts] =
                [Metric::Alloc, Metric::Allocs].map(|metric| ["little", "much"].map(|it| profile.total(metric, it)));
            vec![(bytes[0], 102_400_000), (bytes[1], 921_600_000), (counts[0], 1_600_000), (counts[1], 900_000)]
        },
    );
}

#[test]
fn one_function_keeps_fifty_megabytes_while_another_churns_five_gigabytes() {
    let code = "function keep() { for ($i = 0; $i < 100; $i++) { $GLOBALS['kept'][] = str_repeat('x', 992); } }
        function churn() { for ($i = 0; $i < 2500; $i++) { $text = str_repeat('x', 4064); } }
        for ($round = 0; $round < 500; $round++) { keep(); churn(); }
        report([memory_get_usage()]);";
    require!(Native, Release);
    assert_within_five_percent(
        || alloc(code),
        |ran, profile| {
            assert!(profile.total(Metric::Live, "churn") < 2 * MB, "{profile:?}");
            vec![
                (profile.total(Metric::Live, "keep"), ran.numbers::<1>()[0]),
                (profile.total(Metric::Alloc, "churn"), 5_120_000_000),
            ]
        },
    );
}

#[test]
fn a_helper_that_churns_for_one_caller_stays_precise_for_another() {
    let code = "function make($size) { return str_repeat('x', $size); }
        function churn() { for ($i = 0; $i < 600000; $i++) { make(16352); } }
        function keep() { for ($i = 0; $i < 50000; $i++) { $text = make(992); } }
        churn();
        keep();
        keep();
        keep();
        keep();";
    require!(Native, Release);
    assert_within_five_percent(
        || alloc(code),
        |_, profile| {
            let lines = profile.by_line(Metric::Alloc, "*main.php");
            Vec::from_iter((5..=8).map(|line| (lines[&line], 51_200_000)))
        },
    );
}

#[test]
fn one_stack_is_told_apart_under_different_spans() {
    let code = "$make = fn () => str_repeat('x', 1 << 20);
        foreach (['a', 'b', 'a', 'c'] as $name) { Prof\\span($name, $make); }";
    let profile = alloc(code).profile();
    assert_eq!(["a", "b", "c"].map(|span| profile.total(Metric::Alloc, span) / MB), [2, 1, 1], "{profile:?}");
}

#[test]
fn fibers_that_run_the_same_code_keep_their_own_spans() {
    require!(Since(80100));
    let code = "$make = function () { Fiber::suspend(); $text = str_repeat('x', 1 << 20); Fiber::suspend(); };
        foreach (['a', 'b'] as $name) { ($fibers[] = new Fiber(fn () => Prof\\span($name, $make)))->start(); }
        foreach ($fibers as $fiber) { $fiber->resume(); }";
    let profile = alloc(code).profile();
    assert_eq!(["a", "b"].map(|span| profile.total(Metric::Alloc, span) / MB), [1, 1], "{profile:?}");
}

#[test]
fn growing_strings_growing_arrays_and_huge_blocks_are_held_once() {
    let code = "function append() { $text = ''; for ($i = 0; $i < 200000; $i++) { $text .= '0123456789012345678901234567890123456789'; } return $text; }
        function push() { $list = []; for ($i = 0; $i < 500000; $i++) { $list[] = $i; } return $list; }
        function huge() { return str_repeat('x', 30 << 20); }
        foreach (['append', 'push', 'huge'] as $make) {
            $before = memory_get_usage(); $kept[] = $make(); $sizes[] = memory_get_usage() - $before;
        }
        report($sizes);";
    require!(Native);
    assert_within_five_percent(
        || alloc(code),
        |ran, profile| {
            let [append, push, huge] = ran.numbers();
            let live = |name| profile.total(Metric::Live, name);
            vec![
                (live("append"), append),
                (live("push"), push),
                (live("huge"), huge),
                (profile.total(Metric::Alloc, "huge"), huge),
            ]
        },
    );
}

#[test]
fn the_default_interval_suits_a_small_request() {
    let code = "function keep() { for ($i = 0; $i < 2000; $i++) { $kept[] = str_repeat('x', 992); } return $kept; }
        $before = memory_get_usage(); $kept = keep(); report([memory_get_usage() - $before]);";
    require!(Native, Release);
    assert_within_five_percent(
        || alloc(code),
        |ran, profile| vec![(profile.total(Metric::Live, "keep"), ran.numbers::<1>()[0])],
    );
}

#[test]
fn an_interval_of_one_counts_every_allocation_on_its_line() {
    let code = "function make($size) { for ($i = 0; $i < 1000; $i++) {
            $a = str_repeat('x', $size);
            $b = str_repeat('y', $size); $c = $a . $b;
        } } make(100);";
    let profile = alloc(code).set("alloc_interval", "1").profile();
    let lines = profile.by_line(Metric::Allocs, "make");
    assert_eq!([lines[&2], lines[&3], profile.summary().alloc_interval], [1000, 2000, 1]);
    assert_eq!(profile.own(Metric::Allocs, "make > str_repeat"), 2000);
    assert_eq!(profile.total(Metric::Live, "make > str_repeat"), 0);
    assert_eq!(alloc("").set("alloc_interval", "4K").profile().summary().alloc_interval, 4096);
}

#[test]
fn live_is_taken_at_the_end_of_the_script_and_at_the_peak() {
    let code = "function passing() { return str_repeat('x', 40 << 20); }
        function lasting() { return str_repeat('x', 10 << 20); }
        class Holder { public $text; }
        $holder = new Holder; $holder->text = passing(); $holder->text = null; $holder->text = lasting();";
    let profile = alloc(code).profile();
    assert_near("peak", profile.total(Metric::Peak, "passing"), 40 * MB, 0.05);
    assert_near("live", profile.total(Metric::Live, "lasting"), 10 * MB, 0.05);
    assert_eq!([profile.total(Metric::Live, "passing"), profile.total(Metric::Peak, "lasting")], [0, 0]);
}

#[test]
fn live_is_taken_at_stop() {
    let code = "function keep() { return str_repeat('x', 10 << 20); }
        $earlier = keep();
        Prof\\start(['mode' => 'alloc']); $kept = keep(); unset($earlier); Prof\\stop();
        unset($kept);";
    assert_near("live", Php::code(code).profile().total(Metric::Live, "keep"), 10 * MB, 0.05);
}

#[test]
fn a_script_that_dies_at_the_limit_shows_who_held_the_memory() {
    let code = "function hoard() { for ($i = 0; $i < 24000; $i++) { $kept[] = str_repeat('x', 992); } return $kept; }
        function last_straw() { return str_repeat('x', 20 << 20); }
        register_shutdown_function(function () { $GLOBALS['kept'] = null; });
        $kept = hoard(); last_straw();";
    require!(Release);
    let profile = alloc(code).ini("memory_limit", "40M").run_unchanged().profile();
    assert_eq!(profile.summary().outcome(), Outcome::MemoryLimit);
    assert_near("live", profile.total(Metric::Live, "hoard"), 24 * MB, 0.2);
    // It holds the error's message, which a sample may hit.
    assert!(profile.total(Metric::Live, "last_straw") < MB, "{profile:?}");
}

fn a_death_names_the_allocation_that_failed_and_the_limit_that_was_hit(mode: Mode) {
    let code = "register_shutdown_function(function () { ini_set('memory_limit', '-1'); });
        function import() { $size = 200 << 20;
            return str_repeat('x', $size); }
        import();";
    let profile = Php::code(code).mode(mode).ini("memory_limit", "64M").run().profile();
    let failed = profile.summary().failed_allocation.as_ref().unwrap();
    let stack = Vec::from_iter(failed.stack.iter().map(|frame| frame.line));
    assert_eq!((&*failed.stack[0].function, &*stack), (&b"import"[..], &[3, 4][..]));
    assert_eq!([failed.bytes / MB, profile.summary().memory_limit / MB], [200, 64]);
}

fn the_peak_is_what_php_says(mode: Mode) {
    // While PHP moves the growing array, its figures count both places.
    let code = "for ($i = 0; $i < 3000000; $i++) { $ids[] = $i; } usleep(20000); report([memory_get_peak_usage()]);";
    require!(Native);
    let ran = Php::code(code).mode(mode).ini("memory_limit", "-1").run().clean();
    let (profile, [peak]) = (ran.profile(), ran.numbers());
    assert_near("the peak", profile.summary().peak_memory, peak, 0.001);
    assert!(profile.run().timeline.memory.iter().all(|point| point.bytes <= profile.summary().peak_memory));
}

#[test]
fn a_running_worker_shows_which_stack_grows() {
    let code = "function leak() { $GLOBALS['kept'][] = str_repeat('x', 20000); }
        function steady() { $GLOBALS['cache'] = str_repeat('x', 4 << 20); }
        for (steady();;) { leak(); usleep(5000); }";
    let php = alloc(code).spawn();
    let series = |profile: &Recorded, name| -> Vec<u64> {
        let inside = profile.containing(name);
        let held = |at: &prof_profile::Snapshot| {
            at.nodes.iter().zip(&at.bytes).filter(|it| inside[*it.0 as usize]).map(|it| it.1).sum()
        };
        profile.run().timeline.live.iter().map(held).filter(|&bytes| bytes > 0).collect()
    };
    let profile = php
        .profiles()
        .wait_for("growth", |profile| matches!(series(profile, "leak")[..], [first, .., last] if last > first + MB));
    let steady = series(&profile, "steady");
    assert!(steady.len() >= 2 && steady.iter().all(|&bytes| bytes == steady[0]), "{steady:?}");
    assert!(profile.total(Metric::Live, "leak") > MB);
}

#[test]
fn phps_memory_figures_and_limit_stay_the_same() {
    let code = "
        $start = memory_get_usage();
        for ($i = 0; $i < 100000; $i++) { $small[] = \"text $i\"; }
        $text = ''; for ($i = 0; $i < 3000; $i++) { $text .= str_repeat('x', 1000); }
        report([memory_get_usage() - $start, memory_get_peak_usage() - $start, memory_get_usage(true)]);
        $small = $text = null;
        report([gc_mem_caches() >> 16, memory_get_usage() - $start]);
        // These fit only if the allocator collects the free slots of the first size.
        for ($i = 0; $i < 100000; $i++) { $small[] = str_repeat('x', 100); }
        $small = null;
        register_shutdown_function(function () { echo $GLOBALS['i']; });
        for ($i = 0;; $i++) { $large[] = str_repeat('x', 100000); }";
    // A trace is left out, as the engine's observer adds a little to each function.
    for (mode, interval) in [(Mode::Sample, "auto"), (Mode::Opcode, "auto"), (Mode::Alloc, "auto"), (Mode::Alloc, "1")]
    {
        let php = Php::code(code).mode(mode).set("alloc_interval", interval).ini("memory_limit", "32M");
        assert!(php.run_unchanged().stderr.contains("Allowed memory size"));
    }
}

#[test]
fn without_zends_allocator_it_works_or_says_why_not() {
    let php = alloc("function keep() { return str_repeat('x', 10 << 20); } $kept = keep(); echo 'ran';");
    let ran = php.with_malloc().run().ok();
    assert_eq!(ran.stdout, "ran");
    if ran.log().is_empty() {
        assert_near("live", ran.profile().total(Metric::Live, "keep"), 10 * MB, 0.05);
    } else {
        ran.assert_logged(&["USE_ZEND_ALLOC"]);
    }
}

in_every_mode!(a_death_names_the_allocation_that_failed_and_the_limit_that_was_hit, the_peak_is_what_php_says);
