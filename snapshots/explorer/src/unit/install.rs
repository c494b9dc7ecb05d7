//! Puts an edited input into the machine, as numbers or as variables.

use std::ops::Range;

use spandrel_context::{Encoding, Gpr, Location, PAGE_SIZE, Part};
use spandrel_emulator::summaries::Spelling;
use spandrel_emulator::{AccessError, Machine, Word};

use super::layout::{self, Place, range_of};
use super::{Edits, Number, Unit, stretches};
use crate::mapping::parse_decimal;

/// Strings that have outgrown their place go here, far from where Linux puts anything.
pub(super) const SCRATCH: Range<u64> = 0x2000_0000_0000..0x2000_0100_0000;
/// One part with its edits made.
pub(super) struct Content {
    pub(super) part: Part,
    pub(super) bytes: Vec<u8>,
    /// By offset. An argument has one more, for its NUL. Empty in a concrete run.
    pub(super) variables: Vec<(usize, Word)>,
}

impl Content {
    fn variables_in(&self, range: Range<usize>) -> &[(usize, Word)] {
        let position = |offset| self.variables.partition_point(|(at, _)| *at < offset);
        &self.variables[position(range.start)..position(range.end)]
    }

    fn words(&self, range: Range<usize>) -> Vec<Word> {
        let mut words: Vec<Word> = self.bytes[range.clone()].iter().map(|&byte| u64::from(byte).into()).collect();
        for &(offset, word) in self.variables_in(range.clone()) {
            words[offset - range.start] = word;
        }
        words
    }
}

/// A place in a read-only mapping is changed like any other.
pub(super) fn make_writable(machine: &mut Machine, place: &Place) {
    let Location::Memory(address) = place.parameter.location else { return };
    let Some(region) = machine.region(address).filter(|region| !region.writable) else { return };
    let end = address + u64::from(place.parameter.piece.length) + place.room as u64 + 1;
    let pages = address & !(PAGE_SIZE as u64 - 1)..region.end.min(end.next_multiple_of(PAGE_SIZE as u64));
    let bytes = machine.context().read(pages.start, (pages.end - pages.start) as usize);
    machine.map(pages.clone());
    machine.write_bytes(pages.start, &bytes).ok();
}

