//! The depth-first search below one prefix.
//!
//! A task runs its model through its prefix without asking the solver. From there it solves for the other outcomes of
//! each decision, and comes back to them through snapshots. When it has done its share, those that are left become
//! tasks, and so does the rest of a path that is slow to solve. What it finds depends on the task alone, and so not on
//! the number of workers.

use spandrel_context::{PathEnding, Task};
use spandrel_core::partition::Key;
use spandrel_expr::{ExprId, Model};
use spandrel_solver::{Answer, Budget};

use super::record::{self, WITHIN_PAGE};
use super::session::{Found, Session};
use super::walk::{Checkpoint, End, Event};

/// Larger tasks would cost less for each path, but load the workers less evenly.
const PATHS_PER_TASK: u32 = 16;
/// It doubles after so many forks, up to three times. A long prefix costs more to retrace, and has many like it.
const FORKS_PER_DOUBLING: u32 = 6;
/// The same for paths that are slow to solve or to run.
const EFFORT_PER_TASK: u64 = 5_000_000;
/// A loop without end may ask ever harder questions and never fork. So past this many conditions, a path has only this
/// many of the solver's steps.
const LONG_PATH: usize = 1000;
const MAX_EFFORT: u64 = 300_000_000;
/// The real CPU's branches are compared for all tests of the first task, and for one in this many of the others.
const SAMPLE_PERIOD: u64 = 4096;

/// How far along its path a walk is. The fields are those of a `Task`.
#[derive(Clone, Copy)]
struct Progress {
    key: Key,
    depth: u32,
    forks: u32,
    route: u32,
    effort: u64,
    edge: u32,
}

/// A decision with outcomes that are still to be followed.
struct Fork {
    checkpoint: Checkpoint,
    expr: ExprId,
    others: smallvec::SmallVec<[(Progress, Model); 1]>,
}

struct Descent<'s, 'a> {
    session: &'s mut Session<'a>,
    forks: Vec<Fork>,
    progress: Progress,
    is_first_task: bool,
}

pub(super) fn search(session: &mut Session, task: &Task) -> Found {
    let is_first_task = task.id == Key::EMPTY.0;
    if is_first_task {
        session.begin_first_path();
    } else {
        session.begin_path(&task.model.clone().into());
    }
    let mut descent = Descent { session, forks: Vec::new(), progress: Progress::of(task), is_first_task };
    if descent.retrace(task) {
        descent.search_subtree();
    } else {
        session.walker.statistics.open.add("a prefix could not be followed again, which is Spandrel's fault", 1);
    }
    Found { is_urgent: is_first_task, ..session.take_found() }
}

impl Descent<'_, '_> {
    /// Whether the model comes by the same decisions as when the task was made.
    fn retrace(&mut self, task: &Task) -> bool {
        let (mut depth, mut route) = (0, 0);
        while depth < task.depth {
            match self.session.walker.advance() {
                Event::Choice(expr) => {
                    (depth, route) = (depth + 1, self.next_route(route));
                    self.session.walker.commit(expr);
                }
                Event::Hazard { safe, .. } if self.session.walker.value(safe) == 1 => self.session.walker.commit(safe),
                Event::Hazard { .. } | Event::End(_) => return false,
            }
        }
        // The parent has counted these.
        self.session.walker.machine.take_tally();
        route == task.route
    }

    fn next_route(&self, route: u32) -> u32 {
        (route.rotate_left(5) ^ (self.session.walker.machine.rip() & WITHIN_PAGE) as u32).wrapping_mul(0x9e37_79b1)
    }

    fn search_subtree(&mut self) {
        let work = self.session.walker.machine.work();
        for _ in 1..PATHS_PER_TASK << (self.progress.forks / FORKS_PER_DOUBLING).min(3) {
            self.follow_path();
            if self.session.walker.statistics.effort + self.session.walker.machine.work() - work > EFFORT_PER_TASK
                || !self.backtrack()
            {
                return self.spawn_the_rest();
            }
        }
        self.follow_path();
        self.spawn_the_rest();
    }

    fn backtrack(&mut self) -> bool {
        let Some(mut fork) = self.forks.pop() else { return false };
        let (progress, model) = fork.others.pop().expect("a fork is kept only while it has an outcome left");
        self.session.walker.rewind(&fork.checkpoint, &model);
        self.session.walker.commit(fork.expr);
        self.progress = progress;
        if fork.others.is_empty() {
            self.session.walker.release(fork.checkpoint)
        } else {
            self.forks.push(fork)
        }
        true
    }

    fn spawn_the_rest(&mut self) {
        let others = self.forks.drain(..).flat_map(|fork| fork.others);
        self.session.found.spawned.extend(others.map(|(progress, model)| progress.task(&model)));
    }

    /// Leaves what follows the decision just made to another task. Else a path without end would hold back every test
    /// and prefix that was found along it.
    fn pause_path(&mut self) {
        let rest = Progress { key: self.progress.key.then(self.progress.depth.into()), ..self.progress };
        self.session.found.spawned.push(rest.task(self.session.walker.machine.model()));
        self.session.found.has_paused_path = true;
    }

    /// A search that is stopped must have a test, so the first task asks nothing hard. It leaves that to another, and
    /// says whether it has.
    fn puts_off(&mut self, expr: ExprId) -> bool {
        if !self.is_first_task {
            return false;
        }
        let walker = &mut self.session.walker;
        let outcome = walker.outcome(expr);
        let other = walker.machine.exprs_mut().not(outcome);
        let is_hard = walker.ask(other, Budget::QUICK).answer == Answer::Unknown;
        if is_hard {
            self.pause_path();
        }
        is_hard
    }

