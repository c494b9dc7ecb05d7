//! One run of a unit.

use spandrel_context::{Edge, FaultKind, Goal, Part};
use spandrel_emulator::summaries::{Effect, Note};
use spandrel_emulator::{Choice, Comparison, Machine, Stop, Watch};
use spandrel_expr::VarId;

use super::install::Content;
use super::scope::Scope;
use super::sequence::Sequence;
use super::{Edits, Number, Unit};

/// How far a carved call runs on into its callers: far for the solver, which can tell whose decisions it meets there.
const SOLVING_RUN_ON: u64 = 5_000;
const FUZZING_RUN_ON: u64 = 60;
/// The work of going back to the start, and of collecting and judging one edge.
const RESET_WORK: u64 = 150;
const EDGE_WORK: u64 = 3;
/// A run on a large input may take longer than a worker may be silent.
const HEARTBEAT_WORK: u64 = 1 << 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// The input is variables, and the run stops wherever they decide something.
    Symbolic,
    /// As `Symbolic`, and checks bounds. Only a symbolic address tells which object a far access was meant for.
    Provoking,
    /// Tries a solution.
    Checking,
    /// The same, for no more than this work.
    Glancing(u64),
    Fuzzing,
    /// As `Fuzzing`, and checks bounds, which is slower.
    Guarding,
    /// As `Guarding`, and records comparisons.
    Comparing,
}

impl Mode {
    fn is_symbolic(self) -> bool {
        matches!(self, Self::Symbolic | Self::Provoking)
    }

    fn watch(self) -> Watch {
        let comparisons = self.is_symbolic() || self == Self::Comparing;
        Watch { edges: true, comparisons, jump_log: comparisons, checks: self.is_symbolic() }
    }
}

pub(crate) enum Event<'e> {
    Stop(&'e Stop),
    Choice(Choice),
    /// A summary's note, the length of the path before it, and where the call was made.
    Note {
        note: Note,
        path: usize,
        at: u64,
    },
}

#[derive(Default)]
pub(crate) struct Run {
    pub(crate) edges: Vec<(Edge, u32)>,
    pub(crate) fault: Option<Goal>,
    pub(crate) comparisons: Vec<Comparison>,
    pub(crate) numbers: Vec<Number>,
    /// For each instruction that used an allocation, the fewest bytes that it left to the end.
    pub(crate) margins: Vec<(u64, u64)>,
    /// The bytes of input that a carved call has used in a symbolic run, sorted.
    pub(crate) used: Vec<(Part, usize)>,
    /// Without translation, which later runs do not repeat.
    pub(crate) work: u64,
    pub(crate) ran_out: bool,
}

enum End {
    Done,
    Fault(FaultKind, u64),
    OutOfWork,
}

