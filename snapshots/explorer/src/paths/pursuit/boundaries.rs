//! Inputs that take a path with its comparisons at their boundaries, such as 9 and 10 for `x < 10`.

use spandrel_expr::{ExprId, Op};
use spandrel_solver::{Answer, Budget};

use crate::FastMap;
use crate::paths::Goals;
use crate::paths::walk::Walker;

/// On how many paths one boundary is sought.
const TRIES: u32 = 8;
const BUDGET: Budget = Budget { z3: 0, ..Budget::QUICK };

#[derive(Default)]
pub(super) struct Boundaries {
    /// The comparisons on the path in hand, each with the mark of its boundary.
    comparisons: Vec<(u32, ExprId)>,
    tries: FastMap<u32, u32>,
}

impl Boundaries {
    pub(super) fn begin_path(&mut self) {
        self.comparisons.clear();
    }

    /// The path is about to go the model's way at the decision `expr`.
    pub(super) fn pass(&mut self, goals: &Goals, walker: &mut Walker, expr: ExprId) {
        let (offset, exprs) = (walker.machine.rip().wrapping_sub(walker.placement.bias), walker.machine.exprs());
        let comparison = exprs.negated(expr).unwrap_or(expr);
        if matches!(exprs.node(comparison).op, Op::Ult | Op::Slt) {
            self.comparisons
                .extend(goals.boundary_mark(offset, walker.value(expr) == 1).map(|mark| (mark, comparison)));
        }
    }

    /// Each mark with the condition for it, the last comparison first.
    fn conditions(&self, walker: &mut Walker, is_wanted: impl Fn(u32) -> bool) -> Vec<(u32, ExprId)> {
        let condition = |&(mark, comparison): &(u32, ExprId)| {
            let (holds, node) = (walker.value(comparison), walker.machine.exprs().node(comparison));
            let exprs = walker.machine.exprs_mut();
            let nearest = exprs.binary_const(Op::Add, node.operands()[0], holds.into());
            (mark, exprs.eq(nearest, node.operands()[1]))
        };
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
            }
        }
        held
    }
}
