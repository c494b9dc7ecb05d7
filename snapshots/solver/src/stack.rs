//! The order in which the layers are asked.

use smallvec::SmallVec;
use spandrel_expr::{Evaluator, ExprId, Exprs, Model, Op, VarId, mask};

use crate::estimate::Estimates;
use crate::fact::{Facts, Subject};
use crate::path::{Path, Slice};
use crate::{Answer, Budget, Layer, Map, Solution, Values, Verdict, backtrack, invert, ordering, smt};

/// What any query costs, in steps.
const BASE_WORK: u64 = 30;
const INVERSION_STEPS: u64 = 100_000;
const FIRST_STEPS: u64 = 2_000_000;
const FIRST_Z3: u32 = 5_000_000;
/// Answers that took fewer steps are found again rather than kept.
const WORTH_CACHING: u64 = 20_000;
/// The cache is emptied when its keys hold this many words.
const CACHED_WORDS: usize = 1 << 20;

/// What the costly layers made of a slice: values by the slice's variables, and the work.
type Remembered = (Answer, Vec<u64>, u64);

#[derive(Default)]
pub struct Solver {
    path: Path,
    /// The path that is not in use, so that a goal on its own does not undo the caller's stack.
    spare: Path,
    facts: Facts,
    evaluator: Evaluator,
    inverter_values: [Evaluator; 2],
    /// The key holds all that the costly layers can see, so a hit is what they would say again.
    cache: Map<Vec<u64>, Remembered>,
    cached_words: usize,
    z3_work_left: Option<u64>,
}

/// A query whose goal is on top of the path.
struct Question<'a> {
    exprs: &'a Exprs,
    /// The position of the goal's first constraint.
    goal: usize,
    hint: &'a Model,
    budget: Budget,
    work: u64,
}

impl Solver {
    pub fn new() -> Self {
        Self::default()
    }

    /// From now on, z3 is asked only until it has spent `work` in all. This is the one way in which an earlier query
    /// can change a later answer.
    pub fn limit_z3(&mut self, work: u64) {
        self.z3_work_left = Some(work);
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
        let mut question = Question { exprs, goal: self.pose(exprs, path, goal), hint, budget, work: BASE_WORK };
        let (layer, mut verdict) = self.decide(&mut question);
        if matches!(&verdict, Verdict::Found(model) if !self.check(&mut question, goal, model)) {
            verdict = Verdict::Open;
        }
        solution(verdict, layer, question.work)
    }

    /// The goal without any path.
    pub fn solve_alone(&mut self, exprs: &Exprs, goal: ExprId, hint: &Model, budget: Budget) -> Solution {
        std::mem::swap(&mut self.path, &mut self.spare);
        let solution = self.solve(exprs, &[], goal, hint, budget);
        std::mem::swap(&mut self.path, &mut self.spare);
        solution
    }

    /// Up to `limit` values of `expr` on `path` besides its value under `hint`. Each gets the whole budget.
    pub fn other_values(
        &mut self,
        exprs: &mut Exprs,
        path: &[ExprId],
        expr: ExprId,
        hint: &Model,
        limit: usize,
        budget: Budget,
    ) -> Values {
        let mut values = Values { found: Vec::new(), complete: false, work: 0 };
        let (mut goal, mut last) = (exprs.boolean(true), exprs.eval(expr, hint));
        loop {
            let same = exprs.binary_const(Op::Eq, expr, last);
            let differs = exprs.not(same);
            goal = exprs.and(goal, differs);
            let solution = self.solve(exprs, path, goal, hint, budget);
            values.work += solution.work;
            values.complete = solution.answer == Answer::Infeasible;
            if solution.answer != Answer::Satisfiable || values.found.len() == limit {
                return values;
            }
            last = exprs.eval(expr, &solution.model);
            values.found.push((last, solution.model));
        }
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
        (smt::text(exprs, &slice) + "(check-sat)\n", values)
    }

    fn pose(&mut self, exprs: &Exprs, path: &[ExprId], goal: ExprId) -> usize {
        self.path.follow(exprs, &mut self.facts, path);
        self.path.push(exprs, &mut self.facts, goal)
    }

    fn decide(&mut self, question: &mut Question) -> (Layer, Verdict) {
        let Question { exprs, goal, hint, budget, .. } = *question;
        if self.path.is_contradictory() {
            return (Layer::ByteSets, Verdict::Infeasible);
        }
        let (start, suspects) = self.enter_domains(question);
        if suspects.is_empty() {
            return (Layer::ByteSets, Verdict::Found(start));
        }
        let mut estimates = Estimates::new(exprs, &self.path, hint, &mut self.evaluator);
        for constraint in suspects.iter().map(|&position| &self.path.constraints()[position]) {
            let refuted = !estimates.bounds(constraint.literal.id).allows(constraint.literal.holds.into());
            if refuted || estimates.contradiction {
                question.work += estimates.steps;
                return (Layer::ByteSets, Verdict::Infeasible);
            }
        }
        let steps = budget.steps.min(INVERSION_STEPS);
        let inverted = invert::invert(&mut estimates, &mut self.inverter_values, &start, &suspects, steps);
        question.work += estimates.steps;
        if let Some(model) = inverted {
            return (Layer::Inversion, Verdict::Found(model));
        }
        let slice = self.path.slice(goal);
        question.work += 4 * slice.literals.len() as u64;
        if ordering::is_contradictory(exprs, &slice.relations, &mut question.work) {
            return (Layer::Simplifier, Verdict::Infeasible);
        }
        self.search_or_recall(question, &slice, start)
    }

