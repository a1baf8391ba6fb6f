//! Builds the node of one stack, frame by frame from the outermost.

use prof_profile::{Frame, FrameId, Mode, NamedFrame, Node, NodeId, Op, Stacks};
use prof_zend::{Function, Identity, MAX_DELEGATORS, Memory, Stack, Tolerant, opcodes};
use rustc_hash::FxHashMap;

use super::{Names, Record, SHUTDOWN, STARTUP, TRUNCATED, make_room};

/// A deeper stack keeps half this many frames at each end.
const MAX_DEPTH: usize = 1024;
/// Past this, a new stack keeps only its outermost and innermost frames.
const MAX_NODES: usize = 500_000;

/// Where one of the engine's frames is.
#[derive(Clone, Copy)]
pub struct Place {
    frame: FrameId,
    /// The opline's position and opcode.
    op: Option<(u32, u8)>,
    /// The built-in function that the opline calls without a frame.
    frameless: Option<FrameId>,
}

/// A function and the address of an opline, plus one if the frame is innermost and may have moved on from there.
type Key = (Identity, usize);

#[derive(Default)]
pub struct Builder {
    pub has_jit: bool,
    /// The frames of the stack being built whose callees were left out.
    gaps: Vec<usize>,
    /// `None` for a function that is left out.
    places: FxHashMap<Key, Option<Place>>,
    /// The last one found at each depth.
    recent: Vec<Option<(Key, Option<Place>)>>,
    /// The places of frames that had gone when they were named, by the addresses of their function and opline.
    guesses: FxHashMap<(usize, usize), Option<Place>>,
    frames: Vec<FrameId>,
    /// The innermost PHP frame so far: its position in `frames`, and its place.
    innermost: Option<(usize, Place)>,
    /// The last stack built, as the next one mostly begins alike.
    previous: Vec<(FrameId, NodeId)>,
    has_seen_code: bool,
    /// The outer end of the last very deep stack, and how many more may take it over before one is walked whole.
    outer_frames: Vec<FrameId>,
    spared_walks: usize,
}

impl Record {
    /// The node of what PHP is running now.
    pub fn current_node(&mut self, is_in_shutdown: bool) -> NodeId {
        let (mut walk, mut stack) = (Stack::current(), Vec::with_capacity(64));
        stack.extend(walk.by_ref().take(2 * MAX_DEPTH));
        self.begin_stack(is_in_shutdown);
        let builder = &mut self.builder;
        // Walking a very deep stack for each of many allocations would take quadratic time.
        if !walk.is_complete() && builder.spared_walks > 0 {
            builder.spared_walks -= 1;
            builder.frames.clone_from(&builder.outer_frames);
        } else {
            stack.extend(walk.by_ref());
            builder.spared_walks = stack.len() / (2 * MAX_DEPTH);
        }
        self.note_walk(&walk);
        for (frame, function) in stack.into_iter().rev() {
            self.push_running(frame.address(), function, frame.opline(), false);
        }
        if self.builder.spared_walks > 0 {
            self.builder.outer_frames = Vec::from_iter(self.builder.frames.iter().copied().take(MAX_DEPTH / 2));
        }
        self.end_stack()
    }

    /// The innermost frames of the stack that led to this line, innermost first. PHP may have moved on since, into
    /// a callee or back to a caller.
    pub fn frames_up_to(&mut self, file: &[u8], line: u32) -> Vec<NamedFrame> {
        const MOST: usize = 64;
        let stack = Vec::from_iter(Stack::current().take(MOST));
        let holder = stack.iter().take(3).position(|(_, function)| function.spans(file, line) == Some(true));
        let mut frames = Vec::new();
        for &(frame, function) in &stack[holder.unwrap_or(0)..] {
            let Some(Some(place)) = self.known_place(function, frame.opline(), false) else { continue };
            let stacks = &self.recorder.stacks;
            let function = &stacks[stacks[place.frame].function];
            let file = function.file.map(|file| stacks[file].path.clone()).unwrap_or_default();
            frames.push(NamedFrame { function: function.name.clone(), file, line: stacks[place.frame].line });
        }
        match frames.first_mut().filter(|_| holder.is_some()) {
            Some(innermost) => innermost.line = line,
            None if line == 0 => {}
            None => {
                let file = crate::redact::script_path(file.to_vec());
                frames.insert(0, NamedFrame { function: file.clone(), file, line });
            }
        }
        frames
    }

