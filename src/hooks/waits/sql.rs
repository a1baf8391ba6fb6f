//! Statements and connections of PDO, mysqli, `pg_*` and `SQLite3`.

use std::hash::BuildHasher;

use prof_profile::Kind;
use prof_recorder::redact::{self, Dialect, Dialect::Postgres};
pub use prof_recorder::sql_calls::{FUNCTIONS, Object, Role};
use prof_zend::{Call, Return, pdo};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::targets::{Target, Targets, remember};
use super::wait::{Wait, id_of, port, text, this_id};

#[derive(Default)]
pub struct State {
    /// The statement of each prepared object, and the last one of each PostgreSQL connection, by their ids.
    statements: FxHashMap<u64, Target>,
    /// PostgreSQL's prepared statements, by the hash of their names. Calls need not say which connection they mean.
    named: FxHashMap<u64, Target>,
}

pub fn enter(role: Role, call: Call, state: &mut State, targets: &mut Targets) -> Option<Wait> {
    let argument = |index| text(call.argument(index));
    let mut pdo =
        |sql, driver: Option<&[u8]>| targets.statement(text(sql)?, Dialect::of_pdo_driver(driver.unwrap_or_default()));
    Some(match role {
        Role::Query(dialect, index) => Wait::call(targets.statement(argument(index)?, dialect)?),
        Role::Prepare(dialect, index, _) => Wait::step(targets.statement(argument(index)?, dialect)?),
        Role::Execute(object) => {
            let known = id_in(object, call, None).and_then(|id| state.statements.get(&id).cloned());
            // One that was prepared before the profile began still counts.
            Wait::call(known.or_else(|| targets.named(Kind::Query, b"..."))?)
        }
        Role::Named(name) => {
            Wait::call(targets.named(if name.ends_with("...") { Kind::Query } else { Kind::Wait }, name.as_bytes())?)
        }
        Role::MysqliConnect(index) => {
            let port = port(call.argument(index + 4));
            let host = argument(index).map(|host| host.strip_prefix(b"p:").unwrap_or(host))?;
            // A colon may also lead to the path of a socket.
            let host = host.split(|&byte| byte == b'/').next()?;
            let address = [b"mysql://", host.strip_suffix(b":").unwrap_or(host)].concat();
            Wait::call(targets.named(Kind::Wait, &redact::address(&address, port))?)
        }
        Role::PdoConnect => {
            let source = argument(0)?;
            let (driver, settings) = source.split_at(source.iter().position(|&byte| byte == b':')?);
            (driver.len() <= 16 && driver.iter().all(u8::is_ascii_lowercase)).then_some(())?;
            Wait::call(targets.named(Kind::Wait, &redact::database(driver, &settings[1..]))?)
        }
        Role::PdoQuery => Wait::call(pdo(call.argument(0), pdo::connection_driver(call.this()?))?),
        Role::PdoPrepare => Wait::step(pdo(call.argument(0), pdo::connection_driver(call.this()?))?),
        Role::PdoExecute => {
            let this = call.this()?;
            Wait::call(pdo(this.property(c"queryString"), pdo::statement_driver(this))?)
        }
        Role::PgConnect => Wait::call(targets.named(Kind::Wait, &redact::database(b"pgsql", argument(0)?))?),
        Role::PgResult => Wait::step(state.statements.get(&id_of(call.argument(0))?)?.clone()),
        Role::PgQuery | Role::PgPrepare | Role::PgExecute => enter_postgres(role, call, state, targets)?,
    })
}

fn enter_postgres(role: Role, call: Call, state: &mut State, targets: &mut Targets) -> Option<Wait> {
    // The connection may be left out.
    let connection = id_of(call.argument(0));
    let argument = |index: u32| text(call.argument(index + u32::from(connection.is_some())));
    let name = || Some(FxBuildHasher.hash_one(argument(0)?));
    let wait = match role {
        Role::PgPrepare => {
            let target = targets.statement(argument(1)?, Postgres)?;
            remember(&mut state.named, name()?, target.clone());
            Wait::step(target)
        }
        Role::PgExecute => {
            Wait::call(state.named.get(&name()?).cloned().or_else(|| targets.named(Kind::Query, b"..."))?)
        }
        _ => Wait::call(targets.statement(argument(0)?, Postgres)?),
    };
    connection.inspect(|&id| remember(&mut state.statements, id, wait.targets[0].clone()));
    Some(wait)
}

pub fn leave(role: Role, call: Call, result: Return, target: Option<Target>, state: &mut State) -> Option<()> {
    let Role::Prepare(.., object) = role else { return None };
    let id = id_in(object, call, Some(result))?;
    match target {
        Some(target) => remember(&mut state.statements, id, target),
        // An earlier object may have had the same id.
        None => _ = state.statements.remove(&id),
    }
    Some(())
}

fn id_in(object: Object, call: Call, result: Option<Return>) -> Option<u64> {
    match object {
        Object::This => this_id(call),
        Object::FirstArgument => id_of(call.argument(0)),
        Object::Result => id_of(result.as_ref()?.value()),
    }
}
