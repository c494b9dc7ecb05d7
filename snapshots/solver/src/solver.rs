//! What callers ask, and the state that makes the next question cheap.

use spandrel_expr::{Evaluator, ExprId, Exprs, Model, VarId};

use crate::cache::Cache;
use crate::fact::Facts;
use crate::path::Path;
use crate::query::Query;
use crate::table::Tables;
use crate::{Answer, Budget, Layer, Solution, Verdict, smt};

/// What any query costs, in steps.
const BASE_WORK: u64 = 30;
/// Transcripts are journaled, and nobody reads a longer one.
const MAX_TRANSCRIPT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Solver {
    path: Path,
    /// The path that is not in use, so that a goal on its own does not undo the caller's stack.
    spare: Path,
    facts: Facts,
    evaluators: [Evaluator; 3],
    cache: Cache,
    tables: Tables,
}

impl Solver {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes in `path` ahead of a query, unless this solver has by then spent `max_steps` on taking in conditions.
    ///
    /// That is no part of a solution's `work`, since it depends on what was asked before. It grows with the square of a
    /// path whose conditions each build on the last, as a decoder's do.
    pub fn take_in(&mut self, exprs: &Exprs, path: &[ExprId], max_steps: u64) -> bool {
        self.facts.steps() <= max_steps && self.path.follow(exprs, &mut self.facts, path, max_steps)
    }

    /// Looks for a model of `path` and `goal` near `hint`, which must satisfy `path`.
    ///
    /// A call pays only for the part of `path` that differs from the last call's. The arena may be rolled back or
    /// replaced between calls.
    pub fn solve(&mut self, exprs: &Exprs, path: &[ExprId], goal: ExprId, hint: &Model, budget: Budget) -> Solution {
        if let Some(value) = exprs.as_const(goal) {
            let verdict = if value == 1 { Verdict::Found(hint.clone()) } else { Verdict::Infeasible };
            return solution(verdict, Layer::Simplifier, 1);
        }
        let first = self.pose(exprs, path, goal);
        let mut query = Query { exprs, path: &self.path, goal: first, hint, budget, work: BASE_WORK };
        let (layer, mut verdict) = query.decide(&mut self.evaluators, &mut self.cache, &mut self.tables);
        if matches!(&verdict, Verdict::Found(model) if !check(&mut query, &mut self.evaluators[0], goal, model)) {
            verdict = Verdict::Open;
        }
        solution(verdict, layer, query.work)
    }

    /// The goal without any path.
    pub fn solve_alone(&mut self, exprs: &Exprs, goal: ExprId, hint: &Model, budget: Budget) -> Solution {
        std::mem::swap(&mut self.path, &mut self.spare);
        let solution = self.solve(exprs, &[], goal, hint, budget);
        std::mem::swap(&mut self.path, &mut self.spare);
        solution
    }

    /// The goal and the part of the path that matters to it in SMT-LIB, and what `solution` gives their variables.
    pub fn transcript(
        &mut self,
        exprs: &Exprs,
        path: &[ExprId],
        goal: ExprId,
        solution: &Solution,
    ) -> (String, Vec<(String, u64)>) {
        let goal = self.pose(exprs, path, goal);
        let mut slice = self.path.slice(goal);
        slice.vars.sort_unstable();
        let vars = slice.vars.iter().filter(|_| solution.answer == Answer::Satisfiable);
        let values = vars.map(|&var| (var.to_string(), solution.model.get(var))).collect();
        match smt::text(exprs, &slice, MAX_TRANSCRIPT_BYTES) {
            Some(text) => (text + "(check-sat)\n", values),
            None => ("; this query is longer than 1 MiB, and is left out\n".into(), values),
        }
    }

    fn pose(&mut self, exprs: &Exprs, path: &[ExprId], goal: ExprId) -> usize {
        self.path.follow(exprs, &mut self.facts, path, u64::MAX);
        self.path.push(exprs, &mut self.facts, goal)
    }
}

/// Evaluates the goal, and the constraints on each variable that differs from the hint.
fn check(query: &mut Query, evaluator: &mut Evaluator, goal: ExprId, model: &Model) -> bool {
    let Query { exprs, path, hint, .. } = *query;
    evaluator.reset();
    let steps = evaluator.steps();
    let vars = (0..model.values().len().min(exprs.var_count()) as u32).map(VarId);
    let mut touched = vars.filter(|&var| model.get(var) != hint.get(var)).flat_map(|var| path.constraints_on(var));
    let holds = evaluator.eval(exprs, model, goal) == 1
        && touched.all(|position| path.constraints()[position].literal.is_met(exprs, evaluator, model));
    query.work += evaluator.steps() - steps;
    holds
}

fn solution(verdict: Verdict, layer: Layer, work: u64) -> Solution {
    let answer = verdict.answer();
    let model = if let Verdict::Found(model) = verdict { model } else { Model::new() };
    Solution { answer, layer, model, work }
}
