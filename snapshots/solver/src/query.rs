//! The order in which the layers are asked.

use smallvec::SmallVec;
use spandrel_expr::{Evaluator, Exprs, Model, Op, mask};

use crate::cache::Cache;
use crate::estimate::Estimates;
use crate::fact::Subject;
use crate::invert::{ATTEMPTS, invert};
use crate::path::{Path, Slice};
use crate::table::{Tables, Tabular};
use crate::{Budget, Layer, Verdict, backtrack, guess, ordering, smt};

/// The first try at inversion gets these steps, and a multiple of those that finding the bounds took.
const GLANCE_STEPS: u64 = 1000;
const GLANCE_FACTOR: u64 = 3;
const INVERSION_STEPS: u64 = 160_000;
const GUESSING_STEPS: u64 = 50_000;
const STEPS_BEFORE_TABLE: u64 = 20_000;
/// Either of backtracking and z3 can take minutes over what the other does at once, so both get a short turn first.
const FIRST_TURN: Budget = Budget { steps: 2_000_000, z3: 5_000_000 };

/// A question whose goal is on top of the path.
pub(crate) struct Query<'a> {
    pub(crate) exprs: &'a Exprs,
    pub(crate) path: &'a Path,
    /// The position of the goal's first constraint.
    pub(crate) goal: usize,
    pub(crate) hint: &'a Model,
    pub(crate) budget: Budget,
    pub(crate) work: u64,
}

/// The hint, moved into the domains that the goal has narrowed, and the relations that this may leave broken.
struct Start {
    model: Model,
    suspects: SmallVec<[usize; 4]>,
}

