//! A program that closes descriptors, changes its user or root, or ends itself keeps its files, and we keep its profile.

use std::os::unix::fs::MetadataExt;

use prof_tests::*;

const AWAIT_FILE: &str = "while (!glob('profiles/*.prof')) { usleep(1000); }";

/// Without `close_range`, our threads share the program's descriptor table.
fn with_either_table(code: &str) -> [Php; 2] {
    let shared = Php::code(code).helper();
    let launcher = shared.scratch.program("seccomp", &[]);
    [Php::code(code).helper(), shared.through([launcher]).through(["close_range"])]
}

fn descriptors_that_the_program_has_closed_and_reused_are_left_alone(mode: Mode) {
    require!(Native);
    let code = format!(
        "function later() {{ work(); usleep(500000); }}
        {AWAIT_FILE} $path = glob('profiles/*.prof')[0];
        // Once the file has grown, the collector has no other open.
        for ($size = strlen(file_get_contents($path)); strlen(file_get_contents($path)) == $size;) {{ usleep(1000); }}
        close_all_descriptors();
        for ($i = 0; $i < 6; $i++) {{ fwrite($files[] = tmpfile(), 'row 1'); }}
        later();
        if (bare_fork() === 0) {{ exit((int) in_array(false, array_map('fstat', $files))); }}
        report(array_merge([bare_wait()], array_map(fn ($file) => fstat($file)['size'], $files)));"
    );
    for php in with_either_table(&code) {
        let ran = php.mode(mode).set("allow_attach", "1").run().clean();
        assert_eq!(ran.numbers(), [0, 5, 5, 5, 5, 5, 5]);
        let parent = &ran.profiles().finished(2)[0];
        assert!(parent.total(Metric::Wall, "later") > 400 * MS, "{parent:?}");
    }
}

#[test]
fn a_process_that_has_closed_its_descriptors_can_be_attached_to_again_and_again() {
    require!(Native);
    for php in with_either_table("close_all_descriptors(); $mine = tmpfile(); echo 'ready'; for (;;) { spin(1); }") {
        let mut php = php.set("allow_attach", "1").spawn();
        php.wait_for_output("ready");
        for round in 1..=2 {
            crate::attach::attach(php.pid(), Mode::Sample, 50);
            php.profiles().finished(round);
        }
    }
}

#[test]
fn workers_that_drop_their_privileges_keep_their_profiles_private() {
    require!(Root, Extension("pcntl"), Extension("posix"));
    let code = "function job() { spin(40); }
        for ($i = 0; $i < 4; $i++) {
            if (!pcntl_fork()) { posix_setgid(65534); posix_setuid(65534); job(); exit; }
        }
        while (pcntl_wait($status) > 0);";
    let ran = Php::code(code).extension("posix").mode(Mode::Sample).run().clean();
    let profiles = ran.profiles().finished(5);
    assert_eq!(profiles.iter().filter(|profile| profile.total(Metric::Wall, "job") > 20 * MS).count(), 4);
    let modes = [&ran.profiles().0, &profiles[4].path].map(|path| path.metadata().unwrap().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600]);
}

#[test]
fn a_long_profile_is_compacted_and_whole_after_setuid_or_chroot() {
    require!(Root, Native, Extension("posix"));
    // Each chunk repeats the labels, so the file soon passes the size for compacting. It runs until the size has fallen.
    let code = "function job() { spin(50); }
        while (!$paths = glob('profiles/*.prof')) { usleep(1000); }
        $file = fopen($paths[0], 'r');
        $argv[1] === 'chroot' && function_exists('chroot') ? mkdir('jail') && chroot('jail') : posix_setuid(65534);
        for ($i = 0; $i < 60; $i++) { Prof\\label(str_repeat('k', 900) . $i, str_repeat('v', 1000)); }
        for ($largest = $ns = 0; ($size = fstat($file)['size']) >= $largest; $largest = $size) { $ns += lap('job'); }
        report([$ns + lap('job')]);";
    let runs = ["setuid", "chroot"].map(|way| Php::code(code).extension("posix").arg(way).mode(Mode::Sample).spawn());
    for ran in runs.map(|php| php.finish().clean()) {
        let profile = ran.profile();
        assert_eq!(profile.state(), State::Finished);
        assert_near("the jobs", profile.total(Metric::Wall, "job"), ran.numbers::<1>()[0], 0.05);
    }
}

