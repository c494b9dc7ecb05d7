//! Generational search. One symbolic run gives many forks; each that is tried is checked by a fast concrete run, and
//! only an input that makes progress is run symbolically in its turn.

mod lengths;
mod plan;
mod solve;
mod trace;

use std::collections::BTreeMap;

use spandrel_context::{Answer, FaultKind, Finder, Goal};
use spandrel_core::random::Random;
use spandrel_expr::{Evaluator, ExprId, VarId};
use spandrel_solver::Solver;

use crate::findings::{Findings, Progress};
use crate::unit::{Edits, Mode, Run, Unit};
use crate::{Exploration, FastMap, FastSet};
use solve::Asked;
use trace::{Trace, Way};

/// How often one goal is tried for without progress.
const MAX_FAILURES: u32 = 8;
/// How often one fork with no wanted goal is taken without progress.
const MAX_DETOURS: u32 = 2;

/// How soon a move is made. Chance and loop turns add to it, so neighbouring ranks mix.
#[derive(Clone, Copy)]
enum Rank {
    /// The move leads straight to a wanted goal.
    Wanted = 0,
    /// It decides something that a wanted branch depends on.
    Leading = 2,
    Risk = 3,
    /// It tries a keyword or an option of the program's own.
    Word = 4,
    /// It goes on from an input that made progress.
    Deeper = 5,
    /// It leads to code that the campaign has covered, but this exploration has not.
    Detour = 7,
    Guess = 9,
}

enum Action {
    /// Runs symbolically, and plans from the trace.
    Expand(Edits),
    Run(Edits),
    Take {
        node: usize,
        fork: usize,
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

struct Search<'a> {
    unit: Unit<'a>,
    findings: Findings<'a>,
    random: Random,
    solver: Solver,
    evaluator: Evaluator,
    budget: u64,
    /// The most work of one run that is not symbolic.
    run_limit: u64,
    traces: Vec<Trace>,
    queue: BTreeMap<(u32, u64), Move>,
    inputs_run: FastSet<Edits>,
    conditions_tried: FastSet<(u64, ExprId)>,
    failures: FastMap<Goal, u32>,
    detours: FastMap<(u64, Option<Goal>), u32>,
    options_planned: bool,
}

pub(crate) fn explore<'a>(unit: Unit<'a>, findings: Findings<'a>, random: Random, budget: u64) -> Exploration {
    let mut search = Search {
        unit,
        findings,
        random,
        solver: Solver::new(),
        evaluator: Evaluator::new(),
        budget,
        run_limit: 0,
        traces: Vec::new(),
        queue: BTreeMap::new(),
        inputs_run: FastSet::from_iter([Edits::default()]),
        conditions_tried: FastSet::default(),
        failures: FastMap::default(),
        detours: FastMap::default(),
        options_planned: false,
    };
    // The test itself has been run for real, so what it reaches here is no news.
    let (trace, run) = trace::record(&mut search.unit, Edits::default(), budget / 2);
    search.run_limit = crate::run_limit(run.work, budget);
    search.findings.record(&run, None);
    search.adopt(trace, &run);
    while search.unit.work() < budget
        && let Some((_, next)) = search.queue.pop_first()
    {
        search.make(next);
    }
    let unmade = search.queue.values().filter(|next| next.rank <= Rank::Wanted as u32).filter_map(|next| next.aim);
    let unmade = unmade.filter(|&goal| search.findings.is_open(goal)).count();
    search.unit.tally.add("explorer: wanted branches left when the budget ended", unmade as u64);
    search.findings.finish(search.unit)
}

