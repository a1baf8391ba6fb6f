//! What the commands say of a real run that has passed one of the extension's limits.

use prof_tests::*;

fn prof(ran: &Ran, arguments: &[&str]) -> Output {
    run(clean_command(built("prof")).args(arguments).arg(ran.profile().path).current_dir(ran.scratch.path()))
}

#[test]
fn a_budget_on_statements_past_the_limit_does_not_pass() {
    require!(Extension("pdo_sqlite"));
    let php = Php::code(
        r#"$db = new PDO('sqlite::memory:');
        $db->exec('CREATE TABLE users (id)');
        $db->query('SELECT * FROM users');
        for ($i = 0; $i < 10000; $i++) $db->query("SELECT 1 AS c$i");
        for ($i = 0; $i < 500; $i++) $db->query("SELECT * FROM users WHERE id = $i");"#,
    );
    let ran = php.extension("pdo").extension("pdo_sqlite").mode(Mode::Trace).run().ok();
    ran.scratch.write("prof.toml", "[[budget]]\nfunction = 'SELECT * FROM users*'\nmax = 20\n");
    let said = prof(&ran, &["check"]).stdout;
    assert!(said.starts_with("CANNOT JUDGE") || said.starts_with("BROKEN"), "{said}");
}

#[test]
fn a_builtin_below_a_gap_is_not_put_on_a_caller_above_it() {
    let php = Php::code(
        r#"function outer($n) { return $n ? outer($n - 1) + 1 : inner(1500); }
        function inner($n) { return $n ? inner($n - 1) + 1 : leaf(); }
        function leaf() { for ($i = 0; $i < 20; $i++) usleep(1000); return 0; }
        outer(1500);"#,
    );
    let said = prof(&php.mode(Mode::Trace).run().ok(), &["top"]).ok().stdout;
    let row = |name: &str| said.lines().find(|row| row.contains(&format!("  {name}  "))).unwrap_or_default();
    assert!(row("usleep").ends_with("from [truncated]") || row("usleep").ends_with("from leaf"), "{said}");
    assert!(row("inner").contains('≥'), "{said}");
}
