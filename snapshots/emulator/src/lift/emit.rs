//! Appending operations, and the temporaries that hold their results.

use super::Lifter;
use crate::ir::{Kind, Op, Rare, Slot};

/// A slot plus a constant, of which one is zero.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) slot: Slot,
    pub(super) imm: u64,
}

impl From<Slot> for Operand {
    fn from(slot: Slot) -> Self {
        Self { slot, imm: 0 }
    }
}

impl From<u64> for Operand {
    fn from(imm: u64) -> Self {
        Self { slot: Slot::ZERO, imm }
    }
}

/// An address in memory: `base + (index << shift) + displacement`.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) base: Slot,
    pub(super) index: Slot,
    pub(super) shift: u8,
    pub(super) displacement: u64,
}

impl Place {
    pub(super) fn at(base: Slot) -> Self {
        Self { base, index: Slot::ZERO, shift: 0, displacement: 0 }
    }

    pub(super) fn plus(self, bytes: u64) -> Self {
        Self { displacement: self.displacement.wrapping_add(bytes), ..self }
    }

    pub(super) fn op(self, kind: Kind, width: u8) -> Op {
        Op { a: self.base, b: self.index, detail: self.shift, imm: self.displacement, ..Op::new(kind, width) }
    }
}

impl Lifter<'_> {
    pub(super) fn temporary(&mut self) -> Slot {
        Slot(self.temporaries.next().expect("no instruction needs so many temporaries"))
    }

    /// The temporaries that `part` takes are free again after it.
    pub(super) fn scoped(&mut self, part: impl FnOnce(&mut Self)) {
        let spare = self.temporaries.clone();
        part(self);
        self.temporaries = spare;
    }

    pub(super) fn push_op(&mut self, op: Op) {
        self.code.ops.push(op);
    }

    /// Adds `op` with a new temporary for its result.
    pub(super) fn value(&mut self, op: Op) -> Slot {
        let dst = self.temporary();
        self.push_op(Op { dst, ..op });
        dst
    }

    pub(super) fn binary_op(kind: Kind, width: u8, a: Slot, b: impl Into<Operand>) -> Op {
        let Operand { slot: b, imm } = b.into();
        Op { a, b, imm, ..Op::new(kind, width) }
    }

    pub(super) fn binary(&mut self, kind: Kind, width: u8, a: Slot, b: impl Into<Operand>) -> Slot {
        self.value(Self::binary_op(kind, width, a, b))
    }

    pub(super) fn rare(&mut self, operation: Rare, width: u8, a: Slot, b: impl Into<Operand>) -> Slot {
        self.binary(Kind::Rare(operation), width, a, b)
    }

    /// `slot = slot op b`, on all 64 bits.
    pub(super) fn update(&mut self, kind: Kind, slot: Slot, b: impl Into<Operand>) {
        self.push_op(Op { dst: slot, ..Self::binary_op(kind, 64, slot, b) });
    }

    pub(super) fn copy(&mut self, dst: Slot, width: u8, from: impl Into<Operand>) {
        self.push_op(Op { dst, ..Self::binary_op(Kind::Move, width, Slot::ZERO, from) });
    }

    pub(super) fn slot(&mut self, operand: impl Into<Operand>) -> Slot {
        match operand.into() {
            Operand { slot, imm: 0 } => slot,
            operand => self.binary(Kind::Move, 64, Slot::ZERO, operand),
        }
    }

    pub(super) fn field(&mut self, a: Slot, low: u8, width: u8) -> Slot {
        self.value(Op { a, detail: low, ..Op::new(Kind::Field, width) })
    }

    pub(super) fn insert(&mut self, dst: Slot, into: Slot, low: u8, width: u8, value: impl Into<Operand>) {
        self.push_op(Op { dst, detail: low, ..Self::binary_op(Kind::Insert, width, into, value) });
    }

    pub(super) fn select(&mut self, width: u8, choice: Slot, then: Slot, otherwise: Slot) -> Slot {
        self.value(Op { a: then, b: otherwise, c: choice, ..Op::new(Kind::Select, width) })
    }

    pub(super) fn load(&mut self, place: Place, width: u8) -> Slot {
        self.value(place.op(Kind::Load, width))
    }

    pub(super) fn store(&mut self, place: Place, width: u8, value: impl Into<Operand>) {
        let c = self.slot(value);
        self.push_op(Op { c, ..place.op(Kind::Store, width) });
    }
}
