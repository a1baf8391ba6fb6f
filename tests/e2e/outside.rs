//! `prof attach`, `prof stacks` and `prof run` on a PHP that has no extension, or one that does nothing.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use prof_tests::*;

use crate::context::rules::{assert_has_only_true_names, reused_strings};

const BUSY: &str = "function job() { spin(5); } for (print 'ready';;) { job(); }";

/// Ends the test unless this PHP can be read. Where Yama restricts ptrace, only root may read a sibling.
macro_rules! require_readable {
    ($($feature:expr),*) => {
        require!(Root, Native $(, $feature)*);
        require!(Unthreaded);
    };
}

fn prof(scratch: &Scratch, command: &str, pid: u32, options: &[&str]) -> Command {
    let mut prof = clean_command(built("prof"));
    prof.arg(command).arg(pid.to_string()).args(options).env("PROF_DIR", scratch.profiles().0);
    prof
}

fn started(php: Php) -> Running {
    let mut running = php.bare().spawn();
    running.wait_for_output("ready");
    running
}

fn attached(scratch: &Scratch, pid: u32, options: &[&str]) -> Process {
    let mut prof = Process::spawn(prof(scratch, "attach", pid, &["--for", "10m"]).args(options));
    wait_for("prof to begin", || (prof.has_ended() || prof.stderr().contains("from outside")).then_some(()));
    assert!(prof.stderr().contains("from outside"), "{}", prof.stderr());
    prof
}

/// The profile of a script from its checkpoint `ready` to its end, and what it printed after that.
fn profile_of(php: Php) -> (Recorded, String) {
    let (worker, scratch) = (started(php), Scratch::default());
    let mut prof = attached(&scratch, worker.pid(), &[]);
    let printed = worker.finish().clean().stdout.replace("ready\n", "");
    assert!(prof.wait().ok().stderr.contains("has ended"));
    (scratch.profiles().only(), printed)
}

/// Asks `prof stacks` until its answer has something.
fn stacks_with(scratch: &Scratch, pid: u32, test: impl Fn(&serde_json::Value) -> bool) -> serde_json::Value {
    let ask = || serde_json::from_str(&run(&mut prof(scratch, "stacks", pid, &["--json"])).ok().stdout).unwrap();
    poll(patience(), || Some(ask()).filter(&test)).unwrap_or_else(|| panic!("{:#}", ask()))
}

fn functions(pool: &serde_json::Value) -> Vec<&str> {
    let frames = pool["groups"][0]["stack"].as_array().into_iter().flatten();
    frames.map(|frame| frame["function"].as_str().unwrap()).collect()
}

#[test]
fn the_table_of_offsets_agrees_with_the_headers() {
    if cfg!(target_arch = "x86_64") && !installation().zts {
        run(Command::new(checkout().join("scripts/layouts")).arg("--check").arg(&installation().php_config)).ok();
    }
}

/// A read takes a microsecond or two, by the machine. The calls are twice as long as the benchmark's, to be well above that.
#[test]
fn time_goes_to_the_right_function() {
    require_readable!();
    for (case, has_jit) in [("straight", false), ("small_calls", true), ("closure", false), ("generator", true)] {
        assert_converges(0.08, |seconds| {
            let script = checkout().join(format!("bench/truth/{case}.php"));
            let php = Php::code(&format!("checkpoint('ready'); require '{}';", script.display())).arg(seconds).arg(2);
            let (profile, truth) = profile_of(if has_jit { php.jit() } else { php });
            profile.misplaced(Metric::Wall, &serde_json::from_str(&truth).unwrap())
        });
    }
}

