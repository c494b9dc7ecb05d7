//! Runs the function along the path that the model takes, and stops wherever another input could do something else.

mod access;
mod assume;
mod blame;
mod call;
mod code;
mod decide;
mod event;
mod flaws;
mod globals;
mod guesses;
mod heap;
mod hooks;
mod library;
mod loops;
mod name;
mod readable;
mod solve;
mod stubs;

use std::sync::atomic::{AtomicU64, Ordering};

use spandrel_context::{Context, FaultKind, Tally};
use spandrel_emulator::summaries::{Precision, Summaries};
use spandrel_emulator::{Machine, Snapshot, Stop, Watch};
use spandrel_expr::{ExprId, Model, VarId};
use spandrel_image::Image;
use spandrel_solver::Solver;

use super::plan::Slot;
use super::{Outside, Placement, Plan, arena};
use crate::FastMap;
use assume::Assumptions;
use code::Frame;
pub(super) use event::{End, Event};
use event::{Handled, open};
use globals::Globals;
use heap::Heap;
use hooks::Hook;
use loops::{Loops, Turns};
use name::Name;
pub(super) use solve::{BUDGET, MAX_VALUES};

/// The work between two looks at the depth of calls.
const SLICE: u64 = 100_000;
/// What a stop costs, in instructions.
const STOP_WORK: u64 = 20;
const MAX_CALL_DEPTH: i32 = 10_000;
/// A path that only repeats earlier decisions this often is checked for going round a cycle of pointers.
const REPEATS_ON_CYCLE: u32 = 1000;
const KEPT_EXPRESSIONS: usize = 2000;
/// The first variable stands for what a skipped output function returned. The inputs follow it.
const PRINTED: VarId = VarId(0);

/// What a path has done besides that which the machine's snapshots hold.
#[derive(Clone, Default)]
struct State {
    /// The stop that is being handled.
    pending: Option<Stop>,
    steps: u64,
    /// Decisions in a row that followed from earlier ones.
    repeats: u32,
    /// How much of the path is in `positions`.
    indexed: usize,
    stub_calls: usize,
    /// The stub and the address of a volatile write that is not recorded yet.
    announced_write: Option<(usize, u64)>,
    /// The last of the plan's edges that was read and is a NULL.
    cut: Option<usize>,
    heap: Heap,
    turns: Turns,
    name: Name,
    /// The code has seeded `rand` and its kin, which then depend on nothing else.
    is_seeded: bool,
    /// It has given `strtok` a string.
    has_tokens: bool,
    /// A precondition or an oracle is running.
    judging: bool,
}

pub(super) struct Checkpoint {
    snapshot: Snapshot,
    state: State,
    /// How many of each there were.
    variables: usize,
    expressions: usize,
}

/// What was spent and given up.
#[derive(Default)]
pub(super) struct Statistics {
    pub(super) open: Tally,
    pub(super) queries: u64,
    pub(super) hard_queries: Vec<String>,
    /// In the solver's steps.
    pub(super) effort: u64,
}

pub(super) struct Walker<'a> {
    pub(super) plan: &'a Plan,
    pub(super) placement: &'a Placement,
    pub(super) machine: Machine<'a>,
    pub(super) statistics: Statistics,
    /// Where nothing else is needed, a stub or a volatile answers as it did last.
    pub(super) repeats_answers: bool,
    assumptions: Assumptions,
    pub(super) image: &'a Image,
    pulse: &'a AtomicU64,
    solver: Solver,
    summaries: Summaries,
    hooks: FastMap<u64, Hook>,
    frames: Vec<Frame>,
    loops: Loops,
    /// One for each slot of the plan.
    inputs: Vec<ExprId>,
    /// Those on this path.
    stub_calls: Vec<stubs::StubCall>,
    /// The addresses that the last stop was about.
    suspects: Vec<u64>,
    /// What it was about if that is no object, and has only a guessed size.
    doubt: Option<String>,
    /// It was at one of the compiler's checks.
    has_failed_check: bool,
    /// What has ended the path on the way to the last run's stop.
    flaw: Option<End>,
    /// The condition that an input is within its guessed range, for each that has one.
    usual: Vec<(ExprId, &'a Slot)>,
    /// Why the path might go other ways with other guesses, since they were last taken.
    pub(super) edges: Vec<String>,
    /// By expression, where it is in the path, if it still is.
    positions: Vec<u32>,
    state: State,
}

