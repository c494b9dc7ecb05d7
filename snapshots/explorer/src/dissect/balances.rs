//! Checksums that are never read by themselves: the program adds up a whole range, and tests for a constant.

use spandrel_context::{Notation, Span};
use spandrel_core::anatomy::{Checksum, Field, Relation};
use spandrel_emulator::Decision;

/// A decision on no more bytes than these gives them a meaning of their own.
const MEANINGFUL_BYTES: u32 = 3;
const MAX_PLACES: usize = 64;

const fn negated_sum(total: u8) -> Checksum {
    Checksum::Polynomial { bits: 8, multiplier: 1, scale: 0xff, initial: total as u64 }
}
/// Each gives 0 for a range that is right. They come with the width of their field.
const RULES: [(Checksum, u32); 4] =
    [(Checksum::Internet, 2), (Checksum::XOR, 1), (negated_sum(0), 1), (negated_sum(0xff), 1)];

/// Any bytes of the range can make up the sum, so the field is the last that nothing else is known of. A real sum
/// of two bytes seldom has a zero.
pub(super) fn field(range: Span, text: &[u8], fields: &[Field], decisions: &[Decision]) -> Option<Field> {
    let bytes = text.get(range.range()).filter(|bytes| bytes.iter().any(|byte| *byte != bytes[0]))?;
    let (rule, width) = RULES.into_iter().find(|(rule, _)| rule.of(bytes) == 0)?;
    let decided = decisions.iter().map(|decision| decision.range).filter(|range| range.len() <= MEANINGFUL_BYTES);
    let taken = Vec::from_iter(fields.iter().map(|field| field.place).chain(decided));
    let starts = (0..range.len() / width).map(|index| range.start + index * width);
    let places = starts.map(|start| Span { start, end: start + width }).rev().take(MAX_PLACES);
    let free = places.filter(|place| !taken.iter().any(|other| other.overlaps(*place)));
    let place = free.min_by_key(|place| width > 1 && text[place.range()].contains(&0))?;
    let notation = if width > 1 { Notation::BigEndian } else { Notation::LittleEndian };
    Some(Field { place, notation, relation: Relation::Checksum(rule), range })
}
