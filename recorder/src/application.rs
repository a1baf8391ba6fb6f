//! What the recorder does for the application's own terms: its endpoint, its templates, its rules and its waits.

use prof_profile::{FunctionId, Kind, NodeId};
use prof_vm::data::Roots;
use prof_vm::{Frame, Memory, Stack};
use smallvec::SmallVec;

use crate::additions::Addition;
use crate::context::plan::Source;
use crate::markers::{Marker, MarkerId};
use crate::recorder::Recorder;
use crate::waits::Opening;

/// The function that loads a compiled template is among this many frames.
const MAX_LOADER_DEPTH: usize = 8;

impl Recorder {
    /// Looks for the route of a request over HTTP. `is_last` says that the profile is ending.
    pub fn find_endpoint<M: Memory>(&mut self, roots: &impl Roots<M>, is_last: bool) {
        if !self.summary.method.is_empty()
            && let Some(route) = self.endpoint.look(&self.names.symbols.rules, roots, is_last)
        {
            self.summary.endpoint = format!("{} {}", self.summary.method, String::from_utf8_lossy(&route));
        }
    }

    /// For a file that may be a compiled template, with the stack that is including it.
    pub fn note_template<M: Memory>(&mut self, path: Vec<u8>, stack: Stack<M>) {
        let symbols = &self.names.symbols;
        let loaded = |(frame, function)| symbols.of(function).ok()??.plan.as_ref()?.loaded_template(frame);
        self.names.context.note_compiled(path, || stack.take(MAX_LOADER_DEPTH).find_map(loaded));
    }

    /// The line to store for one that PHP gives, which differs in a template.
    pub fn line(&self, function: FunctionId, line: u32) -> u32 {
        self.names.context.line(function, line)
    }

    /// Whether a call of this function may have an [`Addition`].
    pub fn has_context(&self, function: FunctionId) -> bool {
        let row = &self.profile.stacks[function];
        self.names.context.has_rules(function) || row.kind == Kind::Builtin && row.name.starts_with(b"preg_")
    }

    /// For a mode that builds its stacks call by call.
    pub fn addition<M: Memory>(&mut self, frame: Frame<M>) -> Option<Addition> {
        let function = frame.function()?;
        if !function.is_builtin()? {
            let id = self.name(function).ok()??;
            return self.names.addition(id, Source::Frame(frame), &mut self.profile.stacks);
        }
        let (caller, its_function) = frame.stack().nth(1)?;
        let pattern = self.place(its_function, caller.opline(), false).ok()??.pattern?;
        Some(Addition::Below(self.profile.stacks[pattern].function))
    }

    /// The markers of all that a call waits for, its own first. A statement is counted in the summary.
    pub fn markers_of(&mut self, opening: Opening) -> SmallVec<[Marker; 1]> {
        if opening.is_counted && matches!(opening.frames, [(Kind::Query, _)]) {
            *self.summary.queries.get_or_insert(0) += 1;
        }
        std::iter::once(&opening.frames).chain(opening.others).map(|frames| self.marker(frames)).collect()
    }

    /// Opens a marker. A wait is counted, below the stack that `caller` finds.
    pub fn open_marker(&mut self, id: MarkerId, opening: Opening, caller: impl FnOnce(&mut Self) -> NodeId) {
        let markers = self.markers_of(opening);
        if opening.is_wait() {
            let caller = caller(self);
            self.waits.open(id, caller, &markers, opening.is_counted, &mut self.profile);
        }
        self.markers.open(id, markers[0]);
    }

    /// `waited_ns` is how long it was open, if it is a wait.
    pub fn close_marker(&mut self, id: MarkerId, waited_ns: Option<u64>) {
        waited_ns.inspect(|&ns| self.waits.close(id, ns, &mut self.profile));
        self.markers.close(id);
    }
}
