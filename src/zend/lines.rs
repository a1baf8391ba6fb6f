//! Which lines a frame may be running, given the last opline that it saved.
//!
//! The interpreter keeps its position in a register, and saves it only in oplines that call or may fail. So the saved
//! opline stands for itself and for all that can be reached from it without passing another that saves.

use std::mem::offset_of;

use once_cell::race::OnceBox;

use crate::memory::{self, Memory};
use crate::{Code, Opline, opcodes, sys};

/// What an opline does on its usual path, from `zend_vm_def.h`.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// Saves its position, and runs in a frame of its own.
    Call,
    /// Saves its position, and may take any time.
    Saves,
    /// Saves its position, unless the JIT has compiled it.
    SavesInTheInterpreter,
    /// Does not save it, and takes a nanosecond or so.
    Cheap,
    /// Does not save it, and takes as long as its strings are.
    Text,
    /// Does not save it, and only moves a value or jumps.
    Glue,
    /// Leaves the frame.
    End,
}

const CLASSES: [(Class, &str); 6] = [
    (Class::Call, "DO_FCALL DO_ICALL DO_UCALL DO_FCALL_BY_NAME INCLUDE_OR_EVAL"),
    (
        Class::SavesInTheInterpreter,
        "ASSIGN ASSIGN_OP ASSIGN_DIM ASSIGN_DIM_OP ASSIGN_OBJ ASSIGN_OBJ_OP FETCH_OBJ_R FETCH_DIM_W FETCH_OBJ_W DIV \
         ISSET_ISEMPTY_DIM_OBJ PRE_INC_OBJ POST_INC_OBJ",
    ),
    (
        Class::Cheap,
        "ADD SUB MUL MOD SL SR BW_OR BW_AND BW_XOR BW_NOT IS_EQUAL IS_NOT_EQUAL IS_SMALLER IS_SMALLER_OR_EQUAL \
         IS_IDENTICAL IS_NOT_IDENTICAL CASE PRE_INC PRE_DEC POST_INC POST_DEC FETCH_DIM_R FE_FETCH_R STRLEN COUNT \
         IN_ARRAY SWITCH_LONG SWITCH_STRING",
    ),
    (Class::Text, "CONCAT FAST_CONCAT ROPE_END"),
    (
        Class::Glue,
        "NOP OP_DATA JMP JMPZ JMPNZ JMPZNZ JMPZ_EX JMPNZ_EX JMP_NULL JMP_FRAMELESS BOOL BOOL_NOT QM_ASSIGN COPY_TMP \
         INIT_FCALL INIT_FCALL_BY_NAME INIT_NS_FCALL_BY_NAME SEND_VAL SEND_VAL_EX SEND_VAR SEND_VAR_EX RECV RECV_INIT \
         CHECK_FUNC_ARG SEND_FUNC_ARG ROPE_INIT ROPE_ADD TYPE_CHECK ISSET_ISEMPTY_CV FETCH_CONSTANT FETCH_THIS \
         FE_FREE BIND_GLOBAL VERIFY_RETURN_TYPE BEGIN_SILENCE END_SILENCE",
    ),
    (Class::End, "RETURN RETURN_BY_REF GENERATOR_RETURN THROW EXIT"),
];

/// No more oplines than this are followed.
const MAX_REACH: usize = 512;
/// A line that has fewer cheap oplines does not widen a range: one after the saved opline, and one before it, where a
/// loop's own test and step are.
const ENOUGH: (usize, usize) = (2, 4);

fn class(opcode: u8) -> Class {
    static BY_OPCODE: OnceBox<[Class; 256]> = OnceBox::new();
    let by_name = |opcode: usize| {
        let name = opcodes::name(opcode as u8);
        CLASSES.iter().find(|(_, names)| names.split(' ').any(|it| it == name)).map_or(Class::Saves, |row| row.0)
    };
    BY_OPCODE.get_or_init(|| Box::new(std::array::from_fn(by_name)))[usize::from(opcode)]
}

