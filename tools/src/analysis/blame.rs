//! Which line caused a cost: the nearest one in its stack that the user can change.
//!
//! ```text
//! index.php:9          the user's, but it only starts the framework
//! Pipeline::carry      a library
//! Auth::handle:21      the user's, but it only passes the request on
//! cart.blade.php:14    the user's          <- blamed for all below
//! Model::__get         a library
//! PDO::query           built in
//! ```

use prof_profile::{FunctionId, Kind, NodeId};

use super::words::FunctionSet;
use crate::view::{Category, Role, View};

/// What a front controller or a middleware calls to hand the whole request over.
const HANDOVERS: &str = "*Kernel::handle *Kernel::terminate *Response::send *Application::handle* *Application::run *Application::doRun \
    *App::run *App::handle *Runner::run *Bootstrap::run *EntryPoint::run MediaWiki::run *Command::main \
    *RequestHandler::handle *Dispatcher::handle *Dispatcher.php:*::handle *\\Next::* *Middleware::handle *Middleware::process {closure:Pipeline.php:*";

/// What a theme or a skin calls to have the platform render the page, which it would have to in any theme.
const PAGE_PARTS: &str = "wp_head wp_footer get_header get_footer get_sidebar get_template_part the_content \
    comments_template tpl_content tpl_metaheaders Skin*::getTemplateData";

/// A line of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub function: FunctionId,
    /// 0 in a trace, which has no lines.
    pub line: u32,
}

impl Place {
    pub fn of(view: &View, node: NodeId) -> Self {
        let frame = view.stacks[view.stacks[node].frame];
        Self { function: frame.function, line: frame.line }
    }

    /// The line, or else that of the function's declaration. A file's top level has none.
    pub fn known_line(self, view: &View) -> Option<u32> {
        let function = &view.stacks[self.function];
        let declared = if function.kind == Kind::Script { 0 } else { function.line };
        [self.line, declared].into_iter().find(|&line| line != 0)
    }
}

pub struct Blame {
    /// For each node, the nearest frame of its stack that is the user's and does not just pass the request on.
    own: Vec<Option<NodeId>>,
    /// For each node, the innermost frame of its stack that is PHP code at work, or a gap.
    code: Vec<Option<NodeId>>,
    is_handed_over: Vec<bool>,
}

impl Blame {
    pub(super) fn new(view: &View) -> Self {
        let is_code = |id| view.is_code(id);
        let is_own = FunctionSet::matching(view, |id| is_code(id) && view.category(id) == Category::Application);
        let is_library = FunctionSet::matching(view, |id| view.category(id) == Category::Vendor);
        let handovers = FunctionSet::named(view, HANDOVERS);
        let page_parts = FunctionSet::named(view, PAGE_PARTS);
        let is_theme = |id| {
            view.package(id)
                .is_some_and(|name| ["theme ", "skin ", "template "].iter().any(|sort| name.starts_with(sort)))
        };
        let nodes = view.stacks.nodes().len();
        let (mut own, mut code, mut is_handed_over) = (vec![None; nodes], vec![None; nodes], vec![false; nodes]);
        // Whether the stack holds nothing but the top levels of files.
        let mut is_bootstrap = vec![false; nodes];
        for node in view.node_ids() {
            let (at, parent) = (node.index(), view.stacks[node].parent);
            let is_script = view.stacks.function_of(node).kind == Kind::Script;
            is_bootstrap[at] = is_script && parent.is_none_or(|parent| is_bootstrap[parent.index()]);
            if let Some(parent) = parent {
                let roles = [parent, node].map(|node| view.role(view.function_at(node)));
                let starts_platform = is_bootstrap[at] && roles == [Role::Application, Role::Framework];
                let is_handover = handovers.is_at(node) || page_parts.is_at(node) && is_theme(view.function_at(parent));
                is_handed_over[at] = starts_platform || is_handover && is_own.is_at(parent) && is_library.is_at(node);
                // A lost name is still its caller's cost, but what is below a gap has no known caller.
                if view.is_gap(parent) {
                    code[at] = Some(parent);
                } else {
                    code[at] = code[parent.index()];
                    own[at] = own[parent.index()].filter(|_| !is_handed_over[at]);
                }
            }
            if is_code(view.function_at(node)) && !view.is_being_compiled(node) {
                code[at] = Some(node);
                own[at] = if is_own.is_at(node) { Some(node) } else { own[at] };
            }
        }
        Self { own, code, is_handed_over }
    }

    /// The frame of the user's that caused this stack's cost, if one did.
    pub fn own(&self, node: NodeId) -> Option<NodeId> {
        self.own[node.index()]
    }

    /// The frame that is named as the cause: the user's, or else the nearest PHP code or gap, or else the node itself.
    pub fn of(&self, node: NodeId) -> NodeId {
        self.own(node).or(self.code[node.index()]).unwrap_or(node)
    }

    /// Whether this frame took over the whole request from its callers, so that they have not caused its cost.
    pub(super) fn is_handed_over(&self, node: NodeId) -> bool {
        self.is_handed_over[node.index()]
    }
}
