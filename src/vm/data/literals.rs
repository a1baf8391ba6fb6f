//! The literals in a function's code.

use super::table::ZVAL;
use super::value::{Data, Text};
use crate::code::{Code, Opline};
use crate::function::Function;
use crate::memory::{self, Memory};
use crate::opcode::*;
use crate::{constant, field, offset};

/// An operand's type, and its offset or number.
pub(super) type Operand = (u32, u32);

/// An argument is looked for among this many oplines before its call.
const MAX_ARGUMENTS_LEN: u32 = 256;

/// The opcodes that end and begin a call.
const CALL_ENDS: [u8; 5] = [DO_FCALL, DO_ICALL, DO_UCALL, DO_FCALL_BY_NAME, CALLABLE_CONVERT];
const FUNCTION_STARTS: [u8; 3] = [INIT_FCALL, INIT_FCALL_BY_NAME, INIT_NS_FCALL_BY_NAME];
const OTHER_STARTS: [u8; 6] =
    [NEW, INIT_METHOD_CALL, INIT_STATIC_METHOD_CALL, INIT_DYNAMIC_CALL, INIT_USER_CALL, INIT_PARENT_PROPERTY_HOOK_CALL];

impl<M: Memory> Function<M> {
    /// Whether an opline is the mark before the first statement, in code that was compiled with such marks.
    pub fn is_at_first_statement(self, opline: usize) -> bool {
        let first = self.code().and_then(|code| code.oplines().find(|it| it.opcode() == Some(EXT_STMT)));
        first.is_some_and(|first| first.address == opline)
    }

    /// The last bytes of its file's path, if that has so many.
    pub fn end_of_path<const LEN: usize>(self) -> Option<[u8; LEN]> {
        let (memory, path) = (self.memory, field!(self.memory, self.address, zend_op_array.filename)?);
        let start = offset!(memory, zend_string.val) + field!(memory, path, zend_string.len)?.checked_sub(LEN)?;
        memory::word(memory, path.wrapping_add(start))
    }

    pub fn literals(self) -> impl Iterator<Item = Data<M>> {
        let (memory, address) = (self.memory, self.address);
        let first = field!(memory, address, zend_op_array.literals).unwrap_or(0);
        let count = self.code().and_then(|_| field!(memory, address, zend_op_array.last_literal)).unwrap_or(0);
        (0..count as usize).filter_map(move |index| Data::at(memory, first.wrapping_add(index * ZVAL)))
    }
}

impl<M: Memory> Opline<M> {
    /// The two operands and the result.
    pub(super) fn operands(self) -> Option<[Operand; 3]> {
        let operand = |kind: usize, value: usize| {
            // The upper bits of a result's type mark a comparison that jumps by itself.
            let kind = u32::from(memory::word::<u8>(self.memory, self.address + kind)?) & 0x0f;
            Some((kind, memory::word(self.memory, self.address + value)?))
        };
        Some([
            operand(offset!(self.memory, zend_op.op1_type), offset!(self.memory, zend_op.op1))?,
            operand(offset!(self.memory, zend_op.op2_type), offset!(self.memory, zend_op.op2))?,
            operand(offset!(self.memory, zend_op.result_type), offset!(self.memory, zend_op.result))?,
        ])
    }

    /// The address of a literal operand's zval.
    pub(super) fn constant(self, (kind, distance): Operand) -> Option<usize> {
        (kind == constant!(self.memory, IS_CONST)).then(|| self.address.wrapping_add_signed(distance as i32 as isize))
    }

    /// The position, from 1, and the value of a literal that this opline passes to a function.
    pub fn sent_literal(self) -> Option<(u32, Data<M>)> {
        matches!(self.opcode()?, SEND_VAL | SEND_VAL_EX).then_some(())?;
        let [value, (kind, position), _] = self.operands()?;
        // A named argument has its name there.
        (kind != constant!(self.memory, IS_CONST)).then_some((position, Data::at(self.memory, self.constant(value)?)?))
    }
}

impl<M: Memory> Code<M> {
    /// If an opline calls a `preg_*` function with a literal pattern, that pattern.
    pub fn literal_pattern(self, call: Opline<M>) -> Option<Text<M>> {
        let is_preg = |name: &[u8]| name.starts_with(b"preg_") && name != b"preg_quote";
        if let Some(callee) = call.frameless_callee() {
            is_preg(&callee.describe()?.name?).then_some(())?;
            return Data::at(call.memory, call.constant(call.operands()?[0])?)?.text();
        }
        let (pattern, start) = self.literal_argument(call, 0)?;
        FUNCTION_STARTS.contains(&start.opcode()?).then_some(())?;
        let pattern = pattern.text()?;
        let name = Data::at(call.memory, start.constant(start.operands()?[1])?)?.text()?.to_vec()?;
        is_preg(name.to_ascii_lowercase().rsplit(|&byte| byte == b'\\').next()?).then_some(pattern)
    }

    /// An argument of the call that an opline makes, if it is a literal, and the opline that begins that call.
    pub fn literal_argument(self, call: Opline<M>, index: u32) -> Option<(Data<M>, Opline<M>)> {
        CALL_ENDS.contains(&call.opcode()?).then_some(())?;
        // Other calls can lie within the arguments.
        let (mut depth, mut argument) = (0u32, None);
        for at in (call.index.saturating_sub(MAX_ARGUMENTS_LEN)..call.index).rev() {
            let opline = self.nth(at)?;
            let opcode = opline.opcode()?;
            if CALL_ENDS.contains(&opcode) {
                depth += 1;
            } else if FUNCTION_STARTS.contains(&opcode) || OTHER_STARTS.contains(&opcode) {
                let Some(outer) = depth.checked_sub(1) else { return Some((argument?, opline)) };
                depth = outer;
            } else if let Some((_, literal)) =
                opline.sent_literal().filter(|it| depth == 0 && it.0.checked_sub(1) == Some(index))
            {
                argument = Some(literal);
            }
        }
        None
    }
}
