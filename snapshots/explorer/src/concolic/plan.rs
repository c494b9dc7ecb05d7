//! Which of a trace's forks are worth trying, and how soon.

use spandrel_context::{Attempt, Goal, Part};
use spandrel_emulator::summaries::PLAIN_NUMBER;

use super::trace::{Fork, Way};
use super::{Action, Move, Rank, Search, lengths, pieces};
use crate::frontier::{Frontier, MAX_VISITS};
use crate::unit::{Edits, Run};
use crate::{FastMap, FastSet};

/// A concrete branch with a wanted side is blamed on the symbolic forks at most this many jumps before it.
const BLAME_DISTANCE: usize = 10;
/// How many such forks are tried for one branch. A table of keywords has a fork for each.
const BLAMED_FORKS: usize = 3;
/// How many of a fork's first turns in a loop are tried, before only each doubling is.
const FIRST_TURNS: u32 = 3;

impl Search<'_, '_> {
    pub(super) fn plan(&mut self, node: usize, run: &Run) {
        let frontier = Frontier::new(&self.unit.machine, |goal| self.findings.is_sought(goal));
        let mut moves = self.blamed_forks(node, &frontier);
        moves.extend(self.forks(node));
        moves.extend(self.new_lengths(node, run, &frontier));
        let trace = &self.traces[node];
        let stored = trace.stored.iter().flat_map(|stored| stored.guesses(self.unit, &trace.edits));
        let rank = if self.unit.is_sequence() { Rank::Sought } else { Rank::Guess };
        moves.extend(stored.map(|(edits, text)| Move::new(rank, Action::Say(edits, text), None)));
        if node == 0 {
            let (context, earlier) = (self.unit.machine.context(), &self.unit.before_input);
            let passed = frontier.edges(context, earlier, |goal| self.findings.is_sought(goal));
            self.findings.exploration.passed = passed.into_iter().map(|edge| (edge, false)).collect();
            moves.extend(self.options(node));
            let grown = lengths::grown(self.unit, &Edits::default(), &run.used);
            moves.extend(grown.into_iter().map(|edits| Move::new(Rank::Word, Action::Run(edits), None)));
        }
        let trace = &mut self.traces[node];
        for token in std::mem::take(&mut trace.words).iter().chain(&trace.options) {
            self.findings.add_token(token);
        }
        self.unit.charge(10 * trace.forks.len() as u64 + self.unit.machine.jump_log().len() as u64);
        if node == 0 {
            self.keep_own_share(&mut moves);
        }
        moves.into_iter().for_each(|next| self.enqueue(next));
    }

    fn blamed_forks(&self, node: usize, frontier: &Frontier) -> Vec<Move> {
        let forks = &self.traces[node].forks;
        let (mut moves, mut blamed) = (Vec::new(), FastSet::default());
        let mut counts: FastMap<(Goal, bool), usize> = FastMap::default();
        for frontier in &frontier.in_order {
            let near = forks_before(forks, frontier.jump)
                .filter(|(_, fork)| !matches!(fork.way, Way::Risk(..) | Way::Overflow(_)));
            for (index, fork) in near.take(BLAMED_FORKS) {
                let is_word = matches!(fork.way, Way::Word { .. });
                let count = counts.entry((frontier.goal, is_word)).or_default();
                if *count < if is_word { MAX_VISITS } else { 2 * BLAMED_FORKS } && blamed.insert(index) {
                    let rank = if is_word && *count == 0 { Rank::Sought } else { Rank::Leading };
                    let late = if is_word { 0 } else { *count as u32 };
                    moves.push(
                        Move::new(rank, Action::Take { node, fork: index, is_hard: false }, Some(frontier.goal))
                            .later(late),
                    );
                    *count += 1;
                }
            }
        }
        moves
    }

