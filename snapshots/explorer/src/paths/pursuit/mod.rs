//! The search for goals. A path is walked without the solver, and each decision on it becomes a lead, which is solved
//! only when its turn comes. A goal that no open lead and no abandoned path can come to is infeasible.
//!
//! The search is one sequence of rounds that depends on the build alone. A worker that joins late repeats the earlier
//! ones.

mod agenda;
mod boundaries;

use std::rc::Rc;

use spandrel_context::{PathEnding, PathTest, Task};
use spandrel_core::partition::Key;
use spandrel_expr::{ExprId, Model};
use spandrel_solver::{Answer, Budget};

use super::Goals;
use super::record;
use super::session::{Found, Session};
use super::walk::{BUDGET, End, Event, MAX_VALUES, Walker};
use crate::{FastMap, FastSet};
use agenda::{Agenda, Lead, Turn};
use boundaries::{Boundaries, Detour};

/// In instructions and solver steps.
const WORK_PER_ROUND: u64 = 3_000_000;
/// When no goal is left, so many more leads are followed for the faults on their paths, or as many as this work allows.
const LAST_LEADS: u64 = 2000;
const LAST_WORK: u64 = 30_000_000;
/// A query that fails is asked again later, with the next of these.
const BUDGETS: [Budget; 3] = [Budget::QUICK, Budget { steps: 20_000_000, z3: 4_000_000 }, BUDGET];
/// Not every decision can go two ways, but only the solver could tell.
const DECISIONS_PER_FORK: u32 = 8;
/// More turns of a loop than this are nothing new.
const COUNTED_TURNS: u32 = 24;
/// On one of so many tries of a turn, stubs and volatiles keep their last answers, so that a wait runs out.
const TRIES_PER_WAIT: u64 = 16;

/// By a decision's address and its callers.
type Repeats = FastMap<(u64, u64), u32>;

/// How often the decision that is about to be made was made before. The C library's loops have no goals.
fn count_repeat(repeats: &mut Repeats, walker: &mut Walker) -> u32 {
    let at = walker.machine.rip();
    let count = repeats.entry((at, walker.callers())).or_default();
    let most = if walker.placement.is_described(at) { COUNTED_TURNS } else { 0 };
    std::mem::replace(count, most.min(*count + 1))
}

pub(super) struct Pursuit<'a> {
    goals: &'a Goals,
    agenda: Agenda,
    boundaries: Boundaries,
    /// How many rounds are done.
    rounds: u32,
    /// By mark: whether a test has it, and whether one that passes does.
    marks: Vec<[bool; 2]>,
    /// By mark, whether a path that gave no test has it.
    feasible: Vec<bool>,
    failures: Vec<PathEnding>,
    /// Each jump that a path has made, with how often.
    seen: FastSet<(u64, u64, u32)>,
    /// How often the path in hand has made each decision.
    repeats: Repeats,
    /// The nodes at which paths were given up.
    abandoned: FastSet<usize>,
    /// By goal, the nodes of the leads on paths that have passed it and given no test.
    behind: Vec<FastSet<usize>>,
    settled: Vec<bool>,
    /// By node, whether an open goal can follow it. `None` if none can follow any lead.
    useful: Option<Vec<bool>>,
    /// The leads and the work since then.
    last: (u64, u64),
    tests: u32,
}

impl<'a> Pursuit<'a> {
    pub(super) fn new(goals: &'a Goals) -> Self {
        let (failures, seen, repeats, abandoned, last) = Default::default();
        let (marks, settled) = (vec![[false; 2]; goals.mark_count()], vec![false; goals.list().len()]);
        let agenda = Agenda::new();
        let (feasible, behind) = (vec![false; marks.len()], vec![FastSet::default(); settled.len()]);
        Self {
            goals,
            agenda,
            boundaries: Boundaries::default(),
            rounds: 0,
            marks,
            feasible,
            behind,
            failures,
            seen,
            repeats,
            abandoned,
            settled,
            useful: None,
            last,
            tests: 0,
        }
    }

