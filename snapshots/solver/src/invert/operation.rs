//! Inverting arithmetic: by one operand if that is enough, else by fixing one and solving for the other.

use spandrel_expr::{Bounds, ExprId, Node, Op, mask, signed};

use super::Inverter;
use crate::preimage::{Hole, divide, modular_quotient};
use crate::value_set::{ValueSet, distance};

/// How many values of a wide operand are tried when both operands have to change.
const WIDE_TRIES: usize = 12;
/// A set of wanted results up to this size is inverted point by point.
const POINTS: u128 = 4;

impl Inverter<'_, '_> {
    pub(super) fn reach_operation(&mut self, id: ExprId, target: &ValueSet) -> bool {
        let node = self.exprs.node(id);
        let [a, b, _] = node.args;
        if node.op.arity() == 1 {
            return self.reach_by(node, 0, 0, target);
        }
        if let Some(other) = self.exprs.as_const(b) {
            return self.reach_by(node, 0, other, target);
        }
        if let Some(other) = self.exprs.as_const(a) {
            return self.reach_by(node, 1, other, target);
        }
        // In an accumulation the operand with fewer variables is the newest digit, and the other is all the rest.
        let breadth = |id| self.exprs.var_span(id).map(|(first, last)| (last.0 - first.0, !last.0));
        let small = usize::from(breadth(b) < breadth(a)) ^ usize::from(self.attempt > 1 && self.varies());
        let (small_value, large_value) = (self.current(node.args[small]), self.current(node.args[1 - small]));
        if self.reach_by(node, small, large_value, target) {
            return true;
        }
        let adds = self.adds(node);
        if adds && let Some(found) = self.reach_by_digit(node, small, target) {
            return found;
        }
        self.reach_by(node, 1 - small, small_value, target) || self.reach_by_both(node, small, adds, target)
    }

    /// Changes the operand at `side`, given the value of the other.
    fn reach_by(&mut self, node: Node, side: usize, other: u128, target: &ValueSet) -> bool {
        let operand = node.args[side];
        let hole = Hole { node, side, other, bounds: self.estimates.bounds(operand) };
        // A number that is read from text rarely means to overflow, and allowing it multiplies the choices.
        let avoids_overflow = self.attempt == 0 && node.op == Op::Mul && signed(other, node.width()) > 0;
        if avoids_overflow && self.current(operand).checked_mul(other).is_some_and(|it| it <= mask(node.width())) {
            return self.want(operand, &divide(target, other));
        }
        let wanted = hole.preimage(target).unwrap_or_else(|| self.guesses(&hole, target));
        self.want(operand, &wanted)
    }

    /// Part of a preimage that is too scattered to list.
    fn guesses(&mut self, hole: &Hole, target: &ValueSet) -> ValueSet {
        let (operand, width) = (hole.node.args[hole.side], hole.node.width());
        let (now, operand_width) = (self.current(operand), self.exprs.width(operand));
        let results: Vec<u128> = match target.count() {
            ..=POINTS => target.values().collect(),
            _ => {
                let ends = target.intervals().take(2).flat_map(|(min, max)| [min, max]);
                ends.chain(self.pick(target, hole.result(now), width)).collect()
            }
        };
        let single_bits = (0..operand_width).flat_map(|bit| [now ^ 1 << bit, 1 << bit, bit.into(), mask(bit + 1)]);
        let mut operands: Vec<u128> = results.iter().flat_map(|&result| causes(hole, result, now)).collect();
        if matches!(hole.node.op, Op::And | Op::Or) || operands.is_empty() {
            operands.extend(single_bits.chain([0]));
        }
        self.estimates.steps += operands.len() as u64;
        let fitting =
            operands.into_iter().map(|it| it & mask(operand_width)).filter(|&it| target.contains(hole.result(it)));
        let points = ValueSet::from_intervals(fitting.map(|value| (value, value)));
        // The neighbourhood of the present value often does not wrap, and there the preimage is exact.
        let near = Bounds::between(now & !mask(width.min(operand_width)), now | mask(width.min(operand_width)));
        let local = match hole.node.op {
            Op::Mul if hole.other > 0 => Some(divide(target, hole.other)),
            Op::Extract => Hole { bounds: near, ..*hole }.preimage(target),
            _ => None,
        };
        local.map_or_else(|| points.clone(), |local| local.union(&points))
    }

