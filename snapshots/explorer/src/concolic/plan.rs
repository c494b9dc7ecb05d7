//! Which of a trace's forks are worth trying, and how soon.

use spandrel_context::{Goal, Part};

use super::trace::{Fork, Way, other_way};
use super::{Action, Move, Rank, Search, lengths};
use crate::unit::{Edits, Run};
use crate::{FastMap, FastSet};

/// A concrete branch with a wanted side is blamed on the symbolic forks at most this many jumps before it.
const BLAME_DISTANCE: usize = 10;
/// How many such forks are tried for one branch. A table of keywords has a fork for each.
const BLAMED_FORKS: usize = 3;
const BLAMED_WORDS: usize = 64;
/// A comparison belongs to a jump that follows within this many bytes.
const COMPARISON_DISTANCE: u64 = 24;
/// How many of a fork's first turns in a loop are tried, before only each doubling is.
const FIRST_TURNS: u32 = 3;

/// A wanted edge that the trace passed by without a condition for it, as after a helper that returns true or false.
struct Frontier {
    at: u64,
    turn: usize,
    goal: Goal,
}

impl Search<'_> {
    pub(super) fn plan(&mut self, node: usize, run: &Run) {
        let frontiers = self.frontiers();
        let mut moves = self.blamed_forks(node, &frontiers);
        moves.extend(self.forks(node));
        moves.extend(self.new_lengths(node, run, &frontiers));
        if !std::mem::replace(&mut self.options_planned, !self.traces[node].options.is_empty() || node > 0) {
            moves.extend(self.options(node));
        }
        if node == 0 {
            let grown = lengths::grown(&self.unit, &Edits::default());
            moves.extend(grown.into_iter().map(|edits| Move::new(Rank::Guess, Action::Run(edits), None)));
        }
        let trace = &mut self.traces[node];
        for token in std::mem::take(&mut trace.words).iter().chain(&trace.options) {
            self.findings.add_token(token);
        }
        self.unit.charge(10 * trace.forks.len() as u64 + self.unit.machine.trail().len() as u64);
        moves.into_iter().for_each(|next| self.enqueue(next));
    }

    /// The first few visits of each.
    fn frontiers(&mut self) -> Vec<Frontier> {
        let context = self.unit.machine.context();
        let mut visits: FastMap<(u64, bool), (Option<Goal>, u32)> = FastMap::default();
        let mut frontiers = Vec::new();
        for (index, &turn) in self.unit.machine.trail().iter().enumerate().filter(|(_, turn)| !turn.symbolic) {
            let (goal, visits) = visits.entry((turn.at, turn.taken)).or_insert_with(|| {
                (other_way(context, turn).map(Goal::Edge).filter(|&goal| self.findings.is_open(goal)), 0)
            });
            *visits += 1;
            if let Some(goal) = goal.filter(|_| *visits <= BLAMED_WORDS as u32) {
                frontiers.push(Frontier { at: turn.at, turn: index, goal });
            }
        }
        frontiers
    }

    fn blamed_forks(&self, node: usize, frontiers: &[Frontier]) -> Vec<Move> {
        let forks = &self.traces[node].forks;
        let (mut moves, mut blamed) = (Vec::new(), FastSet::default());
        let mut counts: FastMap<(Goal, bool), usize> = FastMap::default();
        for frontier in frontiers {
            let near = forks_before(forks, frontier.turn).filter(|(_, fork)| !matches!(fork.way, Way::Risk(_)));
            for (index, fork) in near.take(BLAMED_FORKS) {
                let is_word = matches!(fork.way, Way::Word { .. });
                let count = counts.entry((frontier.goal, is_word)).or_default();
                if *count < if is_word { BLAMED_WORDS } else { 2 * BLAMED_FORKS } && blamed.insert(index) {
                    let rank = if is_word && *count == 0 { Rank::Wanted } else { Rank::Leading };
                    let late = if is_word { 0 } else { *count as u32 };
                    moves.push(Move::new(rank, Action::Take { node, fork: index }, Some(frontier.goal)).later(late));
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
            if !(*turn <= FIRST_TURNS
                || turn.is_power_of_two()
                || is_last
                || (is_word && *turn as usize <= BLAMED_WORDS))
            {
                continue;
            }
            let aim = fork.goal.filter(|&goal| self.findings.is_open(goal));
            let rank = match (&fork.way, aim, fork.goal) {
                (Way::Risk(_), Some(_), _) => Rank::Risk,
                (Way::Risk(_), None, _) => continue,
                (_, Some(_), _) => Rank::Wanted,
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
            moves.push(Move::new(rank, Action::Take { node, fork: index }, aim).later(late));
        }
        moves
    }

    /// A wanted branch may hang on how long a piece of the input is, which no variable stands for.
    fn new_lengths(&mut self, node: usize, run: &Run, frontiers: &[Frontier]) -> Vec<Move> {
        let mut jumps: Vec<&Frontier> = frontiers.iter().collect();
        jumps.sort_by_key(|frontier| frontier.at);
        let trace = &self.traces[node];
        let spans = lengths::spans(&self.unit, &trace.edits);
        let (mut moves, mut seen) = (Vec::new(), FastMap::<u64, u32>::default());
        for comparison in &run.comparisons {
            let Some(frontier) = jumps.get(jumps.partition_point(|frontier| frontier.at <= comparison.at)) else {
                continue;
            };
            let visits = seen.entry(comparison.at).or_default();
            *visits += 1;
            if frontier.at - comparison.at > COMPARISON_DISTANCE || *visits > FIRST_TURNS {
                continue;
            }
            let resized = lengths::to_meet(&self.unit, &trace.edits, &spans, comparison.left, comparison.right);
            for (late, edits) in (0..).zip(resized) {
                moves.push(Move::new(Rank::Leading, Action::Run(edits), Some(frontier.goal)).later(late / 2));
            }
            // A number with too few digits cannot reach the constant at all, so the branch looks concrete.
            if comparison.left.max(comparison.right) > u8::MAX.into()
                && let Some((_, Fork { way: Way::If(condition), .. })) =
                    forks_before(&trace.forks, frontier.turn).next()
                && let Some(variable) = self.unit.machine.exprs().only_var(*condition)
            {
                moves.extend(self.padded(node, variable, frontier.goal));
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
        let next = self.unit.next_argument(&trace.edits);
        arguments.retain(|(_, text)| next.is_none() || text.starts_with(b"-"));
        let mut moves = Vec::new();
        for option in &trace.options {
            let added = next.map(|part| (Rank::Word, trace.edits.with(part, 0..0, option)));
            let replaced =
                self.random.pick(&arguments).map(|(part, text)| trace.edits.with(*part, 0..text.len(), option));
            let replaced = replaced.map(|edits| (if next.is_some() { Rank::Detour } else { Rank::Word }, edits));
            moves.extend(
                added.into_iter().chain(replaced).map(|(rank, edits)| Move::new(rank, Action::Run(edits), None)),
            );
        }
        moves
    }
}

/// The forks shortly before a turn of the trail, latest first.
fn forks_before(forks: &[Fork], turn: usize) -> impl Iterator<Item = (usize, &Fork)> {
    let before = &forks[..forks.partition_point(|fork| fork.turns <= turn)];
    before.iter().enumerate().rev().take_while(move |(_, fork)| turn - fork.turns <= BLAME_DISTANCE)
}
