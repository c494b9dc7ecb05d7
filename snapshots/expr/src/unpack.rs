//! An equality on bits that were packed from several variables, as one condition on each.

use crate::{ExprId, Exprs, Op, mask};

/// A shared term is visited once for each way to it.
const MAX_DEMANDS: usize = 4096;

/// The term has `value` in the bits of `wanted`.
struct Demand {
    term: ExprId,
    wanted: u128,
    value: u128,
}

impl Exprs {
    /// The same condition, if it says that terms which are packed so equal constants. A decoder builds such terms.
    pub fn unpacked(&mut self, condition: ExprId) -> Option<ExprId> {
        let (mut pending, mut parts) = (vec![Demand { term: condition, wanted: 1, value: 1 }], Vec::new());
        let mut steps = 0..MAX_DEMANDS;
        while let Some(Demand { term, wanted, value }) = pending.pop() {
            steps.next()?;
            let possible = self.bounds(term).bits;
            if value & wanted & !possible != 0 {
                return Some(self.boolean(false));
            }
            let (wanted, value) = (wanted & possible, value & wanted);
            if wanted == 0 {
                continue;
            }
            if self.var_span(term).is_none_or(|(first, last)| first == last) {
                let bits = self.binary_const(Op::And, term, wanted);
                parts.push(self.binary_const(Op::Eq, bits, value));
            } else {
                pending.extend(self.demands_on_operands(Demand { term, wanted, value })?);
            }
        }
        Some(self.all(&parts)).filter(|&all| all != condition)
    }

    /// `None` if the operation mixes the wanted bits, all of which it may set.
    fn demands_on_operands(&self, Demand { term, wanted, value }: Demand) -> Option<Vec<Demand>> {
        let node = self.node(term);
        let [a, b, _] = node.args;
        let within = |term, bits: u128| Demand { term, wanted: wanted & bits, value };
        let raised = |term, by: u32| Demand { term, wanted: wanted << by, value: value << by };
        let lowered = |term, by: u32| Demand { term, wanted: wanted >> by, value: value >> by };
        Some(match node.op {
            Op::Eq if value == 1 => vec![Demand { term: a, wanted: mask(self.width(a)), value: self.as_const(b)? }],
            Op::And if node.width() == 1 && value == 1 => vec![within(a, 1), within(b, 1)],
            Op::ZeroExtend => vec![within(a, u128::MAX)],
            Op::Extract => vec![raised(a, node.low_bit())],
            Op::Concat => vec![lowered(a, self.width(b)), within(b, mask(self.width(b)))],
            Op::And if wanted & !self.as_const(b)? == 0 => vec![within(a, u128::MAX)],
            Op::Mul => {
                let factor =
                    self.as_const(b).filter(|factor| factor.is_power_of_two() && wanted & (factor - 1) == 0)?;
                vec![lowered(a, factor.ilog2())]
            }
            Op::Or | Op::Xor | Op::Add => {
                let [first, second] = [a, b].map(|operand| self.bounds(operand).bits);
                let is_apart = first & second == 0 && wanted & !(first | second) == 0;
                is_apart.then(|| vec![within(a, first), within(b, second)])?
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::Model;

    use super::*;

    #[test]
    fn it_holds_for_the_same_values_as_the_equality() {
        for (joint, low, wanted) in [(Op::Or, 0, 0x2a), (Op::Add, 2, 0xb5), (Op::Xor, 3, 0x41), (Op::Or, 6, 0x3f)] {
            let mut exprs = Exprs::new();
            let variables = [(); 4].map(|()| exprs.new_var(3));
            let mut packed = exprs.constant(0, 32);
            for variable in variables {
                let letter = exprs.binary_const(Op::Mul, exprs.var(variable), 5);
                let (shifted, digit) = (exprs.binary_const(Op::Shl, packed, 3), exprs.zext(letter, 32));
                packed = exprs.binary(joint, shifted, digit);
            }
            let byte = exprs.extract(packed, low, 8);
            let condition = exprs.binary_const(Op::Eq, byte, wanted);
            let unpacked = exprs.unpacked(condition).unwrap();
            let (mut model, mut solutions) = (Model::new(), 0);
            for values in 0..1 << 12 {
                (0..).zip(variables).for_each(|(index, variable)| model.set(variable, values >> (3 * index) & 7));
                assert_eq!(exprs.eval(unpacked, &model), exprs.eval(condition, &model), "{joint:?}, {values:o}");
                solutions += exprs.eval(condition, &model);
            }
            assert!(solutions > 0 && unpacked != condition);
        }
    }
}
