//! The manual's commands, run as they stand.

use std::fs;
use std::os::unix::fs::symlink;

use prof_tests::*;

/// The code blocks of one language in a page.
fn blocks(page: &str, language: &str) -> String {
    let text = fs::read_to_string(checkout().join(page)).unwrap();
    let found = Vec::from_iter(text.split(&format!("```{language}\n")).skip(1).filter_map(|it| it.split("```").next()));
    assert!(!found.is_empty(), "{page} has no {language}");
    found.concat()
}

/// Runs commands in a directory that looks like a built checkout, with `prof` and an unconfigured `php` on the path.
fn shell(scratch: &Scratch, commands: &str) -> String {
    symlink(checkout().join("scripts"), scratch.join("scripts")).unwrap();
    symlink(built("prof").parent().unwrap(), scratch.join("build")).unwrap();
    symlink(&installation().binary, scratch.mkdir("bin", 0o755).join("php")).unwrap();
    let mut bash = clean_command("bash");
    bash.current_dir(scratch.path()).env("PROF_DIR", scratch.profiles().0).env("HOME", scratch.path());
    bash.env("PHP_INI_SCAN_DIR", scratch.mkdir("conf.d", 0o755));
    run(bash.args(["-euc", &format!("PATH=$PWD/bin:$PWD/build:$PATH\n{commands}")])).ok().stdout
}

#[test]
fn the_tutorial_finds_the_hot_spot_and_removes_it() {
    require!(Fpm, Native);
    require!(Debian);
    let scratch = Scratch::default();
    let calls = "visit 1 '?prof=trace'; build/prof top /tmp/site/profiles; mv /tmp/site/profiles /tmp/site/after";
    let tutorial = blocks("docs/tutorial.md", "sh");
    let tutorial = tutorial
        .replace("scripts/wordpress stop", &format!("rm -r /tmp/site/profiles; {calls}\nscripts/wordpress stop"));
    let commands = format!("trap 'scripts/wordpress stop /tmp/site' EXIT; unset PROF_DIR\n{tutorial}");
    let output = shell(&scratch, &commands.replace("/tmp/site", scratch.join("site").to_str().unwrap()));

    assert!(output.contains("The time divides into") && output.contains("get_merged_data( $origin )"), "{output}");
    let merges = |dir: &str| ProfileDir(scratch.join(dir)).only().calls("WP_Theme_JSON_Resolver::get_merged_data");
    assert!(merges("site/trace") > 10 * merges("site/after"));
    assert!(scratch.read("site/diff.svg").contains("wp_get_global_settings"));
    assert!(scratch.read("site/report.html").contains("canvas"));
}

#[test]
fn each_modes_commands_show_what_the_page_promises() {
    require!(Native);
    let scratch = Scratch::default();
    scratch.write(
        "app.php",
        "<?php namespace App; class PDO { static function query() { usleep(1000); } }
        class Cart { static function total() { for ($end = hrtime(true) + 5e7; hrtime(true) < $end;); } }
        Cart::total(); for ($i = 0; $i < 17; $i++) { PDO::query(); }",
    );
    scratch.write("import.php", "<?php function keep() { return str_repeat('x', 1 << 18); } for ($i = 0; $i < 300; $i++) { $all[] = keep(); usleep(10000); }");
    let output = shell(&scratch, &blocks("docs/modes.md", "sh"));
    for promised in ["static function total()", "17 calls", "DO_", "str_repeat", "/min"] {
        assert!(output.contains(promised), "no {promised} in {output}");
    }
    assert!(scratch.read("app.svg").contains("Cart::total"));
}

#[test]
fn the_worker_recipe_leaves_a_labelled_profile_for_each_slow_job() {
    let jobs = "class Job {
            public $name; public $us;
            function __construct($name, $us) { $this->name = $name; $this->us = $us; }
            function load() { usleep($this->us); } function handle($rows) {}
        }
        $queue = [new Job('SendInvoice', 250000), new Job('SendInvoice', 300000)];";
    let ran = Php::code(&format!("{jobs}\n{}", blocks("docs/api.md", "php"))).run().clean();
    for profile in ran.profiles().finished(2) {
        assert_eq!(profile.labels()["job"], "SendInvoice");
        profile.assert_has(&["load", "usleep"]);
    }
}
