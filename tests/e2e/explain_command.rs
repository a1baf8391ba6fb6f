//! `prof explain` and the sources in the views, on real runs.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use prof_tests::*;
use serde_json::Value;

fn prof(arguments: &[&str], profiles: impl AsRef<OsStr>) -> String {
    run(clean_command(built("prof")).args(arguments).arg(profiles)).ok().stdout
}

/// A busy machine may put `starved` first, and compiling may come before a short problem, so this goes by kind.
#[track_caller]
fn finding(profiles: impl AsRef<OsStr>, kind: &str) -> Value {
    let explained: Value = serde_json::from_str(&prof(&["explain", "--json"], profiles)).unwrap();
    let found = explained["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} in {explained:#}")).clone()
}

fn place(finding: &Value) -> String {
    format!("{}:{}", Path::new(finding["file"].as_str().unwrap()).file_name().unwrap().display(), finding["line"])
}

#[test]
fn a_sleep_in_a_library_is_put_on_the_line_that_asked_for_it() {
    let php = Php::code(
        "require __DIR__ . '/vendor/acme/retry/pause.php';\nfunction checkout() {\n    pause();\n}\ncheckout();",
    );
    let ran = php
        .file("vendor/acme/retry/pause.php", "<?php function pause() { usleep(300000); }")
        .mode(Mode::Sample)
        .run()
        .clean();
    assert_eq!(place(&finding(ran.profile().path, "sleep")), "main.php:3");
}

#[test]
fn prof_run_ends_with_the_findings() {
    require!(Native);
    let scratch = Scratch::default();
    let script = scratch.write("app.php", "<?php\nusleep(300000);");
    let mut command = clean_command(built("prof"));
    command
        .args(["run", "--dir"])
        .arg(scratch.profiles().0)
        .arg("--")
        .arg(&installation().binary)
        .arg("-n")
        .arg(script);
    let said = run(command.current_dir(scratch.path())).ok().stderr;
    assert!(said.contains("1. Sleeping\n   `app.php:2` sleeps in `usleep`"), "{said}");
}

#[test]
fn a_debugger_is_a_finding() {
    require!(Extension("xdebug"), Native);
    let ran = Php::code("spin(200);")
        .ini("zend_extension", "xdebug")
        .ini("xdebug.mode", "develop")
        .mode(Mode::Sample)
        .run()
        .ok();
    assert_eq!(finding(ran.profile().path, "debugger")["setting"], "xdebug.mode");
}

/// A site whose page includes 400 files, each of about 50 KB once it is compiled.
fn many_files() -> Site {
    let site = Site::default().ini("prof.enable", 1).ini("prof.period", "100us");
    for file in 0..400 {
        let functions = (0..50).map(|n| {
            format!("function f{file}_{n}($a) {{ return [$a + {n}, \"$a-{file}\", $a * 2, strrev($a), $a . $a]; }}\n")
        });
        site.scratch.write(format!("www/part{file}.php"), format!("<?php {}", String::from_iter(functions)));
    }
    site.page("all.php", "for ($i = 0; $i < 400; $i++) require __DIR__ . \"/part$i.php\";")
}

#[test]
fn opcache_is_told_off_from_cold_and_full() {
    require!(Fpm, Native);
    let cached = || many_files().opcache().ini("opcache.memory_consumption", 128);
    let small = cached().ini("opcache.memory_consumption", 8).ini("opcache.interned_strings_buffer", 1);
    for (site, requests, setting) in [
        (many_files(), 2, "opcache.enable"),
        (cached(), 1, "opcache.preload"),
        (cached().ini("opcache.max_accelerated_files", 200), 2, "opcache.max_accelerated_files"),
        (small, 2, "opcache.memory_consumption"),
    ] {
        let server = site.fpm();
        (0..requests).for_each(|_| _ = server.get("/all.php"));
        let last = server.profiles().finished(requests).pop().unwrap();
        assert_eq!(finding(&last.path, "opcache")["setting"], setting);
        assert_eq!(last.warns_of("cold"), setting == "opcache.preload", "{last:?}");
        server.assert_healthy();
    }
}

#[test]
fn a_restricted_opcache_is_not_asked_and_one_that_checks_every_file_is_named() {
    require!(Fpm, Native);
    let site = many_files().opcache().ini("opcache.max_accelerated_files", 200);
    let server = site.ini("opcache.restrict_api", "/nowhere").fpm();
    server.get("/all.php");
    server.profiles().finished(1);
    assert!(!server.full_log().contains("restrict"), "{}", server.full_log());

    let server = many_files().opcache().ini("opcache.memory_consumption", 128).ini("opcache.revalidate_freq", 0).fpm();
    (0..21).for_each(|_| _ = server.get("/all.php"));
    fs::remove_file(&server.profiles().finished(21)[0].path).unwrap();
    assert_eq!(finding(server.profiles().0, "opcache")["setting"], "opcache.revalidate_freq");
}

const WORK: &str = "<?php\nfunction slow() {\n    usleep(30000); // the hot line\n}\n";

fn annotated(ran: &Ran, options: &[&str]) -> String {
    prof(&[&["annotate", "--function", "slow"], options].concat(), ran.profile().path)
}

