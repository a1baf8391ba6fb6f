//! Reads a request's route from where its framework keeps it.

use percent_encoding::percent_decode;
use prof_vm::Memory;
use prof_vm::data::{Data, Roots, Table};

use super::rules::{EndpointRule, Root, Rules, Subject};
use super::text::Scope;

/// An application that sets more headers than this is looked at again only when its request ends.
const MAX_LOOKS: u32 = 32;

/// How far one profile's search has come.
#[derive(Default)]
pub struct Search {
    /// The position of the rule that was read.
    found: Option<usize>,
    looks: u32,
}

impl Search {
    /// The route, if a better rule than before can be read now. The last look also reads the same rule again.
    pub fn look<M: Memory>(&mut self, rules: &Rules, roots: &impl Roots<M>, is_last: bool) -> Option<Vec<u8>> {
        self.looks += 1;
        (is_last || self.looks <= MAX_LOOKS).then_some(())?;
        let better = rules.endpoints.iter().take(self.found.map_or(usize::MAX, |found| found + usize::from(is_last)));
        let (position, route) = better.enumerate().find_map(|(position, rule)| Some((position, rule.find(roots)?)))?;
        self.found = Some(position);
        Some(route)
    }
}

/// The value that is `this`, among the request's global variables.
struct Globals<'a, M, R>(Option<Data<M>>, &'a R);

impl<M: Memory, R: Roots<M>> Scope<M> for Globals<'_, M, R> {
    fn root(&self, root: &Root) -> Option<Data<M>> {
        match root {
            Root::This => self.0,
            Root::Variable(name) => self.1.global(name.as_bytes()),
            Root::Argument(_) => None,
        }
    }
}

impl EndpointRule {
    fn find<M: Memory>(&self, roots: &impl Roots<M>) -> Option<Vec<u8>> {
        let read = |this| self.read(&Globals(Some(this), roots));
        match &self.subject {
            Subject::Global(name) => read(roots.global(name.as_bytes())?),
            Subject::Static { class, property } => read(roots.static_property(class.as_bytes(), property.as_bytes())?),
            Subject::Instances(class) => {
                let mut objects = roots.instances(class.as_bytes())?;
                // Going through the objects is the costly part.
                let mut global_conditions = self.text.conditions.iter().filter(|it| it.path.root != Root::This);
                global_conditions.all(|condition| Globals(None, roots).holds(condition)).then_some(())?;
                objects.find_map(|object| read(Data::Object(object)))
            }
        }
    }

    fn read<M: Memory>(&self, scope: &impl Scope<M>) -> Option<Vec<u8>> {
        let parameters = match &self.parameters {
            Some(path) => Some(scope.value(path)?.array()?),
            None => None,
        };
        self.text.read(scope, |text, _| {
            if let Some(parameters) = parameters {
                let pattern = with_names(&Vec::from_iter(percent_decode(text)), &strings(parameters));
                *text = prof_profile::endpoint::fold_ids(&pattern).into_bytes();
            }
            true
        })
    }
}

fn strings(table: Table<impl Memory>) -> Vec<(Vec<u8>, Vec<u8>)> {
    table.entries().filter_map(|(name, value)| Some((name.text()?.to_vec()?, value.text()?.to_vec()?))).collect()
}

/// Makes `/orders/{id}` of `/orders/17` and its parameters. Defaults come first among those, and need not be in the
/// path, so the last parameter chooses first.
fn with_names(path: &[u8], parameters: &[(Vec<u8>, Vec<u8>)]) -> Vec<u8> {
    let mut taken: Vec<(std::ops::Range<usize>, &[u8])> = Vec::new();
    for (name, value) in parameters.iter().rev().filter(|(_, value)| !value.is_empty()) {
        let places = memchr::memmem::rfind_iter(path, value).map(|start| start..start + value.len());
        let free = places.filter(|it| taken.iter().all(|(other, _)| other.end <= it.start || it.end <= other.start));
        // A whole segment is likelier than a word in one. A part of a word is only chance.
        let is_taken = |at: usize| taken.iter().any(|(other, _)| other.start == at + 1);
        let fit = |at: usize| match path.get(at) {
            Some(byte) if byte.is_ascii_alphanumeric() => 4,
            Some(&byte) => u8::from(byte != b'/' && !is_taken(at)),
            None => 0,
        };
        let best = free.map(|it| (fit(it.start.wrapping_sub(1)) + fit(it.end), it)).min_by_key(|(fit, _)| *fit);
        taken.extend(best.filter(|(fit, _)| *fit < 4).map(|(_, place)| (place, &name[..])));
    }
    taken.sort_unstable_by_key(|(place, _)| std::cmp::Reverse(place.start));
    // Braces that the client sent must not pass for a parameter's name.
    let mut pattern = Vec::from_iter(path.iter().map(|&byte| if b"{}()".contains(&byte) { b'%' } else { byte }));
    for (place, name) in taken {
        pattern.splice(place, [b"{", name, b"}"].concat());
    }
    pattern
}

#[cfg(test)]
mod tests {
    #[test]
    fn parameters_give_a_path_its_pattern() {
        for (path, parameters, expected) in [
            ("/v1/orders/1", "page=1 id=1", "/v1/orders/{id}"),
            (
                "/posts/7/comments/7.json",
                "_locale=en post=7 id=7 _format=json",
                "/posts/{post}/comments/{id}.{_format}",
            ),
            ("/orders/orders", "id=orders", "/orders/{id}"),
            ("/files/a/b", "path=a/b", "/files/{path}"),
            ("/entries/page-17", "_locale=en page=17", "/entries/page-{page}"),
        ] {
            let pairs = parameters.split(' ').filter_map(|pair| pair.split_once('='));
            let parameters = Vec::from_iter(pairs.map(|(name, value)| (name.into(), value.into())));
            assert_eq!(super::with_names(path.as_bytes(), &parameters), expected.as_bytes(), "{path}");
        }
    }
}
