//! Lets a generator edit one view of the input, and takes care of the rest: fields are repaired and layers encoded.

use std::ops::Range;

use spandrel_context::{Assignment, Encoding, Location, Parameter, Part, Piece, Span, Value};
use spandrel_core::anatomy::{Anatomy, Relation, ViewOf};
use spandrel_core::edit::difference;
use spandrel_core::structure::{Folded, Repairs, Unfolded, respelled};
use spandrel_core::system_test::SystemTest;

use super::follow::Followed;
use super::install::Content;
use super::{Edits, MAX_GROWN_BYTES, Mode, Unit};

/// Each run repairs one checksum that only the program can work out.
const MAX_MENDING_RUNS: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct Lens<'a> {
    /// As the program gets it.
    pub(crate) test: &'a SystemTest,
    pub(crate) anatomy: &'a Anatomy,
    pub(crate) unfolded: &'a Unfolded,
    pub(crate) view: usize,
    pub(crate) part: Part,
    /// Where the part's checksums are compared, if one of them follows no known rule.
    pub(crate) unknown_checksums: &'a [u64],
}

struct Repaired {
    /// The view's bytes, and what was repaired in them.
    text: Vec<u8>,
    repairs: Repairs,
    folded: Folded,
}

impl Lens<'_> {
    fn is_layer(&self) -> bool {
        matches!(self.anatomy.views[self.view].content, ViewOf::Layer { .. })
    }
}

impl<'a> Unit<'a> {
    /// From now on, edits are of `seen`: the test with the view in the place of its part.
    pub(crate) fn look_through(&mut self, lens: Option<Lens<'a>>, seen: &'a SystemTest) {
        (self.lens, self.test) = (lens, seen);
        self.machine.skip_checksums(Vec::new());
        for source in &mut self.sources {
            (source.input.bytes, source.was_changed) = (seen.part(source.input.part).unwrap_or_default(), true);
        }
    }

    fn repaired(&mut self, lens: Lens, edits: &Edits, limit: u64) -> Option<Repaired> {
        let mut draft = lens.unfolded.view(lens.view)?.clone();
        for edit in edits.of(lens.part).iter().rev() {
            draft.replace((edit.offset..edit.end()).into(), &edit.bytes, None);
        }
        let mut repairs = draft.repair();
        let text = draft.bytes().to_vec();
        let mut folded = lens.unfolded.fold(lens.view, draft);
        self.own_work += (text.len() + folded.bytes.len()) as u64 / 4;
        for _ in 0..if lens.unknown_checksums.is_empty() { 0 } else { MAX_MENDING_RUNS } {
            let Some(change) = self.mend(lens, edits, &mut folded, limit) else { break };
            repairs.changes.extend((!lens.is_layer()).then_some(change));
        }
        Some(Repaired { text, repairs, folded })
    }

    /// Lets the program work out its checksums, and writes the first that is wrong.
    fn mend(&mut self, lens: Lens, edits: &Edits, folded: &mut Folded, limit: u64) -> Option<(Span, Vec<u8>)> {
        let (dependence, _) = self.follow(edits, (lens.part, &folded.bytes), Followed::Part, Mode::Checking, limit);
        let mut checks = dependence.equalities.into_iter().filter(|check| lens.unknown_checksums.contains(&check.at));
        let wrong = checks.find(|check| {
            folded.checksums.push(check.wanted);
            !check.holds
        })?;
        let place = wrong.number.place;
        let bytes = respelled(&folded.bytes[place.range()], wrong.number.notation, wrong.wanted, true)?;
        folded.bytes.splice(place.range(), bytes.iter().copied());
        Some((place, bytes))
    }

    /// What the program reads as the lens's part. The variables of a layer wait for the program to decode it.
    pub(super) fn delivery(&mut self, edits: &Edits, symbolic: bool, limit: u64) -> Option<Content> {
        let lens = self.lens.filter(|_| self.exact)?;
        let Repaired { text, repairs, folded } = self.repaired(lens, edits, limit)?;
        let mut variables = if symbolic { self.content_for_run(edits, lens.part, true).variables } else { Vec::new() };
        for (place, bytes) in &repairs.changes {
            let Range { start, end } = place.range();
            variables.retain(|(offset, _)| !(start..end).contains(offset));
            let later = variables.iter_mut().filter(|(offset, _)| *offset >= end);
            later.for_each(|(offset, _)| *offset = *offset - (end - start) + bytes.len());
        }
        if symbolic && lens.is_layer() {
            self.machine.seek(&text, std::mem::take(&mut variables));
        }
        self.machine.skip_checksums(folded.checksums);
        Some(Content { part: lens.part, bytes: folded.bytes, variables })
    }

    /// Those that make the real test.
    pub(crate) fn repaired_assignments(&mut self, edits: &Edits, limit: u64) -> Vec<Assignment> {
        let lens = self.lens.filter(|lens| !edits.of(lens.part).is_empty());
        let Some((lens, repaired)) = lens.and_then(|lens| Some((lens, self.repaired(lens, edits, limit)?))) else {
            return self.assignments(edits);
        };
        let mut edits = edits.clone();
        if !lens.is_layer() {
            repaired.repairs.changes.iter().for_each(|(place, bytes)| edits.replace(lens.part, place.range(), bytes));
            return self.assignments(&edits);
        }
        edits.forget(lens.part);
        let (old, new) = difference(lens.test.part(lens.part).unwrap_or_default(), &repaired.folded.bytes);
        let piece = Piece { part: lens.part, offset: old.start as u32, length: old.len() as u32 };
        let parameter = Parameter { location: Location::Input, piece, encoding: Encoding::Bytes };
        let mut assignments = self.assignments(&edits);
        assignments.push(Assignment { parameter, value: Value::Bytes(new.to_vec()) });
        assignments
    }

    /// Where the view's lengths lie after `edits`.
    pub(crate) fn places_of_lengths(&self, edits: &Edits) -> Option<(Part, Vec<Range<usize>>)> {
        let Lens { part, anatomy, view, .. } = self.lens?;
        let lengths = anatomy.views[view].fields.iter().filter(|it| matches!(it.relation, Relation::Length { .. }));
        let places = Vec::from_iter(lengths.map(|field| edits.moved(part, field.place.range())));
        (!places.is_empty()).then_some((part, places))
    }

    /// Where `edits` have changed a length since `before`, the same with what it governs cut or filled to fit.
    pub(crate) fn fitted_to_lengths(&self, before: &Edits, edits: &Edits) -> Option<Edits> {
        let Lens { part, anatomy, view, .. } = self.lens?;
        let (old, new) = (self.content(before, part), self.content(edits, part));
        anatomy.views[view].fields.iter().find_map(|field| {
            let Relation::Length { unit } = field.relation else { return None };
            let read =
                |edits: &Edits, bytes: &[u8]| field.notation.read(bytes.get(edits.moved(part, field.place.range()))?);
            let growth =
                (read(edits, &new)? as i64).checked_sub(read(before, &old)? as i64)?.checked_mul(unit.into())?;
            let range = edits.moved(part, field.range.range());
            let length = range.len().checked_add_signed(growth as isize)?;
            let filler = if field.notation.radix().is_some() { b'1' } else { 1 };
            (growth != 0 && length <= range.len().max(MAX_GROWN_BYTES) && range.end <= new.len()).then(|| {
                let kept = range.start + length.min(range.len());
                edits.with(part, kept..range.end, &vec![filler; length.saturating_sub(range.len())])
            })
        })
    }
}
