//! Numbers whose digits are decoded by branches, such as `0` to `9` and `a` to `f`.
//!
//! A path holds each digit to its class, so most values are infeasible on it. But a digit of another class acts as some
//! byte would if the path let it through: to code that subtracts `'0'`, an `a` is as good as a `:`. A run with a digit
//! of each other class in its place shows which bytes those are. The query is then solved with them allowed.

use spandrel_context::Goal;
use spandrel_expr::{ExprId, Exprs, Op, VarId, signed};

use super::Search;
use super::trace::{self, StandIns, Trace, Way};
use crate::FastMap;
use crate::unit::Mode;

/// One member of each class that an alphabet of digits may have.
const SAMPLES: &[u8] = b"a0A+/-_";
/// If none of this many samples is a digit, nor are the rest.
const TELLING_SAMPLES: usize = 3;
const MAX_DIGITS: usize = 256;
/// A larger condition is a computation on the number, which is too slow to evaluate for every byte.
const NODES_PER_DIGIT: usize = 40;
/// How far from a digit its stand-ins are looked for.
const REACH: u8 = 64;
/// A neighbour may hide some bits of a digit, so a stand-in must also act alike among this many sets of random ones.
const OTHER_NEIGHBOURS: usize = 8;
const CLASS_SIZES: std::ops::RangeInclusive<u32> = 1..=32;

/// A set of ASCII bytes.
type Class = u128;

/// One of the digits in the condition of a trace's fork.
#[derive(Clone, Copy)]
struct Digit {
    node: usize,
    fork: usize,
    condition: ExprId,
    variable: VarId,
    class: Class,
}

fn members(class: Class) -> impl Iterator<Item = u8> {
    (0..128).filter(move |byte| class >> byte & 1 == 1)
}

impl Search<'_, '_> {
    /// A trace like `node` up to the fork, on whose path the condition's digits may be of any class.
    pub(super) fn with_free_digits(&mut self, node: usize, fork: usize, condition: ExprId) -> Option<Trace> {
        let (trace, exprs) = (&self.traces[node], self.unit.machine.exprs());
        let mut digits = exprs.vars(&[condition]);
        digits.retain(|&digit| self.unit.variables.origin(digit).is_some());
        digits.sort_unstable_by_key(|&digit| std::cmp::Reverse(self.unit.variables.origin(digit)));
        let is_digit = |&digit: &VarId| (trace.model.get(digit) as u8).is_ascii_graphic();
        if !(2..=MAX_DIGITS).contains(&digits.len()) || !digits.iter().all(is_digit) {
            return None;
        }
        if exprs.post_order(&[condition]).len() > NODES_PER_DIGIT * digits.len() {
            return None;
        }
        let mut free = trace.cut(trace.forks[fork].path);
        let mut samples: FastMap<Class, Vec<u8>> = FastMap::default();
        for &digit in &digits {
            let class = self.class_of(&free, digit);
            if !CLASS_SIZES.contains(&class.count_ones()) || self.budget.is_spent(self.unit.work()) {
                continue;
            }
            let samples = samples.entry(class).or_insert_with(|| SAMPLES.to_vec());
            let stand_ins = self.stand_ins(Digit { node, fork, condition, variable: digit, class }, &digits, samples);
            if !stand_ins.is_empty() {
                self.free_digit(&mut free, digit, class, stand_ins);
            } else if free.stand_ins.is_empty() {
                return None;
            }
        }
        (!free.stand_ins.is_empty()).then_some(free)
    }

    /// The values that the path's conditions on this byte alone leave it.
    fn class_of(&mut self, trace: &Trace, digit: VarId) -> Class {
        let exprs = self.unit.machine.exprs();
        let own: Vec<ExprId> = trace.path.iter().copied().filter(|&id| exprs.only_var(id) == Some(digit)).collect();
        let (mut model, steps) = (trace.model.clone(), self.evaluator.steps());
        let class = (0..128).fold(0, |class, byte| {
            model.set(digit, byte);
            class | Class::from(super::solve::holds(&mut self.evaluator, exprs, &model, &own)) << byte
        });
        self.unit.charge(trace.path.len() as u64 + self.evaluator.steps() - steps);
        class
    }

    /// Leaves in `samples` those that the program took for digits of another class.
    fn stand_ins(&mut self, digit: Digit, all: &[VarId], samples: &mut Vec<u8>) -> StandIns {
        let Digit { node, fork, condition, variable, class } = digit;
        let (mut stand_ins, mut seen) = (StandIns::new(), class);
        for (number, sample) in std::mem::take(samples).into_iter().enumerate() {
            if seen >> sample & 1 == 1 || (number >= TELLING_SAMPLES && samples.is_empty()) {
                continue;
            }
            let Some((other, other_condition)) = self.sample(node, fork, variable, sample) else { continue };
            let other_class = self.class_of(&other, variable) & !seen;
            seen |= other_class;
            samples.push(sample);
            for (byte, member) in self.alike(node, variable, all, [condition, other_condition], other_class) {
                if members(class).chain(stand_ins.iter().map(|(known, _)| *known)).all(|known| known != byte) {
                    stand_ins.push((byte, member));
                }
            }
        }
        stand_ins
    }

