//! Match mapping: finds pieces of the input in a context, and tells real copies from chance.

mod index;
mod probe;
mod reach;
#[cfg(test)]
mod tests;

use spandrel_context::{Context, Encoding, Gpr, Location, Parameter, Piece, Tally};
use spandrel_core::edit::common_prefix;

use crate::{FastSet, Input};
pub(crate) use index::parse_decimal;
use index::{GRAM, InputIndex};
pub use probe::{Probe, weed_out};
use reach::{Area, Root};
pub(crate) use reach::{reachable_words, word_at};

/// The most matches in memory that are kept for the probe to judge. The nearest to the arguments come first.
const MAX_MEMORY_MATCHES: usize = 8192;
/// How much of an object that an argument points to is matched field by field.
const FIELD_BYTES: usize = 48;
/// Zeros are everywhere, so only this many in global variables are taken for an input's `0`.
const MAX_GLOBAL_ZEROS: usize = 256;

/// Every value that equals a piece of the input, by descent or by chance. [`weed_out`] tells which.
pub fn find_matches(context: &Context, inputs: &[Input], tally: &mut Tally) -> Vec<Parameter> {
    let mut matcher = Matcher { context, index: InputIndex::new(inputs, tally), found: Vec::new(), global_zeros: 0 };
    matcher.match_given_strings(inputs);
    for register in Gpr::ARGUMENTS {
        matcher.match_register(register);
    }
    let limit = matcher.found.len() + MAX_MEMORY_MATCHES;
    for area in reach::reachable(context, tally) {
        if matcher.found.len() >= limit {
            tally.add("mapping: too many matches to look at all memory", 1);
            break;
        }
        matcher.match_copies(&area);
        matcher.match_numbers(&area);
        if area.root == Root::Argument {
            matcher.match_fields(&area);
        }
    }
    let mut seen = FastSet::default();
    matcher.found.retain(|parameter| seen.insert(*parameter));
    matcher.found
}

struct Matcher<'a> {
    context: &'a Context,
    index: InputIndex<'a>,
    found: Vec<Parameter>,
    global_zeros: usize,
}

