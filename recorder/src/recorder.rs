//! A profile in the making, and how a walked stack becomes one of its nodes.

use std::sync::Arc;

use prof_profile::{
    Batch, FileId, Frame, FrameId, FunctionId, Kind, Metric, NamedFrame, NodeId, ProfileBuilder, Sample, Summary,
};
use prof_vm::{Function, MAX_DELEGATORS, Memory, Stack};

use crate::additions::Addition;
use crate::builder::{MAX_DEPTH, StackBuilder};
use crate::context::endpoint::Search;
use crate::context::plan::Source;
use crate::markers::{Marker, Markers};
use crate::names::Names;
use crate::places::{Place, Places, Position};
use crate::redact;
use crate::symbols::{Named, SymbolTable};
use crate::waits::Waits;
use crate::walk::{Step, Walk};

pub struct Recorder {
    pub summary: Summary,
    pub profile: ProfileBuilder,
    pub markers: Markers,
    pub(crate) names: Names,
    pub(crate) builder: StackBuilder,
    pub(crate) endpoint: Search,
    pub(crate) waits: Waits,
    places: Places,
    /// The outer end of the last very deep stack, and how many more may take it over before one is walked whole.
    outer_frames: Vec<FrameId>,
    spared_walks: usize,
}

/// What is new in a profile, ready to be stored.
pub struct Chunk {
    pub summary: Summary,
    pub batch: Batch,
    /// For each of the batch's files, when it was compiled, in nanoseconds since 1970, if that is known.
    pub compiled_ns: Vec<Option<u64>>,
}

impl Recorder {
    pub fn new(summary: Summary, symbols: Arc<SymbolTable>) -> Self {
        let (profile, markers, builder, places, outer_frames, spared_walks) = Default::default();
        let (names, (endpoint, waits)) = (Names::new(symbols), Default::default());
        Self { summary, profile, markers, names, builder, endpoint, waits, places, outer_frames, spared_walks }
    }

    /// Says that the JIT may have compiled the code, which makes lines less sure.
    pub fn allow_for_jit(&mut self, has_jit: bool) {
        self.places.has_jit = has_jit;
    }

    /// Makes each stack's innermost PHP frame keep its opline. That is for code which saves every opline.
    pub fn keep_oplines(&mut self, opcode_name: fn(u8) -> &'static str) {
        self.builder.opcode_name = Some(opcode_name);
    }

    pub fn name<M: Memory>(&mut self, function: Function<M>) -> Named<FunctionId> {
        self.names.of(function, &mut self.profile.stacks)
    }

    /// The same for a function that is running, and a caller that does not read its row. That is faster.
    pub fn name_for_later<M: Memory>(&mut self, function: Function<M>) -> Named<FunctionId> {
        self.names.of_for_later(function, &mut self.profile.stacks)
    }

    /// The function for one of the engine's own names, such as [`crate::COMPILE`].
    pub fn engine_function(&mut self, name: &str) -> FunctionId {
        self.names.engine(name, &mut self.profile.stacks)
    }

    /// A marker with one or two frames, outermost first. Their names must hold no secret.
    pub fn marker(&mut self, frames: &[(Kind, &[u8])]) -> Marker {
        let mut function =
            |at| frames.get(at).map(|&(kind, name)| self.names.text(kind, name, &mut self.profile.stacks));
        Marker([function(0), function(1)])
    }

    /// Adds a sample's times to its stack, and puts it on the timeline.
    pub fn charge(&mut self, sample: Sample) {
        for sample in self.waits.divide(sample) {
            self.profile.add(Metric::Wall, sample.node(), sample.wall_ns);
            self.profile.add(Metric::Cpu, sample.node(), sample.cpu_ns);
            self.profile.timeline.push_sample(sample);
        }
    }

    /// The node of a stack that holds still while it is walked. `stack` may be called twice.
    pub fn node_of<M: Memory>(&mut self, stack: impl Fn() -> Stack<M>, is_in_shutdown: bool) -> NodeId {
        let mut walk = Walk::until(stack(), is_in_shutdown, |_, len| len == 2 * MAX_DEPTH);
        self.builder.begin();
        // Walking a very deep stack for each of many allocations would take quadratic time.
        if !walk.is_complete && self.spared_walks > 0 {
            self.spared_walks -= 1;
            self.builder.frames.clone_from(&self.outer_frames);
        } else if !walk.is_complete {
            walk = Walk::whole(stack(), is_in_shutdown);
            self.spared_walks = walk.frames.len() / (2 * MAX_DEPTH);
        }
        self.push_walk(&walk, 0, None);
        if walk.frames.len() > 2 * MAX_DEPTH {
            self.outer_frames = Vec::from_iter(self.builder.frames.iter().copied().take(MAX_DEPTH / 2));
        }
        self.end_stack()
    }