#[test]
fn short_calls_are_seen_under_their_own_callers() {
    require_readable!();
    let code = "function x($n) { return $n * 2 + 1; } function y($n) { return $n * 3 + 1; }
        function a($n) { return x($n) + x($n); } function b($n) { return y($n) + y($n); }
        checkpoint('ready');
        for ($end = hrtime(true) + 1e9; hrtime(true) < $end;) { for ($i = 0; $i < 1000; $i++) { a($i); b($i); } }";
    let (profile, _) = profile_of(Php::code(code));
    let [a, b, x, y] = ["a", "b", "a > x", "b > y"].map(|stack| profile.total(Metric::Wall, stack));
    let never: u64 =
        ["a > y", "b > x", "a > b", "b > a", "x > y", "y > x"].iter().map(|it| profile.total(Metric::Wall, it)).sum();
    // The two halves do the same work, of which the leaves have about half.
    assert!(a > b / 3 && b > a / 3 && x + y > (a + b) / 8 && never <= (a + b) / 200, "{a} {b} {x} {y} {never}");
}

#[test]
fn lines_waits_and_cpu_time_come_out() {
    require_readable!();
    let code = "function wait() {\n usleep(300000);\n}\ncheckpoint('ready'); wait(); spin(300);";
    let (profile, _) = profile_of(Php::code(code));
    let waited = profile.total(Metric::Wall, "wait > usleep");
    assert!(waited > 200 * MS && profile.total(Metric::Cpu, "usleep") < waited / 3, "{waited}");
    assert_eq!(profile.by_line(Metric::Wall, "wait").iter().max_by_key(|(_, ns)| **ns).unwrap().0, &2);
    assert!(profile.total(Metric::Cpu, "spin") > 0 && profile.summary().peak_memory > 100_000);
    assert_eq!((profile.state(), &*profile.summary().sapi), (State::Finished, "cli"));
}

#[test]
fn every_kind_of_call_has_its_frames() {
    require_readable!();
    let code = "function do_action($hook_name) { (new Magic)->anything(); }
        class Magic { function __call($name, $all) { $this->field; } function __get($name) { foreach (outer() as $_); } }
        function outer() { yield from inner(); }
        function inner() { array_map(function () { eval('checkpoint(\"ready\");'); }, [1]); yield; }
        do_action('init');";
    let worker = started(Php::code(code));
    let pool = stacks_with(&worker.scratch, worker.pid(), |pool| functions(pool).first() == Some(&"fgets"));
    let expected = "{closure:main.php:4} array_map inner outer Magic::__get Magic::__call [hook] init do_action";
    assert!(functions(&pool).join(" ").contains(expected), "{pool:#}");
}

#[test]
fn a_fiber_stands_on_its_resumer_and_a_deep_stack_is_cut() {
    require_readable!(Since(80100));
    let fiber = started(Php::code("function job() { checkpoint('ready'); } (new Fiber('job'))->start();"));
    stacks_with(&fiber.scratch, fiber.pid(), |pool| {
        functions(pool).starts_with(&["fgets", "checkpoint", "job", "Fiber::start"])
    });
    let deep = started(Php::code("function down($n) { $n ? down($n - 1) : checkpoint('ready'); } down(50000);"));
    let pool = stacks_with(&deep.scratch, deep.pid(), |pool| functions(pool).first() == Some(&"fgets"));
    assert_eq!(functions(&pool)[999..], ["down", "[truncated]"]);
}

#[test]
fn the_running_statement_is_masked() {
    require_readable!(Extension("pdo_sqlite"));
    let code = "$sql = \"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT * FROM n WHERE i = 'hunter2'\";
        $db = new PDO('sqlite::memory:'); echo 'ready';
        $argv[1] === 'PDO::query' ? $db->query($sql . str_repeat(' ', 5000)) : $db->prepare($sql)->execute();";
    for function in ["PDO::query", "PDOStatement::execute"] {
        let worker = started(Php::code(code).extension("pdo").extension("pdo_sqlite").arg(function));
        let pool = stacks_with(&worker.scratch, worker.pid(), |pool| functions(pool).get(1) == Some(&function));
        assert!(functions(&pool)[0].ends_with("SELECT * FROM n WHERE i = ?"), "{pool:#}");
    }
}

#[test]
fn a_string_that_takes_the_place_of_a_name_or_a_statement_is_never_stored() {
    require_readable!(Extension("pdo_sqlite"));
    let (profile, _) = profile_of(reused_strings().extension("pdo").extension("pdo_sqlite"));
    assert_has_only_true_names(&profile);
}

