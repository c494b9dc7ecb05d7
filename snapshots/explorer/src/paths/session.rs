//! What both kinds of search need: a call that is about to begin, and a test for the end of each path.

use std::sync::atomic::AtomicU64;

use spandrel_context::{Content, Context, Edge, Flaw, GoalProgress, PathEnding, PathTest, Tally, Task};
use spandrel_core::partition::Key;
use spandrel_expr::{ExprId, Model};
use spandrel_image::Image;

use super::record::Recorder;
use super::walk::{Checkpoint, End, Event, Walker};
use super::{Assumption, Placement, Plan, PlanError, judge};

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
    /// It is to be reported before anything else is begun.
    pub is_urgent: bool,
    pub queries: u64,
    pub hard_queries: Vec<String>,
    pub progress: GoalProgress,
}

pub struct Session<'a> {
    pub(super) walker: Walker<'a>,
    pub(super) found: Found,
    /// How many the ranges and the precondition have made.
    pub(super) first_conditions: usize,
    recorder: Recorder,
    /// The first instruction of the function.
    start: Checkpoint,
    first_model: Model,
    /// What the precondition left open.
    first_open: Tally,
}

impl<'a> Session<'a> {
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
            found: Found::default(),
        })
    }

    /// What the watched globals hold before any call.
    pub fn baseline(&self) -> &[Content] {
        &self.recorder.baseline
    }

    pub(super) fn begin_first_path(&mut self) {
        self.walker.rewind(&self.start, &self.first_model);
        self.walker.statistics.open.merge(&self.first_open);
    }

    pub(super) fn begin_path(&mut self, model: &Model) {
        self.walker.rewind(&self.start, model);
    }

    /// Goes the model's way through this many decisions, shows each to `passed`, and gives the next.
    pub(super) fn retrace(
        &mut self,
        model: &Model,
        decisions: u32,
        mut passed: impl FnMut(&mut Walker, ExprId),
    ) -> Option<Event> {
        self.begin_path(model);
        for _ in 0..decisions {
            let (Event::Choice(expr) | Event::Hazard { safe: expr, .. }) = self.walker.advance() else { return None };
            passed(&mut self.walker, expr);
            self.walker.commit(expr);
        }
        let event = Some(self.walker.advance()).filter(|event| !matches!(event, Event::End(_)));
        // The path has counted its pins before, and other stubs may answer from here on.
        self.walker.machine.take_tally();
        self.walker.edges.clear();
        let known = model.values().len().min(self.walker.machine.exprs().var_count());
        self.walker.machine.set_model(&model.values()[..known].to_vec().into());
        event
    }

    /// In instructions and solver steps. Only differences within one task mean anything.
    pub(super) fn work(&self) -> u64 {
        self.walker.machine.work() + self.walker.statistics.effort
    }

    /// How the path ends, or why it was not followed to its end. `None` if a guess makes it fail.
    /// `condition` holds besides the path. If a test is
    /// wanted or the path fails, the model is made fit to be read.
    pub(super) fn conclude(
        &mut self,
        end: End,
        condition: ExprId,
        is_wanted: bool,
    ) -> Result<Option<PathEnding>, String> {
        let walker = &mut self.walker;
        if is_wanted || matches!(end, End::Crashed(_)) || walker.plan.failing_allocation().is_some() {
            let model = walker.readable(condition, walker.machine.model().clone());
            let model =
                if is_wanted && walker.plan.options.has_goals() { walker.distinct(condition, model) } else { model };
            walker.take_model(&model);
        }
        Ok(Some(match end {
            End::Returned => {
                walker.store_result();
                if let Some(offset) = walker.leak(&self.start) {
                    return Ok(Some(PathEnding::Flawed { flaw: Flaw::Leak, offset }));
                }
                let is_rejected = walker.plan.oracle.as_ref().is_some_and(|call| judge::rejects(walker, call));
                if is_rejected { PathEnding::Rejected } else { PathEnding::Returned }
            }
            End::Exited => PathEnding::Exited { code: walker.exit_code() },
            End::Crashed(crash) => return Ok(walker.weigh(crash, condition, &walker.machine.model().clone())),
            End::Open(reason) => return Err(reason),
            End::Exhausted(reason) => {
                self.found.exhausted += 1;
                return Err(reason);
            }
        }))
    }

    /// `way` tells apart the ways to one path.
    pub(super) fn test(&mut self, model: &Model, ending: PathEnding, way: Key) -> PathTest {
        self.recorder.test(&mut self.walker, &self.start, model, ending, way)
    }

    pub(super) fn take_pins(&mut self) -> Tally {
        take_pins(&mut self.walker)
    }

    pub(super) fn take_found(&mut self) -> Found {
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
}

fn take_pins(walker: &mut Walker) -> Tally {
    let mut pins = Tally::default();
    for (reason, count) in walker.machine.take_tally().iter() {
        // The machine also counts each instruction that ended a path.
        if !walker.statistics.open.iter().any(|(known, _)| known.contains(reason)) {
            pins.add(&format!("a value was concretised: {reason}"), count);
        }
    }
    pins
}

fn take_open(walker: &mut Walker) -> Tally {
    let pins = take_pins(walker);
    let mut open = std::mem::take(&mut walker.statistics.open);
    open.merge(&pins);
    open
}
