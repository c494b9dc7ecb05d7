//! Sums, products, quotients and shifts. Constants move outwards, where they meet and fold.

use crate::{ExprId, Exprs, Op, mask, signed};

impl Exprs {
    /// Any operation on two bit-vectors, through its simplifying constructor.
    pub fn binary(&mut self, op: Op, a: ExprId, b: ExprId) -> ExprId {
        match op {
            Op::Add => self.add(a, b),
            Op::Sub => self.sub(a, b),
            Op::Mul => self.mul(a, b),
            Op::UDiv => self.udiv(a, b),
            Op::URem => self.urem(a, b),
            Op::SDiv => self.sdiv(a, b),
            Op::SRem => self.srem(a, b),
            Op::And => self.and(a, b),
            Op::Or => self.or(a, b),
            Op::Xor => self.xor(a, b),
            Op::Shl => self.shl(a, b),
            Op::LShr => self.lshr(a, b),
            Op::AShr => self.ashr(a, b),
            Op::Eq => self.eq(a, b),
            Op::Ult => self.ult(a, b),
            Op::Slt => self.slt(a, b),
            Op::Concat => self.concat(a, b),
            Op::FloatAdd | Op::FloatSub | Op::FloatMul | Op::FloatDiv | Op::FloatEq | Op::FloatLt => {
                self.float_binary(op, a, b)
            }
            _ => panic!("{op:?} does not take two bit-vectors"),
        }
    }

    /// `a op value`, with a constant as wide as `a`.
    pub fn binary_const(&mut self, op: Op, a: ExprId, value: u128) -> ExprId {
        let b = self.constant(value, self.width(a));
        self.binary(op, a, b)
    }

    pub fn add(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let width = self.common_width(a, b);
        let ((x, first), (y, second)) = (self.split_offset(a), self.split_offset(b));
        let sum = match (x, y) {
            (Some(x), Some(y)) => Some(self.add_terms(x, y)),
            _ => x.or(y),
        };
        self.join_offset(sum, first.wrapping_add(second), width)
    }

    pub fn sub(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let width = self.common_width(a, b);
        if let Some(division) = self.finish_division(a, b) {
            return division;
        }
        let ((x, first), (y, second)) = (self.split_offset(a), self.split_offset(b));
        let difference = match (x, y) {
            (Some(x), Some(y)) => Some(self.sub_terms(x, y)),
            (None, Some(y)) => Some(self.binary_const(Op::Mul, y, u128::MAX)),
            (_, None) => x,
        };
        self.join_offset(difference, first.wrapping_sub(second), width)
    }

    pub fn mul(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let width = self.common_width(a, b);
        let (a, b) = self.ordered(a, b);
        let Some(factor) = self.as_const(b) else { return self.raw_binary(Op::Mul, width, a, b) };
        let (term, offset) = self.split_offset(a);
        let product = term.map(|term| {
            let (x, inner) = self.split_factor(term);
            match inner.wrapping_mul(factor) & mask(width) {
                1 => x,
                both => {
                    let both = self.constant(both, width);
                    self.raw_binary(Op::Mul, width, x, both)
                }
            }
        });
        self.join_offset(product, offset.wrapping_mul(factor), width)
    }

    fn udiv(&mut self, a: ExprId, b: ExprId) -> ExprId {
        match self.as_const(b) {
            Some(divisor) if divisor.is_power_of_two() => self.binary_const(Op::LShr, a, divisor.ilog2().into()),
            divisor => divisor
                .and_then(|divisor| self.merge_shift_and_division(a, divisor))
                .unwrap_or_else(|| self.divide_unsigned(Op::UDiv, a, b)),
        }
    }

    fn urem(&mut self, a: ExprId, b: ExprId) -> ExprId {
        match self.as_const(b) {
            Some(divisor) if divisor.is_power_of_two() => self.binary_const(Op::And, a, divisor - 1),
            _ if self.bounds(a).max < self.bounds(b).min => a,
            _ => self.divide_unsigned(Op::URem, a, b),
        }
    }

    pub fn sdiv(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.divide_signed(Op::SDiv, Op::UDiv, a, b)
    }

    /// The remainder has the sign of `a`, as after `idiv`.
    fn srem(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.divide_signed(Op::SRem, Op::URem, a, b)
    }

    /// The count is as wide as `a`, and is not masked as x86 masks it.
    fn shl(&mut self, a: ExprId, count: ExprId) -> ExprId {
        let width = self.common_width(a, count);
        match self.as_const(count) {
            Some(count) if count >= width.into() => self.constant(0, width),
            Some(count) => self.binary_const(Op::Mul, a, 1 << count),
            None => self.raw_binary(Op::Shl, width, a, count),
        }
    }

    fn lshr(&mut self, a: ExprId, count: ExprId) -> ExprId {
        let width = self.common_width(a, count);
        match self.as_const(count) {
            Some(count) if count >= width.into() => self.constant(0, width),
            Some(count) => self.merge_division_and_shift(a, count as u32).unwrap_or_else(|| {
                let high = self.slice(a, count as u32, width - count as u32);
                let shifted = self.zext(high, width);
                self.as_quotient(shifted)
            }),
            None => self.raw_binary(Op::LShr, width, a, count),
        }
    }

