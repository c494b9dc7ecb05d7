//! A carved call that can be run again and again on edited inputs. Both unit generators work through it.

mod assign;
mod edits;
mod install;
mod layout;
mod variables;

use std::ops::Range;

use spandrel_context::{Context, Edge, FaultKind, Goal, Part, Tally};
use spandrel_core::random::Random;
use spandrel_emulator::summaries::{Effect, Note, Precision, Summaries};
use spandrel_emulator::{Comparison, Machine, Snapshot, Stop, Watch};

use crate::{Input, Mapping, Request};
pub(crate) use edits::Edits;
use layout::{Followers, Place, Vector};
pub(crate) use variables::{Number, Variables};

/// How far a match-mapped unit runs on into its callers.
const RUN_ON_WORK: u64 = 20_000;
/// The work of going back to the start and collecting the edges.
const RESET_WORK: u64 = 150;
/// A part is never grown past this, unless it was longer to begin with.
pub(crate) const MAX_GROWN_BYTES: usize = 16 << 10;
const MAX_ADDED_ARGUMENTS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Edges only: the fastest.
    Concrete,
    /// Comparisons too.
    Comparing,
    /// The input is variables, and the run stops wherever they decide something.
    Symbolic,
}

pub(crate) enum Event<'e> {
    Stop(&'e Stop),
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
    pub(crate) work: u64,
}

pub(crate) struct Unit<'a> {
    pub(crate) machine: Machine<'a>,
    pub(crate) variables: Variables,
    pub(crate) tally: Tally,
    pub(crate) runs: u64,
    context: &'a Context,
    inputs: &'a [Input<'a>],
    exact: bool,
    summaries: Summaries,
    start: Snapshot,
    places: Vec<Place>,
    /// Found when a length first changes.
    followers: Option<Vec<Followers>>,
    vector: Option<Vector>,
    /// For each input, where its second stretch of variables starts.
    focus: Vec<usize>,
    /// For each input, whether the last run had it other than it is.
    changed: Vec<bool>,
    scratch: u64,
    own_work: u64,
}

impl<'a> Unit<'a> {
    pub(crate) fn new(context: &'a Context, request: &Request<'a>, random: &mut Random) -> Self {
        let mut machine = Machine::new(context);
        let summaries = Summaries::install(&mut machine, Precision::Guided);
        machine.map(install::SCRATCH);
        machine.begin_unit();
        let places = layout::places(context, request);
        let focus = |input| layout::focus(context, &places, input).unwrap_or_else(|| random.below(input.bytes.len()));
        Self {
            focus: request.inputs.iter().map(focus).collect(),
            start: machine.snapshot(),
            machine,
            variables: Variables::default(),
            tally: Tally::default(),
            runs: 0,
            context,
            inputs: request.inputs,
            exact: matches!(request.mapping, Mapping::Exact),
            summaries,
            places,
            followers: None,
            vector: layout::argument_vector(context, request.mapping).filter(|_| request.may_add_arguments),
            changed: vec![true; request.inputs.len()],
            scratch: 0,
            own_work: 0,
        }
    }

    pub(crate) fn work(&self) -> u64 {
        self.machine.work() + self.own_work
    }

    pub(crate) fn charge(&mut self, work: u64) {
        self.own_work += work;
    }

