//! Faults that the processor lets pass.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use spandrel_context::{FaultKind, Flaw, PathEnding};
use spandrel_expr::{Model, Op, VarId};
use spandrel_image::signature::{FrameBase, Function, Type};

use super::{Checkpoint, End, Event, Handled, PRINTED, Walker, heap};
use crate::paths::{arena, instructions};

/// How far the fate of a loaded value is followed.
const INSTRUCTIONS_AHEAD: usize = 8;

impl Walker<'_> {
    /// A check that the compiler has added calls its handler at `at`.
    pub(super) fn failed_check(&mut self, flaw: Flaw, at: u64) -> Event {
        let offset = self.user_offset(at);
        self.has_failed_check = true;
        match flaw {
            Flaw::Overrun => self.crash(FaultKind::Bounds, at),
            Flaw::Division if self.divides_on_line_of(offset) => self.crash(FaultKind::Division, at),
            _ => Event::End(End::Crashed(PathEnding::Flawed { flaw, offset })),
        }
    }

    fn divides_on_line_of(&self, offset: u32) -> bool {
        let function = self.plan.declarations.function_at(offset.into());
        let code = function.into_iter().flat_map(|function| instructions(function, self.image));
        let mut divisions = code.filter(|it| matches!(it.mnemonic(), Mnemonic::Div | Mnemonic::Idiv));
        divisions.any(|division| self.image.source_line(division.ip()) == self.image.source_line(offset.into()))
    }

    /// A library function is about to be given an array, whose size the compiler knew.
    pub(super) fn check_fit(&mut self, is_text: bool) -> Handled {
        let (count, room) = (self.argument(0), self.argument(1));
        let last = match is_text {
            true => self.pointer_argument(0).map(|text| self.text_length(text))?,
            false => Some(count),
        };
        let Some(last) = last else { return Ok(()) };
        let exprs = self.machine.exprs_mut();
        let limit = exprs.binary_const(Op::Add, room, (!is_text).into());
        let fits = exprs.ult(last, limit);
        self.require(fits, FaultKind::Bounds)
    }

    /// Of a byte that nothing has written: whether it is a local's or a block's, and not just as the call found it.
    pub(super) fn is_uninitialised(&self, address: u64) -> bool {
        arena::STACK.contains(&address) || heap::holds(address) && !self.state.heap.is_zeroed(address)
    }

    /// Whether the instruction at `at`, which has read uninitialised bytes, means to use them. To copy a struct that is
    /// only partly set is no fault, and nor is it to set one of its bit fields.
    pub(super) fn uses_what_it_loads(&self, at: u64) -> bool {
        let (offset, types) = (at - self.placement.bias, self.plan.types());
        let Some(function) = self.plan.declarations.function_at(offset) else { return false };
        let mut code = self.image.instructions(offset, 15 * INSTRUCTIONS_AHEAD).take(INSTRUCTIONS_AHEAD);
        let Some(load) = code.next() else { return false };
        let is_scalar = |ty| !matches!(types.get(ty), Type::Array { .. } | Type::Record { .. });
        if local_at(function, &load).is_some_and(is_scalar) {
            return true;
        }
        let only_moves = |it: &Instruction| {
            use Mnemonic::*;
            it.is_string_instruction()
                || matches!(
                    it.mnemonic(),
                    Mov | Movzx | Movd | Movq | Movss | Movsd | Movups | Movaps | Movdqu | Movdqa
                )
                || matches!(it.mnemonic(), Push | And | Or | Shl | Movhps | Movlps | Movapd | Movupd)
        };
        let register = load.op0_register().full_register();
        if !only_moves(&load) || load.op0_kind() != OpKind::Register {
            return !only_moves(&load);
        }
        let mut factory = InstructionInfoFactory::new();
        for next in code {
            let used =
                factory.info(&next).used_registers().iter().filter(|it| it.register().full_register() == register);
            let used = used.min_by_key(|it| it.access() == OpAccess::Write);
            match (used.map(|it| it.access()), next.flow_control()) {
                (Some(OpAccess::Write), _) | (_, FlowControl::Call | FlowControl::IndirectCall) => return false,
                (Some(_), _) => return !only_moves(&next) || next.memory_base().full_register() == register,
                (None, FlowControl::Next) => {}
                (None, _) => break,
            }
        }
        let returns = function.prototype.returns;
        register == Register::RAX && types.size(returns) > 0 && is_scalar(returns)
    }

    /// Where the first block was allocated that nothing leads to, now that the function has returned.
    pub(in crate::paths) fn leak(&mut self, start: &Checkpoint) -> Option<u32> {
        let mut lost = self.state.heap.owned_blocks();
        if lost.is_empty() || !self.plan.options.checks(Flaw::Leak) {
            return None;
        }
        let written = self.changed_since(start).into_iter().filter(|bytes| !heap::holds(bytes.start));
        // Some bytes of a pointer may be as they were before.
        let mut pending: Vec<_> = written.map(|bytes| bytes.start - 7..bytes.end + 7).collect();
        pending.extend(self.state.heap.blocks_handed_over());
        while let Some(bytes) = pending.pop().filter(|_| !lost.is_empty()) {
            for address in bytes.start..bytes.end.saturating_sub(7) {
                let pointer = self.machine.read(address, 8).unwrap_or_default().bits;
                if heap::holds(pointer) {
                    let reached = lost.extract_if(.., |(block, _)| (block.start..=block.end).contains(&pointer));
                    pending.extend(reached.map(|(block, _)| block));
                }
            }
        }
        lost.first().map(|&(_, offset)| offset)
    }

    /// Whether the allocation that `model` makes fail has been made. `Walker::readable` has cleared any other.
    pub(in crate::paths) fn fails_allocation(&self, model: &Model) -> bool {
        let slot = self.plan.failing_allocation().map(|object| self.plan.slots_of(object).start);
        slot.is_some_and(|slot| model.get(VarId(PRINTED.0 + 1 + slot as u32)) != 0)
    }
}

fn local_at(function: &Function, load: &Instruction) -> Option<spandrel_image::signature::TypeId> {
    let base = if function.frame_base? == FrameBase::Rbp { 0 } else { 16 };
    let is_direct = load.memory_base() == Register::RBP && load.memory_index() == Register::None;
    let mut locals = function.locals.iter().filter(|it| it.offset + base == load.memory_displacement64() as i64);
    // Variables of different scopes may share their bytes.
    locals.next().filter(|_| is_direct && locals.next().is_none()).map(|local| local.ty)
}
