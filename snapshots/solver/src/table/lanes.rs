//! A condition over small values, evaluated for many assignments at once.

use spandrel_expr::{ExprId, Exprs, Op, VarId};

use crate::Map;

pub(super) const LANES: usize = 256;
type Lanes = [u8; LANES];

/// Where a variable's value lies in a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Column {
    pub(super) var: VarId,
    pub(super) shift: u32,
    pub(super) greatest: u8,
}

impl Column {
    pub(super) fn bits(self) -> u32 {
        u8::BITS - self.greatest.leading_zeros()
    }

    pub(super) fn of(self, row: u64) -> u8 {
        (row >> self.shift) as u8 & (0xffu16 >> (8 - self.bits())) as u8
    }
}

/// Each number is that of an earlier step.
enum Step {
    Constant(u8),
    Column(Column),
    Equal(usize, usize),
    /// A condition, and the values if it holds and if not.
    Choose([usize; 3]),
    /// The elements end at the greatest index.
    Select(usize, Vec<usize>),
    /// The results for each pair of operands, with so many for each first one.
    Lookup([usize; 2], usize, Vec<u8>),
}

#[derive(Default)]
pub(super) struct Program {
    steps: Vec<Step>,
    /// By step, a bound of its values.
    greatest: Vec<u8>,
    results: Map<ExprId, usize>,
}

impl Program {
    /// `None` if some part of the conditions can be greater than a byte.
    pub(super) fn new(exprs: &Exprs, conditions: &[ExprId], columns: &[Column]) -> Option<Self> {
        let mut program = Self::default();
        program.push(Step::Constant(0), 0);
        for id in exprs.post_order(conditions) {
            if !matches!(exprs.node(id).op, Op::Const | Op::Array | Op::Store) {
                let result = program.compile(exprs, id, columns)?;
                program.results.insert(id, result);
            }
        }
        Some(program)
    }

    pub(super) fn len(&self) -> usize {
        self.steps.len()
    }

    fn push(&mut self, step: Step, greatest: u8) -> usize {
        self.steps.push(step);
        self.greatest.push(greatest);
        self.steps.len() - 1
    }

    fn operand(&mut self, exprs: &Exprs, id: ExprId) -> Option<usize> {
        let Some(value) = exprs.as_const(id) else { return self.results.get(&id).copied() };
        u8::try_from(value).ok().map(|value| self.push(Step::Constant(value), value))
    }

    fn choose(&mut self, parts: [usize; 3]) -> usize {
        self.push(Step::Choose(parts), self.greatest[parts[1]].max(self.greatest[parts[2]]))
    }

    fn compile(&mut self, exprs: &Exprs, id: ExprId, columns: &[Column]) -> Option<usize> {
        let node = exprs.node(id);
        let [a, b, c] = node.args;
        match node.op {
            Op::Var => {
                let column = *columns.iter().find(|column| exprs.var(column.var) == id)?;
                Some(self.push(Step::Column(column), column.greatest))
            }
            Op::Select => self.operand(exprs, b).and_then(|index| self.select(exprs, a, index)),
            Op::Ite => {
                let parts = [self.operand(exprs, a)?, self.operand(exprs, b)?, self.operand(exprs, c)?];
                Some(self.choose(parts))
            }
            Op::Eq if let Some((a, b)) = self.operand(exprs, a).zip(self.operand(exprs, b)) => {
                Some(self.push(Step::Equal(a, b), 1))
            }
            op => {
                // A constant may be wide. It stands for the only value of the first step.
                let side = |index: usize| match (index < op.arity()).then(|| node.args[index]) {
                    Some(id) if exprs.as_const(id).is_none() => Some((*self.results.get(&id)?, 0)),
                    id => Some((0, id.and_then(|id| exprs.as_const(id)).unwrap_or(0))),
                };
                let sides = [side(0)?, side(1)?];
                let [first, second] = sides.map(|(step, base)| base..=base + u128::from(self.greatest[step]));
                let pairs = first.flat_map(|a| second.clone().map(move |b| (a, b)));
                let table: Vec<u8> = pairs.map(|(a, b)| node.apply(a, b).try_into().ok()).collect::<Option<_>>()?;
                if sides[1].0 == 0 && table.iter().copied().eq(0..=self.greatest[sides[0].0]) {
                    return Some(sides[0].0);
                }
                let (greatest, stride) = (*table.iter().max()?, usize::from(self.greatest[sides[1].0]) + 1);
                Some(self.push(Step::Lookup(sides.map(|side| side.0), stride, table), greatest))
            }
        }
    }

