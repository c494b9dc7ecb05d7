//! From a condition to edits that meet it, with as few and as plain changes as will do.

use spandrel_context::{Answer, Goal, Layer, Part, Query};
use spandrel_expr::{Evaluator, ExprId, Exprs, Model, Op, VarId};
use spandrel_solver::{Budget, Solution};

use super::Search;
use crate::padding::{behind_zeros, within_nuls};
use crate::unit::Edits;

/// Tried in place of a control character in text, and of a NUL in an argument.
const PLAIN_BYTES: &[u8] = b"a1A -,/:=@~\xc3";
/// The most evaluations of a query that tidying its model may take.
const MAX_TIDYING: usize = 48;

/// Every query is first put to the cheap layers alone, so that a hard one cannot hold up the easy ones.
const CHEAP_BUDGET: Budget = Budget { steps: 30_000, z3: 0 };

fn hard_budget(effort: u8) -> Budget {
    Budget { steps: 400_000 << effort, z3: 150_000 << effort }
}

/// Whether `condition` can hold under the first `path` constraints of a trace.
#[derive(Clone, Copy)]
pub(super) struct Question {
    pub(super) node: usize,
    pub(super) path: usize,
    pub(super) condition: ExprId,
    pub(super) goal: Goal,
    pub(super) is_hard: bool,
}

/// A query whose text is written out only if it leads somewhere.
pub(super) struct Asked {
    pub(super) index: usize,
    question: Question,
    solution: Solution,
}

impl Asked {
    pub(super) fn answer(&self) -> Answer {
        self.solution.answer
    }
}

impl Search<'_, '_> {
    pub(super) fn solve(&mut self, mut question: Question) -> (Asked, Option<Edits>) {
        let conditions = &self.traces[question.node].path[..question.path];
        if question.path > 0 && !self.solver.take_in(self.unit.machine.exprs(), conditions, self.budget.intake_limit) {
            // A concrete run decides whether the solution holds.
            self.unit.tally.add("solver: a branch was solved without its path, which is too long", 1);
            question.path = 0;
        }
        let Question { node, path, condition, goal, is_hard } = question;
        let (trace, exprs) = (&self.traces[node], self.unit.machine.exprs());
        let budget = if is_hard { hard_budget(self.findings.effort()) } else { CHEAP_BUDGET };
        let mut solution = match path {
            0 => self.solver.solve_alone(exprs, condition, &trace.model, budget),
            _ => self.solver.solve(exprs, &trace.path[..path], condition, &trace.model, budget),
        };
        self.unit.charge(solution.work + 50);
        let edits = (solution.answer == Answer::Satisfiable).then(|| {
            self.tidy(node, path, condition, &mut solution.model);
            self.edits_for(node, &solution.model)
        });
        if solution.answer == Answer::Unknown {
            self.unit.tally.add(if is_hard { "solver: unknown" } else { "solver: unknown to the cheap layers" }, 1);
        }
        let queries = &mut self.findings.exploration.queries;
        queries.push(Query { goal, layer: solution.layer, answer: solution.answer, text: None, model: Vec::new() });
        let asked = Asked { index: queries.len() - 1, question, solution };
        if asked.solution.layer == Layer::Z3 {
            self.write_out(&asked);
        }
        (asked, edits)
    }

    pub(super) fn write_out(&mut self, asked: &Asked) {
        let query = &mut self.findings.exploration.queries[asked.index];
        if query.text.is_none() {
            let Question { node, path, condition, .. } = asked.question;
            let (exprs, path) = (self.unit.machine.exprs(), &self.traces[node].path[..path]);
            let (text, model) = self.solver.transcript(exprs, path, condition, &asked.solution);
            self.unit.charge(text.len() as u64 / 2);
            (query.text, query.model) = (Some(text), model);
        }
    }

    /// The query that a comparison with a whole word answers at sight: new bytes, one for each of the word's.
    pub(super) fn word_query(&mut self, goal: Goal, word: &[u8]) -> usize {
        let mut exprs = Exprs::new();
        let variables: Vec<VarId> = word.iter().map(|_| exprs.new_var(8)).collect();
        let pairs = || variables.iter().zip(word);
        let equal: Vec<_> =
            pairs().map(|(&var, &byte)| exprs.binary_const(Op::Eq, exprs.var(var), byte.into())).collect();
        let model = pairs().map(|(variable, &byte)| (variable.to_string(), byte.into())).collect();
        let queries = &mut self.findings.exploration.queries;
        queries.push(Query {
            goal,
            layer: Layer::Inversion,
            answer: Answer::Satisfiable,
            text: Some(exprs.smtlib(&equal) + "(check-sat)\n"),
            model,
        });
        queries.len() - 1
    }