    /// The node of a stack that was copied while its innermost frame was running.
    pub fn node_of_running<M: Memory>(&mut self, walk: &Walk<M>) -> NodeId {
        self.builder.begin();
        if !walk.is_complete {
            let function = self.engine_function(crate::names::TRUNCATED);
            self.builder.push_function(function, &mut self.profile.stacks);
        }
        let seen = walk.frames.first().map(|it| Position { opline: it.frame.opline(), may_have_moved: true });
        self.push_walk(walk, 0, seen);
        self.end_stack()
    }

    /// The innermost frames of the stack that led to this line, innermost first. PHP may have moved on since, into
    /// a callee or back to a caller.
    pub fn frames_up_to<M: Memory>(&mut self, stack: Stack<M>, file: &[u8], line: u32) -> Vec<NamedFrame> {
        const MOST: usize = 64;
        let stack = Vec::from_iter(stack.take(MOST));
        let holder = stack.iter().take(3).position(|(_, function)| function.spans(file, line) == Some(true));
        self.names.complete(&mut self.profile.stacks);
        let mut frames = Vec::new();
        for &(frame, function) in &stack[holder.unwrap_or(0)..] {
            let Ok(Some(place)) = self.place(function, frame.opline(), false) else { continue };
            let stacks = &self.profile.stacks;
            let function = &stacks[stacks[place.frame].function];
            let file = function.file.map(|file| stacks[file].path.clone()).unwrap_or_default();
            frames.push(NamedFrame { function: function.name.clone(), file, line: stacks[place.frame].line });
        }
        match frames.first_mut().filter(|_| holder.is_some()) {
            Some(innermost) => innermost.line = line,
            None if line == 0 => {}
            None => {
                let file = redact::script_path(file.to_vec());
                frames.insert(0, NamedFrame { function: file.clone(), file, line });
            }
        }
        frames
    }

    /// Says in the profile what a walk has left out.
    pub fn note_gaps<M: Memory>(&mut self, walk: &Walk<M>) {
        if walk.has_gaps() {
            self.summary
                .warn(&format!("Chains of yield from keep their outer {MAX_DELEGATORS} generators and the last."));
        }
    }

    /// Everything that has changed since the last call. Each chunk must reach the file, in order.
    pub fn take_chunk(&mut self) -> Chunk {
        self.names.complete(&mut self.profile.stacks);
        self.names.warn_if_full(&mut self.summary);
        let (batch, files) = (self.profile.take_batch(), self.profile.stacks.files().len());
        let compiled_ns =
            (files - batch.files.len()..files).map(|id| self.names.compiled_ns(FileId(id as u32))).collect();
        Chunk { summary: self.summary.clone(), batch, compiled_ns }
    }

    #[inline]
    pub(crate) fn place<M: Memory>(&mut self, function: Function<M>, opline: usize, was_running: bool) -> Named<Place> {
        let position = Position { opline, may_have_moved: was_running && self.builder.opcode_name.is_none() };
        self.places.of((function, position), self.builder.frames.len(), &mut self.names, &mut self.profile.stacks)
    }

    /// Adds a walk's frames from the outermost to the one at position `innermost`. With `seen`, that one is not where it
    /// is now, but where a tick saw it.
    #[inline]
    pub(crate) fn push_walk<M: Memory>(&mut self, walk: &Walk<M>, innermost: usize, seen: Option<Position>) {
        self.note_gaps(walk);
        let markers = std::mem::take(&mut self.markers);
        walk.for_each_step(innermost, &markers, |step| match step {
            Step::Frame(walked, position) => {
                let seen = seen.filter(|_| position == innermost);
                let was_running = seen.is_some_and(|it| it.may_have_moved && !markers.stand_on(walked.frame.address()));
                let opline = seen.map_or_else(|| walked.frame.opline(), |seen| seen.opline);
                if let Ok(Some(place)) = self.place(walked.function, opline, was_running) {
                    self.push_call(place, || Some(Source::Frame(walked.frame)));
                }
            }
            Step::Marker(function) => self.builder.push_function(function, &mut self.profile.stacks),
            Step::Engine(name) => {
                let function = self.engine_function(name);
                self.builder.push_function(function, &mut self.profile.stacks);
            }
        });
        self.markers = markers;
    }

    /// Adds a frame, and what the context rules make of it.
    #[inline]
    pub(crate) fn push_call<M: Memory>(&mut self, mut place: Place, source: impl FnOnce() -> Option<Source<M>>) {
        let (mut context, stacks) = (None, &mut self.profile.stacks);
        if place.has_rules && self.builder.has_context() {
            let own = stacks[place.frame];
            match source().and_then(|source| self.names.addition(own.function, source, stacks)) {
                Some(Addition::Below(function)) => context = Some(stacks.frame(Frame::at(function, 0))),
                Some(Addition::Instead(function)) => place.frame = stacks.frame(Frame { function, ..own }),
                None => {}
            }
        }
        self.builder.push_with_context(place, context);
    }

    pub(crate) fn end_stack(&mut self) -> NodeId {
        self.builder.end(&mut self.names, &mut self.profile.stacks, &mut self.summary)
    }
}
