//! Other profilers and debuggers, loaded before us and after us. Both must do their job.

use prof_tests::*;

const WORK: &str =
    "function leaf() { return md5('x'); } function job() { for ($i = 0; $i < 10; $i++) { leaf(); } work(); }";

/// Runs `code`, which calls `job` and prints `true` if the peer saw it.
fn beside(peer: &str, code: &str, mode: Mode, configure: impl Fn(Php) -> Php) -> [Recorded; 2] {
    let php = || configure(Php::code(&format!("{WORK} {code}")).extension(peer).mode(mode).set("period", FASTEST));
    [php(), php().load_last()].map(|php| {
        let ran = php.run().clean();
        let profile = ran.profile();
        assert_eq!((ran.json(), profile.mode()), (json!(true), mode));
        profile.assert_has(&["*main.php > job > work"]);
        if mode == Mode::Trace {
            assert_eq!([profile.calls("job > leaf"), profile.calls("leaf > md5")], [10, 10], "{profile:?}");
        }
        profile
    })
}

fn xdebug(mode: Mode) {
    require!(Extension("xdebug"));
    let code = "xdebug_start_code_coverage(); job(); report(isset(xdebug_get_code_coverage()[__FILE__][1]));";
    for profile in beside("xdebug", code, mode, |php| php.ini("xdebug.mode", "develop,coverage")) {
        assert!(profile.warns_of("Xdebug"), "{profile:?}");
    }
}

fn excimer(mode: Mode) {
    require!(Extension("excimer"));
    // Excimer 1.0 gets a new thread for each tick, and one that runs after its module has shut down crashes PHP, with
    // or without us. So the script waits until only its own thread and the C library's timer helper are left.
    let code = "$peer = new ExcimerProfiler; $peer->setPeriod(0.001); $peer->start();
        job();
        while (!count($peer->getLog())) { spin(1); }
        $peer->stop();
        while (count(preg_grep('/^prof-/', @threads(), PREG_GREP_INVERT)) > 2) { usleep(1000); }
        report(true);";
    beside("excimer", code, mode, |php| php);
}

fn tideways(mode: Mode) {
    require!(Extension("tideways_xhprof"));
    let code = "tideways_xhprof_enable(); job(); report(tideways_xhprof_disable()['job==>leaf']['ct'] === 10);";
    beside("tideways_xhprof", code, mode, |php| php);
}

#[test]
fn a_profile_warns_of_xdebug_and_pcov_only_while_they_are_active() {
    require!(Extension("xdebug"), Extension("pcov"));
    let with = |peer| Php::code("").extension(peer).mode(Mode::Sample);
    assert!(with("pcov").ini("pcov.enabled", 1).profile().warns_of("PCOV"));
    assert!(with("xdebug").ini("xdebug.mode", "off").env("XDEBUG_MODE", "develop").profile().warns_of("Xdebug"));
    for idle in [
        with("pcov").ini("pcov.enabled", 0),
        with("xdebug").ini("xdebug.mode", "off"),
        with("xdebug").env("XDEBUG_MODE", "off"),
    ] {
        assert_eq!(idle.profile().summary().warnings, [""; 0]);
    }
}

/// Before 8.4.24 and 8.5.9, the JIT takes an observer's slot for built-in functions for that of the others.
#[test]
fn a_trace_survives_the_jit_beside_an_extension_that_reserves_cache_slots() {
    require!(Since(80400));
    let code = "class A { function f() { return 1; } } class B { function f() { return 2; } }
        class C { function f() { return 3; } } class D { function f() { return 4; } }
        function total($all) { for ($sum = $i = 0; $i < 4000; $i++) { $sum += $all[$i % 4]->f(); } return $sum; }
        report([total([new A, new B, new C, new D]), jit_is_on(), get_loaded_extensions(true)]);";
    for (user, builtin) in [("1", "0"), ("0", "2")] {
        let beside = |kind| {
            let php = Php::code(code).jit().mode(Mode::Trace).env("USER_SLOTS", user).env("BUILTIN_SLOTS", builtin);
            let library = php.scratch.library("slots");
            php.ini(kind, library.display())
        };
        for php in [beside("extension"), beside("zend_extension"), beside("zend_extension").load_last()] {
            let ran = php.run().clean();
            assert_eq!(ran.json().as_array().unwrap()[..2], [json!(10_000), json!(true)]);
            assert_eq!(ran.json()[2].to_string().matches("prof").count(), 1, "{}", ran.json());
            assert_eq!(["A", "D"].map(|class| ran.profile().calls(&format!("total > {class}::f"))), [1000; 2]);
        }
    }
}

in_every_mode!(xdebug, excimer, tideways);
