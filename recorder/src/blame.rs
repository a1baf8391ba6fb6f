//! Blames each tick on what was running at the tick, not on what runs when PHP answers the interrupt.
//!
//! At the tick, the ticker copies the innermost frames. Here the copy is laid over the real stack: its frames that are
//! still there anchor it, and those that have returned since are named from what they left in memory.
//! `docs/architecture.md` has a worked example.

use prof_profile::{Frame, NodeId, SourceFile};
use prof_vm::{FrameCopy, Function, Memory, Stack};

use crate::context::plan::Source;
use crate::places::{Place, Position};
use crate::recorder::Recorder;
use crate::redact::script_path;
use crate::symbols::{Named, Unreadable};
use crate::ticks::Tick;
use crate::walk::{Walk, WalkedFrame};

/// How far in from the top of the real stack a copied frame is looked for.
const MAX_GROWTH: usize = 256;

/// The innermost frame that the copy and the real stack have in common, by its position in each.
#[derive(Clone, Copy)]
struct Anchor {
    in_copy: usize,
    in_walk: usize,
}

impl Recorder {
    /// The stack that a tick saw, given the real one now. `leftovers` reads what frames that have returned left behind,
    /// with reads that fail instead of crashing. Without it, only functions that have been seen running can be named.
    pub fn blame<M: Memory>(&mut self, tick: &Tick, walk: &mut Walk<M>, leftovers: Option<impl Memory>) -> NodeId {
        let copies = tick.copy.frames();
        // A copy with no anchor was torn, unless the whole stack has changed as it does between the phases of a request.
        let stands_alone =
            tick.copy.is_complete && (copies.is_empty() || walk.frames.is_empty() || walk.is_in_shutdown);
        let (gone, innermost, seen) = match anchor(copies, &walk.frames) {
            Some(Anchor { in_copy, in_walk }) => {
                let opline = match (in_copy, in_walk) {
                    (0, 0) if self.builder.opcode_name.is_none() => truer_opline(walk.frames[0], copies[0].opline),
                    _ => copies[in_copy].opline,
                };
                (&copies[..in_copy], in_walk, Some(Position { opline, may_have_moved: in_copy == 0 }))
            }
            None if stands_alone => (copies, walk.frames.len(), None),
            None => (&[][..], 0, None),
        };
        let is_in_shutdown_now = std::mem::replace(&mut walk.is_in_shutdown, tick.copy.is_in_shutdown);
        self.builder.begin();
        self.push_walk(walk, innermost, seen);
        walk.is_in_shutdown = is_in_shutdown_now;
        // A frame that cannot be named leaves its time with its caller.
        let _ = self.push_gone(tick, gone, leftovers);
        self.end_stack()
    }

    /// For a tick that has found a closure running, whose memory the next closure may take over: names it at once.
    pub fn name_leaf(&mut self, tick: &mut Tick, memory: Option<impl Memory>) {
        if let Some(&top) = tick.copy.frames().first() {
            tick.leaf = self.guess(memory, top, !self.markers.stand_on(top.address)).ok().flatten();
        }
    }

    fn push_gone(&mut self, tick: &Tick, gone: &[FrameCopy], memory: Option<impl Memory>) -> Result<(), Unreadable> {
        for (index, &copy) in gone.iter().enumerate().rev() {
            if let Some(leaf) = tick.leaf.filter(|_| index == 0) {
                self.builder.push(leaf);
            } else if copy.function != 0 {
                let call = || {
                    let caller = tick.copy.frames().get(index + 1)?;
                    let code = Function::at(memory?, caller.function).code()?;
                    Some(Source::Call(code, code.at(caller.opline)?))
                };
                self.guess(memory, copy, index == 0)?.into_iter().for_each(|place| self.push_call(place, call));
            } else if let Some(memory) = memory {
                // A placeholder stands for the generators that wait in `yield from`.
                let mut stack = Stack::at(memory, copy.address);
                let delegators = std::iter::from_fn(|| stack.next().filter(|_| stack.is_delegator()));
                for (frame, function) in Vec::from_iter(delegators.take(MAX_GROWTH)).into_iter().rev() {
                    self.place(function, frame.opline(), false)?.into_iter().for_each(|place| self.builder.push(place));
                }
            }
        }
        Ok(())
    }

    /// Where a frame was that may have gone.
    fn guess(&mut self, memory: Option<impl Memory>, copy: FrameCopy, was_running: bool) -> Named<Place> {
        let Some(memory) = memory else {
            let (function, stacks) = (self.names.lasting(copy.function).ok_or(Unreadable)?, &mut self.profile.stacks);
            let frame = stacks.frame(Frame::at(function, stacks[function].line));
            return Ok(Some(Place { frame, op: None, frameless: None, pattern: None, has_rules: false }));
        };
        let function = Function::at(memory, copy.function);
        if function.passing_file().is_some_and(|path| !self.may_be_source(path)) {
            return Err(Unreadable);
        }
        self.place(function, copy.opline, was_running)
    }

    /// The name of a file is freed with the last of its code, and that memory may then hold any string of the program's.
    fn may_be_source(&self, path: Vec<u8>) -> bool {
        path.starts_with(b"/") && path.ends_with(b".php")
            || path.ends_with(b") : eval()'d code")
            || self.profile.stacks.find_file(&SourceFile { path: script_path(path), ..SourceFile::default() }).is_some()
    }
}

/// Goes inwards from the copy's outermost frame. Frames inside one that has moved on to another opline are other calls,
/// even if they have the same address and function.
fn anchor<M: Memory>(copies: &[FrameCopy], real: &[WalkedFrame<M>]) -> Option<Anchor> {
    let mut anchor: Option<Anchor> = None;
    for (in_copy, copy) in copies.iter().enumerate().rev().filter(|(_, copy)| copy.function != 0) {
        let inner = &real[..anchor.map_or(real.len().min(MAX_GROWTH), |anchor| anchor.in_walk)];
        let Some(in_walk) = inner.iter().rposition(|it| it.is(copy)) else {
            if anchor.is_some() { break } else { continue }
        };
        anchor = Some(Anchor { in_copy, in_walk });
        if real[in_walk].function.code().is_some() && real[in_walk].frame.opline() != copy.opline {
            break;
        }
    }
    anchor
}

/// For a frame that was innermost at the tick and still is: the opline that it had saved then, or the head of the loop
/// that it had entered since.
fn truer_opline<M: Memory>(WalkedFrame { frame, function, .. }: WalkedFrame<M>, copied: usize) -> usize {
    let is_copy_true = function.code().and_then(|code| {
        let earlier = code.at(copied)?;
        Some(code.at(frame.opline()).and_then(|now| code.has_entered_loop(earlier, now)) != Some(true))
    });
    if is_copy_true == Some(true) { copied } else { frame.opline() }
}
