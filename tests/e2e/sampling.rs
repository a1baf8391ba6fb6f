//! `sample` mode: the right function, line and amount of time.

use prof_tests::*;

fn assert_accurate(case: impl Fn() -> Php) {
    require!(Native);
    assert_converges(0.08, |seconds| {
        let ran = case().arg(seconds).mode(Mode::Sample).run().clean();
        ran.profile().misplaced(Metric::Wall, &ran.json())
    });
}

fn truth(name: &str) -> Php {
    Php::with_args([checkout().join(format!("bench/truth/{name}.php"))])
}

/// Alternates `$leaf($text)`, which has no loop and no call, with a loop. `name` is what the leaf is called.
fn leaf_case(name: &str, setup: &str) -> Php {
    Php::code(&format!(
        "{setup}
        function count_up() {{ for ($i = 0; $i < 10000; $i++) {{}} }}
        $text = str_repeat('x', 400000);
        for ($in_leaf = $in_loop = 0, $end = hrtime(true) + $argv[1] * 1e9; ($a = hrtime(true)) < $end;) {{
            $leaf($text); $b = hrtime(true);
            count_up(); $c = hrtime(true);
            $in_leaf += $b - $a;
            $in_loop += $c - $b;
        }}
        report(['{name}' => $in_leaf, 'count_up' => $in_loop]);"
    ))
}

#[test]
fn it_blames_functions_that_never_check_for_an_interrupt() {
    assert_accurate(|| truth("straight"));
}

#[test]
fn it_blames_built_in_functions() {
    assert_accurate(|| truth("builtins"));
}

#[test]
fn it_blames_built_in_functions_under_the_jit() {
    require!(Since(80000));
    assert_accurate(|| truth("builtins").jit());
}

#[test]
fn it_does_not_fall_into_step_with_periodic_work() {
    assert_accurate(|| truth("lockstep"));
}

#[test]
fn it_does_not_inflate_small_calls() {
    assert_accurate(|| truth("small_calls"));
}

#[test]
fn it_blames_a_closure() {
    assert_accurate(|| leaf_case("{closure:main.php:1}", "$leaf = function ($text) { return ($text . $text)[0]; };"));
}

#[test]
fn it_blames_a_generator() {
    let setup = "function joiner() { for (;;) { $text = yield; $first = ($text . $text)[0]; } }
        $leaf = [joiner(), 'send'];";
    assert_accurate(|| leaf_case("joiner", setup));
}

/// The share of a case's time in the stacks that pass a test.
fn share_in(case: Php, seconds: f64, test: impl Fn(&[String]) -> bool) -> f64 {
    let profile = case.arg(seconds).mode(Mode::Sample).ini("prof.period", "200us").profile();
    let chosen = profile.values(Metric::Wall).filter(|&(node, _)| test(&profile.stack(node)));
    chosen.map(|(_, ns)| ns).sum::<u64>() as f64 / profile.summary().duration_ns as f64
}

#[test]
fn a_generator_that_runs_for_microseconds_stands_under_the_call_that_resumed_it() {
    require!(Native);
    let is_misplaced = |stack: &[String]| match stack {
        [.., caller, leaf] if leaf == "copy_arrays" => caller != "Generator::next",
        [.., caller, leaf] if leaf == "join_text" => caller != "Generator::current" && !caller.ends_with(".php"),
        _ => false,
    };
    // Frames in the heap's first chunk take no system call to read. These strings leave no room there.
    let code = "for ($i = 0; $i < 20000; $i++) { $held[] = str_repeat('x', $i % 400); }";
    let crowded =
        || Php::code(&format!("{code} require '{}';", checkout().join("bench/truth/generator.php").display()));
    assert_converges(0.01, |seconds| share_in(truth("generator"), seconds, is_misplaced));
    assert_converges(0.01, |seconds| share_in(crowded(), seconds, is_misplaced));
}

/// With the JIT, some releases are never interrupted, and the ticker walks a stack that moves.
#[test]
fn a_call_that_is_being_prepared_is_no_stack_of_its_own() {
    require!(Native, Since(80000));
    assert_converges(0.002, |seconds| share_in(truth("straight").jit(), seconds, |stack| stack[0] == "spent"));
}

#[test]
fn it_blames_a_fiber() {
    require!(Since(80100));
    let setup = "function joiner() { for (;;) { $text = Fiber::suspend(); $first = ($text . $text)[0]; } }
        $fiber = new Fiber('joiner'); $fiber->start(); $leaf = [$fiber, 'resume'];";
    assert_accurate(|| leaf_case("joiner", setup));
}

