//! Builds the node of one stack, frame by frame from the outermost, within the limits on depth and on distinct stacks.

use prof_profile::{Frame, FrameId, FunctionId, Node, NodeId, Op, Stacks, Summary};

use crate::names::{Names, SHUTDOWN, STARTUP, TRUNCATED};
use crate::places::Place;

/// A deeper stack keeps half this many frames at each end.
pub const MAX_DEPTH: usize = 1024;
/// Past this, a new stack keeps only its outermost and innermost frames.
const MAX_NODES: usize = 500_000;

#[derive(Default)]
pub struct StackBuilder {
    /// If set, the innermost PHP frame of each stack keeps its opline, and this names the opcode.
    pub opcode_name: Option<fn(u8) -> &'static str>,
    /// The stack so far, outermost first.
    pub frames: Vec<FrameId>,
    /// Its innermost PHP frame: the position in `frames`, and the place.
    innermost: Option<(usize, Place)>,
    /// How many frames there were once that one had been pushed, with those that come with it.
    innermost_end: usize,
    /// The last stack that was built, as the next one mostly begins alike.
    previous: Vec<(FrameId, NodeId)>,
    has_seen_code: bool,
}

impl StackBuilder {
    pub fn begin(&mut self) {
        self.frames.clear();
        self.innermost = None;
    }

    #[inline]
    pub fn push(&mut self, place: Place) {
        self.push_with_context(place, None);
    }

    /// `context` is a frame that stands between this one and what it calls.
    #[inline]
    pub fn push_with_context(&mut self, place: Place, context: Option<FrameId>) {
        let caller = self.innermost.map(|(_, caller)| caller).filter(|_| self.innermost_end == self.frames.len());
        // An observed frameless call has a frame after all.
        if caller.is_some_and(|caller| caller.frameless == Some(place.frame)) {
            return;
        }
        let pattern = match place.op {
            Some(_) => place.frameless.and(place.pattern),
            None => caller.filter(|caller| caller.frameless.is_none()).and_then(|caller| caller.pattern),
        };
        let at = self.frames.len();
        self.frames.push(place.frame);
        self.frames.extend(context.into_iter().chain(place.frameless).chain(pattern.filter(|_| self.has_context())));
        if place.op.is_some() {
            (self.innermost, self.innermost_end) = (Some((at, place)), self.frames.len());
        }
        self.has_seen_code = true;
    }

    /// Counts of oplines have no place for context frames, so the stacks beside them have none either.
    pub fn has_context(&self) -> bool {
        self.opcode_name.is_none()
    }

    /// Adds a frame that has no line.
    pub fn push_function(&mut self, function: FunctionId, stacks: &mut Stacks) {
        self.frames.push(stacks.frame(Frame::at(function, 0)));
    }

    pub fn end(&mut self, names: &mut Names, stacks: &mut Stacks, summary: &mut Summary) -> NodeId {
        if let (Some(name), Some((at, Place { frame, op: Some((index, opcode)), .. }))) =
            (self.opcode_name, self.innermost)
        {
            let op = Op { index, opcode: stacks.opcode(name(opcode).to_owned()) };
            self.frames[at] = stacks.frame(Frame { op: Some(op), ..stacks[frame] });
        }
        if self.frames.is_empty() {
            self.push_function(names.engine(if self.has_seen_code { SHUTDOWN } else { STARTUP }, stacks), stacks);
        }
        if let Some(kept) = self.frames_to_keep(stacks, summary) {
            let truncated = Frame::at(names.engine(TRUNCATED, stacks), 0);
            self.frames.splice(kept..self.frames.len() - kept, [stacks.frame(truncated)]);
        }
        let shared =
            self.frames.iter().zip(&self.previous).take_while(|(frame, (earlier, _))| *frame == earlier).count();
        self.previous.truncate(shared);
        for &frame in &self.frames[shared..] {
            let parent = self.previous.last().map(|&(_, node)| node);
            self.previous.push((frame, stacks.node(Node { parent, frame })));
        }
        self.previous[self.frames.len() - 1].1
    }

    /// How many frames stay at each end, if the stack is past a limit.
    fn frames_to_keep(&self, stacks: &Stacks, summary: &mut Summary) -> Option<usize> {
        let child = |parent, &frame| stacks.find_node(&Node { parent, frame }).map(Some);
        let is_new = || self.frames.iter().try_fold(None, child).is_none();
        if stacks.nodes().len() >= MAX_NODES && self.frames.len() > 2 && is_new() {
            summary.warn(&format!("There were over {MAX_NODES} distinct stacks. Later ones keep only their ends."));
            Some(1)
        } else if self.frames.len() > MAX_DEPTH {
            summary.warn(&format!("Stacks deeper than {MAX_DEPTH} frames lack their middle, at {TRUNCATED}."));
            Some(MAX_DEPTH / 2)
        } else {
            None
        }
    }
}
