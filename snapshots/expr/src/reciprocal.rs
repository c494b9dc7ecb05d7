//! Compilers divide by a constant by multiplying with its reciprocal. This finds the division again, because no solver
//! sees in time that `x - 10 * (x * 0xcccccccd >> 35)` is below 10.
//!
//! The conditions are those of Granlund and Montgomery, "Division by invariant integers using multiplication" (1994).

use crate::{ExprId, Exprs, Op, mask, signed};

/// More operations than any compiler's sequence has.
const MAX_DEPTH: u32 = 10;
/// Keeps 2^shift within an `i128`.
const MAX_SHIFT: u32 = 125;

/// An expression that equals `floor(x * factor / 2^shift)`, modulo its own width.
#[derive(Clone, Copy)]
struct Scaled {
    x: ExprId,
    is_signed: bool,
    /// `x` is at least -2^`bits` and below 2^`bits`.
    bits: u32,
    factor: i128,
    shift: u32,
}

impl Scaled {
    fn fits(self, width: u32, as_signed: bool) -> bool {
        let can_be_negative = self.is_signed || self.factor < 0;
        let bits = self.bits + 128 - self.factor.unsigned_abs().leading_zeros();
        (as_signed || !can_be_negative) && bits + u32::from(as_signed) <= self.shift + width
    }

    /// The number that this divides by, rounding down unless `x` is negative.
    fn divisor(self) -> Option<u128> {
        let factor = u128::try_from(self.factor).ok().filter(|factor| *factor > 0)?;
        let divisor = (1u128 << self.shift).div_ceil(factor);
        let excess = factor * divisor - (1 << self.shift);
        (divisor > 1 && (1..=1 << self.shift.checked_sub(self.bits)?).contains(&excess)).then_some(divisor)
    }
}

impl Exprs {
    /// The result of a right shift, as an unsigned quotient if it is one.
    pub(crate) fn as_quotient(&mut self, shifted: ExprId) -> ExprId {
        let (width, scaled) = (self.width(shifted), self.scaled(shifted, MAX_DEPTH));
        let found = scaled.filter(|it| !it.is_signed).and_then(|it| Some((it.x, it.divisor()?)));
        match found {
            Some((x, divisor)) if self.width(x) <= width && divisor <= mask(width) => {
                let x = self.zext(x, width);
                self.binary_const(Op::UDiv, x, divisor)
            }
            _ => shifted,
        }
    }

    /// `a / divisor` as one division, if `a` is a shift already.
    pub(crate) fn merge_shift_and_division(&mut self, a: ExprId, divisor: u128) -> Option<ExprId> {
        let (width, node) = (self.width(a), self.node(self.operand_of(Op::ZeroExtend, a)?));
        let is_shift =
            node.op == Op::Extract && node.operand_width() == width && node.low_bit() + node.width() == width;
        let both =
            divisor.checked_mul(1 << node.low_bit()).filter(|both| is_shift && (1..=mask(width)).contains(both))?;
        Some(self.binary_const(Op::UDiv, node.args[0], both))
    }

    /// `a >> count` as one division, if `a` is a quotient already.
    pub(crate) fn merge_division_and_shift(&mut self, a: ExprId, count: u32) -> Option<ExprId> {
        let (x, divisor) = self.with_constant(Op::UDiv, self.operand_of(Op::ZeroExtend, a).unwrap_or(a))?;
        let both = divisor.checked_mul(1 << count).filter(|both| (1..=mask(self.width(a))).contains(both))?;
        let x = self.zext(x, self.width(a));
        Some(self.binary_const(Op::UDiv, x, both))
    }

    /// `a - b`, if that is the last step of a signed division or of a remainder.
    pub(crate) fn finish_division(&mut self, a: ExprId, b: ExprId) -> Option<ExprId> {
        let width = self.width(a);
        if let Some((quotient, divisor)) = self.with_constant(Op::Mul, b) {
            let node = self.node(quotient);
            let inner = if matches!(node.op, Op::ZeroExtend | Op::SignExtend) { self.node(node.args[0]) } else { node };
            let remainder = match inner.op {
                Op::UDiv => Op::URem,
                Op::SDiv => Op::SRem,
                _ => return None,
            };
            return (self.binary_const(inner.op, a, divisor) == quotient)
                .then(|| self.binary_const(remainder, a, divisor));
        }
        let sign = self.operand_of(Op::SignExtend, b).filter(|&sign| self.width(sign) == 1)?;
        let scaled = self.scaled(a, MAX_DEPTH).filter(|it| it.is_signed && self.width(it.x) <= width)?;
        let divisor = scaled.divisor().filter(|divisor| *divisor <= mask(width) >> 1)?;
        (self.slice(scaled.x, scaled.bits, 1) == sign).then(|| {
            let x = self.sext(scaled.x, width);
            self.binary_const(Op::SDiv, x, divisor)
        })
    }

    fn scaled(&mut self, id: ExprId, depth: u32) -> Option<Scaled> {
        let (node, depth) = (self.node(id), depth.checked_sub(1)?);
        let [a, b, _] = node.args;
        let scaled = match node.op {
            Op::Mul => {
                let factor =
                    Some(signed(self.as_const(b)?, node.width())).filter(|factor| factor.unsigned_abs() >> 64 == 0)?;
                let (x, is_signed) = match self.operand_of(Op::SignExtend, a) {
                    Some(x) => (x, true),
                    None => (self.operand_of(Op::ZeroExtend, a).unwrap_or(a), false),
                };
                let bits = if is_signed { self.width(x) - 1 } else { 128 - self.bounds(x).max.leading_zeros() };
                Scaled { x, is_signed, bits, factor, shift: 0 }
            }
            Op::Extract => self.scaled(a, depth).map(|it| Scaled { shift: it.shift + node.low_bit(), ..it })?,
            Op::ZeroExtend | Op::SignExtend => {
                self.scaled(a, depth).filter(|it| it.fits(node.operand_width(), node.op == Op::SignExtend))?
            }
            Op::Add => self.with_top_bit(id, depth)?,
            _ => return None,
        };
        (scaled.shift <= MAX_SHIFT).then_some(scaled)
    }

    /// A factor with one bit too many is used without that bit, and `x` is added afterwards: as `t + x`, or as
    /// `t + (x - t) / 2` where that could overflow.
    fn with_top_bit(&mut self, sum: ExprId, depth: u32) -> Option<Scaled> {
        let node = self.node(self.with_constant(Op::Add, sum).map_or(sum, |(terms, _)| terms));
        let is_high_half = |id: &ExprId| {
            let node = self.node(self.operand_of(Op::ZeroExtend, *id).unwrap_or(*id));
            node.op == Op::Extract && node.low_bit() > 1 && self.node(node.args[0]).op == Op::Mul
        };
        let t = node.operands().iter().copied().find(is_high_half).filter(|_| node.op == Op::Add)?;
        let width = node.width();
        let scaled = self.scaled(t, depth).filter(|it| self.width(it.x) <= width && it.shift < MAX_SHIFT)?;
        let x = if scaled.is_signed { self.sext(scaled.x, width) } else { self.zext(scaled.x, width) };
        let (rest, factor) = (self.sub(sum, t), scaled.factor + (1 << scaled.shift));
        if rest == x {
            return Some(Scaled { factor, ..scaled });
        }
        let difference = self.sub(x, t);
        let half = self.slice(difference, 1, width - 1);
        let is_below_x = !scaled.is_signed && (0..1 << scaled.shift).contains(&scaled.factor);
        (is_below_x && self.zext(half, width) == rest).then_some(Scaled { factor, shift: scaled.shift + 1, ..scaled })
    }
}