fn a_process_that_ends_itself_loses_nothing(mode: Mode) {
    require!(Extension("pcntl"), Extension("posix"), Native);
    let endings = ["posix_kill(getmypid(), SIGKILL)", "posix_kill(0, SIGTERM)", "pcntl_exec('/bin/true')"];
    for ending in endings {
        let code = format!("function job() {{ spin(130); }} report([lap('job')]); {ending}; sleep(600);");
        let ran = Php::code(&code).extension("posix").mode(mode).run();
        let (profile, [job_ns]) = (ran.profile(), ran.numbers());
        assert_eq!(profile.state(), State::Finished, "{ending}");
        assert!(profile.summary().duration_ns >= job_ns, "{ending}: {profile:?}");
        assert!(profile.total(Metric::Wall, "job") > job_ns * 2 / 3, "{ending}: {profile:?}");
    }
}

#[test]
fn a_profile_goes_on_after_an_exec_that_fails_and_a_signal_that_is_handled() {
    require!(Extension("pcntl"), Extension("posix"));
    let code = "function later() { work(); }
        pcntl_signal(SIGUSR1, fn () => null); posix_kill(getmypid(), SIGUSR1); @pcntl_exec('/no/such/program'); later();";
    Php::code(code).extension("posix").mode(Mode::Sample).profile().assert_has(&["later > work"]);
}

#[test]
fn a_job_that_was_stopped_just_before_a_kill_is_written() {
    require!(Extension("posix"));
    let code = r"for ($i = 0; $i < 20; $i++) { Prof\start(); Prof\stop(); } posix_kill(getmypid(), 9);";
    assert_eq!(Php::code(code).extension("posix").run().profiles().paths().len(), 20);
}

#[test]
fn a_kill_from_outside_loses_less_than_half_and_the_profile_says_how_much() {
    require!(Native);
    let php = Php::code("for (;;) { spin(1); }").mode(Mode::Sample).spawn();
    let mut earlier_ns = 0;
    while earlier_ns < 1500 * MS {
        let profile = php.profiles().wait_for("a new chunk", |it| it.summary().duration_ns > earlier_ns);
        let Summary { duration_ns, unwritten_ns, .. } = *profile.summary();
        assert!(
            (1..=duration_ns.clamp(2 * MS, 500 * MS)).contains(&unwritten_ns),
            "{unwritten_ns} after {duration_ns}"
        );
        earlier_ns = duration_ns;
    }
    php.signal(Signal::KILL);
    let ran = php.finish();
    let top = run(clean_command(built("prof")).arg("top").arg(ran.profile().path)).ok();
    assert!(format!("{}{}", top.stdout, top.stderr).contains("up to 500 ms"), "{top:?}");
}

#[test]
fn a_file_that_is_deleted_in_mid_run_is_written_again() {
    let code = format!(
        "function early() {{ work(); }} function late() {{ work(); }}
        early(); {AWAIT_FILE} while (!@rmdir('profiles')) {{ array_map(fn ($path) => @unlink($path), [...glob('profiles/.u*'), ...glob('profiles/*')]); }}
        late();"
    );
    Php::code(&code).mode(Mode::Sample).profile().assert_has(&["early > work", "late > work"]);
}

in_every_mode!(
    descriptors_that_the_program_has_closed_and_reused_are_left_alone,
    a_process_that_ends_itself_loses_nothing
);