    pub(super) fn search(&mut self, session: &mut Session, task: &Task) -> Found {
        loop {
            let goes_on = self.round(session);
            self.rounds += 1;
            let mut found = session.take_found();
            if self.rounds > task.depth || !goes_on {
                let next = Task { id: Key::EMPTY.then(self.rounds.into()).0, depth: self.rounds, ..Task::default() };
                found.spawned.extend(goes_on.then_some(next));
                found.is_urgent = true;
                return found;
            }
        }
    }

    /// It ends with its first test, so that a stop loses none. False if it is the last.
    fn round(&mut self, session: &mut Session) -> bool {
        let mut goes_on = true;
        if self.rounds == 0 {
            session.begin_first_path();
            self.walk(session, 0, self.entry(session));
        }
        let began = session.work();
        while self.rounds > 0 && session.found.tests.is_empty() && session.work() - began < WORK_PER_ROUND {
            if let Some(detour) = self.boundaries.next_detour(|mark| !self.marks[mark as usize][1]) {
                self.take_detour(session, &detour);
                continue;
            }
            let Some(lead) = self.next_lead(session) else {
                goes_on = false;
                break;
            };
            let (before, is_hard) = (session.work(), lead.failures > 0);
            self.follow(session, &lead);
            self.agenda.charge(&lead, session.work() - before);
            if self.useful.is_none() {
                self.last = (self.last.0 + 1, self.last.1 + session.work() - before);
            }
            if is_hard {
                break;
            }
        }
        self.settle(session);
        goes_on
    }

    fn next_lead(&mut self, session: &mut Session) -> Option<Lead> {
        if let Some(lead) = self.useful.as_ref().and_then(|useful| self.agenda.next(|node| useful[node], true)) {
            return Some(lead);
        }
        if self.useful.is_some() {
            self.settle(session);
        }
        (self.last.0 < LAST_LEADS && self.last.1 < LAST_WORK).then(|| self.agenda.next(|_| true, false)).flatten()
    }

    fn settle(&mut self, session: &mut Session) {
        let met = self.goals.met(|mark| self.marks[mark as usize][0]);
        let ahead = |nodes: &FastSet<usize>| {
            let after = self.goals.after(nodes.iter().copied()).into_iter().zip(&self.behind);
            after.map(|(is_after, behind)| is_after || !behind.is_disjoint(nodes)).collect::<Vec<bool>>()
        };
        let (sought, hidden) = (ahead(&self.agenda.nodes().collect()), ahead(&self.abandoned));
        let is_feasible = self.goals.met(|mark| self.marks[mark as usize][0] || self.feasible[mark as usize]);
        let progress = &mut session.found.progress;
        for (goal, is_settled) in self.settled.iter_mut().enumerate().filter(|(_, is_settled)| !**is_settled) {
            *is_settled = met[goal] || !(sought[goal] || hidden[goal] || is_feasible[goal]);
            let list = if met[goal] { &mut progress.met } else { &mut progress.infeasible };
            list.extend(is_settled.then_some(goal as u32));
        }
        let open: Vec<usize> = (0..met.len()).filter(|&goal| sought[goal] && !met[goal]).collect();
        let mut useful = self.goals.before(open.iter().copied());
        open.iter().flat_map(|&goal| &self.behind[goal]).for_each(|&node| useful[node] = true);
        self.useful = (!open.is_empty()).then_some(useful);
    }

    fn entry(&self, session: &Session) -> usize {
        self.goals.node_at(session.walker.plan.call.function.start).expect("the function reaches itself")
    }

    fn abandon(&mut self, session: &mut Session, node: usize, reason: &str) {
        self.abandoned.insert(node);
        session.found.progress.obstacles.add(reason, 1);
    }