impl Unit<'_> {
    /// Runs the unit for at most `limit` work. `observe` is shown the decisions that belong to it.
    pub(crate) fn run(
        &mut self,
        edits: &Edits,
        mode: Mode,
        limit: u64,
        observe: &mut dyn FnMut(&mut Machine, Event),
    ) -> Run {
        let before = self.machine.work() + self.own_work;
        let delivered = self.delivery(edits, mode.is_symbolic(), limit);
        let repairing = self.machine.work() + self.own_work - before;
        let run = self.run_on(edits, delivered, mode, limit, observe);
        if self.machine.take_sightings().contains(&0) {
            self.tally.add("explorer: a layer was not decoded in a unit run", 1);
        }
        Run { work: run.work + repairing, ..run }
    }

    /// `delivered` takes the place of a part that is read.
    pub(super) fn run_on(
        &mut self,
        edits: &Edits,
        delivered: Option<Content>,
        mode: Mode,
        limit: u64,
        observe: &mut dyn FnMut(&mut Machine, Event),
    ) -> Run {
        let (before, symbolic) = (self.machine.work() + self.own_work, mode.is_symbolic());
        self.machine.restore(self.start);
        let is_guarded = self.checks_bounds && matches!(mode, Mode::Provoking | Mode::Guarding | Mode::Comparing);
        self.machine.back_off_in_loops(symbolic);
        self.machine.watch_bounds(is_guarded);
        self.machine.watch(mode.watch());
        let (mut run, mut scope) = (Run::default(), Scope::new(Sequence::of(self.context).filter(|_| !self.exact)));
        match self.install(edits, symbolic, delivered.as_ref()) {
            Ok(numbers) => {
                run.numbers = numbers;
                match self.execute(mode, limit, &mut scope, observe) {
                    End::Done => {}
                    End::Fault(kind, at) => run.fault = self.fault(kind, at),
                    End::OutOfWork => run.ran_out = true,
                }
            }
            Err(_) => self.tally.add("explorer: a changed value does not fit in the context", 1),
        }
        if run.ran_out {
            self.tally.add("explorer: a unit run spent its budget", 1);
        }
        if symbolic && !self.exact {
            scope.close(&mut self.machine);
            run.used = self.origins(&scope.used, &run.numbers);
        }
        self.machine.take_edges(|edge, count| run.edges.push((edge, count)));
        run.comparisons = self.machine.take_comparisons();
        run.margins = self.machine.take_margins();
        self.runs += 1;
        (self.heartbeat)();
        self.own_work += RESET_WORK + EDGE_WORK * (run.edges.len() + run.margins.len()) as u64;
        run.work = self.machine.work() + self.own_work - before;
        // Checking each access takes about as long again.
        self.own_work += if is_guarded { run.work } else { 0 };
        // Either the program reads past ends by design, or the system level will catch it. Nothing must end here.
        let is_astray = matches!(run.fault, Some(Goal::Fault { kind: FaultKind::Bounds, .. }));
        self.checks_bounds &= !(is_astray && *edits == Edits::default());
        run
    }

    pub(crate) fn is_sequence(&self) -> bool {
        !self.exact && Sequence::of(self.context).is_some()
    }

    fn execute(
        &mut self,
        mode: Mode,
        limit: u64,
        scope: &mut Scope,
        observe: &mut dyn FnMut(&mut Machine, Event),
    ) -> End {
        let machine = &mut self.machine;
        let goes_far = matches!(mode, Mode::Symbolic | Mode::Provoking | Mode::Checking | Mode::Glancing(_))
            || scope.sequence.is_some();
        let run_on = if goes_far { SOLVING_RUN_ON } else { FUZZING_RUN_ON };
        let allowed = if let Mode::Glancing(work) = mode { work.min(limit) } else { limit };
        let last = machine.work() + allowed;
        let mut end = last;
        while machine.work() < end {
            let has_returned = scope.has_returned();
            let sequence = scope.sequence.as_mut().filter(|sequence| has_returned && sequence.awaits_call());
            let stop = machine.run(if sequence.is_some() { 1 } else { HEARTBEAT_WORK.min(end - machine.work()) });
            if sequence.is_some_and(|sequence| sequence.follow(machine)) {
                end = if scope.is_in_later_call() { last } else { last.min(machine.work() + run_on) };
            }
            for choice in machine.take_choices().into_iter().filter(|_| !has_returned || scope.is_in_later_call()) {
                observe(machine, Event::Choice(choice));
            }
            match stop {
                stop @ (Stop::Branch(_) | Stop::Jump { .. } | Stop::Check(_)) => {
                    if !scope.holds_stop(machine, &stop) {
                        continue;
                    }
                    let path = machine.path().len();
                    if let Stop::Branch(branch) = stop
                        && let Some(fails) = self.lookups.skip(machine, branch, mode.watch())
                    {
                        observe(machine, Event::Note { note: Note::Choice(fails), path, at: branch.at });
                    } else {
                        observe(machine, Event::Stop(&stop));
                    }
                }
                Stop::Hook(address) => {
                    let (path, depth) = (machine.path().len(), machine.depth() - 1);
                    let at = machine.read(machine.stack_pointer(), 8).map_or(0, |word| word.bits);
                    match self.summaries.apply(machine, address) {
                        Effect::RunOn => {}
                        Effect::Fault { kind, at } => return End::Fault(kind, at),
                        Effect::Exited { .. } => return End::Done,
                    }
                    for note in self.summaries.notes() {
                        if scope.holds_note(machine, &note, depth) {
                            observe(machine, Event::Note { note, path, at });
                        }
                    }
                }
                Stop::Returned if self.exact => {}
                Stop::Returned => {
                    end = end.min(machine.work() + run_on);
                    scope.close(machine);
                }
                Stop::Fault { kind, at, .. } => return End::Fault(kind, at),
                Stop::Syscall { .. } => {}
                Stop::OffRecord { number, .. } => {
                    self.tally.add(&format!("explorer: a unit run ended at system call {number}"), 1);
                    return End::Done;
                }
                Stop::Exited { .. } | Stop::Unsupported { .. } => return End::Done,
                Stop::OutOfBudget => (self.heartbeat)(),
            }
        }
        if scope.has_returned() || allowed < limit { End::Done } else { End::OutOfWork }
    }

    fn fault(&self, kind: FaultKind, at: u64) -> Option<Goal> {
        let site = self.context.site(at).or_else(|| self.context.site(self.context.registers.rip))?;
        Some(Goal::Fault { kind, site })
    }

    fn origins(&self, variables: &[VarId], numbers: &[Number]) -> Vec<(Part, usize)> {
        let spelt = |variable| numbers.iter().find(|number| number.variable == variable);
        let origin = |&variable: &VarId| {
            self.variables.origin(variable).or_else(|| spelt(variable).map(|number| (number.part, number.range.start)))
        };
        let mut origins: Vec<_> = variables.iter().filter_map(origin).collect();
        origins.sort_unstable();
        origins.dedup();
        origins
    }
}