    fn select(&mut self, exprs: &Exprs, mut array: ExprId, index: usize) -> Option<usize> {
        let mut stores = Vec::new();
        while exprs.node(array).op == Op::Store {
            stores.push(exprs.node(array).args);
            array = exprs.node(array).args[0];
        }
        let (all, count) = (exprs.children(array), usize::from(self.greatest[index]) + 1);
        let elements = all.get(..count)?.iter().map(|&element| self.operand(exprs, element));
        let elements: Vec<usize> = elements.collect::<Option<_>>()?;
        let greatest = elements.iter().map(|&element| self.greatest[element]).max()?;
        let mut result = self.push(Step::Select(index, elements), greatest);
        for [_, place, value] in stores.into_iter().rev() {
            let (place, value) = (self.operand(exprs, place)?, self.operand(exprs, value)?);
            if usize::from(self.greatest[place]) >= all.len() {
                return None;
            }
            let is_there = self.push(Step::Equal(index, place), 1);
            result = self.choose([is_there, value, result]);
        }
        Some(result)
    }

    /// Whether `condition` holds for each row.
    pub(super) fn run(&self, condition: ExprId, rows: &[u64]) -> Vec<u8> {
        let (mut values, mut results) = (vec![[0; LANES]; self.steps.len()], Vec::with_capacity(rows.len()));
        for rows in rows.chunks(LANES) {
            for (number, step) in self.steps.iter().enumerate() {
                let (earlier, rest) = values.split_at_mut(number);
                evaluate(step, rows, earlier, &mut rest[0]);
            }
            results.extend(&values[self.results[&condition]][..rows.len()]);
        }
        results
    }
}

/// The loops are plain, so that they become vector instructions.
fn evaluate(step: &Step, rows: &[u64], values: &[Lanes], out: &mut Lanes) {
    let mask = |holds: bool| u8::from(holds).wrapping_neg();
    match step {
        Step::Constant(value) => out.fill(*value),
        Step::Column(column) => out.iter_mut().zip(rows).for_each(|(out, &row)| *out = column.of(row)),
        Step::Equal(a, b) => {
            for ((out, a), b) in out.iter_mut().zip(&values[*a]).zip(&values[*b]) {
                *out = u8::from(a == b);
            }
        }
        Step::Choose(parts) => {
            let [holds, a, b] = parts.map(|part| &values[part]);
            for (((out, holds), a), b) in out.iter_mut().zip(holds).zip(a).zip(b) {
                *out = a & mask(*holds == 1) | b & mask(*holds != 1);
            }
        }
        Step::Select(index, elements) => {
            out.fill(0);
            for (&element, place) in elements.iter().zip(0..=u8::MAX) {
                for ((out, index), value) in out.iter_mut().zip(&values[*index]).zip(&values[element]) {
                    *out |= value & mask(*index == place);
                }
            }
        }
        Step::Lookup([a, b], stride, table) => {
            for ((out, a), b) in out.iter_mut().zip(&values[*a]).zip(&values[*b]) {
                *out = table[usize::from(*a) * stride + usize::from(*b)];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use spandrel_expr::Model;

    use super::*;
    use crate::random::Random;

    #[test]
    fn each_lane_has_what_evaluation_gives() {
        let (mut random, mut compiled) = (Random::new(), 0);
        let rows: Vec<u64> = (0..1 << 8).collect();
        for _ in 0..300 {
            let mut exprs = Exprs::new();
            let columns = [0, 2, 4, 6].map(|shift| Column { var: exprs.new_var(32), shift, greatest: 3 });
            let indices = columns.map(|column| exprs.var(column.var));
            let mut parts = indices.to_vec();
            for _ in 0..6 {
                let [a, b, c, d] = [(); 4].map(|()| parts[random.bits() as usize % parts.len()]);
                let [index, place] = [(); 2].map(|()| indices[random.bits() as usize % 4]);
                let (array, is_less) = (exprs.array(&[a, b, c, d]), exprs.slt(a, b));
                let written = exprs.store(array, place, d);
                parts.push(match random.bits() % 6 {
                    0 => exprs.select(array, index),
                    1 => exprs.select(written, index),
                    2 => exprs.ite(is_less, c, d),
                    3 => exprs.binary_const(Op::Mul, a, 3),
                    4 => exprs.xor(a, b),
                    _ => exprs.add(a, b),
                });
            }
            let condition = exprs.ult(parts[parts.len() - 1], parts[parts.len() - 2]);
            let program = Program::new(&exprs, &[condition], &columns).filter(|_| exprs.as_const(condition).is_none());
            let Some(program) = program else { continue };
            for (&row, holds) in rows.iter().zip(program.run(condition, &rows)) {
                let model = Model::from(columns.map(|column| u64::from(column.of(row))).to_vec());
                assert_eq!(u128::from(holds), exprs.eval(condition, &model));
            }
            compiled += 1;
        }
        assert!(compiled > 200, "{compiled}");
    }
}
