//! Direct inversion. The result that a broken constraint needs is pushed down its expression until it reaches
//! variables; constraints that this breaks are mended the same way. It can find a model, but never prove there is none.

mod choice;
mod operation;

use spandrel_expr::{Evaluator, ExprId, Exprs, Model, Op, VarId};

use crate::estimate::{Estimates, is_linear};
use crate::fact::Literal;
use crate::random::Random;
use crate::value_set::ValueSet;

/// The first attempt takes the closest values, and the others vary their choices.
pub(crate) const ATTEMPTS: u32 = 4;
const MOVES_PER_ATTEMPT: usize = 48;
/// Deeper parts of an expression keep their values. This also bounds the recursion.
const MAX_DEPTH: u32 = 128;
/// Pushing a set through a node takes about as long as this many evaluations.
const STEPS_PER_NODE: u64 = 10;

pub(crate) struct Inverter<'a, 'b> {
    exprs: &'a Exprs,
    estimates: &'b mut Estimates<'a>,
    /// The model before this move, with the values under it.
    before: Model,
    values_before: &'b mut Evaluator,
    /// The model that this move is making.
    model: Model,
    values: &'b mut Evaluator,
    /// What this attempt has changed, with the old values. Those from `settled` on may not change again.
    trail: Vec<(VarId, u64)>,
    settled: usize,
    attempt: u32,
    random: Random,
    depth: u32,
    step_limit: u64,
}

/// Looks for a model near `start`, which keeps every domain and can break only the constraints at `suspects`.
pub(crate) fn invert(
    estimates: &mut Estimates,
    evaluators: &mut [Evaluator; 2],
    start: &Model,
    suspects: &[usize],
    attempts: u32,
    steps_each: u64,
) -> Option<Model> {
    let [values_before, values] = evaluators;
    let (exprs, before, model) = (estimates.exprs, start.clone(), start.clone());
    let mut inverter = Inverter {
        exprs,
        estimates,
        before,
        values_before,
        model,
        values,
        trail: Vec::new(),
        settled: 0,
        attempt: 0,
        random: Random::new(),
        depth: 0,
        step_limit: 0,
    };
    for attempt in 0..attempts {
        inverter.attempt = attempt;
        inverter.step_limit = inverter.estimates.steps + steps_each;
        if inverter.mend(suspects) {
            return Some(inverter.model);
        }
        inverter.undo(0);
    }
    None
}

impl Inverter<'_, '_> {
    fn mend(&mut self, suspects: &[usize]) -> bool {
        let path = self.estimates.path;
        let mut suspects: Vec<usize> = suspects.iter().rev().copied().collect();
        self.settled = 0;
        for _ in 0..MOVES_PER_ATTEMPT {
            self.before.clone_from(&self.model);
            self.values_before.reset();
            let literals =
                std::iter::from_fn(|| suspects.pop()).map(|position| (position, &path.constraints()[position]));
            let mut broken = literals.filter(|(_, it)| self.current(it.literal.id) != u128::from(it.literal.holds));
            let Some((position, constraint)) = broken.next() else { return true };
            let (Literal { id, holds }, first_change) = (constraint.literal, self.trail.len());
            // Changing what an earlier move set tends to undo that move, so it is the second choice.
            let moved = [0, first_change].into_iter().any(|settled| {
                self.settled = settled;
                self.want(id, &ValueSet::only(holds.into()))
            });
            if !moved {
                return false;
            }
            for &(var, _) in &self.trail[first_change..] {
                suspects.extend(path.relations(var).iter().map(|&position| position as usize));
                self.estimates.steps += path.relations(var).len() as u64;
            }
            suspects.push(position);
        }
        false
    }

    /// Changes the model so that `id` should lie in `target`, or leaves it as it was. Parts of `id` that share
    /// variables can defeat this, which the next move notices.
    fn want(&mut self, id: ExprId, target: &ValueSet) -> bool {
        self.estimates.steps += STEPS_PER_NODE;
        if target.is_empty() || self.is_spent() {
            return false;
        }
        if target.contains(self.current(id)) {
            return true;
        }
        if self.exprs.as_const(id).is_some() || self.depth == MAX_DEPTH {
            return false;
        }
        let target = target.intersection(&self.estimates.values(id));
        if target.is_empty() {
            return false;
        }
        self.depth += 1;
        let found = self.transaction(|this| this.reach(id, &target));
        self.depth -= 1;
        found
    }

    fn reach(&mut self, id: ExprId, target: &ValueSet) -> bool {
        let node = self.exprs.node(id);
        if let Some(var) = self.exprs.as_var(id) {
            let value = self.pick(target, self.before.get(var).into(), node.width());
            return value.is_some_and(|value| self.assign(var, value as u64));
        }
        if !is_linear(self.exprs, id)
            && let Some((var, table)) = self.estimates.table(id)
        {
            self.estimates.steps += table.len() as u64 / 4;
            let fitting = table.iter().filter(|row| target.contains(row.1));
            let skipped = if self.varies() { self.random.below(4) as usize } else { 0 };
            return fitting.take(skipped + 1).last().is_some_and(|row| self.assign(var, row.0));
        }
        match node.op {
            Op::Ite => self.reach_ite(node.args, target),
            Op::Select => self.reach_select(node.args[0], node.args[1], target),
            _ => self.reach_operation(id, target),
        }
    }

    /// The value before this move.
    fn current(&mut self, id: ExprId) -> u128 {
        let steps = self.values_before.steps();
        let value = self.values_before.eval(self.exprs, &self.before, id);
        self.estimates.steps += self.values_before.steps() - steps;
        value
    }

    /// The value with this move's changes so far.
    fn updated(&mut self, id: ExprId) -> u128 {
        self.values.reset();
        let steps = self.values.steps();
        let value = self.values.eval(self.exprs, &self.model, id);
        self.estimates.steps += self.values.steps() - steps;
        value
    }

    fn assign(&mut self, var: VarId, value: u64) -> bool {
        let old = self.model.get(var);
        if old != value {
            if self.trail[self.settled..].iter().any(|&(changed, _)| changed == var) {
                return false;
            }
            self.trail.push((var, old));
            self.model.set(var, value);
        }
        true
    }

    /// Takes back the changes of `body` if it fails.
    fn transaction(&mut self, body: impl FnOnce(&mut Self) -> bool) -> bool {
        let length = self.trail.len();
        let succeeded = body(self);
        if !succeeded {
            self.undo(length);
        }
        succeeded
    }

    fn undo(&mut self, length: usize) {
        for (var, old) in self.trail.drain(length..).rev() {
            self.model.set(var, old);
        }
    }

    /// The member closest to `near`, or at times a random one.
    fn pick(&mut self, set: &ValueSet, near: u128, width: u32) -> Option<u128> {
        if !self.varies() {
            return set.closest(near, width);
        }
        let reach = 1 << self.random.below(width.min(20).into());
        let elsewhere = near.wrapping_add(self.random.below(2 * reach).into()).wrapping_sub(reach.into());
        set.closest(elsewhere & spandrel_expr::mask(width), width)
    }

    fn is_spent(&self) -> bool {
        self.estimates.steps > self.step_limit
    }

    /// Whether to depart from the best choice this time.
    fn varies(&mut self) -> bool {
        self.attempt > 0 && self.random.below(u64::from(ATTEMPTS) + 1) < self.attempt.into()
    }
}
