//! `trace` mode: exact counts for whole stacks.

use std::collections::BTreeMap;

use prof_tests::*;

fn trace(code: &str) -> Recorded {
    Php::code(code).mode(Mode::Trace).run_unchanged().profile()
}

#[track_caller]
fn assert_calls(profile: &Recorded, expected: &[(&str, u64)]) {
    let found: Vec<_> = expected.iter().map(|&(pattern, _)| (pattern, profile.calls(pattern))).collect();
    assert_eq!(found, expected, "{profile:?}");
}

fn workload(name: &str) -> Php {
    Php::with_args([checkout().join(format!("bench/workloads/{name}.php"))])
}

#[test]
fn counts_are_exact_with_and_without_the_jit() {
    require!(Native);
    for php in [workload("calls"), workload("calls").jit().ini("opcache.optimization_level", 0)] {
        let profile = php.mode(Mode::Trace).profile();
        assert_calls(&profile, &[("fib", 2_692_537), ("Counter::add", 2_653_731), ("Counter::twice", 2_653_731)]);
    }
}

#[test]
fn it_invents_no_stack() {
    let profile = trace(
        "function left() {} function right() {}
        function shared($next) { $next(); }
        function a() { shared('left'); } function b() { shared('right'); }
        a(); a(); a(); b();",
    );
    assert_calls(&profile, &[("*main.php", 1), ("a > shared > left", 3), ("b > shared > right", 1)]);
    profile.assert_lacks(&["a > shared > right", "b > shared > left"]);
}

#[test]
fn it_counts_built_in_functions_and_their_callbacks() {
    let code = "function twice($n) { return 2 * $n; }
        function run($text) {
            for ($i = 0; $i < 500; $i++) {
                md5($text); str_replace('a', 'b', $text); array_map('twice', [1, 2]); (new ArrayObject)->count();
            }
        }
        run('abc');";
    for php in [Php::code(code), Php::code(code).opcache().ini("opcache.optimization_level", 0)] {
        assert_calls(
            &php.mode(Mode::Trace).profile(),
            &[
                ("run > md5", 500),
                ("run > str_replace", 500),
                ("run > array_map > twice", 1000),
                ("run > ArrayObject::count", 500),
            ],
        );
    }
}

#[test]
fn it_counts_includes_compilations_and_collections() {
    let code =
        "for ($i = 0; $i < 3; $i++) { require './part.php'; $a = [1]; $a[] = &$a; unset($a); gc_collect_cycles(); }";
    let profile = Php::code(code).file("part.php", "<?php md5(PHP_SAPI);").mode(Mode::Trace).profile();
    let expected = [("*main.php > *part.php > md5", 3), ("*main.php > [compile]", 4), ("gc_collect_cycles > [gc]", 3)];
    assert_calls(&profile, &expected);
}

#[test]
fn a_generator_is_called_once_per_resume() {
    let profile = trace(
        "function step() {}
        function inner() { step(); yield 1; step(); yield 2; }
        function outer() { yield from inner(); step(); }
        function plain() { foreach (inner() as $_) {} }
        function nested() { foreach (outer() as $_) {} }
        function abandon() { foreach (inner() as $_) { break; } inner(); }
        plain(); nested(); abandon(); step();",
    );
    let expected = [("plain > inner", 3), ("abandon > inner", 1), ("inner > step", 5), ("outer > step", 1)];
    assert_calls(&profile, &expected);
    assert_calls(&profile, &[("*main.php > step", 1)]);
}

#[test]
fn exceptions_unwind_the_stack() {
    let profile = trace(
        "function tidy() {} function fail() { throw new Exception; }
        function middle() { try { array_map('fail', [1, 2]); } finally { tidy(); } }
        function steps() { yield 1; fail(); }
        function after() {}
        for ($i = 0; $i < 5; $i++) {
            try { middle(); } catch (Exception $e) { after(); }
            try { foreach (steps() as $_) {} } catch (Exception $e) { after(); }
            try { intdiv($i, 0); } catch (Error $e) { after(); }
        }",
    );
    let expected = [("middle > array_map > fail", 5), ("middle > tidy", 5), ("steps > fail", 5)];
    assert_calls(&profile, &expected);
    assert_calls(&profile, &[("*main.php > after", 15)]);
}

