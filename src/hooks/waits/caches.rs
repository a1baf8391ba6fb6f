//! Commands of Redis, memcached and MongoDB.

use prof_profile::Kind;
use prof_vm::data::Data;
use prof_zend::{Call, Live};
use rustc_hash::FxHashMap;

use super::targets::{Target, Targets, remember};
use super::wait::{Wait, id_of, port, text, this_id};
use prof_recorder::redact;

/// Methods of phpredis and Memcached that do not talk to a server. So are those that begin with `_`.
const LOCAL: &str = "addserver addservers clearlasterror cleartransferredbytes close getauth getdbnum gethost \
    getlastdisconnectedserver getlasterror getlasterrorcode getlasterrorerrno getlasterrormessage getmode getoption \
    getpersistentid getport getreadtimeout getresultcode getresultmessage getserverbykey getserverlist gettimeout \
    gettransferredbytes isconnected ispersistent ispristine pipeline resetserverlist setbucket setencodingkey \
    setoption setoptions setsaslauthdata";
/// Commands whose first argument is no key, and can be a password, a value or a script.
const KEYLESS: &str = "ACL AUTH CLIENT CLUSTER COMMAND CONFIG DEBUG ECHO EVAL EVALSHA EVALSHA_RO EVALUATE EVALUATESHA \
    EVAL_RO FAILOVER FUNCTION HELLO MIGRATE MODULE PING REPLICAOF SCAN SCRIPT SELECT SENTINEL SLAVEOF SWAPDB WAIT";

#[derive(Clone, Copy)]
pub enum Role {
    /// The command's name, and the argument that has its key or keys.
    Command(&'static [u8], Option<u32>),
    RawCommand,
    Connect,
    /// Its first argument is a database and a collection.
    MongoNamed(&'static str),
    MongoNewCommand,
    MongoCommand,
}

/// The name and the collection of each `MongoDB\Driver\Command`, which does not show them, by its id.
pub type MongoCommands = FxHashMap<u64, Vec<u8>>;

/// Only for use at startup.
pub fn functions() -> impl Iterator<Item = (String, Role)> {
    let methods = ["redis", "rediscluster", "memcached"].into_iter().flat_map(|class| {
        let remote = prof_zend::method_names(class).into_iter().filter(|name| !name.starts_with('_'));
        remote.filter(|name| LOCAL.split(' ').all(|local| local != name)).map(move |name| {
            let command: &[u8] = name.trim_end_matches("bykey").to_ascii_uppercase().leak().as_bytes();
            let role = match &*name {
                "connect" | "pconnect" | "open" | "popen" => Role::Connect,
                "rawcommand" if class == "redis" => Role::RawCommand,
                _ if !has_key(command) => Role::Command(command, None),
                _ => Role::Command(command, Some(name.ends_with("bykey").into())),
            };
            (format!("{class}::{name}"), role)
        })
    });
    let mongo = [
        ("manager::executequery", Role::MongoNamed("find")),
        ("manager::executebulkwrite", Role::MongoNamed("write")),
        ("server::executequery", Role::MongoNamed("find")),
        ("server::executebulkwrite", Role::MongoNamed("write")),
        ("command::__construct", Role::MongoNewCommand),
    ];
    let commands = ["manager", "server"].into_iter().flat_map(|class| {
        ["", "read", "write", "readwrite"].map(|kind| (format!("{class}::execute{kind}command"), Role::MongoCommand))
    });
    let mongo = mongo.into_iter().map(|(name, role)| (name.to_owned(), role)).chain(commands);
    methods.chain(mongo.map(|(name, role)| (format!("mongodb\\driver\\{name}"), role)))
}

fn has_key(command: &[u8]) -> bool {
    KEYLESS.as_bytes().split(|&byte| byte == b' ').all(|keyless| keyless != command)
}

impl Role {
    pub fn enter(self, call: Call, mongo: &mut MongoCommands, targets: &mut Targets) -> Option<Wait> {
        let argument = |index| text(call.argument(index));
        let target = match self {
            Self::Command(name, None) => targets.named(Kind::Command, name),
            Self::Command(name, Some(index)) => match argument(index) {
                Some(key) => targets.keyed(name, key),
                None => targets.keyed(name, &call.data(index).and_then(|it| first_key(name, it)).unwrap_or_default()),
            },
            Self::RawCommand => redis_command(argument(0)?, argument(1), targets),
            Self::Connect => targets.named(Kind::Wait, &redact::address(argument(0)?, port(call.argument(1)))),
            Self::MongoNamed(name) => targets.keyed(name.as_bytes(), argument(0)?),
            Self::MongoNewCommand => {
                remember(mongo, this_id(call)?, call.data(0).and_then(mongo_command).unwrap_or_default());
                None
            }
            Self::MongoCommand => {
                let known = id_of(call.argument(1)).and_then(|id| mongo.get(&id)).filter(|known| !known.is_empty());
                let mut words = known.map_or(&b"command"[..], |known| known).splitn(2, |&byte| byte == b' ');
                let (name, collection) = (words.next()?, words.next());
                targets.keyed(name, &Vec::from_iter([argument(0), collection].into_iter().flatten()).join(&b'.'))
            }
        };
        target.map(Wait::call)
    }
}

/// Of a list of keys, or of keys with their values.
fn first_key(command: &[u8], keys: Data<Live>) -> Option<Vec<u8>> {
    let has_values = command.windows(3).any(|letters| letters == b"SET");
    match keys.array()?.entries().next()? {
        (Data::Text(key), _) => key.to_vec(),
        (_, key) if !has_values => key.text()?.to_vec(),
        _ => None,
    }
}

/// A command's first field is its name, and mostly has the collection as its value.
fn mongo_command(document: Data<Live>) -> Option<Vec<u8>> {
    let (name, value) = document.array().or_else(|| document.object()?.dynamic_properties())?.entries().next()?;
    let name = name.text()?.to_vec().filter(|name| name.len() <= 32 && name.iter().all(u8::is_ascii_alphabetic))?;
    let is_about_a_user = name.ends_with(b"User") || name.starts_with(b"user") || name == b"eval";
    let collection = value.text().and_then(|it| it.to_vec()).filter(|_| !is_about_a_user);
    Some(collection.map_or(name.clone(), |collection| [name, collection].join(&b' ')))
}

fn redis_command(name: &[u8], first_argument: Option<&[u8]>, targets: &mut Targets) -> Option<Target> {
    (name.len() <= 32 && name.iter().all(|byte| byte.is_ascii_alphabetic() || b"._".contains(byte))).then_some(())?;
    let name = name.to_ascii_uppercase();
    targets.keyed(&name, first_argument.filter(|_| has_key(&name)).unwrap_or_default())
}

/// The command that a client written in PHP, such as Predis, is sending: `*2\r\n$3\r\nGET\r\n$6\r\nuser:7\r\n`.
pub fn sent_to_redis(bytes: &[u8], targets: &mut Targets) -> Option<Target> {
    fn number(sign: u8, bytes: &[u8]) -> Option<(usize, &[u8])> {
        let rest = bytes.strip_prefix(&[sign])?;
        let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        Some((str::from_utf8(digits).ok()?.parse().ok()?, rest.strip_prefix(b"\r\n")?))
    }
    fn string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        let (len, rest) = number(b'$', bytes)?;
        let (string, rest) = rest.split_at_checked(len)?;
        Some((string, rest.strip_prefix(b"\r\n")?))
    }
    let (name, rest) = string(number(b'*', bytes)?.1)?;
    redis_command(name, string(rest).map(|(key, _)| key), targets)
}
