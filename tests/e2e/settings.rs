//! Settings on the command line. Their order of precedence in servers is in `fpm` and `apache`.

use prof_tests::*;

fn short_run() -> Php {
    Php::code("echo 'ran';")
}

#[test]
fn a_switch_takes_what_php_ini_takes() {
    for (values, profiles) in [(["1", "on", "TRUE", "Yes"], 1), (["0", "Off", "false", "no"], 0)] {
        for value in values {
            for php in [short_run().set("enable", value), short_run().ini("prof.enable", value)] {
                assert_eq!(php.run().clean().profiles().paths().len(), profiles, "{value}");
            }
        }
    }
}

#[test]
fn the_environment_beats_ini_unless_it_is_empty() {
    let php = || short_run().ini("prof.enable", "1").ini("prof.period", "7ms");
    assert_eq!(php().profile().summary().period_ns, 7 * MS);
    assert_eq!(php().set("period", "250us").profile().summary().period_ns, 250_000);
    assert_eq!(php().set("period", "").set("enable", "").profile().summary().period_ns, 7 * MS);
    assert!(php().set("enable", "0").run().clean().profiles().paths().is_empty());
}

#[test]
fn the_default_is_to_sample_each_millisecond() {
    let profile = short_run().set("enable", "1").profile();
    assert_eq!((profile.mode(), profile.summary().period_ns), (Mode::Sample, MS));
    assert_eq!(profile.summary().warnings, [""; 0]);
}

#[test]
fn a_mode_comes_from_ini_or_the_environment_in_any_letter_case() {
    for mode in Mode::SETTINGS {
        let name = mode.name().to_uppercase();
        for php in [short_run().set("mode", &name), short_run().ini("prof.mode", &name)] {
            assert_eq!(php.set("enable", "1").profile().mode(), mode);
        }
    }
}

#[test]
fn a_bad_value_logs_one_line_with_the_allowed_forms() {
    for (name, value, form) in [
        ("enable", "maybe", "on"),
        ("mode", "tarce", "opcode"),
        ("period", "fast", "ms"),
        ("period", "0ms", "us"),
        ("request_share", "1.5", "0"),
        ("request_share", "NaN", "0"),
        ("min_duration", "-3", "ms"),
        ("rollup", "60", "1m"),
        ("max_disk", "plenty", "M"),
        ("alloc_interval", "-4K", "auto"),
    ] {
        let ran = short_run().mode(Mode::Alloc).set(name, value).run().ok();
        assert_eq!(ran.stdout, "ran");
        ran.assert_logged(&[value, form]);
        assert!(ran.log()[0].to_lowercase().contains(name), "{}", ran.stderr);
    }
}

#[test]
fn ini_get_reads_the_settings() {
    let php = Php::code("report(array_map('ini_get', ['prof.period', 'prof.mode', 'prof.keep_params']));");
    assert_eq!(php.ini("prof.period", "7ms").run().clean().json(), json!(["7ms", "sample", "action,page,post_type"]));
}

fn the_summary_describes_the_run(mode: Mode) {
    let code = "
        $kept = str_repeat('x', 20 << 20);
        work();
        for ($i = 0; $i < 3; $i++) { $cycle = new stdClass; $cycle->self = $cycle; unset($cycle); gc_collect_cycles(); }
        report([getmypid(), PHP_VERSION, gc_status()['runs'], memory_get_peak_usage()]);
        exit(3);";
    let ran = Php::code(code).mode(mode).set("run", "batch-7").ini("memory_limit", "64M").run();
    let (profile, facts) = (ran.profile(), ran.json());
    let summary = profile.summary();
    assert_eq!(json!([summary.pid, summary.php_version, summary.gc_runs]), json!(facts.as_array().unwrap()[..3]));
    assert_eq!((profile.mode(), profile.state(), summary.status), (mode, State::Finished, Some(3)));
    assert_eq!((&*summary.sapi, &*summary.run, &*summary.method), ("cli", "batch-7", ""));
    assert_eq!(summary.script, ran.scratch.join("main.php").as_os_str().as_encoded_bytes());
    assert_eq!(profile.path, ran.profiles().0.join(format!("{}.prof", summary.id)));
    assert_eq!(summary.memory_limit, 64 * MB);
    assert_near("peak memory", summary.peak_memory, facts[3].as_u64().unwrap(), 0.01);
    assert!(summary.cpu_ns > 0 && summary.cpu_ns <= summary.duration_ns + MS, "{summary:?}");

    let timeline = &profile.run().timeline;
    assert!(timeline.memory.iter().any(|point| point.bytes >= 20 * MB), "{:?}", timeline.memory);
    assert!(!timeline.samples.is_empty() && timeline.samples.is_sorted_by_key(|sample| sample.time_ns));
    assert!(timeline.samples.last().unwrap().time_ns <= summary.duration_ns);
}

in_every_mode!(the_summary_describes_the_run);
