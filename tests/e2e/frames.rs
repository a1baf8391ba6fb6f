//! What frames are called, in every mode.

use prof_tests::*;

fn functions_have_the_names_that_users_know(mode: Mode) {
    let code = r#"
        require 'app.php';
        App\helper();
        (new App\Child)->find();
        App\Repo::make();
        (new App\Repo)->missing();
        Closure::fromCallable('App\wrapped')();
        array_map('App\mapped', [1]);
        eval('work();');"#;
    let app = r#"<?php namespace App;
        function helper() { work(); }
        function wrapped() { work(); }
        function mapped() { work(); }
        class Repo {
            function find() { work(); }
            static function make() { work(); }
            function __call($name, $arguments) { work(); }
        }
        class Child extends Repo {}
        work();"#;
    let profile = Php::code(code).file("app.php", app).mode(mode).profile();
    profile.assert_has(&[
        "*/main.php > */app.php > work",
        r"*/main.php > App\helper > work",
        r"*/main.php > App\Repo::find > work",
        r"*/main.php > App\Repo::make > work",
        r"*/main.php > App\Repo::__call > work",
        r"*/main.php > App\wrapped > work",
        r"*/main.php > array_map > App\mapped > work",
        "*/main.php > *eval()'d code > work",
    ]);
    let kinds = ["*/main.php", r"App\helper", "array_map"].map(|name| profile.function(name).kind);
    assert_eq!(kinds, [Kind::Script, Kind::User, Kind::Builtin]);
}

fn closures_and_anonymous_classes_stay_distinct(mode: Mode) {
    let code = "$first = function () { work(); };
        $second = fn () => work();
        $third = new class { function run() { work(); } };
        $fourth = new class { function run() { work(); } };
        $first(); $second(); $third->run(); $fourth->run();";
    Php::code(code).mode(mode).profile().assert_has(&[
        "{closure:main.php:1} > work",
        "{closure:main.php:2} > work",
        "class@anonymous:main.php:3::run > work",
        "class@anonymous:main.php:4::run > work",
    ]);
}

fn code_that_reuses_freed_memory_keeps_its_own_name(mode: Mode) {
    let code = r#"for ($i = 0; $i < 8; $i++) {
        file_put_contents("part$i.php", '<?php (function () { work(); })();');
        require "./part$i.php";
    }"#;
    let profile = Php::code(code).mode(mode).profile();
    for i in 0..8 {
        profile.assert_has(&[&format!("*/part{i}.php > {{closure:part{i}.php:1}} > work")]);
        profile.assert_lacks(&[&format!("*/part{i}.php > {{closure:part{}.php:1}}", (i + 7) % 8)]);
    }
}

fn odd_paths_survive_byte_for_byte(mode: Mode) {
    let code = r#"foreach (["a b", "a;b", "a<b", "a\nb", "a\xffb", "a\xfeb"] as $name) {
        file_put_contents("$name.php", '<?php work();');
        require "./$name.php";
    }"#;
    let profile = Php::code(code).mode(mode).profile();
    for odd in [b' ', b';', b'<', b'\n', 0xff, 0xfe] {
        let end = [b"/a", &[odd][..], b"b.php"].concat();
        assert!(profile.profile.stacks.functions().iter().any(|function| function.name.ends_with(&end)), "{odd:#x}");
    }
}

fn generators_and_fibers_stand_below_what_resumed_them(mode: Mode) {
    let code = "
        function inner() { work(); yield 1; }
        function outer() { yield from inner(); }
        function consume() { foreach (outer() as $_) {} }
        consume();
        function task() { Fiber::suspend(); work(); }
        function wake($fiber) { $fiber->resume(); }
        if (PHP_VERSION_ID >= 80100) { $fiber = new Fiber('task'); $fiber->start(); wake($fiber); }";
    let profile = Php::code(code).mode(mode).profile();
    let is_below = |outer: &str, inner: &str| {
        profile.containing(outer).into_iter().zip(profile.ending_in(inner)).any(|(outer, inner)| outer && inner)
    };
    assert!(is_below("*main.php > consume", "inner > work"), "{profile:?}");
    if installation().has(Feature::Since(80100)) {
        assert!(is_below("*main.php > wake > Fiber::resume", "task > work"), "{profile:?}");
    }
    assert!(profile.profile.stacks.functions().iter().all(|function| !function.name.is_empty()));
}

fn property_hooks_are_functions(mode: Mode) {
    require!(Since(80400));
    let code = "class Box { public int $size { get { work(); return 1; } } } (new Box)->size;";
    Php::code(code).mode(mode).profile().assert_has(&["Box::$size::get > work"]);
}

fn the_engines_own_work_has_frames(mode: Mode) {
    let code = r#"
        function load() { require './big.php'; }
        class Cycle { public $self; function __destruct() { work(); } }
        function collect() { $cycle = new Cycle; $cycle->self = $cycle; unset($cycle); gc_collect_cycles(); }
        function last_words() { work(); }
        class Survivor { function __destruct() { work(); } }
        file_put_contents('big.php', '<?php return;' . str_repeat('$a = f($b + 1, "c$d");', 2000));
        foreach (for_ticks(60) as $_) { load(); }
        collect();
        register_shutdown_function('last_words');
        $survivor = new Survivor;"#;
    let profile = Php::code(code).mode(mode).profile();
    profile.assert_has(&[
        "[gc] > Cycle::__destruct > work",
        "[shutdown] > last_words > work",
        "[shutdown] > Survivor::__destruct > work",
    ]);
    assert!(profile.total(Metric::Wall, "load > [compile] > */big.php") > 0, "{profile:?}");
    assert!(profile.own(Metric::Compiled, "[compile] > */big.php") > 2000 * 32, "{profile:?}");
    assert_eq!(profile.total(Metric::Wall, "collect"), profile.total(Metric::Wall, "*main.php > collect"));
    assert_eq!(profile.function("[gc]").kind, Kind::Engine);
}

fn a_deep_recursion_keeps_both_ends_and_marks_the_cut(mode: Mode) {
    // On PHP 7.4, each traced call takes C stack.
    let depth = if mode == Mode::Trace && !installation().has(Feature::Since(80000)) { 10_000 } else { 100_000 };
    let code = "
        function bottom() { work(); return 0; }
        function down($n) { return $n ? 1 + down($n - 1) : bottom(); }
        function top($n) { return down($n); }
        echo top((int) $argv[1]);";
    let ran = Php::code(code).arg(depth).mode(mode).run().clean();
    assert_eq!(ran.stdout, depth.to_string());
    let profile = ran.profile();
    // Below its cut, a trace has one node for each function.
    let bottom = profile.stacks_in(if mode == Mode::Trace { "bottom" } else { "down > bottom > work" }).pop();
    let stack = bottom.unwrap_or_else(|| panic!("{profile:?}"));
    assert_eq!(stack[1..3], ["top", "down"]);
    assert!(stack.iter().any(|name| name == "[truncated]"), "{} frames", stack.len());
    if mode == Mode::Trace {
        assert_eq!(profile.calls("down"), depth as u64 + 1);
    }
}

in_every_mode!(
    functions_have_the_names_that_users_know,
    closures_and_anonymous_classes_stay_distinct,
    code_that_reuses_freed_memory_keeps_its_own_name,
    odd_paths_survive_byte_for_byte,
    generators_and_fibers_stand_below_what_resumed_them,
    property_hooks_are_functions,
    the_engines_own_work_has_frames,
    a_deep_recursion_keeps_both_ends_and_marks_the_cut,
);
