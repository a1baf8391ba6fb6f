//! What functions are called. The names of cached code are worked out once for the life of the process.

use std::sync::{Arc, Mutex, PoisonError};

use prof_profile::Kind;
use prof_vm::{CodeId, Description, Function, Memory};
use rustc_hash::FxHashMap;

use crate::confirm::Confirmed;
use crate::context::plan::Plan;
use crate::context::rules::Rules;
use crate::context::templates::Template;
use crate::redact;

/// A table that has this many is emptied. Only code that opcache has dropped or replaced makes it so large.
const MAX_SYMBOLS: usize = 1 << 16;

/// What was read does not look like a function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unreadable;

/// What a function has been turned into, or `Ok(None)` if it is left out of stacks.
pub type Named<T> = Result<Option<T>, Unreadable>;

#[derive(Clone)]
pub struct Symbol {
    pub kind: Kind,
    pub name: Vec<u8>,
    /// `None` for a built-in function.
    pub path: Option<Vec<u8>>,
    pub line: u32,
    /// When it was compiled, in nanoseconds since 1970, if that is known.
    pub compiled_ns: Option<u64>,
    /// For a function that is named by its place: what tells it from others on the same line.
    pub fingerprint: Option<u64>,
    /// The context rules that are about it.
    pub plan: Option<Arc<Plan>>,
    /// The template that its class was compiled from, where the class says so.
    pub template: Option<Arc<Template>>,
}

/// The symbols of the code that lasts beyond a request. A [`CodeId`] names one compilation, so an entry cannot go stale:
/// after a file has changed or opcache has restarted, it is just never asked for again.
#[derive(Default)]
pub struct SymbolTable {
    pub rules: Rules,
    pub confirmed: Confirmed,
    symbols: Mutex<FxHashMap<CodeId, Option<Arc<Symbol>>>>,
}

impl SymbolTable {
    pub fn new(rules: Rules) -> Self {
        Self { rules, ..Self::default() }
    }

    pub fn of<M: Memory>(&self, function: Function<M>) -> Named<Arc<Symbol>> {
        let Some(id) = function.code_id() else { return describe(function, &self.rules) };
        let mut symbols = self.symbols.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = symbols.get(&id) {
            return Ok(known.clone());
        }
        let symbol = describe(function, &self.rules)?;
        // The memory of a closure or a script that has been freed may have been half overwritten.
        if M::IS_LIVE || function.lasting_identity().is_some() {
            if symbols.len() >= MAX_SYMBOLS {
                symbols.clear();
            }
            symbols.insert(id, symbol.clone());
        }
        Ok(symbol)
    }
}

fn describe<M: Memory>(function: Function<M>, rules: &Rules) -> Named<Arc<Symbol>> {
    let description = function.describe().ok_or(Unreadable)?;
    let plan = rules.plan(function, &description).map(Arc::new);
    let template = Template::of_twig(function, &description).map(Arc::new);
    let Description { name, class, file, line } = description;
    let path = file.map(redact::script_path);
    let (name, kind, is_by_place) = match (name, &path) {
        (None, None) => return Ok(None),
        (None, Some(path)) => (path.clone(), Kind::Script, false),
        // A span stands in its place.
        (Some(name), None) if name == b"Prof\\span" => return Ok(None),
        (Some(name), _) => {
            let kind = if path.is_some() { Kind::User } else { Kind::Builtin };
            let is_anonymous = class.as_ref().is_some_and(|class| class.contains(&0));
            let is_by_place = is_anonymous || (path.is_some() && is_closure(&name));
            (function_name(name, class, path.as_deref().map(|path| (path, line))), kind, is_by_place)
        }
    };
    let (line, fingerprint) =
        (if kind == Kind::Script { 1 } else { line }, is_by_place.then(|| function.fingerprint()));
    let (compiled_ns, fingerprint) = (function.compiled_ns(), fingerprint.flatten());
    Ok(Some(Arc::new(Symbol { kind, name, path, line, compiled_ns, fingerprint, plan, template })))
}

/// How a function is written, from the engine's names for it and its class, and from its file and line.
pub fn function_name(name: Vec<u8>, class: Option<Vec<u8>>, declared: Option<(&[u8], u32)>) -> Vec<u8> {
    match declared.filter(|_| is_closure(&name)) {
        Some((path, line)) => [b"{closure:", &*place(path, line.to_string().as_bytes()), b"}"].concat(),
        None => class.map(|class| [&*class_name(class), b"::", &name].concat()).unwrap_or(name),
    }
}

/// `{closure}` after a namespace, or from PHP 8.4 `{closure:...}`.
fn is_closure(name: &[u8]) -> bool {
    name.ends_with(b"}")
}

fn place(path: &[u8], line: &[u8]) -> Vec<u8> {
    [path.rsplit(|&byte| byte == b'/').next().unwrap_or_default(), b":", line].concat()
}

/// PHP names an anonymous class `Parent@anonymous`, a NUL, `path:line`, `$` and a counter that varies between runs.
pub fn class_name(name: Vec<u8>) -> Vec<u8> {
    let Some(nul) = name.iter().position(|&byte| byte == 0) else { return name };
    let origin = &name[nul + 1..];
    let origin = &origin[..origin.iter().rposition(|&byte| byte == b'$').unwrap_or(origin.len())];
    let mut parts = origin.rsplitn(2, |&byte| byte == b':');
    let (line, path) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    [b"class@anonymous:", &*place(&redact::script_path(path.to_vec()), line)].concat()
}
