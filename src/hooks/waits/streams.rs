//! URLs that are opened as files, sockets, name look-ups, programs and the session.

use prof_profile::Kind;
use prof_vm::data::Data;
use prof_zend::stream::AsResource;
use prof_zend::{Call, Live, Return, Value, ini};
use rustc_hash::FxHashMap;

use super::caches;
use super::targets::{Target, Targets, remember};
use super::wait::{Wait, port, text};
use prof_recorder::redact;

#[derive(Clone, Copy)]
pub enum Role {
    /// Opens its first argument, with a context in this one.
    Open(u32),
    /// The argument that has the address, and the one that may have the port.
    Connect(u32, Option<u32>),
    LookUp,
    Run,
    Read,
    Write,
    /// Waits for the end of a program.
    Close,
    Select,
    Session,
}

pub const FUNCTIONS: &[(&str, Role)] = &[
    ("file_get_contents file readfile copy get_headers", Role::Open(2)),
    ("fopen", Role::Open(3)),
    ("fsockopen pfsockopen", Role::Connect(0, Some(1))),
    ("stream_socket_client", Role::Connect(0, None)),
    ("socket_connect", Role::Connect(1, Some(2))),
    ("gethostbyname gethostbynamel dns_get_record dns_check_record checkdnsrr dns_get_mx getmxrr", Role::LookUp),
    ("exec system passthru shell_exec popen proc_open", Role::Run),
    ("fread fgets stream_get_contents stream_get_line stream_socket_recvfrom", Role::Read),
    ("stream_socket_enable_crypto", Role::Read),
    ("fwrite fputs", Role::Write),
    ("pclose proc_close", Role::Close),
    ("stream_select", Role::Select),
    (
        "session_start session_write_close session_commit session_regenerate_id session_destroy session_gc",
        Role::Session,
    ),
];

/// What is at the other end of each socket, pipe and process, by its resource's id.
pub type State = FxHashMap<u64, Target>;

impl Role {
    pub fn enter(self, call: Call, state: &mut State, targets: &mut Targets) -> Option<Wait> {
        let argument = |index| text(call.argument(index));
        let known = |stream: &Data<Live>| state.get(&stream.resource()?.id()).cloned();
        let mut call_of = |name: &[u8]| targets.named(Kind::Wait, name).map(Wait::call);
        match self {
            Self::Open(context) => {
                let url = argument(0).filter(|url| is_http(url))?;
                let method = call.data(context).and_then(|context| {
                    context.resource()?.context_options()?.member(b"http")?.member(b"method")?.text()?.to_vec()
                });
                targets.request(method.as_deref().unwrap_or(b"GET"), url).map(Wait::call)
            }
            Self::Connect(address, number) => {
                call_of(&redact::address(argument(address)?, number.and_then(|index| port(call.argument(index)))))
            }
            Self::LookUp => call_of(&redact::origin(&[b"dns://", argument(0)?].concat())?),
            Self::Run => call_of(&match call.argument(0) {
                Value::String(_) => redact::program_in_line(argument(0)?),
                _ => redact::program(call.data(0)?.array()?.values().map_while(|word| word.text()?.to_vec())),
            }),
            Self::Read => {
                let stream = call.data(0).filter(|_| !state.is_empty())?;
                known(&stream).filter(|_| stream.resource().is_some_and(|it| !it.has_buffered_data())).map(Wait::step)
            }
            Self::Write => {
                let (stream, bytes) = (call.data(0)?, argument(1)?);
                if bytes.starts_with(b"*")
                    && stream.resource()?.is_socket()
                    && let Some(command) = caches::sent_to_redis(bytes, targets)
                {
                    // What is read next is its answer.
                    remember(state, stream.resource()?.id(), command.clone());
                    return Some(Wait::call(command));
                }
                known(&stream).map(Wait::step)
            }
            Self::Close => known(&call.data(0)?).map(Wait::step),
            Self::Select => {
                let streams =
                    [0, 1].into_iter().filter_map(|index| call.data(index)?.array()).flat_map(|it| it.values());
                // If one is not known, the wait may well be for that one.
                Wait::shared(streams.map(|stream| known(&stream)).collect::<Option<Vec<_>>>()?.into_iter())
            }
            Self::Session => call_of(&[b"session (", &*ini::get(c"session.save_handler")?.value, b")"].concat()),
        }
    }
}

/// Remembers what is at the other end of a call's result.
pub fn note_opened(call: Call, result: Return, target: &Target, state: &mut State) -> Option<()> {
    let opened = result.data().filter(|result| result.resource().is_some())?;
    // `proc_open` has put its pipes there.
    let pipes = call.data(2).and_then(Data::array).into_iter().flat_map(|pipes| pipes.values());
    for stream in pipes.chain([opened]) {
        remember(state, stream.resource()?.id(), target.clone());
    }
    Some(())
}

fn is_http(url: &[u8]) -> bool {
    let starts_with = |start: &str| url.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()));
    starts_with("http://") || starts_with("https://")
}
