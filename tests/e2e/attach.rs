//! Starting a profile in a process that is already running, through the socket that `prof attach` uses.

use std::io;
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use prof_profile::attach::{Reply, Request, receive, send, socket_name};
use prof_tests::*;
use rustix::process::Uid;

const HOUR_MS: u64 = 3_600_000;

fn connect(pid: u32) -> io::Result<UnixStream> {
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket_name(pid))?)
}

pub fn ask(pid: u32, mode: Mode, duration_ms: u64) -> io::Result<Reply> {
    let peer = wait_for("the listener", || connect(pid).ok());
    peer.set_read_timeout(Some(patience()))?;
    send(&Request { mode: mode as i32, duration_ns: duration_ms * MS, run: "visit".into() }, &peer)?;
    peer.shutdown(Shutdown::Write)?;
    receive(&peer)
}

#[track_caller]
pub fn attach(pid: u32, mode: Mode, duration_ms: u64) -> Reply {
    let reply = ask(pid, mode, duration_ms).unwrap();
    assert_eq!(reply.refusal, "");
    reply
}

fn worker(code: &str) -> Running {
    let mut php = Php::code(&format!("echo 'ready'; {code}")).set("allow_attach", "1").spawn();
    php.wait_for_output("ready");
    php
}

#[test]
fn a_busy_process_is_sampled_for_the_given_time_and_then_again() {
    let mut php = worker("function job() { spin(1); } for (;;) { job(); }");
    for round in 1..=2 {
        let reply = attach(php.pid(), Mode::Sample, 500);
        assert_eq!(reply.dir, php.profiles().0.as_os_str().as_encoded_bytes());
        let profile = php.profiles().finished(round).pop().unwrap();
        assert_eq!((&*profile.summary().run, profile.summary().pid), ("visit", php.pid()));
        profile.assert_has(&["*main.php > job > spin"]);
    }
    assert!(!php.has_ended() && php.stderr().is_empty());
}

#[test]
fn a_process_that_is_blocked_in_a_built_in_function_is_sampled_and_not_woken() {
    let mut php = worker("function pop() { return fgets(STDIN); } echo pop(); spin(20);");
    wait_for("the read", || {
        std::fs::read_to_string(format!("/proc/{}/stat", php.pid())).ok().filter(|it| it.contains(") S "))
    });
    attach(php.pid(), Mode::Sample, 1000);
    let profile = &php.profiles().finished(1)[0];
    assert!(profile.total(Metric::Wall, "*main.php > pop > fgets") > profile.sum(Metric::Wall) / 2, "{profile:?}");
    php.send("job");
    let ran = php.finish().clean();
    assert_eq!((&*ran.stdout, ran.profiles().paths().len()), ("readyjob", 1));
}

#[test]
fn a_process_that_gets_stuck_during_one_visit_takes_another() {
    let php = worker(r"while (!Prof\is_running() && !glob('profiles/*.prof')) { spin(1); } fgets(STDIN);");
    for round in 1..=2 {
        attach(php.pid(), Mode::Sample, 300);
        php.profiles().finished(round);
    }
}

#[test]
fn a_worker_that_profiles_each_job_goes_on_doing_so_while_it_is_attached_to() {
    let php = worker(
        r"function job() { spin(5); }
        for (;;) { Prof\start(['min_duration' => '1h']) || exit(1); Prof\span('part', 'job'); Prof\stop(); }",
    );
    attach(php.pid(), Mode::Sample, 600);
    let profile = &php.profiles().finished(1)[0];
    assert!(profile.summary().duration_ns > 590 * MS, "{profile:?}");
    assert_near("the jobs", profile.total(Metric::Wall, "part > job"), profile.summary().duration_ns, 0.25);
}

#[test]
fn alloc_mode_finds_a_leak() {
    let php = worker(
        "function leak() { $GLOBALS['kept'][] = str_repeat('x', 50000); }
        function churn() { return str_repeat('x', 500000)[0]; }
        for (ini_set('memory_limit', '-1');;) { leak(); churn(); usleep(5000); }",
    );
    attach(php.pid(), Mode::Alloc, HOUR_MS);
    let profile = php.profiles().wait_for("the leak", |profile| profile.total(Metric::Live, "leak") > 2 * MB);
    assert!(profile.total(Metric::Live, "churn") < MB, "{profile:?}");
}

#[test]
fn a_worker_profiles_the_requests_that_start_meanwhile() {
    require!(Fpm);
    let server = Site::default().ini("prof.allow_attach", 1).ini("prof.min_duration", "1h").fpm();
    let pid = server.get("/pid.php").ok().body.parse().unwrap();
    attach(pid, Mode::Sample, HOUR_MS);
    server.get("/work.php?page=1").ok();
    server.get("/work.php?page=2").ok();
    for url in ["/work.php?page=1", "/work.php?page=2"] {
        let profile = server.profiles().wait_for(url, |it| it.url() == url && it.state() == State::Finished);
        assert_eq!(profile.summary().run, "visit");
    }
    server.assert_healthy();
}

#[test]
fn a_forked_child_has_a_listener_of_its_own() {
    let code =
        "if ($pid = bare_fork()) { echo $pid, ' '; sleep(600); } function child() { spin(1); } for (;;) { child(); }";
    let mut php = Php::code(code).helper().set("allow_attach", "1").spawn();
    php.wait_for_output(" ");
    attach(php.stdout().trim().parse().unwrap(), Mode::Sample, HOUR_MS);
    php.profiles().wait_for("the child's work", |profile| profile.has("child > spin"));
}

#[test]
fn nothing_listens_by_default() {
    let mut php = Php::code("work(); checkpoint('ready');").mode(Mode::Sample).spawn();
    php.wait_for_output("ready");
    assert!(connect(php.pid()).is_err());
}

#[test]
fn another_user_is_refused() {
    require!(Root);
    let php = worker("fgets(STDIN); echo (int) Prof\\is_running();");
    let pid = php.pid();
    let stranger = std::thread::spawn(move || {
        let uid = Uid::from_raw(54321);
        rustix::thread::set_thread_res_uid(uid, uid, uid).unwrap();
        ask(pid, Mode::Sample, HOUR_MS)
    });
    // The process may close the socket before it has read the request.
    assert!(stranger.join().unwrap().map_or(true, |reply| reply.refusal.contains("user")));
    let ran = php.finish().ok();
    assert_eq!((&*ran.stdout, ran.profiles().paths().len()), ("ready0", 0));
}

#[test]
fn a_bad_request_or_a_silent_peer_does_not_stop_the_listener() {
    use std::io::Write;

    let php = worker("fgets(STDIN);");
    assert_ne!(ask(php.pid(), Mode::Opcode, 100).unwrap().refusal, "");
    connect(php.pid()).unwrap().write_all(&[0xff; 100]).unwrap();
    let _silent = connect(php.pid()).unwrap();
    attach(php.pid(), Mode::Sample, 100);
    let _silent_at_exit = connect(php.pid()).unwrap();
    php.finish().clean();
}
