//! Taking one fork of a trace: on its path if that can be done, and else by loosening the path.

use spandrel_context::{Answer, Edge, Goal};
use spandrel_core::edit::common_prefix;
use spandrel_expr::{ExprId, Exprs, Op, VarId};

use super::solve::{Asked, Question};
use super::trace::Way;
use super::{Action, Move, Rank, Search, Source, lengths};
use crate::FastMap;
use crate::findings::Progress;
use crate::padding::within_nuls;
use crate::unit::Edits;

/// How often one fork with no sought goal is taken without progress.
const MAX_DETOURS: u32 = 2;
/// How many forks at one address may be too hard for the cheap layers before the rest are taken to be so too.
const MAX_UNKNOWNS: u32 = 3;
/// Hard queries end when those that found nothing have cost the patience, or this, which is about two of them.
const LEAST_VAIN_WORK: u64 = 3_000_000;
/// No layer undoes a longer chain of table lookups, as in a lexer or a CRC.
const MAX_LOOKUP_DEPTH: u32 = 3;

impl Search<'_, '_> {
    /// `None` if there was nothing new to try.
    pub(super) fn take(&mut self, node: usize, index: usize, is_hard: bool, aim: Option<Goal>) -> Option<Progress> {
        let fork = &self.traces[node].forks[index];
        let (at, goal, is_overflow) = (fork.at, fork.goal, matches!(fork.way, Way::Overflow(_)));
        let work = fork.work;
        let condition = match &fork.way {
            Way::If(condition) | Way::Risk(condition) | Way::Overflow(condition) => *condition,
            Way::Word { first, had, word } => return self.say(node, *first, &had.clone(), &word.clone(), aim, work),
        };
        let is_ruled_out = match is_hard {
            true => self.vain_work >= self.budget.patience.max(LEAST_VAIN_WORK),
            false => {
                (aim.is_none() && self.detours.get(&(at, goal)) >= Some(&MAX_DETOURS))
                    || self.unknowns.get(&at) >= Some(&MAX_UNKNOWNS)
                    || !self.conditions_tried.insert((at, condition))
            }
        };
        if is_ruled_out {
            return None;
        }
        let here = self.unit.machine.context().site(at).map(|site| Goal::Edge(Edge::block(site)));
        let question = Question { node, path: fork.path, condition, goal: goal.or(here)?, is_hard };
        let before = self.unit.work();
        let (mut asked, mut edits) = self.solve(question);
        let mut is_open = asked.answer() == Answer::Unknown;
        if let Some(aim) = aim.filter(|_| asked.answer() == Answer::Infeasible && question.path > 0) {
            (asked, edits) = self.loosen(question, index, aim).unwrap_or((asked, None));
            is_open = asked.answer() == Answer::Unknown;
        }
        if is_hard && edits.is_none() {
            self.vain_work += self.unit.work() - before;
        } else if is_open {
            *self.unknowns.entry(at).or_default() += 1;
            if aim.is_some() && lookup_depth(self.unit.machine.exprs(), condition) <= MAX_LOOKUP_DEPTH {
                self.enqueue(Move::new(Rank::Hard, Action::Take { node, fork: index, is_hard: true }, aim));
                return None;
            }
        }
        let fitted = edits.as_ref().and_then(|edits| self.unit.fitted_to_lengths(&self.traces[node].edits, edits));
        // A length may be cut down to what the input holds.
        let lengthened = edits.as_ref().filter(|_| is_overflow).map(|edits| lengths::with_long_files(self.unit, edits));
        let mut progress = None;
        for edits in [fitted, edits, lengthened].into_iter().flatten() {
            if !matches!(progress, Some(Progress::Goal(_))) {
                progress = progress.max(self.try_input(edits, aim, Source::Solver(&asked), Some(work)));
            }
        }
        if aim.is_none() && progress < Some(Progress::OtherEdge) {
            *self.detours.entry((at, goal)).or_default() += 1;
        }
        progress.or(Some(Progress::None))
    }

    fn say(
        &mut self,
        node: usize,
        first: VarId,
        had: &[u8],
        word: &[u8],
        aim: Option<Goal>,
        work: u64,
    ) -> Option<Progress> {
        let (part, start) = self.unit.variables.origin(first)?;
        let parent = &self.traces[node].edits;
        let text = self.unit.content(parent, part);
        let (range, bytes) = within_nuls(&text, start..start + common_prefix(text.get(start..)?, had), word.to_vec());
        let mut edits = parent.with(part, range, &bytes);
        self.unit.cut_at_nul(&mut edits);
        // The other words of a table are no less likely for this one's failure.
        self.try_input(edits, aim, Source::Word(word), Some(work))
            .filter(|progress| matches!(progress, Progress::Goal(_)))
    }

    /// What came before may have been an accident of this input. A run decides whether the solution holds.
    fn loosen(&mut self, question: Question, index: usize, goal: Goal) -> Option<(Asked, Option<Edits>)> {
        let Question { node, condition, .. } = question;
        let fork = &self.traces[node].forks[index];
        let is_direct = fork.goal == Some(goal);
        match fork.way {
            Way::If(_) => {}
            Way::Overflow(_) => return Some(self.solve(Question { path: 0, ..question })),
            Way::Risk(_) => {
                let digits = self.outer_operands(node, condition).filter(|&(_, is_digit)| is_digit);
                self.pad(node, &Vec::from_iter(digits.map(|(variable, _)| variable)), goal);
                return None;
            }
            Way::Word { .. } => return None,
        }
        if let Some(free) = self.with_free_digits(node, index, condition) {
            // So much work has gone into this query that it may as well be a hard one.
            let question = Question { node: self.traces.len(), path: free.path.len(), is_hard: true, ..question };
            self.traces.push(free);
            if let solved @ (_, Some(_)) = self.solve(question) {
                return Some(solved);
            }
        }
        is_direct.then(|| {
            self.pad_operands(node, condition, goal);
            self.solve(Question { path: 0, ..question })
        })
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

/// The longest chain of lookups in which each gives the index of the next.
fn lookup_depth(exprs: &Exprs, condition: ExprId) -> u32 {
    let mut depths: FastMap<ExprId, u32> = FastMap::default();
    for id in exprs.post_order(&[condition]) {
        let node = exprs.node(id);
        let below = node.operands().iter().filter_map(|operand| depths.get(operand)).max().copied().unwrap_or(0);
        depths.insert(id, below + u32::from(node.op == Op::Select));
    }
    depths[&condition]
}
