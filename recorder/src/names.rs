//! The functions of one profile: which row each symbol and each marker's text has, and how many there may be.

use std::sync::Arc;

use prof_profile::{FileId, Function, FunctionId, Kind, SourceFile, Stacks, Summary};
use prof_vm::{Identity, Memory};
use rustc_hash::FxHashMap;

use crate::additions::{Addition, Context};
use crate::caches::make_room;
use crate::context::plan::Source;
use crate::symbols::{Named, Symbol, SymbolTable, Unreadable};

pub const STARTUP: &str = "[startup]";
pub const SHUTDOWN: &str = "[shutdown]";
pub const TRUNCATED: &str = "[truncated]";
pub const COMPILE: &str = "[compile]";
pub const GC: &str = "[gc]";
/// The root of a stack that has no caller: that of a suspended fiber, or of a coroutine.
pub const FIBER: &str = "[fiber]";
const ENGINE: [&str; 6] = [STARTUP, SHUTDOWN, TRUNCATED, COMPILE, GC, FIBER];

/// Further closures or anonymous classes on one line share a name.
const MAX_ON_A_LINE: usize = 8;
/// Further spans, statements and hosts are `[truncated]`.
const MAX_LABELS: usize = 10_000;
/// So are further functions, and the code of further files.
const MAX_FUNCTIONS: usize = 200_000;
const MAX_FILES: usize = 50_000;
/// Only this many functions may be left blank, which is too few to reach those limits.
const MAX_BLANK: usize = 20_000;

pub struct Names {
    pub(crate) symbols: Arc<SymbolTable>,
    pub(crate) context: Context,
    known: FxHashMap<Identity, Option<FunctionId>>,
    engine: [Option<FunctionId>; ENGINE.len()],
    /// The fingerprints of the functions that would have each name, in the order of their numbers.
    namesakes: FxHashMap<FunctionId, Vec<u64>>,
    /// When each file was first compiled, in nanoseconds since 1970.
    compiled_ns: FxHashMap<FileId, u64>,
    /// The rows that [`Self::of_for_later`] has left blank.
    blanks: Vec<(FunctionId, Arc<Symbol>)>,
    labels: usize,
    last_text: Option<FunctionId>,
    is_full: bool,
}

impl Names {
    pub fn new(symbols: Arc<SymbolTable>) -> Self {
        let (context, known, engine, namesakes, compiled_ns, blanks, labels, last_text, is_full) = Default::default();
        Self { symbols, context, known, engine, namesakes, compiled_ns, blanks, labels, last_text, is_full }
    }

    pub fn of<M: Memory>(&mut self, function: prof_vm::Function<M>, stacks: &mut Stacks) -> Named<FunctionId> {
        let Some(identity) = function.identity() else {
            return if function.is_builtin() == Some(true) { Ok(None) } else { Err(Unreadable) };
        };
        if let Some(&known) = self.known.get(&identity) {
            return Ok(known);
        }
        let id = self.symbols.of(function)?.map(|symbol| self.add(&symbol, stacks));
        // What only looks like a function must not be mistaken for a later one at its address.
        if M::IS_LIVE || !identity.is_lasting() {
            make_room(&mut self.known).insert(identity, id);
        }
        Ok(id)
    }

    /// The same for a function that is running, whose row may stay blank until [`Self::complete`]. That takes copying and
    /// comparing its texts off PHP's thread, which counts in a short trace of thousands of functions.
    pub fn of_for_later<M: Memory>(
        &mut self,
        function: prof_vm::Function<M>,
        stacks: &mut Stacks,
    ) -> Named<FunctionId> {
        let is_early = stacks.functions().len() < MAX_BLANK;
        let Some(identity) = function.lasting_identity().filter(|it| is_early && !self.known.contains_key(it)) else {
            return self.of(function, stacks);
        };
        let id = self.symbols.of(function)?.map(|symbol| {
            let is_plain = symbol.kind == Kind::User && symbol.fingerprint.is_none() && symbol.plan.is_none();
            if !is_plain || self.context.as_template(&symbol).is_some() {
                return self.add(&symbol, stacks);
            }
            let id = stacks.push_blank_function(symbol.kind);
            self.blanks.push((id, symbol));
            id
        });
        self.known.insert(identity, id);
        Ok(id)
    }

    /// Fills in the rows that are blank.
    pub fn complete(&mut self, stacks: &mut Stacks) {
        for (id, symbol) in std::mem::take(&mut self.blanks) {
            let file = symbol.path.clone().map(|path| stacks.file(SourceFile { path, ..SourceFile::default() }));
            let row = self.row(&symbol, file);
            stacks.complete_function(id, row);
        }
    }

