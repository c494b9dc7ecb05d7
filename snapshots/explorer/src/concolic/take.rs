//! Taking one fork of a trace: on its path if that can be done, and else by loosening the path.

use spandrel_context::{Answer, Edge, Goal};
use spandrel_expr::{ExprId, VarId};

use super::solve::{Asked, Question};
use super::trace::Way;
use super::{Action, Move, Rank, Search, Source, lengths};
use crate::findings::Progress;
use crate::mapping::common_prefix;
use crate::unit::Edits;

/// How often one fork with no sought goal is taken without progress.
const MAX_DETOURS: u32 = 2;

impl Search<'_, '_> {
    /// `None` if there was nothing new to try.
    pub(super) fn take(&mut self, node: usize, index: usize, aim: Option<Goal>) -> Option<Progress> {
        let fork = &self.traces[node].forks[index];
        let (at, goal, is_overflow) = (fork.at, fork.goal, matches!(fork.way, Way::Overflow(_)));
        let condition = match &fork.way {
            Way::If(condition) | Way::Risk(condition) | Way::Overflow(condition) => *condition,
            Way::Word { first, had, word } => return self.say(node, *first, &had.clone(), &word.clone(), aim),
        };
        if (aim.is_none() && self.detours.get(&(at, goal)) >= Some(&MAX_DETOURS))
            || !self.conditions_tried.insert((at, condition))
        {
            return None;
        }
        let here = self.unit.machine.context().site(at).map(|site| Goal::Edge(Edge::block(site)));
        let question =
            Question { node, path: fork.path, condition, goal: aim.or(goal).or(here)?, is_aimed: aim.is_some() };
        let (mut asked, mut edits) = self.solve(question);
        if asked.answer() == Answer::Infeasible && question.path > 0 && aim.is_some() {
            (asked, edits) = self.loosen(question, index).unwrap_or((asked, None));
        }
        let mut progress = edits.clone().and_then(|edits| self.attempt(edits, aim, Source::Solver(&asked)));
        if let Some(edits) = edits.filter(|_| is_overflow && !matches!(progress, Some(Progress::Goal(_)))) {
            // A length may be cut down to what the input holds.
            progress = self.attempt(lengths::with_long_files(self.unit, &edits), aim, Source::Solver(&asked));
        }
        if aim.is_none() && progress < Some(Progress::OtherEdge) {
            *self.detours.entry((at, goal)).or_default() += 1;
        }
        progress.or(Some(Progress::None))
    }

    fn say(&mut self, node: usize, first: VarId, had: &[u8], word: &[u8], aim: Option<Goal>) -> Option<Progress> {
        let (part, start) = self.unit.variables.origin(first)?;
        let parent = &self.traces[node].edits;
        let length = common_prefix(self.unit.content(parent, part).get(start..)?, had);
        let mut edits = parent.with(part, start..start + length, word);
        self.unit.cut_at_nul(&mut edits);
        // The other words of a table are no less likely for this one's failure.
        self.attempt(edits, aim, Source::Word(word)).filter(|progress| matches!(progress, Progress::Goal(_)))
    }

    /// What came before may have been an accident of this input. A run decides whether the solution holds.
    fn loosen(&mut self, question: Question, index: usize) -> Option<(Asked, Option<Edits>)> {
        let Question { node, condition, goal, .. } = question;
        let fork = &self.traces[node].forks[index];
        let is_direct = fork.goal == Some(goal);
        match fork.way {
            Way::If(_) => {}
            Way::Overflow(_) => return Some(self.solve(Question { path: 0, ..question })),
            Way::Risk(_) | Way::Word { .. } => return None,
        }
        if let Some(free) = self.with_free_digits(node, index, condition) {
            let question = Question { node: self.traces.len(), path: free.path.len(), ..question };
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

    /// A sum over digits may be infeasible only because they are too few.
    fn pad_operands(&mut self, node: usize, condition: ExprId, goal: Goal) {
        let exprs = self.unit.machine.exprs();
        let Some((first, last)) = exprs.var_span(condition) else { return };
        let is_digit = (self.traces[node].model.get(first) as u8).is_ascii_digit();
        if first != last || is_digit {
            self.padded(node, first, goal).into_iter().for_each(|next| self.enqueue(next));
        }
    }

    pub(super) fn padded(&self, node: usize, variable: VarId, goal: Goal) -> Vec<Move> {
        let Some((part, offset)) = self.unit.variables.origin(variable) else { return Vec::new() };
        let padded = lengths::padded(self.unit, &self.traces[node].edits, part, offset);
        padded.into_iter().map(|edits| Move::new(Rank::Word, Action::Expand(edits), Some(goal))).collect()
    }
}