    /// The turn that the model takes at a decision, and a node that all which may follow can follow.
    fn turn(&self, session: &mut Session, expr: ExprId, node: &mut usize) -> Turn {
        let walker = &mut session.walker;
        let (at, placement) = (walker.machine.rip(), walker.placement);
        let last = walker.machine.jump_log().iter().rfind(|jump| placement.is_described(jump.at));
        let after = last.map_or(0, |jump| jump.to);
        let node_at = |address: u64| self.goals.node_at(address.wrapping_sub(placement.bias));
        *node = node_at(at).or_else(|| node_at(last?.at)).unwrap_or(*node);
        Turn {
            at,
            after,
            callers: walker.callers(),
            outcome: (walker.machine.exprs().width(expr) == 1).then(|| walker.value(expr) == 1),
        }
    }

    /// Goes the model's way through this many decisions, and gives the next.
    fn retrace(&mut self, session: &mut Session, model: &Model, decisions: u32) -> Option<Event> {
        self.boundaries.begin_path();
        self.repeats.clear();
        let passed = |walker: &mut Walker, expr| {
            self.boundaries.pass(self.goals, walker, expr);
            count_repeat(&mut self.repeats, walker);
        };
        session.retrace(model, decisions, passed)
    }

    /// Makes the decision that `retrace` has come to as the model now does, and walks on.
    fn walk_from(&mut self, session: &mut Session, expr: ExprId, index: u32, node: usize) {
        self.boundaries.pass(self.goals, &mut session.walker, expr);
        count_repeat(&mut self.repeats, &mut session.walker);
        session.walker.commit(expr);
        self.walk(session, index + 1, node);
    }

    fn take_detour(&mut self, session: &mut Session, detour: &Detour) {
        let Some(Event::Choice(expr)) = self.retrace(session, &detour.model, detour.index) else { return };
        if Boundaries::approach(&mut session.walker, expr) {
            let mut node = self.entry(session);
            self.turn(session, expr, &mut node);
            self.walk_from(session, expr, detour.index, node);
        }
    }

    /// Comes to a lead's decision again, and goes on from there with another outcome.
    fn follow(&mut self, session: &mut Session, lead: &Lead) {
        let node = self.agenda.node(lead.group);
        let Some(event) = self.retrace(session, &lead.model, lead.index) else {
            return self.abandon(session, node, "a path could not be followed again, which is Spandrel's fault");
        };
        let walker = &mut session.walker;
        let (expr, crash) = match event {
            Event::Choice(expr) => (expr, None),
            Event::Hazard { safe, crash } => (safe, Some(crash).filter(|_| walker.value(safe) == 1)),
            Event::End(_) => unreachable!("`retrace` stops at a decision"),
        };
        if crash.is_some_and(|crash| self.failures.contains(&crash)) {
            return;
        }
        let (own, mut goal) = (walker.value(expr), walker.machine.exprs_mut().boolean(true));
        for &value in lead.tried.iter().chain([&own]) {
            let same = walker.equals(expr, value);
            let differs = walker.machine.exprs_mut().not(same);
            goal = walker.machine.exprs_mut().and(goal, differs);
        }
        let budget = BUDGETS[usize::from(lead.failures)];
        let beyond = lead.is_unusual.then(|| walker.ask_beyond_guesses(goal, budget)).flatten();
        let solution = beyond.unwrap_or_else(|| walker.ask(goal, budget));
        match solution.answer {
            Answer::Infeasible if lead.is_unusual => return,
            Answer::Infeasible => return self.look_beyond(session, lead, goal, crash.is_none()),
            Answer::Unknown if usize::from(lead.failures) + 1 == BUDGETS.len() => {
                let reason = session.walker.unknown();
                return self.abandon(session, node, &reason);
            }
            Answer::Unknown => {
                return self.postpone(session, Lead { failures: lead.failures + 1, ..lead.clone() }, false);
            }
            Answer::Satisfiable => walker.machine.set_model(&solution.model),
        }
        self.agenda.note_taken(lead.group);
        if let Some(crash) = crash {
            self.conclude(session, End::Crashed(crash), goal, node, &[]);
            return;
        }
        if walker.machine.exprs().width(expr) > 1 {
            let tried = [&lead.tried[..], &[walker.value(expr)]].concat();
            if tried.len() < MAX_VALUES {
                self.postpone(session, Lead { tried, ..lead.clone() }, false);
            } else {
                let reason = walker.too_many_values();
                self.abandon(session, node, &reason);
            }
        }
        session.walker.repeats_answers = self.agenda.tries(lead.group) % TRIES_PER_WAIT == TRIES_PER_WAIT - 1;
        self.walk_from(session, expr, lead.index, node);
    }