    /// Whether the node is a sum of its operands, one perhaps negated or shifted.
    fn adds(&mut self, node: Node) -> bool {
        let [a, b] = [0, 1].map(|side| self.estimates.bounds(node.args[side]).bits);
        matches!(node.op, Op::Add | Op::Sub | Op::Concat) || (matches!(node.op, Op::Or | Op::Xor) && a & b == 0)
    }

    /// Tries every value of an operand that has few, starting with those that leave the least to the other.
    fn reach_by_digit(&mut self, node: Node, small: usize, target: &ValueSet) -> Option<bool> {
        let (digit, rest) = (node.args[small], node.args[1 - small]);
        let (var, table) = self.estimates.table(digit)?;
        let (bounds, now, width) = (self.estimates.bounds(rest), self.current(rest), self.exprs.width(rest));
        let allowed = self.operand_values(node, small, true, target);
        let mut options = Vec::new();
        for &(value, result) in table.iter().filter(|row| allowed.contains(row.1)) {
            self.estimates.steps += 4;
            let wanted = Hole { node, side: 1 - small, other: result, bounds }.preimage(target)?;
            if let Some(nearest) = wanted.closest(now, width).filter(|&it| wanted.count() > 1 || bounds.allows(it)) {
                options.push((distance(nearest, now, width), value, result));
            }
        }
        options.sort_by_key(|option| option.0);
        options.dedup_by_key(|option| option.2);
        Some(options.into_iter().any(|(_, value, result)| {
            !self.is_spent()
                && self.transaction(|this| this.assign(var, value) && this.reach_by(node, 1 - small, result, target))
        }))
    }

    fn reach_by_both(&mut self, node: Node, first: usize, adds: bool, target: &ValueSet) -> bool {
        let (operand, width) = (node.args[first], self.exprs.width(node.args[first]));
        let mut untried = self.operand_values(node, first, adds, target);
        let mut tried = self.current(operand);
        for _ in 0..WIDE_TRIES {
            untried = untried.intersection(&ValueSet::only(tried).complement(width));
            let (length, last) = (self.trail.len(), tried);
            if !self.want(operand, &untried) {
                return false;
            }
            tried = self.updated(operand);
            if self.reach_by(node, 1 - first, tried, target) {
                return true;
            }
            self.undo(length);
            if tried == last {
                return false;
            }
        }
        false
    }

    /// A superset of the values of one operand for which the other can still put the result into `target`.
    fn operand_values(&mut self, node: Node, side: usize, adds: bool, target: &ValueSet) -> ValueSet {
        let (width, other) = (self.exprs.width(node.args[side]), self.estimates.bounds(node.args[1 - side]));
        let (spread, low_width) = (other.max - other.min, node.width().saturating_sub(node.operand_width()));
        let hole = |other| Hole { node, side, other, bounds: Bounds::any(width) };
        let single = target.hull().and_then(Bounds::value);
        let own_bits = self.estimates.bounds(node.args[side]).bits;
        match (node.op, single) {
            (Op::Concat, _) if side == 0 => {
                ValueSet::from_intervals(target.intervals().map(|(min, max)| (min >> low_width, max >> low_width)))
            }
            (Op::Concat, Some(value)) => ValueSet::only(value & mask(width)),
            (Op::Concat, None) => ValueSet::all(width),
            (Op::Sub, _) if side == 0 => target.shifted(other.min, spread, width),
            (Op::Sub, _) => target.negated(width).shifted(other.min, spread, width),
            (_, Some(value)) if adds && own_bits & other.bits == 0 => ValueSet::only(value & own_bits),
            _ if adds => target.shifted(other.max.wrapping_neg(), spread, width),
            (Op::Eq, Some(1)) => self.estimates.values(node.args[1 - side]),
            (Op::And | Op::Or, Some(value)) => ValueSet::only(value & own_bits),
            (Op::Ult | Op::Slt, _) => {
                let (least, greatest) = other.signed(width);
                let ends = [other.min, other.max, least as u128 & mask(width), greatest as u128 & mask(width)];
                let sets = ends.into_iter().filter_map(|end| hole(end).preimage(target));
                sets.fold(ValueSet::default(), |all, set| all.union(&set))
            }
            _ => ValueSet::all(width),
        }
    }
}

