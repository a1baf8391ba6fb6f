//! Which lines a frame may be running, given the last opline that it saved.
//!
//! The interpreter keeps its position in a register, and saves it only in oplines that call or may fail. So the saved
//! opline stands for itself and for all that can be reached from it without passing another that saves.

use crate::code::{Code, Opline};
use crate::field;
use crate::memory::Memory;
use crate::opcode::*;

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

/// No more oplines than this are followed.
const MAX_REACH: usize = 512;
/// A line that has fewer cheap oplines does not widen a range: one after the saved opline, and one before it, where a
/// loop's own test and step are.
const ENOUGH: (usize, usize) = (2, 4);

fn class(opcode: u8) -> Class {
    match opcode {
        DO_FCALL | DO_ICALL | DO_UCALL | DO_FCALL_BY_NAME | INCLUDE_OR_EVAL => Class::Call,
        ASSIGN
        | ASSIGN_OP
        | ASSIGN_DIM
        | ASSIGN_DIM_OP
        | ASSIGN_OBJ
        | ASSIGN_OBJ_OP
        | FETCH_OBJ_R
        | FETCH_DIM_W
        | FETCH_OBJ_W
        | DIV
        | ISSET_ISEMPTY_DIM_OBJ
        | PRE_INC_OBJ
        | POST_INC_OBJ => Class::SavesInTheInterpreter,
        ADD | SUB | MUL | MOD | SL | SR | BW_OR | BW_AND | BW_XOR | BW_NOT | IS_EQUAL | IS_NOT_EQUAL | IS_SMALLER
        | IS_SMALLER_OR_EQUAL | IS_IDENTICAL | IS_NOT_IDENTICAL | CASE | PRE_INC | PRE_DEC | POST_INC | POST_DEC
        | FETCH_DIM_R | FE_FETCH_R | STRLEN | COUNT | IN_ARRAY | SWITCH_LONG | SWITCH_STRING => Class::Cheap,
        CONCAT | FAST_CONCAT | ROPE_END => Class::Text,
        NOP
        | OP_DATA
        | JMP
        | JMPZ
        | JMPNZ
        | JMPZNZ
        | JMPZ_EX
        | JMPNZ_EX
        | JMP_NULL
        | JMP_FRAMELESS
        | BOOL
        | BOOL_NOT
        | QM_ASSIGN
        | COPY_TMP
        | INIT_FCALL
        | INIT_FCALL_BY_NAME
        | INIT_NS_FCALL_BY_NAME
        | SEND_VAL
        | SEND_VAL_EX
        | SEND_VAR
        | SEND_VAR_EX
        | RECV
        | RECV_INIT
        | CHECK_FUNC_ARG
        | SEND_FUNC_ARG
        | ROPE_INIT
        | ROPE_ADD
        | TYPE_CHECK
        | ISSET_ISEMPTY_CV
        | FETCH_CONSTANT
        | FETCH_THIS
        | FE_FREE
        | BIND_GLOBAL
        | VERIFY_RETURN_TYPE
        | BEGIN_SILENCE
        | END_SILENCE => Class::Glue,
        RETURN | RETURN_BY_REF | GENERATOR_RETURN | THROW | EXIT => Class::End,
        _ => Class::Saves,
    }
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
        if !is_quick && saved.opcode()? != ASSIGN {
            return Some(false);
        }
        let last = match head.opcode()? {
            FE_FETCH_R | FE_FETCH_RW => {
                return Some(saved.index >= self.successors(head)?[1]?.index);
            }
            // `for` and `while` begin with a jump over the body to the condition, which ends in the jump back.
            _ => {
                let entry = self.nth(head.index.checked_sub(1)?).filter(|it| it.opcode() == Some(JMP))?;
                let condition = self.successors(entry)?[1]?.index;
                (condition..).take(CONDITION_LEN).map_while(|index| self.nth(index)).find(|&opline| {
                    self.successors(opline).and_then(|it| it[1]).is_some_and(|back| back.index == head.index)
                })?
            }
        };
        Some(!(head.index..=last.index).contains(&saved.index))
    }

    /// The opline that follows, if this one can fall through, and the one that it can jump to.
    pub(crate) fn successors(self, opline: Opline<M>) -> Option<[Option<Opline<M>>; 2]> {
        let (memory, address, opcode) = (opline.memory, opline.address, opline.opcode()?);
        let distance = match opcode {
            JMP => field!(memory, address, zend_op.op1),
            JMPZ | JMPNZ | JMPZNZ | JMPZ_EX | JMPNZ_EX | JMP_SET | COALESCE | JMP_NULL | JMP_FRAMELESS | FE_RESET_R
            | FE_RESET_RW => field!(memory, address, zend_op.op2),
            FE_FETCH_R | FE_FETCH_RW | SWITCH_LONG | SWITCH_STRING => field!(memory, address, zend_op.extended_value),
            _ => None,
        };
        let target = distance.and_then(|distance| self.at(address.wrapping_add_signed(distance as i32 as isize)));
        let falls_through = opcode != JMP && class(opcode) != Class::End;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake::{FakeMemory, FakeOpline};
    use crate::function::Function;

    fn lines(oplines: &[FakeOpline], saved: u32, has_jit: bool) -> (u32, u32) {
        let memory = FakeMemory::default();
        let code = Function::at(&memory, memory.function("f", oplines)).code().unwrap();
        code.lines_from(code.nth(saved).unwrap(), has_jit).unwrap()
    }

    #[test]
    fn a_range_ends_at_the_next_opline_that_saves() {
        let oplines = [(ASSIGN, 4, None), (MUL, 5, None), (ADD, 5, None), (ASSIGN, 5, None), (CONCAT, 6, None)];
        assert_eq!([lines(&oplines, 0, false), lines(&oplines, 0, true)], [(4, 5), (4, 6)]);
    }

    #[test]
    fn a_loops_own_step_does_not_widen_its_body_unless_nothing_in_it_saves() {
        let looped = |body| [(body, 9, None), (PRE_INC, 3, None), (IS_SMALLER, 3, None), (JMPNZ, 3, Some(0))];
        assert_eq!([lines(&looped(ASSIGN_DIM), 0, false), lines(&looped(ADD), 0, false)], [(9, 9), (3, 9)]);
    }
}
