//! What the walk finds, and what it leaves alone.

use prof_tests::*;

use super::{BIG, retained, with_big};

/// Each path of `holders.php`, from which version of PHP it exists, and how many big strings it holds.
const PATHS: [(&str, u32, u64); 31] = [
    ("$object > Derived->secret", 0, 1),
    ("Base::$all > [*]", 0, 1),
    ("Base::remember() > $memo > [*]", 0, 1),
    ("counter() > $count", 0, 1),
    ("TABLE > [*]", 0, 1),
    ("$closure > {closure:holders.php:16} > $captured", 0, 1),
    ("$anonymous > *->property", 0, 1),
    ("$decoded > stdClass->{*}", 0, 1),
    ("${*}", 0, 1),
    ("$first (shared with $second)", 0, 1),
    ("$reference (shared with $referenced)", 0, 1),
    ("$arrayObject > [*]", 0, 1),
    ("$storage > [*]", 0, 2),
    ("$storage > [*] > Base->secret", 0, 1),
    ("$fixed > [*]", 0, 1),
    ("$queue > [*]", 0, 2),
    ("$heap > SplMinHeap->{internal}", 0, 1),
    ("$iterator > IteratorIterator->{internal} > [*]", 0, 1),
    ("$stream", 0, 1),
    ("$generator > delegate() > [temporary] > rows() > $buffer", 0, 1),
    ("rows() > [temporary] > [*]", 0, 1),
    ("$map > [*]", 80000, 1),
    ("$fiber > park() > $parked", 80100, 1),
    ("$lazy > Derived->{internal} > Derived->secret", 80400, 1),
    ("[shutdown functions]", 0, 1),
    ("[autoloaders]", 0, 1),
    ("[error handlers] > {closure:holders.php:16} > $captured", 0, 1),
    ("[output buffers]", 0, 1),
    ("[cycles]", 0, 2),
    ("running() > $local", 0, 1),
    ("array_map() > [argument] > [*]", 0, 1),
];

#[track_caller]
fn assert_finds_every_holder(php: Php) -> Recorded {
    let profile = php.run().clean().profile();
    assert_eq!(profile.mode(), Mode::Heap);
    for (path, _, strings) in PATHS.into_iter().filter(|path| installation().version >= path.1) {
        assert_eq!(retained(&profile, path) / BIG, strings, "{path}: {profile:?}");
    }
    assert!(retained(&profile, "[unexplained]") < BIG, "{profile:?}");
    assert_eq!(profile.total(Metric::Values, "$queue > [*] > string"), 2);
    profile
}

#[test]
fn every_kind_of_root_and_container_is_seen_through() {
    assert_finds_every_holder(Php::script("holders.php"));
}

#[test]
fn what_opcache_holds_does_not_count() {
    assert_finds_every_holder(Php::script("holders.php").opcache());
    let table = format!("<?php return ['{}'];", "x".repeat(BIG as usize * 3));
    let php = Php::code("$table = require __DIR__ . '/table.php'; Prof\\snapshot();").file("table.php", &table);
    assert!(retained(&php.run().clean().profile(), "string") > 3 * BIG);
    let php = Php::code("$table = require __DIR__ . '/table.php'; Prof\\snapshot();").file("table.php", &table);
    let cached = php.opcache().run().clean().profile();
    assert!(retained(&cached, "string") < BIG && !cached.has("$table"), "{cached:?}");
}

#[test]
fn the_statics_of_preloaded_code_are_roots() {
    let preloaded = "<?php class Early { static $rows; } class Later {} class_alias('Early', 'Alias');
        function memo($value) { static $kept; $kept = $value; } function other() {}";
    let php = with_big("Early::$rows = big(); memo(big()); Prof\\snapshot();").file("preload.php", preloaded);
    let php = php.opcache().ini("opcache.preload", "preload.php").ini("opcache.preload_user", "root");
    let profile = php.ini("disable_functions", "exec,system").run().clean().profile();
    assert_eq!(["Early::$rows", "memo() > $kept"].map(|path| retained(&profile, path) / BIG), [1, 1], "{profile:?}");
}