impl Query<'_> {
    pub(crate) fn decide(
        &mut self,
        evaluators: &mut [Evaluator; 3],
        cache: &mut Cache,
        tables: &mut Tables,
    ) -> (Layer, Verdict) {
        if self.path.is_contradictory() {
            return (Layer::ByteSets, Verdict::Infeasible);
        }
        let start = self.enter_domains();
        if start.suspects.is_empty() {
            return (Layer::ByteSets, Verdict::Found(start.model));
        }
        let [tabulator, inverter_values @ ..] = evaluators;
        let mut estimates = Estimates::new(self.exprs, self.path, self.hint, tabulator);
        let mut literals = start.suspects.iter().map(|&position| self.path.constraints()[position].literal);
        if literals.any(|it| !estimates.bounds(it.id).allows(it.holds.into()) || estimates.contradiction) {
            self.work += estimates.steps;
            return (Layer::ByteSets, Verdict::Infeasible);
        }
        let steps = self.budget.steps.min(GLANCE_STEPS + GLANCE_FACTOR * estimates.steps);
        let inverted = invert(&mut estimates, inverter_values, &start.model, &start.suspects, 1, steps);
        self.work += std::mem::take(&mut estimates.steps);
        if let Some(model) = inverted {
            return (Layer::Inversion, Verdict::Found(model));
        }
        let slice = self.path.slice(self.goal);
        self.work += 4 * slice.literals.len() as u64;
        if ordering::is_contradictory(self.exprs, &slice.relations, &mut self.work) {
            return (Layer::Simplifier, Verdict::Infeasible);
        }
        let key = self.cache_key(&slice);
        if let Some((verdict, work)) = cache.recall(&key, &slice, self.hint) {
            self.work += work;
            return (Layer::Cache, verdict);
        }
        let before = self.work;
        let aliases = if self.budget.steps > FIRST_TURN.steps { self.aliases(&slice) } else { 0 };
        let tabulated = (aliases > 0).then(|| self.tabulate(&slice, &start, tables)).flatten();
        let (layer, verdict) =
            tabulated.unwrap_or_else(|| self.search(&slice, aliases, &start, &mut estimates, inverter_values));
        cache.remember(key, &slice, &verdict, self.work - before);
        (layer, verdict)
    }

    /// All that the costly layers can see.
    fn cache_key(&self, slice: &Slice) -> Vec<u64> {
        let literals = slice.literals.iter().map(|it| self.exprs.fingerprint(it.id) ^ u64::from(it.holds));
        let goals = self.path.constraints().len() - self.goal;
        let sizes = [self.budget.steps, self.budget.z3.into(), goals as u64];
        literals.chain(slice.vars.iter().map(|&var| self.hint.get(var))).chain(sizes).collect()
    }

    fn enter_domains(&self) -> Start {
        let (mut model, mut suspects) = (self.hint.clone(), SmallVec::new());
        let goals = &self.path.constraints()[self.goal..];
        suspects.extend((self.goal..).zip(goals).filter(|(_, goal)| goal.is_relation()).map(|(position, _)| position));
        for goal in goals {
            let Subject::Var(var) = goal.fact.subject else { continue };
            let width = self.exprs.var_width(var);
            let old = u128::from(model.get(var)) & mask(width);
            let new = self.path.narrowed_domain(var).and_then(|domain| domain.closest(old, width));
            if let Some(new) = new.filter(|&new| new != old) {
                model.set(var, new as u64);
                suspects.extend(self.path.relations(var).iter().map(|&position| position as usize));
            }
        }
        Start { model, suspects }
    }

    /// For small variables that index each other, if backtracking has no quick answer.
    fn tabulate(&mut self, slice: &Slice, start: &Start, tables: &mut Tables) -> Option<(Layer, Verdict)> {
        let query = Tabular::of(self.exprs, self.path, slice, self.budget.steps)?;
        Some(match self.backtrack(slice, start, STEPS_BEFORE_TABLE) {
            (layer, Verdict::Open) => (layer, tables.search(self.exprs, query, &start.model, &mut self.work)),
            outcome => outcome,
        })
    }

    /// How many reads of arrays of variables it has.
    fn aliases(&self, slice: &Slice) -> u64 {
        let roots: Vec<_> = slice.relations.iter().map(|literal| literal.id).collect();
        let nodes = self.exprs.post_order(&roots).into_iter().map(|id| self.exprs.node(id));
        nodes.filter(|node| node.op == Op::Select && self.exprs.var_span(node.args[0]).is_some()).count() as u64
    }

    /// The costly layers.
    fn search(
        &mut self,
        slice: &Slice,
        aliases: u64,
        start: &Start,
        estimates: &mut Estimates,
        inverter_values: &mut [Evaluator; 2],
    ) -> (Layer, Verdict) {
        let first = self.first_turn(aliases);
        let mut outcome = self.backtrack(slice, start, first.steps);
        if outcome.1.is_open() {
            let steps = self.budget.steps.min(INVERSION_STEPS) / u64::from(ATTEMPTS);
            let inverted = invert(estimates, inverter_values, &start.model, &start.suspects, ATTEMPTS, steps);
            self.work += estimates.steps;
            outcome = inverted.map_or(outcome, |model| (Layer::Inversion, Verdict::Found(model)));
        }
        if outcome.1.is_open() {
            let steps = self.budget.steps.min(GUESSING_STEPS);
            if let Some(mut model) = guess::search(self.exprs, self.path, slice, &start.model, steps, &mut self.work) {
                self.work += smt::tidy(self.exprs, self.path, slice, self.hint, &mut model);
                outcome = (Layer::Inversion, Verdict::Found(model));
            }
        }
        if outcome.1.is_open() && first.z3 > 0 {
            outcome = self.ask_z3(slice, first.z3);
        }
        if outcome.1.is_open() && self.budget.steps > first.steps {
            outcome = self.backtrack(slice, start, self.budget.steps);
        }
        if outcome.1.is_open() && self.budget.z3 > first.z3 {
            outcome = self.ask_z3(slice, self.budget.z3);
        }
        outcome
    }

    /// Each read of an array of variables slows z3 far more than backtracking, which gets more steps for it.
    fn first_turn(&self, aliases: u64) -> Budget {
        Budget { steps: self.budget.steps.min(FIRST_TURN.steps * (1 + aliases)), z3: self.budget.z3.min(FIRST_TURN.z3) }
    }

    fn backtrack(&mut self, slice: &Slice, start: &Start, steps: u64) -> (Layer, Verdict) {
        (Layer::Backtracking, backtrack::search(self.exprs, self.path, slice, &start.model, steps, &mut self.work))
    }

    fn ask_z3(&mut self, slice: &Slice, limit: u32) -> (Layer, Verdict) {
        let mut verdict = smt::solve(self.exprs, slice, self.hint, limit, &mut self.work);
        if let Verdict::Found(model) = &mut verdict {
            self.work += smt::tidy(self.exprs, self.path, slice, self.hint, model);
        }
        (Layer::Z3, verdict)
    }
}
