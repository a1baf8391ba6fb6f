//! Who is charged for each cost: the application, a plugin or theme, or a package.
//!
//! Each is charged for what it makes others do. Built-in functions, statements and the engine's work count for their
//! caller. A framework's work counts for whoever asked for it, and for the framework only if nobody did. A library
//! keeps its own cost and that of the libraries which it calls, unless a plugin or theme called it.

use prof_profile::{FunctionId, NodeId};
use rustc_hash::FxHashMap;

use super::Blame;
use crate::view::{Category, Cost, Role, View};

pub struct Owner {
    pub name: String,
    /// `application`, `extension` (a plugin or theme), `library`, `builtin`, `engine` or `external`.
    pub kind: &'static str,
}

pub struct Owners {
    pub all: Vec<Owner>,
    /// These are positions in `all`.
    of_function: Vec<u32>,
    payers: Vec<u32>,
}

const FIXED: [(&str, &str); 5] = [
    ("application", "application"),
    ("engine", "engine"),
    ("built-in", "builtin"),
    ("queries and HTTP", "external"),
    ("[truncated]", "engine"),
];
const APPLICATION: u32 = 0;
const ENGINE: u32 = 1;
const BUILTIN: u32 = 2;
const EXTERNAL: u32 = 3;
const UNKNOWN: u32 = 4;

impl Owners {
    pub(super) fn new(view: &View, blame: &Blame) -> Self {
        let mut all = Vec::from(FIXED.map(|(name, kind)| Owner { name: name.into(), kind }));
        let mut known: FxHashMap<String, u32> = FxHashMap::default();
        let of_function = Vec::from_iter(view.function_ids().map(|id| match (view.category(id), view.package(id)) {
            (Category::Builtin, _) => BUILTIN,
            (Category::Engine, _) => ENGINE,
            (Category::External, _) => EXTERNAL,
            (_, None) => APPLICATION,
            (category, Some(name)) => *known.entry(name).or_insert_with_key(|name| {
                let kind = if category == Category::Vendor { "library" } else { "extension" };
                all.push(Owner { name: name.clone(), kind });
                all.len() as u32 - 1
            }),
        }));

        // For each node its payer, and the role of the code that made that the payer.
        let mut payers: Vec<(u32, Option<Role>)> = Vec::with_capacity(view.stacks.nodes().len());
        for node in view.node_ids() {
            let caller = match view.stacks[node].parent {
                Some(parent) if view.is_gap(parent) => (UNKNOWN, None),
                Some(parent) if !blame.is_handed_over(node) => payers[parent.index()],
                _ => (ENGINE, None),
            };
            let function = view.function_at(node);
            let role = (view.is_code(function) && !view.is_being_compiled(node)).then(|| view.role(function));
            let is_callers = match (role, caller.1) {
                (None, _) => true,
                (Some(Role::Framework), Some(asker)) => asker != Role::Framework,
                (Some(Role::Library), Some(asker)) => matches!(asker, Role::Library | Role::Extension),
                _ => false,
            };
            payers.push(if is_callers { caller } else { (of_function[function.index()], role) });
        }
        Self { all, of_function, payers: payers.into_iter().map(|(payer, _)| payer).collect() }
    }

    /// The position in `all` of the one whose code this is.
    pub fn of_function(&self, function: FunctionId) -> u32 {
        self.of_function[function.index()]
    }

    /// The position in `all` of the one who is charged for this stack's own cost.
    pub fn payer(&self, node: NodeId) -> u32 {
        self.payers[node.index()]
    }

    /// By position in `all`: what each is charged for, and what ran while it was the payer of a frame on the stack.
    pub fn costs(&self, view: &View, values: &[u64]) -> Vec<Cost> {
        view.costs_by(values, self.all.len(), |node| Some(self.payer(node) as usize))
    }
}
