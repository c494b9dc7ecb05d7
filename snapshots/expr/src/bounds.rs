//! What a node's value can be, judged from its operands alone.

use crate::{MAX_WIDTH, Node, Op, mask, signed};

/// An unsigned interval, both ends included, and the bits that may be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub min: u128,
    pub max: u128,
    pub bits: u128,
}

/// All bits up to the highest one of `value`.
#[inline]
fn smear(value: u128) -> u128 {
    u128::MAX.checked_shr(value.leading_zeros()).unwrap_or(0)
}

#[inline]
fn above(zeros: u32) -> u128 {
    u128::MAX.checked_shl(zeros).unwrap_or(0)
}

impl Bounds {
    #[inline]
    pub fn exactly(value: u128) -> Self {
        Self { min: value, max: value, bits: value }
    }

    #[inline]
    pub fn between(min: u128, max: u128) -> Self {
        Self::new(min, max, u128::MAX)
    }

    #[inline]
    pub fn any(width: u32) -> Self {
        Self { min: 0, max: mask(width), bits: mask(width) }
    }

    #[inline]
    fn new(min: u128, max: u128, bits: u128) -> Self {
        let bits = bits & (max | smear(min ^ max));
        Self { min, max: max.min(bits), bits }
    }

    #[inline]
    pub fn value(self) -> Option<u128> {
        (self.min == self.max).then_some(self.min)
    }

    #[inline]
    pub fn allows(self, value: u128) -> bool {
        self.min <= value && value <= self.max && value & !self.bits == 0
    }

    #[inline]
    pub fn hull(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max), bits: self.bits | other.bits }
    }

    /// The same values as a signed interval.
    #[inline]
    pub fn signed(self, width: u32) -> (i128, i128) {
        let (min, max) = (signed(self.min, width), signed(self.max, width));
        if (min < 0) == (max < 0) { (min, max) } else { (signed(1 << (width - 1), width), (mask(width) >> 1) as i128) }
    }

    /// The low `width` bits of the numbers from `start` to `start + span`.
    #[inline]
    fn wrapped(start: u128, span: Option<u128>, width: u32, bits: u128) -> Self {
        let start = start & mask(width);
        match span.and_then(|span| start.checked_add(span)) {
            Some(end) if end <= mask(width) => Self::new(start, end, bits),
            _ => Self::new(0, mask(width), bits),
        }
    }

    #[inline]
    fn decided(always: bool, never: bool) -> Self {
        Self { min: always.into(), max: (!never).into(), bits: (!never).into() }
    }
}

impl Node {
    /// Bounds of an operation with one or two bit-vector operands. They are exact when those of the operands are.
    pub fn bound(&self, a: Bounds, b: Bounds) -> Bounds {
        if a.min == a.max && (b.min == b.max || self.op.arity() == 1) {
            return Bounds::exactly(self.apply(a.min, b.min));
        }
        let (width, from) = (self.width(), self.operand_width());
        let spans = || (a.max - a.min).checked_add(b.max - b.min);
        let aligned = || above((a.bits | b.bits).trailing_zeros());
        match self.op {
            Op::Extract => {
                let low = self.low_bit();
                Bounds::wrapped(a.min >> low, Some((a.max >> low) - (a.min >> low)), width, a.bits >> low)
            }
            Op::ZeroExtend => a,
            Op::SignExtend => Bounds::new(self.apply(a.min, 0), self.apply(a.max, 0), self.apply(a.bits, 0)),
            Op::Concat => Bounds::new(self.apply(a.min, b.min), self.apply(a.max, b.max), self.apply(a.bits, b.bits)),
            Op::CountOnes => Bounds::between((a.min > 0).into(), a.bits.count_ones().into()),
            Op::LeadingZeros => Bounds::between(self.apply(a.max, 0), self.apply(a.min, 0)),
            Op::TrailingZeros => Bounds::between(0, width.into()),
            Op::Add if a.bits & b.bits == 0 => Bounds::new(a.min + b.min, a.max + b.max, a.bits | b.bits),
            Op::Add => Bounds::wrapped(a.min.wrapping_add(b.min), spans(), width, aligned()),
            Op::Sub => Bounds::wrapped(a.min.wrapping_sub(b.max), spans(), width, aligned()),
            Op::Mul => product(a, b, width),
            Op::UDiv if b.min > 0 => Bounds::between(a.min / b.max, a.max / b.min),
            Op::URem => remainder(a, b),
            Op::SDiv if b.min > 0 && (a.max | b.max) >> (width - 1) == 0 => {
                Bounds::between(a.min / b.max, a.max / b.min)
            }
            Op::SRem if (a.max | b.max) >> (width - 1) == 0 => remainder(a, b),
            Op::And => Bounds::new(ones(a) & ones(b), a.max.min(b.max), a.bits & b.bits),
            Op::Or => {
                Bounds::new(a.min.max(b.min).max(ones(a) | ones(b)), a.max.saturating_add(b.max), a.bits | b.bits)
            }
            Op::Xor if b.min == mask(width) => Bounds::between(b.min - a.max, b.min - a.min),
            Op::Xor => Bounds::new(
                (ones(a) & !b.bits) | (ones(b) & !a.bits),
                mask(width),
                (a.bits | b.bits) & !(ones(a) & ones(b)),
            ),
            Op::Shl if b.max < width.into() => product(a, Bounds::between(1 << b.min, 1 << b.max), width),
            Op::LShr => Bounds::between(self.apply(a.min, b.max), self.apply(a.max, b.min)),
            Op::Eq => {
                Bounds::decided(false, a.max < b.min || b.max < a.min || (ones(a) & !b.bits) | (ones(b) & !a.bits) != 0)
            }
            Op::Ult => Bounds::decided(a.max < b.min, a.min >= b.max),
            Op::Slt => {
                let (a, b) = (a.signed(from), b.signed(from));
                Bounds::decided(a.1 < b.0, a.0 >= b.1)
            }
            _ => Bounds::any(width),
        }
    }
}

/// Bits that are set in every value of the interval.
#[inline]
fn ones(bounds: Bounds) -> u128 {
    bounds.min & !smear(bounds.min ^ bounds.max)
}

fn product(a: Bounds, b: Bounds, width: u32) -> Bounds {
    let bits = match b.value() {
        Some(factor) if factor.is_power_of_two() => a.bits << factor.trailing_zeros(),
        _ => above((a.bits.trailing_zeros() + b.bits.trailing_zeros()).min(MAX_WIDTH)),
    };
    let start = a.min.wrapping_mul(b.min);
    Bounds::wrapped(start, a.max.checked_mul(b.max).map(|end| end - start), width, bits)
}

fn remainder(a: Bounds, b: Bounds) -> Bounds {
    match b.value() {
        _ if a.max < b.min => a,
        Some(divisor) if divisor > 0 && a.min / divisor == a.max / divisor => {
            Bounds::between(a.min % divisor, a.max % divisor)
        }
        _ if b.min > 0 => Bounds::between(0, a.max.min(b.max - 1)),
        _ => Bounds::between(0, a.max),
    }
}
