//! The exact counts and times that every mode has of statements, commands and requests, and the context frames.

use prof_profile::{FunctionId, Kind, Metric, Mode, NodeId};

use super::{View, add};

/// The built-in functions of which each call runs one statement or request, and so is counted on the frame below.
const COUNTED: &str = "PDO::query PDO::exec PDOStatement::execute mysqli::query mysqli_query mysqli::real_query \
    mysqli_real_query mysqli::execute_query mysqli_execute_query mysqli_stmt::execute mysqli_stmt_execute \
    SQLite3::query SQLite3::querySingle SQLite3::exec SQLite3Stmt::execute pg_query pg_query_params pg_execute \
    curl_exec curl_multi_add_handle exec shell_exec system passthru proc_open popen";

/// Whether every mode counts the calls of the built-in function that has this name.
pub fn is_counted_builtin(name: &str) -> bool {
    COUNTED.split(' ').any(|counted| counted.eq_ignore_ascii_case(name))
}

impl View {
    /// Whether every run has counted its waits in [`Metric::Waits`]. Traces and older profiles have not.
    pub fn has_exact_waits(&self) -> bool {
        self.summaries().all(|summary| summary.queries.is_some() && summary.mode() != Mode::Trace)
    }

    /// Whether every mode counts the calls of this function.
    pub fn is_always_counted(&self, function: FunctionId) -> bool {
        let kind = self.stacks[function].kind;
        kind.is_external() || kind == Kind::Builtin && is_counted_builtin(self.name(function))
    }

    /// For each node of a function that [is always counted](Self::is_always_counted), its calls.
    pub fn counted_calls(&self) -> Option<Vec<u64>> {
        let waits = self.has_exact_waits().then(|| self.values(Metric::Waits))?;
        let mut calls = waits.map_or_else(|| vec![0; self.stacks.nodes().len()], <[u64]>::to_vec);
        for (node, &count) in self.node_ids().zip(waits.unwrap_or_default()).filter(|(_, count)| **count > 0) {
            let caller = self.stacks[node].parent.filter(|&it| self.stacks.function_of(it).kind == Kind::Builtin);
            if let Some(caller) = caller.filter(|&caller| self.is_always_counted(self.function_at(caller))) {
                add(&mut calls[caller.index()], count);
            }
        }
        Some(calls)
    }

    /// For each node its own wall time: by the clock where it is a wait, and from samples elsewhere.
    pub fn wall_with_exact_waits(&self) -> Option<Vec<u64>> {
        let wall = self.values(Metric::Wall)?;
        // A call that hangs has only its samples so far.
        let is_whole = self.has_exact_waits() && self.summaries().all(|summary| summary.finished);
        let Some(waited) = self.values(Metric::Waited).filter(|_| is_whole) else {
            return Some(wall.to_vec());
        };
        // The clock also ran during callbacks, which have samples of their own.
        let inclusive = self.inclusive(wall);
        let own = |node: usize| waited[node].saturating_sub(inclusive[node] - wall[node]);
        // It ran on, too, while a coroutine was suspended in the call, which is no wall time.
        let suspended = self.values(Metric::Suspended).map(|suspended| self.inclusive(suspended));
        let is_timed = |node: usize| waited[node] > 0 && suspended.as_ref().is_none_or(|it| it[node] == 0);
        Some((0..wall.len()).map(|node| if is_timed(node) { own(node) } else { wall[node] }).collect())
    }

    /// The `init` of `[hook] init`, if this node is a context frame or a template that has one of these tags.
    pub fn tagged(&self, node: NodeId, tags: &[&str]) -> Option<&str> {
        matches!(self.stacks.function_of(node).kind, Kind::Context | Kind::View).then_some(())?;
        let (tag, name) = self.name(self.function_at(node)).strip_prefix('[')?.split_once("] ")?;
        // The blocks of a template count for it.
        tags.contains(&tag).then(|| name.split(" (").next().filter(|_| tag == "view").unwrap_or(name))
    }

    /// The names that have one of these tags, and for each node the position among them of the innermost in its stack.
    pub fn contexts(&self, tags: &[&str]) -> (Vec<&str>, Vec<Option<usize>>) {
        let (mut names, mut positions) = (Vec::new(), rustc_hash::FxHashMap::default());
        let mut innermost: Vec<Option<usize>> = Vec::with_capacity(self.stacks.nodes().len());
        for node in self.node_ids() {
            let own = self.tagged(node, tags).map(|name| {
                *positions.entry(name).or_insert_with(|| {
                    names.push(name);
                    names.len() - 1
                })
            });
            innermost.push(own.or_else(|| innermost[self.stacks[node].parent?.index()]));
        }
        (names, innermost)
    }
}
