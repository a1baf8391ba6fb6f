//! The variables, the arguments and the object of a frame.

use super::table::{self, ZVAL};
use super::value::{Class, Data, Instance, Text};
use crate::code::Opline;
use crate::frame::Frame;
use crate::function::Function;
use crate::memory::{self, Memory, type_of};
use crate::opcode::*;
use crate::{constant, field, offset};

/// Where a function keeps a variable. It is valid for the frames of that function alone.
pub struct Variable {
    index: u32,
    name: Vec<u8>,
    /// For a parameter that must still hold the argument.
    writes: Option<Writes>,
}

/// What a function's code can put in a parameter.
struct Writes {
    /// The first opline at which it may hold what only running the code could tell.
    from: u32,
    /// The addresses of the literal strings that are assigned to it anywhere.
    literals: Vec<usize>,
}

impl<M: Memory> Function<M> {
    /// The class that declares it.
    pub fn scope(self) -> Option<Class<M>> {
        let class = field!(self.memory, self.address, zend_op_array.scope)?;
        (class != 0).then_some(Class(self.memory, class))
    }

    pub fn is_static(self) -> bool {
        self.flags().is_some_and(|flags| flags & constant!(self.memory, ZEND_ACC_STATIC) != 0)
    }

    /// A local variable, whatever it holds by now.
    pub fn variable(self, name: &[u8]) -> Option<Variable> {
        let index = (0..).map_while(|index| self.variable_name(index)).position(|it| it.is(name))?;
        Some(Variable { index: index as u32, name: name.to_vec(), writes: None })
    }

    /// A declared parameter, for as long as it holds the argument that was passed.
    pub fn parameter(self, index: u32) -> Option<Variable> {
        (index < field!(self.memory, self.address, zend_op_array.num_args)?).then_some(())?;
        Some(Variable { index, name: self.variable_name(index)?.to_vec()?, writes: Some(self.writes(index)?) })
    }

    fn variable_name(self, index: u32) -> Option<Text<M>> {
        let (memory, address) = (self.memory, self.address);
        self.code().filter(|code| code.len > 0)?;
        (index < field!(memory, address, zend_op_array.last_var)?).then_some(())?;
        let names = field!(memory, address, zend_op_array.vars)?;
        Some(Text(memory, memory::word(memory, names.wrapping_add(index as usize * size_of::<usize>()))?))
    }

    fn writes(self, index: u32) -> Option<Writes> {
        let code = self.code()?;
        let mut writes = Writes { from: code.len, literals: Vec::new() };
        for opline in code.oplines() {
            match opline.assigned(slot_offset(self.memory, index) as u32)? {
                Assigned::Nothing => {}
                Assigned::Literal(address) => writes.literals.push(address),
                Assigned::Anything => writes.from = writes.from.min(opline.index),
            }
        }
        // A loop around the assignment leads back to oplines before it.
        for index in (0..code.len).rev() {
            if let Some(target) = code.successors(code.nth(index)?)?[1].filter(|_| index >= writes.from) {
                writes.from = writes.from.min(target.index);
            }
        }
        Some(writes)
    }
}

/// Where a frame has a variable, or a built-in function its argument.
fn slot_offset(memory: impl Memory, index: u32) -> usize {
    offset!(memory, zend_execute_data.size_of).next_multiple_of(ZVAL) + index as usize * ZVAL
}

enum Assigned {
    /// Or a value that shows by its type that it is no argument.
    Nothing,
    Literal(usize),
    Anything,
}

impl<M: Memory> Opline<M> {
    /// What this opline puts in the variable at an offset in the frame. One that is passed by reference shows that by
    /// its type.
    fn assigned(self, variable: u32) -> Option<Assigned> {
        let [first, second, result] = self.operands()?;
        let is_it = |(kind, value): (u32, u32)| kind == constant!(self.memory, IS_CV) && value == variable;
        let source = match self.opcode()? {
            RECV | RECV_INIT => return Some(Assigned::Nothing),
            ASSIGN if is_it(first) => self.constant(second),
            QM_ASSIGN if is_it(result) => self.constant(first),
            ASSIGN_OP | ASSIGN_DIM | ASSIGN_DIM_OP if is_it(first) => None,
            PRE_INC..=POST_DEC if is_it(first) => None,
            FE_FETCH_R if is_it(second) => None,
            _ if is_it(result) => None,
            _ => return Some(Assigned::Nothing),
        };
        Some(match source.map(|zval| Data::at(self.memory, zval)) {
            Some(Some(Data::Text(text))) => Assigned::Literal(text.1),
            Some(None | Some(Data::Bool(_))) => Assigned::Nothing,
            _ => Assigned::Anything,
        })
    }
}

impl<M: Memory> Frame<M> {
    fn slot(self, index: u32) -> usize {
        self.address.wrapping_add(slot_offset(self.memory, index))
    }

    fn this_slot(self) -> usize {
        self.address.wrapping_add(offset!(self.memory, zend_execute_data.This))
    }

    fn argument_count(self) -> Option<u32> {
        memory::word(self.memory, self.this_slot().wrapping_add(offset!(self.memory, zval.u2)))
    }

    /// For the frame of a built-in function.
    pub fn builtin_argument(self, index: u32) -> Option<Data<M>> {
        (index < self.argument_count()?).then(|| Data::at(self.memory, self.slot(index)))?
    }

    pub fn this(self) -> Option<Instance<M>> {
        (type_of(self.memory, self.this_slot())? == constant!(self.memory, IS_OBJECT)).then_some(())?;
        Data::at(self.memory, self.this_slot())?.object()
    }

    /// For a static method, the class on which it was called, if that inherits it.
    pub fn called_class(self) -> Option<Class<M>> {
        let function = self.function().filter(|function| function.is_static())?;
        (type_of(self.memory, self.this_slot())? != constant!(self.memory, IS_OBJECT)).then_some(())?;
        let class: usize = memory::word(self.memory, self.this_slot())?;
        (class != 0 && class != function.scope()?.1).then_some(Class(self.memory, class))
    }

    /// `variable` must be one of this frame's function.
    pub fn read(self, variable: &Variable) -> Option<Data<M>> {
        let (memory, mut zval) = (self.memory, self.slot(variable.index));
        let flags: u32 = memory::word(memory, self.this_slot().wrapping_add(offset!(self.memory, zval.u1)))?;
        // A file that the function includes takes its variables over, and leaves stale copies in the frame.
        if flags & constant!(memory, ZEND_CALL_HAS_SYMBOL_TABLE) != 0 {
            let symbols = field!(memory, self.address, zend_execute_data.symbol_table)?;
            zval = table::find(memory, symbols, &variable.name)?;
            if type_of(memory, zval)? == constant!(self.memory, IS_INDIRECT) {
                zval = memory::word(memory, zval)?;
            }
        }
        let value = Data::at(memory, zval)?;
        let Some(writes) = &variable.writes else { return Some(value) };
        let position = self.function()?.code()?.at(self.opline()).map_or(0, |opline| opline.index);
        let is_argument = variable.index < self.argument_count()?
            && position < writes.from
            && type_of(memory, zval)? != constant!(self.memory, IS_REFERENCE)
            && !value.text().is_some_and(|text| writes.literals.contains(&text.1));
        is_argument.then_some(value)
    }
}
