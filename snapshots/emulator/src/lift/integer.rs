//! Moves and arithmetic on general registers.

use iced_x86::{ConditionCode, FlowControl, Mnemonic::*};

use super::{Lifter, Operand};
use crate::ir::{Condition, Flags, Kind, Op, Rare, Slot};

impl Lifter<'_> {
    pub(super) fn integer(&mut self) -> Option<()> {
        match self.mnemonic() {
            Mov | Movzx | Movnti => self.move_zero_extended(),
            Movsx | Movsxd => {
                let a = self.read_slot(1);
                self.assign(0, Op { a, detail: self.width(1), ..Op::new(Kind::SignExtend, self.width(0)) });
            }
            Lea => {
                let width = if self.has_short_address() { self.width(0).min(32) } else { self.width(0) };
                self.assign(0, self.offset().op(Kind::Address, width));
            }
            Cbw => self.widen_accumulator(8),
            Cwde => self.widen_accumulator(16),
            Cdqe => self.widen_accumulator(32),
            Cwd => self.spread_sign(16),
            Cdq => self.spread_sign(32),
            Cqo => self.spread_sign(64),
            Xchg | Xadd => self.exchange(),
            Cmpxchg => self.compare_and_exchange(),
            Add => self.arithmetic(Kind::Add, Flags::Add),
            Sub => self.arithmetic(Kind::Sub, Flags::Sub),
            Adc => self.with_carry(Kind::Add),
            Sbb => self.with_carry(Kind::Sub),
            Inc => self.step_by_one(Kind::Add),
            Dec => self.step_by_one(Kind::Sub),
            And => self.logic(Kind::And),
            Or => self.logic(Kind::Or),
            Xor => self.logic(Kind::Xor),
            Cmp => {
                let (left, right) = (self.read_slot(0), self.read(1));
                self.push_op(Op {
                    detail: 1,
                    ..Self::binary_op(Kind::SetFlags(Flags::Sub), self.width(0), left, right)
                });
            }
            Test => {
                let (width, mut result) = (self.width(0), self.read_slot(0));
                if !self.same_registers() {
                    let right = self.read(1);
                    result = self.binary(Kind::And, width, result, right);
                }
                self.logic_flags(width, result);
            }
            Neg => {
                let (width, value) = (self.width(0), self.read(0));
                self.set_flags(Flags::Sub, width, Slot::ZERO, value);
                self.assign(0, Self::binary_op(Kind::Sub, width, Slot::ZERO, value));
            }
            Not => {
                let value = self.read_slot(0);
                self.assign(0, Self::binary_op(Kind::Xor, self.width(0), value, u64::MAX));
            }
            Imul if self.instruction.op_count() > 1 => self.multiply(),
            Mul | Imul => self.multiply_wide(),
            Mulx => {
                let (width, factor) = (self.width(0), self.read(2));
                let low = self.binary(Kind::Mul, width, Slot::RDX, factor);
                let high = self.rare(Rare::MulHigh, width, Slot::RDX, factor);
                self.write(1, low);
                self.write(0, high);
            }
            Div | Idiv => self.divide(),
            _ => return self.conditional(),
        }
        Some(())
    }

    /// `setcc` and `cmovcc`.
    fn conditional(&mut self) -> Option<()> {
        let instruction = self.instruction;
        if instruction.condition_code() == ConditionCode::None || instruction.flow_control() != FlowControl::Next {
            return None;
        }
        let test = Op { detail: 1, ..Op::new(Kind::Test(self.condition()), 8) };
        let op = match instruction.op_count() {
            1 => test,
            2 => {
                let (b, a) = (self.read_slot(0), self.read_slot(1));
                Op { a, b, c: self.value(test), ..Op::new(Kind::Select, self.width(0)) }
            }
            _ => return None,
        };
        self.assign(0, op);
        Some(())
    }

    fn same_registers(&self) -> bool {
        !self.is_memory(0) && self.instruction.op0_register() == self.instruction.op1_register()
    }

    fn move_zero_extended(&mut self) {
        if self.is_memory(1) {
            let place = self.place();
            self.assign(0, place.op(Kind::Load, self.width(1)));
        } else if self.mnemonic() == Movzx {
            let value = self.read(1);
            self.assign(0, Self::binary_op(Kind::Move, self.width(1), Slot::ZERO, value));
        } else {
            let value = self.read(1);
            self.write(0, value);
        }
    }

    fn widen_accumulator(&mut self, from: u8) {
        let wide = self.value(Op { a: Slot::RAX, detail: from, ..Op::new(Kind::SignExtend, 2 * from) });
        self.write_slot(Slot::RAX, 2 * from, wide);
    }

    fn spread_sign(&mut self, width: u8) {
        let sign = self.binary(Kind::Sar, width, Slot::RAX, u64::from(width) - 1);
        self.write_slot(Slot::RDX, width, sign);
    }

    fn exchange(&mut self) {
        let width = self.width(0);
        let (first, second) = (self.read(0), self.read_slot(1));
        let old = self.binary(Kind::Move, width, Slot::ZERO, first);
        let mut new = Self::binary_op(Kind::Move, width, Slot::ZERO, second);
        if self.mnemonic() == Xadd {
            self.set_flags(Flags::Add, width, old, second);
            new = Self::binary_op(Kind::Add, width, old, second);
        }
        let new = self.value(new);
        // Memory goes first, since the register may be part of its address. Of two registers, the first wins.
        let writes = if self.is_memory(0) { [(0, new), (1, old)] } else { [(1, old), (0, new)] };
        for (operand, value) in writes {
            self.write(operand, value);
        }
    }

    fn compare_and_exchange(&mut self) {
        let width = self.width(0);
        let (found, new) = (self.read_slot(0), self.read_slot(1));
        self.set_flags(Flags::Sub, width, Slot::RAX, found);
        let equal = self.rare(Rare::Equal, width, Slot::RAX, found);
        // A register that is not written keeps its upper half.
        let loaded = self.binary(Kind::Move, 64, Slot::ZERO, Slot::RAX);
        self.write_slot(loaded, width, found);
        if !self.is_memory(0) && width == 32 {
            let new = self.binary(Kind::Move, 32, Slot::ZERO, new);
            self.push_op(Op { dst: found, a: new, b: found, c: equal, ..Op::new(Kind::Select, 64) });
        } else {
            self.assign(0, Op { a: new, b: found, c: equal, ..Op::new(Kind::Select, width) });
        }
        self.push_op(Op { dst: Slot::RAX, a: Slot::RAX, b: loaded, c: equal, ..Op::new(Kind::Select, 64) });
    }

    /// The two operands; zeros if they are one register and so cancel, which frees it of its variables.
    fn cancelling_operands(&mut self, kind: Kind) -> (Slot, Operand) {
        if matches!(kind, Kind::Sub | Kind::Xor) && self.same_registers() {
            (Slot::ZERO, 0.into())
        } else {
            (self.read_slot(0), self.read(1))
        }
    }

    fn arithmetic(&mut self, kind: Kind, flags: Flags) {
        let (width, (left, right)) = (self.width(0), self.cancelling_operands(kind));
        self.set_flags(flags, width, left, right);
        self.assign(0, Self::binary_op(kind, width, left, right));
    }

    fn logic(&mut self, kind: Kind) {
        let (width, (left, right)) = (self.width(0), self.cancelling_operands(kind));
        let result = self.assign(0, Self::binary_op(kind, width, left, right));
        self.logic_flags(width, result);
    }

    fn with_carry(&mut self, kind: Kind) {
        let (width, (left, right)) = (self.width(0), self.cancelling_operands(kind));
        let carry = self.test(Condition::CARRY);
        let partial = self.binary(kind, width, left, right);
        let result = self.binary(kind, width, partial, carry);
        if self.flags_live {
            let wraps = match kind {
                Kind::Add => [(partial, left), (result, partial)],
                _ => [(left, partial), (partial, result)],
            };
            let [first, second] = wraps.map(|(low, high)| self.rare(Rare::Below, width, low, high));
            let carry = self.binary(Kind::Or, 8, first, second);
            let moved = self.binary(Kind::Xor, width, result, left);
            let opposed = self.binary(Kind::Xor, width, if kind == Kind::Add { result } else { left }, right);
            let both = self.binary(Kind::And, width, moved, opposed);
            let overflow = self.field(both, width - 1, 1);
            self.result_flags(width, result, carry, overflow);
        }
        self.write(0, result);
    }

    fn step_by_one(&mut self, kind: Kind) {
        let (width, value) = (self.width(0), self.read_slot(0));
        let result = self.assign(0, Self::binary_op(kind, width, value, 1));
        if self.flags_live {
            let wrapped = (1u64 << (width - 1)) - u64::from(kind == Kind::Sub);
            let (carry, overflow) = (self.test(Condition::CARRY), self.rare(Rare::Equal, width, result, wrapped));
            self.result_flags(width, result, carry, overflow);
        }
    }

    /// Carry and overflow say whether the upper half of a product is more than the extension of the lower.
    fn product_flags(&mut self, width: u8, low: Slot, high: Slot) {
        let signed = self.mnemonic() == Imul;
        let extension = if signed { self.binary(Kind::Sar, width, low, u64::from(width) - 1) } else { Slot::ZERO };
        let fits = self.rare(Rare::Equal, width, high, extension);
        let overflow = self.binary(Kind::Xor, 8, fits, 1);
        self.result_flags(width, low, overflow, overflow);
    }

    fn multiply(&mut self) {
        let (width, last) = (self.width(0), self.instruction.op_count() - 1);
        let (left, right) = (self.read_slot(last - 1), self.read(last));
        let high = self.flags_live.then(|| self.rare(Rare::SignedMulHigh, width, left, right));
        let low = self.assign(0, Self::binary_op(Kind::Mul, width, left, right));
        if let Some(high) = high {
            self.product_flags(width, low, high);
        }
    }

    /// Writes `rdx:rax`, or `ah:al`.
    fn write_halves(&mut self, width: u8, low: Slot, high: Slot) {
        self.write_slot(Slot::RAX, width, low);
        if width == 8 { self.insert(Slot::RAX, Slot::RAX, 8, 8, high) } else { self.write_slot(Slot::RDX, width, high) }
    }

    fn multiply_wide(&mut self) {
        let (width, factor) = (self.width(0), self.read(0));
        let low = self.binary(Kind::Mul, width, Slot::RAX, factor);
        let upper = if self.mnemonic() == Imul { Rare::SignedMulHigh } else { Rare::MulHigh };
        let high = self.rare(upper, width, Slot::RAX, factor);
        self.write_halves(width, low, high);
        if self.flags_live {
            self.product_flags(width, low, high);
        }
    }

    fn divide(&mut self) {
        let (width, divisor) = (self.width(0), self.read_slot(0));
        let high = if width == 8 { self.field(Slot::RAX, 8, 8) } else { Slot::RDX };
        let detail = u8::from(self.mnemonic() == Idiv);
        let part = |part| Op { a: Slot::RAX, b: high, c: divisor, detail, ..Op::new(Kind::Rare(part), width) };
        let divisible = self.value(part(Rare::Divisible));
        self.push_op(Op { a: divisible, b: divisor, c: Slot::RAX, ..Op::new(Kind::Require, 8) });
        let (quotient, remainder) = (self.value(part(Rare::Quotient)), self.value(part(Rare::Remainder)));
        self.write_halves(width, quotient, remainder);
    }
}
