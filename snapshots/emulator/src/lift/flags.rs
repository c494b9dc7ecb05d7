//! Setting and testing the arithmetic flags.

use super::{Lifter, Operand};
use crate::ir::{Condition, Flags, Kind, Op, Slot};

impl Lifter<'_> {
    pub(super) fn condition(&self) -> Condition {
        Condition(self.instruction.condition_code() as u8 - iced_x86::ConditionCode::o as u8)
    }

    pub(super) fn set_flags(&mut self, flags: Flags, width: u8, a: Slot, b: impl Into<Operand>) {
        if self.flags_live {
            self.push_op(Self::binary_op(Kind::SetFlags(flags), width, a, b));
        }
    }

    pub(super) fn logic_flags(&mut self, width: u8, result: Slot) {
        self.set_flags(Flags::Sub, width, result, 0);
    }

    /// Only the lowest bits of `carry` and `overflow` count.
    pub(super) fn result_flags(&mut self, width: u8, result: Slot, carry: Slot, overflow: Slot) {
        self.push_op(Op { a: result, b: carry, c: overflow, ..Op::new(Kind::SetFlags(Flags::Result), width) });
    }

    pub(super) fn test(&mut self, condition: Condition) -> Slot {
        self.value(Op::new(Kind::Test(condition), 8))
    }

    /// The arithmetic flags as `rflags` has them.
    pub(super) fn flags_word(&mut self) -> Slot {
        let word = self.temporary();
        self.copy(word, 64, 0);
        for (flag, bit) in Condition::FLAG_BITS {
            let holds = self.test(flag);
            self.insert(word, word, bit, 1, holds);
        }
        word
    }

    /// Replaces some flags and keeps the others.
    pub(super) fn change_flags(&mut self, changes: &[(Condition, Slot)]) {
        let word = self.flags_word();
        for &(changed, value) in changes {
            for (_, bit) in Condition::FLAG_BITS.into_iter().filter(|&(flag, _)| flag == changed) {
                self.insert(word, word, bit, 1, value);
            }
        }
        self.set_flags(Flags::Word, 16, word, 0);
    }
}