#[test]
fn a_master_stands_for_its_workers_and_each_request_leaves_a_profile() {
    require_readable!(Fpm, Apache);
    let page = "function handle() { usleep(150000); } handle();";
    let site = || Site::default().workers(2).page("shop.php", page);
    // Each of FPM's workers is replaced after two requests.
    for server in [site().pool("pm.max_requests = 2").fpm(), site().apache()] {
        let (scratch, secret) = (Scratch::default(), "k9x2mq7vz4w8r5t1");
        let mut prof = attached(&scratch, server.master.pid(), &[]);
        (0..6).for_each(|id| drop(server.get(&format!("/shop.php/orders/{id}?page=2&token={secret}")).ok()));
        scratch.profiles().finished(6);
        prof.signal(Signal::INT);
        prof.wait().ok();
        let profiles = scratch.profiles().all();
        assert_eq!(profiles.iter().filter(|one| one.has("handle > usleep")).count(), 6);
        assert!(profiles.iter().all(|one| one.url().ends_with("?page=2")), "{}", profiles[0].url());
        assert!(profiles.iter().all(|one| one.summary().endpoint().starts_with("GET /shop.php")));
        if profiles[0].summary().sapi == "fpm-fcgi" {
            assert_eq!(profiles[0].summary().endpoint(), "GET /shop.php/orders/{id}");
        }
        scratch.assert_keeps_secret(secret, "");
        server.assert_healthy();
    }
}

#[test]
fn stacks_says_why_the_pool_is_full_and_for_which_route() {
    require_readable!(Fpm);
    let page = "class Order { static $route; } Order::$route = '/orders/{order}';
        function wait_for_lock() { flock(fopen(__DIR__ . '/lock', 'r'), LOCK_SH); } wait_for_lock();";
    let site = Site::default().workers(4).page("full.php", page);
    let lock = std::fs::File::open(site.scratch.write("www/lock", "")).unwrap();
    let (rules, server) = (site.scratch.write("rules", "Order::$route endpoint this\n"), site.fpm());
    lock.lock().unwrap();
    std::thread::scope(|threads| {
        let (_lock, server, master) = (lock, &server, server.master.pid());
        (0..3).for_each(|_| drop(threads.spawn(|| server.get("/full.php").ok())));
        let is_full =
            |pool: &serde_json::Value| pool["groups"][0]["requests"][2].is_object() && functions(pool)[0] == "flock";
        let pool = stacks_with(&server.scratch, master, is_full);
        assert_eq!((&pool["workers"], &pool["idle"]), (&json!(4), &json!(1)));
        let elapsed = pool["groups"][0]["requests"][0]["elapsed"].as_u64().unwrap();
        assert!((1..patience().as_nanos() as u64).contains(&elapsed), "{elapsed}");
        let text = run(&mut prof(&server.scratch, "stacks", master, &[])).ok().stdout;
        for part in ["4 workers: 3 busy, 1 idle", "3 workers in flock", "GET /full.php for ", "www/full.php:2"] {
            assert!(text.contains(part), "{text}");
        }
        let json = run(prof(&server.scratch, "stacks", master, &["--json"]).env("PROF_CONTEXT", rules)).ok();
        assert!(json.stdout.contains("GET /orders/{order}"), "{json:?}");
    });
}

