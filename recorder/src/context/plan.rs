//! The rules of one function, ready to be applied to its frames.

use std::cell::Cell;
use std::hash::Hasher;
use std::sync::Arc;

use prof_vm::data::{Data, Variable};
use prof_vm::{Code, Description, Frame, Function, Memory, Opline};
use rustc_hash::FxHasher;

use super::rules::{FrameRule, Role, Root, Rules};
use super::templates::Template;
use super::text::Scope;
use crate::confirm::Confirmed;

pub struct Plan {
    /// The address of the oplines of the function that it is for.
    code: usize,
    rules: Vec<Arc<FrameRule>>,
    variables: Vec<(Root, Variable)>,
    function: Vec<u8>,
}

/// What a rule makes of a frame.
pub enum Effect {
    /// A frame below it, with a tag such as `hook` and a name.
    Tag(String, Vec<u8>),
    /// A frame below it, for a template.
    View(Template),
    /// Another name for the frame itself.
    Rename(Vec<u8>),
}

/// A rule that can be read from a frame.
pub struct Reading<'a, M> {
    rule: &'a FrameRule,
    scope: FrameScope<'a, M>,
    /// Within a request, readings with the same key have the same effect.
    pub key: u64,
}

/// What is left to read of a call.
#[derive(Clone, Copy)]
pub enum Source<M> {
    Frame(Frame<M>),
    /// The frame has gone. The caller's opline still shows the arguments that are literals.
    Call(Code<M>, Opline<M>),
}

#[derive(Clone, Copy)]
struct FrameScope<'a, M> {
    plan: &'a Plan,
    source: Source<M>,
}

impl<M: Memory> FrameScope<'_, M> {
    fn frame(&self) -> Option<Frame<M>> {
        if let Source::Frame(frame) = self.source { Some(frame) } else { None }
    }
}

impl<M: Memory> Scope<M> for FrameScope<'_, M> {
    fn root(&self, root: &Root) -> Option<Data<M>> {
        match (self.source, root) {
            (Source::Frame(frame), Root::This) => frame.this().map(Data::Object),
            (Source::Frame(frame), _) => frame.read(&self.plan.variables.iter().find(|(known, _)| known == root)?.1),
            (Source::Call(code, call), &Root::Argument(index)) => Some(code.literal_argument(call, index)?.0),
            (Source::Call(..), _) => None,
        }
    }

    fn own_member(&self, name: &[u8]) -> Option<Data<M>> {
        self.frame()?.this()?.property(self.frame()?.function()?.scope()?, name)
    }
}

impl Rules {
    /// `None` for most functions: no rule is about them.
    pub fn plan<M: Memory>(&self, function: Function<M>, description: &Description) -> Option<Plan> {
        let name = description.name.as_deref().filter(|_| description.file.is_some())?;
        let rules = self.frames.iter().filter(|rule| rule.is_for(description.class.as_deref(), name));
        let rules = Vec::from_iter(rules.filter(|rule| rule.role != Role::Static || function.is_static()).cloned());
        let variables = rules.iter().flat_map(|rule| rule.text.paths()).filter_map(|path| {
            let variable = match &path.root {
                Root::This => None,
                Root::Argument(index) => function.parameter(*index),
                Root::Variable(name) => function.variable(name.as_bytes()),
            };
            Some((path.root.clone(), variable?))
        });
        let variables = variables.collect();
        let code = function.code().filter(|_| !rules.is_empty())?.start;
        Some(Plan { code, rules, variables, function: name.to_vec() })
    }
}

impl Plan {
    pub fn has(&self, is_wanted: impl Fn(&Role) -> bool) -> bool {
        self.rules.iter().any(|rule| is_wanted(&rule.role))
    }

    fn scope<M: Memory>(&self, source: Source<M>) -> Option<FrameScope<'_, M>> {
        let scope = FrameScope { plan: self, source };
        let is_its_own =
            |frame: Frame<M>| frame.function().and_then(Function::code).is_some_and(|it| it.start == self.code);
        scope.frame().is_none_or(is_its_own).then_some(scope)
    }

    /// The first rule that changes a stack and can be read.
    pub fn read<M: Memory>(&self, source: Source<M>) -> Option<Reading<'_, M>> {
        let scope = self.scope(source)?;
        self.rules.iter().filter(|rule| !matches!(rule.role, Role::Compiled | Role::Worker)).find_map(|rule| {
            let mut hash = FxHasher::default();
            hash.write_usize(Arc::as_ptr(rule) as usize);
            if rule.role == Role::Static {
                hash.write_usize(scope.frame()?.called_class()?.address());
                hash.write_usize(self.code);
            }
            rule.text.hash(&scope, &mut hash)?;
            Some(Reading { rule, scope, key: hash.finish() })
        })
    }

    /// The template whose compiled code this frame is loading.
    pub fn loaded_template<M: Memory>(&self, frame: Frame<M>) -> Option<Template> {
        let mut rules = self.rules.iter().filter(|rule| rule.role == Role::Compiled);
        rules.find_map(|rule| rule.text.read(&self.scope(Source::Frame(frame))?, |_, _| false)).map(Template::at)
    }
}

impl<M: Memory> Reading<'_, M> {
    /// With whether its strings last as long as the request.
    fn text(&self) -> Option<(Vec<u8>, bool)> {
        let all_last = Cell::new(true);
        let text = self.rule.text.read(&self.scope, |_, lasts| {
            all_last.set(all_last.get() && lasts);
            self.rule.role != Role::View
        })?;
        Some((text, all_last.get()))
    }

    /// For a frame that holds still.
    pub fn effect(&self) -> Option<Effect> {
        self.effect_of(self.text()?.0)
    }

    /// Gives nothing at all if the call may have returned, and left another string in the place of its own.
    pub fn sure_effect(&self, confirmed: &Confirmed) -> Option<Option<Effect>> {
        let Some((text, lasts)) = self.text() else { return Some(None) };
        let plan = self.scope.plan;
        let frame = self.scope.frame().filter(|_| !M::IS_LIVE && !lasts);
        if frame.is_some_and(|it| !confirmed.has(&text, it, |it| Some(plan.read(Source::Frame(it))?.text()?.0))) {
            return None;
        }
        Some(self.effect_of(text))
    }

    fn effect_of(&self, text: Vec<u8>) -> Option<Effect> {
        Some(match &self.rule.role {
            Role::Tag(tag) => Effect::Tag(tag.clone(), text),
            Role::Static => {
                let class = self.scope.frame()?.called_class()?.name()?.to_vec().filter(|name| !name.contains(&0))?;
                let method = if text.is_empty() { &self.scope.plan.function } else { &text };
                Effect::Rename([&class[..], b"::", method].concat())
            }
            _ => Effect::View(Template::at(text)),
        })
    }
}