    /// Says in the profile what a walk has left out.
    pub fn note_walk<M>(&mut self, walk: &Stack<M>) {
        walk.gaps().clone_into(&mut self.builder.gaps);
        if !walk.gaps().is_empty() {
            self.summary
                .warn(&format!("Chains of yield from keep their outer {MAX_DELEGATORS} generators and the last."));
        }
    }

    pub fn begin_stack(&mut self, is_in_shutdown: bool) {
        self.builder.frames.clear();
        self.builder.innermost = None;
        if is_in_shutdown {
            self.builder.frames.push(engine_frame(SHUTDOWN, &mut self.recorder.stacks));
        }
        self.push_markers(0);
    }

    /// Adds a frame that is still on the stack, and the markers that stand on it. The frame that `was_running` at a tick
    /// may have been anywhere that it can reach from its opline without saving another.
    #[inline(always)]
    pub fn push_running<M: Memory>(&mut self, address: usize, function: Function<M>, opline: usize, was_running: bool) {
        let was_running = was_running && !self.markers.stand_on(address);
        let place = match M::IS_LIVE {
            true => self.known_place(function, opline, was_running),
            false => self.guess_place(function, opline, was_running),
        };
        self.push(place.flatten());
        if self.builder.gaps.contains(&address) {
            self.builder.frames.push(engine_frame(TRUNCATED, &mut self.recorder.stacks));
        }
        self.push_markers(address);
    }

    /// Where a frame that has gone was. `None` if its function can no longer be read.
    pub fn guess(
        &mut self,
        memory: Option<&Tolerant>,
        address: usize,
        opline: usize,
        was_running: bool,
    ) -> Option<Option<Place>> {
        let Some(memory) = memory else {
            let function = self.names.lasting(address)?;
            let line = self.recorder.stacks[function].line;
            let frame = self.recorder.stacks.frame(Frame::at(function, line));
            return Some(Some(Place { frame, op: None, frameless: None }));
        };
        self.guess_place(Function::at(memory, address), opline, was_running)
    }

    #[inline]
    fn known_place<M: Memory>(
        &mut self,
        function: Function<M>,
        opline: usize,
        was_running: bool,
    ) -> Option<Option<Place>> {
        let opline = function.code().and_then(|code| code.at(opline)).map_or(0, |_| opline);
        let key = (function.identity()?, opline + usize::from(was_running));
        let depth = self.builder.frames.len();
        if let Some(&Some((_, place))) = self.builder.recent.get(depth).filter(|it| it.is_some_and(|it| it.0 == key)) {
            return Some(place);
        }
        let place = match self.builder.places.get(&key) {
            Some(&place) => place,
            None => self
                .place(function, opline, was_running)
                .inspect(|&place| _ = make_room(&mut self.builder.places).insert(key, place))?,
        };
        if depth < MAX_DEPTH {
            self.builder.recent.resize(self.builder.recent.len().max(depth + 1), None);
            self.builder.recent[depth] = Some((key, place));
        }
        Some(place)
    }

    fn guess_place<M: Memory>(
        &mut self,
        function: Function<M>,
        opline: usize,
        was_running: bool,
    ) -> Option<Option<Place>> {
        let key = (function.address() + usize::from(was_running), opline);
        if let Some(&place) = self.builder.guesses.get(&key) {
            return Some(place);
        }
        let place = self.place(function, opline, was_running)?;
        if function.lasting_identity().is_some() {
            make_room(&mut self.builder.guesses).insert(key, place);
        }
        Some(place)
    }

    #[inline]
    pub fn push(&mut self, place: Option<Place>) {
        let Some(place) = place else { return };
        let builder = &mut self.builder;
        // An observed frameless call has a frame after all.
        if builder
            .innermost
            .is_some_and(|(at, caller)| caller.frameless == Some(place.frame) && at + 2 == builder.frames.len())
        {
            return;
        }
        if place.op.is_some() {
            builder.innermost = Some((builder.frames.len(), place));
        }
        builder.frames.push(place.frame);
        builder.frames.extend(place.frameless);
        builder.has_seen_code = true;
    }

