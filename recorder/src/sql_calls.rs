//! The built-in functions of PDO, mysqli, `pg_*` and `SQLite3`, and where each has its statement.

use crate::redact::Dialect::{self, MySql, Sqlite};

/// Where a function has the object of a statement.
#[derive(Clone, Copy)]
pub enum Object {
    This,
    FirstArgument,
    Result,
}

/// Each number is that of an argument.
#[derive(Clone, Copy)]
pub enum Role {
    Query(Dialect, u32),
    /// Gives an object, which does not keep its text, a statement.
    Prepare(Dialect, u32, Object),
    Execute(Object),
    /// Waits for something that has a fixed name.
    Named(&'static str),
    /// The port is the fifth argument from the host's on.
    MysqliConnect(u32),
    PdoConnect,
    PdoQuery,
    PdoPrepare,
    PdoExecute,
    PgConnect,
    PgQuery,
    PgPrepare,
    PgExecute,
    /// Waits for the answer to what was last sent.
    PgResult,
}

/// Each row has names in lower case, with spaces between them.
pub const FUNCTIONS: &[(&str, Role)] = &[
    ("pdo::__construct pdo::connect", Role::PdoConnect),
    ("pdo::query pdo::exec", Role::PdoQuery),
    ("pdo::prepare", Role::PdoPrepare),
    ("pdostatement::execute", Role::PdoExecute),
    ("pdo::begintransaction mysqli::begin_transaction mysqli_begin_transaction", Role::Named("BEGIN")),
    ("pdo::commit mysqli::commit mysqli_commit", Role::Named("COMMIT")),
    ("pdo::rollback mysqli::rollback mysqli_rollback", Role::Named("ROLLBACK")),
    ("mysqli::__construct mysqli::connect mysqli::real_connect mysqli_connect", Role::MysqliConnect(0)),
    ("mysqli_real_connect", Role::MysqliConnect(1)),
    ("mysqli::query mysqli::real_query mysqli::multi_query mysqli::execute_query", Role::Query(MySql, 0)),
    ("mysqli_query mysqli_real_query mysqli_multi_query mysqli_execute_query", Role::Query(MySql, 1)),
    ("mysqli::prepare", Role::Prepare(MySql, 0, Object::Result)),
    ("mysqli_prepare", Role::Prepare(MySql, 1, Object::Result)),
    ("mysqli_stmt::__construct", Role::Prepare(MySql, 1, Object::This)),
    ("mysqli_stmt::prepare", Role::Prepare(MySql, 0, Object::This)),
    ("mysqli_stmt_prepare", Role::Prepare(MySql, 1, Object::FirstArgument)),
    ("mysqli_stmt::execute sqlite3stmt::execute", Role::Execute(Object::This)),
    ("mysqli_stmt_execute", Role::Execute(Object::FirstArgument)),
    ("sqlite3::__construct sqlite3::open", Role::Named("sqlite://")),
    ("sqlite3::query sqlite3::querysingle sqlite3::exec", Role::Query(Sqlite, 0)),
    ("sqlite3::prepare", Role::Prepare(Sqlite, 0, Object::Result)),
    ("pg_connect pg_pconnect", Role::PgConnect),
    ("pg_query pg_exec pg_query_params pg_send_query pg_send_query_params", Role::PgQuery),
    ("pg_prepare pg_send_prepare", Role::PgPrepare),
    ("pg_execute pg_send_execute", Role::PgExecute),
    ("pg_get_result", Role::PgResult),
    ("pg_insert", Role::Named("INSERT ...")),
    ("pg_update", Role::Named("UPDATE ...")),
    ("pg_delete", Role::Named("DELETE ...")),
    ("pg_select", Role::Named("SELECT ...")),
    ("pg_copy_from pg_copy_to", Role::Named("COPY ...")),
];

/// The role of the built-in function that has this name, in any letter case.
pub fn role_of(name: &[u8]) -> Option<Role> {
    let has_name = |names: &str| names.split(' ').any(|known| known.as_bytes().eq_ignore_ascii_case(name));
    FUNCTIONS.iter().find(|(names, _)| has_name(names)).map(|&(_, role)| role)
}
