//! Waits for PostgreSQL, Redis, memcached, MongoDB, parallel requests, sockets, programs and sessions, with their
//! exact counts.

use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;

use prof_tests::*;

const SECRET: &str = "k9Xq27ZbT4mW81vLc5Rd";

/// Runs `php` sampled and traced, and asserts that each frame has exactly its count in both.
#[track_caller]
fn assert_counts(php: impl Fn() -> Php, expected: &[(&str, u64)]) {
    for (mode, metric) in [(Mode::Sample, Metric::Waits), (Mode::Trace, Metric::Calls)] {
        let ran = php().env("SECRET", SECRET).mode(mode).run().clean();
        let profile = ran.profile();
        let found = Vec::from_iter(expected.iter().map(|&(frame, _)| (frame, profile.own(metric, frame))));
        assert_eq!(found, expected, "{profile:?}");
        ran.scratch.assert_keeps_secret(SECRET, &ran.stderr);
    }
}

/// Starts a server, and waits until it listens on `socket`.
fn server(command: &mut std::process::Command, socket: &std::path::Path) -> Process {
    let mut server = Process::spawn(command);
    server.wait_until(|| UnixStream::connect(socket).is_ok());
    server
}

#[test]
fn sqlite_statements_are_counted_and_timed_without_samples() {
    require!(Extension("sqlite3"), Extension("pdo_sqlite"));
    let code = "$db = new SQLite3(':memory:'); $db->exec('CREATE TABLE t (a)');
        $insert = $db->prepare('INSERT INTO t VALUES (?)');
        for ($i = 0; $i < 40; $i++) { $insert->execute(); $db->querySingle(\"SELECT a FROM t LIMIT $i\"); }
        $pdo = new PDO('sqlite::memory:'); $pdo->beginTransaction(); $pdo->prepare('SELECT 1')->execute(); $pdo->commit();
        $pdo->sqliteCreateFunction('nap', fn () => usleep(30000)); $pdo->query('SELECT nap()');";
    let php =
        || ["sqlite3", "pdo", "pdo_sqlite"].into_iter().fold(Php::code(code), Php::extension).ini("error_reporting", 1);
    let expected = [
        ("SQLite3Stmt::execute > INSERT INTO t VALUES (?)", 40),
        ("SQLite3::querySingle > SELECT a FROM t LIMIT ?", 40),
        ("PDO::__construct > sqlite://", 1),
        ("PDO::prepare > SELECT ?", 0),
        ("PDOStatement::execute > SELECT ?", 1),
        ("PDO::commit > COMMIT", 1),
    ];
    assert_counts(php, &expected);
    let profile = php().mode(Mode::Sample).set("period", "1s").profile();
    assert_eq!(profile.summary().queries, Some(83));
    assert!((30 * MS..profile.summary().duration_ns).contains(&profile.own(Metric::Waited, "SELECT nap()")));
    assert!(profile.own(Metric::Waited, "PDO::prepare > SELECT ?") > 0, "{profile:?}");
}

#[test]
fn postgresql_statements_keep_their_quoted_names() {
    require!(Extension("pgsql"), Extension("pdo_pgsql"));
    let scratch = Scratch::default();
    let programs = std::fs::read_dir("/usr/lib/postgresql").unwrap().next().unwrap().unwrap().path().join("bin");
    // PostgreSQL refuses to run as root.
    let program = |name| {
        let mut command = clean_command("setpriv");
        command.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"].iter().filter(|_| is_root()));
        command.arg(programs.join(name)).arg("-D").arg(scratch.join("data")).current_dir(scratch.path());
        command
    };
    run(program("initdb").args(["--no-sync", "--auth=trust", "--username=app"])).ok();
    let mut postgres = program("postgres");
    let mut postgres = Process::spawn(postgres.args(["-h", "", "-F", "-k"]).arg(scratch.path()));
    postgres.wait_until(|| scratch.read("data/postmaster.pid").contains("ready"));

    let code = r#"$secret = getenv('SECRET'); $source = "host=$argv[1] user=app dbname=postgres password=$secret";
        $db = pg_connect($source); pg_prepare($db, 'one', 'SELECT $1::int AS "a"');
        for ($i = 0; $i < 3; $i++) { pg_execute($db, 'one', [$i]); pg_query($db, "SELECT \$x\$$secret\$x\$ AS b"); }
        pg_send_query($db, 'SELECT pg_sleep(0.01)'); pg_get_result($db);
        (new PDO("pgsql:$source"))->query('SELECT "datname" FROM "pg_database" WHERE "oid" = "datdba"');"#;
    let php = || ["pgsql", "pdo", "pdo_pgsql"].into_iter().fold(Php::code(code), Php::extension).args([scratch.path()]);
    let expected = [
        ("pg_connect > pgsql://", 1),
        (r#"pg_execute > SELECT ?::int AS "a""#, 3),
        ("pg_query > SELECT ? AS b", 3),
        ("SELECT pg_sleep(?)", 1),
        (r#"PDO::query > SELECT "datname" FROM "pg_database" WHERE "oid" = "datdba""#, 1),
    ];
    assert_counts(php, &expected);
    assert!(php().mode(Mode::Sample).profile().own(Metric::Waited, "pg_get_result > SELECT pg_sleep(?)") > 0);
    postgres.signal(Signal::QUIT);
    postgres.wait();
}

#[test]
fn redis_commands_have_the_shapes_of_their_keys() {
    let scratch = Scratch::default();
    let socket = scratch.join("redis");
    let mut redis = clean_command("redis-server");
    let _redis = server(
        redis.args(["--port", "0", "--save", "", "--requirepass", SECRET, "--unixsocket"]).arg(&socket),
        &socket,
    );
    let work = "$secret = getenv('SECRET'); $redis->auth($secret);
        for ($id = 0; $id < 20; $id++) { $redis->get(\"user:$id\"); }
        $redis->set(\"session:$secret\", $secret); $redis->mget(['order:1:lines', $secret]); $redis->echo($secret);";
    let expected = [("AUTH", 1), ("GET user:*", 20), ("SET session:*", 1), ("MGET order:*:lines", 1), ("ECHO", 1)];

    let predis = "require '/usr/share/php/Predis/Autoloader.php'; Predis\\Autoloader::register();
        $redis = new Predis\\Client(\"unix:$argv[1]\");";
    let predis = |work| Php::code(&format!("{predis} {work}")).ini("error_reporting", 1).args([&socket]);
    assert_counts(|| predis(work), &expected);
    let profile =
        predis("$redis->auth($argv[2]); $redis->blpop('queue', 0.05);").arg(SECRET).mode(Mode::Sample).profile();
    assert!(profile.own(Metric::Waited, "fgets > BLPOP queue") > 0, "{profile:?}");

    require!(Extension("redis"));
    let code = format!("$redis = new Redis(); $redis->connect($argv[1]); {work}");
    assert_counts(|| Php::code(&code).extension("igbinary").extension("redis").args([&socket]), &expected);
}

#[test]
fn memcached_commands_have_the_shapes_of_their_keys() {
    require!(Extension("memcached"));
    let scratch = Scratch::default();
    let socket = scratch.join("memcached");
    let _memcached = server(clean_command("memcached").args(["-u", "root", "-s"]).arg(&socket), &socket);
    let code = "$cache = new Memcached(); $cache->addServer($argv[1], 0); $secret = getenv('SECRET');
        for ($id = 0; $id < 20; $id++) { $cache->get(\"user:$id\"); }
        $cache->setMulti(['cart:7' => $secret]); $cache->setMulti([$secret]); $cache->getByKey($secret, \"token_$secret\");";
    let php = || ["igbinary", "msgpack", "memcached"].into_iter().fold(Php::code(code), Php::extension).args([&socket]);
    assert_counts(php, &[("Memcached::get > GET user:*", 20), ("SETMULTI cart:*", 1), ("GET token_*", 1)]);
}

/// Debian has no MongoDB server. A frame is made before the driver finds that none listens on this socket.
#[test]
fn mongodb_commands_have_their_collections() {
    require!(Extension("mongodb"));
    let code = "use MongoDB\\Driver\\{Command, Manager, Query}; $filter = ['token' => getenv('SECRET')];
        $mongo = new Manager('mongodb://' . rawurlencode(getcwd() . '/none.sock'));
        try { $mongo->executeQuery('shop.orders', new Query($filter)); } catch (Exception $e) {}
        try { $mongo->executeReadCommand('shop', new Command(['count' => 'users', 'query' => $filter])); } catch (Exception $e) {}";
    assert_counts(|| Php::code(code).extension("mongodb"), &[("find shop.orders", 1), ("count shop.users", 1)]);
}

/// A web server that answers after as many milliseconds as the parameter `ms` says, and gives no length.
fn web_server() -> (Running, SocketAddr) {
    let address = free_address();
    let php = Php::with_args(["-S", &address.to_string(), "page.php"]).bare();
    let mut site = php.file("page.php", "<?php usleep(1000 * ($_GET['ms'] ?? 0)); echo 'ok';").spawn();
    site.wait_until(|| TcpStream::connect(address).is_ok());
    (site, address)
}

#[test]
fn a_host_has_a_child_with_the_method_and_the_path() {
    require!(Extension("curl"));
    let (_site, address) = web_server();
    let code = "$url = \"$argv[1]/orders/7/\" . getenv('SECRET') . '?key=' . getenv('SECRET');
        $curl = curl_init($url); curl_setopt($curl, CURLOPT_RETURNTRANSFER, true); curl_exec($curl);
        curl_setopt($curl, CURLOPT_POSTFIELDS, 'a'); curl_exec($curl); curl_exec($curl);
        curl_setopt_array($curl, [CURLOPT_CUSTOMREQUEST => 'PATCH']); curl_exec($curl);
        file_get_contents($url, false, stream_context_create(['http' => ['method' => 'DELETE']]));";
    let frame = |method| format!("http://{address} > {method} /orders/{{id}}/{{id}}");
    let expected = [(&*frame("GET"), 1), (&frame("POST"), 2), (&frame("PATCH"), 1), (&frame("DELETE"), 1)];
    assert_counts(|| Php::code(code).extension("curl").arg(format!("http://{address}")), &expected);
}

#[test]
fn of_parallel_requests_the_slow_host_has_the_wait() {
    require!(Extension("curl"), Since(80100));
    let ((_quick_site, quick), (_slow_site, slow)) = (web_server(), web_server());
    let urls = "$urls = array_merge(array_fill(0, 15, \"http://$argv[1]/\"), [\"http://$argv[2]/?ms=$argv[3]\"]);";
    let clients = [
        "$multi = curl_multi_init();
        foreach ($urls as $url) { curl_setopt($curl = curl_init($url), CURLOPT_RETURNTRANSFER, 1); curl_multi_add_handle($multi, $curl); }
        do { curl_multi_exec($multi, $running); } while ($running && curl_multi_select($multi) >= 0);",
        "require '/usr/share/php/GuzzleHttp/autoload.php'; $client = new GuzzleHttp\\Client();
        GuzzleHttp\\Promise\\Utils::unwrap(array_map([$client, 'getAsync'], $urls));",
        "require '/usr/share/php/Symfony/Component/HttpClient/autoload.php';
        $client = new Symfony\\Component\\HttpClient\\CurlHttpClient();
        foreach (array_map(fn ($url) => $client->request('GET', $url), $urls) as $response) { $response->getContent(); }",
    ];
    for (client, mode) in clients.into_iter().map(|it| (it, Mode::Sample)).chain([(clients[0], Mode::Trace)]) {
        let php = || Php::code(&format!("{urls} {client}")).extension("curl").ini("error_reporting", 1).mode(mode);
        // The quick requests share the first part of the wait, which a busy machine makes longer.
        assert_converges(0.15, |seconds| {
            let ms = (seconds * 500.0) as u64;
            let profile = php().arg(quick).arg(slow).arg(ms).profile();
            let counts = if mode == Mode::Trace { Metric::Calls } else { Metric::Waits };
            assert_eq!([quick, slow].map(|host| profile.own(counts, &format!("http://{host}"))), [15, 1]);
            (profile.total(Metric::Wall, &format!("http://{slow}")) as f64 / (ms * MS) as f64 - 1.0).abs()
        });
    }
}

#[test]
fn sockets_programs_and_sessions_are_named() {
    require!(Extension("session"));
    let (_site, address) = web_server();
    let code = r#"$secret = getenv('SECRET');
        $socket = fsockopen($argv[1], $argv[2]); fwrite($socket, "GET /?ms=20&$secret HTTP/1.0\r\n\r\n"); fgets($socket);
        gethostbyname('localhost');
        exec("KEY=$secret /bin/echo $secret"); shell_exec("echo $secret");
        $process = proc_open(['sleep', '0.02'], [1 => ['pipe', 'w']], $pipes); stream_get_contents($pipes[1]); proc_close($process);
        session_save_path(getcwd()); session_id($secret); session_start(); session_write_close();"#;
    let (php, socket) = (|| Php::code(code).arg(address.ip()).arg(address.port()), format!("tcp://{address}"));
    let connected = format!("fsockopen > {socket}");
    let expected =
        [(&*connected, 1), ("dns://localhost", 1), ("echo", 2), ("proc_open > sleep", 1), ("session (files)", 2)];
    assert_counts(php, &expected);
    let profile = php().env("SECRET", SECRET).mode(Mode::Sample).profile();
    for wait in [&format!("fgets > {socket}"), "stream_get_contents > sleep"] {
        assert!(profile.own(Metric::Waited, wait) > 0, "{wait}: {profile:?}");
    }
}
