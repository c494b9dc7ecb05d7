//! The questions that a walk asks the solver.

use smallvec::SmallVec;
use spandrel_expr::{ExprId, Model, VarId};
use spandrel_solver::{Answer, Budget, Layer};

use super::{PRINTED, Walker};

/// Either part takes some tens of seconds at most.
const BUDGET: Budget = Budget { steps: 1_000_000_000, z3: 60_000_000 };
/// The most values of one expression that are each followed.
const MAX_VALUES: usize = 300;

impl Walker<'_> {
    /// A model of the path and `goal`. If the solver cannot tell, that is counted as left open.
    pub(in crate::paths) fn solve(&mut self, goal: ExprId) -> Option<Model> {
        self.beat();
        let (exprs, path, hint) = self.machine.query();
        let solution = self.solver.solve(exprs, path, goal, hint, BUDGET);
        self.statistics.queries += 1;
        self.statistics.effort += solution.work + path.len() as u64;
        if solution.layer == Layer::Z3 {
            self.statistics.hard_queries.push(self.solver.transcript(exprs, path, goal, &solution).0);
        }
        if solution.answer == Answer::Unknown {
            let place = self.near(self.machine.rip());
            self.statistics.open.add(&format!("the solver answered \"unknown\"{place}"), 1);
        }
        (solution.answer == Answer::Satisfiable).then_some(solution.model)
    }

    /// The current model if it meets `goal`, else one that does.
    pub(in crate::paths) fn satisfy(&mut self, goal: ExprId) -> Option<Model> {
        if self.value(goal) == 1 { Some(self.machine.model().clone()) } else { self.solve(goal) }
    }

    /// `model`, which meets the path and `goal`, with named values in as many enums as those allow. It is only for the
    /// reader's sake, so an "unknown" leaves nothing open.
    pub(in crate::paths) fn with_named_values(&mut self, mut goal: ExprId, mut model: Model) -> Model {
        let plan = self.plan;
        let answers = self.stub_calls.iter().map(|&(stub, first)| (&plan.stubs[stub].slots, first.0));
        let groups = [(&plan.slots, PRINTED.0 + 1)].into_iter().chain(answers);
        for (slot, variable) in groups.flat_map(|(slots, first)| slots.iter().zip(first..)) {
            let Some(is_named) = slot.is_named(self.machine.exprs_mut(), VarId(variable)) else { continue };
            let stricter = self.machine.exprs_mut().and(goal, is_named);
            let (exprs, path, _) = self.machine.query();
            if exprs.eval(is_named, &model) == 0 {
                let solution = self.solver.solve(exprs, path, stricter, &model, Budget::QUICK);
                self.statistics.effort += solution.work;
                if solution.answer != Answer::Satisfiable {
                    continue;
                }
                model = solution.model;
            }
            goal = stricter;
        }
        model
    }

    /// Each other value that `expr` can have on this path, with a model.
    pub(in crate::paths) fn alternatives(&mut self, expr: ExprId) -> SmallVec<[(u64, Model); 1]> {
        let (mut found, value) = (SmallVec::new(), self.value(expr));
        if self.machine.exprs().width(expr) == 1 {
            let opposite = self.equals(expr, value ^ 1);
            found.extend(self.solve(opposite).map(|model| (value ^ 1, model)));
            return found;
        }
        let same = self.equals(expr, value);
        let mut goal = self.machine.exprs_mut().not(same);
        while let Some(model) = self.solve(goal) {
            if found.len() == MAX_VALUES {
                let place = self.near(self.machine.rip());
                let reason =
                    format!("a size or pointer{place} was concretised to {MAX_VALUES} of its values; give a --range");
                self.statistics.open.add(&reason, 1);
                break;
            }
            let value = self.machine.exprs().eval(expr, &model) as u64;
            let same = self.equals(expr, value);
            let exprs = self.machine.exprs_mut();
            let differs = exprs.not(same);
            goal = exprs.and(goal, differs);
            found.push((value, model));
        }
        found
    }
}
