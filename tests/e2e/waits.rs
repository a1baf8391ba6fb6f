//! What a database or HTTP call was waiting for: the statement's shape or the host, and nothing secret.

use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;

use prof_tests::*;

const SECRET: &str = "hunter2hunter2";

fn with_sqlite(code: &str) -> Php {
    let php =
        Php::code(&format!("$db = new PDO('sqlite::memory:'); $db->exec('CREATE TABLE posts (id, title)'); {code}"));
    php.extension("pdo").extension("pdo_sqlite")
}

#[test]
fn a_trace_counts_each_shape_of_statement() {
    require!(Extension("pdo_sqlite"));
    let php = with_sqlite(
        r#"class Logged extends PDO {}
        $insert = $db->prepare('INSERT INTO posts VALUES (?, ?)');
        for ($i = 0; $i < 30; $i++) {
            $insert->execute([$i, 'hunter2hunter2']);
            $db->query("SELECT * FROM posts WHERE id = $i");
            $i % 3 || $db->exec("UPDATE posts\n    SET title = 'hunter2hunter2 $i'");
        }
        (new Logged('sqlite::memory:'))->query('SELECT 7');"#,
    );
    let ran = php.mode(Mode::Trace).run().clean();
    let profile = ran.profile();
    let shapes = [
        "PDO::query > SELECT * FROM posts WHERE id = ?",
        "PDO::exec > UPDATE posts SET title = ?",
        "PDO::query > SELECT ?",
        "PDO::query",
    ];
    assert_eq!(shapes.map(|shape| profile.calls(shape)), [30, 10, 1, 31], "{profile:?}");
    let insert = profile.names(Kind::Query).into_iter().find(|name| name.starts_with("INSERT INTO posts")).unwrap();
    assert_eq!(profile.calls(&format!("PDOStatement::execute > {insert}")), 30);
    ran.scratch.assert_keeps_secret(SECRET, &ran.stderr);
}

#[test]
fn no_way_of_writing_a_literal_gets_it_stored() {
    require!(Extension("pdo_sqlite"));
    let statements = [
        "SELECT 'it''s SECRET'",
        r"SELECT 'it\'s SECRET'",
        r"SELECT 'a\', 'SECRET'",
        r#"SELECT "SECRET""#,
        "SELECT $$SECRET$$",
        "SELECT $tag$ ' SECRET $tag$",
        "SELECT N'SECRET', E'SECRET', _utf8'SECRET'",
        "SELECT q'[it's SECRET]'",
        "SELECT 'SECRET",
        "SELECT 1 /* SECRET */",
        "SELECT 1 -- SECRET",
        "SELECT 1 # SECRET",
        "SELECT 1 /* ' */, 'SECRET'",
        "SELECT 4111111111111111, -4111111111111111.5e3, 0x4111111111111111, x'4111111111111111'",
        "CREATE USER app IDENTIFIED BY SECRET",
        "SET PASSWORD = SECRET",
    ];
    let php =
        with_sqlite("foreach (file('statements') as $sql) { try { $db->query($sql); } catch (PDOException $e) {} }");
    let ran = php.file("statements", &statements.join("\n").replace("SECRET", SECRET)).mode(Mode::Trace).run().clean();
    let shapes = ran.profile().names(Kind::Query);
    assert_eq!(ran.profile().calls("PDO::query"), statements.len() as u64);
    assert!(shapes.iter().all(|shape| !shape.contains("hunter") && !shape.contains("4111")), "{shapes:#?}");
}

