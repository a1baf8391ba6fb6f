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

in_every_mode!(xdebug, excimer, tideways);
