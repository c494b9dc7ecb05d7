//! The depth-first search below one prefix.
//!
//! A task runs its model through its prefix without asking the solver. From there it solves for the other outcomes of
//! each decision, and comes back to them through snapshots. When it has done its share, those that are left become
//! tasks, and so does the rest of a path that is slow to solve. What it finds depends on the task alone, and so not on
//! the number of workers.

use std::sync::atomic::AtomicU64;

use spandrel_context::{Content, Context, Edge, PathEnding, PathTest, Tally, Task};
use spandrel_core::partition::Key;
use spandrel_expr::{ExprId, Model};
use spandrel_image::Image;

use super::record::{self, Recorder, WITHIN_PAGE};
use super::walk::{Checkpoint, Crash, End, Event, Walker};
use super::{Assumption, Placement, Plan, PlanError, judge};

/// Larger tasks would cost less for each path, but load the workers less evenly.
const PATHS_PER_TASK: u32 = 16;
/// The same for paths that are slow to solve or to run.
const EFFORT_PER_TASK: u64 = 5_000_000;
/// A loop without end may ask ever harder questions and never fork. So past this many conditions, a path has only this
/// many of the solver's steps.
const LONG_PATH: usize = 1000;
const MAX_EFFORT: u64 = 300_000_000;
/// The real CPU's branches are compared for all tests of the first task, and for one in this many of the others.
const SAMPLE_PERIOD: u64 = 4096;

#[derive(Default)]
pub struct Found {
    pub tests: Vec<PathTest>,
    /// Indices of tests, each with the branches that the real CPU must take.
    pub samples: Vec<(usize, Vec<Edge>)>,
    pub spawned: Vec<Task>,
    pub open: Tally,
    /// Those that this searcher has not reported before.
    pub assumed: Vec<Assumption>,
    pub exhausted: u32,
    /// One of the spawned tasks goes on with a path that this one began.
    pub has_paused_path: bool,
    pub queries: u64,
    pub hard_queries: Vec<String>,
}

/// How far along its path a walk is. The fields are those of a `Task`.
#[derive(Clone, Copy)]
struct Progress {
    key: Key,
    depth: u32,
    forks: u32,
    route: u32,
    effort: u64,
}

/// A decision with outcomes that are still to be followed.
struct Fork {
    checkpoint: Checkpoint,
    expr: ExprId,
    others: smallvec::SmallVec<[(Progress, Model); 1]>,
}

pub struct Searcher<'a> {
    walker: Walker<'a>,
    recorder: Recorder,
    /// The first instruction of the function.
    start: Checkpoint,
    first_model: Model,
    /// How many the ranges and the precondition have made.
    first_conditions: usize,
    /// What the precondition left open.
    first_open: Tally,
    forks: Vec<Fork>,
    progress: Progress,
    found: Found,
    is_first_task: bool,
}

impl<'a> Searcher<'a> {
    /// `context` is the program at `main`. `pulse` is advanced for as long as the search gets on.
    pub fn new(
        plan: &'a Plan,
        image: &'a Image,
        placement: &'a Placement,
        context: &'a Context,
        pulse: &'a AtomicU64,
    ) -> Result<Self, PlanError> {
        let mut walker = Walker::new(plan, image, placement, context, pulse);
        let recorder = Recorder::new(&mut walker);
        walker.watch_for_assumptions();
        let refused = plan.assume.as_ref().filter(|call| !judge::assume(&mut walker, call));
        let first_open = take_open(&mut walker);
        if let Some(call) = refused {
            let cause = first_open.iter().next().map(|(reason, _)| reason.to_owned());
            return Err(PlanError::Unsatisfiable { name: call.function.name.clone(), cause });
        }
        walker.statistics = Default::default();
        walker.begin_call(&plan.call, false);
        Ok(Self {
            start: walker.checkpoint(),
            first_model: walker.machine.model().clone(),
            first_conditions: walker.machine.path().len(),
            walker,
            recorder,
            first_open,
            forks: Vec::new(),
            progress: Progress::of(&Task::default()),
            found: Found::default(),
            is_first_task: false,
        })
    }

