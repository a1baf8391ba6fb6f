//! Reads the stack of a PHP that runs on meanwhile.
//!
//! One system call copies the inner end of the VM stack, then the address of the innermost frame, then that end again.
//! A frame that returned in between has left its header in one of the copies, so a short call is found as often as it
//! runs. Each link from a caller to its callee is then checked against the caller's code, and a torn read is made again.
//!
//! A later read would favour slow stacks, as those are never torn. So it counts only if it finds PHP still moving, and
//! below the frames that were sound the first time. Otherwise those frames get the time.

use prof_profile::{Kind, NodeId};
use prof_recorder::{COMPILE, MarkerId, Recorder, TRUNCATED, Walk, make_room};
use prof_vm::{Frame, Stack, memory, offset, opcode};
use rustc_hash::FxHashMap;

use super::calls::{self, Verdict};
use super::interpreter::Interpreter;
use super::memory::{Look, View, Window};
use super::statement;
use super::worker::{Registers, Status, Worker};

const ATTEMPTS: usize = 6;
/// A deeper stack lacks its outer end.
const MAX_DEPTH: usize = 1000;
/// So many bytes before and after the innermost frame are copied twice, and so many before those once.
const INNER: (usize, usize) = (768, 1024);
const OUTER: usize = 32 << 10;
/// A link that fails its check this many times in a row is no accident: PHP has a way to call that we do not know.
const TRUSTED_AFTER: usize = 3;

/// A caller's function and saved opline, its callee's function, and whether C code has started the callee.
type Link = (usize, usize, usize, bool);

/// For the stacks of one request, in which a function keeps its address.
#[derive(Default)]
pub struct StackReader {
    /// Those that are not impossible, and whether the callee lasts as long as the request.
    links: FxHashMap<Link, (Verdict, bool)>,
    window: Window,
}

/// One way to read a copy.
struct Reading<'a> {
    /// Only the frames that are sound.
    walk: Walk<View<'a>>,
    memory: View<'a>,
    is_whole: bool,
    /// The outermost link that failed its check.
    flaw: Option<Link>,
    /// The oplines at which callers were, by the addresses where they save them.
    corrections: Vec<(usize, usize)>,
}

impl StackReader {
    pub fn read(&mut self, worker: &Worker, status: &Status, recorder: &mut Recorder) -> NodeId {
        let (php, mut registers) = (&*worker.php, status.registers);
        let (mut first, mut later): (Option<(Vec<usize>, NodeId)>, _) = (None, None);
        let mut flaws = Vec::new();
        for attempt in 0..ATTEMPTS {
            let before = registers;
            let Some(now) = copy(worker, before, &mut self.window) else {
                registers = worker.registers_now().unwrap_or(before);
                continue;
            };
            registers = now;

            let look = Look::new(worker.remote, &php.mapped).through(&self.window);
            let trusted = flaws.last_chunk::<TRUSTED_AFTER>().filter(|it| it.iter().all(|flaw| *flaw == it[0]));
            let trusted: Option<Link> = trusted.and_then(|flaws| flaws[0]);
            let mut check = |memory| check(memory, (now.frame, status), &mut self.links, trusted, recorder);
            let mut reading = check(look.view());
            if !reading.is_whole {
                reading = Some(check(look.view().other_copy())).filter(|it| it.is_whole).unwrap_or(reading);
            }
            let is_still = now.frame == before.frame && reading.is_still();
            let functions = || reading.walk.frames.iter().rev().map(|it| it.function.address());
            let is_fair = attempt == 0
                || trusted.is_some()
                || !is_still
                    && first.as_ref().is_none_or(|(outer, _)| functions().take(outer.len()).eq(outer.iter().copied()));
            flaws.push(reading.flaw);
            *look.corrections.borrow_mut() = std::mem::take(&mut reading.corrections);

            if reading.is_whole && is_fair {
                return reading.node(worker, is_still, recorder);
            } else if reading.is_whole && later.is_none() {
                later = Some(reading.node(worker, is_still, recorder));
            } else if attempt == 0 && !reading.walk.frames.is_empty() {
                let outer = reading.walk.frames.iter().rev().map(|it| it.function.address()).collect();
                first = Some((outer, recorder.node_of_running(&reading.walk)));
            }
        }
        first.map(|(_, node)| node).or(later).unwrap_or_else(|| {
            let unread = recorder.engine_function(TRUNCATED);
            recorder.profile.stacks.call(None, unread, 0)
        })
    }
}

/// Copies the stack around where it was a moment ago, and gives the registers from between the two copies.
fn copy(
    worker: &Worker,
    Registers { page, page_end, stack_top, frame }: Registers,
    window: &mut Window,
) -> Option<Registers> {
    // The frame of a generator lies on the heap.
    let centre = if (page..page_end).contains(&frame) { frame } else { stack_top };
    let (inner, end) = (centre.saturating_sub(INNER.0).max(page), centre.saturating_add(INNER.1).min(page_end));
    let (start, inner_len) = (inner.saturating_sub(OUTER).max(page), end.checked_sub(inner)?);
    window.start = start;
    window.bytes.resize(end - start, 0);
    window.earlier.resize(inner_len, 0);
    let (outer_bytes, inner_bytes) = window.bytes.split_at_mut(inner - start);
    worker.registers([(start, outer_bytes), (inner, &mut window.earlier)], (inner, inner_bytes))
}