    pub fn end_stack(&mut self) -> NodeId {
        let (builder, stacks) = (&mut self.builder, &mut self.recorder.stacks);
        let frames = &mut builder.frames;
        if let (Mode::Opcode, Some((at, Place { frame, op: Some((index, opcode)), .. }))) =
            (self.summary.mode(), builder.innermost)
        {
            let op = Op { index, opcode: stacks.opcode(opcodes::name(opcode).to_owned()) };
            frames[at] = stacks.frame(Frame { op: Some(op), ..stacks[frame] });
        }
        if frames.is_empty() {
            frames.push(engine_frame(if builder.has_seen_code { SHUTDOWN } else { STARTUP }, stacks));
        }
        let is_known = |stacks: &Stacks| {
            frames.iter().try_fold(None, |parent, &frame| stacks.find_node(&Node { parent, frame }).map(Some)).is_some()
        };
        let kept = if stacks.nodes().len() >= MAX_NODES && frames.len() > 2 && !is_known(stacks) {
            self.summary
                .warn(&format!("There were over {MAX_NODES} distinct stacks. Later ones keep only their ends."));
            Some(1)
        } else if frames.len() > MAX_DEPTH {
            self.summary.warn(&format!("Stacks deeper than {MAX_DEPTH} frames lack their middle, at {TRUNCATED}."));
            Some(MAX_DEPTH / 2)
        } else {
            None
        };
        if let Some(kept) = kept {
            frames.splice(kept..frames.len() - kept, [engine_frame(TRUNCATED, stacks)]);
        }

        let shared = frames.iter().zip(&builder.previous).take_while(|(frame, (earlier, _))| *frame == earlier).count();
        builder.previous.truncate(shared);
        for &frame in &frames[shared..] {
            let parent = builder.previous.last().map(|&(_, node)| node);
            builder.previous.push((frame, stacks.node(Node { parent, frame })));
        }
        builder.previous[frames.len() - 1].1
    }

    #[inline]
    fn push_markers(&mut self, anchor: usize) {
        let stacks = &mut self.recorder.stacks;
        for label in self.markers.on(anchor) {
            let functions = label.functions(&mut self.names, stacks).into_iter().flatten();
            self.builder.frames.extend(functions.map(|function| stacks.frame(Frame::at(function, 0))));
        }
    }

    fn place<M: Memory>(&mut self, function: Function<M>, opline: usize, was_running: bool) -> Option<Option<Place>> {
        let stacks = &mut self.recorder.stacks;
        let Some(id) = self.names.of(function, stacks)? else { return Some(None) };
        let code = function.code().filter(|_| stacks[id].file.is_some());
        // A frame that has saved no opline has only just begun.
        let opline = code.and_then(|code| code.at(opline).or_else(|| code.at(code.start)));
        let line = opline.and_then(|opline| opline.line()).unwrap_or(stacks[id].line);
        let callee = opline.and_then(|opline| self.names.of(opline.frameless_callee()?, stacks)?);
        // In `opcode` mode every opline is saved.
        let is_vague = was_running && callee.is_none() && self.summary.mode() != Mode::Opcode;
        let lines = code.zip(opline).filter(|_| is_vague).and_then(|it| it.0.lines_from(it.1, self.builder.has_jit));
        let (line, last_line) = lines.filter(|(first, last)| first < last).unwrap_or((line, 0));
        Some(Some(Place {
            frame: stacks.frame(Frame { last_line, ..Frame::at(id, line) }),
            op: opline.and_then(|opline| Some((opline.index, opline.opcode()?))),
            frameless: callee.map(|function| stacks.frame(Frame::at(function, 0))),
        }))
    }
}

fn engine_frame(name: &str, stacks: &mut Stacks) -> FrameId {
    let function = Names::engine(name, stacks);
    stacks.frame(Frame::at(function, 0))
}