    /// The hint, moved into the domains that the goal has narrowed, and the relations that this may leave broken.
    fn enter_domains(&self, question: &Question) -> (Model, SmallVec<[usize; 4]>) {
        let (mut start, mut suspects) = (question.hint.clone(), SmallVec::new());
        let goals = self.path.constraints().iter().enumerate().skip(question.goal);
        suspects.extend(goals.clone().filter(|(_, goal)| goal.is_relation()).map(|(position, _)| position));
        for (_, goal) in goals {
            let Subject::Var(var) = goal.fact.subject else { continue };
            let width = question.exprs.var_width(var);
            let old = u128::from(start.get(var)) & mask(width);
            let new = self.path.narrowed_domain(var).and_then(|domain| domain.closest(old, width));
            if let Some(new) = new.filter(|&new| new != old) {
                start.set(var, new as u64);
                suspects.extend(self.path.relations(var).iter().map(|&position| position as usize));
            }
        }
        (start, suspects)
    }

    fn search_or_recall(&mut self, question: &mut Question, slice: &Slice, mut start: Model) -> (Layer, Verdict) {
        let Question { exprs, hint, mut budget, .. } = *question;
        if self.z3_work_left == Some(0) {
            budget.z3 = 0;
        }
        let literals = slice.literals.iter().map(|literal| exprs.fingerprint(literal.id) ^ u64::from(literal.holds));
        let sizes = [budget.steps, budget.z3.into(), (self.path.constraints().len() - question.goal) as u64];
        let key: Vec<u64> = literals.chain(slice.vars.iter().map(|&var| hint.get(var))).chain(sizes).collect();
        if let Some((answer, values, work)) = self.cache.get(&key) {
            question.work += work;
            slice.vars.iter().zip(values).for_each(|(&var, &value)| start.set(var, value));
            return match answer {
                Answer::Satisfiable => (Layer::Cache, Verdict::Found(start)),
                Answer::Infeasible => (Layer::Cache, Verdict::Infeasible),
                Answer::Unknown => (Layer::Cache, Verdict::Open),
            };
        }
        let mut work = 0;
        let first = first_round(exprs, slice, budget);
        let (mut layer, mut verdict) = self.search(question, slice, &start, first, &mut work);
        if matches!(verdict, Verdict::Open) && first != budget {
            (layer, verdict) = self.search(question, slice, &start, budget, &mut work);
        }
        question.work += work;
        if work >= WORTH_CACHING {
            self.remember(key, slice, &verdict, work);
        }
        (layer, verdict)
    }

    fn search(
        &mut self,
        question: &Question,
        slice: &Slice,
        start: &Model,
        budget: Budget,
        work: &mut u64,
    ) -> (Layer, Verdict) {
        let Question { exprs, hint, .. } = *question;
        let verdict = backtrack::search(exprs, &self.path, slice, start, budget.steps, work);
        if !matches!(verdict, Verdict::Open) || budget.z3 == 0 {
            return (Layer::Backtracking, verdict);
        }
        let before = *work;
        let mut verdict = smt::solve(exprs, slice, hint, budget.z3, work);
        if let Verdict::Found(model) = &mut verdict {
            *work += smt::tidy(exprs, &self.path, slice, hint, model);
        }
        self.z3_work_left = self.z3_work_left.map(|left| left.saturating_sub(*work - before));
        (Layer::Z3, verdict)
    }

    fn remember(&mut self, key: Vec<u64>, slice: &Slice, verdict: &Verdict, work: u64) {
        self.cached_words += key.len();
        if self.cached_words > CACHED_WORDS {
            self.cache.clear();
            self.cached_words = key.len();
        }
        let values = match verdict {
            Verdict::Found(model) => slice.vars.iter().map(|&var| model.get(var)).collect(),
            _ => Vec::new(),
        };
        self.cache.insert(key, (verdict.answer(), values, work));
    }

    /// Evaluates the goal, and the constraints on each variable that differs from the hint.
    fn check(&mut self, question: &mut Question, goal: ExprId, model: &Model) -> bool {
        let Question { exprs, hint, .. } = *question;
        let Self { path, evaluator, .. } = self;
        evaluator.reset();
        let steps = evaluator.steps();
        let vars = (0..model.values().len().min(exprs.var_count()) as u32).map(VarId);
        let mut touched = vars.filter(|&var| model.get(var) != hint.get(var)).flat_map(|var| path.constraints_on(var));
        let holds = evaluator.eval(exprs, model, goal) == 1
            && touched.all(|position| path.constraints()[position].literal.is_met(exprs, evaluator, model));
        question.work += evaluator.steps() - steps;
        holds
    }
}

/// Either of backtracking and z3 can take minutes over what the other does at once, so both get a short turn first.
fn first_round(exprs: &Exprs, slice: &Slice, budget: Budget) -> Budget {
    if budget.steps <= FIRST_STEPS && budget.z3 <= FIRST_Z3 {
        return budget;
    }
    let nodes = exprs.post_order(&slice.relations.iter().map(|literal| literal.id).collect::<Vec<_>>());
    let is_alias = |id| exprs.node(id).op == Op::Select && exprs.var_span(exprs.node(id).args[0]).is_some();
    // z3 slows with each alias far more than backtracking does.
    let aliases = nodes.into_iter().filter(|&id| is_alias(id)).count() as u64;
    Budget { steps: budget.steps.min(FIRST_STEPS * (1 + aliases)), z3: budget.z3.min(FIRST_Z3) }
}

impl Verdict {
    fn answer(&self) -> Answer {
        match self {
            Verdict::Found(_) => Answer::Satisfiable,
            Verdict::Infeasible => Answer::Infeasible,
            Verdict::Open => Answer::Unknown,
        }
    }
}

fn solution(verdict: Verdict, layer: Layer, work: u64) -> Solution {
    let answer = verdict.answer();
    let model = if let Verdict::Found(model) = verdict { model } else { Model::new() };
    Solution { answer, layer, model, work }
}
