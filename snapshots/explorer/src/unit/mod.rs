//! A carved call that can be run again and again on edited inputs. Both unit generators work through it.

mod arguments;
mod assign;
mod edits;
mod follow;
mod head_start;
mod install;
mod layout;
mod lens;
mod lookups;
mod run;
mod scope;
mod sequence;
mod stretches;
mod variables;

use std::ops::Range;

use spandrel_context::{Context, Edge, Part, Tally};
use spandrel_core::random::Random;
use spandrel_core::system_test::{FileKind, SystemTest};
use spandrel_emulator::summaries::{Precision, Summaries};
use spandrel_emulator::{Machine, Snapshot};

use crate::{Input, Mapping, Request};
use arguments::Arguments;
pub(crate) use edits::Edits;
pub(crate) use follow::Followed;
pub use layout::is_whole_program;
use layout::{Place, References};
pub(crate) use lens::Lens;
pub(crate) use run::{Event, Mode, Run};
pub(crate) use stretches::SYMBOLIC_BYTES;
pub(crate) use variables::{Number, Variables};

/// A part is never grown past this, unless it was longer to begin with.
pub(crate) const MAX_GROWN_BYTES: usize = 16 << 10;
/// Every worker has a machine, and a loop that touches each row of an image gets through pages faster than budgets see.
const MAX_MEMORY_BYTES: usize = 96 << 20;
/// The work of translating an instruction, which a machine does once.
const TRANSLATION_WORK: u64 = 20;

/// A part that varies, and how it gets into the unit.
struct Source<'a> {
    input: Input<'a>,
    /// The ranges that are variables if it is long, the most wanted first.
    chosen: Vec<Range<usize>>,
    has_places: bool,
    is_read_later: bool,
    /// Whether the last run had it other than it is.
    was_changed: bool,
}

pub(crate) struct Unit<'a> {
    pub(crate) machine: Machine<'a>,
    pub(crate) variables: Variables,
    pub(crate) tally: Tally,
    pub(crate) runs: u64,
    pub(crate) exact: bool,
    /// The edges that every run has taken before it starts, with repeats.
    pub(crate) before_input: Vec<Edge>,
    context: &'a Context,
    test: &'a SystemTest,
    heartbeat: &'a dyn Fn(),
    sources: Vec<Source<'a>>,
    lens: Option<Lens<'a>>,
    summaries: Summaries,
    lookups: lookups::Lookups,
    start: Snapshot,
    places: Vec<Place>,
    /// Found when a length first changes.
    references: Option<Vec<References>>,
    arguments: Arguments,
    checks_bounds: bool,
    scratch: u64,
    own_work: u64,
}

