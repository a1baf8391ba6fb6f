//! How the steps and types of a snapshot are written.

use prof_heap::Name;
use prof_profile::{Function, Kind, SourceFile, Stacks, heap};
use prof_recorder::{class_name, function_name, redact};
use prof_zend::graph::{Label, Labels, Place, Row};
use rustc_hash::FxHashMap;

pub struct Names<'a> {
    labels: &'a Labels,
    known: FxHashMap<Name, Function>,
}

impl<'a> Names<'a> {
    pub fn new(labels: &'a Labels) -> Self {
        Self { labels, known: FxHashMap::default() }
    }

    pub fn function(&mut self, name: Name, stacks: &mut Stacks) -> Function {
        let labels = self.labels;
        let describe = || {
            let (kind, name, place) = labels.get(&name).map_or_else(|| step(reserved(name)), describe);
            let Some((path, line)) = place else { return Function::named(kind, name) };
            let file = stacks.file(SourceFile { path: redact::script_path(path), stamp: None });
            Function { kind, name, file: Some(file), line }
        };
        self.known.entry(name).or_insert_with(describe).clone()
    }
}

fn step(name: impl Into<Vec<u8>>) -> (Kind, Vec<u8>, Place) {
    (Kind::Holder, name.into(), None)
}

fn reserved(name: Name) -> &'static str {
    match name {
        Name::ELEMENT => heap::ELEMENT,
        Name::CYCLES => heap::CYCLES,
        Name::UNEXPLAINED => heap::UNEXPLAINED,
        Name::UNSEEN => heap::UNSEEN,
        _ => heap::MORE,
    }
}

fn describe(label: &Label) -> (Kind, Vec<u8>, Place) {
    match label.clone() {
        Label::Row(Row::Code) => step(heap::CODE),
        Label::Row(Row::CallStack) => step(heap::CALL_STACK),
        Label::Row(Row::Engine) => step(heap::ENGINE),
        Label::Row(Row::Backtrace) => step(heap::BACKTRACE),
        Label::Row(Row::Output) => step(heap::OUTPUT),
        Label::Step(name) => step(name),
        Label::Member { class, member, place } => (Kind::Holder, [class_name(class), member].concat(), place),
        Label::Function { name: None, place, .. } => {
            let path = place.clone().map(|(path, _)| redact::script_path(path)).unwrap_or_default();
            (Kind::Holder, path, place)
        }
        Label::Function { name: Some(name), class, place } => {
            let file = place.clone().map(|(path, line)| (redact::script_path(path), line));
            let mut name = function_name(name, class, file.as_ref().map(|(path, line)| (&path[..], *line)));
            if !name.ends_with(b"}") {
                name.extend(b"()");
            }
            (Kind::Holder, name, place)
        }
        Label::Type(name) => (Kind::Type, name.into(), None),
        Label::Class(name, place) => (Kind::Type, class_name(name), place),
    }
}