impl<'a> Walker<'a> {
    /// With the inputs in place. `pulse` is advanced for as long as it gets on.
    pub(super) fn new(
        plan: &'a Plan,
        image: &'a Image,
        placement: &'a Placement,
        context: &'a Context,
        pulse: &'a AtomicU64,
    ) -> Self {
        let mut machine = Machine::new(context);
        machine.watch(Watch { jump_log: true, checks: true, ..Watch::default() });
        machine.log_computed_jumps();
        let summaries = Summaries::install(&mut machine, Precision::Exact);
        let (frames, loops) = (code::frames(plan, image), Loops::find(plan, image, placement.bias));
        let hooks = hooks::find(&frames, plan, image, placement, context);
        hooks.keys().copied().chain(loops.addresses()).for_each(|address| machine.hook(address));
        let (statistics, solver, inputs, stub_calls, positions, state) = Default::default();
        let mut walker = Self {
            plan,
            placement,
            machine,
            statistics,
            repeats_answers: false,
            assumptions: Assumptions::new(Globals::find(plan, image, placement, context), &plan.assumptions),
            image,
            pulse,
            solver,
            summaries,
            hooks,
            frames,
            loops,
            inputs,
            stub_calls,
            suspects: Vec::new(),
            doubt: None,
            has_failed_check: false,
            flaw: None,
            usual: Vec::new(),
            edges: Vec::new(),
            positions,
            state,
        };
        walker.place_inputs();
        walker
    }

    pub(super) fn checkpoint(&mut self) -> Checkpoint {
        self.name_path();
        let (variables, expressions) = (self.machine.exprs().var_count(), self.machine.exprs().len());
        Checkpoint { snapshot: self.machine.snapshot(), state: self.state.clone(), variables, expressions }
    }

    /// Keeps the expressions that were built since.
    pub(super) fn restore(&mut self, checkpoint: &Checkpoint, model: &Model) {
        self.machine.restore(checkpoint.snapshot);
        self.resume(checkpoint, model);
    }

    /// Drops the variables that were made since. Other expressions are dropped only when they are many, since the next
    /// path is likely to build them again.
    pub(super) fn rewind(&mut self, checkpoint: &Checkpoint, model: &Model) {
        let exprs = self.machine.exprs();
        if exprs.var_count() == checkpoint.variables && exprs.len() < checkpoint.expressions + KEPT_EXPRESSIONS {
            return self.restore(checkpoint, model);
        }
        self.machine.rewind(checkpoint.snapshot);
        self.resume(checkpoint, model);
    }

    fn resume(&mut self, checkpoint: &Checkpoint, model: &Model) {
        self.state.clone_from(&checkpoint.state);
        self.stub_calls.truncate(self.state.stub_calls);
        self.machine.set_model(model);
    }

    pub(super) fn take_model(&mut self, model: &Model) {
        if model != self.machine.model() {
            self.machine.set_model(model);
        }
    }

    pub(super) fn release(&mut self, checkpoint: Checkpoint) {
        self.machine.release(checkpoint.snapshot);
    }

    /// But for the stack.
    pub(super) fn changed_since(&self, checkpoint: &Checkpoint) -> Vec<std::ops::Range<u64>> {
        self.machine.changed_outside(checkpoint.snapshot, &arena::STACK)
    }