impl<'a> Unit<'a> {
    /// Spends at most about `limit` work on getting to where the input is first used.
    pub(crate) fn new(context: &'a Context, request: &Request<'a>, limit: u64, random: &mut Random) -> Self {
        let (test, exact) = (request.test, matches!(request.mapping, Mapping::Exact));
        let mut machine = Machine::new(context);
        machine.limit_memory(MAX_MEMORY_BYTES);
        let mut summaries = Summaries::install(&mut machine, Precision::Guided);
        machine.map(install::SCRATCH);
        provide_files(&mut machine, test);
        let mut arguments = Arguments::find(&mut machine, request);
        machine.begin_unit();

        let inputs = Input::all_of(test, request.sources.vary);
        let mut places = layout::places(context, &inputs, request.mapping);
        if arguments.are_relocated() {
            places.retain(|place| !matches!(place.parameter.piece.part, Part::Arg(_)));
        }
        places.iter().for_each(|place| install::make_writable(&mut machine, place));
        // Nothing tells when a string that is in memory from the start is first used.
        let limit = if exact && places.is_empty() { limit } else { 0 };
        let entry = machine.snapshot();
        let before_input = head_start::run(&mut machine, &mut summaries, limit);
        arguments.settle(&mut machine, entry);
        let source = |input: Input<'a>| Source {
            input,
            chosen: stretches::around(
                layout::focus(context, &places, &input).unwrap_or_else(|| random.below(input.bytes.len())),
                input.bytes.len(),
            ),
            has_places: places.iter().any(|place| place.parameter.piece.part == input.part),
            is_read_later: layout::is_read_later(context, input.part) || (exact && matches!(input.part, Part::File(_))),
            was_changed: false,
        };
        Self {
            sources: inputs.into_iter().map(source).collect(),
            start: machine.snapshot(),
            machine,
            variables: Variables::default(),
            tally: Tally::default(),
            runs: 0,
            exact,
            before_input,
            context,
            test,
            heartbeat: request.heartbeat,
            lens: None,
            summaries,
            lookups: lookups::Lookups::default(),
            places,
            references: None,
            arguments,
            checks_bounds: !covers_allocator(context),
            scratch: 0,
            own_work: 0,
        }
    }

    pub(crate) fn work(&self) -> u64 {
        self.machine.work() + TRANSLATION_WORK * self.machine.translated() + self.own_work
    }

    pub(crate) fn charge(&mut self, work: u64) {
        self.own_work += work;
    }

    fn source(&self, part: Part) -> Option<&Source<'a>> {
        self.sources.iter().find(|source| source.input.part == part)
    }

    fn original(&self, part: Part) -> &'a [u8] {
        self.test.part(part).unwrap_or_default()
    }

    pub(crate) fn content(&self, edits: &Edits, part: Part) -> Vec<u8> {
        edits.apply(part, self.original(part))
    }

    pub(crate) fn length(&self, edits: &Edits, part: Part) -> usize {
        edits.moved(part, 0..self.original(part).len()).end
    }

    /// The stretches of the edited input that the unit can see, those nearest to its arguments first.
    pub(crate) fn visible(&self, edits: &Edits) -> Vec<(Part, Range<usize>)> {
        let pieces = self.places.iter().map(|place| place.parameter.piece);
        let in_place = pieces.map(|piece| (piece.part, edits.moved(piece.part, layout::range_of(piece))));
        let read = self.sources.iter().filter(|source| source.is_read_later).map(|source| source.input.part);
        let whole = self.written_arguments(edits).map(Part::Arg).chain(read);
        in_place.chain(whole.map(|part| (part, 0..self.length(edits, part)))).collect()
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

    /// `base`, with these ranges of the input that it gives replaced.
    pub(crate) fn with_changes(&self, base: &Edits, mut changes: Vec<(Part, Range<usize>, Vec<u8>)>) -> Edits {
        // From the back, so that offsets stay true. A number wins over its own digits.
        changes.sort_by_key(|(part, range, _)| std::cmp::Reverse((*part, range.end, range.len())));
        let (mut edits, mut done) = (base.clone(), None);
        for (part, range, bytes) in changes {
            let length = self.length(base, part);
            if done.is_none_or(|done| (part, range.end) <= done) && range.start <= length {
                done = Some((part, range.start));
                edits.replace(part, range.start..range.end.min(length), &bytes);
            }
        }
        self.cut_at_nul(&mut edits);
        edits
    }

    pub(crate) fn edited_test(&self, edits: &Edits) -> SystemTest {
        let mut test = self.test.clone();
        test.args.resize(self.argument_count(edits) as usize, Vec::new());
        for edited in edits.all().chunk_by(|left, right| left.part == right.part) {
            if let Some(bytes) = test.part_mut(edited[0].part) {
                *bytes = self.content(edits, edited[0].part);
            }
        }
        test
    }

    /// One edit for each part that differs. The arguments keep their number unless the unit can change it freely.
    pub(crate) fn edits_to(&self, test: &SystemTest) -> Edits {
        let mut edits = Edits::default();
        let mut parts: Vec<Part> = self.sources.iter().map(|source| source.input.part).collect();
        if self.arguments.are_relocated() {
            edits.dropped_arguments = self.test.args.len().saturating_sub(test.args.len()) as u32;
            parts.extend((self.test.args.len()..test.args.len()).map(|index| Part::Arg(index as u32)));
        }
        for part in parts {
            let (old, Some(new)) = (self.original(part), test.part(part)) else { continue };
            if self.test.part(part) != Some(new) {
                let (range, bytes) = spandrel_core::edit::difference(old, new);
                edits.replace(part, range, bytes);
            }
        }
        edits
    }
}

/// As in a static program. An allocator works between the blocks, where other code may not.
fn covers_allocator(context: &Context) -> bool {
    let mut allocators = context.routines.iter().filter(|routine| routine.name == "malloc");
    allocators.any(|routine| context.module_at(routine.address).is_some_and(|module| module.covered))
}

/// So that a changed run can read any of the test's files, whether the recorded run did or not.
fn provide_files(machine: &mut Machine, test: &SystemTest) {
    machine.bind_bytes(Part::Stdin, &test.stdin);
    machine.bind_bytes(Part::Request, &test.request);
    machine.bind_breaks(test.breaks.clone());
    for (index, file) in (0..).zip(&test.files).filter(|(_, file)| file.kind != FileKind::Folder) {
        machine.bind_bytes(Part::File(index), &file.bytes);
        machine.name_input(&file.path, Part::File(index));
    }
}
