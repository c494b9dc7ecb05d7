//! Runs the function along the path that the model takes, and stops wherever another input could do something else.

mod access;
mod call;
mod code;
mod heap;
mod library;
mod loops;
mod solve;

use std::sync::atomic::{AtomicU64, Ordering};

use spandrel_context::{Context, FaultKind, Tally};
use spandrel_emulator::summaries::{Effect, Precision, Summaries};
use spandrel_emulator::{Machine, Snapshot, Stop, Watch};
use spandrel_expr::{ExprId, Model, Op, VarId};
use spandrel_image::Image;
use spandrel_solver::Solver;

use super::{Placement, Plan};
use crate::FastMap;
use code::Frame;
use heap::Heap;
use library::Routine;
use loops::{Loops, Turns};

/// The work between two looks at the depth of calls.
const SLICE: u64 = 100_000;
/// What a stop costs, in instructions.
const STOP_WORK: u64 = 20;
const MAX_CALL_DEPTH: i32 = 10_000;
/// A path that only repeats earlier decisions this often is checked for going round a cycle of pointers.
const REPEATS_ON_CYCLE: u32 = 1000;
/// How far above the stack pointer the call that left the user's code is looked for.
const CALLER_SEARCH_BYTES: u64 = 64 << 10;
/// The first variable stands for what a skipped output function returned. The inputs follow it.
const PRINTED: VarId = VarId(0);

pub(super) enum Event {
    /// Each value of this expression leads another way. Choose a model, and `commit`.
    Choice(ExprId),
    /// The path goes on only where `safe` holds. Choose a model in which it does, and `commit`.
    Hazard {
        safe: ExprId,
        crash: Crash,
    },
    End(End),
}

#[derive(Clone, Copy)]
pub(super) struct Crash {
    pub(super) kind: FaultKind,
    pub(super) offset: u32,
}

pub(super) enum End {
    Returned,
    Exited(u8),
    Crashed(Crash),
    /// It was not followed to its end.
    Open(String),
    /// The same, because it may never end.
    Exhausted(String),
}

/// A handler of a stop is run again from its start after each event that it raises.
type Handled<T = ()> = Result<T, Event>;

fn open<T>(reason: String) -> Handled<T> {
    Err(Event::End(End::Open(reason)))
}

#[derive(Clone, Copy)]
enum Hook {
    Stub(usize),
    Undefined(usize),
    OutOfBounds,
    Library(Routine),
    /// The entry of the function with this frame.
    Frame(usize),
}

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
    heap: Heap,
    turns: Turns,
    /// A precondition or an oracle is running.
    judging: bool,
}

pub(super) struct Checkpoint {
    snapshot: Snapshot,
    state: State,
}