#[test]
fn the_live_ranking_updates_and_roots_profiles_stay_private() {
    require_readable!();
    let (worker, scratch) = (started(Php::code(BUSY)), Scratch::default());
    let mut prof = attached(&scratch, worker.pid(), &["--live"]);
    wait_for("two rankings", || (prof.stdout().matches(" spin\n").count() >= 2).then_some(()));
    prof.signal(Signal::INT);
    assert!(prof.wait().ok().stderr.contains("spin"));

    let shared = scratch.mkdir("shared", 0o755);
    run(self::prof(&scratch, "attach", worker.pid(), &["--for", "200ms"]).env("PROF_DIR", &shared)).ok();
    assert_eq!(ProfileDir(shared).paths()[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_php_is_read_in_a_container_after_its_program_was_deleted() {
    require_readable!(Mounts);
    let scratch = Scratch::default();
    let (hidden, libraries) = (scratch.mkdir("hidden", 0o755), installation().binary.with_file_name("../lib"));
    let script = format!(
        "mount -t tmpfs none {0} && cp \"$1\" {0}/app && exec 3<{0}/app && rm {0}/app && shift && exec /proc/self/fd/3 \"$@\"",
        hidden.display()
    );
    let container =
        ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", &script, "sh"];
    let worker = started(Php::code(BUSY).env("LD_LIBRARY_PATH", libraries).through(container));
    let php = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", worker.pid())).unwrap();
    stacks_with(&scratch, php.trim().parse().unwrap(), |pool| functions(pool).contains(&"job"));
}

#[test]
fn a_process_that_runs_another_program_is_given_up_with_the_cause() {
    require_readable!(Extension("pcntl"));
    let code = "checkpoint('ready'); spin(200); pcntl_exec('/bin/cat');";
    let (mut worker, scratch) = (started(Php::code(code).extension("pcntl")), Scratch::default());
    let mut prof = attached(&scratch, worker.pid(), &[]);
    worker.send("\n");
    assert!(prof.wait().ok().stderr.contains("has replaced its program (exec)"));
    scratch.profiles().only().assert_has(&["spin"]);
}

#[test]
fn each_refusal_has_its_cause_and_remedy() {
    require!(Root, Native);
    let (scratch, worker) = (Scratch::default(), started(Php::code("checkpoint('ready');")));
    let refusal = |command: &mut Command| {
        let output = run(command);
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        output.stderr
    };
    let cat = Process::spawn(&mut clean_command("cat"));
    for command in ["attach", "stacks"] {
        assert!(refusal(&mut prof(&scratch, command, i32::MAX as u32, &[])).contains("there is no process"));
        assert!(refusal(&mut prof(&scratch, command, cat.pid(), &[])).contains("is not PHP"));
        if installation().zts {
            assert!(refusal(&mut prof(&scratch, command, worker.pid(), &[])).contains("(ZTS)"));
        }
    }
    // Another user may be unable to reach the checkout.
    run(clean_command("cp").arg(built("prof")).arg(scratch.path())).ok();
    let denied = refusal(clean_command(scratch.join("prof")).arg("stacks").arg(worker.pid().to_string()).uid(65534));
    assert!(denied.contains("sudo") && denied.contains("--cap-add SYS_PTRACE"), "{denied}");
}

#[test]
fn an_unknown_version_or_layout_is_refused() {
    require_readable!();
    // A script may write to its own memory, and so pose as another build. It is killed before that matters.
    let code = "foreach (file('/proc/self/maps') as $map) {
            if (strpos($map, realpath(PHP_BINARY)) && strpos($map, ' 00000000 ')) { $base = hexdec(strtok($map, '-')); break; }
        }
        $memory = fopen('/proc/self/mem', 'r+'); stream_set_read_buffer($memory, 0);
        $word = function ($at) use ($memory) { fseek($memory, $at); return unpack('Q', fread($memory, 8))[1]; };
        $at = hexdec($argv[2]) + (hexdec($argv[2]) < $base ? $base : 0);
        fseek($memory, $argv[1] === 'module_registry' ? $word($word($at + 16)) + 4 : $at);
        fwrite($memory, '0000');
        checkpoint('ready');";
    let symbols = run(clean_command("nm").arg("-D").arg(&installation().binary)).ok().stdout;
    for (symbol, message) in
        [("module_registry", "this prof knows 7.4 to 8.5"), ("zend_ce_generator", "unknown layout")]
    {
        let line = symbols.lines().find(|line| line.split([' ', '@']).any(|word| word == symbol)).unwrap();
        let worker = started(Php::code(code).arg(symbol).arg(&line[..16]));
        let output = run(&mut prof(&worker.scratch, "attach", worker.pid(), &[]));
        assert!(output.stderr.contains(message), "{output:?}");
    }
}
