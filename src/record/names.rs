//! The names of frames.

use prof_profile::{Function, FunctionId, Kind, SourceFile, Stacks, Summary};
use prof_zend::{Description, Identity, Memory};
use rustc_hash::FxHashMap;

use super::make_room;
use crate::redact;

pub const STARTUP: &str = "[startup]";
pub const SHUTDOWN: &str = "[shutdown]";
pub const TRUNCATED: &str = "[truncated]";

/// Further closures or anonymous classes on one line share a name.
const MAX_ON_A_LINE: usize = 8;
/// Further spans, statements and hosts are `[truncated]`.
const MAX_LABELS: usize = 10_000;
/// So are further functions, and the code of further files.
const MAX_FUNCTIONS: usize = 200_000;
const MAX_FILES: usize = 50_000;

#[derive(Default)]
pub struct Names {
    known: FxHashMap<Identity, Option<FunctionId>>,
    /// The fingerprints of the functions that would have each name, in the order of their numbers.
    namesakes: FxHashMap<FunctionId, Vec<u64>>,
    labels: usize,
    is_full: bool,
}

impl Names {
    /// `None` if it cannot be read; `Some(None)` if it is left out of stacks.
    pub fn of<M: Memory>(
        &mut self,
        function: prof_zend::Function<M>,
        stacks: &mut Stacks,
    ) -> Option<Option<FunctionId>> {
        let Some(identity) = function.identity() else { return function.is_builtin()?.then_some(None) };
        if let Some(&known) = self.known.get(&identity) {
            return Some(known);
        }
        let id = self.intern(function.describe()?, || function.fingerprint(), stacks);
        // What only looks like a function must not be mistaken for a later one at its address.
        if M::IS_LIVE || !identity.is_lasting() {
            make_room(&mut self.known).insert(identity, id);
        }
        Some(id)
    }

    /// The function that has been seen running at this address, if it is one that stays there.
    pub fn lasting(&self, address: usize) -> Option<FunctionId> {
        Some(Identity::if_lasting(address)).filter(|it| it.is_lasting()).and_then(|it| *self.known.get(&it)?)
    }

    pub fn warn_if_full(&self, summary: &mut Summary) {
        if self.is_full {
            summary.warn(&format!(
                "There were over {MAX_FILES} files or {MAX_FUNCTIONS} functions. Later ones are {TRUNCATED}."
            ));
        }
    }

    pub fn engine(name: &str, stacks: &mut Stacks) -> FunctionId {
        stacks.function(Function::named(Kind::Engine, name))
    }

    /// A function for text of the program's own.
    pub fn label(&mut self, kind: Kind, name: Vec<u8>, stacks: &mut Stacks) -> FunctionId {
        let function = Function::named(kind, name);
        stacks.find_function(&function).unwrap_or_else(|| {
            self.labels += 1;
            if self.labels <= MAX_LABELS { stacks.function(function) } else { Self::engine(TRUNCATED, stacks) }
        })
    }

    fn overflow(&mut self, stacks: &mut Stacks) -> FunctionId {
        self.is_full = true;
        Self::engine(TRUNCATED, stacks)
    }

    fn intern(
        &mut self,
        Description { name, class, file, line }: Description,
        fingerprint: impl Fn() -> Option<u64>,
        stacks: &mut Stacks,
    ) -> Option<FunctionId> {
        let file = file.map(redact::script_path);
        let (name, kind, is_by_place) = match (name, &file) {
            (None, _) => (file.clone()?, Kind::Script, false),
            // A span stands in its place.
            (Some(name), None) if name == b"Prof\\span" => return None,
            (Some(name), Some(file)) if is_closure(&name) => {
                ([b"{closure:", &*place(file, line.to_string().as_bytes()), b"}"].concat(), Kind::User, true)
            }
            (Some(name), _) => {
                let kind = if file.is_some() { Kind::User } else { Kind::Builtin };
                let is_anonymous = class.as_ref().is_some_and(|class| class.contains(&0));
                (class.map(|class| [&*class_name(class), b"::", &name].concat()).unwrap_or(name), kind, is_anonymous)
            }
        };
        let file = file.map(|path| SourceFile { path, stamp: None });
        let is_new_file = file.as_ref().is_some_and(|file| stacks.find_file(file).is_none());
        if is_new_file && (stacks.files().len() >= MAX_FILES || stacks.functions().len() >= MAX_FUNCTIONS) {
            return Some(self.overflow(stacks));
        }
        let file = file.map(|file| stacks.file(file));
        let function = Function { kind, name, file, line: if kind == Kind::Script { 1 } else { line } };
        if stacks.functions().len() >= MAX_FUNCTIONS && stacks.find_function(&function).is_none() {
            return Some(self.overflow(stacks));
        }
        let first = stacks.function(function);
        let Some(fingerprint) = is_by_place.then(fingerprint).flatten() else { return Some(first) };

        let namesakes = self.namesakes.entry(first).or_default();
        if !namesakes.contains(&fingerprint) && namesakes.len() < MAX_ON_A_LINE {
            namesakes.push(fingerprint);
        }
        match namesakes.iter().position(|&known| known == fingerprint).unwrap_or(MAX_ON_A_LINE) {
            0 => Some(first),
            number => {
                let mut function = stacks[first].clone();
                let end = function.name.len() - usize::from(function.name.ends_with(b"}"));
                function.name.splice(end..end, format!("#{}", number + 1).into_bytes());
                Some(stacks.function(function))
            }
        }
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
fn class_name(name: Vec<u8>) -> Vec<u8> {
    let Some(nul) = name.iter().position(|&byte| byte == 0) else { return name };
    let origin = &name[nul + 1..];
    let origin = &origin[..origin.iter().rposition(|&byte| byte == b'$').unwrap_or(origin.len())];
    let mut parts = origin.rsplitn(2, |&byte| byte == b':');
    let (line, path) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    [b"class@anonymous:", &*place(&redact::script_path(path.to_vec()), line)].concat()
}
