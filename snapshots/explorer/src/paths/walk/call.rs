//! Puts inputs into the machine, calls a function with them.

use spandrel_context::Gpr;
use spandrel_emulator::Word;
use spandrel_expr::{ExprId, Model, VarId};
use spandrel_image::signature::{Register, Type};

use super::{PRINTED, Walker};
use crate::paths::plan::Slot;
use crate::paths::{Call, Destination, Object, arena};

/// Nothing is mapped there.
pub(super) const RETURN_ADDRESS: u64 = arena::STACK.end;
const PRINTED_BITS: u32 = 16;
pub(super) const RESULT_REGISTERS: [Gpr; 2] = [Gpr::Rax, Gpr::Rdx];
pub(super) const MAPPED: &str = "the plan's memory is mapped";

pub(super) fn fill(slots: &[Slot], first: VarId, model: &Model, bytes: &mut [u8]) {
    for (slot, variable) in slots.iter().zip(first.0..) {
        slot.put(slot.bits_for(model.get(VarId(variable))), bytes);
    }
}

impl Walker<'_> {
    pub(super) fn place_inputs(&mut self) {
        let plan = self.plan;
        plan.mappings().into_iter().for_each(|range| self.machine.map(range));
        for variable in &plan.declarations.variables {
            let start = self.placement.bias + variable.offset;
            let end = start.saturating_add(plan.types().size(variable.ty));
            self.machine.declare_object(start..end);
            self.machine.declare_redzone(end..end.saturating_add(variable.padding), false);
        }
        for literal in &plan.instrumentation.literals {
            self.machine.declare_object(self.placement.bias + literal.start..self.placement.bias + literal.end);
        }
        for object in plan.pointees() {
            self.machine.declare_redzone(arena::pages(&object).start..object.start, false);
            self.machine.declare_object(object);
        }
        assert_eq!(self.machine.exprs_mut().new_var(PRINTED_BITS), PRINTED);
        self.inputs = self.new_variables(&plan.slots, None);
        plan.inputs().for_each(|object| self.write_input(object));
    }

    /// Gives the object what it holds on entry.
    pub(in crate::paths) fn write_input(&mut self, object: &Object) {
        let (plan, address) = (self.plan, self.placement.actual(object.address));
        self.machine.write_bytes(address, &self.placement.contents(plan, object, &plan.blank_input)).expect(MAPPED);
        for index in plan.slots_of(object) {
            self.write_slot(address.wrapping_sub(object.start as u64), &plan.slots[index], self.inputs[index]);
        }
    }

    /// All input objects under `model`.
    pub(in crate::paths) fn input(&self, model: &Model) -> Vec<u8> {
        let mut bytes = self.plan.blank_input.clone();
        fill(&self.plan.slots, VarId(PRINTED.0 + 1), model, &mut bytes);
        bytes
    }

    /// A precondition or an oracle has its own budget, and no loop bound.
    pub(in crate::paths) fn begin_call(&mut self, call: &Call, judging: bool) {
        (self.state.pending, self.state.steps, self.state.judging) = (None, 0, judging);
        if call.result.is_none() {
            self.machine.set_register(Gpr::Rdi, self.plan.result_cell.into());
        }
        for argument in &call.arguments {
            let mut word = self.machine.read(argument.from, argument.size).expect(MAPPED);
            if argument.signed {
                let narrow = self.machine.expr(word, 8 * argument.size);
                let wide = self.machine.exprs_mut().sext(narrow, 64);
                word = self.machine.word(wide);
            }
            match argument.to {
                Destination::Register(register) => self.set(register, &Gpr::ARGUMENTS, word),
                Destination::Memory(address) => self.machine.write(address, 8, word).expect(MAPPED),
            }
        }
        self.machine.write(call.stack_pointer - 8, 8, RETURN_ADDRESS.into()).expect(MAPPED);
        self.machine.set_register(Gpr::Rsp, (call.stack_pointer - 8).into());
        self.machine.jump(self.placement.bias + call.function.start);
        self.machine.begin_unit();
    }

    /// Moves the result of the function under test, which has returned, into its cell.
    pub(in crate::paths) fn store_result(&mut self) {
        let plan = self.plan;
        for (address, &register) in (plan.result_cell..).step_by(8).zip(plan.call.result.iter().flatten()) {
            let word = match register {
                Register::Integer(index) => self.machine.register(RESULT_REGISTERS[usize::from(index)]),
                Register::Vector(index) => self.machine.float_register(index),
            };
            self.machine.write(address, 8, word).expect(MAPPED);
        }
    }

    /// Whether the function, which has returned, gives 0. `None` unless that is an integer which the path alone decides.
    pub(in crate::paths) fn returns_zero(&mut self) -> Option<bool> {
        let (call, word) = (&self.plan.call, self.machine.register(Gpr::Rax));
        let returns = self.plan.types().get(call.function.prototype.returns);
        if !matches!(returns, Type::Bool | Type::Enum { .. } | Type::Integer { size: ..=8, .. }) {
            return None;
        }
        let result = self.machine.expr(word, 8 * call.result_size as u8);
        self.machine.exprs().as_const(result).map(|result| result == 0)
    }

    /// Of a path that has exited. `exit`, `_exit` and the system call all have it as their first argument.
    pub(in crate::paths) fn exit_code(&mut self) -> u8 {
        self.machine.register(Gpr::Rdi).bits as u8
    }

    /// The condition that a precondition or an oracle, which has returned, says no.
    pub(in crate::paths) fn says_no(&mut self, call: &Call) -> ExprId {
        let word = self.machine.register(Gpr::Rax);
        let result = self.machine.expr(word, 8 * call.result_size as u8);
        self.machine.exprs_mut().is_zero(result)
    }

    pub(super) fn set(&mut self, register: Register, integers: &[Gpr], word: Word) {
        match register {
            Register::Integer(index) => self.machine.set_register(integers[usize::from(index)], word),
            Register::Vector(index) => self.machine.set_float_register(index, word),
        }
    }

    /// Makes a variable for each slot, holds it to its domain, and gives the slot's value. They start as those
    /// from `like` on are, if it is given.
    pub(super) fn new_variables(&mut self, slots: &[Slot], like: Option<VarId>) -> Vec<ExprId> {
        let mut variables = Vec::new();
        let value = |slot: &Slot| {
            let variable = self.machine.exprs_mut().new_var(slot.variable_width());
            // A task's model has values for the stub calls of its prefix already.
            if self.machine.model().values().len() <= variable.index() {
                let earlier = like.map(|first| self.machine.model().get(VarId(first.0 + variables.len() as u32)));
                self.machine.model_mut().set(variable, earlier.unwrap_or_else(|| slot.first_value(variable.0)));
            }
            let variable = self.machine.exprs().var(variable);
            variables.push(variable);
            for constraint in slot.constraints(self.machine.exprs_mut(), &variables) {
                self.machine.assume(constraint);
            }
            slot.expression(self.machine.exprs_mut(), variable)
        };
        slots.iter().map(value).collect()
    }

    /// The slot's bits are 0 before.
    pub(super) fn write_slot(&mut self, base: u64, slot: &Slot, value: ExprId) {
        let (address, shift) = (base.wrapping_add(slot.bit_offset as u64 / 8), slot.bit_offset as u32 % 8);
        if shift == 0 && slot.bits.is_multiple_of(8) {
            let word = self.machine.word(value);
            return self.machine.write(address, slot.bits as u8 / 8, word).expect(MAPPED);
        }
        let exprs = self.machine.exprs_mut();
        let wide = exprs.zext(value, 128);
        let placed = exprs.binary_const(spandrel_expr::Op::Shl, wide, shift.into());
        for (address, byte) in (address..).zip(0..(shift + slot.bits).div_ceil(8)) {
            let old = self.machine.read(address, 1).expect(MAPPED);
            let old = self.machine.expr(old, 8);
            let exprs = self.machine.exprs_mut();
            let part = exprs.extract(placed, 8 * byte, 8);
            let new = exprs.or(old, part);
            let word = self.machine.word(new);
            self.machine.write(address, 1, word).expect(MAPPED);
        }
    }
}