    pub(super) fn advance(&mut self) -> Event {
        // What was read since the last event was read to record a test.
        self.machine.take_reliances();
        let event = self.next_event();
        self.record_write();
        if matches!(event, Event::End(_) | Event::Hazard { .. }) {
            self.assume_of_volatiles();
        }
        event
    }

    fn next_event(&mut self) -> Event {
        loop {
            let stop = self.state.pending.take().unwrap_or_else(|| self.run());
            self.suspects.clear();
            (self.doubt, self.has_failed_check) = (None, false);
            if let Some(end) = self.flaw.take() {
                return Event::End(end);
            }
            let handled = self.handle(&stop);
            if matches!(stop, Stop::Hook(_)) {
                self.assume_of_machine();
            }
            if let Err(event) = handled {
                // The machine itself adds the outcome of a branch or a jump to the path.
                if !matches!(stop, Stop::Branch(_) | Stop::Jump { .. }) {
                    self.state.pending = Some(stop);
                }
                return self.refuse_printed(event);
            }
            if let Some(end) = self.spent_budget() {
                return Event::End(end);
            }
        }
    }

    fn run(&mut self) -> Stop {
        let before = self.machine.work();
        let stop = self.machine.run(SLICE.min(self.plan.options.max_steps));
        self.state.steps += self.machine.work() - before + STOP_WORK;
        self.assume_of_machine();
        stop
    }

    fn beat(&self) {
        self.pulse.store(self.pulse.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
    }

    fn handle(&mut self, stop: &Stop) -> Handled {
        let end = match *stop {
            Stop::Branch(branch) => return self.hold(branch.condition, branch.taken.into()),
            Stop::Jump { target, to, .. } => {
                self.refuse_pointer_in_numbers(target)?;
                return self.hold(target, to);
            }
            Stop::Check(ref check) => return self.check(check),
            Stop::Hook(address) => return self.hooked(address),
            Stop::OutOfBudget => {
                self.beat();
                return Ok(());
            }
            Stop::Returned if self.machine.rip() == call::RETURN_ADDRESS => End::Returned,
            Stop::Returned => {
                return Err(self.crash(FaultKind::Jump, self.machine.jump_log().last().map_or(0, |jump| jump.at)));
            }
            Stop::Exited { .. } => End::Exited,
            Stop::Fault { kind, at, address } => return Err(self.fault(kind, at, address)),
            Stop::Unsupported { at, what } => End::Open(format!("{what}{}", self.near(at))),
            Stop::Syscall { number } => {
                self.before_syscall(number);
                return Ok(());
            }
            Stop::OffRecord { at, number } => End::Open(Outside::Syscall(number).reason(&self.near(at))),
        };
        Err(Event::End(end))
    }

    /// Printing is skipped, so nothing can be decided by its result.
    fn refuse_printed(&mut self, event: Event) -> Event {
        let (Event::Choice(expr) | Event::Hazard { safe: expr, .. }) = event else { return event };
        if self.machine.exprs().var_span(expr).is_none_or(|(first, _)| first != PRINTED) {
            return event;
        }
        let place = self.near(self.machine.rip());
        Event::End(End::Open(format!("the path depends on the length of printed text{place}; --stub what prints it")))
    }

    fn spent_budget(&mut self) -> Option<End> {
        let most = self.plan.options.max_steps;
        if self.state.steps > most {
            return Some(End::Exhausted(format!("a path did not end within the budget of {most} steps (--max-steps)")));
        }
        if self.machine.depth() > MAX_CALL_DEPTH {
            return Some(End::Exhausted(format!(
                "a path did not end within the budget of {MAX_CALL_DEPTH} nested calls"
            )));
        }
        if self.state.repeats < REPEATS_ON_CYCLE {
            return None;
        }
        self.state.repeats = 0;
        let reason = "a path goes round a cycle of input pointers without end; rule such inputs out with --assume";
        self.plan.has_cycle(&self.input(self.machine.model())).then(|| End::Open(reason.into()))
    }
}
