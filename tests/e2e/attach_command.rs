//! `prof attach`.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;

use prof_tests::*;

const STUCK: &str = "function stuck() { checkpoint('ready'); } stuck(); echo 'done';";
const BUSY: &str = "function job() { spin(5); } for (print 'ready';;) { job(); }";

fn attach(pid: u32, options: &[&str]) -> Command {
    let mut command = clean_command(built("prof"));
    command.arg("attach").arg(pid.to_string()).args(options);
    command
}

fn started(php: Php) -> Running {
    let mut running = php.spawn();
    running.wait_for_output("ready");
    running
}

#[test]
fn a_blocked_process_is_summarised_and_goes_on() {
    let worker = started(Php::code(STUCK).set("allow_attach", "1"));
    let svg = worker.scratch.join("out.svg");
    let output = run(&mut attach(worker.pid(), &["--for", "1s", "-o", svg.to_str().unwrap()])).ok();
    assert!(output.stderr.contains("fgets"), "{}", output.stderr);
    assert!(worker.scratch.read("out.svg").contains("stuck"));
    assert_eq!(worker.finish().clean().stdout, "ready\ndone");
}

#[test]
fn several_processes_that_listen_make_one_run() {
    let workers = [(); 2].map(|()| started(Php::code(BUSY).set("allow_attach", "1")));
    let output = run(&mut attach(workers[0].pid(), &[&workers[1].pid().to_string(), "--for", "500ms"])).ok();
    assert!(output.stderr.contains("with its extension") && output.stderr.contains("1 more"), "{output:?}");
    assert_eq!(workers[0].profiles().only().summary().run, workers[1].profiles().only().summary().run);
}

#[test]
fn alloc_mode_names_what_a_worker_keeps() {
    let code = "function leak() { $GLOBALS['kept'][] = str_repeat('x', 100000); }
        for (print 'ready';; usleep(5000)) { leak(); }";
    let worker = started(Php::code(code).ini("memory_limit", "2G").set("allow_attach", "1"));
    let output = run(&mut attach(worker.pid(), &["--for", "1s", "--mode", "alloc"])).ok();
    assert!(output.stderr.contains("str_repeat"), "{}", output.stderr);
    assert!(worker.profiles().only().total(Metric::Live, "leak") > 0);
}

#[test]
fn an_fpm_worker_gives_each_request_of_that_time_and_none_after() {
    require!(Fpm);
    let server = Site::default().ini("prof.allow_attach", 1).workers(1).fpm();
    server.get("/work.php");
    let worker = server.workers()[0];
    let master = run(&mut attach(proc_status(worker, "PPid") as u32, &["--mode", "alloc"]));
    assert!(master.stderr.contains("FPM's master"), "{master:?}");

    let mut prof = Process::spawn(&mut attach(worker, &["--for", "2s"]));
    wait_for("prof to wait", || prof.stderr().contains("profiling process").then_some(()));
    (0..2).for_each(|_| drop(server.get("/work.php?sleep=30")));
    let summary = prof.wait().ok().stderr;
    assert!(summary.contains("profiles of GET /work.php") && summary.contains("usleep"), "{summary}");
    let before = server.profiles().paths();
    server.get("/work.php?ms=5");
    server.reload();
    assert_eq!(server.profiles().paths(), before);
}

#[test]
fn ctrl_c_shows_what_there_is() {
    let worker = started(Php::code(BUSY).set("allow_attach", "1"));
    let mut prof = Process::spawn(&mut attach(worker.pid(), &["--for", "1h"]));
    worker.profiles().wait_for("the job", |profile| profile.has("job"));
    wait_for("prof to wait", || prof.stderr().contains("profiling process").then_some(()));
    prof.signal(Signal::INT);
    assert!(prof.wait().ok().stderr.contains("spin"));
}

#[test]
fn a_containers_profile_is_brought_out() {
    require!(Namespaces);
    let outside = Scratch::default();
    let hidden = outside.mkdir("hidden", 0o755);
    let mount = format!("mount -t tmpfs none {} && exec \"$@\"", hidden.display());
    let container = ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", "sh", "-c", &mount, "sh"];
    let worker = started(Php::code(BUSY).set("allow_attach", "1").set("dir", hidden.join("new")).through(container));
    let php = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", worker.pid())).unwrap();
    run(attach(php.trim().parse().unwrap(), &["--for", "500ms"]).env("PROF_DIR", outside.profiles().0)).ok();
    outside.profiles().only().assert_has(&["job"]);
}

#[test]
fn each_reason_for_no_profile_is_named() {
    let refusal = |pid| {
        let output = run(&mut attach(pid, &["--for", "100ms", "--mode", "alloc"]));
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        output.stderr
    };
    assert!(refusal(i32::MAX as u32).contains("there is no process"));
    assert!(refusal(started(Php::code(STUCK).bare()).pid()).contains("has not loaded prof.so"));
    let closed = started(Php::code(STUCK));
    assert!(refusal(closed.pid()).contains("prof.allow_attach=1"));

    let name = SocketAddr::from_abstract_name(prof_profile::attach::socket_name(closed.pid())).unwrap();
    let _impostor = UnixListener::bind_addr(&name).unwrap();
    assert!(refusal(closed.pid()).contains(&format!("held by process {}", std::process::id())));
}
