//! The `Prof\` functions. `stubs/prof.stub.php` describes them for users.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use prof_profile::{Kind, dir};
use prof_zend::signature::{Parameter, Signature, Type};
use prof_zend::{Call, Return, Value};

use crate::request::markers::{self, Closing};
use crate::session::{Services, Start};
use crate::settings::{self, Setting, Settings};
use crate::storage::Destination;
use crate::{log, modes, request};

/// Longer names of spans, and keys and values of labels, are cut.
const MAX_TEXT: usize = 1024;

pub const FUNCTIONS: &[Signature] = &[
    Signature {
        name: c"Prof\\start",
        parameters: &[Parameter { name: c"options", kind: Type::Array, default: Some(c"[]") }],
        returns: Type::Bool,
        body: start,
        fallback: say_no,
    },
    Signature { name: c"Prof\\stop", parameters: &[], returns: Type::NullableString, body: stop, fallback: |_, _| () },
    Signature {
        name: c"Prof\\snapshot",
        parameters: &[],
        returns: Type::NullableString,
        body: snapshot,
        fallback: |_, _| (),
    },
    Signature { name: c"Prof\\is_running", parameters: &[], returns: Type::Bool, body: is_running, fallback: say_no },
    Signature {
        name: c"Prof\\label",
        parameters: &[Parameter::required(c"key", Type::String), Parameter::required(c"value", Type::String)],
        returns: Type::Void,
        body: label,
        fallback: |_, _| (),
    },
    Signature {
        name: c"Prof\\span",
        parameters: &[Parameter::required(c"name", Type::String), Parameter::required(c"work", Type::Callable)],
        returns: Type::Mixed,
        body: span,
        fallback: |call, result| {
            call.parse_string_and_callable().into_iter().for_each(|(_, work)| result.set_by_calling(work, || ()))
        },
    },
];

fn say_no(_: Call, result: Return) {
    result.set_bool(false);
}

fn start(call: Call, result: Return) {
    let Some((options, start)) = call.parse_optional_array().and_then(|options| checked(call, options)) else { return };
    let started = Settings::read(&options).and_then(|settings| request::start(settings, start));
    let started = started.map_err(|fault| log::line(format!("{fault}. Prof\\start() does nothing")));
    result.set_bool(started.is_ok_and(|session| session.is_some()));
    log::flush();
}

type Options = Vec<(Setting, Vec<u8>)>;

/// Throws an error if it gives `None`. A bad setting of the server's is no reason to.
fn checked(call: Call, options: Vec<(Vec<u8>, Value)>) -> Option<(Options, Start)> {
    let argument = |fault: String| format!("Prof\\start(): Argument #1 ($options) {fault}");
    let refuse = |fault: String| call.throw_value_error(&argument(fault));
    let (mut texts, mut start) = (Options::new(), Start::Script);
    for (name, value) in options {
        let name = String::from_utf8_lossy(&name);
        if name == "follow" {
            match value {
                Value::Bool(true) => start = Start::Fiber,
                Value::Bool(false) | Value::Null => {}
                _ => {
                    call.throw_type_error(&argument("must have true or false for \"follow\"".into()));
                    return None;
                }
            }
            continue;
        }
        let Some(setting) = settings::OF_A_PROFILE.into_iter().find(|setting| setting.name == name) else {
            let names = settings::OF_A_PROFILE.map(|setting| setting.name).join(", ");
            refuse(format!("has the unknown key \"{name}\": use {names}, follow"));
            return None;
        };
        let text = match value {
            Value::Null => continue,
            Value::Int(number) => number.to_string().into_bytes(),
            Value::Float(number) => number.to_string().into_bytes(),
            Value::String(text) => text.to_vec(),
            _ => {
                call.throw_type_error(&argument(format!("must have a string or a number for \"{name}\"")));
                return None;
            }
        };
        texts.push((setting, text));
    }
    let settings = Settings::from_options(&texts).map_err(|fault| refuse(format!("is not valid: {fault}"))).ok()?;
    if let Some(why) = modes::of(settings.mode)?.refusal(start) {
        refuse(format!("cannot have the mode {}, as {why}", settings.mode.name()));
        return None;
    }
    Some((texts, start))
}

fn stop(call: Call, result: Return) {
    if let Some(path) = call.parse_nothing().and_then(|()| stop_for_path()) {
        result.set_string(path.as_os_str().as_bytes());
    }
    log::flush();
}

fn stop_for_path() -> Option<PathBuf> {
    request::catch_up();
    let session = request::follower().or_else(request::own_session)?;
    path_after(request::stop_scripts, &session.destination, &session.id)
}

fn snapshot(call: Call, result: Return) {
    let path = call.parse_nothing().and_then(|()| {
        request::catch_up();
        let taken = request::snapshot(None).and_then(|alone| alone.fault.map_or(Ok(alone), |fault| Err(fault.into())));
        let alone = taken.map_err(|fault| log::line(format!("{fault}. Prof\\snapshot() does nothing"))).ok()?;
        let (destination, id) = (Arc::clone(&alone.destination), alone.id.clone());
        path_after(|| alone.send(), &destination, &id)
    });
    if let Some(path) = path {
        result.set_string(path.as_os_str().as_bytes());
    }
    log::flush();
}

/// The file of a profile that `send` gives to the collector, or `None` if there will be none. It waits for the collector
/// only where the last new profile did not show that the directory takes one.
fn path_after(send: impl FnOnce() -> bool, destination: &Destination, id: &str) -> Option<PathBuf> {
    const PATIENCE: Duration = Duration::from_millis(250);
    let (collector, dir) = (&Services::running()?.collector, destination.dir());
    let is_trusted = collector.trusts(&dir);
    if is_trusted {
        destination.promise();
    }
    send().then_some(())?;
    if !is_trusted && destination.path.get().is_none() && !collector.wait(PATIENCE) {
        destination.promise();
        collector.trust(&dir);
    }
    destination.path.get().cloned().unwrap_or_else(|| Some(dir::path_of(&dir, id)))
}

fn is_running(call: Call, result: Return) {
    // As it changes nothing, this function also serves as our shutdown function.
    request::snapshots::after_the_script();
    if call.parse_nothing().is_some() {
        result.set_bool(request::with_session(|_| Some(())).is_some());
    }
}

fn label(call: Call, _: Return) {
    let Some((key, value)) = call.parse_two_strings() else { return };
    if key.is_empty() {
        call.throw_value_error("Prof\\label(): Argument #1 ($key) must not be empty");
    } else if let Err(limit) = request::label(cut(key), cut(value)) {
        log::line(format!("a profile keeps {limit} labels, and Prof\\label() was given more keys"));
    }
}

fn span(call: Call, result: Return) {
    let Some((name, work)) = call.parse_string_and_callable() else { return };
    if name.is_empty() {
        return call.throw_value_error("Prof\\span(): Argument #1 ($name) must not be empty");
    }
    let marker = markers::open(&[(Kind::Span, cut(name))]);
    result.set_by_calling(work, move || marker.into_iter().for_each(|id| markers::close(id, Closing::default())));
}

fn cut(text: &[u8]) -> &[u8] {
    &text[..text.len().min(MAX_TEXT)]
}
