//! Processes that fork or start programs while they are profiled.

use prof_tests::*;

/// `fork` returns a process id, and `wait` the status of a child.
fn assert_twenty_children(php: impl Fn(&str) -> Php, fork: &str, wait: &str, mode: Mode) {
    let children: String = (0..20).map(|i| format!("function child{i}() {{ work(); }}")).collect();
    let code = format!(
        "{children} function before() {{ work(); }} function after() {{ work(); }}
        function spawn($i) {{ if ({fork} === 0) {{ ('child' . $i)(); exit(0); }} }}
        before();
        for ($i = 0; $i < 20; $i++) {{ spawn($i); }}
        for ($failed = $i = 0; $i < 20; $i++) {{ $failed += (int) ({wait} !== 0); }}
        after();
        report([$failed, getmypid()]);"
    );
    let ran = php(&code).mode(mode).run().clean();
    let [failed, parent] = ran.numbers();
    assert_eq!(failed, 0);

    let profiles = ran.profiles().finished(21);
    let mut seen = Vec::new();
    for profile in &profiles {
        let worked = |name: &str| profile.profile.metrics().any(|metric| profile.total(metric, name) > 0);
        let own: Vec<_> = (0..20).filter(|i| worked(&format!("*main.php > spawn > child{i} > work"))).collect();
        let is_parent = u64::from(profile.summary().pid) == parent;
        assert_eq!([worked("before"), worked("after"), own.is_empty()], [is_parent; 3], "{profile:?}");
        assert_eq!((profile.mode(), &profile.summary().run), (mode, &profiles[0].summary().run));
        seen.extend(own);
    }
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..20));
}

fn twenty_children_leave_profiles_of_their_own(mode: Mode) {
    require!(Extension("pcntl"));
    assert_twenty_children(Php::code, "pcntl_fork()", "(pcntl_wait($status) > 0 ? $status : -1)", mode);
}

fn so_do_children_that_pcntl_does_not_see(mode: Mode) {
    assert_twenty_children(|code| Php::code(code).helper(), "bare_fork()", "bare_wait()", mode);
}

#[test]
fn a_childs_first_callback_does_not_keep_the_time_after_it() {
    require!(Native);
    let code = "function on_start() { for ($i = 0; $i < 3; $i++) {} } if (bare_worker()) { bare_wait(); }";
    let profiles = Php::code(code).helper().mode(Mode::Trace).run().clean().profiles().finished(2);
    let child = profiles.iter().find(|it| !it.has("bare_wait")).unwrap();
    assert!(child.own(Metric::Wall, "bare_worker") >= 90 * MS, "{child:?}");
}

fn forks_at_any_moment_never_hang(mode: Mode) {
    let code = "for ($failed = $i = 0; $i < $argv[1]; $i++) {
            if (bare_fork() === 0) { exit(0); }
            $failed += (int) (bare_wait() !== 0);
        }
        echo $failed;";
    let php = Php::code(code).helper().arg(if is_wrapped() { 3 } else { soak(40, 2000) });
    let ran = php.mode(mode).set("period", FASTEST).set("allow_attach", "1").run().clean();
    assert_eq!(ran.stdout, "0");
    assert!(ran.profiles().all().iter().all(|profile| profile.state() == State::Finished));
}

#[test]
fn a_child_does_not_keep_its_killed_parents_profile_alive() {
    let code = "while (!glob('profiles/*.prof')) { usleep(10000); }
        if (bare_fork() === 0) { work(); echo 'forked'; }
        sleep(600);";
    let mut php = Php::code(code).helper().mode(Mode::Sample).spawn();
    php.wait_for_output("forked");
    php.signal(Signal::KILL);
    let is_parent = |profile: &Recorded| profile.summary().pid == php.pid();
    php.profiles()
        .wait_for("a writer that has gone", |profile| is_parent(profile) && profile.state() != State::Running);
}

/// Asserts that `start`, which runs `$ls` once the profile's file is open, passes on no more descriptors than usual.
fn assert_inherits_nothing(start: &str) {
    require!(Native);
    let code = format!(
        "while (extension_loaded('prof') && !glob('profiles/*.prof')) {{ usleep(10000); }}
        $ls = ['/bin/ls', '/proc/self/fd']; {start}"
    );
    let php = Php::code(&code).mode(Mode::Sample).set("allow_attach", "1").set("max_disk", "10M");
    let ran = php.run_unchanged().clean();
    assert!(ran.stdout.starts_with("0\n"), "{}", ran.stdout);
    assert_ne!(ran.profile().state(), State::Running);
}

#[test]
fn proc_open_passes_on_none_of_our_descriptors() {
    assert_inherits_nothing("proc_close(proc_open($ls, [], $pipes));");
}

#[test]
fn pcntl_exec_passes_on_none_of_our_descriptors() {
    require!(Extension("pcntl"));
    assert_inherits_nothing("pcntl_exec($ls[0], [$ls[1]]);");
}

in_every_mode!(
    twenty_children_leave_profiles_of_their_own,
    so_do_children_that_pcntl_does_not_see,
    forks_at_any_moment_never_hang,
);
