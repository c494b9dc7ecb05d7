//! The real allocator runs, so that addresses are the process's. Each block that it returns is declared as an object.

use spandrel_context::Gpr;
use spandrel_expr::{ExprId, Op};

use super::{Note, call::Call};
use crate::{Machine, Word};

/// How deep in a size's expression an operation that can wrap around is looked for.
const WRAP_DEPTH: u32 = 4;

#[derive(Clone, Copy)]
pub(super) enum Allocating {
    Bytes,
    /// `calloc`
    Elements,
    /// `realloc`
    Anew,
}

/// An allocation that has not returned yet. Snapshots do not hold it: see `Summaries::is_allocating`.
pub(super) struct Pending {
    return_address: u64,
    stack_pointer: u64,
    size: u64,
}

impl Call<'_, '_> {
    pub(super) fn allocate(&mut self, allocating: Allocating, return_address: u64) -> Option<Pending> {
        let size = match allocating {
            Allocating::Bytes => self.size_at(0),
            Allocating::Elements => self.size_at(0).checked_mul(self.size_at(1))?,
            Allocating::Anew => {
                self.free();
                self.size_at(1)
            }
        };
        self.machine.hook(return_address);
        Some(Pending { return_address, stack_pointer: self.machine.stack_pointer().wrapping_add(8), size })
    }

    pub(super) fn free(&mut self) {
        let start = self.word(0).bits;
        self.machine.forget_object(start);
    }

    fn size_at(&mut self, index: usize) -> u64 {
        let size = self.word(index);
        if size.is_symbolic() {
            if self.exact {
                self.machine.pin(size, "symbolic allocation size");
            } else {
                self.machine.give_up("symbolic allocation size");
                let size = self.machine.expr(size, 64);
                self.offer_wraps(size, size, WRAP_DEPTH);
            }
            self.machine.set_register(Gpr::ARGUMENTS[index], Word::concrete(size.bits));
        }
        size.bits
    }

    /// A sum or product within `size` could wrap around and leave the block small.
    fn offer_wraps(&mut self, size: ExprId, term: ExprId, depth: u32) {
        let node = self.machine.exprs().node(term);
        if matches!(node.op, Op::Add | Op::Mul | Op::Shl) {
            let exprs = self.machine.exprs_mut();
            let operand = node.operands().iter().copied().find(|&operand| exprs.as_const(operand).is_none());
            let (small, shrunk) = (exprs.binary_const(Op::Ult, size, 4096), exprs.ult(term, operand.unwrap_or(term)));
            let risk = exprs.and(small, shrunk);
            self.note(Note::Risk(risk));
        }
        if depth > 0 && matches!(node.op, Op::Add | Op::Mul | Op::Shl | Op::ZeroExtend | Op::SignExtend | Op::Extract) {
            for &operand in node.operands() {
                self.offer_wraps(size, operand, depth - 1);
            }
        }
    }
}

/// Declares the block, if `address` is where the pending allocation returns to.
pub(super) fn finish(machine: &mut Machine, pending: &mut Option<Pending>, address: u64) {
    let here = (address, machine.stack_pointer());
    if let Some(Pending { size, .. }) = pending.take_if(|call| (call.return_address, call.stack_pointer) == here) {
        let start = machine.register(Gpr::Rax).bits;
        if start != 0 {
            machine.declare_object(start..start.saturating_add(size));
        }
    }
}
