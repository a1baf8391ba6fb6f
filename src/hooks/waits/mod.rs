//! What a request waits for: a frame for the statement, key, host or program, below the built-in function that waits.
//!
//! Each family of functions has a table of its own. An entry says what a call is about to wait for, and what is to be
//! remembered of its result.

mod caches;
mod curl;
mod sql;
mod streams;
mod targets;
mod wait;

use std::time::Instant;

use once_cell::race::OnceBox;
use prof_recorder::{MarkerId, Opening};
use prof_zend::builtins::{self, Around};
use prof_zend::{Call, Return};
use targets::Targets;
use wait::Wait;

use crate::request::epoch;
use crate::request::markers::{self, Closing};

/// What the families know of the program's objects. It holds only while no call has been missed.
#[derive(Default)]
struct State {
    epoch: u64,
    targets: Targets,
    sql: sql::State,
    curl: curl::State,
    streams: streams::State,
    mongo: caches::MongoCommands,
}

prof_zend::per_thread!(fn with_slot: Option<State> = None);

/// `None` if nothing is profiled.
#[inline]
fn with_state<R>(work: impl FnOnce(&mut State) -> Option<R>) -> Option<R> {
    let epoch = epoch()?;
    with_slot(|slot| {
        let state = slot.get_or_insert_default();
        if state.epoch != epoch {
            *state = State { epoch, targets: std::mem::take(&mut state.targets), ..State::default() };
        }
        work(state)
    })?
}

#[derive(Clone, Copy)]
enum Role {
    Sql(sql::Role),
    Cache(caches::Role),
    Curl(curl::Role),
    Stream(streams::Role),
}

static FUNCTIONS: OnceBox<Vec<(String, Role)>> = OnceBox::new();

/// Only for use at startup, as the JIT builds the addresses of handlers into its code.
pub fn hook() {
    fn table<R: Copy>(rows: &[(&'static str, R)], family: fn(R) -> Role) -> impl Iterator<Item = (String, Role)> {
        rows.iter().flat_map(move |&(names, role)| names.split_whitespace().map(move |it| (it.into(), family(role))))
    }
    let functions = table(sql::FUNCTIONS, Role::Sql)
        .chain(table(curl::FUNCTIONS, Role::Curl))
        .chain(table(streams::FUNCTIONS, Role::Stream))
        .chain(caches::functions().map(|(name, role)| (name, Role::Cache(role))));
    let functions = FUNCTIONS.get_or_init(|| Box::new(functions.collect()));
    prof_zend::curl::find_library();
    builtins::wrap::<Hooks>(functions.iter().map(|(name, _)| name));
}

struct Hooks;

impl builtins::Hooks for Hooks {
    /// The marker, and when it opened.
    type Token = (Role, Option<(MarkerId, Instant)>);

    #[inline]
    fn enter(which: usize, call: Call) -> Around<Self::Token> {
        let entered = with_state(|state| {
            let role = FUNCTIONS.get()?[which].1;
            Some((role, role.enter(call, state)))
        });
        match entered {
            Some((role, Some(wait))) => Around::Leave((role, open(&wait).map(|id| (id, Instant::now())))),
            Some((role, None)) if role.wants_any_result() => Around::Leave((role, None)),
            _ => Around::Nothing,
        }
    }

    fn leave(_: usize, (role, marker): Self::Token, call: Call, result: Option<Return>) {
        if let Some((id, opened)) = marker {
            markers::close(id, Closing { waited_ns: Some(opened.elapsed().as_nanos() as u64), ..Closing::default() });
        }
        result.map(|result| with_state(|state| role.leave(call, result, state)));
    }
}

fn open(Wait { targets, is_counted }: &Wait) -> Option<MarkerId> {
    let others = Vec::from_iter(targets[1..].iter().map(|target| target.frames()));
    let others = Vec::from_iter(others.iter().map(|frames| &frames[..]));
    markers::open_as(Opening { frames: &targets[0].frames(), others: &others, is_counted: *is_counted })
}

impl Role {
    fn enter(self, call: Call, state: &mut State) -> Option<Wait> {
        match self {
            Self::Sql(role) => sql::enter(role, call, &mut state.sql, &mut state.targets),
            Self::Cache(role) => role.enter(call, &mut state.mongo, &mut state.targets),
            Self::Curl(role) => role.enter(call, &mut state.curl, &mut state.targets),
            Self::Stream(role) => role.enter(call, &mut state.streams, &mut state.targets),
        }
    }

    /// Whether `leave` is needed even if the call waits for nothing.
    fn wants_any_result(self) -> bool {
        match self {
            Self::Sql(role) => matches!(role, sql::Role::Prepare(..)),
            Self::Curl(role) => matches!(role, curl::Role::Init | curl::Role::MultiExec),
            Self::Cache(_) | Self::Stream(_) => false,
        }
    }

    fn leave(self, call: Call, result: Return, state: &mut State) -> Option<()> {
        // The arguments still say what the call has prepared or opened.
        let target = |state: &mut State| self.enter(call, state)?.targets.pop();
        match self {
            Self::Sql(role @ sql::Role::Prepare(..)) => sql::leave(role, call, result, target(state), &mut state.sql),
            Self::Curl(role) => role.leave(call, result, &mut state.curl),
            Self::Stream(streams::Role::Open(_) | streams::Role::Connect(..) | streams::Role::Run) => {
                streams::note_opened(call, result, &target(state)?, &mut state.streams)
            }
            _ => None,
        }
    }
}
