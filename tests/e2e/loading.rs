//! How the extension presents itself to PHP.

use prof_tests::*;

#[test]
fn php_lists_it_as_a_zend_extension() {
    let ran = Php::with_args(["-v"]).run().clean();
    assert!(ran.stdout.contains(concat!("with prof v", env!("CARGO_PKG_VERSION"))), "{}", ran.stdout);
}

#[test]
fn it_is_in_both_sections_of_the_module_list() {
    let ran = Php::with_args(["-m"]).run().clean();
    let (modules, extensions) = ran.stdout.split_once("[Zend Modules]").unwrap();
    assert!([modules, extensions].iter().all(|list| list.lines().any(|name| name == "prof")), "{}", ran.stdout);
}

#[test]
fn its_info_shows_version_hooks_and_settings_but_never_the_key() {
    for php in [Php::with_args(["--ri", "prof"]), Php::code("phpinfo(INFO_MODULES);")] {
        let php = php.ini("prof.key", "marker-0123456789abcdef").ini("prof.period", "7ms");
        let info = php.run().clean().stdout.clone();
        for expected in [env!("CARGO_PKG_VERSION"), "prof.period => 7ms", "prof.key", "prof.max_disk"] {
            assert!(info.contains(expected), "no {expected}: {info}");
        }
        assert!(info.to_lowercase().contains("hook") && !info.contains("marker"), "{info}");
    }
}

#[test]
fn loading_it_as_a_plain_module_gives_the_right_line() {
    let ran = Php::code("echo 'ran';").bare().ini("extension", built("prof.so").display()).run().ok();
    assert_eq!(ran.stdout, "ran");
    let lines: Vec<_> = ran.stderr.lines().filter(|line| !line.is_empty()).collect();
    assert!(lines.len() == 1 && lines[0].contains("zend_extension="), "{}", ran.stderr);
}

#[test]
fn loading_it_twice_profiles_once() {
    let php = Php::code("work(); echo 'ran';").ini("zend_extension", built("prof.so").display());
    let ran = php.mode(Mode::Sample).run().ok();
    assert!(ran.stdout.ends_with("ran"), "{}", ran.stdout);
    ran.profile().assert_has(&["work"]);
}

#[test]
fn while_idle_it_has_no_thread_descriptor_or_file() {
    let ran = Php::code("spin(5); report([count(threads()), descriptors()]);").run_unchanged().clean();
    assert!(!ran.profiles().0.exists());
}

#[test]
fn a_profile_has_one_ticker_and_one_collector() {
    let code = "
        do { work(); $names = preg_grep('/^prof-/', threads()); } while (count($names) < count(threads()) - 1);
        sort($names);
        report($names);";
    let ran = Php::code(code).mode(Mode::Sample).run().clean();
    assert_eq!(ran.json(), json!(["prof-collector", "prof-ticker"]));
}
