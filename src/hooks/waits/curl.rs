//! Requests of the curl extension, one at a time and in parallel.

use prof_vm::data::Data;
use prof_zend::curl::{self, Easy, Progress};
use prof_zend::{Call, Live, Return, Value};
use rustc_hash::FxHashMap;

use super::targets::{Target, Targets, remember};
use super::wait::Wait;

/// The numbers of the `CURLOPT_*` that choose a method.
const NOBODY: i64 = 44;
const UPLOAD: i64 = 46;
const POST: i64 = 47;
const PUT: i64 = 54;
const HTTPGET: i64 = 80;
const POSTFIELDS: i64 = 10015;
const CUSTOMREQUEST: i64 = 10036;

#[derive(Clone, Copy)]
pub enum Role {
    Init,
    Reset,
    SetOption,
    SetOptions,
    Exec,
    MultiAdd,
    MultiExec,
    MultiSelect,
}

pub const FUNCTIONS: &[(&str, Role)] = &[
    ("curl_init curl_copy_handle", Role::Init),
    ("curl_reset", Role::Reset),
    ("curl_setopt", Role::SetOption),
    ("curl_setopt_array", Role::SetOptions),
    ("curl_exec", Role::Exec),
    ("curl_multi_add_handle", Role::MultiAdd),
    ("curl_multi_exec", Role::MultiExec),
    ("curl_multi_select", Role::MultiSelect),
];

#[derive(Default)]
pub struct Handle {
    /// The method that the options imply, unless one is set by name.
    method: Option<&'static [u8]>,
    has_named_method: bool,
    /// Of its transfer in a multi handle.
    target: Option<Target>,
    /// As the last `curl_multi_exec` left them.
    elapsed: i64,
    has_ended: bool,
}

/// By the handles' ids.
pub type State = FxHashMap<usize, Handle>;

fn handle<'a>(state: &'a mut State, easy: Easy) -> &'a mut Handle {
    if !state.contains_key(&easy.id()) {
        remember(state, easy.id(), Handle::default());
    }
    state.entry(easy.id()).or_default()
}

impl Handle {
    fn set_option(&mut self, option: i64, value: Option<Data<Live>>) {
        match (option, value.is_some_and(Data::is_true)) {
            (CUSTOMREQUEST, is_set) => self.has_named_method = is_set,
            (POSTFIELDS, _) | (POST, true) => self.method = Some(b"POST"),
            (UPLOAD | PUT, true) => self.method = Some(b"PUT"),
            (NOBODY, true) => self.method = Some(b"HEAD"),
            (HTTPGET, true) | (POST, false) => self.method = Some(b"GET"),
            _ => {}
        }
    }

    fn find_target(&self, easy: Easy, targets: &mut Targets) -> Option<Target> {
        let method = self.method.filter(|_| !self.has_named_method).or_else(|| easy.method());
        targets.request(method.unwrap_or(b"GET"), easy.url()?)
    }
}

impl Role {
    pub fn enter(self, call: Call, state: &mut State, targets: &mut Targets) -> Option<Wait> {
        let easy = |index| Easy::of(call.argument(index));
        match self {
            Self::Init => {}
            Self::Reset => _ = state.remove(&easy(0)?.id()),
            Self::SetOption => handle(state, easy(0)?).set_option(call.data(1)?.int()?, call.data(2)),
            Self::SetOptions => {
                let handle = handle(state, easy(0)?);
                for (option, value) in call.data(1)?.array()?.entries() {
                    handle.set_option(option.int()?, Some(value));
                }
            }
            Self::Exec => return handle(state, easy(0)?).find_target(easy(0)?, targets).map(Wait::call),
            Self::MultiAdd => {
                let handle = handle(state, easy(1)?);
                (handle.target, handle.elapsed, handle.has_ended) = (handle.find_target(easy(1)?, targets), 0, false);
                return handle.target.clone().map(Wait::call);
            }
            Self::MultiExec | Self::MultiSelect => {
                return Wait::shared(curl::transfers(call.argument(0)).filter_map(|easy| {
                    let handle = handle(state, easy);
                    handle.target = handle.target.take().or_else(|| handle.find_target(easy, targets));
                    handle.target.clone().filter(|_| !handle.has_ended)
                }));
            }
        }
        None
    }

    pub fn leave(self, call: Call, result: Return, state: &mut State) -> Option<()> {
        match (self, call.argument(1)) {
            // An earlier handle may have had the same id.
            (Self::Init, _) => _ = state.remove(&Easy::of(result.value())?.id()),
            (Self::MultiExec, Value::Int(running)) => note_ended(call.argument(0), running as usize, state),
            _ => {}
        }
        Some(())
    }
}

/// libcurl says how many transfers are running. Which ones, it says only in messages that are the program's to read.
/// So those that look the least finished are taken to be running.
fn note_ended(multi: Value, running: usize, state: &mut State) {
    let mut signs = Vec::from_iter(curl::transfers(multi).map(|easy| {
        let Progress { elapsed, has_response, has_whole_body, has_error } = easy.progress();
        let stands_still = elapsed > 0 && std::mem::replace(&mut handle(state, easy).elapsed, elapsed) == elapsed;
        ([has_whole_body, stands_still, has_error, has_response], easy)
    }));
    signs.sort_unstable_by_key(|(signs, _)| *signs);
    let last_running = running.checked_sub(1).and_then(|last| signs.get(last).or(signs.last())).map(|it| it.0);
    for (signs, easy) in signs {
        handle(state, easy).has_ended = last_running.is_none_or(|last| signs > last);
    }
}