impl Unit<'_> {
    /// Gives the numbers that became variables. `delivered` takes the place of a part that is read.
    pub(super) fn install(
        &mut self,
        edits: &Edits,
        symbolic: bool,
        delivered: Option<&Content>,
    ) -> Result<Vec<Number>, AccessError> {
        let mut numbers = Vec::new();
        self.scratch = SCRATCH.start;
        for position in 0..self.sources.len() {
            let source = &mut self.sources[position];
            let (part, is_read) = (source.input.part, source.is_read_later);
            if let Some(content) = delivered.filter(|content| content.part == part) {
                source.was_changed = true;
                self.bind_bytes(part, &content.bytes);
                self.machine.bind_variables(part, content.variables.iter().copied());
                continue;
            }
            let changed = symbolic || !edits.of(part).is_empty();
            // A binding outlives the run, so one that was changed must be put back.
            let is_rebound = is_read && (std::mem::replace(&mut source.was_changed, changed) || changed);
            if !(is_rebound || changed && source.has_places) {
                continue;
            }
            let content = self.content_for_run(edits, part, symbolic);
            if is_rebound {
                self.bind(edits, &content);
            }
            for index in 0..self.places.len() {
                let piece = self.places[index].parameter.piece;
                if piece.part == part && (symbolic || edits.touches(part, range_of(piece))) {
                    self.fill_place(index, edits, &content, symbolic.then_some(&mut numbers))?;
                }
            }
        }
        self.install_arguments(edits, symbolic)?;
        Ok(numbers)
    }

    pub(super) fn content_for_run(&mut self, edits: &Edits, part: Part, symbolic: bool) -> Content {
        let bytes = self.content(edits, part);
        let mut variables = Vec::new();
        if symbolic {
            let length = bytes.len() + usize::from(matches!(part, Part::Arg(_) | Part::Env(_)));
            let chosen = self.source(part).map_or(&[][..], |source| &source.chosen);
            for offset in stretches::offsets(chosen, edits, part, length) {
                let value = bytes.get(offset).copied().unwrap_or(0);
                variables.push((offset, self.variables.byte(&mut self.machine, part, offset, value)));
            }
            self.tally.add("explorer: input bytes left concrete", (length - variables.len()) as u64);
        }
        self.own_work += 20 + bytes.len() as u64 / 16 + 8 * variables.len() as u64;
        Content { part, bytes, variables }
    }

    fn bind_bytes(&mut self, part: Part, bytes: &[u8]) {
        self.machine.bind_bytes(part, bytes);
        if part == Part::Request {
            let test = self.lens.map_or(self.test, |lens| lens.test);
            self.machine.bind_breaks(spandrel_core::dialogue::realigned(&test.request, &test.breaks, bytes));
        }
    }

    /// What the process has read already stays as it was, so that its file position still means the same.
    fn bind(&mut self, edits: &Edits, content: &Content) {
        let original = self.original(content.part);
        let open = self.context.files.iter().find(|file| file.part == content.part);
        let read = open.map_or(0, |file| original.len().min(file.position as usize));
        let next = if read > 0 { edits.moved(content.part, 0..read).end } else { 0 };
        if read == 0 {
            self.bind_bytes(content.part, &content.bytes);
        } else {
            self.bind_bytes(content.part, &[&original[..read], &content.bytes[next..]].concat());
        }
        let unread = content.variables_in(next..content.bytes.len()).iter();
        self.machine.bind_variables(content.part, unread.map(|&(offset, word)| (offset - next + read, word)));
    }

    fn fill_place(
        &mut self,
        index: usize,
        edits: &Edits,
        content: &Content,
        numbers: Option<&mut Vec<Number>>,
    ) -> Result<(), AccessError> {
        let parameter = self.places[index].parameter;
        let (part, old) = (content.part, range_of(parameter.piece));
        let range = edits.moved(part, old.clone());
        match (parameter.location, parameter.encoding) {
            (location, Encoding::Decimal { size }) => {
                let Some(value) = parse_decimal(&content.bytes[range.clone()]) else { return Ok(()) };
                let mut word = Word::concrete(value);
                if let Some(numbers) = numbers {
                    let variable;
                    (variable, word) = self.variables.number(&mut self.machine, part, range.start, value);
                    numbers.push(Number {
                        variable,
                        part,
                        range,
                        spelling: Spelling::Integer { base: 10, signed: true },
                    });
                }
                let narrow = self.machine.expr(word, 8 * size);
                let word = self.machine.word(narrow);
                self.write(location, size, word)
            }
            (Location::Register(name), encoding) => {
                let mut bytes = content.words(range.start..content.bytes.len().min(range.start + old.len()));
                bytes.resize(old.len(), Word::default());
                if encoding == Encoding::Reversed {
                    bytes.reverse();
                }
                self.fill_register(name, &bytes);
                Ok(())
            }
            (Location::Memory(address), _) => self.fill_memory(index, address, edits, content),
            (Location::Input, _) => Ok(()),
        }
    }

    /// The field is extended as it was in the carve.
    fn fill_register(&mut self, name: Gpr, bytes: &[Word]) {
        let bytes: Vec<_> = bytes.iter().take(8).map(|&byte| self.machine.expr(byte, 8)).collect();
        if bytes.is_empty() {
            return;
        }
        let carved_width = 64 - self.context.register(name).leading_zeros();
        let exprs = self.machine.exprs_mut();
        let mut field = exprs.concat_le(&bytes);
        if carved_width > exprs.width(field) {
            field = exprs.sext(field, carved_width.next_multiple_of(32));
        }
        let word = self.machine.word(field);
        self.machine.set_register(name, word);
    }

    fn fill_memory(&mut self, index: usize, address: u64, edits: &Edits, content: &Content) -> Result<(), AccessError> {
        let place = &self.places[index];
        let (part, old, terminated) = (content.part, range_of(place.parameter.piece), place.terminated);
        let range = edits.moved(part, old.clone());
        // A field of a structure cannot grow: its neighbours are in use.
        if !terminated && old.len() < 4 {
            return self.write_range(address, content, range.start..range.end.min(range.start + old.len()), false);
        }
        let fitting = range.start..range.end.min(range.start + old.len() + place.room);
        self.write_range(address, content, fitting.clone(), terminated)?;
        // What does not fit moves, and the pointers to it follow.
        let address = if fitting == range { address } else { self.allocate(range.len() + 1) };
        if fitting != range {
            self.write_range(address, content, range.clone(), true)?;
        }
        if edits.of(part).iter().all(|edit| edit.growth() == 0) {
            return Ok(());
        }
        let references =
            self.references.get_or_insert_with(|| layout::references(self.context, &self.places, &mut self.tally));
        let references = references[index].clone();
        for (location, offset) in references.pointers {
            let moved = if offset == 0 { 0 } else { edits.moved(part, old.start..old.start + offset).len() };
            self.write(location, 8, Word::concrete(address + moved as u64))?;
        }
        for location in references.lengths {
            self.write(location, layout::LENGTH_BYTES, Word::concrete(range.len() as u64))?;
        }
        Ok(())
    }

    pub(super) fn write_range(
        &mut self,
        address: u64,
        content: &Content,
        range: Range<usize>,
        nul: bool,
    ) -> Result<(), AccessError> {
        self.machine.write_bytes(address, &content.bytes[range.clone()])?;
        if nul {
            self.machine.write_bytes(address + range.len() as u64, &[0])?;
        }
        let end = range.end + usize::from(nul && range.end == content.bytes.len());
        let variables = content.variables_in(range.start..end);
        self.own_work += 5 + range.len() as u64 / 16 + 4 * variables.len() as u64;
        variables
            .iter()
            .try_for_each(|&(offset, word)| self.machine.write(address + (offset - range.start) as u64, 1, word))
    }

    fn write(&mut self, location: Location, size: u8, word: Word) -> Result<(), AccessError> {
        match location {
            Location::Register(name) => self.machine.set_register(name, word),
            Location::Memory(address) => self.machine.write(address, size, word)?,
            Location::Input => {}
        }
        Ok(())
    }

    /// Past the end of the scratch area nothing is mapped, so the write that follows fails.
    pub(super) fn allocate(&mut self, size: usize) -> u64 {
        let address = self.scratch;
        self.scratch += (size as u64).next_multiple_of(16) + 16;
        address
    }
}