    /// For a lead that no input within the guessed ranges takes. One beyond them is tried last, and only for a turn
    /// that nothing else has taken.
    fn look_beyond(&mut self, session: &mut Session, lead: &Lead, goal: ExprId, goes_on: bool) {
        let (node, is_wanted) = (self.agenda.node(lead.group), goes_on && !self.agenda.is_taken(lead.group));
        if !is_wanted && self.abandoned.contains(&node) {
            return;
        }
        let beyond = session.walker.ask_beyond_guesses(goal, Budget::QUICK);
        match beyond.filter(|solution| solution.answer != Answer::Infeasible) {
            None => {}
            Some(_) if is_wanted => {
                self.postpone(session, Lead { is_unusual: true, failures: 1, ..lead.clone() }, false)
            }
            Some(solution) => {
                let name =
                    session.walker.unusual(&solution.model).map_or("an input".into(), |name| format!("`{name}`"));
                self.abandon(
                    session,
                    node,
                    &format!("{name} was not followed far beyond its guessed range; give a --range"),
                );
            }
        }
    }

    /// What a guess has kept the path from since `node` may be feasible.
    fn abandon_edges(&mut self, session: &mut Session, node: usize) {
        for reason in std::mem::take(&mut session.walker.edges) {
            self.abandon(session, node, &reason);
        }
    }

    fn postpone(&mut self, session: &mut Session, lead: Lead, is_promising: bool) {
        let node = self.agenda.node(lead.group);
        if !self.agenda.add(lead, is_promising) {
            self.abandon(session, node, "the search has no room for more decisions to come back to");
        }
    }

    /// Goes the model's way to the end. `first` decisions have been made, the last of them at `node`.
    fn walk(&mut self, session: &mut Session, first: u32, mut node: usize) {
        let (mut groups, mut repeats, start) = (Vec::new(), Vec::new(), node);
        let most = session.walker.plan.options.max_forks.saturating_mul(DECISIONS_PER_FORK);
        let mut condition = session.walker.machine.exprs_mut().boolean(true);
        let end = loop {
            let event = session.walker.advance();
            self.abandon_edges(session, node);
            let (expr, crash) = match event {
                Event::End(end) => break end,
                _ if first + groups.len() as u32 >= most => {
                    break End::Exhausted(format!("a path did not end within {most} decisions (--max-forks)"));
                }
                Event::Choice(expr) => (expr, None),
                Event::Hazard { safe, crash } => (safe, Some(crash)),
            };
            let turn = self.turn(session, expr, &mut node);
            let taken = self.agenda.group(turn, node);
            self.agenda.note_taken(taken);
            repeats.push(count_repeat(&mut self.repeats, &mut session.walker));
            self.agenda.note_way(taken, repeats[groups.len()], first + groups.len() as u32);
            groups.push(self.agenda.group(Turn { outcome: turn.outcome.map(|outcome| !outcome), ..turn }, node));
            if let Some(crash) = crash.filter(|_| turn.outcome == Some(false)) {
                condition = session.walker.machine.exprs_mut().not(expr);
                break End::Crashed(crash);
            }
            self.boundaries.pass(self.goals, &mut session.walker, expr);
            session.walker.commit(expr);
        };
        let model: Rc<Model> = Rc::new(session.walker.machine.model().clone());
        // Values that the machine has pinned may have had other outcomes.
        for (reason, _) in session.take_pins().iter() {
            self.abandon(session, start, reason);
        }
        self.turn(session, condition, &mut node);
        let is_new = self.conclude(session, end, condition, node, &groups);
        for ((index, group), repeat) in (first..).zip(groups).zip(repeats) {
            self.postpone(
                session,
                Lead { model: model.clone(), index, tried: Vec::new(), failures: 0, is_unusual: false, group, repeat },
                is_new,
            );
        }
    }

