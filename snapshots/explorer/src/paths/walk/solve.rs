//! The questions that a walk asks the solver.

use smallvec::SmallVec;
use spandrel_expr::{ExprId, Model};
use spandrel_solver::{Answer, Budget, Layer, Solution};

use super::Walker;

/// Either part takes some tens of seconds at most.
pub(in crate::paths) const BUDGET: Budget = Budget { steps: 1_000_000_000, z3: 60_000_000 };
/// The most values of one expression that are each followed.
pub(in crate::paths) const MAX_VALUES: usize = 300;

impl Walker<'_> {
    /// Each input that is within its guessed range stays there.
    pub(in crate::paths) fn ask(&mut self, goal: ExprId, budget: Budget) -> Solution {
        let (exprs, model) = (self.machine.exprs(), self.machine.model());
        let held: Vec<ExprId> = self.usual.iter().map(|it| it.0).filter(|&it| exprs.eval(it, model) == 1).collect();
        self.ask_given(&held, goal, budget)
    }

    /// `None` if no range is guessed.
    pub(in crate::paths) fn ask_beyond_guesses(&mut self, goal: ExprId, budget: Budget) -> Option<Solution> {
        (!self.usual.is_empty()).then(|| self.ask_given(&[], goal, budget))
    }

    fn ask_given(&mut self, held: &[ExprId], goal: ExprId, budget: Budget) -> Solution {
        self.beat();
        let (exprs, path, hint) = self.machine.query();
        let longer = (!held.is_empty()).then(|| [path, held].concat());
        let path = longer.as_deref().unwrap_or(path);
        let solution = self.solver.solve(exprs, path, goal, hint, budget);
        self.statistics.queries += 1;
        self.statistics.effort += solution.work + path.len() as u64;
        if solution.layer == Layer::Z3 {
            self.statistics.hard_queries.push(self.solver.transcript(exprs, path, goal, &solution).0);
        }
        solution
    }

    pub(in crate::paths) fn unknown(&mut self) -> String {
        format!("the solver answered \"unknown\"{}", self.near(self.machine.rip()))
    }

    pub(in crate::paths) fn too_many_values(&mut self) -> String {
        let place = self.near(self.machine.rip());
        format!("a size or pointer{place} was concretised to {MAX_VALUES} of its values; give a --range")
    }

    /// A model of the path and `goal`. If the solver cannot tell, that is counted as left open.
    pub(in crate::paths) fn solve(&mut self, goal: ExprId) -> Option<Model> {
        let solution = self.ask(goal, BUDGET);
        if solution.answer == Answer::Unknown {
            let reason = self.unknown();
            self.statistics.open.add(&reason, 1);
        }
        (solution.answer == Answer::Satisfiable).then_some(solution.model)
    }

    /// The current model if it meets `goal`, else one that does.
    pub(in crate::paths) fn satisfy(&mut self, goal: ExprId) -> Option<Model> {
        if self.value(goal) == 1 { Some(self.machine.model().clone()) } else { self.solve(goal) }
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
                let reason = self.too_many_values();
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
