//! `prof run`.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use prof_tests::*;
use rustix::process::{Pid, kill_process_group};

const WORK: &str = "function work() { for ($end = hrtime(true) + 3e7; hrtime(true) < $end;); } work();";
const START_CHILD: &str = "if ($argc < 2) { passthru(PHP_BINARY . ' ' . __FILE__ . ' child'); }";

/// A user's shell, in which `php` is the PHP under test and reads the ini files of `conf.d` alone.
struct Shell(Scratch);

impl Shell {
    fn new() -> Self {
        let scratch = Scratch::default();
        scratch.write("conf.d/user.ini", "precision=7\n");
        scratch.mkdir("tmp", 0o755);
        symlink(&installation().binary, scratch.mkdir("bin", 0o755).join("php")).unwrap();
        Self(scratch)
    }

    fn script(&self, name: &str, content: &str) -> PathBuf {
        let path = self.0.write(name, content);
        fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
        path
    }

    fn prof(&self, words: &[&str]) -> Command {
        self.prof_at(built("prof"), words)
    }

    fn prof_at(&self, prof: impl AsRef<OsStr>, words: &[&str]) -> Command {
        let mut command = clean_command(prof);
        command.arg("run").args(words).current_dir(self.0.path()).env("PROF_DIR", "profiles");
        command.env("PATH", format!("{}:/usr/bin:/bin", self.0.join("bin").display())).env("HOME", self.0.path());
        command.env("PHP_INI_SCAN_DIR", self.0.join("conf.d")).env("TMPDIR", self.0.join("tmp"));
        command
    }

    /// Asserts that `count` processes of one run did `WORK`, and that PHP had nothing to complain of.
    #[track_caller]
    fn assert_profiled(&self, output: &Output, count: usize) {
        let all = self.0.profiles().all();
        assert_eq!(all.iter().filter(|one| one.has("work")).count(), count, "{output:?}");
        assert!(all.iter().all(|one| one.summary().run == all[0].summary().run));
        assert!(output.stderr.contains("work") && !output.stderr.contains("already loaded"), "{}", output.stderr);
        assert_eq!(fs::read_dir(self.0.join("tmp")).unwrap().count(), 0, "something temporary is left");
        fs::remove_dir_all(self.0.profiles().0).unwrap();
    }
}

#[test]
fn streams_and_exit_code_are_the_scripts() {
    let shell = Shell::new();
    shell.script("a.php", &format!("<?php chdir('/'); {WORK} echo fgets(STDIN), $argv[1]; exit(7);"));
    let mut process = Process::spawn(&mut shell.prof(&["-o", "out.svg", "--", "php", "a.php", "-n"]));
    process.send("typed\n");
    let output = process.wait();
    assert_eq!((output.status.code(), &*output.stdout), (Some(7), "typed\n-n"));
    assert!(shell.0.read("out.svg").contains("work"));
    shell.assert_profiled(&output, 1);
}

#[test]
fn an_output_named_html_is_the_report() {
    let shell = Shell::new();
    run(&mut shell.prof(&["-o", "out.html", "php", "-r", WORK])).ok();
    assert!(shell.0.read("out.html").to_lowercase().starts_with("<!doctype html"));
}

#[test]
fn the_extension_loads_once_however_php_starts() {
    let shell = Shell::new();
    let code = format!("<?php {WORK} {START_CHILD}");
    shell.script("a.php", &code);
    shell.script("by-env", &format!("#!/usr/bin/env php\n{code}"));
    shell.script("by-split", &format!("#!/usr/bin/env -S php -n -d precision=5\n{code}"));
    shell.script("bin/by-path", &format!("#!{} -n\n{code}", installation().binary.display()));
    let load = format!("zend_extension={}", built("prof.so").display());
    let starts: [&[&str]; 9] = [
        &["php", "a.php"],
        &["php", "-n", "a.php"],
        &["php", "-d", &load, "a.php"],
        &["php", "-n", "-c", "conf.d/user.ini", "a.php"],
        &["timeout", "60", "php", "-n", "a.php"],
        &["sh", "-c", "php a.php"],
        &["./by-env"],
        &["./by-split"],
        &["by-path"],
    ];
    for is_installed in [false, true] {
        shell.0.write("conf.d/prof.ini", if is_installed { &load } else { "" });
        for words in starts {
            shell.assert_profiled(&run(&mut shell.prof(words)).ok(), 2);
        }
    }
}

