//! The filters, which rewrite the tree of stacks once for every view and export.

use anyhow::Result;
use prof_profile::{Frame, Function, FunctionId, Kind, Node, NodeId, Stacks};

use super::{Category, View, names};
use crate::pattern::Pattern;

#[derive(clap::Args, Clone, Default)]
pub struct Filters {
    /// Only what runs inside this function. * stands for any text, and a pattern with a / also matches paths
    #[arg(long, value_name = "PATTERN", help_heading = "Filters")]
    pub focus: Vec<Pattern>,
    /// Leave out these frames; their own cost goes to their callers. May be repeated
    #[arg(long, value_name = "PATTERN", help_heading = "Filters")]
    pub hide: Vec<Pattern>,
    /// Count vendor code, and the built-in functions that it calls, as part of its caller
    #[arg(long, help_heading = "Filters")]
    pub fold_vendor: bool,
    /// Count built-in functions as part of their callers
    #[arg(long, help_heading = "Filters")]
    pub fold_builtins: bool,
    /// Show each function once in a stack
    #[arg(long, help_heading = "Filters")]
    pub fold_recursion: bool,
}

/// Takes the cost of a hidden frame that has no caller.
const HIDDEN: &str = "[hidden]";

/// What has become of one node.
#[derive(Clone, Copy, Default)]
struct Fate {
    in_focus: bool,
    /// The new node that its callees hang below.
    place: Option<NodeId>,
    is_kept: bool,
    folded_as_vendor: bool,
}

impl Filters {
    pub fn describe(&self) -> String {
        let switches =
            [("vendor", self.fold_vendor), ("builtins", self.fold_builtins), ("recursion", self.fold_recursion)];
        let options = (self.focus.iter().map(|pattern| format!("--focus {pattern}")))
            .chain(self.hide.iter().map(|pattern| format!("--hide {pattern}")))
            .chain(switches.iter().filter(|(_, is_on)| *is_on).map(|(what, _)| format!("--fold-{what}")));
        options.collect::<Vec<_>>().join(" ")
    }

    pub fn apply(&self, view: &mut View) -> Result<()> {
        view.filtered_by = self.describe();
        if view.filtered_by.is_empty() {
            return Ok(());
        }
        view.is_folded = self.fold_vendor || self.fold_builtins || !self.hide.is_empty();
        let mut is_focus = vec![self.focus.is_empty(); view.stacks.functions().len()];
        for pattern in &self.focus {
            pattern.find(view)?.into_iter().for_each(|function| is_focus[function.index()] = true);
        }
        let mut is_hidden = vec![false; is_focus.len()];
        for pattern in &self.hide {
            match pattern.find(view) {
                Ok(found) => found.into_iter().for_each(|function| is_hidden[function.index()] = true),
                Err(error) => warning!("--hide: {error}"),
            }
        }
        let categories: Vec<Category> = view.function_ids().map(|function| view.category(function)).collect();

        let mut stacks = without_nodes(&view.stacks);
        let mut fates: Vec<Fate> = Vec::with_capacity(view.stacks.nodes().len());
        for &Node { parent, frame } in view.stacks.nodes() {
            let caller = parent.map_or_else(Fate::default, |parent| fates[parent.index()]);
            let function = view.stacks[frame].function;
            let is_builtin = categories[function.index()] == Category::Builtin;
            let in_focus = caller.in_focus || is_focus[function.index()];
            // Folding needs a caller to fold into.
            let folded_as_vendor = self.fold_vendor
                && caller.place.is_some()
                && (categories[function.index()] == Category::Vendor || is_builtin && caller.folded_as_vendor);
            let is_folded = folded_as_vendor || self.fold_builtins && is_builtin && caller.place.is_some();
            let is_kept = in_focus && !is_folded && !is_hidden[function.index()];
            let place = match is_kept {
                true => Some(stacks.node(Node { parent: self.parent_for(function, caller.place, &stacks), frame })),
                false => caller.place,
            };
            fates.push(Fate { in_focus, place, is_kept, folded_as_vendor });
        }

        let has_cost = |node: usize| view.metrics().filter_map(|m| view.values(m)).any(|values| values[node] != 0);
        let moved: Vec<Option<NodeId>> = (fates.iter().enumerate())
            .map(|(node, fate)| fate.place.or_else(|| (fate.in_focus && has_cost(node)).then(|| hidden(&mut stacks))))
            .collect();
        view.move_to(stacks, &moved, |node| fates[node].is_kept);
        view.names = names::unique_names(&view.stacks);
        Ok(())
    }

    /// With recursion folded, a function that is on the stack already goes back to where it stands.
    fn parent_for(&self, function: FunctionId, caller: Option<NodeId>, stacks: &Stacks) -> Option<NodeId> {
        let Some(innermost) = caller.filter(|_| self.fold_recursion) else { return caller };
        let earlier = stacks.ancestry(innermost).find(|&node| stacks[stacks[node].frame].function == function);
        earlier.map_or(caller, |earlier| stacks[earlier].parent)
    }
}

fn hidden(stacks: &mut Stacks) -> NodeId {
    let function = stacks.function(Function::named(Kind::Engine, HIDDEN));
    let frame = stacks.frame(Frame::at(function, 0));
    stacks.node(Node { parent: None, frame })
}

/// The same tables with the same ids, but no stacks.
fn without_nodes(old: &Stacks) -> Stacks {
    let mut stacks = Stacks::default();
    old.files().iter().for_each(|file| _ = stacks.file(file.clone()));
    old.functions().iter().for_each(|function| _ = stacks.function(function.clone()));
    old.opcodes().iter().for_each(|name| _ = stacks.opcode(name.clone()));
    old.frames().iter().for_each(|&frame| _ = stacks.frame(frame));
    stacks
}
