//! Two programs' symbolic runs of one input, over the same variables.

use std::ops::Range;

use spandrel_context::{Gpr, Part};
use spandrel_emulator::summaries::Spelling;
use spandrel_expr::{ExprId, Exprs, Model, Op, VarId};

use crate::FastMap;
use crate::concolic::trace::{self, Trace};
use crate::unit::{Edits, Number, Unit};

/// No more of them fit a word.
const MAX_DIGITS: usize = 19;

/// What a variable stands for.
pub(super) enum Meaning {
    Byte(Part, usize),
    Number(Number),
}

#[derive(Default)]
pub(super) struct Side {
    pub(super) path: Vec<ExprId>,
    /// Whether it fails, and then each byte that it writes.
    pub(super) answer: Vec<ExprId>,
}

#[derive(Default)]
pub(super) struct Joint {
    pub(super) exprs: Exprs,
    /// That of the input, which both paths allow.
    pub(super) model: Model,
    /// By variable.
    pub(super) meanings: Vec<Meaning>,
    pub(super) sides: [Side; 2],
}

/// Makes each variable of the joint arena once.
#[derive(Default)]
struct Variables {
    /// A byte has an empty range.
    made: FastMap<(Part, Range<usize>), ExprId>,
    meanings: Vec<Meaning>,
    model: Model,
    /// That the digits of the numbers which are spelt out stay digits.
    assumptions: Vec<ExprId>,
}

impl Variables {
    fn get(&mut self, exprs: &mut Exprs, meaning: Meaning, value: u64) -> ExprId {
        let (key, width) = match &meaning {
            Meaning::Byte(part, offset) => ((*part, *offset..*offset), 8),
            Meaning::Number(number) => ((number.part, number.range.clone()), 64),
        };
        *self.made.entry(key).or_insert_with(|| {
            let variable = exprs.new_var(width);
            self.model.set(variable, value);
            self.meanings.push(meaning);
            exprs.var(variable)
        })
    }

    /// The number as a sum over its digits, which the other program reads one by one. `None` unless it is decimal.
    fn spelt_out(&mut self, exprs: &mut Exprs, number: &Number, text: &[u8]) -> Option<ExprId> {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let is_decimal = matches!(number.spelling, Spelling::Integer { base: 10, .. });
        if !is_decimal || digits.len() > MAX_DIGITS || !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        let zero = exprs.constant(0, 64);
        let mut sum = zero;
        for (offset, &digit) in (number.range.end - digits.len()..).zip(digits) {
            let byte = self.get(exprs, Meaning::Byte(number.part, offset), digit.into());
            let value = exprs.binary_const(Op::Sub, byte, b'0'.into());
            self.assumptions.push(exprs.binary_const(Op::Ult, value, 10));
            let (tens, value) = (exprs.binary_const(Op::Mul, sum, 10), exprs.zext(value, 64));
            sum = exprs.add(tens, value);
        }
        Some(if digits.len() < text.len() { exprs.sub(zero, sum) } else { sum })
    }
}

/// `None` unless it has run to its end.
fn record(unit: &mut Unit, edits: &Edits, limit: u64) -> Option<(Trace, Vec<ExprId>)> {
    unit.machine.keep_emitted();
    let (trace, run) = trace::record(unit, edits.clone(), limit);
    let machine = &mut unit.machine;
    // Both `_exit` and the system call take the status there.
    let words = [machine.register(Gpr::Rdi)].into_iter().chain(machine.take_emitted());
    let mut answer = Vec::from_iter(words.map(|word| machine.expr(word, 8)));
    answer[0] = machine.exprs_mut().is_zero(answer[0]);
    (!run.ran_out && run.fault.is_none()).then_some((trace, answer))
}

impl Joint {
    pub(super) fn of(units: &mut [Unit; 2], edits: &Edits, limit: u64) -> Option<Self> {
        let runs = [record(&mut units[0], edits, limit)?, record(&mut units[1], edits, limit)?];
        let (mut joint, mut variables) = (Self::default(), Variables::default());
        for side in 0..2 {
            let (unit, (trace, answer), (other, _)) = (&units[side], &runs[side], &runs[1 - side]);
            let replace = |exprs: &mut Exprs, variable: VarId| {
                let value = trace.model.get(variable);
                if let Some((part, offset)) = unit.variables.origin(variable) {
                    return variables.get(exprs, Meaning::Byte(part, offset), value);
                }
                let Some(number) = trace.numbers.iter().find(|number| number.variable == variable) else {
                    return exprs.constant(value.into(), unit.machine.exprs().var_width(variable));
                };
                let twin = other.numbers.iter().find(|one| (one.part, &one.range) == (number.part, &number.range));
                match twin {
                    // One reads an integer where the other reads a float.
                    Some(twin) if other.model.get(twin.variable) != value => exprs.constant(value.into(), 64),
                    Some(_) => variables.get(exprs, Meaning::Number(number.clone()), value),
                    None => variables
                        .spelt_out(exprs, number, &unit.content(edits, number.part)[number.range.clone()])
                        .unwrap_or_else(|| exprs.constant(value.into(), 64)),
                }
            };
            let mut path = joint.exprs.import(unit.machine.exprs(), &[&trace.path[..], answer].concat(), replace);
            let answer = path.split_off(trace.path.len());
            path.splice(0..0, variables.assumptions.drain(..));
            path.retain(|&condition| joint.exprs.as_const(condition).is_none());
            joint.sides[side] = Side { path, answer };
        }
        units[0].charge(4 * joint.exprs.len() as u64);
        Some(Self { model: variables.model, meanings: variables.meanings, ..joint })
    }

    /// `base`, changed to the input that `model` stands for.
    pub(super) fn edits_for(&self, unit: &Unit, base: &Edits, model: &Model) -> Edits {
        let all = (0..).map(VarId).zip(&self.meanings);
        let change = |(variable, meaning): (VarId, &Meaning)| match meaning {
            Meaning::Byte(part, offset) => (*part, *offset..*offset + 1, vec![model.get(variable) as u8]),
            Meaning::Number(number) => (number.part, number.range.clone(), number.spell(model.get(variable))),
        };
        unit.with_changes(
            base,
            all.filter(|(variable, _)| model.get(*variable) != self.model.get(*variable)).map(change).collect(),
        )
    }
}