/// Values of the open operand that are likely to give `result`, and resemble its present value.
fn causes(hole: &Hole, result: u128, now: u128) -> Vec<u128> {
    let Hole { node, side, other, .. } = *hole;
    let (width, count) = (node.width(), other.min((node.width() - 1).into()) as u32);
    let keeping = |fixed: u128, value: u128| vec![value & fixed | now & !fixed, value & fixed, value | !fixed];
    match (node.op, side) {
        (Op::Xor, _) => vec![result ^ other],
        (Op::And, _) => keeping(other, result),
        (Op::Or, _) => keeping(!other, result),
        (Op::Extract, _) => keeping(mask(width) << node.low_bit(), result << node.low_bit()),
        (Op::Mul, _) => modular_quotient(result, other, width)
            .map_or_else(Vec::new, |quotient| keeping(mask(width - other.trailing_zeros()), quotient)),
        (Op::Shl, 0) => keeping(mask(width - count), result >> count),
        (Op::LShr | Op::AShr, 0) => keeping(u128::MAX << count, result << count),
        (Op::URem | Op::SRem, 0) if other > 0 => {
            let base = now.wrapping_sub(hole.result(now)).wrapping_add(result);
            vec![base, base.wrapping_add(other), base.wrapping_sub(other), result]
        }
        (Op::SDiv, 0) => vec![result.wrapping_mul(other)],
        (Op::UDiv, 1) => other.checked_div(result).into_iter().collect(),
        (Op::URem | Op::SRem, 1) => vec![other.wrapping_sub(result), other.wrapping_add(1)],
        _ => float_causes(hole, result),
    }
}

/// The inverse in real numbers and its two neighbours, one of which rounding usually lets through.
fn float_causes(hole: &Hole, result: u128) -> Vec<u128> {
    let (width, from) = (hole.node.width(), hole.node.operand_width());
    let decode =
        |bits: u128| if width == 32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) };
    let (wanted, other) = (decode(result), decode(hole.other));
    let cause: f64 = match (hole.node.op, hole.side) {
        (Op::FloatAdd, _) => wanted - other,
        (Op::FloatSub, 0) => wanted + other,
        (Op::FloatSub, _) => other - wanted,
        (Op::FloatMul, _) => wanted / other,
        (Op::FloatDiv, 0) => wanted * other,
        (Op::FloatDiv, _) => other / wanted,
        (Op::FloatSqrt, _) => wanted * wanted,
        (Op::FloatFromFloat | Op::FloatFromInt, _) => wanted,
        (Op::FloatTruncate | Op::FloatRound, _) => signed(result, width) as f64,
        _ => return Vec::new(),
    };
    let bits: u128 = match hole.node.op {
        // Rust leaves the bits of a computed NaN open, and an answer must not depend on them.
        _ if cause.is_nan() => u128::MAX,
        Op::FloatFromInt => cause as i64 as u128,
        _ if from == 32 => (cause as f32).to_bits().into(),
        _ => cause.to_bits().into(),
    };
    vec![bits, bits.wrapping_add(1), bits.wrapping_sub(1)]
}