    /// What the watched globals hold before any call.
    pub fn baseline(&self) -> &[Content] {
        &self.recorder.baseline
    }

    pub fn search(&mut self, task: &Task) -> Found {
        (self.progress, self.is_first_task) = (Progress::of(task), task.depth == 0);
        if self.is_first_task {
            self.walker.rewind(&self.start, &self.first_model);
            self.walker.statistics.open.merge(&self.first_open);
        } else {
            self.walker.rewind(&self.start, &task.model.clone().into());
        }
        if self.retrace(task) {
            self.search_subtree();
        } else {
            self.walker.statistics.open.add("a prefix could not be followed again, which is Spandrel's fault", 1);
        }
        let open = take_open(&mut self.walker);
        let statistics = std::mem::take(&mut self.walker.statistics);
        Found {
            open,
            assumed: self.walker.take_assumptions(),
            queries: statistics.queries,
            hard_queries: statistics.hard_queries,
            ..std::mem::take(&mut self.found)
        }
    }

    /// Whether the model comes by the same decisions as when the task was made.
    fn retrace(&mut self, task: &Task) -> bool {
        let (mut depth, mut route) = (0, 0);
        while depth < task.depth {
            match self.walker.advance() {
                Event::Choice(expr) => {
                    (depth, route) = (depth + 1, self.next_route(route));
                    self.walker.commit(expr);
                }
                Event::Hazard { safe, .. } if self.walker.value(safe) == 1 => self.walker.commit(safe),
                Event::Hazard { .. } | Event::End(_) => return false,
            }
        }
        // The parent has counted these.
        self.walker.machine.take_tally();
        route == task.route
    }

    fn next_route(&self, route: u32) -> u32 {
        (route.rotate_left(5) ^ (self.walker.machine.rip() & WITHIN_PAGE) as u32).wrapping_mul(0x9e37_79b1)
    }