#[test]
fn it_names_a_call_that_has_no_frame() {
    // From PHP 8.4, this call is frameless.
    let setup = "$leaf = function ($text) { return str_replace('x', 'yz', $text); };";
    assert_accurate(|| leaf_case("str_replace", setup));
}

#[test]
fn a_sleep_is_wall_time_without_cpu_time() {
    require!(Native);
    let sleep = soak(1, 5);
    let php = Php::code("function nap() { sleep($GLOBALS['argv'][1]); } work(); report(lap('nap')); work();");
    let ran = php.arg(sleep).mode(Mode::Sample).run().clean();
    let (profile, slept) = (ran.profile(), ran.json().as_u64().unwrap());
    assert!(slept >= sleep * 1000 * MS);
    // The margin is for a ticker that is kept waiting at either end.
    assert_near("wall time", profile.own(Metric::Wall, "*main.php > lap > nap > sleep"), slept, 0.15);
    assert!(profile.total(Metric::Cpu, "nap") < 10 * MS, "{profile:?}");
}

fn times_add_up_to_the_run(mode: Mode) {
    require!(Native);
    assert_converges(0.05, |seconds| {
        let php = Php::code("spin($argv[1] * 300); usleep((int) ($argv[1] * 100000)); work();");
        let profile = php.arg(seconds).mode(mode).profile();
        let (summary, correction) = (profile.summary(), profile.run().correction_ns);
        let error = |found: u64, truth: u64| (found as f64 / truth as f64 - 1.0).abs();
        let timeline = profile.run().timeline.samples.iter().map(|sample| sample.wall_ns).sum();
        error(profile.sum(Metric::Wall) + correction, summary.duration_ns)
            .max(error(timeline, summary.duration_ns))
            .max(error(profile.sum(Metric::Cpu) + correction, summary.cpu_ns))
    });
}

#[test]
fn frames_have_files_and_lines() {
    let php = Php::code("require 'app.php';\n\nouter();");
    let php = php.file("app.php", "<?php\nfunction outer() {\n    work();\n\n    work();\n}");
    let ran = php.mode(Mode::Sample).run().clean();
    let profile = ran.profile();
    let lines = profile.by_line(Metric::Wall, "outer");
    assert!(lines.contains_key(&3) && lines.contains_key(&5) && !lines.contains_key(&4), "{lines:?}");
    assert!(profile.by_line(Metric::Wall, "*main.php").contains_key(&3));

    let (outer, path) = (profile.function("outer"), ran.scratch.join("app.php"));
    let file = &profile.profile.stacks[outer.file.unwrap()];
    assert_eq!((outer.line, &*file.path), (2, path.as_os_str().as_encoded_bytes()));
    let stamp = prof_profile::Stamp::of(&path.metadata().unwrap()).unwrap();
    assert_eq!(file.stamp, Some(stamp.of_content(&std::fs::read(&path).unwrap())));
}

/// The share of a function's own time on frames whose line, or range of lines, has this line in it.
fn share_that_may_be_on(profile: &Recorded, function: &str, line: u32) -> f64 {
    let (stacks, is_in) = (&profile.profile.stacks, profile.ending_in(function));
    let frames = profile.values(Metric::Wall).filter(|(node, _)| is_in[node.index()]);
    let frames = frames.map(|(node, ns)| (stacks[stacks[node].frame], ns));
    let on_line = frames.filter(|(it, _)| (it.line..=it.last_line.max(it.line)).contains(&line)).map(|(_, ns)| ns);
    on_line.sum::<u64>() as f64 / profile.own(Metric::Wall, function) as f64
}