    fn forks(&mut self, node: usize) -> Vec<Move> {
        let mut moves = Vec::new();
        let mut turns: FastMap<(u64, Option<Goal>), u32> = FastMap::default();
        for (index, fork) in self.traces[node].forks.iter().enumerate().rev() {
            turns.entry((fork.at, fork.goal)).or_insert(index as u32);
        }
        let (lasts, mut turns) = (turns, FastMap::<(u64, Option<Goal>), u32>::default());
        for (index, fork) in self.traces[node].forks.iter().enumerate() {
            let turn = turns.entry((fork.at, fork.goal)).or_default();
            *turn += 1;
            let is_last = lasts[&(fork.at, fork.goal)] == index as u32;
            let is_word = matches!(fork.way, Way::Word { .. });
            if !(*turn <= FIRST_TURNS || turn.is_power_of_two() || is_last || (is_word && *turn as usize <= MAX_VISITS))
            {
                continue;
            }
            let aim = fork.goal.filter(|&goal| self.findings.is_sought(goal));
            let rank = match (&fork.way, aim, fork.goal) {
                (Way::Risk(..) | Way::Overflow(_), Some(_), _) => Rank::Leading,
                (Way::Risk(..) | Way::Overflow(_), None, _) => continue,
                (_, Some(_), _) => Rank::Sought,
                (Way::Word { word, .. }, ..) if word == PLAIN_NUMBER && *turn == 1 => Rank::Leading,
                (Way::Word { .. }, ..) => Rank::Word,
                (_, None, Some(Goal::Edge(edge))) if self.findings.was_taken(edge) => Rank::Guess,
                (_, None, Some(_)) => Rank::Detour,
                (_, None, None) => Rank::Guess,
            };
            let late = if is_word {
                0
            } else if is_last {
                1.min(*turn - 1)
            } else {
                turn.ilog2() + (*turn).min(2) - 1
            };
            moves.push(Move::new(rank, Action::Take { node, fork: index, is_hard: false }, aim).later(late));
        }
        moves
    }

    /// A wanted branch may hang on how long a piece of the input is, which no variable stands for.
    fn new_lengths(&mut self, node: usize, run: &Run, frontier: &Frontier) -> Vec<Move> {
        let trace = &self.traces[node];
        let spans = lengths::spans(self.unit, &trace.edits, &trace.measured);
        let (mut moves, mut seen) = (Vec::new(), FastMap::<u64, u32>::default());
        for comparison in &run.comparisons {
            let Some(frontier) = frontier.decided_by(comparison.at) else { continue };
            let visits = seen.entry(comparison.at).or_default();
            *visits += 1;
            if *visits > FIRST_TURNS {
                continue;
            }
            let resized = lengths::to_meet(self.unit, &trace.edits, &spans, comparison.left, comparison.right);
            for (late, edits) in (0..).zip(resized) {
                moves.push(Move::new(Rank::Leading, Action::Run(edits), Some(frontier.goal)).later(late & !1));
            }
            let last = forks_before(&trace.forks, frontier.jump).next();
            let last =
                last.and_then(|(_, fork)| if let Way::If(condition) = fork.way { Some(condition) } else { None });
            let last_byte =
                last.and_then(|last| self.unit.variables.origin(self.unit.machine.exprs().var_span(last)?.1));
            let spelt = pieces::to_spell(self.unit, &trace.edits, comparison, last_byte).into_iter();
            moves.extend(spelt.map(|edits| Move::new(Rank::Leading, Action::Run(edits), Some(frontier.goal))));
            // A number with too few digits cannot reach the constant at all, so the branch looks concrete.
            if comparison.left.max(comparison.right) > u8::MAX.into()
                && self.findings.is_due(Attempt { goal: frontier.goal, is_direct: false })
                && let Some(variable) = last.and_then(|last| self.unit.machine.exprs().only_var(last))
            {
                moves.extend(self.padded(node, &[variable], frontier.goal));
            }
        }
        moves
    }

    /// Each option as one more argument, and in place of an option that it may conflict with.
    fn options(&mut self, node: usize) -> Vec<Move> {
        let trace = &self.traces[node];
        let arguments = self.unit.visible(&trace.edits).into_iter().filter(|(part, _)| matches!(part, Part::Arg(_)));
        let mut arguments: Vec<(Part, Vec<u8>)> =
            arguments.map(|(part, _)| (part, self.unit.content(&trace.edits, part))).collect();
        arguments.retain(|(_, text)| text.starts_with(b"-"));
        let mut moves = Vec::new();
        for option in &trace.options {
            // A value of 1 passes for a number, a list, a name or a character.
            let option = match option.strip_suffix(b"=") {
                Some(name) if !name.starts_with(b"--") => [name, b"1"].concat(),
                Some(_) => [option, &b"1"[..]].concat(),
                None => option.clone(),
            };
            let added = self.unit.with_argument(&trace.edits, &option, true);
            let replaced =
                self.random.pick(&arguments).map(|(part, old)| trace.edits.with(*part, 0..old.len(), &option));
            let ranks = [Rank::Word, Rank::Detour].into_iter();
            let tries = ranks.zip(added.into_iter().chain(replaced));
            moves.extend(tries.map(|(rank, edits)| Move::new(rank, Action::Say(edits, option.clone()), None)));
        }
        moves
    }
}

/// The forks shortly before a jump of the log, latest first.
fn forks_before(forks: &[Fork], jump: usize) -> impl Iterator<Item = (usize, &Fork)> {
    let before = &forks[..forks.partition_point(|fork| fork.jumps <= jump)];
    before.iter().enumerate().rev().take_while(move |(_, fork)| jump - fork.jumps <= BLAME_DISTANCE)
}