    fn changed(&self, node: usize, model: &Model) -> Vec<VarId> {
        let hint = &self.traces[node].model;
        let variables = (0..model.values().len().max(hint.values().len()) as u32).map(VarId);
        variables.filter(|&variable| model.get(variable) != hint.get(variable)).collect()
    }

    /// Puts back each value that need not have changed, and prefers short numbers and printable text.
    fn tidy(&mut self, node: usize, path: usize, condition: ExprId, model: &mut Model) {
        let (trace, changed) = (&self.traces[node], self.changed(node, model));
        let mut attempts: Vec<(VarId, Vec<u64>)> = Vec::new();
        for &variable in &changed {
            let (old, new) = (trace.model.get(variable), model.get(variable));
            let mut values = if changed.len() > 1 { vec![old] } else { Vec::new() };
            let is_plain = |byte: u64| (byte as u8).is_ascii_graphic() || (byte as u8).is_ascii_whitespace();
            match self.unit.variables.origin(variable) {
                Some((part, _)) if !is_plain(new) && (is_plain(old) || matches!(part, Part::Arg(_) | Part::Env(_))) => {
                    values.extend(PLAIN_BYTES.iter().map(|&byte| u64::from(byte)));
                }
                Some(_) => {}
                // A 32-bit number has two spellings, and more parsers take the shorter.
                None if (-(1 << 24)..0).contains(&(new as i32)) => {
                    values.extend([new as i32 as u64, new as u32 as u64])
                }
                None => values.extend([new as u32 as u64, new as i32 as u64]),
            }
            attempts.extend((!values.is_empty()).then_some((variable, values)));
        }
        if attempts.is_empty() {
            return;
        }
        let exprs = self.unit.machine.exprs();
        let mut constraints = vec![condition];
        let may_mention = |(low, high): (VarId, VarId)| changed.iter().any(|variable| (low..=high).contains(variable));
        constraints.extend(trace.path[..path].iter().filter(|&&known| exprs.var_span(known).is_some_and(may_mention)));
        let steps = self.evaluator.steps();
        let mut evaluations = 0;
        for (variable, values) in attempts {
            let solved = model.get(variable);
            let works = values.into_iter().take(MAX_TIDYING.saturating_sub(evaluations)).any(|value| {
                evaluations += 1;
                model.set(variable, value);
                holds(&mut self.evaluator, exprs, model, &constraints)
            });
            if !works {
                model.set(variable, solved);
            }
        }
        self.unit.charge(path as u64 + self.evaluator.steps() - steps);
    }

    fn edits_for(&self, node: usize, model: &Model) -> Edits {
        let trace = &self.traces[node];
        let mut changes = Vec::new();
        for variable in self.changed(node, model) {
            if let Some(number) = trace.numbers.iter().find(|number| number.variable == variable) {
                let text = self.unit.content(&trace.edits, number.part);
                let old = text.get(number.range.clone()).unwrap_or_default();
                let spelling = behind_zeros(old, number.spell(model.get(variable)));
                let (range, bytes) = within_nuls(&text, number.range.clone(), spelling);
                changes.push((number.part, range, bytes));
            } else if let Some((part, offset)) = self.unit.variables.origin(variable) {
                let byte = model.get(variable) as u8;
                let stand_in = trace.stand_ins.get(&variable).into_iter().flatten().find(|(meant, _)| *meant == byte);
                changes.push((part, offset..offset + 1, vec![stand_in.map_or(byte, |(_, digit)| *digit)]));
            }
        }
        self.unit.with_changes(&trace.edits, changes)
    }
}

pub(super) fn holds(evaluator: &mut Evaluator, exprs: &Exprs, model: &Model, constraints: &[ExprId]) -> bool {
    evaluator.reset();
    constraints.iter().all(|&constraint| evaluator.eval(exprs, model, constraint) == 1)
}