    /// For each member of a class, the nearest byte that does to the first condition what it does to the second.
    fn alike(&mut self, node: usize, digit: VarId, all: &[VarId], conditions: [ExprId; 2], class: Class) -> StandIns {
        let mut models = vec![self.traces[node].model.clone(); 1 + OTHER_NEIGHBOURS];
        for model in &mut models[1..] {
            all.iter().for_each(|&other| model.set(other, self.random.below(128) as u64));
        }
        let (exprs, steps) = (self.unit.machine.exprs(), self.evaluator.steps());
        let [own, other] = conditions.map(|condition| operands(exprs, condition, digit));
        let current = models[0].get(digit) as u8;
        // How far from equal the byte leaves the comparison.
        let mut effect = |(left, right): (ExprId, Option<ExprId>), model: usize, byte: u8| {
            models[model].set(digit, byte.into());
            self.evaluator.reset();
            let mut value = |id| self.evaluator.eval(exprs, &models[model], id);
            signed(value(left).wrapping_sub(right.map_or(0, value)), exprs.width(left))
        };
        let near = current.saturating_sub(REACH)..=current.saturating_add(REACH);
        let mut own_effects: Vec<(u8, i128)> = near.map(|byte| (byte, effect(own, 0, byte))).collect();
        own_effects.sort_by_key(|(byte, _)| byte.abs_diff(current));
        let stand_in = |member: u8| {
            let wanted = effect(other, 0, member);
            let bytes: Vec<u8> = own_effects.iter().filter(|(_, own)| *own == wanted).map(|(byte, _)| *byte).collect();
            let mut always =
                |byte| (1..=OTHER_NEIGHBOURS).all(|model| effect(own, model, byte) == effect(other, model, member));
            let byte = bytes.iter().find(|&&byte| bytes.len() == 1 || always(byte)).or(bytes.first())?;
            Some((*byte, member))
        };
        let stand_ins = members(class).filter_map(stand_in).collect();
        self.unit.charge(self.evaluator.steps() - steps);
        stand_ins
    }

    /// The path up to the same fork, and its condition, with `byte` in place of one digit.
    fn sample(&mut self, node: usize, fork: usize, digit: VarId, byte: u8) -> Option<(Trace, ExprId)> {
        let (part, offset) = self.unit.variables.origin(digit)?;
        let fork = &self.traces[node].forks[fork];
        let (at, goal) = (fork.at, fork.goal);
        let edits = self.traces[node].edits.with(part, offset..offset + 1, &[byte]);
        let run = self.unit.run(&edits, Mode::Checking, self.budget.run_limit, &mut |_, _| {});
        let source = goal.map(Goal::site);
        if !run.edges.iter().any(|(edge, _)| Some(edge.source()) == source) {
            return None;
        }
        let (trace, _) = trace::record(self.unit, edits, self.budget.run_limit);
        let exprs = self.unit.machine.exprs();
        trace.forks.iter().rev().find_map(|fork| match fork.way {
            Way::If(condition) if fork.at == at && mentions(exprs, condition, digit) => {
                Some((trace.cut(fork.path), condition))
            }
            _ => None,
        })
    }

    fn free_digit(&mut self, trace: &mut Trace, digit: VarId, class: Class, stand_ins: StandIns) {
        let exprs = self.unit.machine.exprs_mut();
        trace.path.retain(|&id| exprs.only_var(id) != Some(digit));
        let mut allowed: Vec<u8> = members(class).chain(stand_ins.iter().map(|(byte, _)| *byte)).collect();
        allowed.sort_unstable();
        let within = |run: &[u8]| {
            let offset = exprs.binary_const(Op::Sub, exprs.var(digit), run[0].into());
            exprs.binary_const(Op::Ult, offset, run.len() as u128)
        };
        let ranges: Vec<ExprId> = allowed.chunk_by(|left, right| left + 1 == *right).map(within).collect();
        trace.path.push(exprs.any(&ranges));
        trace.stand_ins.insert(digit, stand_ins);
    }
}

fn mentions(exprs: &Exprs, id: ExprId, digit: VarId) -> bool {
    exprs.var_span(id).is_some_and(|(first, last)| (first..=last).contains(&digit))
        && exprs.vars(&[id]).contains(&digit)
}

/// The two sides of the comparison that holds the digit. Differences that are or-ed together are each one with zero.
fn operands(exprs: &Exprs, mut id: ExprId, digit: VarId) -> (ExprId, Option<ExprId>) {
    loop {
        let node = exprs.node(id);
        let descends = match node.op {
            Op::And | Op::Xor => exprs.width(id) == 1,
            Op::Or | Op::ZeroExtend => true,
            Op::Eq => exprs.as_const(node.args[1]) == Some(0) && exprs.node(node.args[0]).op == Op::Or,
            _ => false,
        };
        match node.operands().iter().find(|&&operand| descends && mentions(exprs, operand, digit)) {
            Some(&operand) => id = operand,
            None if matches!(node.op, Op::Eq | Op::Ult | Op::Slt) => return (node.args[0], Some(node.args[1])),
            None => return (id, None),
        }
    }
}