fn check<'a>(
    memory: View<'a>,
    (top, status): (usize, &Status),
    links: &mut FxHashMap<Link, (Verdict, bool)>,
    trusted: Option<Link>,
    recorder: &mut Recorder,
) -> Reading<'a> {
    let mut walk = Walk::until(Stack::at(memory, top), status.is_in_shutdown, |_, len| len == MAX_DEPTH);
    // A frame that is being filled with arguments has no caller yet.
    let is_rooted = walk.frames.len() == MAX_DEPTH
        || walk.is_complete && walk.frames.last().map_or(top == 0, |root| root.frame.is_by_engine());

    let (mut sound, mut flaw, mut corrections) = (0, None, Vec::new());
    for (at, callee) in walk.frames.iter().enumerate().rev().filter(|_| is_rooted) {
        let caller = walk.frames.get(at + 1);
        let (function, opline) = caller.map_or((0, 0), |it| (it.function.address(), it.frame.opline()));
        let link = (function, opline, callee.function.address(), callee.frame.is_by_engine());
        let known = links.get(&link).copied();
        // The name of a trampoline cannot be trusted, so the recorder leaves its frame out.
        let is_function = known.is_some_and(|(_, is_lasting)| is_lasting)
            || recorder.name(callee.function).is_ok()
            || callee.function.is_builtin().and(callee.function.is_trampoline()) == Some(true);
        let verdict = match (known, caller) {
            _ if !is_function => Verdict::Impossible,
            (Some((verdict, _)), _) => verdict,
            (None, Some(caller)) => calls::judge((caller.function, opline), callee.function, link.3, memory),
            // A callback whose caller is not yet set looks like the outermost frame, which is a script until that ends.
            (None, None) if status.is_in_shutdown || callee.function.is_nameless() => Verdict::Possible,
            (None, None) => Verdict::Impossible,
        };
        if known.is_none() && verdict != Verdict::Impossible {
            make_room(links).insert(link, (verdict, callee.function.lasting_identity().is_some()));
        }
        let frame = caller.map_or(0, |caller| caller.frame.address());
        // Only a caller that stayed for both copies is known to have been there in between.
        let has_stayed = |frame, function| Frame::at(memory.other_copy(), frame).function_address() == function;
        let is_sound = match verdict {
            Verdict::Named(true_opline) => {
                let saved_at = frame.wrapping_add(offset!(memory, zend_execute_data.opline));
                corrections.extend((true_opline != opline).then_some((saved_at, true_opline)));
                true_opline == opline || has_stayed(frame, function)
            }
            // To ask that a closure stay too would give its first moments to the call before it.
            Verdict::Dynamic if callee.frame.runs_closure() => has_stayed(frame, function),
            Verdict::Dynamic | Verdict::Possible => {
                frame == 0 || has_stayed(frame, function) && has_stayed(callee.frame.address(), link.2)
            }
            Verdict::Impossible => trusted == Some(link),
        };
        if !is_sound {
            flaw = Some(link);
            break;
        }
        sound += 1;
    }
    let is_whole = is_rooted && sound == walk.frames.len();
    walk.frames.drain(..walk.frames.len() - sound);
    Reading { walk, memory, is_whole, flaw, corrections }
}

impl Reading<'_> {
    /// Whether both copies have the same calls.
    fn is_still(&self) -> bool {
        self.walk.frames.iter().enumerate().all(|(at, walked)| {
            let other = Frame::at(self.memory.other_copy(), walked.frame.address());
            other.function_address() == walked.function.address()
                && (at == 0 || other.opline() == walked.frame.opline())
        })
    }

    /// With a marker for what the innermost frame is busy with, if PHP has stayed there for long enough to tell.
    fn node(&self, worker: &Worker, is_still: bool, recorder: &mut Recorder) -> NodeId {
        if !self.walk.is_complete {
            recorder.summary.warn(&format!("Stacks deeper than {MAX_DEPTH} frames lack their outer end."));
        }
        let id = MarkerId { anchor: self.walk.frames.first().map_or(0, |leaf| leaf.frame.address()), serial: 0 };
        if is_still && self.is_compiling(&worker.php) == Some(true) {
            let marker = recorder.marker(&[(Kind::Engine, COMPILE.as_bytes())]);
            recorder.markers.open(id, marker);
        }
        let node = recorder.node_of_running(&self.walk);
        recorder.markers.close(id);
        is_still.then(|| self.statement_below(node, worker, recorder)).flatten().unwrap_or(node)
    }

    fn statement_below(&self, node: NodeId, worker: &Worker, recorder: &mut Recorder) -> Option<NodeId> {
        let stacks = &recorder.profile.stacks;
        let function = Some(&stacks[stacks[stacks[node].frame].function]).filter(|it| it.kind == Kind::Builtin)?;
        let shape = statement::shape(worker, &function.name, self.walk.frames.first()?.frame)?;
        let statement = recorder.marker(&[(Kind::Query, &shape)]).functions().next()?;
        Some(recorder.profile.stacks.call(Some(node), statement, 0))
    }

    fn is_compiling(&self, php: &Interpreter) -> Option<bool> {
        if let Some(leaf) = self.walk.frames.first() {
            (leaf.function.code()?.at(leaf.frame.opline())?.opcode()? == opcode::INCLUDE_OR_EVAL).then_some(())?;
        }
        let flag = memory::word::<u8>(self.memory, php.globals.compiler.wrapping_add(php.fields.in_compilation))?;
        Some(flag != 0)
    }
}