    /// Keeps the path's test if it does something for a goal, and says whether it has done anything new. `groups` are
    /// those of its leads.
    fn conclude(&mut self, session: &mut Session, end: End, condition: ExprId, node: usize, groups: &[usize]) -> bool {
        let (placement, mut counts) = (session.walker.placement, FastMap::default());
        let jumps = || session.walker.machine.jump_log().iter().filter(|jump| placement.is_described(jump.at));
        jumps().for_each(|jump| *counts.entry((jump.at, jump.to)).or_insert(0) += 1);
        let known = self.seen.len();
        self.seen.extend(counts.into_iter().map(|((at, to), count)| (at, to, COUNTED_TURNS.min(count))));
        let offset = |address: u64| address.wrapping_sub(placement.bias);
        let mut marks = self.goals.marks(jumps().map(|jump| (offset(jump.at), offset(jump.to), jump.taken)));
        let is_new = self.seen.len() > known;
        let is_unmet = marks.iter().any(|&mark| !self.marks[mark as usize][0]);
        if let Some(is_zero) = matches!(end, End::Returned).then(|| session.walker.returns_zero()).flatten() {
            marks.extend(self.goals.status_marks(&marks, is_zero));
        }
        let is_wanted = marks.iter().any(|&mark| !self.marks[mark as usize][1]);
        let concluded = session.conclude(end, condition, is_wanted);
        self.abandon_edges(session, node);
        let ending = match concluded {
            Ok(Some(ending)) => ending,
            untested => {
                if is_unmet {
                    let nodes: FastSet<usize> = groups.iter().map(|&group| self.agenda.node(group)).collect();
                    self.goals.touched_by(&marks).for_each(|goal| self.behind[goal].extend(&nodes));
                    marks.iter().for_each(|&mark| self.feasible[mark as usize] = true);
                }
                untested.err().into_iter().for_each(|reason| self.abandon(session, node, &reason));
                return is_new;
            }
        };
        marks.extend(self.goals.mark_of_ending(ending, session.walker.image));
        let is_kept = self.keep(session, ending, marks.clone());
        let is_unmarked = |mark: u32| !self.marks[mark as usize][1];
        if ending == PathEnding::Returned
            && let Some(held) = self.boundaries.seek(&mut session.walker, is_unmarked)
        {
            let model = session.walker.readable(held, session.walker.machine.model().clone());
            let model = session.walker.distinct(held, model);
            session.walker.take_model(&model);
            self.keep(session, ending, marks);
        }
        is_new || is_kept
    }

    /// Makes a test of the model if that has a new mark or a new fault, and says whether it has.
    fn keep(&mut self, session: &mut Session, ending: PathEnding, mut marks: Vec<u32>) -> bool {
        let (fails, is_normal) = (ending.is_failure(), ending.is_normal());
        if ending == PathEnding::Returned {
            marks.extend(self.boundaries.marks(&mut session.walker));
        }
        let is_known = marks.iter().all(|&mark| self.marks[mark as usize][usize::from(is_normal)]);
        if is_known && (!fails || self.failures.contains(&ending)) {
            return false;
        }
        self.failures.extend(fails.then_some(ending));
        marks.iter().for_each(|&mark| self.marks[mark as usize] = [true, self.marks[mark as usize][1] || is_normal]);
        marks.sort_unstable();
        marks.dedup();
        if ending.has_result() {
            session.found.samples.push((session.found.tests.len(), record::branches(&session.walker)));
        }
        let order = self.tests.to_be_bytes().to_vec();
        let test = session.test(&session.walker.machine.model().clone(), ending, Key::EMPTY);
        session.found.tests.push(PathTest { path_length: order.len() as u32, order, marks, ..test });
        self.tests += 1;
        true
    }
}
