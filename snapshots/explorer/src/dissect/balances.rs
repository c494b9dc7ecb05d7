//! Checksums that are never read by themselves: the program adds up a whole range, and tests for a constant.

use spandrel_context::{Notation, Span};
use spandrel_core::anatomy::{Checksum, Field, Relation};
use spandrel_emulator::{Balance, Decision};

use super::MAX_FIELDS;

/// A decision on no more bytes than these gives them a meaning of their own.
const MEANINGFUL_BYTES: u32 = 3;
const MAX_PLACES: usize = 64;

const fn negated_sum(total: u8) -> Checksum {
    Checksum::Polynomial { bits: 8, multiplier: 1, scale: 0xff, initial: total as u64 }
}

/// Each gives 0 for a range that is right. They come with the width of their field.
const RULES: [(Checksum, u32); 4] =
    [(Checksum::Internet, 2), (negated_sum(0), 1), (negated_sum(0xff), 1), (Checksum::XOR, 1)];

/// One range fits a rule by chance too often, so all that one comparison has tested must fit the same.
pub(super) fn add_fields(fields: &mut Vec<Field>, balances: &[Balance], decisions: &[Decision], text: &[u8]) {
    let decided = decisions.iter().map(|decision| decision.range).filter(|range| range.len() <= MEANINGFUL_BYTES);
    let decided = Vec::from_iter(decided.filter(|_| !balances.is_empty()));
    for site in balances[..balances.len().min(MAX_FIELDS)].chunk_by(|one, other| one.at == other.at) {
        let fits = |rule: Checksum, balance: &Balance| {
            let bytes = text.get(balance.range.range()).filter(|bytes| bytes.iter().any(|byte| *byte != bytes[0]));
            bytes.is_some_and(|bytes| rule.of(bytes) == 0)
        };
        let Some((rule, width)) = RULES.into_iter().find(|(rule, _)| site.iter().all(|one| fits(*rule, one))) else {
            continue;
        };
        let notation = if width > 1 { Notation::BigEndian } else { Notation::LittleEndian };
        for &Balance { range, .. } in site {
            let is_known =
                |field: &Field| matches!(field.relation, Relation::Checksum(_)) && field.range.overlaps(range);
            let is_free = |place: &Span| {
                !fields.iter().map(|field| &field.place).chain(&decided).any(|other| other.overlaps(*place))
            };
            let place = place(range, width, text, is_free).filter(|_| !fields.iter().any(is_known));
            fields.extend(place.map(|place| Field { place, notation, relation: Relation::Checksum(rule), range }));
        }
    }
}

/// Any bytes of the range can make up the sum, so the field is the last that nothing else is known of. A real sum of
/// two bytes seldom has a zero.
fn place(range: Span, width: u32, text: &[u8], is_free: impl Fn(&Span) -> bool) -> Option<Span> {
    let starts = (0..range.len() / width).map(|index| range.start + index * width);
    let places = starts.map(|start| Span { start, end: start + width }).rev().take(MAX_PLACES);
    places.filter(is_free).min_by_key(|place| width > 1 && text[place.range()].contains(&0))
}