    /// The function that has been seen running at this address, if it is one that stays there.
    pub fn lasting(&self, address: usize) -> Option<FunctionId> {
        Some(Identity::if_lasting(address)).filter(|it| it.is_lasting()).and_then(|it| *self.known.get(&it)?)
    }

    /// The function for one of the engine's own names, such as [`COMPILE`].
    pub fn engine(&mut self, name: &str, stacks: &mut Stacks) -> FunctionId {
        self.text(Kind::Engine, name.as_bytes(), stacks)
    }

    /// The function for a frame that is no function of PHP's.
    pub fn text(&mut self, kind: Kind, name: &[u8], stacks: &mut Stacks) -> FunctionId {
        if let Some(at) = ENGINE.iter().position(|it| kind == Kind::Engine && it.as_bytes() == name) {
            return *self.engine[at].get_or_insert_with(|| stacks.function(Function::named(kind, name)));
        }
        // A loop mostly asks for the same again.
        if let Some(last) = self.last_text.filter(|&last| stacks[last].kind == kind && stacks[last].name == name) {
            return last;
        }
        let function = Function::named(kind, name);
        self.last_text = stacks.find_function(&function);
        self.last_text.unwrap_or_else(|| {
            self.labels += 1;
            if self.labels <= MAX_LABELS { stacks.function(function) } else { self.engine(TRUNCATED, stacks) }
        })
    }

    /// What the rules add to a stack for a call of this function.
    #[inline]
    pub fn addition<M: Memory>(
        &mut self,
        function: FunctionId,
        call: Source<M>,
        stacks: &mut Stacks,
    ) -> Option<Addition> {
        self.context.read(function, call, &self.symbols.confirmed, stacks)
    }

    pub fn compiled_ns(&self, file: FileId) -> Option<u64> {
        self.compiled_ns.get(&file).copied()
    }

    pub fn warn_if_full(&self, summary: &mut Summary) {
        self.context.warn_if_full(summary);
        if self.is_full {
            let limits = format!("{MAX_FILES} files or {MAX_FUNCTIONS} functions");
            summary.warn(&format!("There were over {limits}. Later ones are {TRUNCATED}."));
        }
    }

    fn add(&mut self, symbol: &Symbol, stacks: &mut Stacks) -> FunctionId {
        let template = self.context.as_template(symbol);
        let symbol = template.as_ref().unwrap_or(symbol);
        let Some(first) = self.add_within_limits(symbol, stacks) else {
            self.is_full = true;
            return self.engine(TRUNCATED, stacks);
        };
        self.context.note_function(first, symbol);
        let Some(fingerprint) = symbol.fingerprint else { return first };
        let namesakes = self.namesakes.entry(first).or_default();
        if !namesakes.contains(&fingerprint) && namesakes.len() < MAX_ON_A_LINE {
            namesakes.push(fingerprint);
        }
        match namesakes.iter().position(|&known| known == fingerprint).unwrap_or(MAX_ON_A_LINE) {
            0 => first,
            number => {
                let mut function = stacks[first].clone();
                let end = function.name.len() - usize::from(function.name.ends_with(b"}"));
                function.name.splice(end..end, format!("#{}", number + 1).into_bytes());
                stacks.function(function)
            }
        }
    }

    fn add_within_limits(&mut self, symbol: &Symbol, stacks: &mut Stacks) -> Option<FunctionId> {
        if stacks.functions().len() >= MAX_BLANK {
            self.complete(stacks);
        }
        let has_room = stacks.functions().len() < MAX_FUNCTIONS;
        let file = match symbol.path.clone().map(|path| SourceFile { path, ..SourceFile::default() }) {
            Some(file) if has_room && stacks.files().len() < MAX_FILES => Some(stacks.file(file)),
            Some(file) => Some(stacks.find_file(&file)?),
            None => None,
        };
        let function = self.row(symbol, file);
        if has_room { Some(stacks.function(function)) } else { stacks.find_function(&function) }
    }

    fn row(&mut self, symbol: &Symbol, file: Option<FileId>) -> Function {
        if let Some((file, compiled_ns)) = file.zip(symbol.compiled_ns) {
            self.compiled_ns.entry(file).or_insert(compiled_ns);
        }
        Function { kind: symbol.kind, name: symbol.name.clone(), file, line: symbol.line }
    }
}
