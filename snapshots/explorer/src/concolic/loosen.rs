//! What to try when a fork is infeasible on its path.

use spandrel_context::{Answer, Goal};
use spandrel_expr::{ExprId, VarId};

use super::solve::{Asked, Question};
use super::trace::{Fork, Trace, Way};
use super::{Action, Move, Rank, Search, lengths};
use crate::FastSet;
use crate::unit::Edits;

impl Search<'_, '_> {
    /// What came before may have been an accident of this input. A run decides whether the solution holds.
    pub(super) fn loosen(&mut self, question: Question, index: usize, goal: Goal) -> Option<(Asked, Option<Edits>)> {
        let Question { node, condition, .. } = question;
        let fork = &self.traces[node].forks[index];
        let is_direct = fork.goal == Some(goal);
        match fork.way {
            Way::If(_) => {}
            Way::Overflow(_) => return Some(self.solve(Question { path: 0, ..question })),
            // Most faults are infeasible with any number of digits, so each is padded for only once.
            Way::Risk(_, ref operands) if self.faults_padded.insert(goal) => {
                let digits = operands
                    .iter()
                    .flat_map(|&operand| self.outer_operands(node, operand))
                    .filter(|&(_, is_digit)| is_digit);
                self.pad(node, &Vec::from_iter(digits.map(|(variable, _)| variable)), goal);
                return None;
            }
            Way::Risk(..) | Way::Word { .. } => return None,
        }
        if let Some(solved) = self.with_free_lengths(question).and_then(|free| self.solve_on(free, question)) {
            return Some(solved);
        }
        // So much work goes into finding the digits that the query may as well be a hard one.
        let hard = Question { is_hard: true, ..question };
        if let Some(solved) = self.with_free_digits(node, index, condition).and_then(|free| self.solve_on(free, hard)) {
            return Some(solved);
        }
        is_direct.then(|| {
            self.pad_operands(node, condition, goal);
            self.solve(Question { path: 0, ..question })
        })
    }

    /// For a condition on each letter of a decoder. Its alphabet holds, but a branch may have tied a letter to a class.
    pub(super) fn solve_unpacked(&mut self, question: Question) -> (Asked, Option<Edits>) {
        let solved = self.solve(question);
        if solved.0.answer() != Answer::Infeasible {
            return solved;
        }
        let trace = &self.traces[question.node];
        let is_branch = |fork: &&Fork| matches!(fork.goal, Some(Goal::Edge(edge)) if !edge.is_choice());
        let branches: FastSet<usize> = trace.forks.iter().filter(is_branch).map(|fork| fork.path).collect();
        let mut free = trace.cut(0);
        free.path.extend((0..question.path).filter(|at| !branches.contains(at)).map(|at| trace.path[at]));
        self.solve_on(free, question).unwrap_or(solved)
    }

    /// The answer on a looser path, if that has a solution.
    fn solve_on(&mut self, free: Trace, question: Question) -> Option<(Asked, Option<Edits>)> {
        let question = Question { node: self.traces.len(), path: free.path.len(), ..question };
        self.unit.charge((free.path.len() + free.model.values().len()) as u64);
        self.traces.push(free);
        let solved = Some(self.solve(question)).filter(|(_, edits)| edits.is_some());
        self.traces.pop_if(|_| solved.is_none());
        solved
    }

    /// Only what ties the condition to a length, which the rest of the path holds to the size of its range. A solution
    /// gets that range fitted.
    fn with_free_lengths(&self, Question { node, path, condition, .. }: Question) -> Option<Trace> {
        let (trace, exprs) = (&self.traces[node], self.unit.machine.exprs());
        let (part, places) = self.unit.places_of_lengths(&trace.edits)?;
        let length_of = |variable: VarId| {
            let spelt = || trace.numbers.iter().find(|number| number.variable == variable);
            let spelt = || spelt().map(|number| (number.part, number.range.start));
            let (_, offset) = self.unit.variables.origin(variable).or_else(spelt).filter(|origin| origin.0 == part)?;
            places.iter().position(|place| place.contains(&offset))
        };
        let (first, last) = exprs.var_span(condition)?;
        let leads = |one: VarId, other: VarId| (first..=last).contains(&one) && length_of(other).is_some();
        let is_tie = |(one, other)| length_of(one) != length_of(other) && (leads(one, other) || leads(other, one));
        let ties =
            Vec::from_iter(trace.path[..path].iter().copied().filter(|&id| exprs.var_span(id).is_some_and(is_tie)));
        (!ties.is_empty()).then(|| Trace { path: ties, ..trace.cut(0) })
    }

    /// The first and the last variable of a condition, each with whether it is a digit.
    fn outer_operands(&self, node: usize, condition: ExprId) -> impl Iterator<Item = (VarId, bool)> {
        let ends = self.unit.machine.exprs().var_span(condition).into_iter().flat_map(<[VarId; 2]>::from);
        ends.map(move |variable| (variable, self.is_digit(node, variable)))
    }

    fn is_digit(&self, node: usize, variable: VarId) -> bool {
        (self.traces[node].model.get(variable) as u8).is_ascii_digit()
    }

    /// A sum over digits may be infeasible only because they are too few.
    fn pad_operands(&mut self, node: usize, condition: ExprId, goal: Goal) {
        match Vec::from_iter(self.outer_operands(node, condition))[..] {
            [(first, true), (last, true)] => self.pad(node, &[first, last], goal),
            [(first, is_digit), (last, _)] if is_digit || first != last => self.pad(node, &[first], goal),
            _ => {}
        }
    }

    fn pad(&mut self, node: usize, variables: &[VarId], goal: Goal) {
        self.padded(node, variables, goal).into_iter().for_each(|next| self.enqueue(next));
    }

    pub(super) fn padded(&self, node: usize, variables: &[VarId], goal: Goal) -> Vec<Move> {
        let places = variables.iter().filter_map(|&variable| self.unit.variables.origin(variable));
        let padded = lengths::padded(self.unit, &self.traces[node].edits, places);
        // The query that has shown the digits to be too few may have used up the patience.
        let is_number = variables.iter().all(|&variable| self.is_digit(node, variable));
        let rank = if is_number { Rank::Hard } else { Rank::Word };
        padded.into_iter().map(|edits| Move::new(rank, Action::Expand(edits), Some(goal))).collect()
    }
}