#[test]
fn statements_stay_apart_and_keep_their_first_word() {
    require!(Extension("pdo_sqlite"));
    let cases = [
        (r#"select * from "posts" where "id" = 1"#, r#"select * from "posts" where "id" = ?"#),
        (r#"select * from "posts" where "title" = 1"#, r#"select * from "posts" where "title" = ?"#),
        (r#"update "posts" set "title" = "hunter""#, r#"update "posts" set "title" = ?"#),
        ("SELECT [id] FROM #orders WHERE total > 5", "SELECT [id] FROM #orders WHERE total > ?"),
        ("SELECT data #>> '{a}' FROM events", "SELECT data #>> ? FROM events"),
        ("EXEC refresh_totals", "EXEC ..."),
        (r#"SELECT TRIM(LEADING "0" FROM "hunter")"#, "SELECT TRIM(LEADING ? FROM ?)"),
    ];
    let code = r#"foreach (array_slice($argv, 1) as $sql) { try { $db->query($sql); } catch (PDOException $e) {} }
        $db->prepare('SELECT [title] FROM posts --prepared')->execute();"#;
    let shapes = with_sqlite(code).args(cases.map(|case| case.0)).mode(Mode::Trace).profile().names(Kind::Query);
    for expected in cases.map(|case| case.1).into_iter().chain(["SELECT [title] FROM posts"]) {
        assert!(shapes.iter().any(|shape| shape == expected), "{expected} is not in {shapes:#?}");
    }
}

fn a_slow_statement_has_the_time(mode: Mode) {
    require!(Extension("pdo_sqlite"));
    let php = with_sqlite(
        "function load($db) { $db->query('WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 20000) SELECT max(i) FROM n'); }
        foreach (for_ticks(100) as $_) { load($db); }",
    );
    let profile = php.mode(mode).profile();
    let [statement, call] = ["load > PDO::query > *FROM n", "load"].map(|it| profile.total(Metric::Wall, it));
    assert!(statement > call / 2, "{profile:?}");
}

#[test]
fn mysql_statements_have_shapes_even_while_they_hang() {
    require!(Extension("mysqli"), Extension("pdo_mysql"));
    let data = Scratch::default();
    let socket = data.join("socket");
    let mut server = clean_command("mariadbd");
    server.args(["--no-defaults", "--skip-networking", "--skip-grant-tables", "--skip-innodb", "--user=root"]);
    server.args(["--default-storage-engine=memory", "--socket"]).arg(&socket).arg("--datadir").arg(data.path());
    let mut server = Process::spawn(&mut server);
    server.wait_until(|| UnixStream::connect(&socket).is_ok());

    let mysql = |code: &str| {
        let php = Php::code(&format!("$db = new mysqli('localhost', 'app', '{SECRET}', '', 0, $argv[1]); {code}"));
        ["mysqlnd", "mysqli", "pdo", "pdo_mysql"].into_iter().fold(php, Php::extension).args([&socket])
    };
    let code = r#"$db->query("SELECT 'hunter2hunter2' AS a");
        mysqli_query($db, 'SELECT 1 AS b');
        $statement = $db->prepare('SELECT ? AS c'); $statement->execute(['hunter2hunter2']); $statement->get_result();
        $other = mysqli_prepare($db, 'SELECT 1 AS d'); mysqli_stmt_execute($other); $other->get_result();
        mysqli_query(query: 'SELECT 1 AS e', mysql: $db);
        (new PDO("mysql:unix_socket=$argv[1]", 'app', 'hunter2hunter2'))->query('SELECT 1 AS f');"#;
    let ran = mysql(code).mode(Mode::Trace).run().clean();
    ran.profile().assert_has(&[
        "mysqli::query > SELECT ? AS a",
        "mysqli_query > SELECT ? AS b",
        "mysqli_stmt::execute > SELECT ? AS c",
        "mysqli_stmt_execute > SELECT ? AS d",
        "mysqli_query > SELECT ? AS e",
        "PDO::query > SELECT ? AS f",
    ]);
    ran.scratch.assert_keeps_secret(SECRET, &ran.stderr);

    let php = mysql("$db->query('SELECT SLEEP(600)');").mode(Mode::Sample).spawn();
    php.profiles().wait_for("the statement", |it| it.total(Metric::Wall, "mysqli::query > SELECT SLEEP(?)") > 0);
}

/// A web server that takes 30 ms to answer.
fn slow_site() -> (Running, SocketAddr) {
    let address = free_address();
    let php = Php::with_args(["-S", &address.to_string(), "slow.php"]).bare();
    let mut site = php.file("slow.php", "<?php usleep(30000); echo 'ok';").spawn();
    site.wait_until(|| TcpStream::connect(address).is_ok());
    (site, address)
}

/// `code` fetches `$url` through each of `functions`.
fn assert_names_the_host(php: impl Fn(&str) -> Php, code: &str, functions: &[&str], mode: Mode) {
    let (_site, address) = slow_site();
    let code = format!("$url = $argv[1]; foreach (for_ticks(100) as $_) {{ {code} }}");
    let ran = php(&code).arg(format!("http://app:{SECRET}@{address}/{SECRET}?token={SECRET}")).mode(mode).run().clean();
    let profile = ran.profile();
    assert_eq!(profile.names(Kind::Http), [format!("http://{address}")]);
    for function in functions {
        assert!(profile.total(Metric::Wall, &format!("{function} > http://{address}")) > 0, "{profile:?}");
    }
    ran.scratch.assert_keeps_secret(SECRET, &ran.stderr);
}

fn the_stream_wrapper_names_the_host(mode: Mode) {
    let code = "file_get_contents($url); fclose(fopen($url, 'r')); file_get_contents(__FILE__);";
    assert_names_the_host(Php::code, code, &["file_get_contents", "fopen"], mode);
}

fn curl_names_the_host(mode: Mode) {
    require!(Extension("curl"));
    let code = "$curl = curl_init('http://replaced.invalid'); curl_setopt_array($curl, [CURLOPT_URL => $url]); curl_exec($curl);";
    assert_names_the_host(|code| Php::code(code).extension("curl"), code, &["curl_exec"], mode);
}

#[test]
fn a_script_that_is_loaded_from_a_url_gives_away_no_password() {
    let (_site, address) = slow_site();
    let code = "@file_get_contents($argv[2]); include $argv[1];";
    let php = Php::code(code).ini("allow_url_include", 1).ini("error_reporting", 1);
    let included = format!("http://app:{SECRET}@{address}/{SECRET}/a.php?token={SECRET}");
    // PHP refuses this port, so it looks up no name.
    let ran = php.arg(included).arg(format!("http://{SECRET}:99999#x@{address}")).mode(Mode::Trace).run().clean();
    assert_eq!(ran.stdout, "ok");
    ran.profile().assert_has(&[&format!("http://{address}/*/a.php")]);
    ran.scratch.assert_keeps_secret(SECRET, &ran.stderr);
}

in_every_mode!(a_slow_statement_has_the_time, the_stream_wrapper_names_the_host, curl_names_the_host);