    fn original(&self, part: Part) -> &'a [u8] {
        self.inputs.iter().find(|input| input.part == part).map_or(&[], |input| input.bytes)
    }

    pub(crate) fn content(&self, edits: &Edits, part: Part) -> Vec<u8> {
        edits.apply(part, self.original(part))
    }

    pub(crate) fn length(&self, edits: &Edits, part: Part) -> usize {
        edits.moved(part, 0..self.original(part).len()).end
    }

    /// The inputs, and then the arguments that `edits` add.
    fn parts(&self, edits: &Edits) -> Vec<Part> {
        let added = self.vector.into_iter().flat_map(|vector| (vector.count as u32 - 1..).map(Part::Arg));
        let added = added.take_while(|&part| !edits.of(part).is_empty());
        self.inputs.iter().map(|input| input.part).chain(added).collect()
    }

    /// The argument that could be added next.
    pub(crate) fn next_argument(&self, edits: &Edits) -> Option<Part> {
        let added = self.parts(edits).len() - self.inputs.len();
        self.vector
            .filter(|_| added < MAX_ADDED_ARGUMENTS)
            .map(|vector| Part::Arg(vector.count as u32 - 1 + added as u32))
    }

    /// The stretches of the edited input that the unit can see, those nearest to its arguments first.
    pub(crate) fn visible(&self, edits: &Edits) -> Vec<(Part, Range<usize>)> {
        let pieces = self.places.iter().map(|place| place.parameter.piece);
        let mut visible: Vec<_> =
            pieces.map(|piece| (piece.part, edits.moved(piece.part, layout::range_of(piece)))).collect();
        for (position, part) in self.parts(edits).into_iter().enumerate() {
            if position >= self.inputs.len() || layout::is_read_later(self.context, part) {
                visible.push((part, edits.moved(part, 0..self.original(part).len())));
            }
        }
        visible
    }

    /// The kernel would pass an argument only up to its first NUL.
    pub(crate) fn cut_at_nul(&self, edits: &mut Edits) {
        let has_nul = edits.all().iter().filter(|edit| edit.bytes.contains(&0)).map(|edit| edit.part);
        for part in has_nul.filter(|part| matches!(part, Part::Arg(_) | Part::Env(_))).collect::<Vec<_>>() {
            let content = self.content(edits, part);
            if let Some(end) = memchr::memchr(0, &content) {
                edits.replace(part, end..content.len(), &[]);
            }
        }
    }

    pub(crate) fn fault(&self, kind: FaultKind, at: u64) -> Option<Goal> {
        let site = self.context.site(at).or_else(|| self.context.site(self.context.registers.rip))?;
        Some(Goal::Fault { kind, site })
    }

    /// Runs the unit for at most `limit` work. Of what happens after it has returned, `observe` is shown only what its
    /// callers do themselves: the functions that they call next are units of their own.
    pub(crate) fn run(
        &mut self,
        edits: &Edits,
        mode: Mode,
        limit: u64,
        observe: &mut dyn FnMut(&mut Machine, Event),
    ) -> Run {
        let (before, symbolic) = (self.work(), mode == Mode::Symbolic);
        self.machine.restore(self.start);
        self.machine.watch(Watch {
            edges: true,
            comparisons: mode != Mode::Concrete,
            trail: symbolic,
            checks: symbolic,
        });
        let mut run = Run::default();
        match self.install(edits, symbolic) {
            Ok(numbers) => {
                run.numbers = numbers;
                run.fault = self.execute(limit, observe).and_then(|(kind, at)| self.fault(kind, at));
            }
            Err(_) => self.tally.add("explorer: a changed value does not fit in the context", 1),
        }
        self.machine.take_edges(|edge, count| run.edges.push((edge, count)));
        run.comparisons = self.machine.take_comparisons();
        self.runs += 1;
        self.own_work += RESET_WORK + 3 * run.edges.len() as u64;
        run.work = self.work() - before;
        run
    }

    fn execute(&mut self, limit: u64, observe: &mut dyn FnMut(&mut Machine, Event)) -> Option<(FaultKind, u64)> {
        let machine = &mut self.machine;
        let mut end = machine.work() + limit;
        let mut deepest_shown = i32::MAX;
        while machine.work() < end {
            match machine.run(end - machine.work()) {
                stop @ (Stop::Branch(_) | Stop::Jump { .. } | Stop::Check(_)) => {
                    if machine.depth() <= deepest_shown {
                        observe(machine, Event::Stop(&stop));
                    }
                }
                Stop::Hook(address) => {
                    let (path, shown) = (machine.path().len(), machine.depth() - 1 <= deepest_shown);
                    let at = machine.read(machine.stack_pointer(), 8).map_or(0, |word| word.bits);
                    match self.summaries.apply(machine, address) {
                        Effect::RunOn => {}
                        Effect::Fault { kind, at } => return Some((kind, at)),
                        Effect::Exited { .. } => return None,
                    }
                    for note in self.summaries.notes().filter(|_| shown) {
                        observe(machine, Event::Note { note, path, at });
                    }
                }
                Stop::Returned if self.exact => {}
                Stop::Returned => (end, deepest_shown) = (end.min(machine.work() + RUN_ON_WORK), machine.depth()),
                Stop::Fault { kind, at, .. } => return Some((kind, at)),
                Stop::OffRecord { number, .. } => {
                    self.tally.add(&format!("explorer: a unit run ended at system call {number}"), 1);
                    return None;
                }
                Stop::Exited { .. } | Stop::Unsupported { .. } => return None,
                Stop::OutOfBudget => break,
            }
        }
        if deepest_shown == i32::MAX {
            self.tally.add("explorer: a unit run spent its budget", 1);
        }
        None
    }
}
