//! Lists of function names for the rules, and users' text inside a sentence.

use prof_profile::{FunctionId, Kind, NodeId};

use crate::pattern::Wildcard;
use crate::text;
use crate::view::View;

/// Which functions of a view are on a list.
pub struct FunctionSet<'a> {
    view: &'a View,
    is_member: Vec<bool>,
}

impl<'a> FunctionSet<'a> {
    /// `names` are separated by white space, and `*` stands for any text. A span or a program may have any name, so only
    /// functions and methods match.
    pub fn named(view: &'a View, names: &str) -> Self {
        let (wild, exact): (Vec<&str>, Vec<&str>) = names.split_whitespace().partition(|name| name.contains('*'));
        // The longest fixed part rules most names out far sooner than the whole pattern would.
        let longest_part = |name: &'_ str| name.split('*').max_by_key(|part| part.len()).unwrap_or_default().to_owned();
        let wild = Vec::from_iter(wild.into_iter().map(|name| (longest_part(name), Wildcard::new(name))));
        Self::matching(view, |function| {
            if !matches!(view.stacks[function].kind, Kind::User | Kind::Builtin | Kind::Engine) {
                return false;
            }
            let name = std::str::from_utf8(&view.stacks[function].name).unwrap_or_default();
            exact.contains(&name) || wild.iter().any(|(part, whole)| name.contains(part) && whole.matches(name))
        })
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
