use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Dialect::{self, MySql, Postgres, SqlServer, Sqlite, Standard, Unknown};

const DIALECTS: [Dialect; 6] = [MySql, Postgres, Sqlite, SqlServer, Standard, Unknown];

fn shape(sql: impl AsRef<[u8]>, dialect: Dialect) -> String {
    String::from_utf8_lossy(&super::statement_shape(sql.as_ref(), dialect)).into_owned()
}

#[test]
fn literals_become_question_marks() {
    for (dialect, sql, expected) in [
        (MySql, "SELECT *\r\n  FROM wp_posts WHERE ID = 42;", "SELECT * FROM wp_posts WHERE ID = ?"),
        (MySql, "select a1 from `t` where b in (1, -2.5e-3,'x''y', .5, 0xFF)", "select a1 from `t` where b in (?)"),
        (MySql, "/* ann */ INSERT INTO t VALUES (1,_utf8'a'), (2,\"b\") -- it's", "INSERT INTO t VALUES (?)"),
        (MySql, "INSERT INTO t VALUES (1, NULL), (2, NULL) # it's", "INSERT INTO t VALUES (?, NULL)"),
        (MySql, "SELECT größe FROM t WHERE \"secret\" = 1", "SELECT größe FROM t WHERE ? = ?"),
        (Postgres, "SELECT $a$ $$ 'secret $a$, /* /* */ secret */ a # $1", "SELECT ?, a # ?"),
        (Postgres, "SELECT data #>> '{a}' FROM events --it's", "SELECT data #>> ? FROM events"),
        (SqlServer, ";WITH a AS (SELECT [it's]]], [b c] FROM ##t)", "WITH a AS (SELECT ?, [b c] FROM ##t)"),
        (Sqlite, "SELECT id FROM #orders WHERE total > 5", "SELECT id FROM #orders WHERE total > ?"),
        (Unknown, "{call report(1, 'a')}", "{call report(?)}"),
    ] {
        assert_eq!(shape(sql, dialect), expected);
    }
}

#[test]
fn double_quotes_stay_where_they_hold_a_name() {
    let sql = r#"select "title" from "books" where "id" = "other_id""#;
    assert_eq!(shape(sql, Postgres), sql);
    assert_eq!(shape(sql, Sqlite), r#"select ? from "books" where ? = ?"#);
    for sql in [
        r#"select "b"."id" as "key" from "books" where "author_id" in (?) and "sold" is not null order by "id", "year""#,
        r#"update "books" set "title" = ?, "year" = max(?) where "id" >= :id"#,
        r#"insert into "books" ("title", "year") values (?)"#,
    ] {
        assert_eq!([Sqlite, SqlServer].map(|dialect| shape(sql, dialect)), [sql; 2]);
    }
}

#[test]
fn double_quotes_go_where_they_can_hold_a_string() {
    for sql in [
        r#"SELECT TRIM(LEADING "0" FROM "secret"), SUBSTRING(a FROM "secret"), "secret" FROM t"#,
        r#"SELECT a IS DISTINCT FROM "secret" FROM t WHERE b IS NOT DISTINCT FROM "secret""#,
        r#"SELECT 1 FROM t WHERE "secret" = a OR "secret" IN (a, b) OR "secret" LIKE a OR a = "secret" = 1"#,
        r#"SELECT CASE a WHEN "secret" THEN "secret" END ORDER BY FIELD(a, "secret"), a = "secret""#,
        r#"INSERT INTO t VALUES ("secret", "secret"), ("secret")"#,
        r#"INSERT INTO t (SELECT "secret", "secret")"#,
        r#"UPDATE t SET a = "secret", b = f(1, "secret") RETURNING a, "secret""#,
        r#"SELECT a INTO OUTFILE "secret" FIELDS TERMINATED BY "secret""#,
    ] {
        for dialect in [MySql, Sqlite, SqlServer, Unknown] {
            assert!(!shape(sql, dialect).contains("secret"), "{dialect:?}: {}", shape(sql, dialect));
        }
    }
}

#[test]
fn doubtful_text_is_dropped_in_every_dialect() {
    for (sql, expected) in [
        (&br"SELECT 'a\' OR b = 'secret'"[..], "SELECT ..."),
        (b"SELECT 1 WHERE n = '\xbf\\\\' secret'", "SELECT ? WHERE n = ..."),
        (b"SELECT q'[it's secret]'", "SELECT ..."),
        (b"SELECT 'it's secret', 'o'clock'", "SELECT ? ..."),
        (b"SELECT 'the dogs' secret'", "SELECT ? ..."),
        ("SELECT ‘secret’".as_bytes(), "SELECT ..."),
        (b"SELECT 1 -- x\r, 'a\n secret'", "SELECT ? ..."),
        (b"SELECT /*M! '*/ secret' */", "SELECT ..."),
        (b"SELECT 1; SET PASSWORD = secret", "SELECT ? ..."),
        (b"INSERT INTO t EXEC dbo.login ann, secret", "INSERT INTO t EXEC ..."),
        (b"ALTER USER ann IDENTIFIED BY secret", "ALTER ..."),
        (b"copy a from stdin", "copy ..."),
        (b"COMMIT;", "COMMIT"),
        (b"x7Kq9ZpL2", "..."),
        (b"", "..."),
    ] {
        assert_eq!(DIALECTS.map(|dialect| shape(sql, dialect)), [expected; 6]);
    }
}

#[test]
fn a_statement_that_was_cut_says_so() {
    let sql = format!("SELECT a FROM t WHERE b IN ({}", "1, ".repeat(4000));
    assert_eq!(shape(&sql[..crate::redact::MAX_TEXT], MySql), "SELECT a FROM t WHERE b IN (? ...");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_quoted_value_survives(values in prop::collection::vec("(secret|[ '\"`\\\\#$;*/\r\né\\[\\]-]){0,8}", 1..4), mysql: bool) {
        let escape = |value: &String| match mysql {
            true => value.replace('\\', r"\\").replace('\'', r"\'"),
            false => value.replace('\'', "''"),
        };
        let conditions = Vec::from_iter(values.iter().map(|value| format!("a = '{}'", escape(value))));
        for dialect in DIALECTS {
            let shape = shape(format!("SELECT b FROM t WHERE {}", conditions.join(" OR ")), dialect);
            prop_assert!(shape.starts_with("SELECT b FROM t WHERE a =") && !shape.contains("secret"), "{}", shape);
        }
    }

    #[test]
    fn any_text_has_a_bounded_shape(sql in "SELECT ([ -~\né]|[ (),.'\"?1e*/$-]){0,200}") {
        for dialect in DIALECTS {
            prop_assert!(shape(&sql, dialect).len() <= sql.len() + 4);
        }
    }
}
