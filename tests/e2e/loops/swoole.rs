//! What only the real Swoole has: its server, its processes, and its hooks on PHP's functions.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use prof_tests::*;

use super::Loop;
use super::follow::{ROUTES, assert_routes_are_apart};

/// A task may lose its processor after it has set its timer, and before it is suspended. That part is wall time.
fn waited(profile: &Recorded, frames: &str) -> u64 {
    let suspended = profile.total(Metric::Suspended, frames);
    suspended + profile.total(Metric::Wall, frames).min(suspended)
}

/// Runs a server with one worker, for which `setup` sets the handlers. It says `ready`, and stops at `/stop`.
fn server(setup: &str) -> (Php, SocketAddr) {
    let address = free_address();
    let code = format!(
        r"$server = new Swoole\Http\Server('{}', {}, SWOOLE_PROCESS);
        $server->set(['worker_num' => 1, 'log_level' => SWOOLE_LOG_WARNING]);
        $server->on('workerStart', fn ($server, $id) => $id || print('ready'));
        {setup}
        $server->on('request', function ($request, $response) use ($server) {{
            $route = substr($request->server['request_uri'], 1);
            $route === 'stop' ? $server->shutdown() : handle($route);
            $response->end();
        }});
        $server->start();",
        address.ip(),
        address.port()
    );
    (Loop::Swoole.php(&code), address)
}

/// Sends all the requests before it reads any answer.
fn ask_at_once<'a>(address: SocketAddr, routes: impl IntoIterator<Item = &'a str>) {
    let send = |route| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(format!("GET /{route} HTTP/1.0\r\n\r\n").as_bytes()).map(|()| stream).unwrap()
    };
    for mut stream in Vec::from_iter(routes.into_iter().map(send)) {
        // A server that is stopping may reset the connection.
        let _ = stream.read_to_end(&mut Vec::new());
    }
}

#[test]
fn fifty_overlapping_requests_in_one_worker_get_fifty_profiles() {
    for mode in [Mode::Sample, Mode::Trace] {
        let (php, address) = server(ROUTES);
        let mut running = php.ready_for(mode).spawn();
        running.wait_for_output("ready");
        ask_at_once(address, ["cart", "search"].repeat(25));
        let profiles = running.profiles().finished(50);
        ask_at_once(address, ["stop"]);
        assert_eq!(running.finish().clean().stdout, "ready");
        assert_routes_are_apart(&profiles);
    }
}

fn workers_and_task_workers_have_profiles_of_their_own(mode: Mode) {
    let setup = r"$server->set(['task_worker_num' => 1]);
        function in_task() { work(); return 1; } function in_worker() { work(); pause(50); }
        $server->on('task', 'in_task');
        function handle() { in_worker(); $GLOBALS['server']->taskwait(1, 30); }";
    let (php, address) = server(setup);
    let mut running = php.mode(mode).spawn();
    running.wait_for_output("ready");
    ask_at_once(address, ["page"]);
    ask_at_once(address, ["stop"]);
    let profiles = running.finish().clean().profiles().all();
    let with = |name| profiles.iter().find(|it| it.total(it.main_metric(), name) > 0).expect(name);
    let (worker, task) = (with("in_worker > work"), with("in_task > work"));
    assert!(worker.summary().pid != task.summary().pid && worker.summary().run == task.summary().run);
    assert_eq!((worker.state(), task.state()), (State::Finished, State::Finished));
    assert!(waited(worker, "in_worker > pause") >= 45 * MS, "{worker:?}");
    assert!(worker.own(Metric::Wall, "Swoole\\Server::start") >= 20 * MS, "{worker:?}");
}

in_every_mode!(workers_and_task_workers_have_profiles_of_their_own);

/// The peers are coroutines of the same script, and answer after 50 ms.
#[test]
fn hooked_functions_keep_their_frames() {
    require!(Extension("redis"), Extension("curl"));
    let code = r#"function peer($answer) {
            $listener = stream_socket_server('tcp://127.0.0.1:0');
            go(function () use ($listener, $answer) {
                fread($client = stream_socket_accept($listener), 8192);
                pause(50);
                fwrite($client, $answer);
            });
            return (int) explode(':', stream_socket_get_name($listener, false))[1];
        }
        Swoole\Coroutine::set(['hook_flags' => SWOOLE_HOOK_TCP | SWOOLE_HOOK_SLEEP | SWOOLE_HOOK_CURL]);
        Swoole\Coroutine\run(function () {
            usleep(50000);
            ($redis = new Redis())->connect('127.0.0.1', peer(":1\r\n"));
            $redis->incr('hits:7');
            curl_exec(curl_init('http://localhost:' . peer("HTTP/1.1 204 OK\r\nContent-Length: 0\r\n\r\n") . '/'));
        });"#;
    for mode in [Mode::Sample, Mode::Trace] {
        let php = Loop::Swoole.php(code);
        let profile = php.extension("igbinary").extension("redis").mode(mode).profile();
        for frames in ["usleep", "Redis::incr > INCR hits:*", "curl_exec", "[curl] localhost"] {
            assert!(waited(&profile, frames) >= 45 * MS, "{frames}: {profile:?}");
        }
    }
}
