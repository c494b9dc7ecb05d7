//! Generational search. One symbolic run gives many forks; each that is tried is checked by a fast concrete run, and
//! only an input that makes progress is run symbolically in its turn.

mod digits;
mod lengths;
mod loosen;
mod pieces;
mod plan;
mod share;
mod solve;
mod stored;
mod take;
pub(crate) mod trace;

use std::collections::BTreeMap;

use spandrel_context::{Attempt, FaultKind, Finder, Goal};
use spandrel_core::random::Random;
use spandrel_emulator::summaries::PLAIN_NUMBER;
use spandrel_expr::{Evaluator, ExprId};
use spandrel_solver::Solver;

use crate::findings::{Findings, Progress};
use crate::unit::{Edits, Mode, Run, Unit};
use crate::{Budget, FastMap, FastSet};
use solve::Asked;
use trace::Trace;

/// How often one goal is tried for without progress.
const MAX_FAILURES: u32 = 6;
/// A solution for an edge is run only this far past its fork. The rest is cheaper to see in the lift's real run.
const WORK_PAST_A_FORK: u64 = 50_000;

/// How soon a move is made. Chance and loop turns add to it, so neighbouring ranks mix.
#[derive(Clone, Copy)]
enum Rank {
    /// The move leads straight to a sought goal.
    Sought = 0,
    /// It goes on from an input that reached a goal.
    Deeper = 2,
    /// It decides something that a sought branch depends on, or may cause a fault.
    Leading = 3,
    /// It puts a query to the costly layers of the solver.
    Hard = 4,
    /// It tries a keyword or an option of the program's own. Moves from here on are made only while patience lasts.
    Word = 5,
    /// It leads to code that the campaign has covered, but this exploration has not.
    Detour = 7,
    Guess = 9,
}

enum Action {
    /// Runs symbolically, and plans from the trace.
    Expand(Edits),
    Run(Edits),
    /// As `Run`, for an input that holds this word because the program knows it.
    Say(Edits, Vec<u8>),
    Take {
        node: usize,
        fork: usize,
        /// The cheap layers of the solver have failed on it.
        is_hard: bool,
    },
}

struct Move {
    rank: u32,
    action: Action,
    aim: Option<Goal>,
}

impl Move {
    fn new(rank: Rank, action: Action, aim: Option<Goal>) -> Self {
        Self { rank: rank as u32, action, aim }
    }

    fn later(self, ranks: u32) -> Self {
        Self { rank: self.rank + ranks, ..self }
    }
}

/// Where an input came from.
enum Source<'s> {
    Solver(&'s Asked),
    Word(&'s [u8]),
    Guess,
}

struct Search<'s, 'a> {
    unit: &'s mut Unit<'a>,
    findings: &'s mut Findings<'a>,
    random: &'s mut Random,
    budget: Budget,
    solver: Solver,
    evaluator: Evaluator,
    traces: Vec<Trace>,
    queue: BTreeMap<(u32, u64), Move>,
    inputs_run: FastSet<Edits>,
    inputs_expanded: FastSet<Edits>,
    conditions_tried: FastSet<(u64, ExprId)>,
    faults_padded: FastSet<Goal>,
    failures: FastMap<Attempt, u32>,
    detours: FastMap<(u64, Option<Goal>), u32>,
    /// How often the cheap layers have failed at each address.
    unknowns: FastMap<u64, u32>,
    /// The work of hard queries that found nothing.
    vain_work: u64,
}

pub(crate) fn explore<'a>(unit: &mut Unit<'a>, findings: &mut Findings<'a>, random: &mut Random, mut budget: Budget) {
    // The test itself has been run for real, so what it reaches here is no news.
    let (trace, run) = trace::record(unit, Edits::default(), budget.run_limit);
    budget.calibrate(run.work, unit.work());
    findings.record(&run, None);
    let mut search = Search {
        unit,
        findings,
        random,
        budget,
        solver: Solver::new(),
        evaluator: Evaluator::new(),
        traces: Vec::new(),
        queue: BTreeMap::new(),
        inputs_run: FastSet::from_iter([Edits::default()]),
        inputs_expanded: FastSet::default(),
        conditions_tried: FastSet::default(),
        faults_padded: FastSet::default(),
        failures: FastMap::default(),
        detours: FastMap::default(),
        unknowns: FastMap::default(),
        vain_work: 0,
    };
    search.adopt(trace, &run);
    search.findings.exploration.cut_short |= search.make_moves() || run.ran_out;
}

