//! Whether one frame can have called another.
//!
//! PHP runs on while its stack is copied, so a copy may join frames that never ran together. But a caller waits at an
//! opline that calls, and most such oplines name their function.

use prof_vm::opcode::*;
use prof_vm::{Code, Function, Memory, constant, field, memory};

use super::memory::View;

/// How many oplines the arguments of one call may take, and how far a caller may have moved on from a call.
const REACH: u32 = 256;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Verdict {
    /// The opline at this address calls the function by its name.
    Named(usize),
    /// The caller waits at a call whose function is in a variable, as a closure is.
    Dynamic,
    /// The code does not tell what is called: a callback, a generator, a file or a magic method.
    Possible,
    Impossible,
}

/// `opline` is the one that the caller has saved. `is_by_engine` says that C code has started the callee.
pub fn judge(
    (caller, opline): (Function<View>, usize),
    callee: Function<View>,
    is_by_engine: bool,
    memory: View,
) -> Verdict {
    let name = field!(memory, callee.address(), zend_op_array.function_name);
    let name = name.and_then(|name| memory::string(memory, name));
    // The frame at the base of a fiber is built in, and has no name.
    let is_fibers_base = name.is_none() && callee.is_builtin() == Some(true);
    let otherwise = if is_by_engine || is_fibers_base { Verdict::Possible } else { Verdict::Impossible };
    let Some((code, saved)) = caller.code().and_then(|code| Some((code, code.at(opline)?))) else { return otherwise };
    let Some(name) = name else {
        return if saved.opcode() == Some(INCLUDE_OR_EVAL) { Verdict::Possible } else { otherwise };
    };
    let calls = Calls { memory, code };
    let is_named_at = |&index: &u32| calls.target(index).flatten().is_some_and(|target| is_same(&target, &name));
    if is_named_at(&saved.index) {
        return Verdict::Named(opline);
    }
    let is_magic = [&b"__call"[..], b"__callStatic"].iter().any(|magic| name.eq_ignore_ascii_case(magic));
    match calls.target(saved.index) {
        _ if is_by_engine => return Verdict::Possible,
        Some(None) => return Verdict::Dynamic,
        Some(Some(_)) if is_magic => return Verdict::Possible,
        _ => {}
    }
    // The callee has returned, and its caller has gone on, perhaps to the start of a loop.
    let before = (saved.index.saturating_sub(REACH)..saved.index).rev();
    let after = saved.index + 1..code.len.min(saved.index.saturating_add(REACH));
    before.chain(after).find(is_named_at).map_or(Verdict::Impossible, |index| Verdict::Named(calls.address(index)))
}

/// A call in a namespace may end at the global function of the same name.
fn is_same(one: &[u8], other: &[u8]) -> bool {
    let [one, other] = [one, other].map(|name| name.rsplit(|&byte| byte == b'\\').next().unwrap_or_default());
    one.eq_ignore_ascii_case(other)
}

struct Calls<'a> {
    memory: View<'a>,
    code: Code<View<'a>>,
}

impl Calls<'_> {
    fn address(&self, index: u32) -> usize {
        self.code.start.wrapping_add(index as usize * self.memory.layout().structures.zend_op.size_of)
    }

    /// `None` unless this opline makes a call; and then the name of its function, if the code has that.
    fn target(&self, index: u32) -> Option<Option<Vec<u8>>> {
        let is_call = |opcode| matches!(opcode, DO_FCALL | DO_ICALL | DO_UCALL | DO_FCALL_BY_NAME);
        is_call(self.code.nth(index)?.opcode()?).then_some(())?;
        // Calls among the arguments begin and end in between.
        let mut nested = 0;
        for index in (index.saturating_sub(REACH)..index).rev() {
            match self.code.nth(index)?.opcode()? {
                opcode if is_call(opcode) || opcode == CALLABLE_CONVERT => nested += 1,
                opcode if !begins_call(opcode) => {}
                _ if nested > 0 => nested -= 1,
                NEW => return Some(Some(b"__construct".to_vec())),
                INIT_DYNAMIC_CALL | INIT_USER_CALL | INIT_PARENT_PROPERTY_HOOK_CALL => break,
                _ => return Some(self.second_operand(self.address(index))),
            }
        }
        Some(None)
    }

    /// If it is a literal string, which lies at a distance from its opline.
    fn second_operand(&self, opline: usize) -> Option<Vec<u8>> {
        let memory = self.memory;
        (u32::from(field!(memory, opline, zend_op.op2_type)?) == constant!(memory, IS_CONST)).then_some(())?;
        let literal = opline.wrapping_add_signed(field!(memory, opline, zend_op.op2)? as i32 as isize);
        memory::string(memory, memory::word(memory, literal)?)
    }
}

fn begins_call(opcode: u8) -> bool {
    [INIT_FCALL, INIT_FCALL_BY_NAME, INIT_NS_FCALL_BY_NAME, INIT_METHOD_CALL, INIT_STATIC_METHOD_CALL].contains(&opcode)
        || [NEW, INIT_DYNAMIC_CALL, INIT_USER_CALL, INIT_PARENT_PROPERTY_HOOK_CALL].contains(&opcode)
}