impl Search<'_> {
    fn enqueue(&mut self, next: Move) {
        let chance = self.random.bits();
        self.queue.insert((next.rank + (chance % 3) as u32, chance), next);
    }

    fn adopt(&mut self, trace: Trace, run: &Run) {
        self.traces.push(trace);
        self.plan(self.traces.len() - 1, run);
    }

    fn make(&mut self, Move { action, aim, .. }: Move) {
        if aim.is_some_and(|goal| !self.findings.is_open(goal) || self.failures.get(&goal) >= Some(&MAX_FAILURES)) {
            return;
        }
        let progress = match action {
            Action::Expand(edits) => return self.expand(edits),
            Action::Run(edits) => self.attempt(edits, aim, Source::Guess),
            Action::Take { node, fork } => self.take(node, fork, aim),
        };
        if let Some(goal) = aim.filter(|_| progress == Some(Progress::None)) {
            *self.failures.entry(goal).or_default() += 1;
        }
    }

    fn expand(&mut self, edits: Edits) {
        let limit = self.run_limit.min(self.budget.saturating_sub(self.unit.work()));
        let (trace, run) = trace::record(&mut self.unit, edits, limit);
        if let Progress::Goal(goal) = self.findings.record(&run, None) {
            self.findings.add_candidate(&self.unit, &trace.edits, goal, Finder::Fuzzer);
        }
        self.adopt(trace, &run);
    }

    /// `None` if there was nothing new to try.
    fn take(&mut self, node: usize, index: usize, aim: Option<Goal>) -> Option<Progress> {
        let trace = &self.traces[node];
        let fork = &trace.forks[index];
        let (at, path, goal) = (fork.at, fork.path, fork.goal);
        let condition = match &fork.way {
            Way::If(condition) | Way::Risk(condition) => *condition,
            Way::Word { first, had, word } => {
                let (part, start) = self.unit.variables.origin(*first)?;
                let content = self.unit.content(&trace.edits, part);
                let length = crate::mapping::common_prefix(content.get(start..)?, had);
                let (mut edits, word) = (trace.edits.with(part, start..start + length, word), word.clone());
                self.unit.cut_at_nul(&mut edits);
                // The other words of a table are no less likely for this one's failure.
                return self.attempt(edits, aim, Source::Word(&word)).filter(|progress| *progress != Progress::None);
            }
        };
        if (aim.is_none() && self.detours.get(&(at, goal)) >= Some(&MAX_DETOURS))
            || !self.conditions_tried.insert((at, condition))
        {
            return None;
        }
        let named = aim.or(goal).or_else(|| self.block_at(at))?;
        let (mut asked, mut edits) = self.solve(node, path, condition, named);
        let answer = self.findings.exploration.queries[asked.index].answer;
        if edits.is_none() && path > 0 && aim.is_some() && aim == goal {
            if answer == Answer::Infeasible && matches!(named, Goal::Edge(_)) {
                self.pad_operands(node, condition, named);
            }
            // What came before may have been an accident of this input, so the run decides.
            if answer == Answer::Infeasible {
                (asked, edits) = self.solve(node, 0, condition, named);
            }
        }
        let progress =
            edits.and_then(|edits| self.attempt(edits, aim, Source::Solver(&asked))).unwrap_or(Progress::None);
        if aim.is_none() && progress < Progress::OtherEdge {
            *self.detours.entry((at, goal)).or_default() += 1;
        }
        Some(progress)
    }

    fn block_at(&self, address: u64) -> Option<Goal> {
        self.unit.machine.context().site(address).map(|site| Goal::Edge(spandrel_context::Edge::block(site)))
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

    fn padded(&self, node: usize, variable: VarId, goal: Goal) -> Vec<Move> {
        let Some((part, offset)) = self.unit.variables.origin(variable) else { return Vec::new() };
        let padded = lengths::padded(&self.unit, &self.traces[node].edits, part, offset);
        (0..)
            .zip(padded)
            .map(|(late, edits)| Move::new(Rank::Deeper, Action::Expand(edits), Some(goal)).later(late))
            .collect()
    }

    /// Runs an input, and keeps it if it makes progress. `None` if it was run before.
    fn attempt(&mut self, edits: Edits, aim: Option<Goal>, source: Source) -> Option<Progress> {
        if !self.inputs_run.insert(edits.clone()) {
            return None;
        }
        // Only an access whose address is symbolic is checked against its object.
        let checks_bounds = matches!(aim, Some(Goal::Fault { kind: FaultKind::Bounds, .. }));
        let mode = if checks_bounds { Mode::Symbolic } else { Mode::Concrete };
        let run = self.unit.run(&edits, mode, self.run_limit, &mut |_, _| {});
        let progress = self.findings.record(&run, aim);
        if let Progress::Goal(goal) = progress {
            let finder = match source {
                Source::Solver(asked) => {
                    self.write_out(asked);
                    Finder::Query(asked.index as u32)
                }
                Source::Word(word) => Finder::Query(self.word_query(goal, word) as u32),
                Source::Guess => Finder::Fuzzer,
            };
            self.findings.add_candidate(&self.unit, &edits, goal, finder);
        }
        let aim = aim.filter(|&goal| matches!(goal, Goal::Edge(_)) && self.findings.is_open(goal));
        let next = match (progress, aim) {
            _ if run.fault.is_some() => None,
            (Progress::None, _) => None,
            (Progress::Goal(_), _) => Some((Rank::Deeper, None)),
            (_, Some(_)) => Some((Rank::Word, aim)),
            (Progress::OtherEdge, None) => Some((Rank::Detour, None)),
            (Progress::MoreTurns, None) => Some((Rank::Guess, None)),
        };
        if let Some((rank, aim)) = next {
            self.enqueue(Move::new(rank, Action::Expand(edits), aim));
        }
        Some(progress)
    }
}