#[test]
fn work_that_saves_no_position_is_within_the_range_that_is_shown() {
    require!(Native);
    // It must take far longer than the rest of a round, and than one core takes to see what another has stored.
    let terms = Vec::from_iter((1..=80).map(|term| format!("$a * $a * {term} - $a * {term}.5")));
    let arithmetic = &*format!("$a = ({}) * 0.00001 + 1.1;", terms.join(" + "));
    for (before, hot) in [("$b = $b + 1;", arithmetic), ("mt_rand();", arithmetic), ("$b = $i;", "$c = $text . $text;")]
    {
        let code = format!(
            "function series($text, $end) {{
                for ($a = 1.5, $b = 0, $i = 0; $i % 1000 || hrtime(true) < $end; $i++) {{
                    {before}
                    {hot}
                }}
                return [$a, $b, $c ?? 0];
            }}
            series(str_repeat('x', 20000), hrtime(true) + 3e8);"
        );
        for php in [Php::code(&code), Php::code(&code).opcache(), Php::code(&code).jit()] {
            let profile = php.mode(Mode::Sample).set("period", "200us").profile();
            assert!(share_that_may_be_on(&profile, "series", 4) > 0.7, "{before} {hot}: {profile:?}");
            assert!(share_that_may_be_on(&profile, "series", 1) < 0.1, "{before} {hot}: {profile:?}");
        }
    }
}

#[test]
fn a_built_in_function_keeps_its_line_when_php_shares_a_processor() {
    require!(Native);
    let code = "function compare($words) {
            foreach ($words as $word) {
                levenshtein($word, $word);
            }
        }
        for ($words = array_fill(0, 100, md5('a') . md5('b')), $end = hrtime(true) + 8e8; hrtime(true) < $end;) { compare($words); }";
    let cpu = run(clean_command("sh").args(["-c", "taskset -cp $$ | grep -o '[0-9]*$'"])).ok().stdout;
    let pinned = |php: Php| php.through(["taskset", "-c", cpu.trim()]);
    let _rival = pinned(Php::code("for (;;) {}")).spawn();
    let profile = pinned(Php::code(code)).mode(Mode::Sample).profile();
    let lines = profile.by_line(Metric::Wall, "compare");
    assert!(lines[&3] > lines.values().sum::<u64>() * 9 / 10, "{lines:?}");
}

#[test]
fn a_source_that_changes_during_the_run_does_not_pass_for_the_one_that_ran() {
    let code = "require './app.php'; usleep(50000); file_put_contents('app.php', '<?php // new'); old();";
    let ran = Php::code(code).file("app.php", "<?php function old() { work(); }").mode(Mode::Sample).run().clean();
    let profile = ran.profile();
    let stamp = profile.profile.stacks[profile.function("old").file.unwrap()].stamp;
    assert_ne!(stamp, prof_profile::Stamp::of(&ran.scratch.join("app.php").metadata().unwrap()));
}

#[test]
fn the_period_sets_the_number_of_ticks() {
    let profile = Php::code("spin(300);").mode(Mode::Sample).set("period", "20ms").profile();
    let Summary { ticks, duration_ns, .. } = *profile.summary();
    assert!(ticks >= 2 && ticks <= 2 * duration_ns / (20 * MS) + 2, "{ticks} ticks in {duration_ns} ns");
}

fn it_stays_safe_and_says_so_where_process_vm_readv_is_denied(mode: Mode) {
    require!(Native);
    for denial in ["fail", "kill"] {
        let php =
            Php::code("function steps() { work(); usleep(150000); yield; } foreach (steps() as $_) { echo 'ran'; }");
        let launcher = php.scratch.program("seccomp", &[]);
        let ran = php.through([launcher]).through([denial]).mode(mode).run().ok();
        assert_eq!(ran.stdout, "ran");
        let profile = ran.profile();
        profile.assert_has(&["steps > work"]);
        // A trace does not need the call.
        assert_eq!(profile.warns_of("process_vm_readv"), mode != Mode::Trace, "{profile:?}");
    }
}

#[test]
fn memory_and_file_size_level_off_in_a_long_run() {
    require!(Native);
    let code = "for ($half = 0; $half < 2; $half++) { spin($argv[1] * 500); $sizes[] = resident(); } report($sizes);";
    let mut php = Php::code(code).arg(soak(4, 600)).mode(Mode::Sample).set("period", soak(FASTEST, "auto")).spawn();
    let mut largest = 0;
    wait_for("the end", || {
        let sizes = php.profiles().paths().into_iter().filter_map(|path| path.metadata().ok()).map(|file| file.len());
        largest = sizes.fold(largest, u64::max);
        php.has_ended().then_some(())
    });
    let ran = php.finish().clean();
    let [halfway, end] = ran.numbers();
    note!("resident {halfway} then {end}, largest file {largest}");
    assert!(end < halfway + 4 * MB && largest < 2 * MB);
    assert!(ran.profile().run().timeline.samples.len() <= 20_000);
}

in_every_mode!(times_add_up_to_the_run, it_stays_safe_and_says_so_where_process_vm_readv_is_denied);
