//! Taking one fork of a trace.

use spandrel_context::{Answer, Edge, Goal};
use spandrel_core::edit::common_prefix;
use spandrel_expr::{ExprId, Exprs, Op, VarId};

use super::solve::Question;
use super::trace::Way;
use super::{Action, Move, Rank, Search, Source, lengths, pieces};
use crate::FastMap;
use crate::findings::Progress;
use crate::padding::within_nuls;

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
            Way::If(condition) | Way::Risk(condition, _) | Way::Overflow(condition) => *condition,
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
        let mut question = Question { node, path: fork.path, condition, goal: goal.or(here)?, is_hard };
        let before = self.unit.work();
        let (mut asked, mut edits) = self.solve(question);
        if asked.answer() == Answer::Unknown
            && let Some(condition) = self.unit.machine.exprs_mut().unpacked(condition)
        {
            question.condition = condition;
            (asked, edits) = self.solve_unpacked(question);
        }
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
        let inserted = edits.as_ref().filter(|_| aim.is_some());
        let inserted = inserted.and_then(|edits| pieces::with_longer_word(self.unit, &self.traces[node].edits, edits));
        let mut progress = None;
        for edits in [fitted, edits, inserted, lengthened].into_iter().flatten() {
            if aim.map_or(!matches!(progress, Some(Progress::Goal(_))), |aim| self.findings.is_sought(aim)) {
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
