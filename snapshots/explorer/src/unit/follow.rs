//! Runs that are made to see what the program does with its input, and not to reach anything.

use spandrel_context::{Part, Span};
use spandrel_emulator::Dependence;

use super::install::Content;
use super::{Edits, Mode, Run, Unit, layout, stretches};

/// Such a run may count for this many times the work of a plain one.
const SLOWDOWN: u64 = 3;

#[derive(Clone, Copy)]
pub(crate) enum Followed<'t> {
    Part,
    /// What the program decodes from it.
    Decoded(&'t [u8]),
}

impl Unit<'_> {
    /// Whether the program reads the part from a file, as the carved run did.
    pub(crate) fn reads(&self, part: Part) -> bool {
        self.source(part).is_some() && layout::is_read_later(self.context, part)
    }

    /// `bytes` take the place of the edited part, if that is one that is read.
    pub(crate) fn follow(
        &mut self,
        edits: &Edits,
        (part, bytes): (Part, &[u8]),
        followed: Followed,
        mode: Mode,
        limit: u64,
    ) -> (Dependence, Run) {
        match followed {
            Followed::Part => self.machine.follow_text(bytes, Some(part)),
            Followed::Decoded(text) => {
                self.machine.follow_text(text, None);
                self.machine.seek(text, Vec::new());
            }
        }
        let content = self.reads(part).then(|| Content { part, bytes: bytes.to_vec(), variables: Vec::new() });
        let run = self.run_on(edits, content, mode, SLOWDOWN * limit, &mut |_, _| {});
        self.machine.take_sightings();
        (self.machine.take_dependence(), run)
    }

    /// For each text, how much of its start the program writes to memory.
    pub(crate) fn sight<'t>(&mut self, edits: &Edits, texts: impl Iterator<Item = &'t [u8]>, limit: u64) -> Vec<usize> {
        texts.for_each(|text| self.machine.seek(text, Vec::new()));
        self.run_on(edits, None, Mode::Checking, SLOWDOWN * limit, &mut |_, _| {});
        self.machine.take_sightings()
    }

    /// If the part is too long to be all variables, these ranges come first.
    pub(crate) fn prefer(&mut self, part: Part, ranges: &[Span]) {
        for source in self.sources.iter_mut().filter(|source| source.input.part == part) {
            source.chosen = stretches::deciding(ranges);
        }
    }
}
