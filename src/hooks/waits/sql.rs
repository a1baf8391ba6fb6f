//! Statements and connections of PDO, mysqli, `pg_*` and `SQLite3`.

use std::hash::BuildHasher;

use prof_profile::Kind;
use prof_zend::{Call, Return, pdo};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::targets::{Target, Targets, remember};
use super::wait::{Wait, id_of, port, text, this_id};
use prof_recorder::redact::Dialect::{self, MySql, Postgres, Sqlite};
use prof_recorder::redact::{self};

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

#[derive(Default)]
pub struct State {
    /// The statement of each prepared object, and the last one of each PostgreSQL connection, by their ids.
    statements: FxHashMap<u64, Target>,
    /// PostgreSQL's prepared statements, by the hash of their names. Calls need not say which connection they mean.
    named: FxHashMap<u64, Target>,
}

impl Role {
    pub fn enter(self, call: Call, state: &mut State, targets: &mut Targets) -> Option<Wait> {
        let argument = |index| text(call.argument(index));
        let mut pdo = |sql, driver: Option<&[u8]>| {
            targets.statement(text(sql)?, Dialect::of_pdo_driver(driver.unwrap_or_default()))
        };
        Some(match self {
            Self::Query(dialect, index) => Wait::call(targets.statement(argument(index)?, dialect)?),
            Self::Prepare(dialect, index, _) => Wait::step(targets.statement(argument(index)?, dialect)?),
            Self::Execute(object) => {
                let known = object.id(call, None).and_then(|id| state.statements.get(&id).cloned());
                // One that was prepared before the profile began still counts.
                Wait::call(known.or_else(|| targets.named(Kind::Query, b"..."))?)
            }
            Self::Named(name) => Wait::call(
                targets.named(if name.ends_with("...") { Kind::Query } else { Kind::Wait }, name.as_bytes())?,
            ),
            Self::MysqliConnect(index) => {
                let port = port(call.argument(index + 4));
                let host = argument(index).map(|host| host.strip_prefix(b"p:").unwrap_or(host))?;
                // A colon may also lead to the path of a socket.
                let host = host.split(|&byte| byte == b'/').next()?;
                let address = [b"mysql://", host.strip_suffix(b":").unwrap_or(host)].concat();
                Wait::call(targets.named(Kind::Wait, &redact::address(&address, port))?)
            }
            Self::PdoConnect => {
                let source = argument(0)?;
                let (driver, settings) = source.split_at(source.iter().position(|&byte| byte == b':')?);
                (driver.len() <= 16 && driver.iter().all(u8::is_ascii_lowercase)).then_some(())?;
                Wait::call(targets.named(Kind::Wait, &redact::database(driver, &settings[1..]))?)
            }
            Self::PdoQuery => Wait::call(pdo(call.argument(0), pdo::connection_driver(call.this()?))?),
            Self::PdoPrepare => Wait::step(pdo(call.argument(0), pdo::connection_driver(call.this()?))?),
            Self::PdoExecute => {
                let this = call.this()?;
                Wait::call(pdo(this.property(c"queryString"), pdo::statement_driver(this))?)
            }
            Self::PgConnect => Wait::call(targets.named(Kind::Wait, &redact::database(b"pgsql", argument(0)?))?),
            Self::PgResult => Wait::step(state.statements.get(&id_of(call.argument(0))?)?.clone()),
            Self::PgQuery | Self::PgPrepare | Self::PgExecute => self.enter_postgres(call, state, targets)?,
        })
    }

    fn enter_postgres(self, call: Call, state: &mut State, targets: &mut Targets) -> Option<Wait> {
        // The connection may be left out.
        let connection = id_of(call.argument(0));
        let argument = |index: u32| text(call.argument(index + u32::from(connection.is_some())));
        let name = || Some(FxBuildHasher.hash_one(argument(0)?));
        let wait = match self {
            Self::PgPrepare => {
                let target = targets.statement(argument(1)?, Postgres)?;
                remember(&mut state.named, name()?, target.clone());
                Wait::step(target)
            }
            Self::PgExecute => {
                Wait::call(state.named.get(&name()?).cloned().or_else(|| targets.named(Kind::Query, b"..."))?)
            }
            _ => Wait::call(targets.statement(argument(0)?, Postgres)?),
        };
        connection.inspect(|&id| remember(&mut state.statements, id, wait.targets[0].clone()));
        Some(wait)
    }

    pub fn leave(self, call: Call, result: Return, target: Option<Target>, state: &mut State) -> Option<()> {
        let Self::Prepare(.., object) = self else { return None };
        let id = object.id(call, Some(result))?;
        match target {
            Some(target) => remember(&mut state.statements, id, target),
            // An earlier object may have had the same id.
            None => _ = state.statements.remove(&id),
        }
        Some(())
    }
}

impl Object {
    fn id(self, call: Call, result: Option<Return>) -> Option<u64> {
        match self {
            Self::This => this_id(call),
            Self::FirstArgument => id_of(call.argument(0)),
            Self::Result => id_of(result.as_ref()?.value()),
        }
    }
}
