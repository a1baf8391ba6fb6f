//! What a request waits for: a frame for the statement or the host, below the built-in function that waits.

use std::collections::HashMap;

use prof_profile::Kind;
use prof_recorder::MarkerId;
use prof_recorder::redact::{self, Dialect, MAX_TEXT};
use prof_zend::builtins::{self, Around};
use prof_zend::{Call, Return, Value, pdo};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::request::epoch;
use crate::request::markers::{self, Closing};

/// Where a function has an object.
#[derive(Clone, Copy)]
enum Object {
    This,
    FirstArgument,
    Result,
}

#[derive(Clone, Copy)]
enum Role {
    /// Runs the statement in this argument on a `mysqli` connection.
    Query(u32),
    /// Runs the statement in its first argument on a `PDO`.
    PdoQuery,
    /// Runs a `PDOStatement`.
    PdoExecute,
    /// Gives a `mysqli_stmt`, which does not keep its text, the statement in this argument.
    Prepare(Object, u32),
    Execute(Object),
    Curl,
    /// Opens its first argument as a stream.
    Open,
}

const FUNCTIONS: [(&str, Role); 25] = [
    ("pdo::query", Role::PdoQuery),
    ("pdo::exec", Role::PdoQuery),
    ("pdostatement::execute", Role::PdoExecute),
    ("mysqli::query", Role::Query(0)),
    ("mysqli::real_query", Role::Query(0)),
    ("mysqli::multi_query", Role::Query(0)),
    ("mysqli::execute_query", Role::Query(0)),
    ("mysqli_query", Role::Query(1)),
    ("mysqli_real_query", Role::Query(1)),
    ("mysqli_multi_query", Role::Query(1)),
    ("mysqli_execute_query", Role::Query(1)),
    ("mysqli::prepare", Role::Prepare(Object::Result, 0)),
    ("mysqli_prepare", Role::Prepare(Object::Result, 1)),
    ("mysqli_stmt::__construct", Role::Prepare(Object::This, 1)),
    ("mysqli_stmt::prepare", Role::Prepare(Object::This, 0)),
    ("mysqli_stmt_prepare", Role::Prepare(Object::FirstArgument, 1)),
    ("mysqli_stmt::execute", Role::Execute(Object::This)),
    ("mysqli_stmt_execute", Role::Execute(Object::FirstArgument)),
    ("curl_exec", Role::Curl),
    ("file_get_contents", Role::Open),
    ("fopen", Role::Open),
    ("file", Role::Open),
    ("readfile", Role::Open),
    ("copy", Role::Open),
    ("get_headers", Role::Open),
];

prof_zend::per_thread! {
    /// The text of each `mysqli_stmt` that was prepared in one epoch, by its object's id.
    fn with_texts: (Option<u64>, FxHashMap<u32, Vec<u8>>) = (None, HashMap::with_hasher(FxBuildHasher))
}

fn with_prepared<R>(work: impl FnOnce(&mut FxHashMap<u32, Vec<u8>>) -> R) -> Option<R> {
    with_texts(|(known, texts)| {
        (std::mem::replace(known, epoch()) != *known).then(|| texts.clear());
        work(texts)
    })
}

type Label = (Kind, Vec<u8>);

struct Hooks;

impl builtins::Hooks for Hooks {
    type Token = Option<MarkerId>;

    fn enter(which: usize, call: Call) -> Around<Self::Token> {
        let label = match FUNCTIONS[which].1 {
            _ if epoch().is_none() => None,
            Role::Prepare(..) => return Around::Leave(None),
            Role::Query(argument) => text(call.argument(argument)).map(mysql),
            Role::PdoQuery => pdo_query(call.argument(0), call.this().and_then(pdo::connection_driver)),
            Role::PdoExecute => {
                call.this().and_then(|this| pdo_query(this.property(c"queryString"), pdo::statement_driver(this)))
            }
            Role::Execute(object) => {
                let id = object.id(call, None);
                id.and_then(|id| with_prepared(|prepared| prepared.get(&id).cloned())?).map(mysql)
            }
            Role::Curl => builtins::curl_url(call.argument(0)).and_then(host),
            Role::Open => text(call.argument(0)).filter(|url| is_http(url)).and_then(host),
        };
        label
            .and_then(|(kind, name)| markers::open(&[(kind, &name)]))
            .map_or(Around::Nothing, |id| Around::Leave(Some(id)))
    }

    fn leave(which: usize, token: Self::Token, call: Call, result: Option<Return>) {
        if let Some(id) = token {
            markers::close(id, Closing::default());
        } else if let Role::Prepare(object, argument) = FUNCTIONS[which].1
            && let Some((id, text)) = object.id(call, result).zip(text(call.argument(argument)))
        {
            with_prepared(|prepared| prepared.insert(id, text));
        }
    }
}

/// Only for use at startup, as the JIT builds the addresses of handlers into its code.
pub fn hook() {
    builtins::wrap::<Hooks>(FUNCTIONS.iter().map(|(name, _)| *name));
}

impl Object {
    fn id(self, call: Call, result: Option<Return>) -> Option<u32> {
        let value = match self {
            Self::This => Value::Object(call.this()?),
            Self::FirstArgument => call.argument(0),
            Self::Result => result.as_ref()?.value(),
        };
        if let Value::Object(object) = value { Some(object.id()) } else { None }
    }
}

fn text(value: Value) -> Option<Vec<u8>> {
    if let Value::String(text) = value { Some(text[..text.len().min(MAX_TEXT)].to_vec()) } else { None }
}

fn mysql(sql: Vec<u8>) -> Label {
    (Kind::Query, redact::statement_shape(&sql, Dialect::MySql))
}

fn host(url: Vec<u8>) -> Option<Label> {
    Some((Kind::Http, redact::origin(&url)?))
}

fn pdo_query(sql: Value, driver: Option<&[u8]>) -> Option<Label> {
    Some((Kind::Query, redact::statement_shape(&text(sql)?, Dialect::of_pdo_driver(driver.unwrap_or_default()))))
}

fn is_http(url: &[u8]) -> bool {
    ["http://", "https://"]
        .iter()
        .any(|it| url.get(..it.len()).is_some_and(|url| url.eq_ignore_ascii_case(it.as_bytes())))
}