#[test]
fn with_prof_installed_and_no_directory_set_the_default_one_is_used() {
    let shell = Shell::new();
    shell.0.write("conf.d/prof.ini", format!("zend_extension={}", built("prof.so").display()));
    let here = shell.0.mkdir("project", 0o755);
    let output = run(shell.prof(&["php", "-r", WORK]).env_remove("PROF_DIR").current_dir(&here)).ok();
    assert!(output.stderr.contains("the profile is"), "{output:?}");
    assert_eq!(fs::read_dir(here).unwrap().count(), 0);
}

#[test]
fn the_users_scan_directory_is_read_as_before() {
    let shell = Shell::new();
    let code = "echo count(preg_grep('/prof-run/', explode(',', php_ini_scanned_files()), PREG_GREP_INVERT));";
    assert_eq!(run(&mut shell.prof(&["php", "-r", "echo ini_get('precision');"])).ok().stdout, "7");
    assert_eq!(run(shell.prof(&["php", "-r", code]).env("PHP_INI_SCAN_DIR", "")).ok().stdout, "0");
    let bare = "echo php_ini_scanned_files() ? count(explode(',', php_ini_scanned_files())) : 0;";
    let expected = run(clean_command(&installation().binary).args(["-r", bare])).ok().stdout;
    assert_eq!(run(shell.prof(&["php", "-r", code]).env_remove("PHP_INI_SCAN_DIR")).ok().stdout, expected);
}

#[test]
fn a_servers_thinning_out_does_not_apply_and_the_mode_does() {
    let shell = Shell::new();
    shell.0.write("conf.d/production.ini", "prof.min_duration=10s\nprof.request_share=0.0001\n");
    run(&mut shell.prof(&["--mode", "Trace", "php", "-r", WORK])).ok();
    assert_eq!(shell.0.profiles().only().calls("work"), 1);
}

#[test]
fn a_php_that_the_extension_does_not_reach_is_sampled_from_outside() {
    require!(Native);
    require!(Unthreaded);
    let shell = Shell::new();
    // Long enough to be found on a busy machine.
    let work = WORK.replace("3e7", "5e8");
    shell.script("child.php", &format!("<?php {work}"));
    for start in ["-n child.php", "-r \"passthru('env -i ' . PHP_BINARY . ' -n child.php');\""] {
        shell.script("a.php", &format!("<?php {WORK} passthru(PHP_BINARY . ' {}');", start.replace('\'', "\\'")));
        let output = run(&mut shell.prof(&["php", "a.php"])).ok();
        assert!(output.stderr.contains("sampled 1 profile from outside"), "{output:?}");
        shell.assert_profiled(&output, 2);
    }
    let cgi = installation().binary.to_string_lossy().replace("bin/php", "bin/php-cgi");
    if fs::exists(&cgi).unwrap() {
        shell.assert_profiled(&run(&mut shell.prof(&[&cgi, "child.php"])).ok(), 1);
    }
    run(clean_command("cp").arg(built("prof")).arg(shell.0.join("bin"))).ok();
    shell.assert_profiled(&run(&mut shell.prof_at(shell.0.join("bin/prof"), &["php", "child.php"])).ok(), 1);
}

#[test]
fn odd_paths_reach_php_intact() {
    let shell = Shell::new();
    let odd = shell.0.mkdir("a b;\"${c}\\'", 0o755);
    for name in ["prof", "prof.so"] {
        run(clean_command("cp").arg(built(name)).arg(&odd)).ok();
    }
    shell.script("a.php", &format!("<?php {WORK} {START_CHILD}"));
    shell.assert_profiled(&run(&mut shell.prof_at(odd.join("prof"), &["php", "-n", "a.php"])).ok(), 2);
}

#[test]
fn a_link_to_the_command_finds_the_extension_at_either_end() {
    let shell = Shell::new();
    symlink(built("prof"), shell.0.join("bin/prof")).unwrap();
    symlink(built("prof.so"), shell.0.join("bin/prof.so")).unwrap();
    let real = shell.0.mkdir("real", 0o755);
    run(clean_command("cp").args(["prof", "prof.so"].map(built)).arg(&real)).ok();
    symlink(real.join("prof"), shell.0.join("linked")).unwrap();
    for prof in ["bin/prof", "linked"] {
        shell.assert_profiled(&run(&mut shell.prof_at(shell.0.join(prof), &["php", "-r", WORK])).ok(), 1);
    }
}