impl<M: Memory> Code<M> {
    /// The first and the last line on which time may pass while `saved` is the saved opline of the innermost frame.
    pub fn lines_from(self, saved: Opline<M>, has_jit: bool) -> Option<(u32, u32)> {
        let own = saved.line()?;
        let mut reached = vec![saved];
        // Each is the first and the last opline of a loop that can go round without saving.
        let mut loops = Vec::new();
        let mut next = 0;
        while let Some(&opline) = reached.get(next).filter(|_| reached.len() < MAX_REACH) {
            next += 1;
            for successor in self.successors(opline)?.into_iter().flatten() {
                if !successor.is_silent(has_jit)? {
                    continue;
                } else if reached.iter().all(|known| known.index != successor.index) {
                    reached.push(successor);
                }
                if successor.index <= opline.index {
                    loops.push(successor.index..=opline.index);
                }
            }
        }
        let is_reached = |index| reached.iter().any(|it| it.index == index && it.is_silent(has_jit) == Some(true));
        loops.retain(|span| span.clone().all(is_reached));

        let mut work = Vec::new();
        for opline in &reached[1..] {
            let is_repeated = loops.iter().any(|span| span.contains(&opline.index));
            let amount = match class(opline.opcode()?) {
                Class::Glue => continue,
                Class::Text => ENOUGH.1,
                _ if is_repeated => ENOUGH.1,
                _ => 1,
            };
            work.push((opline.line()?, amount));
        }
        work.sort_unstable();
        let busy = work.chunk_by(|a, b| a.0 == b.0).filter(|line| {
            line.iter().map(|it| it.1).sum::<usize>() >= if line[0].0 > own { ENOUGH.0 } else { ENOUGH.1 }
        });
        Some(busy.fold((own, own), |(first, last), line| (first.min(line[0].0), last.max(line[0].0))))
    }

    /// Whether a frame whose saved opline was `saved`, and which then answered an interrupt at `head`, had left
    /// `saved` behind for the loop that `head` begins. Only an opline that takes no time of its own is given up.
    pub fn has_entered_loop(self, saved: Opline<M>, head: Opline<M>) -> Option<bool> {
        const CONDITION_LEN: usize = 32;
        let is_quick = !matches!(class(saved.opcode()?), Class::Saves | Class::SavesInTheInterpreter | Class::Text);
        if !is_quick && u32::from(saved.opcode()?) != sys::ZEND_ASSIGN {
            return Some(false);
        }
        let last = match u32::from(head.opcode()?) {
            sys::ZEND_FE_FETCH_R | sys::ZEND_FE_FETCH_RW => {
                return Some(saved.index >= self.successors(head)?[1]?.index);
            }
            // `for` and `while` begin with a jump over the body to the condition, which ends in the jump back.
            _ => {
                let entry =
                    self.nth(head.index.checked_sub(1)?).filter(|it| it.opcode() == Some(sys::ZEND_JMP as u8))?;
                let condition = self.successors(entry)?[1]?.index;
                (condition..).take(CONDITION_LEN).map_while(|index| self.nth(index)).find(|&opline| {
                    self.successors(opline).and_then(|it| it[1]).is_some_and(|back| back.index == head.index)
                })?
            }
        };
        Some(!(head.index..=last.index).contains(&saved.index))
    }

    /// The opline that follows, if this one can fall through, and the one that it can jump to.
    fn successors(self, opline: Opline<M>) -> Option<[Option<Opline<M>>; 2]> {
        const JUMP_IN_OPERAND: u32 = 0x20;
        const JUMP_IN_EXTENSION: u32 = 0x0300_0000;
        let opcode = opline.opcode()?;
        // SAFETY: it reads a constant table, and checks the number.
        let flags = unsafe { sys::zend_get_opcode_flags(opcode) };
        let fields = [
            (flags & 0xf0 == JUMP_IN_OPERAND, offset_of!(sys::zend_op, op1)),
            (flags >> 8 & 0xf0 == JUMP_IN_OPERAND, offset_of!(sys::zend_op, op2)),
            (flags & 0x0f00_0000 == JUMP_IN_EXTENSION, offset_of!(sys::zend_op, extended_value)),
        ];
        let target = fields.iter().find(|(is_jump, _)| *is_jump).and_then(|(_, field)| {
            let distance: i32 = memory::word(opline.memory, opline.address + field)?;
            self.at(opline.address.wrapping_add_signed(distance as isize))
        });
        let falls_through = u32::from(opcode) != sys::ZEND_JMP && class(opcode) != Class::End;
        Some([self.nth(opline.index + 1).filter(|_| falls_through), target])
    }
}

impl<M: Memory> Opline<M> {
    /// Whether it runs without saving its position.
    fn is_silent(self, has_jit: bool) -> Option<bool> {
        Some(match class(self.opcode()?) {
            Class::Cheap | Class::Text | Class::Glue => true,
            Class::SavesInTheInterpreter => has_jit,
            Class::Call | Class::Saves | Class::End => false,
        })
    }
}