    fn search_subtree(&mut self) {
        let work = self.walker.machine.work();
        for _ in 1..PATHS_PER_TASK {
            self.follow_path();
            if self.walker.statistics.effort + self.walker.machine.work() - work > EFFORT_PER_TASK || !self.backtrack()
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
        self.walker.rewind(&fork.checkpoint, &model);
        self.walker.commit(fork.expr);
        self.progress = progress;
        if fork.others.is_empty() {
            self.walker.release(fork.checkpoint)
        } else {
            self.forks.push(fork)
        }
        true
    }

    fn spawn_the_rest(&mut self) {
        let others = self.forks.drain(..).flat_map(|fork| fork.others);
        self.found.spawned.extend(others.map(|(progress, model)| progress.task(&model)));
    }

    /// Leaves what follows the decision just made to another task. Else a path without end would hold back every test
    /// and prefix that was found along it.
    fn pause_path(&mut self) {
        let rest = Progress { key: self.progress.key.then(self.progress.depth.into()), ..self.progress };
        self.found.spawned.push(rest.task(self.walker.machine.model()));
        self.found.has_paused_path = true;
    }

    fn follow_path(&mut self) {
        let end = loop {
            let (effort, depth) = (self.walker.statistics.effort, self.progress.depth);
            let ended = match self.walker.advance() {
                Event::Choice(expr) => self.decide(expr),
                Event::Hazard { safe, crash } if self.pass(safe, crash) => None,
                Event::Hazard { .. } => return,
                Event::End(end) => Some(end),
            };
            if self.walker.machine.path().len() > self.first_conditions + LONG_PATH {
                self.progress.effort += self.walker.statistics.effort - effort;
            }
            match ended {
                Some(end) => break end,
                None if self.progress.effort > MAX_EFFORT => {
                    break End::Exhausted(format!("a path did not end within the budget of {MAX_EFFORT} solver steps"));
                }
                None if self.progress.depth > depth && self.walker.statistics.effort > EFFORT_PER_TASK => {
                    return self.pause_path();
                }
                None => {}
            }
        };
        let anything = self.walker.machine.exprs_mut().boolean(true);
        let model = self.walker.with_named_values(anything, self.walker.machine.model().clone());
        self.take_model(&model);
        let ending = match end {
            End::Returned => {
                self.walker.store_result();
                let is_rejected =
                    self.walker.plan.oracle.as_ref().is_some_and(|call| judge::rejects(&mut self.walker, call));
                if is_rejected { PathEnding::Rejected } else { PathEnding::Returned }
            }
            End::Exited => PathEnding::Exited { code: self.walker.exit_code() },
            End::Crashed(Crash { kind, offset }) => PathEnding::Crashed { kind, offset },
            End::Open(reason) => return self.walker.statistics.open.add(&reason, 1),
            End::Exhausted(reason) => {
                self.found.exhausted += 1;
                return self.walker.statistics.open.add(&reason, 1);
            }
        };
        self.add_test(&self.walker.machine.model().clone(), ending);
    }

    fn decide(&mut self, expr: ExprId) -> Option<End> {
        self.progress.depth += 1;
        self.progress.route = self.next_route(self.progress.route);
        let others = self.walker.alternatives(expr);
        if !others.is_empty() {
            self.progress.forks += 1;
            let most = self.walker.plan.options.max_forks;
            if self.progress.forks > most {
                let advice = "(--max-forks); a --range or a --loop-bound would end its loop";
                return Some(End::Exhausted(format!("a path did not end within the budget of {most} forks {advice}")));
            }
            let (before, placement) = (self.progress, self.walker.placement);
            let after = |value: u64| Progress { key: before.key.then(value), ..before };
            // Only the place among the others tells apart two pointers that lead elsewhere.
            let other = |(number, (value, model))| (after(placement.portable(value) ^ number << 48), model);
            let others = (1u64..).zip(others).map(other).collect();
            self.progress = after(placement.portable(self.walker.value(expr)));
            self.forks.push(Fork { checkpoint: self.walker.checkpoint(), expr, others });
        }
        self.walker.commit(expr);
        None
    }

    /// Makes a test of the crash if it can happen, and says whether the path can go on without it.
    fn pass(&mut self, safe: ExprId, Crash { kind, offset }: Crash) -> bool {
        let opposite = self.walker.machine.exprs_mut().not(safe);
        if let Some(model) = self.walker.satisfy(opposite) {
            let model = self.walker.with_named_values(opposite, model);
            self.add_test(&model, PathEnding::Crashed { kind, offset });
        }
        let Some(model) = self.walker.satisfy(safe) else { return false };
        self.take_model(&model);
        self.walker.commit(safe);
        true
    }

    fn take_model(&mut self, model: &Model) {
        if model != self.walker.machine.model() {
            self.walker.machine.set_model(model);
        }
    }

    fn add_test(&mut self, model: &Model, ending: PathEnding) {
        let way = self.progress.key.then(self.found.tests.len() as u64);
        if ending.has_result() && (self.is_first_task || way.0.is_multiple_of(SAMPLE_PERIOD)) {
            self.found.samples.push((self.found.tests.len(), record::branches(&self.walker)));
        }
        self.found.tests.push(self.recorder.test(&mut self.walker, &self.start, model, ending, way));
    }
}

impl Progress {
    fn of(task: &Task) -> Self {
        Self { key: Key(task.id), depth: task.depth, forks: task.forks, route: task.route, effort: task.effort }
    }

    fn task(self, model: &Model) -> Task {
        let Self { key, depth, forks, route, effort } = self;
        Task { id: key.0, depth, forks, route, effort, model: model.values().into() }
    }
}

fn take_open(walker: &mut Walker) -> Tally {
    let mut open = std::mem::take(&mut walker.statistics.open);
    for (reason, count) in walker.machine.take_tally().iter() {
        // The machine also counts each instruction that ended a path.
        if !open.iter().any(|(known, _)| known.contains(reason)) {
            open.add(&format!("a value was concretised: {reason}"), count);
        }
    }
    open
}