#[test]
fn no_value_and_no_key_is_stored() {
    let code = "$secret = strrev('terces_a');
        $array = [$secret => $secret, 'a_secret' => big()];
        $object = (object) $array; $decoded = json_decode(json_encode($array)); $object->$secret = big();
        $restored = unserialize(serialize($object));
        $GLOBALS[$secret] = big(); define($secret, big());
        class Magic { function __call($name, $arguments) { extract([$name => big()]); Prof\\snapshot(); } }
        $kept = Closure::fromCallable([new Magic, $secret]); $kept(big());";
    let ran = with_big(code).run().clean();
    let file = std::fs::read(ran.profile().path).unwrap();
    assert!(!String::from_utf8_lossy(&file).contains("a_secret"), "{:?}", ran.profile());
    ran.profile().assert_has(&["${*}", "[constant]", "$decoded > stdClass->{*}"]);
}

#[test]
fn the_walk_runs_no_code_and_changes_nothing() {
    let code = r#"
        class Loud extends ArrayObject {
            function __destruct() { echo 'destructed '; }
            function __get($name) { echo 'got '; }
            function __debugInfo(): array { echo 'inspected '; return []; }
        }
        $loud = [new Loud([1]), new SplObjectStorage, new SplQueue, new DateTime, SplFixedArray::fromArray([1])];
        $cycle = new Loud; $cycle['self'] = $cycle; $cycle = null;
        if (PHP_VERSION_ID >= 80400) {
            $lazy = (new ReflectionClass('Hooked'))->newLazyGhost(function () { echo 'initialised '; });
            $hooked = new Hooked;
        }
        $state = fn () => memory_get_usage() + 1e8 * gc_status()['roots'] + 1e11 * spl_object_id(new stdClass);
        $before = $after = $state();
        $before = $state();
        Prof\snapshot();
        $after = $state();
        echo $before === $after ? 'same ' : "$before became $after";"#;
    let hooked = "if (PHP_VERSION_ID >= 80400) eval('class Hooked { public $a; public $b { get { echo 1; } } }');";
    let ran = Php::code(&format!("{hooked} {code}")).run().clean();
    assert_eq!(ran.stdout, "same destructed destructed ");
    ran.profile().assert_has(&["$loud > [*] > Loud", "[cycles] > Loud"]);
}

#[test]
fn lists_a_million_deep_are_a_few_nodes() {
    let length: u64 = if is_wrapped() { 20_000 } else { 1_000_000 };
    // PHP itself would overflow its stack in freeing these, so the process ends without that.
    let code = "class Link { public $next; }
        gc_disable();
        for ($i = 0, $list = null, $nested = []; $i < $argv[1]; $i++) {
            $link = new Link; $link->next = $list; $list = $link;
            if ($i % 4 == 0) { $nested = [$nested]; }
        }
        unset($link);
        Prof\\snapshot();
        $cycle = [$list, $nested, &$cycle];";
    let ran = Php::code(code).arg(length).ini("memory_limit", "1G").run().clean();
    let profile = ran.profile();
    assert_eq!(profile.total(Metric::Values, "$list"), length);
    assert_eq!(profile.total(Metric::Values, "$nested"), length / 4);
    assert!(retained(&profile, "$list > Link->next") >= (length - 1) * 56);
    assert!(std::fs::metadata(&profile.path).unwrap().len() < 4096);
}

#[test]
fn past_its_time_a_walk_says_what_share_it_saw() {
    let code = "for ($i = 0; $i < 200000; $i++) { $all[] = new stdClass; } Prof\\snapshot(); echo 'done';";
    let ran = Php::code(code).set("snapshot_time", "1ms").run().clean();
    let profile = ran.profile();
    assert!(profile.warns_of("saw only") && profile.warns_of("prof.snapshot_time"), "{profile:?}");
    assert!(retained(&profile, "[not seen]") > MB);
    assert_eq!(ran.stdout, "done");
}

#[test]
fn a_walk_does_not_use_up_the_time_limit() {
    require!(Native);
    require!(Unthreaded);
    let code = "for ($i = 0; $i < 500000; $i++) { $all[] = new stdClass; }
        $cpu = fn () => getrusage()['ru_utime.tv_sec'] + getrusage()['ru_utime.tv_usec'] / 1e6;
        for (set_time_limit(1), $start = $cpu(); $cpu() < $start + 1.3;) { Prof\\snapshot(); }
        echo 'done';";
    assert_eq!(Php::code(code).run().clean().stdout, "done");
}

#[test]
fn without_phps_allocator_there_is_no_snapshot() {
    let ran = Php::code("var_dump(Prof\\snapshot());").with_malloc().run().ok();
    assert_eq!(ran.stdout, "NULL\n");
    ran.assert_logged(&["USE_ZEND_ALLOC"]);
    assert!(ran.profiles().paths().is_empty());
}
