//! The fields around a layer that tell of it: how long it is, encoded or not, and the checksum of its decoding.
//!
//! A decoder counts by its branches, so no dependence leads from the layer to these. They are known by their values.

use spandrel_context::Span;
use spandrel_core::anatomy::{Field, Relation};
use spandrel_emulator::{Dependence, Number};

use super::checksums::COMMON;
use super::layers::Layer;

/// One byte has a given value by chance too often, unless it lies this near.
const NEAR_BYTES: u32 = 32;
/// A length may count the header of a zlib or gzip stream.
const HEADER_BYTES: [u32; 3] = [0, 2, 10];

/// Adds to `fields`, from the numbers that the program has compared.
pub(super) fn add_fields(fields: &mut Vec<Field>, layer: &Layer, dependence: &Dependence, text: &[u8]) {
    let compared = dependence.limits.iter().map(|limit| limit.number);
    let mut numbers: Vec<Number> = compared.chain(dependence.equalities.iter().map(|check| check.number)).collect();
    let is_near =
        |place: Span| place.end + NEAR_BYTES >= layer.range.start && place.start <= layer.range.end + NEAR_BYTES;
    numbers.retain(|number| !number.place.overlaps(layer.range) && (number.place.len() > 1 || is_near(number.place)));
    numbers.sort_by_key(|number| std::cmp::Reverse(number.place.len()));
    let sums = COMMON.map(|checksum| (checksum.of(&layer.plain), checksum));
    for Number { place, notation } in numbers {
        let Some(value) = text.get(place.range()).and_then(|bytes| notation.read(bytes)) else { continue };
        let sum = sums.iter().find(|(sum, _)| *sum == value && place.len() > 1);
        let starts = HEADER_BYTES.into_iter().filter_map(|header| layer.range.start.checked_sub(header));
        let encoded = starts.map(|start| Span { start, ..layer.range }).find(|range| value == u64::from(range.len()));
        let (relation, range) = match (sum, encoded) {
            (Some(&(_, checksum)), _) => (Relation::DecodedChecksum(checksum), layer.range),
            _ if value == layer.plain.len() as u64 => (Relation::DecodedLength, layer.range),
            (_, Some(range)) => (Relation::Length { unit: 1 }, range),
            _ => continue,
        };
        if !fields.iter().any(|field| field.place.overlaps(place)) {
            fields.push(Field { place, notation, relation, range });
        }
    }
}
