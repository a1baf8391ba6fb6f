//! Reads the text of a rule from PHP's values, and masks it.

use std::hash::Hasher;

use prof_vm::Memory;
use prof_vm::data::{Data, Text};
use rustc_hash::FxHasher;

use super::rules::{Condition, Expression, Filter, Part, Path, Root};
use crate::redact::{self, Numbers};

/// Where the paths of a rule begin.
pub trait Scope<M: Memory> {
    fn root(&self, root: &Root) -> Option<Data<M>>;

    /// A member of `this`, which may be private to an ancestor.
    fn own_member(&self, name: &[u8]) -> Option<Data<M>> {
        self.root(&Root::This)?.member(name)
    }

    fn value(&self, path: &Path) -> Option<Data<M>> {
        let (first, members) = match (&path.root, &path.members[..]) {
            (Root::This, [first, members @ ..]) => (self.own_member(first.as_bytes())?, members),
            (root, members) => (self.root(root)?, members),
        };
        members.iter().try_fold(first, |value, name| value.member(name.as_bytes()))
    }

    fn holds(&self, Condition { path, equals }: &Condition) -> bool {
        match (self.value(path), equals) {
            (Some(value), None) => value.is_true(),
            (Some(Data::Text(text)), Some(wanted)) => text.is(wanted.as_bytes()),
            (Some(Data::Int(int)), Some(wanted)) => wanted.parse() == Ok(int),
            (Some(Data::Bool(bool)), Some(wanted)) => wanted.eq_ignore_ascii_case(if bool { "true" } else { "false" }),
            _ => false,
        }
    }
}

/// A part of a text, before it is copied and masked.
enum Piece<'a, M> {
    Literal(&'a str),
    Int(i64),
    Text(Text<M>, Filter),
}

impl Part {
    fn read<M: Memory>(&self, scope: &impl Scope<M>) -> Option<Piece<'_, M>> {
        Some(match self {
            Self::Literal(text) => Piece::Literal(text),
            Self::Value(path, Filter::Int) => Piece::Int(scope.value(path)?.int()?),
            Self::Value(path, Filter::Class) => {
                Piece::Text(scope.value(path)?.object()?.class()?.name()?, Filter::Class)
            }
            Self::Value(path, filter) => Piece::Text(scope.value(path)?.text()?, *filter),
        })
    }
}

impl Expression {
    /// Adds to a hash what tells this text from others within one request, if it can be read. It is much quicker than
    /// reading it.
    pub fn hash<M: Memory>(&self, scope: &impl Scope<M>, hash: &mut FxHasher) -> Option<()> {
        self.conditions.iter().all(|condition| scope.holds(condition)).then_some(())?;
        for part in &self.parts {
            match part.read(scope)? {
                Piece::Literal(_) => {}
                Piece::Int(int) => hash.write_i64(int),
                Piece::Text(text, _) => match text.interned() {
                    Some(address) => hash.write_usize(address),
                    None => hash.write(&text.to_vec()?),
                },
            }
        }
        Some(())
    }

    /// `prepare` gets each string first, with whether it lasts, and says whether it must still be masked.
    pub fn read<M: Memory>(
        &self,
        scope: &impl Scope<M>,
        prepare: impl Fn(&mut Vec<u8>, bool) -> bool,
    ) -> Option<Vec<u8>> {
        self.conditions.iter().all(|condition| scope.holds(condition)).then_some(())?;
        let mut whole = Vec::new();
        for part in &self.parts {
            match part.read(scope)? {
                Piece::Literal(text) => whole.extend(text.as_bytes()),
                Piece::Int(int) => redact::push_number(&mut whole, int),
                Piece::Text(text, filter) => {
                    let mut bytes = text.to_vec().filter(|bytes| !bytes.is_empty())?;
                    let lasts = text.interned().is_some();
                    let numbers = if lasts { Numbers::Keep } else { Numbers::Fold };
                    if prepare(&mut bytes, lasts) {
                        push(&mut whole, &bytes, filter, numbers)?
                    } else {
                        whole.extend(bytes)
                    }
                }
            }
        }
        Some(whole)
    }
}

fn push(whole: &mut Vec<u8>, text: &[u8], filter: Filter, numbers: Numbers) -> Option<()> {
    let mut segments = text.split(|&byte| byte == b'/');
    match filter {
        // The name of an anonymous class goes on after a NUL, with a counter.
        Filter::Class | Filter::Int => whole.extend(text.split(|&byte| byte == 0).next()?),
        Filter::Name => whole.extend(is_name(text).then_some(text)?),
        Filter::Text => redact::push_name_shape(whole, text, numbers),
        Filter::File => redact::push_name_shape(whole, segments.next_back()?, Numbers::Keep),
        Filter::First => redact::push_name_shape(whole, segments.next()?, numbers),
        Filter::Route => redact::push_route_shape(whole, text),
    }
    Some(())
}

/// Whether it can be the name of a function or a class.
pub fn is_name(text: &[u8]) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'\\' | 0x80..);
    text.first().is_some_and(|first| !first.is_ascii_digit()) && text.len() <= 255 && text.iter().all(is_part)
}