    /// Goes on to a test without the solver, unless the first task has one. The path is found again later.
    fn run_on(&mut self, mut event: Event) {
        if !self.is_first_task || !self.session.found.tests.is_empty() {
            return;
        }
        for _ in 0..self.session.walker.plan.options.max_forks {
            match event {
                Event::Choice(expr) => self.session.walker.commit(expr),
                Event::Hazard { safe, .. } if self.session.walker.value(safe) == 1 => self.session.walker.commit(safe),
                Event::Hazard { .. } | Event::End(End::Open(_) | End::Exhausted(_)) => return,
                Event::End(end) => return self.end_path(end),
            }
            event = self.session.walker.advance();
        }
    }

    fn follow_path(&mut self) {
        let end = loop {
            let (effort, depth) = (self.session.walker.statistics.effort, self.progress.depth);
            let ended = match self.session.walker.advance() {
                event @ (Event::Choice(expr) | Event::Hazard { safe: expr, .. }) if self.puts_off(expr) => {
                    return self.run_on(event);
                }
                Event::Choice(expr) => self.decide(expr),
                Event::Hazard { safe, crash } if self.pass(safe, crash) => None,
                Event::Hazard { .. } => return,
                Event::End(end) => Some(end),
            };
            if self.session.walker.machine.path().len() > self.session.first_conditions + LONG_PATH {
                self.progress.effort += self.session.walker.statistics.effort - effort;
            }
            match ended {
                Some(end) => break end,
                None if self.progress.effort > MAX_EFFORT => {
                    break End::Exhausted(format!("a path did not end within the budget of {MAX_EFFORT} solver steps"));
                }
                None if self.progress.depth > depth && self.session.walker.statistics.effort > EFFORT_PER_TASK => {
                    self.pause_path();
                    if self.is_first_task {
                        let event = self.session.walker.advance();
                        self.run_on(event);
                    }
                    return;
                }
                None => {}
            }
        };
        self.end_path(end);
    }

    fn end_path(&mut self, end: End) {
        let anything = self.session.walker.machine.exprs_mut().boolean(true);
        match self.session.conclude(end, anything, true) {
            Ok(Some(ending)) => self.add_test(&self.session.walker.machine.model().clone(), ending),
            Ok(None) => {}
            Err(reason) => self.session.walker.statistics.open.add(&reason, 1),
        }
    }

    fn decide(&mut self, expr: ExprId) -> Option<End> {
        self.progress.depth += 1;
        self.progress.route = self.next_route(self.progress.route);
        let others = self.session.walker.alternatives(expr);
        if !others.is_empty() {
            self.progress.forks += 1;
            let most = self.session.walker.plan.options.max_forks;
            if self.progress.forks > most {
                let advice = "(--max-forks); a --range or a --loop-bound would end its loop";
                return Some(End::Exhausted(format!("a path did not end within the budget of {most} forks {advice}")));
            }
            let (before, placement) = (self.progress, self.session.walker.placement);
            let place = Key::EMPTY.then(self.session.walker.machine.rip() & WITHIN_PAGE);
            let after =
                |value: u64| Progress { key: before.key.then(value), edge: place.then(value).0 as u32, ..before };
            // Only the place among the others tells apart two pointers that lead elsewhere.
            let other = |(number, (value, model))| (after(placement.portable(value) ^ number << 48), model);
            let others = (1u64..).zip(others).map(other).collect();
            self.progress = after(placement.portable(self.session.walker.value(expr)));
            self.forks.push(Fork { checkpoint: self.session.walker.checkpoint(), expr, others });
        }
        self.session.walker.commit(expr);
        None
    }

    /// Makes a test of the crash if it can happen, and says whether the path can go on without it.
    fn pass(&mut self, safe: ExprId, crash: PathEnding) -> bool {
        let opposite = self.session.walker.machine.exprs_mut().not(safe);
        if let Some(model) = self.session.walker.satisfy(opposite) {
            let model = self.session.walker.readable(opposite, model);
            if let Some(crash) = self.session.walker.weigh(crash, opposite, &model) {
                self.add_test(&model, crash);
            }
        }
        let Some(model) = self.session.walker.satisfy(safe) else { return false };
        self.session.walker.take_model(&model);
        self.session.walker.commit(safe);
        true
    }

    fn add_test(&mut self, model: &Model, ending: PathEnding) {
        let way = self.progress.key.then(self.session.found.tests.len() as u64);
        if ending.has_result() && (self.is_first_task || way.0.is_multiple_of(SAMPLE_PERIOD)) {
            self.session.found.samples.push((self.session.found.tests.len(), record::branches(&self.session.walker)));
        }
        let test = self.session.test(model, ending, way);
        self.session.found.tests.push(test);
    }
}

impl Progress {
    fn of(task: &Task) -> Self {
        Self {
            key: Key(task.id),
            depth: task.depth,
            forks: task.forks,
            route: task.route,
            effort: task.effort,
            edge: task.edge,
        }
    }

    fn task(self, model: &Model) -> Task {
        let Self { key, depth, forks, route, effort, edge } = self;
        Task { id: key.0, depth, forks, route, effort, edge, model: model.values().into() }
    }
}
