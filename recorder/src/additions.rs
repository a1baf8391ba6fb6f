//! Applies the rules to the functions and frames of one profile.

use std::sync::Arc;

use prof_profile::{Function as Row, FunctionId, Kind, SourceFile, Stacks, Summary};
use prof_vm::{Code, Memory, Opline};
use rustc_hash::FxHashMap;

use crate::confirm::Confirmed;
use crate::context::plan::{Effect, Plan, Source};
use crate::context::templates::Template;
use crate::redact;
use crate::symbols::Symbol;

/// Past this many names of hooks, events and the like, further ones are `*`.
const MAX_NAMES: usize = 4096;

/// What a frame adds to its stack.
#[derive(Clone, Copy)]
pub enum Addition {
    Below(FunctionId),
    Instead(FunctionId),
}

#[derive(Default)]
pub struct Context {
    plans: FxHashMap<FunctionId, Arc<Plan>>,
    /// The functions of templates whose lines are not those of their compiled code.
    templates: FxHashMap<FunctionId, Arc<Template>>,
    /// By the path of the compiled file.
    compiled: FxHashMap<Vec<u8>, Arc<Template>>,
    /// By the key of a reading.
    additions: FxHashMap<u64, Option<Addition>>,
    names: usize,
}

impl Context {
    pub fn warn_if_full(&self, summary: &mut Summary) {
        if self.names > MAX_NAMES {
            summary
                .warn(&format!("There were over {MAX_NAMES} names of hooks, events and the like. Later ones are *."));
        }
    }

    /// Notes which template a file was compiled from, unless that is known.
    pub fn note_compiled(&mut self, path: Vec<u8>, find: impl FnOnce() -> Option<Template>) {
        if !self.compiled.contains_key(&path) && self.compiled.len() < MAX_NAMES {
            self.compiled.extend(find().map(|template| (path, Arc::new(template))));
        }
    }

    /// What stands in for a function that is part of a compiled template.
    pub fn as_template(&self, symbol: &Symbol) -> Option<Symbol> {
        let template = symbol.template.as_ref().or_else(|| self.compiled.get(symbol.path.as_ref()?))?;
        let function = symbol.name.rsplit(|&byte| byte == b':').next().filter(|_| symbol.kind != Kind::Script);
        let name = template.frame_name_of(function);
        let view = Symbol { kind: Kind::View, name, fingerprint: None, plan: None, template: None, ..symbol.clone() };
        // Blade keeps no map of lines. The commands find them by comparing the compiled file with the template.
        Some(match template.is_blade() {
            true => view,
            false => Symbol {
                path: template.path.clone().map(redact::script_path),
                line: template.line(symbol.line),
                template: Some(Arc::clone(template)),
                ..view
            },
        })
    }

    /// For each function that has got a row.
    pub fn note_function(&mut self, id: FunctionId, symbol: &Symbol) {
        self.plans.extend(symbol.plan.clone().map(|plan| (id, plan)));
        self.templates.extend(symbol.template.clone().map(|template| (id, template)));
    }

    /// The line to store for one that PHP gives.
    pub fn line(&self, function: FunctionId, line: u32) -> u32 {
        self.templates.get(&function).map_or(line, |template| template.line(line))
    }

    pub fn has_rules(&self, function: FunctionId) -> bool {
        self.plans.contains_key(&function)
    }

    /// `source` is a call of `function`.
    pub fn read<M: Memory>(
        &mut self,
        function: FunctionId,
        source: Source<M>,
        confirmed: &Confirmed,
        stacks: &mut Stacks,
    ) -> Option<Addition> {
        let reading = self.plans.get(&function)?.read(source)?;
        if let Some(&known) = self.additions.get(&reading.key) {
            return known;
        }
        let (key, effect) = (reading.key, reading.sure_effect(confirmed)?);
        let addition = effect.map(|effect| self.add(effect, function, stacks));
        if self.additions.len() >= 4 * MAX_NAMES {
            self.additions.clear();
        }
        *self.additions.entry(key).or_insert(addition)
    }

    /// The frame for the pattern of a `preg_*` function that an opline calls, if the pattern is a literal.
    pub fn pattern<M: Memory>(&mut self, code: Code<M>, opline: Opline<M>, stacks: &mut Stacks) -> Option<FunctionId> {
        let pattern = redact::pattern_shape(&code.literal_pattern(opline)?.to_vec()?);
        Some(self.tag("regex", &pattern, stacks))
    }

    fn add(&mut self, effect: Effect, function: FunctionId, stacks: &mut Stacks) -> Addition {
        match effect {
            Effect::Tag(tag, name) => Addition::Below(self.tag(&tag, &name, stacks)),
            Effect::Rename(name) => {
                let row = Row { name, ..stacks[function].clone() };
                Addition::Instead(self.bounded(row, stacks).unwrap_or(function))
            }
            Effect::View(template) => {
                let path = template.path.clone().filter(|_| self.names < MAX_NAMES);
                let file = path.map(|path| stacks.file(SourceFile { path, ..SourceFile::default() }));
                let row = Row { file, ..Row::named(Kind::View, template.frame_name()) };
                Addition::Below(self.bounded(row, stacks).unwrap_or_else(|| self.tag("view", b"*", stacks)))
            }
        }
    }

    fn tag(&mut self, tag: &str, name: &[u8], stacks: &mut Stacks) -> FunctionId {
        let row = |name| Row::named(Kind::Context, [b"[", tag.as_bytes(), b"] ", name].concat());
        self.bounded(row(name), stacks).unwrap_or_else(|| stacks.function(row(b"*")))
    }

    fn bounded(&mut self, row: Row, stacks: &mut Stacks) -> Option<FunctionId> {
        stacks.find_function(&row).or_else(|| {
            self.names += 1;
            (self.names <= MAX_NAMES).then(|| stacks.function(row))
        })
    }
}
