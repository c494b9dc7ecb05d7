//! IEEE 754 operations on the bit patterns of singles (32 bits) and doubles (64), with the results that SSE gives.

use crate::{ExprId, Exprs, Node, Op, mask, signed};

/// The bits of the fraction, without the hidden one.
pub(crate) fn fraction_bits(width: u32) -> u32 {
    if width == 32 { f32::MANTISSA_DIGITS - 1 } else { f64::MANTISSA_DIGITS - 1 }
}

pub(crate) fn quiet_bit(width: u32) -> u64 {
    1 << (fraction_bits(width) - 1)
}

/// The NaN of an invalid operation: the sign, the exponent and the quiet bit are set.
pub(crate) fn default_nan(width: u32) -> u64 {
    mask(width) as u64 & !(quiet_bit(width) - 1)
}

fn decode(bits: u64, width: u32) -> f64 {
    if width == 32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn encode(value: f64, width: u32) -> u64 {
    if width == 32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

/// Singles are computed as doubles. Those have over twice the digits, so rounding twice changes no result.
pub(crate) fn apply(node: &Node, a: u64, b: u64) -> u64 {
    let (width, from) = (node.width(), node.operand_width());
    let (x, y) = (decode(a, from), decode(b, from));
    let arithmetic = |result: f64| match result.is_nan() {
        true if x.is_nan() => a | quiet_bit(width),
        true if y.is_nan() && node.op != Op::FloatSqrt => b | quiet_bit(width),
        true => default_nan(width),
        false => encode(result, width),
    };
    let integer = |whole: f64| {
        let limit = (1u64 << (width - 1)) as f64;
        if (-limit..limit).contains(&whole) { whole as i64 as u64 } else { 1 << (width - 1) }
    };
    match node.op {
        Op::FloatAdd => arithmetic(x + y),
        Op::FloatSub => arithmetic(x - y),
        Op::FloatMul => arithmetic(x * y),
        Op::FloatDiv => arithmetic(x / y),
        Op::FloatSqrt => arithmetic(x.sqrt()),
        Op::FloatEq => (x == y).into(),
        Op::FloatLt => (x < y).into(),
        Op::FloatFromInt if width == 32 => (signed(a.into(), from) as i64 as f32).to_bits().into(),
        Op::FloatFromInt => (signed(a.into(), from) as i64 as f64).to_bits(),
        Op::FloatFromFloat if x.is_nan() => default_nan(width),
        Op::FloatFromFloat => encode(x, width),
        Op::FloatTruncate => integer(x.trunc()),
        Op::FloatRound => integer(x.round_ties_even()),
        op => panic!("{op:?} is not computed from bit-vector operands"),
    }
}

fn assert_float(width: u32) {
    assert!(width == 32 || width == 64, "a float has 32 or 64 bits");
}

impl Exprs {
    pub fn fadd(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.float_binary(Op::FloatAdd, a, b)
    }

    pub fn fsub(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.float_binary(Op::FloatSub, a, b)
    }

    pub fn fmul(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.float_binary(Op::FloatMul, a, b)
    }

    pub fn fdiv(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.float_binary(Op::FloatDiv, a, b)
    }

    pub fn fsqrt(&mut self, a: ExprId) -> ExprId {
        assert_float(self.width(a));
        self.raw_unary(Op::FloatSqrt, self.width(a), 0, a)
    }

    /// False if either is a NaN, as is [`Self::flt`].
    pub fn feq(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.float_binary(Op::FloatEq, a, b)
    }

    pub fn flt(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.float_binary(Op::FloatLt, a, b)
    }

    /// True if either is a NaN.
    pub fn funordered(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let (first, second) = (self.feq(a, a), self.feq(b, b));
        let ordered = self.and(first, second);
        self.not(ordered)
    }

    /// From a signed integer of up to 64 bits.
    pub fn float_from_int(&mut self, a: ExprId, width: u32) -> ExprId {
        assert_float(width);
        assert!(self.width(a) <= 64);
        self.raw_unary(Op::FloatFromInt, width, 0, a)
    }

    /// Between single and double. A NaN keeps its sign and the top of its payload.
    pub fn float_from_float(&mut self, a: ExprId, width: u32) -> ExprId {
        let from = self.width(a);
        assert_float(from);
        assert_float(width);
        if from == width {
            return a;
        }
        let kept = fraction_bits(32);
        let (sign, payload) = (self.slice(a, from - 1, 1), self.slice(a, fraction_bits(from) - kept, kept));
        let payload = self.zext(payload, width - 1);
        let payload = self.binary_const(Op::Shl, payload, (fraction_bits(width) - kept).into());
        let magnitude = self.binary_const(Op::Or, payload, default_nan(width).into());
        let nan = self.concat(sign, magnitude);
        let (is_number, number) = (self.feq(a, a), self.raw_unary(Op::FloatFromFloat, width, 0, a));
        self.ite(is_number, number, nan)
    }

    /// To a signed integer of 32 or 64 bits, towards zero or else to the nearest. What does not fit gives the least one.
    pub fn float_to_int(&mut self, a: ExprId, width: u32, truncate: bool) -> ExprId {
        assert_float(self.width(a));
        assert_float(width);
        self.raw_unary(if truncate { Op::FloatTruncate } else { Op::FloatRound }, width, 0, a)
    }

    pub(crate) fn float_binary(&mut self, op: Op, a: ExprId, b: ExprId) -> ExprId {
        let width = self.common_width(a, b);
        assert_float(width);
        self.raw_binary(op, if matches!(op, Op::FloatEq | Op::FloatLt) { 1 } else { width }, a, b)
    }
}