    fn ashr(&mut self, a: ExprId, count: ExprId) -> ExprId {
        let width = self.common_width(a, count);
        let Some(count) = self.as_const(count) else { return self.raw_binary(Op::AShr, width, a, count) };
        let count = count.min((width - 1).into()) as u32;
        if self.is_non_negative(a) {
            return self.binary_const(Op::LShr, a, count.into());
        }
        let high = self.slice(a, count, width - count);
        let shifted = self.sext(high, width);
        self.as_quotient(shifted)
    }

    /// The count is taken modulo the width.
    pub fn rotl(&mut self, a: ExprId, count: ExprId) -> ExprId {
        let width = self.common_width(a, count);
        let full = self.constant(width.into(), width);
        let count = self.urem(count, full);
        let rest = self.sub(full, count);
        let (moved, wrapped) = (self.shl(a, count), self.lshr(a, rest));
        self.or(moved, wrapped)
    }

    pub fn count_ones(&mut self, a: ExprId) -> ExprId {
        self.raw_unary(Op::CountOnes, self.width(a), 0, a)
    }

    /// The width, if `a` is zero.
    pub fn leading_zeros(&mut self, a: ExprId) -> ExprId {
        self.raw_unary(Op::LeadingZeros, self.width(a), 0, a)
    }

    /// The width, if `a` is zero.
    pub fn trailing_zeros(&mut self, a: ExprId) -> ExprId {
        self.raw_unary(Op::TrailingZeros, self.width(a), 0, a)
    }

    pub(crate) fn is_non_negative(&self, a: ExprId) -> bool {
        self.bounds(a).max >> (self.width(a) - 1) == 0
    }

    fn split_offset(&self, a: ExprId) -> (Option<ExprId>, u128) {
        match (self.as_const(a), self.with_constant(Op::Add, a)) {
            (Some(value), _) => (None, value),
            (_, Some((term, offset))) => (Some(term), offset),
            _ => (Some(a), 0),
        }
    }

    fn split_factor(&self, a: ExprId) -> (ExprId, u128) {
        self.with_constant(Op::Mul, a).unwrap_or((a, 1))
    }

    fn join_offset(&mut self, term: Option<ExprId>, offset: u128, width: u32) -> ExprId {
        let (term, inner) = term.map_or((None, 0), |term| self.split_offset(term));
        let offset = offset.wrapping_add(inner) & mask(width);
        match term {
            None => self.constant(offset, width),
            Some(term) if offset == 0 => term,
            Some(term) => {
                let offset = self.constant(offset, width);
                self.raw_binary(Op::Add, width, term, offset)
            }
        }
    }

    fn add_terms(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let ((x, first), (y, second)) = (self.split_factor(a), self.split_factor(b));
        if x == y {
            return self.binary_const(Op::Mul, x, first.wrapping_add(second));
        }
        for (difference, other) in [(self.node(a), b), (self.node(b), a)] {
            if difference.op == Op::Sub && difference.args[1] == other {
                return difference.args[0];
            }
        }
        let (a, b) = self.ordered(a, b);
        self.raw_binary(Op::Add, self.width(a), a, b)
    }

    fn sub_terms(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let ((x, first), (y, second)) = (self.split_factor(a), self.split_factor(b));
        let sum = self.node(a);
        match sum.op {
            _ if x == y => self.binary_const(Op::Mul, x, first.wrapping_sub(second)),
            Op::Add if sum.args[0] == b => sum.args[1],
            Op::Add if sum.args[1] == b => sum.args[0],
            _ => self.raw_binary(Op::Sub, sum.width(), a, b),
        }
    }

    /// x86 divides a value of twice the width, which is rarely needed and is costly to solve.
    fn divide_unsigned(&mut self, op: Op, a: ExprId, b: ExprId) -> ExprId {
        let width = self.common_width(a, b);
        let needed = ((self.bounds(a).max | self.bounds(b).max | 1).ilog2() + 1).next_power_of_two().max(8);
        if needed >= width {
            return self.raw_binary(op, width, a, b);
        }
        let (x, y) = (self.extract(a, 0, needed), self.extract(b, 0, needed));
        let narrow = self.raw_binary(op, needed, x, y);
        let result = self.zext(narrow, width);
        if op == Op::URem {
            return result;
        }
        let (by_zero, ones) = (self.is_zero(b), self.constant(u128::MAX, width));
        self.ite(by_zero, ones, result)
    }

    fn divide_signed(&mut self, op: Op, unsigned: Op, a: ExprId, b: ExprId) -> ExprId {
        let width = self.common_width(a, b);
        if self.is_non_negative(a) && self.is_non_negative(b) {
            return self.binary(unsigned, a, b);
        }
        let needed = match (self.operand_of(Op::SignExtend, a), self.operand_of(Op::SignExtend, b), self.as_const(b)) {
            // One more bit holds the quotient of the least value and -1.
            (Some(x), Some(y), _) => self.width(x).max(self.width(y)) + u32::from(op == Op::SDiv),
            (Some(x), _, Some(divisor)) if divisor > 0 && signed(divisor, self.width(x)) == divisor as i128 => {
                self.width(x) + u32::from(signed(divisor, width) == -1)
            }
            _ => width,
        };
        let (x, y) = (self.slice(a, 0, needed), self.slice(b, 0, needed));
        let narrow = self.raw_binary(op, needed, x, y);
        self.sext(narrow, width)
    }
}