/// What was spent and given up.
#[derive(Default)]
pub(super) struct Account {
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
    pub(super) account: Account,
    image: &'a Image,
    pulse: &'a AtomicU64,
    solver: Solver,
    summaries: Summaries,
    hooks: FastMap<u64, Hook>,
    frames: Vec<Frame>,
    loops: Loops,
    /// One for each slot of the plan.
    inputs: Vec<ExprId>,
    /// Each call on this path: the stub, and the first of its variables.
    stub_calls: Vec<(usize, VarId)>,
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
        machine.watch(Watch { trail: true, checks: true, ..Watch::default() });
        machine.trail_computed_jumps();
        let summaries = Summaries::install(&mut machine, Precision::Exact);
        let (frames, loops) = (code::frames(plan, image), Loops::find(plan, image, placement.bias));
        let mut hooks = FastMap::default();
        hooks
            .extend(frames.iter().enumerate().map(|(index, frame)| (placement.bias + frame.entry, Hook::Frame(index))));
        for routine in context.routines.iter().chain(&placement.imports) {
            hooks.extend(Routine::named(&routine.name).map(|known| (routine.address, Hook::Library(known))));
        }
        hooks.extend(placement.undefined.iter().enumerate().map(|(index, it)| (it.address, Hook::Undefined(index))));
        hooks.extend(placement.bounds_handler.map(|address| (address, Hook::OutOfBounds)));
        hooks.extend(placement.stubs.iter().enumerate().map(|(index, &address)| (address, Hook::Stub(index))));
        hooks.keys().copied().chain(loops.addresses()).for_each(|address| machine.hook(address));
        let (account, solver, inputs, stub_calls, positions, state) = Default::default();
        let mut walker = Self {
            plan,
            placement,
            machine,
            account,
            image,
            pulse,
            solver,
            summaries,
            hooks,
            frames,
            loops,
            inputs,
            stub_calls,
            positions,
            state,
        };
        walker.place_inputs();
        walker
    }

    pub(super) fn checkpoint(&mut self) -> Checkpoint {
        Checkpoint { snapshot: self.machine.snapshot(), state: self.state.clone() }
    }

    /// Keeps the expressions that were built since.
    pub(super) fn restore(&mut self, checkpoint: &Checkpoint, model: &Model) {
        self.machine.restore(checkpoint.snapshot);
        self.state.clone_from(&checkpoint.state);
        self.stub_calls.truncate(self.state.stub_calls);
        self.machine.set_model(model);
    }

    pub(super) fn rewind(&mut self, checkpoint: &Checkpoint, model: &Model) {
        self.machine.rewind(checkpoint.snapshot);
        self.state.clone_from(&checkpoint.state);
        self.stub_calls.truncate(self.state.stub_calls);
        self.machine.set_model(model);
    }

    pub(super) fn release(&mut self, checkpoint: Checkpoint) {
        self.machine.release(checkpoint.snapshot);
    }

    pub(super) fn changed_since(&self, checkpoint: &Checkpoint) -> Vec<std::ops::Range<u64>> {
        self.machine.changed_since(checkpoint.snapshot)
    }

    pub(super) fn advance(&mut self) -> Event {
        loop {
            let stop = self.state.pending.take().unwrap_or_else(|| self.run());
            if let Err(event) = self.handle(&stop) {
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

    /// Goes on the way that the model takes at an event's expression.
    pub(super) fn commit(&mut self, expr: ExprId) {
        self.state.repeats = 0;
        if self.state.pending.is_some() {
            let outcome = self.outcome(expr);
            self.machine.assume(outcome);
        }
    }

    pub(super) fn value(&mut self, expr: ExprId) -> u64 {
        self.machine.word(expr).bits
    }

    /// The condition that `expr` is what the model makes it.
    pub(super) fn outcome(&mut self, expr: ExprId) -> ExprId {
        let value = self.value(expr);
        self.equals(expr, value)
    }

    fn equals(&mut self, expr: ExprId, value: u64) -> ExprId {
        let exprs = self.machine.exprs_mut();
        match (exprs.width(expr), value) {
            (1, 1) => expr,
            (1, _) => exprs.not(expr),
            _ => exprs.binary_const(Op::Eq, expr, value.into()),
        }
    }

    fn run(&mut self) -> Stop {
        let before = self.machine.work();
        let stop = self.machine.run(SLICE.min(self.plan.options.max_steps));
        self.state.steps += self.machine.work() - before + STOP_WORK;
        stop
    }

    fn beat(&self) {
        self.pulse.store(self.pulse.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
    }

    fn handle(&mut self, stop: &Stop) -> Handled {
        let end = match *stop {
            Stop::Branch(branch) => return self.hold(branch.condition, branch.taken.into()),
            Stop::Jump { target, to, .. } => return self.hold(target, to),
            Stop::Check(ref check) => return self.check(check),
            Stop::Hook(address) => return self.hooked(address),
            Stop::OutOfBudget => {
                self.beat();
                return Ok(());
            }
            Stop::Returned if self.machine.rip() == call::RETURN_ADDRESS => End::Returned,
            Stop::Returned => {
                return Err(self.crash(FaultKind::Jump, self.machine.trail().last().map_or(0, |turn| turn.at)));
            }
            Stop::Exited { code } => End::Exited(code),
            Stop::Fault { kind, at, address } => return Err(self.fault(kind, at, address)),
            Stop::Unsupported { at, what } => End::Open(format!("{what}{}", self.near(at))),
            Stop::OffRecord { at, number } => {
                End::Open(format!("system call {number} is made{}; --stub the function that makes it", self.near(at)))
            }
        };
        Err(Event::End(end))
    }

    fn hooked(&mut self, address: u64) -> Handled {
        if !self.state.judging && self.loops.pass(address, &self.machine, &mut self.state.turns) {
            let bound = self.plan.options.loop_bound.unwrap_or(0);
            return open(format!("--loop-bound {bound} cut a path{}", self.near(address)));
        }
        match self.hooks.get(&address).copied() {
            Some(Hook::Stub(index)) => return self.answer_stub(index),
            Some(Hook::Undefined(index)) => {
                let (name, place) = (&self.placement.undefined[index].name, self.near(address));
                return open(format!(
                    "the undefined function `{name}` is called{place}; add its file, or --stub {name}"
                ));
            }
            Some(Hook::OutOfBounds) => return Err(self.crash(FaultKind::Bounds, address)),
            Some(Hook::Frame(index)) => self.frames[index].declare(&mut self.machine),
            Some(Hook::Library(routine)) if self.library_call(routine)? => return Ok(()),
            Some(Hook::Library(_)) | None => {}
        }
        match self.summaries.apply(&mut self.machine, address) {
            Effect::RunOn => Ok(()),
            Effect::Fault { kind, at } => Err(self.crash(kind, at)),
            Effect::Exited { code } => Err(Event::End(End::Exited(code))),
        }
    }

    /// Raises a choice unless the path holds `expr` to `value` already.
    fn hold(&mut self, expr: ExprId, value: u64) -> Handled {
        let outcome = self.equals(expr, value);
        if self.is_known(outcome) { Ok(()) } else { Err(Event::Choice(expr)) }
    }

    /// The value of `expr`. Its other values are followed too, each on its own.
    fn settle(&mut self, expr: ExprId) -> Handled<u64> {
        let value = self.value(expr);
        self.hold(expr, value).map(|()| value)
    }

    fn require(&mut self, safe: ExprId, kind: FaultKind) -> Handled {
        if self.is_known(safe) {
            return Ok(());
        }
        let crash = Crash { kind, offset: self.user_offset(self.machine.rip()) };
        Err(Event::Hazard { safe, crash })
    }

    fn is_known(&mut self, condition: ExprId) -> bool {
        let path = self.machine.path();
        for (position, id) in path.iter().enumerate().skip(self.state.indexed) {
            if self.positions.len() <= id.index() {
                self.positions.resize(2 * id.index() + 1, u32::MAX);
            }
            // The first place outlasts every later one.
            if path[..position].get(self.positions[id.index()] as usize) != Some(id) {
                self.positions[id.index()] = position as u32;
            }
        }
        self.state.indexed = path.len();
        let is_listed =
            self.positions.get(condition.index()).is_some_and(|&at| path.get(at as usize) == Some(&condition));
        self.state.repeats += u32::from(is_listed);
        is_listed || self.machine.exprs().as_const(condition) == Some(1)
    }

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

    fn crash(&mut self, kind: FaultKind, at: u64) -> Event {
        Event::End(End::Crashed(Crash { kind, offset: self.user_offset(at) }))
    }

    /// `at`, or the call in the user's code that led there.
    fn user_offset(&mut self, at: u64) -> u32 {
        let Self { machine, placement, image, .. } = self;
        let is_behind_call = |address: &u64| {
            placement.is_described(address.wrapping_sub(1)) && code::follows_call(image, address - placement.bias)
        };
        let bottom = machine.stack_pointer();
        let mut stack =
            (bottom..bottom.saturating_add(CALLER_SEARCH_BYTES)).step_by(8).map_while(|at| machine.read(at, 8).ok());
        let address = match placement.is_described(at) {
            true => Some(at),
            false => stack.by_ref().map(|word| word.bits).find(is_behind_call).map(|address| address - 1),
        };
        address.map_or(self.plan.call.function.start, |address| address - placement.bias) as u32
    }

    /// Words such as " at main.c:12".
    pub(super) fn near(&mut self, at: u64) -> String {
        let offset = self.user_offset(at);
        self.image
            .source_line(offset.into())
            .map_or(String::new(), |place| format!(" at {}:{}", place.file, place.line))
    }
}
