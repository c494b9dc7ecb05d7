//! Shifts, rotations and the instructions that test, find and count bits.

use iced_x86::{Mnemonic::*, OpKind};

use super::{Lifter, Operand, Place};
use crate::{
    ir::{Condition, Flags, Kind, Op, Rare, Slot},
    word::mask,
};

impl Lifter<'_> {
    pub(super) fn bits(&mut self) -> Option<()> {
        match self.mnemonic() {
            Shl | Sal | Shr | Sar | Rol | Ror => self.shift(),
            Shld | Shrd if self.width(0) >= 32 => self.shift(),
            Shlx => self.shift_without_flags(Kind::Shl),
            Shrx => self.shift_without_flags(Kind::Shr),
            Sarx => self.shift_without_flags(Kind::Sar),
            Rorx => {
                let (width, value) = (self.width(0), self.read_slot(1));
                let count = self.instruction.immediate(2).wrapping_neg() % u64::from(width);
                self.assign(0, Self::binary_op(Kind::Rare(Rare::RotateLeft), width, value, count));
            }
            Bt | Bts | Btr | Btc => self.test_bit(),
            Bsf | Bsr => self.scan(),
            Tzcnt => self.count(Rare::TrailingZeros),
            Lzcnt => self.count(Rare::LeadingZeros),
            Popcnt => self.count(Rare::Ones),
            Bswap if self.width(0) >= 32 => self.reverse_bytes(0),
            Movbe => self.reverse_bytes(1),
            Andn => {
                let (width, inverted, other) = (self.width(0), self.read_slot(1), self.read(2));
                let inverted = self.binary(Kind::Xor, width, inverted, u64::MAX);
                let result = self.assign(0, Self::binary_op(Kind::And, width, inverted, other));
                self.logic_flags(width, result);
            }
            Blsr | Blsmsk | Blsi => self.lowest_bit(),
            Bzhi => {
                let (value, count) = (self.read_slot(1), self.read_slot(2));
                self.keep_low_bits(value, count);
            }
            Bextr => {
                let (width, value, control) = (self.width(0), self.read_slot(1), self.read_slot(2));
                let (inside, start) = (self.rare(Rare::Below, 8, control, u64::from(width)), self.masked(2, 63));
                let moved = self.binary(Kind::Shr, width, value, start);
                let (moved, count) = (self.select(width, inside, moved, Slot::ZERO), self.field(control, 8, 8));
                let result = self.keep_low_bits(moved, count);
                self.logic_flags(width, result);
            }
            _ => return None,
        }
        Some(())
    }

    /// An operand reduced to the bits in `kept`.
    fn masked(&mut self, operand: u32, kept: u64) -> Operand {
        match self.read(operand) {
            Operand { slot: Slot::ZERO, imm } => (imm & kept).into(),
            Operand { slot, .. } => self.binary(Kind::And, 8, slot, kept).into(),
        }
    }

    /// `(constant - count) & kept`.
    fn count_from(&mut self, constant: u64, count: Operand, kept: u64) -> Operand {
        if count.slot == Slot::ZERO {
            return (constant.wrapping_sub(count.imm) & kept).into();
        }
        let constant = self.slot(constant);
        let difference = self.binary(Kind::Sub, 8, constant, count);
        self.binary(Kind::And, 8, difference, kept).into()
    }

    fn shift_without_flags(&mut self, kind: Kind) {
        let (width, value) = (self.width(0), self.read_slot(1));
        let count = self.masked(2, u64::from(width) - 1);
        self.assign(0, Self::binary_op(kind, width, value, count));
    }

    fn shift(&mut self) {
        let (width, value) = (self.width(0), self.read_slot(0));
        let last = u64::from(width) - 1;
        let count = self.masked(self.instruction.op_count() - 1, last.max(31));
        let op = match self.mnemonic() {
            Shl | Sal => Self::binary_op(Kind::Shl, width, value, count),
            Shr => Self::binary_op(Kind::Shr, width, value, count),
            Sar => Self::binary_op(Kind::Sar, width, value, count),
            Rol | Ror => {
                let right = self.mnemonic() == Ror;
                let left = if right { self.count_from(0, count, last) } else { self.masked(1, last) };
                Self::binary_op(Kind::Rare(Rare::RotateLeft), width, value, left)
            }
            mnemonic => {
                // The other operand moves in two steps, so that a count of zero takes nothing from it.
                let (forward, back) = if mnemonic == Shld { (Kind::Shl, Kind::Shr) } else { (Kind::Shr, Kind::Shl) };
                let (other, rest) = (self.read_slot(1), self.count_from(last, count, last));
                let other = self.binary(back, width, other, 1);
                let (moved, filling) =
                    (self.binary(forward, width, value, count), self.binary(back, width, other, rest));
                Self::binary_op(Kind::Or, width, moved, filling)
            }
        };
        let by_register = count.slot != Slot::ZERO;
        if !self.flags_live || (!by_register && count.imm == 0) {
            self.assign(0, op);
            return;
        }
        let result = self.value(op);
        let before = by_register.then(|| self.flags_word());
        self.shift_flags(width, value, count, result);
        if let Some(before) = before {
            let after = self.flags_word();
            let word = self.select(16, count.slot, after, before);
            self.set_flags(Flags::Word, 16, word, 0);
        }
        self.write(0, result);
    }

    /// For a count that is not zero. Overflow is defined only for a count of one, where it is a change of sign.
    fn shift_flags(&mut self, width: u8, value: Slot, count: Operand, result: Slot) {
        let changed = self.binary(Kind::Xor, width, value, result);
        let overflow = self.field(changed, width - 1, 1);
        let mnemonic = self.mnemonic();
        if matches!(mnemonic, Rol | Ror) {
            let carry = self.field(result, if mnemonic == Rol { 0 } else { width - 1 }, 1);
            return self.change_flags(&[(Condition::CARRY, carry), (Condition::OVERFLOW, overflow)]);
        }
        let place = match (mnemonic, count.slot) {
            (Shl | Sal | Shld, _) => self.count_from(width.into(), count, 63),
            (_, Slot::ZERO) => (count.imm - 1).into(),
            (_, count) => {
                let less = self.binary(Kind::Sub, 8, count, 1);
                self.binary(Kind::And, 8, less, 63).into()
            }
        };
        let carry = self.binary(if mnemonic == Sar { Kind::Sar } else { Kind::Shr }, width, value, place);
        self.result_flags(width, result, carry, overflow);
    }

    fn test_bit(&mut self) {
        let width = self.width(0);
        if self.is_memory(0) && self.instruction.op1_kind() == OpKind::Register {
            // A register's bit number is signed, and reaches past the operand.
            let (base, number) = (self.address(), self.read_slot(1));
            let number = self.value(Op { a: number, detail: width, ..Op::new(Kind::SignExtend, 64) });
            let index = self.binary(Kind::Sar, 64, number, u64::from(width.ilog2()));
            self.place = Some(Place { base, index, shift: (width / 8).ilog2() as u8, displacement: 0 });
        }
        let (value, number) = (self.read_slot(0), self.masked(1, u64::from(width) - 1));
        if self.flags_live {
            // The zero flag stays; the others are undefined.
            let (carry, nonzero) = (self.binary(Kind::Shr, width, value, number), self.test(Condition::ZERO.negated()));
            self.result_flags(8, nonzero, carry, Slot::ZERO);
        }
        if self.mnemonic() != Bt {
            let one = self.slot(1);
            let bit = self.binary(Kind::Shl, width, one, number);
            let (kind, bit) = match self.mnemonic() {
                Bts => (Kind::Or, bit),
                Btc => (Kind::Xor, bit),
                _ => (Kind::And, self.binary(Kind::Xor, width, bit, u64::MAX)),
            };
            self.assign(0, Self::binary_op(kind, width, value, bit));
        }
    }

    /// With no bit set, processors leave the whole destination alone, and the C library relies on that.
    fn scan(&mut self) {
        let (width, value, dst) = (self.width(0), self.read(1), self.read_slot(0));
        let value = self.binary(Kind::Move, width, Slot::ZERO, value);
        self.logic_flags(width, value);
        let mut place =
            self.rare(if self.mnemonic() == Bsf { Rare::TrailingZeros } else { Rare::LeadingZeros }, width, value, 0);
        if self.mnemonic() == Bsr {
            place = self.binary(Kind::Xor, width, place, u64::from(width) - 1);
        }
        self.assign(0, Op { a: place, b: dst, c: value, ..Op::new(Kind::Select, 64) });
    }

    fn count(&mut self, operation: Rare) {
        let (width, value) = (self.width(0), self.read_slot(1));
        let has_carry = self.flags_live && operation != Rare::Ones;
        let carry = if has_carry { self.rare(Rare::Equal, width, value, 0) } else { Slot::ZERO };
        let result = self.assign(0, Self::binary_op(Kind::Rare(operation), width, value, 0));
        if self.flags_live && operation == Rare::Ones {
            let zero = self.rare(Rare::Equal, width, result, 0);
            let word = self.binary(Kind::Shl, 16, zero, u64::from(Condition::ZERO_BIT));
            self.set_flags(Flags::Word, 16, word, 0);
        } else if self.flags_live {
            self.result_flags(width, result, carry, Slot::ZERO);
        }
    }

    fn reverse_bytes(&mut self, source: u32) {
        let (width, a) = (self.width(0), self.read_slot(source));
        let names = 0x0001_0203_0405_0607 >> (64 - width) | !mask(width);
        self.assign(0, Op { a, imm: names, ..Op::new(Kind::Rare(Rare::Permute), 64) });
    }

    fn lowest_bit(&mut self) {
        let (width, value) = (self.width(0), self.read_slot(1));
        let (other, carry) = match self.mnemonic() {
            Blsi => {
                (self.binary(Kind::Sub, width, Slot::ZERO, value), self.rare(Rare::Below, width, Slot::ZERO, value))
            }
            _ => (self.binary(Kind::Sub, width, value, 1), self.rare(Rare::Equal, width, value, 0)),
        };
        let kind = if self.mnemonic() == Blsmsk { Kind::Xor } else { Kind::And };
        let result = self.assign(0, Self::binary_op(kind, width, value, other));
        self.result_flags(width, result, carry, Slot::ZERO);
    }

    fn keep_low_bits(&mut self, value: Slot, count: Slot) -> Slot {
        let width = self.width(0);
        let (inside, ones) = (self.rare(Rare::Below, 8, count, u64::from(width)), self.slot(u64::MAX));
        let count = self.binary(Kind::And, 8, count, 63);
        let high = self.binary(Kind::Shl, width, ones, count);
        let dropped = self.select(width, inside, high, Slot::ZERO);
        let kept = self.binary(Kind::Xor, width, dropped, u64::MAX);
        let carry = self.binary(Kind::Xor, 8, inside, 1);
        let result = self.assign(0, Self::binary_op(Kind::And, width, value, kept));
        self.result_flags(width, result, carry, Slot::ZERO);
        result
    }
}