#[test]
fn a_source_is_judged_by_its_content() {
    let ran =
        Php::code("require __DIR__ . '/a/work.php'; slow();").file("a/work.php", WORK).mode(Mode::Sample).run().clean();
    let map = |copy: &str| format!("{}={}", ran.scratch.join("a").display(), ran.scratch.join(copy).display());
    ran.scratch.write("copy/work.php", WORK);
    assert!(annotated(&ran, &["--path-map", &map("copy")]).contains("3 │     usleep(30000); // the hot line"));

    let original = ran.scratch.join("a/work.php");
    let modified = fs::metadata(&original).unwrap().modified().unwrap();
    fs::write(&original, WORK.replace("hot", "new")).unwrap();
    fs::File::options().write(true).open(&original).unwrap().set_modified(modified).unwrap();
    assert!(annotated(&ran, &[]).contains("has changed"));
}

#[test]
fn a_source_that_was_loaded_before_the_profile_began_has_a_checksum_too() {
    let ran =
        Php::code("require __DIR__ . '/a/work.php'; Prof\\start(); slow();").file("a/work.php", WORK).run().clean();
    fs::remove_file(ran.scratch.join("a/work.php")).unwrap();
    ran.scratch.write("a/work.php", WORK);
    assert!(annotated(&ran, &[]).contains("// the hot line"));
}

#[test]
fn a_file_that_the_run_wrote_has_a_source_unless_it_ran_in_two_versions() {
    let write = "file_put_contents(__DIR__ . '/view.php', $code); require __DIR__ . '/view.php';";
    let php =
        Php::code(&format!("$code = file_get_contents(__DIR__ . '/work.txt'); {write} slow();")).file("work.txt", WORK);
    assert!(annotated(&php.mode(Mode::Sample).run().clean(), &[]).contains("// the hot line"));

    let twice = format!(
        "$code = file_get_contents(__DIR__ . '/work.txt'); {write} $code = \"<?php\\n\\n// other\"; {write} slow();"
    );
    let ran = Php::code(&twice).file("work.txt", WORK).mode(Mode::Sample).run().clean();
    assert!(annotated(&ran, &[]).contains("No source"));
}

#[test]
fn a_source_is_found_inside_a_phar() {
    require!(Extension("phar"));
    for compress in ["", "Phar::canCompress(Phar::GZ) && $phar->compressFiles(Phar::GZ);"] {
        let build = format!(
            "$phar = new Phar(__DIR__ . '/tool.phar'); $phar['a.txt'] = 'a'; $phar->addFile(__DIR__ . '/work.txt', 'src/work.php');
            {compress} require 'phar://' . __DIR__ . '/tool.phar/lib/../src/work.php'; slow();"
        );
        let php = Php::code(&build).file("work.txt", WORK).extension("phar").ini("phar.readonly", 0);
        let php = if installation().has(Feature::Extension("zlib")) { php.extension("zlib") } else { php };
        let text = annotated(&php.mode(Mode::Sample).run().clean(), &[]);
        assert!(text.contains("3 │     usleep(30000); // the hot line"), "{text}");
    }
}

#[test]
fn a_source_that_a_stream_wrapper_rewrote_is_refused() {
    let wrapper = r#"class Shifting {
            public $context; private $code;
            function stream_open($path) {
                stream_wrapper_restore('file');
                $this->code = str_replace('<?php', "<?php\n\n", file_get_contents($path));
                return true;
            }
            function stream_read($len) { $part = substr($this->code, 0, $len); $this->code = (string) substr($this->code, $len); return $part; }
            function stream_eof() { return $this->code === ''; }
            function stream_stat() { return []; }
            function stream_set_option() { return false; }
        }
        stream_wrapper_unregister('file'); stream_wrapper_register('file', 'Shifting');
        require __DIR__ . '/work.php'; slow();"#;
    let text = annotated(&Php::code(wrapper).file("work.php", WORK).mode(Mode::Sample).run().clean(), &[]);
    assert!(text.contains("rewritten as PHP loaded it") && !text.contains("usleep"), "{text}");
}

#[test]
fn a_blade_view_is_blamed_by_its_template_and_line() {
    require!(Native);
    require!(Debian);
    let template = "{{-- A\n comment --}}\n{{ 'title' }}\n@foreach ([1, 2] as $row)\n    {{ $row }}\n    {{ usleep(150000) }}\n@endforeach\n";
    let php = Php::code(
        "require '/usr/share/php/Illuminate/autoload.php';
        $files = new Illuminate\\Filesystem\\Filesystem();
        $engines = new Illuminate\\View\\Engines\\EngineResolver();
        $compiler = new Illuminate\\View\\Compilers\\BladeCompiler($files, __DIR__);
        $engines->register('blade', fn () => new Illuminate\\View\\Engines\\CompilerEngine($compiler, $files));
        $finder = new Illuminate\\View\\FileViewFinder($files, [__DIR__ . '/views']);
        (new Illuminate\\View\\Factory($engines, $finder, new Illuminate\\Events\\Dispatcher()))->make('cart')->render();",
    );
    let php = php
        .file("views/cart.blade.php", template)
        .ini("include_path", format!("{}:/usr/share/php", checkout().join("tests/php").display()));
    let ran = ["tokenizer", "mbstring", "ctype"].into_iter().fold(php, Php::extension).mode(Mode::Sample).run().ok();
    assert_eq!(place(&finding(ran.profile().path, "sleep")), "cart.blade.php:6");
    assert!(prof(&["annotate"], ran.profile().path).contains("6 │     {{ usleep(150000) }}"));
}
