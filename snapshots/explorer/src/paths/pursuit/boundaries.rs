//! Inputs that take a path with its comparisons at their boundaries, such as 9 and 10 for `x < 10`.

use std::collections::VecDeque;
use std::rc::Rc;

use spandrel_expr::{ExprId, Model, Op};
use spandrel_solver::{Answer, Budget};

use crate::FastMap;
use crate::paths::Goals;
use crate::paths::walk::Walker;

/// On how many paths one boundary is sought.
const TRIES: u32 = 8;
/// From how many of those it is sought on a new path.
const DETOURS: u32 = 2;
const BUDGET: Budget = Budget { z3: 0, ..Budget::QUICK };

/// A comparison whose boundary the rest of its path rules out.
pub(super) struct Detour {
    pub(super) model: Rc<Model>,
    /// How many decisions come before it.
    pub(super) index: u32,
    mark: u32,
}

#[derive(Default)]
pub(super) struct Boundaries {
    /// The comparisons on the path in hand, each with the mark of its boundary.
    comparisons: Vec<(u32, ExprId)>,
    /// For each of those, how many decisions come before it.
    places: Vec<u32>,
    decisions: u32,
    tries: FastMap<u32, u32>,
    detours: VecDeque<Detour>,
}

impl Boundaries {
    pub(super) fn begin_path(&mut self) {
        self.comparisons.clear();
        self.places.clear();
        self.decisions = 0;
    }

    /// The path is about to go the model's way at the decision `expr`.
    pub(super) fn pass(&mut self, goals: &Goals, walker: &mut Walker, expr: ExprId) {
        let (offset, exprs) = (walker.machine.rip().wrapping_sub(walker.placement.bias), walker.machine.exprs());
        let comparison = exprs.negated(expr).unwrap_or(expr);
        if matches!(exprs.node(comparison).op, Op::Ult | Op::Slt) {
            self.comparisons
                .extend(goals.boundary_mark(offset, walker.value(expr) == 1).map(|mark| (mark, comparison)));
        }
        self.places.resize(self.comparisons.len(), self.decisions);
        self.decisions += 1;
    }

    /// Each mark with the condition for it, the last comparison first.
    fn conditions(&self, walker: &mut Walker, is_wanted: impl Fn(u32) -> bool) -> Vec<(u32, ExprId)> {
        let condition = |&(mark, comparison): &(u32, ExprId)| (mark, at_boundary(walker, comparison));
        self.comparisons.iter().rev().filter(|(mark, _)| is_wanted(*mark)).map(condition).collect()
    }

    /// Those that the model leaves.
    pub(super) fn marks(&self, walker: &mut Walker) -> Vec<u32> {
        let conditions = self.conditions(walker, |_| true).into_iter();
        conditions.filter(|&(_, condition)| walker.value(condition) == 1).map(|(mark, _)| mark).collect()
    }

    /// Changes the model to one of the same path that is at as many new boundaries as can be found together, and gives
    /// the condition for that.
    pub(super) fn seek(&mut self, walker: &mut Walker, is_new: impl Fn(u32) -> bool) -> Option<ExprId> {
        let is_wanted = |mark| is_new(mark) && self.tries.get(&mark).is_none_or(|&tries| tries < TRIES);
        let (mut held, mut tried) = (None, Vec::new());
        for (mark, condition) in self.conditions(walker, is_wanted) {
            if tried.contains(&mark) {
                continue;
            }
            tried.push(mark);
            *self.tries.entry(mark).or_default() += 1;
            let goal = held.map_or(condition, |held| walker.machine.exprs_mut().and(held, condition));
            let solution = (walker.value(goal) == 0).then(|| walker.ask(goal, BUDGET));
            if solution.as_ref().is_none_or(|solution| solution.answer == Answer::Satisfiable) {
                solution.into_iter().for_each(|solution| walker.machine.set_model(&solution.model));
                held = Some(goal);
            } else if self.tries[&mark] <= DETOURS {
                let first = self.comparisons.iter().position(|comparison| comparison.0 == mark).unwrap_or(0);
                self.detours.push_back(Detour {
                    model: Rc::new(walker.machine.model().clone()),
                    index: self.places[first],
                    mark,
                });
            }
        }
        held
    }

    pub(super) fn next_detour(&mut self, is_new: impl Fn(u32) -> bool) -> Option<Detour> {
        std::iter::from_fn(|| self.detours.pop_front()).find(|detour| is_new(detour.mark))
    }

    /// Changes the model so that the comparison `expr`, which the path is about to make, is at its boundary.
    pub(super) fn approach(walker: &mut Walker, expr: ExprId) -> bool {
        let comparison = walker.machine.exprs().negated(expr).unwrap_or(expr);
        let condition = at_boundary(walker, comparison);
        let solution = walker.ask(condition, BUDGET);
        let is_found = solution.answer == Answer::Satisfiable;
        if is_found {
            walker.machine.set_model(&solution.model);
        }
        is_found
    }
}

/// On the side that the model takes.
fn at_boundary(walker: &mut Walker, comparison: ExprId) -> ExprId {
    let (holds, node) = (walker.value(comparison), walker.machine.exprs().node(comparison));
    let exprs = walker.machine.exprs_mut();
    let nearest = exprs.binary_const(Op::Add, node.operands()[0], holds.into());
    exprs.eq(nearest, node.operands()[1])
}
