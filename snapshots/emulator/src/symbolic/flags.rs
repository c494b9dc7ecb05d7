//! Conditions as expressions. After a comparison they compare its operands, with no flags in between.

use spandrel_expr::{ExprId, Op};

use super::Symbols;
use crate::{
    Word,
    ir::{Condition, Flags},
};

const RECENT_BITS: u32 = 8;

/// Each input is its expression, or else its bits.
type Question = (Flags, u8, Condition, [Result<ExprId, u64>; 3]);

/// Paths that part early still make many of the same comparisons, and each takes several look-ups to build.
#[derive(Default)]
pub(super) struct Recent {
    /// By hash, each with the era in which it was built.
    answers: Vec<Option<(u64, Question, ExprId)>>,
    era: u64,
}

impl Recent {
    pub(super) fn forget(&mut self) {
        self.era += 1;
    }
}

impl Symbols {
    pub(crate) fn condition(&mut self, flags: Flags, width: u8, inputs: [Word; 3], condition: Condition) -> ExprId {
        let question = (flags, width, condition, inputs.map(|word| word.expr.ok_or(word.bits)));
        let mix = |hash: u64, input: &Result<ExprId, u64>| {
            (hash ^ input.map_or_else(|bits| bits << 20, |expr| expr.index() as u64))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let place = (question.3.iter().fold(u64::from(condition.0) << 16, mix) >> (64 - RECENT_BITS)) as usize;
        self.conditions.answers.resize(1 << RECENT_BITS, None);
        if let Some((era, known, answer)) = &self.conditions.answers[place]
            && (*era, known) == (self.conditions.era, &question)
        {
            return *answer;
        }
        let holds = self.positive(flags, width, inputs, condition.positive());
        let answer = if condition.is_negation() { self.exprs.not(holds) } else { holds };
        self.conditions.answers[place] = Some((self.conditions.era, question, answer));
        answer
    }

    fn positive(&mut self, flags: Flags, width: u8, inputs: [Word; 3], condition: Condition) -> ExprId {
        let (first, second) = (self.expr(inputs[0], width), self.expr(inputs[1], width));
        let mut combine = |op, one, other| {
            let [one, other] = [one, other].map(|part| self.positive(flags, width, inputs, part));
            self.exprs.binary(op, one, other)
        };
        match (flags, condition) {
            (Flags::Sub, Condition::ZERO) => self.exprs.eq(first, second),
            (Flags::Sub, Condition::CARRY) => self.exprs.ult(first, second),
            (Flags::Sub, Condition::BELOW_OR_EQUAL) => self.exprs.ule(first, second),
            (Flags::Sub, Condition::LESS) => self.exprs.slt(first, second),
            (Flags::Sub, Condition::LESS_OR_EQUAL) => self.exprs.sle(first, second),
            (Flags::Float, Condition::BELOW_OR_EQUAL) => {
                let greater = self.exprs.flt(second, first);
                self.exprs.not(greater)
            }
            (_, Condition::BELOW_OR_EQUAL) => combine(Op::Or, Condition::CARRY, Condition::ZERO),
            (_, Condition::LESS) => combine(Op::Xor, Condition::SIGN, Condition::OVERFLOW),
            (_, Condition::LESS_OR_EQUAL) => combine(Op::Or, Condition::LESS, Condition::ZERO),
            (Flags::Word, _) => {
                let bit = Condition::FLAG_BITS.iter().find(|(flag, _)| *flag == condition).map_or(0, |&(_, bit)| bit);
                self.field(inputs[0], bit, 1)
            }
            (Flags::Float, _) => self.float_flag(first, second, condition),
            (Flags::Result, Condition::CARRY) => self.expr(inputs[1], 1),
            (Flags::Result, Condition::OVERFLOW) => self.expr(inputs[2], 1),
            (Flags::Result, _) => self.result_flag(first, condition),
            (Flags::Add | Flags::Sub, _) => {
                let result = self.exprs.binary(if flags == Flags::Add { Op::Add } else { Op::Sub }, first, second);
                match condition {
                    Condition::CARRY => self.exprs.ult(result, first),
                    // The result moves away from the first operand as the second's sign says, unless it overflows.
                    Condition::OVERFLOW => {
                        let (low, high) = if flags == Flags::Add { (result, first) } else { (first, result) };
                        let (moved, negative) = (self.exprs.slt(low, high), self.result_flag(second, Condition::SIGN));
                        self.exprs.xor(moved, negative)
                    }
                    _ => self.result_flag(result, condition),
                }
            }
        }
    }

    fn result_flag(&mut self, result: ExprId, flag: Condition) -> ExprId {
        match flag {
            Condition::ZERO => self.is_zero(result),
            Condition::SIGN => self.exprs.binary_const(Op::Slt, result, 0),
            _ => {
                let byte = self.exprs.extract(result, 0, 8);
                let ones = self.exprs.count_ones(byte);
                let odd = self.exprs.extract(ones, 0, 1);
                self.exprs.not(odd)
            }
        }
    }

    fn float_flag(&mut self, left: ExprId, right: ExprId, flag: Condition) -> ExprId {
        let ordered = match flag {
            Condition::CARRY => self.exprs.flt(left, right),
            Condition::ZERO => self.exprs.feq(left, right),
            Condition::PARITY => self.exprs.boolean(false),
            _ => return self.exprs.boolean(false),
        };
        let unordered = self.exprs.funordered(left, right);
        self.exprs.or(ordered, unordered)
    }
}
