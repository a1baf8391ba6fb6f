//! A thread-safe PHP that serves requests on four threads, which come and go.

use prof_tests::*;

const GENERATIONS: usize = 3;

/// Gives each of `modes` a thread with a script of its own. Returns the log and each thread's profiles.
fn serve(modes: [Option<Mode>; 4], ini: &str) -> (Vec<String>, Vec<Vec<Recorded>>) {
    let (scratch, library) = (Scratch::default(), installation().embed.as_ref().unwrap());
    let rpath = format!("-Wl,-rpath,{}", library.parent().unwrap().display());
    let host = scratch.program("threads", &[library.to_str().unwrap(), &rpath, "-pthread"]);
    let opcache: String = opcache_ini(true).iter().map(|(name, value)| format!("{name}={value}\n")).collect();
    let ini = format!(
        "zend_extension={}\nprof.dir={}\nprof.period={FASTEST}\ninclude_path={}\nlog_errors=1\n{opcache}{ini}",
        built("prof.so").display(),
        scratch.profiles().0.display(),
        checkout().join("tests/php").display(),
    );

    let requests = soak(5, 500);
    let mut command = clean_command(host);
    command.env("PHP_INI_SCAN_DIR", "").arg(scratch.write("php.ini", ini));
    command.args([GENERATIONS, requests].map(|number| number.to_string()));
    for (thread, mode) in modes.iter().enumerate() {
        let code = format!(
            "<?php require 'lib.php';
            function own{thread}() {{ for ($i = 0; $i <= {thread}; $i++) {{ work(); }} }}
            own{thread}(); echo '.';"
        );
        let script = scratch.write(format!("{thread}.php"), code);
        command.arg(format!("{}:{}", mode.map_or("", Mode::name), script.display()));
    }
    let output = run(&mut command).ok();
    assert_eq!(output.stdout, ".".repeat(4 * GENERATIONS * requests), "{}", output.stderr);

    let mut by_thread = Vec::from([(); 4].map(|()| Vec::new()));
    for profile in scratch.profiles().finished(modes.iter().flatten().count() * GENERATIONS * requests) {
        let thread: usize = profile.url()[1..2].parse().unwrap();
        let own: Vec<_> = profile.names(Kind::User).into_iter().filter(|name| name.starts_with("own")).collect();
        assert_eq!(own, [format!("own{thread}")], "{profile:?}");
        assert!(profile.summary().cpu_ns <= profile.summary().duration_ns + MS, "{profile:?}");
        if profile.mode() == Mode::Trace {
            assert_eq!(profile.calls("work"), thread as u64 + 1);
        }
        by_thread[thread].push(profile);
    }
    (prof_lines(&output.stderr), by_thread)
}

fn each_threads_profile_holds_only_its_own_work(mode: Mode) {
    require!(Zts);
    let (log, by_thread) = serve([Some(mode); 4], &format!("prof.mode={}", mode.name()));
    assert_eq!(log, [""; 0]);
    assert!(by_thread.iter().flatten().all(|profile| profile.mode() == mode));
}

#[test]
fn threads_use_different_modes_at_once() {
    require!(Zts);
    let modes = [Some(Mode::Sample), Some(Mode::Trace), Some(Mode::Alloc), None];
    let (log, by_thread) = serve(modes, "prof.allow_trace=1");
    assert_eq!(log, [""; 0]);
    for (mode, profiles) in modes.into_iter().zip(by_thread) {
        assert!(profiles.iter().all(|profile| Some(profile.mode()) == mode));
    }
}

#[test]
fn opcode_mode_must_be_chosen_at_startup() {
    require!(Zts);
    let (log, by_thread) = serve([Some(Mode::Opcode), None, None, None], "");
    assert!(log[0].contains("prof.mode"), "{log:?}");
    assert!(by_thread[0].iter().all(|profile| profile.mode() == Mode::Sample && profile.warns_of("prof.mode")));
}

in_every_mode!(each_threads_profile_holds_only_its_own_work);
