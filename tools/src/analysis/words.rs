//! Lists of function names for the rules, and users' text inside a sentence.

use prof_profile::{Function, FunctionId, Kind, NodeId};
use rustc_hash::FxHashSet;

use crate::pattern::Wildcard;
use crate::text;
use crate::view::View;

/// Names that are separated by white space, and in which `*` stands for any text.
pub struct NameList<'a> {
    exact: FxHashSet<&'a [u8]>,
    /// Each comes with its fixed parts, which rule most names out far sooner than the whole pattern would.
    wild: Vec<(Vec<&'a str>, Wildcard)>,
}

impl<'a> NameList<'a> {
    pub fn new(names: &'a str) -> Self {
        let (wild, exact): (Vec<&str>, Vec<&str>) = names.split_whitespace().partition(|name| name.contains('*'));
        let wild = wild.into_iter().map(|name| (name.split('*').collect(), Wildcard::new(name))).collect();
        Self { exact: exact.into_iter().map(str::as_bytes).collect(), wild }
    }

    /// A span or a program may have any name, so only functions and methods match.
    pub fn has(&self, view: &View, function: FunctionId) -> bool {
        let Function { kind: Kind::User | Kind::Builtin | Kind::Engine, name, .. } = &view.stacks[function] else {
            return false;
        };
        let name = std::str::from_utf8(name).unwrap_or_default();
        let may_match = |parts: &[&str]| {
            let [start, inner @ .., end] = parts else { return true };
            name.starts_with(start) && name.ends_with(end) && inner.iter().all(|part| name.contains(part))
        };
        self.exact.contains(name.as_bytes())
            || self.wild.iter().any(|(parts, whole)| may_match(parts) && whole.matches(name))
    }
}

/// Which functions of a view are on a list.
pub struct FunctionSet<'a> {
    view: &'a View,
    is_member: Vec<bool>,
}

impl<'a> FunctionSet<'a> {
    /// `names` is as for a [`NameList`].
    pub fn named(view: &'a View, names: &str) -> Self {
        let list = NameList::new(names);
        Self::matching(view, |function| list.has(view, function))
    }

    pub fn matching(view: &'a View, is_member: impl Fn(FunctionId) -> bool) -> Self {
        Self { view, is_member: view.function_ids().map(is_member).collect() }
    }

    pub fn contains(&self, function: FunctionId) -> bool {
        self.is_member[function.index()]
    }

    /// Whether the innermost frame of this stack is on the list.
    pub fn is_at(&self, node: NodeId) -> bool {
        self.contains(self.view.function_at(node))
    }

    /// For each node, the outermost frame of its stack that is on the list.
    pub fn outermost(&self) -> Vec<Option<NodeId>> {
        let mut found: Vec<Option<NodeId>> = vec![None; self.view.stacks.nodes().len()];
        if self.is_member.contains(&true) {
            for node in self.view.node_ids() {
                let above = self.view.stacks[node].parent.and_then(|parent| found[parent.index()]);
                found[node.index()] = above.or(self.is_at(node).then_some(node));
            }
        }
        found
    }
}

/// A Markdown code span, in which nothing of the text can act as markup. The text must be one line.
pub fn code(text: &str) -> String {
    const LONGEST: usize = 240;
    let text = text::shorten(text, LONGEST);
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, padding) = ("`".repeat(longest_run + 1), if longest_run > 0 || text.is_empty() { " " } else { "" });
    format!("{fence}{padding}{text}{padding}{fence}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn backticks_cannot_end_a_code_span() {
        assert_eq!(super::code("md5"), "`md5`");
        assert_eq!(super::code("SELECT `a` FROM ``b"), "``` SELECT `a` FROM ``b ```");
    }
}