impl Matcher<'_> {
    fn add(&mut self, location: Location, piece: Piece, encoding: Encoding) {
        self.found.push(Parameter { location, piece, encoding });
    }

    /// Arguments and variables where the kernel put them. `strtok` and its like may have cut them up since.
    fn match_given_strings(&mut self, inputs: &[Input]) {
        for &(part, address) in &self.context.strings {
            let Some(input) = inputs.iter().find(|input| input.part == part) else { continue };
            let now = self.context.read(address, input.bytes.len());
            let mut offset = 0;
            loop {
                let length = common_prefix(&now[offset..], &input.bytes[offset..]);
                if length > 0 || input.bytes.is_empty() {
                    let piece = Piece { part, offset: offset as u32, length: length as u32 };
                    self.add(Location::Memory(address + offset as u64), piece, Encoding::Bytes);
                }
                offset += length + 1;
                if offset >= now.len() {
                    break;
                }
            }
        }
    }

    fn match_register(&mut self, register: Gpr) {
        let value = self.context.register(register);
        if self.context.region(value).is_some() && value > u32::MAX.into() {
            return;
        }
        let location = Location::Register(register);
        let as_int = (value >> 32 == 0 && (value as i32) < 0).then_some(value as i32 as u64);
        for (number, size) in [(Some(value), 8), (as_int, 4)] {
            for piece in number.map(|number| self.index.spelling(number)).unwrap_or_default() {
                self.add(location, piece, Encoding::Decimal { size });
            }
        }
        for size in (1..=8).rev().filter(|&size| fits(value, size)) {
            let mut bytes = value.to_le_bytes()[..size].to_vec();
            for piece in self.index.occurrences(&bytes) {
                self.add(location, piece, Encoding::Bytes);
            }
            bytes.reverse();
            if matches!(size, 2 | 4 | 8) {
                for piece in self.index.occurrences(&bytes) {
                    self.add(location, piece, Encoding::Reversed);
                }
            }
        }
    }

    /// Runs of input bytes that start in the area, each followed as far as it goes in both directions.
    fn match_copies(&mut self, area: &Area) {
        if area.pointed_to {
            for piece in self.index.short_strings(&area.bytes) {
                self.add(Location::Memory(area.address), piece, Encoding::Bytes);
            }
        }
        let mut offset = 0;
        while let Some(gram) = area.bytes.get(offset..offset + GRAM) {
            let address = area.address + offset as u64;
            let starts = self.index.starting_with(gram);
            if starts.is_empty() {
                offset += 1;
                continue;
            }
            if let Some(end) = self.copy_ending_after(address) {
                offset += (end - address) as usize;
                continue;
            }
            let copies: Vec<_> = starts.iter().map(|&start| self.index.extend(self.context, address, start)).collect();
            let longest = copies.iter().map(|(_, piece)| piece.length).max().unwrap_or(0);
            let mut end = address + 1;
            for (start, piece) in copies.into_iter().filter(|(_, piece)| piece.length == longest) {
                self.add(Location::Memory(start), piece, Encoding::Bytes);
                end = end.max(start + u64::from(longest));
            }
            offset += (end - address) as usize;
        }
    }

    /// The end of a copy that is already known and holds `address`.
    fn copy_ending_after(&self, address: u64) -> Option<u64> {
        self.found.iter().rev().find_map(|parameter| match (parameter.location, parameter.encoding) {
            (Location::Memory(start), Encoding::Bytes) if parameter.piece.length as usize >= GRAM => {
                let end = start + u64::from(parameter.piece.length);
                (start..end).contains(&address).then_some(end)
            }
            _ => None,
        })
    }

    fn match_numbers(&mut self, area: &Area) {
        let skipped = area.address.wrapping_neg() as usize % 4;
        for offset in (skipped..area.bytes.len().saturating_sub(3)).step_by(4) {
            let address = area.address + offset as u64;
            let int = word_at(&area.bytes[offset..offset + 4]) as i32;
            let long = area.bytes.get(offset..offset + 8).filter(|_| address.is_multiple_of(8)).map(word_at);
            let pieces = self.index.spelling(int as u64);
            if !pieces.is_empty() && (int != 0 || self.takes_zero(area, offset)) {
                for piece in pieces {
                    self.add(Location::Memory(address), piece, Encoding::Decimal { size: 4 });
                }
            }
            if let Some(long) = long.filter(|&long| long != int as u64) {
                for piece in self.index.spelling(long) {
                    self.add(Location::Memory(address), piece, Encoding::Decimal { size: 8 });
                }
            }
        }
    }

    fn takes_zero(&mut self, area: &Area, offset: usize) -> bool {
        match area.root {
            Root::Argument => offset < FIELD_BYTES,
            Root::Global => {
                self.global_zeros += 1;
                self.global_zeros <= MAX_GLOBAL_ZEROS
            }
            Root::Other => false,
        }
    }

    /// Byte by byte, which finds the fields of a parsed header in any order, width and endianness.
    fn match_fields(&mut self, area: &Area) {
        for (address, byte) in (area.address..).zip(area.bytes.iter().take(FIELD_BYTES)) {
            for piece in self.index.occurrences(&[*byte]) {
                self.add(Location::Memory(address), piece, Encoding::Bytes);
            }
        }
    }
}

/// Whether a register's value is its lowest `size` bytes, extended with zeros or with their sign.
fn fits(value: u64, size: usize) -> bool {
    let spare = 64 - 8 * size as u32;
    let signed = ((value << spare) as i64 >> spare) as u64;
    value << spare >> spare == value || signed == value || (size < 4 && signed as u32 as u64 == value)
}
