//! The operations, and what each computes.

use crate::float;

pub(crate) const MAX_WIDTH: u32 = 128;
pub(crate) const MAX_VAR_WIDTH: u32 = 64;

/// Operands always have smaller ids than their users.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExprId(pub(crate) u32);

impl ExprId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Variables are numbered from 0 in the order of their making. SMT-LIB text calls them `v0`, `v1` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VarId(pub u32);

impl VarId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl std::fmt::Display for VarId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "v{}", self.0)
    }
}

/// Integer operations mean what they mean in SMT-LIB, also for a zero divisor and for a shift past the width.
/// Float operations take and give the bit patterns that SSE does, rounding to nearest.
///
/// They are listed by their number of operands, which [`Self::arity`] relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const,
    Var,
    Array,
    Extract,
    ZeroExtend,
    SignExtend,
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    FloatSqrt,
    FloatFromInt,
    FloatFromFloat,
    FloatTruncate,
    FloatRound,
    Add,
    Sub,
    Mul,
    UDiv,
    URem,
    SDiv,
    SRem,
    And,
    Or,
    Xor,
    Shl,
    LShr,
    AShr,
    Eq,
    Ult,
    Slt,
    /// The first operand is the high part.
    Concat,
    FloatAdd,
    FloatSub,
    FloatMul,
    FloatDiv,
    FloatEq,
    FloatLt,
    /// Array, index.
    Select,
    Ite,
    /// Array, index, value.
    Store,
}

impl Op {
    #[inline]
    pub fn arity(self) -> usize {
        let rank = self as u8;
        usize::from(rank >= Op::Extract as u8) + usize::from(rank >= Op::Add as u8) + usize::from(rank >= Op::Ite as u8)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pub op: Op,
    pub(crate) width: u8,
    pub(crate) operand_width: u8,
    /// The lowest bit of an `Extract`; the width of the indices of an `Array` or a `Store`.
    pub(crate) detail: u8,
    /// Only the first `op.arity()` are expressions.
    pub args: [ExprId; 3],
}

/// The low `width` bits, for a width of 1 to 128.
#[inline]
pub const fn mask(width: u32) -> u128 {
    u128::MAX >> (MAX_WIDTH - width)
}

/// Reads the low `width` bits as two's complement.
#[inline]
pub const fn signed(value: u128, width: u32) -> i128 {
    ((value << (MAX_WIDTH - width)) as i128) >> (MAX_WIDTH - width)
}

impl Node {
    #[inline]
    pub(crate) fn new(op: Op, width: u32, operand_width: u32, detail: u32, args: [ExprId; 3]) -> Self {
        Self { op, width: width as u8, operand_width: operand_width as u8, detail: detail as u8, args }
    }

    /// For an array, the width of an element.
    #[inline]
    pub fn width(&self) -> u32 {
        self.width.into()
    }

    /// The width of the first operand.
    #[inline]
    pub fn operand_width(&self) -> u32 {
        self.operand_width.into()
    }

    /// The lowest bit that an `Extract` takes.
    #[inline]
    pub fn low_bit(&self) -> u32 {
        self.detail.into()
    }

    #[inline]
    pub fn operands(&self) -> &[ExprId] {
        &self.args[..self.op.arity()]
    }

    /// The value of an operation with one or two bit-vector operands. A unary one ignores `b`.
    #[inline]
    pub fn apply(&self, a: u128, b: u128) -> u128 {
        let (width, from) = (self.width(), self.operand_width());
        let shift = || b.min(u128::from(width)) as u32;
        let value = match self.op {
            Op::Extract => a >> self.detail,
            Op::ZeroExtend => a,
            Op::SignExtend => signed(a, from) as u128,
            Op::CountOnes => a.count_ones().into(),
            Op::LeadingZeros => (a.leading_zeros() - (MAX_WIDTH - width)).into(),
            Op::TrailingZeros => a.trailing_zeros().min(width).into(),
            Op::Add => a.wrapping_add(b),
            Op::Sub => a.wrapping_sub(b),
            Op::Mul => a.wrapping_mul(b),
            Op::UDiv => a.checked_div(b).unwrap_or(u128::MAX),
            Op::URem => a.checked_rem(b).unwrap_or(a),
            Op::SDiv if b == 0 && signed(a, width) < 0 => 1,
            Op::SDiv if b == 0 => u128::MAX,
            Op::SDiv => signed(a, width).wrapping_div(signed(b, width)) as u128,
            Op::SRem if b == 0 => a,
            Op::SRem => signed(a, width).wrapping_rem(signed(b, width)) as u128,
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::Shl => a.checked_shl(shift()).unwrap_or(0),
            Op::LShr => a.checked_shr(shift()).unwrap_or(0),
            Op::AShr => (signed(a, width) >> shift().min(width - 1)) as u128,
            Op::Eq => (a == b).into(),
            Op::Ult => (a < b).into(),
            Op::Slt => (signed(a, from) < signed(b, from)).into(),
            Op::Concat => a << (width - from) | b,
            _ => float::apply(self, a as u64, b as u64).into(),
        };
        value & mask(width)
    }
}
