//! Running one operation backwards: which values of an operand put the result into a set.

use spandrel_expr::{Bounds, Node, Op, mask};

use crate::value_set::ValueSet;

/// How often a product or a truncation may wrap around before its preimage is too scattered to list.
const MAX_WRAPS: u128 = 16;
const MAX_INTERVALS: u128 = 64;

/// An operation with one operand left open.
#[derive(Clone, Copy)]
pub(crate) struct Hole {
    pub(crate) node: Node,
    /// Which operand is open.
    pub(crate) side: usize,
    /// The value of the other operand, if there is one.
    pub(crate) other: u128,
    /// What the open operand can be at all.
    pub(crate) bounds: Bounds,
}

impl Hole {
    /// Exactly the values within the bounds whose result is in `target`, if they form few intervals.
    pub(crate) fn preimage(&self, target: &ValueSet) -> Option<ValueSet> {
        let Self { node, side, other, bounds } = *self;
        let (width, from) = (node.width(), node.operand_width());
        if target.intervals().count() as u128 > MAX_INTERVALS {
            return None;
        }
        let set = match node.op {
            _ if bounds.max <= 1 => ValueSet::from_intervals(
                [0, 1].into_iter().filter(|&value| target.contains(self.result(value))).map(|value| (value, value)),
            ),
            Op::Eq | Op::Ult | Op::Slt | Op::FloatEq | Op::FloatLt => match (target.contains(0), target.contains(1)) {
                (false, false) => ValueSet::default(),
                (false, true) => self.holds_for(),
                (true, false) => self.holds_for().complement(from),
                (true, true) => ValueSet::all(from),
            },
            Op::ZeroExtend => target.clone(),
            Op::SignExtend => {
                let half = 1 << (from - 1);
                let raised = target.shifted(half, 0, width).intersection(&ValueSet::all(from));
                raised.shifted(half, 0, from)
            }
            Op::Add => target.shifted(other.wrapping_neg(), 0, width),
            Op::Or | Op::Xor if other & bounds.bits == 0 => target.shifted(other.wrapping_neg(), 0, width),
            Op::Xor if other == mask(width) => target.flipped(width),
            Op::Xor if target.count() <= MAX_INTERVALS => {
                ValueSet::from_intervals(target.values().map(|value| (value ^ other, value ^ other)))
            }
            Op::Sub if side == 0 => target.shifted(other, 0, width),
            Op::Sub => target.negated(width).shifted(other, 0, width),
            Op::Mul if other == mask(width) => target.negated(width),
            Op::Mul if other > 0 => unscale(target, other, bounds, width)?,
            Op::UDiv if side == 0 && other > 0 => scale(target, other),
            Op::URem if side == 0 && other > 0 => repeat(target, other, bounds)?,
            Op::Extract => {
                let low = node.low_bit();
                let shifted = Bounds::between(bounds.min >> low, bounds.max >> low);
                scale(&repeat(target, 1 << width, shifted)?, 1 << low)
            }
            Op::Concat if side == 0 => divide(&target.shifted(other.wrapping_neg(), 0, width), 1 << (width - from)),
            Op::Concat => target.shifted((other << (width - from)).wrapping_neg(), 0, width),
            _ => return None,
        };
        Some(set.intersection(&ValueSet::within(bounds)))
    }

    pub(crate) fn result(&self, value: u128) -> u128 {
        if self.side == 0 { self.node.apply(value, self.other) } else { self.node.apply(self.other, value) }
    }

    /// Where a comparison is true.
    fn holds_for(&self) -> ValueSet {
        let width = self.node.operand_width();
        let sign = 1 << (width - 1);
        let beyond = |limit: u128| match self.side {
            0 => ValueSet::between(limit, mask(width)).complement(width),
            _ => ValueSet::between(0, limit).complement(width),
        };
        match self.node.op {
            Op::Eq => ValueSet::only(self.other),
            Op::Ult => beyond(self.other),
            Op::Slt => beyond(self.other ^ sign).shifted(sign, 0, width),
            _ => {
                // Among numbers of one sign, a comparison can change its result only around the other's magnitude.
                let infinity = if width == 32 { f32::INFINITY.to_bits().into() } else { f64::INFINITY.to_bits() };
                let (infinity, magnitude) = (u128::from(infinity), self.other & !sign);
                let pieces = [(0, magnitude.saturating_sub(1)), (magnitude, magnitude), (magnitude + 1, infinity)];
                let pieces = pieces.into_iter().flat_map(|(min, max)| [(min, max), (min + sign, max + sign)]);
                ValueSet::from_intervals(pieces.filter(|&(min, max)| min <= max && self.result(min) == 1))
            }
        }
    }
}

/// The numbers whose quotient by `factor` is in `set`.
fn scale(set: &ValueSet, factor: u128) -> ValueSet {
    let multiples = |(min, max): (u128, u128)| {
        Some((min.checked_mul(factor)?, max.saturating_mul(factor).saturating_add(factor - 1)))
    };
    ValueSet::from_intervals(set.intervals().filter_map(multiples))
}

/// The numbers whose product with `factor` is in `set`, without wrapping.
pub(crate) fn divide(set: &ValueSet, factor: u128) -> ValueSet {
    ValueSet::from_intervals(set.intervals().map(|(min, max)| (min.div_ceil(factor), max / factor)))
}

/// The numbers around `bounds` whose remainder by `period` is in `set`.
fn repeat(set: &ValueSet, period: u128, bounds: Bounds) -> Option<ValueSet> {
    let (first, last) = (bounds.min / period, bounds.max / period);
    let copy = |start: u128| {
        let place = move |(min, max): (u128, u128)| Some((start.checked_add(min)?, start.saturating_add(max)));
        set.intervals().map(|(min, max)| (min, max.min(period - 1))).filter(|(min, max)| min <= max).filter_map(place)
    };
    (last - first < MAX_WRAPS).then(|| ValueSet::from_intervals((first..=last).flat_map(|lap| copy(lap * period))))
}

fn unscale(target: &ValueSet, factor: u128, bounds: Bounds, width: u32) -> Option<ValueSet> {
    let max = bounds.max.checked_mul(factor)?;
    if max <= mask(width) {
        return Some(divide(target, factor));
    }
    Some(divide(&repeat(target, 1 << width, Bounds::between(bounds.min * factor, max))?, factor))
}

/// Some `x` with `x * factor == product` modulo the width. All others differ from it only in the bits that are
/// shifted out by the factor's trailing zeros.
pub(crate) fn modular_quotient(product: u128, factor: u128, width: u32) -> Option<u128> {
    let zeros = factor.trailing_zeros();
    if factor == 0 || product.trailing_zeros() < zeros {
        return None;
    }
    let odd = factor >> zeros;
    // An odd number is its own inverse in three bits, and each of Newton's steps doubles the bits that are right.
    let inverse = (0..6).fold(odd, |guess, _| guess.wrapping_mul(2u128.wrapping_sub(odd.wrapping_mul(guess))));
    Some((product >> zeros).wrapping_mul(inverse) & mask(width - zeros))
}