#[test]
fn the_extension_directory_is_searched_under_its_true_name() {
    let shell = Shell::new();
    run(clean_command("cp").arg(built("prof")).arg(shell.0.join("bin"))).ok();
    let output = run(&mut shell.prof_at(shell.0.join("bin/prof"), &["php", "-r", WORK]));
    let installed = installation().extension_dir.join("prof.so");
    assert!(installed.exists() || output.stderr.contains(installed.to_str().unwrap()), "{output:?}");
}

#[test]
fn composer_is_followed_through_its_restart_without_xdebug() {
    require!(Extension("xdebug"), Apache);
    let shell = Shell::new();
    shell.0.write("composer.json", r#"{"scripts": {"job": "@php a.php"}}"#);
    shell.script("a.php", &format!("<?php {WORK}"));
    let mut command = shell.prof(&["-n", "500", "composer", "--no-interaction", "job"]);
    let output = run(command.env_remove("PHP_INI_SCAN_DIR").env("COMPOSER_ALLOW_SUPERUSER", "1")).ok();
    let all = shell.0.profiles().all();
    let restarted = all.iter().find(|one| one.has("Composer\\Console\\Application::doRun")).expect("Composer's work");
    assert!(all[0].warns_of("xdebug") && !restarted.warns_of("xdebug"));
    shell.assert_profiled(&output, 1);
}

#[test]
fn phpunits_isolated_processes_belong_to_the_run() {
    require!(Apache);
    let shell = Shell::new();
    let tests = "function testA() { work(); $this->assertTrue(true); } function testB() { $this->testA(); }";
    let work = WORK.trim_end_matches("work();");
    shell.0.write("ATest.php", format!("<?php {work} class ATest extends PHPUnit\\Framework\\TestCase {{ {tests} }}"));
    let mut command = shell.prof(&["-n", "500", "phpunit", "--process-isolation", "ATest.php"]);
    let output = run(command.env_remove("PHP_INI_SCAN_DIR").env("XDEBUG_MODE", "off")).ok();
    assert!(output.stdout.contains("OK (2 tests"), "{}", output.stdout);
    shell.assert_profiled(&output, 2);
}

#[test]
fn each_signal_arrives_once_whether_sent_to_prof_or_to_its_group() {
    require!(Extension("pcntl"));
    let shell = Shell::new();
    let code = "pcntl_async_signals(true); $names = [SIGINT => 'int', SIGTERM => 'term', SIGUSR1 => 'usr1'];
        foreach ($names as $number => $name) { pcntl_signal($number, function () use ($name) { echo $name, ' '; }); }
        pcntl_signal(SIGUSR2, function () { usleep(200000); exit(3); });
        for (print 'ready ';;) { usleep(1000); }";
    let mut process = Process::spawn(&mut shell.prof(&["php", "-r", code]));
    let group = Pid::from_raw(process.pid() as i32).unwrap();
    let children = format!("/proc/{0}/task/{0}/children", process.pid());
    let mut expected = "ready ".to_owned();
    let mut before = String::new();
    for (signal, name, to_group) in
        [(Signal::INT, "int", true), (Signal::TERM, "term", false), (Signal::USR1, "usr1", true)]
    {
        process.wait_for_output(&expected);
        // prof has dealt with a signal once it has replaced the helper that tells it where signals went.
        before = wait_for("prof", || {
            fs::read_to_string(&children).ok().filter(|now| now.split(' ').count() == 3 && *now != before)
        });
        if to_group {
            kill_process_group(group, signal).unwrap()
        } else {
            process.signal(signal)
        }
        expected += &format!("{name} ");
    }
    process.wait_for_output(&expected);
    process.signal(Signal::USR2);
    let output = process.wait();
    assert_eq!((output.status.code(), output.stdout), (Some(3), expected));
}

#[test]
fn a_killed_script_is_summarised_and_prof_dies_the_same_way() {
    let shell = Shell::new();
    let mut process = Process::spawn(&mut shell.prof(&["php", "-r", "function work() { sleep(60); } work();"]));
    shell.0.profiles().wait_for("the wait", |profile| profile.has("sleep"));
    process.signal(Signal::TERM);
    let output = process.wait();
    assert_eq!(output.status.signal(), Some(Signal::TERM.as_raw()));
    assert!(output.stderr.contains("sleep"), "{}", output.stderr);
}

#[test]
fn the_script_does_not_outlive_a_killed_prof() {
    let shell = Shell::new();
    let mut process = Process::spawn(&mut shell.prof(&["php", "-r", "echo getmypid(), ' '; sleep(600);"]));
    process.wait_for_output(" ");
    process.signal(Signal::KILL);
    let status = format!("/proc/{}/status", process.stdout().trim());
    wait_for("the script's end", || fs::read_to_string(&status).map_or(true, |s| s.contains("zombie")).then_some(()));
}

#[test]
fn mistakes_are_named_before_anything_runs() {
    let shell = Shell::new();
    shell.0.write("a.php", "<?php echo 'ran';");
    shell.0.write("other.so", "API420100525,NTS\0");
    let cases: [(&[&str], i32, &str); 6] = [
        (&["no-such-program"], 127, "cannot find the program"),
        (&["a.php"], 126, "prof run -- php a.php"),
        (&["-o", "missing/out.svg", "php", "a.php"], 2, "cannot write missing/out.svg"),
        (&["--dir", "a.php/x", "php", "a.php"], 2, "cannot keep profiles"),
        (&["--extension", "other.so", "php", "a.php"], 2, "built for another PHP"),
        (&["sh", "-c", "exit 5"], 5, "left no profile"),
    ];
    for (words, code, message) in cases {
        let output = run(&mut shell.prof(words));
        assert!(output.status.code() == Some(code) && output.stderr.contains(message), "{words:?}: {output:?}");
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn an_extension_for_another_processor_or_libc_is_refused() {
    const MACHINE_AT: usize = 18;
    let shell = Shell::new();
    let mut library = fs::read(built("prof.so")).unwrap();
    let has_glibc = library.windows(10).any(|text| text == b"libc.so.6\0");
    library[MACHINE_AT] = if cfg!(target_arch = "x86_64") { libc::EM_AARCH64 } else { libc::EM_X86_64 } as u8;
    shell.0.write("processor.so", library);

    let (soname, other) =
        if has_glibc { ("libc.musl-x86_64.so.1", "-musl, not") } else { ("libc.so.6", "-glibc, not") };
    let link = "cc -shared -nostdlib -xc /dev/null -xnone";
    let script = format!("{link} -Wl,-soname,{soname} -o c.so && {link} -Wl,--no-as-needed c.so -o libc.so");
    run(clean_command("sh").args(["-c", &script]).current_dir(shell.0.path())).ok();

    for (file, message) in [("processor.so", "built for another system"), ("libc.so", other)] {
        let output = run(&mut shell.prof(&["--extension", file, "php", "-r", "echo 'ran';"]));
        assert!(output.status.code() == Some(2) && output.stderr.contains(message), "{file}: {output:?}");
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn repeated_runs_are_enough_for_a_comparison() {
    let shell = Shell::new();
    shell.script("app.php", "<?php function nap($ms) { usleep(1000 * $ms); } nap((int) $argv[1]); echo 'x';");
    for (side, ms) in [("before", "10"), ("after", "300")] {
        let output = run(&mut shell.prof(&["--repeat", "6", "--dir", side, "--", "php", "app.php", ms])).ok();
        assert!(output.stdout == "xxxxxx" && output.stderr.contains("and 5 more"), "{output:?}");
    }
    let diff = run(clean_command(built("prof")).args(["diff", "before", "after"]).current_dir(shell.0.path())).ok();
    assert!(diff.stdout.starts_with("nap got slower") && diff.stdout.contains("6 runs of app.php"), "{diff:?}");

    let failed = run(&mut shell.prof(&["--repeat", "3", "--", "php", "-r", "echo 'x'; exit(7);"]));
    assert!(failed.stdout == "x" && failed.stderr.contains("run 1 of 3 failed"), "{failed:?}");
    assert_eq!(failed.status.code(), Some(7));
}