impl Search<'_, '_> {
    /// Whether any was left unmade.
    fn make_moves(&mut self) -> bool {
        let mut skipped = false;
        while !self.budget.is_spent(self.unit.work()) {
            let Some((_, next)) = self.queue.pop_first() else { return skipped };
            let attempt = self.attempt_of(&next);
            let is_reached = next.aim.is_some_and(|goal| !self.findings.is_sought(goal));
            if is_reached || attempt.is_some_and(|attempt| self.failures.get(&attempt) >= Some(&MAX_FAILURES)) {
                continue;
            }
            let is_late = next.rank >= Rank::Word as u32 && self.budget.is_out_of_patience(self.unit.work());
            if is_late || attempt.is_some_and(|attempt| !self.findings.is_due(attempt)) {
                skipped = true;
                continue;
            }
            self.findings.exploration.resisted.extend(attempt);
            // Each turn of a loop that compares a word is one step nearer.
            let progress = self.make(next).filter(|&progress| progress != Progress::MoreTurns);
            if let Some(attempt) = attempt.filter(|_| progress.is_some()) {
                *self.failures.entry(attempt).or_default() += 1;
            }
        }
        let unmade = self.queue.values().filter(|next| next.rank <= Rank::Sought as u32).filter_map(|next| next.aim);
        let unmade = unmade.filter(|&goal| self.findings.is_sought(goal)).count();
        self.unit.tally.add("explorer: wanted branches left when the budget ended", unmade as u64);
        true
    }

    fn enqueue(&mut self, next: Move) {
        let chance = self.random.bits();
        self.queue.insert((next.rank + (chance % 3) as u32, chance), next);
    }

    fn adopt(&mut self, mut trace: Trace, run: &Run) {
        // What a choice decides is part of the later conditions, so it is no step towards anything else.
        trace.forks.retain(|fork| match fork.goal {
            Some(goal @ Goal::Edge(edge)) if edge.is_choice() => self.findings.is_sought(goal),
            _ => true,
        });
        self.traces.push(trace);
        self.plan(self.traces.len() - 1, run);
    }

    fn attempt_of(&self, next: &Move) -> Option<Attempt> {
        let is_direct = match next.action {
            Action::Take { node, fork, .. } => self.traces[node].forks[fork].goal == next.aim,
            // It goes on with an attempt that has been made.
            Action::Expand(_) => return None,
            Action::Run(_) | Action::Say(..) => false,
        };
        next.aim.map(|goal| Attempt { goal, is_direct })
    }

    /// `None` if nothing new was run.
    fn make(&mut self, Move { action, aim, .. }: Move) -> Option<Progress> {
        match action {
            Action::Expand(edits) => {
                self.expand(edits);
                None
            }
            Action::Run(edits) => self.try_input(edits, aim, Source::Guess, None),
            Action::Say(edits, word) => self.try_input(edits, aim, Source::Word(&word), None),
            Action::Take { node, fork, is_hard } => self.take(node, fork, is_hard, aim),
        }
    }

    fn expand(&mut self, edits: Edits) {
        if !self.inputs_expanded.insert(edits.clone()) {
            return;
        }
        let (trace, run) = trace::record(self.unit, edits, self.budget.run_limit);
        if let Progress::Goal(goal) = self.findings.record(&run, None) {
            self.found(&trace.edits, &run, goal, Finder::Guess);
        }
        self.adopt(trace, &run);
    }

    fn found(&mut self, edits: &Edits, run: &Run, goal: Goal, finder: Finder) {
        self.findings.add_candidate(self.unit, edits, run, goal, finder);
        self.budget.note_find(self.unit.work());
    }

    /// Runs an input, and keeps it if it makes progress. `None` if it was run before. It parts from its parent's run after
    /// `fork_work`, if that is known.
    fn try_input(
        &mut self,
        edits: Edits,
        aim: Option<Goal>,
        source: Source,
        fork_work: Option<u64>,
    ) -> Option<Progress> {
        if !self.inputs_run.insert(edits.clone()) {
            return None;
        }
        let mode = match (aim, fork_work) {
            (Some(Goal::Fault { kind: FaultKind::Bounds, .. }), _) => Mode::Provoking,
            (Some(Goal::Edge(_)), Some(work)) => Mode::Glancing(work + WORK_PAST_A_FORK),
            _ => Mode::Checking,
        };
        let run = self.unit.run(&edits, mode, self.budget.run_limit, &mut |_, _| {});
        let progress = self.findings.record(&run, aim);
        if let Progress::Goal(goal) = progress {
            let finder = match source {
                Source::Solver(asked) => {
                    self.write_out(asked);
                    Finder::Query(asked.index as u32)
                }
                Source::Word(word) => Finder::Query(self.word_query(goal, word) as u32),
                Source::Guess => Finder::Guess,
            };
            self.found(&edits, &run, goal, finder);
        }
        let aim = aim.filter(|&goal| matches!(goal, Goal::Edge(_)) && self.findings.is_sought(goal));
        let next = match (progress, aim) {
            // It has a variable of its own, which the text before it lacked.
            (Progress::None, _) if matches!(source, Source::Word(PLAIN_NUMBER)) => Some((Rank::Leading, aim)),
            (Progress::None, _) => None,
            _ if !self.findings.may_go_on(&run) => None,
            (Progress::Goal(_), _) => Some((Rank::Deeper, None)),
            (_, Some(_)) => Some((Rank::Word, aim)),
            (Progress::OtherEdge, None) => Some((Rank::Detour, None)),
            (_, None) => Some((Rank::Guess, None)),
        };
        if let Some((rank, aim)) = next {
            self.enqueue(Move::new(rank, Action::Expand(edits), aim));
        }
        Some(progress)
    }
}