#[test]
fn magic_methods_and_closures_are_counted_once() {
    let profile = trace(
        "$closure = function () {};
        class Magic { function __call($n, $a) {} static function __callStatic($n, $a) {} function __invoke() {} }
        for ($i = 0; $i < 4; $i++) {
            $magic = new Magic;
            $magic->{\"name$i\"}(); Magic::other(); $magic(); Closure::fromCallable([$magic, 'any'])();
            $closure(); $closure->__invoke(); $closure->call($magic); $closure->bindTo($magic)();
        }",
    );
    let expected = [("Magic::__call", 8), ("Magic::__callStatic", 4), ("Magic::__invoke", 4)];
    assert_calls(&profile, &expected);
    assert_calls(&profile, &[("{closure:main.php:1}", 16)]);
}

#[test]
fn first_class_callables_and_attributes_keep_their_names() {
    require!(Since(80100));
    let profile = trace(
        "#[Attribute] class Mark { function __construct() {} }
        #[Mark] function named() {}
        for ($i = 0; $i < 4; $i++) {
            named(...)(); md5(...)('x');
            (new ReflectionFunction('named'))->getAttributes()[0]->newInstance();
        }",
    );
    assert_calls(&profile, &[("*main.php > named", 4), ("*main.php > md5", 4), ("Mark::__construct", 4)]);
}

#[test]
fn each_fiber_keeps_its_own_stack() {
    require!(Since(80100));
    let profile = trace(
        "function step() {}
        function pause() { Fiber::suspend(); step(); }
        function red() { for ($i = 0; $i < 3; $i++) { pause(); } }
        function blue() { try { pause(); pause(); } finally { step(); } }
        $red = new Fiber('red'); $blue = new Fiber('blue');
        $red->start(); $blue->start();
        $red->resume(); $blue->resume(); step(); $red->resume(); unset($blue); $red->resume(); step();",
    );
    let expected = [("red", 1), ("blue", 1), ("red > pause", 3), ("red > pause > step", 3), ("blue > pause > step", 1)];
    assert_calls(&profile, &expected);
    assert_calls(&profile, &[("blue > step", 1), ("*main.php > step", 2)]);
}

#[test]
fn a_suspended_fiber_takes_no_time() {
    require!(Since(80100));
    let code = "function task() { Fiber::suspend(); work(); } function elsewhere() { usleep(400000); }
        $fiber = new Fiber('task');
        $inside = lap([$fiber, 'start']); $outside = lap('elsewhere'); $inside += lap([$fiber, 'resume']);
        report([$inside, $outside]);";
    let ran = Php::code(code).mode(Mode::Trace).run().clean();
    let (profile, [inside, outside]) = (ran.profile(), ran.numbers());
    assert!(profile.total(Metric::Wall, "task") < inside + outside / 2, "{profile:?}");
    assert!(profile.sum(Metric::Wall) <= profile.summary().duration_ns * 101 / 100, "{profile:?}");
}

/// How far a trace of many small calls is from a run without one.
fn error_of_a_pair(seconds: f64) -> f64 {
    let php = Php::with_args([checkout().join("bench/truth/small_calls.php")]).arg(seconds).mode(Mode::Trace);
    let (truth, profile) = (php.clone().bare().run().json(), php.profile());
    assert!(profile.summary().call_cost_ps > 0 && profile.run().correction_ns > 0);
    // A busy machine stretches wall time, the tracer's part too, by a factor that no correction can know. So the
    // shares are judged by CPU time, and wall time need only stay inside the two functions.
    let inside = profile.total(Metric::Wall, "with_calls") + profile.total(Metric::Wall, "without_calls");
    profile.misplaced(Metric::Cpu, &truth).max(1.0 - inside as f64 / profile.sum(Metric::Wall) as f64)
}

#[test]
fn its_own_cost_is_subtracted() {
    require!(Native);
    assert_converges(0.08, |seconds| {
        // The truth comes from another process, and a neighbour on the same core slows calls more than loops. So a
        // single pair says little.
        let mut errors = [(); 5].map(|()| error_of_a_pair(seconds / 5.0));
        errors.sort_by(f64::total_cmp);
        errors[2]
    });
}

#[test]
fn counts_on_a_real_library_equal_xdebugs() {
    require!(Extension("xdebug"), Extension("tokenizer"), Native);
    let code = "require '/usr/share/php/PhpParser/autoload.php';
        $parser = (new PhpParser\\ParserFactory)->create(PhpParser\\ParserFactory::PREFER_PHP7);
        $source = file_get_contents('/usr/share/php/PhpParser/Lexer.php');
        echo md5((new PhpParser\\PrettyPrinter\\Standard)->prettyPrintFile($parser->parse($source)));";
    let php = Php::code(code).extension("tokenizer").extension("ctype");
    let xdebug = php.clone().bare().extension("xdebug").ini("xdebug.mode", "trace").ini("xdebug.trace_format", 1);
    let xdebug = xdebug.ini("xdebug.start_with_request", "yes").ini("xdebug.use_compression", 0);
    xdebug.ini("xdebug.output_dir", php.scratch.path().display()).ini("xdebug.trace_output_name", "calls").run().ok();

    let mut theirs: BTreeMap<String, u64> = BTreeMap::new();
    for line in php.scratch.read("calls.xt").lines() {
        // An entry into a function written in PHP. The two name closures differently.
        if let [_, _, "0", _, _, name, "1", ..] = line.split('\t').collect::<Vec<_>>()[..]
            && name.starts_with("PhpParser")
            && !name.contains("{closure")
        {
            *theirs.entry(name.replace("->", "::")).or_default() += 1;
        }
    }
    let profile = php.mode(Mode::Trace).profile();
    let names = profile.names(Kind::User).into_iter().filter(|name| name.starts_with("PhpParser"));
    let ours = names.map(|name| (name.clone(), profile.calls(&name))).filter(|&(_, calls)| calls > 0).collect();
    assert!(theirs.len() > 100);
    assert_eq!(theirs, ours);
}

#[test]
fn ten_times_the_calls_take_no_more_memory() {
    require!(Native);
    let [few, many] = [1, 10].map(|scale| {
        let php = Php::code("function tiny() {} for ($i = (int) $argv[1]; $i--;) { tiny(); } report([resident()]);");
        let calls = scale * soak(1_000_000, 10_000_000);
        let ran = php.arg(calls).mode(Mode::Trace).run().clean();
        let profile = ran.profile();
        assert_eq!(profile.calls("tiny"), calls);
        [ran.numbers::<1>()[0], profile.path.metadata().unwrap().len()]
    });
    note!("resident and file size: {few:?} then {many:?}");
    // The timeline grows with time, up to its limit.
    assert!(many[0] < few[0] + 2 * MB && many[1] < few[1] + MB / 2);
}

#[test]
fn ever_new_stacks_are_folded_and_still_counted() {
    require!(Native);
    let code = "function left($n) { if ($n) { left($n - 1); right($n - 1); } }
        function right($n) { if ($n) { left($n - 1); right($n - 1); } }
        left(22);
        report([resident()]);";
    let ran = Php::code(code).mode(Mode::Trace).run().ok();
    let profile = ran.profile();
    // Eight million stacks, were each kept.
    assert!(profile.profile.stacks.nodes().len() < 2_500_000 && ran.numbers::<1>()[0] < 400 * MB, "{}", ran.stdout);
    assert_eq!([profile.calls("left"), profile.calls("right")], [1 << 22, (1 << 22) - 1]);
    assert!(profile.warns_of("stacks"), "{:?}", profile.summary().warnings);
}
