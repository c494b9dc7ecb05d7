//! Numbers whose digits are decoded by branches, such as `0` to `9` and `a` to `f`.
//!
//! A path holds each digit to its class, so most values are infeasible on it. But a digit of another class acts as some
//! byte would if the path let it through: to code that subtracts `'0'`, an `a` is as good as a `:`. A run with one digit
//! of each other class shows which bytes those are. The query is then solved with them allowed.

use spandrel_context::{Goal, Part};
use spandrel_expr::{ExprId, Exprs, Op, VarId, signed};

use super::Search;
use super::trace::{self, Trace, Way};
use crate::unit::Mode;

/// One member of each class that an alphabet of digits may have.
const SAMPLES: &[u8] = b"a0A+/-_";
/// If none of this many samples is a digit, nor are the rest.
const TELLING_SAMPLES: usize = 3;
const MAX_DIGITS: usize = 256;
const MAX_CLASSES: usize = 5;
const CLASS_SIZES: std::ops::RangeInclusive<u32> = 1..=32;

/// A set of ASCII bytes.
type Class = u128;

/// Pairs of a byte outside the class, and the digit that acts as it would.
pub(super) type StandIns = Vec<(u8, u8)>;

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
        let mut free = trace.cut(trace.forks[fork].path);
        let mut known: Vec<(Class, StandIns)> = Vec::new();
        for digit in digits {
            let class = self.class_of(&free, digit);
            if !CLASS_SIZES.contains(&class.count_ones()) {
                continue;
            }
            if known.len() < MAX_CLASSES && known.iter().all(|(other, _)| *other != class) {
                known.push((class, self.stand_ins(node, fork, digit, class)));
            }
            match known.iter().find(|(other, _)| *other == class) {
                Some((_, stand_ins)) if !stand_ins.is_empty() => self.free_digit(&mut free, digit, class, stand_ins),
                _ if free.stand_ins.is_empty() => return None,
                _ => {}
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

    fn stand_ins(&mut self, node: usize, fork: usize, digit: VarId, class: Class) -> StandIns {
        let (mut stand_ins, mut seen) = (StandIns::new(), class);
        let own = self.traces[node].cut(0);
        let Way::If(condition) = self.traces[node].forks[fork].way else { return stand_ins };
        let own_effects = self.effects(&own, condition, digit, 0..=u8::MAX);
        let current = own.model.get(digit) as u8;
        for (number, &sample) in SAMPLES.iter().enumerate() {
            if seen >> sample & 1 == 1 || (number >= TELLING_SAMPLES && stand_ins.is_empty()) {
                continue;
            }
            let Some((other, condition)) = self.sample(node, fork, digit, sample) else { continue };
            let other_class = self.class_of(&other, digit) & !seen;
            seen |= other_class;
            for (member, effect) in self.effects(&other, condition, digit, members(other_class)) {
                let alike = own_effects.iter().filter(|(_, own)| *own == effect).map(|(byte, _)| *byte);
                let nearest = alike.min_by_key(|byte| byte.abs_diff(current));
                let is_new = |byte: &u8| {
                    members(class).all(|own| own != *byte) && stand_ins.iter().all(|(known, _)| known != byte)
                };
                stand_ins.extend(nearest.filter(is_new).map(|byte| (byte, member)));
            }
        }
        stand_ins
    }

    /// The path up to the same fork, and its condition, with `byte` in place of one digit.
    fn sample(&mut self, node: usize, fork: usize, digit: VarId, byte: u8) -> Option<(Trace, ExprId)> {
        let (part, offset): (Part, usize) = self.unit.variables.origin(digit)?;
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

    /// For each byte, how far from equal it leaves the comparison in `condition` that the digit is part of.
    fn effects(
        &mut self,
        trace: &Trace,
        condition: ExprId,
        digit: VarId,
        bytes: impl Iterator<Item = u8>,
    ) -> Vec<(u8, i128)> {
        let (exprs, steps) = (self.unit.machine.exprs(), self.evaluator.steps());
        let (left, right) = operands(exprs, condition, digit);
        let mut model = trace.model.clone();
        let effect = |byte: u8| {
            model.set(digit, byte.into());
            self.evaluator.reset();
            let mut value = |id| self.evaluator.eval(exprs, &model, id);
            (byte, signed(value(left).wrapping_sub(right.map_or(0, value)), exprs.width(left)))
        };
        let effects = bytes.map(effect).collect();
        self.unit.charge(self.evaluator.steps() - steps);
        effects
    }

    fn free_digit(&mut self, trace: &mut Trace, digit: VarId, class: Class, stand_ins: &StandIns) {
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
        trace.stand_ins.insert(digit, stand_ins.clone());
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
