//! Finds the operands of comparisons in the input.

use std::ops::Range;

use memchr::memmem;
use spandrel_context::Part;
use spandrel_emulator::Comparison;

use crate::FastSet;
use crate::unit::{Edits, Unit};

/// How many stretches of the input are searched, and how much of each.
const MAX_STRETCHES: usize = 16;
const SEARCHED_BYTES: usize = 2048;
/// How many places in one stretch are tried for one operand.
const MAX_PLACES: usize = 3;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Replacement {
    pub(super) part: Part,
    pub(super) range: Range<usize>,
    pub(super) bytes: Vec<u8>,
}

/// What an input would hold for one operand, and what it should hold instead: in binary either way round, or in decimal.
pub(super) fn spellings(comparison: &Comparison) -> Vec<(Vec<u8>, Vec<u8>)> {
    let Comparison { left, right, size, .. } = *comparison;
    // A byte is often compared as an `int`.
    let used = (64 - (left | right).leading_zeros()).div_ceil(8).next_power_of_two().min(size.into()) as usize;
    let spare = 64 - 8 * u32::from(size.min(8));
    let decimal = |value: u64| ((value << spare) as i64 >> spare).to_string().into_bytes();
    let mut pairs = Vec::new();
    for (had, wanted) in [(left, right), (right, left)] {
        pairs.push((had.to_le_bytes()[..used].to_vec(), wanted.to_le_bytes()[..used].to_vec()));
        if used > 1 {
            pairs.push((had.to_be_bytes()[8 - used..].to_vec(), wanted.to_be_bytes()[8 - used..].to_vec()));
        }
        if size >= 4 {
            let beyond = if wanted > had { wanted.wrapping_add(1) } else { wanted.wrapping_sub(1) };
            pairs.extend([wanted, beyond].map(|wanted| (decimal(had), decimal(wanted))));
        }
    }
    pairs
}

/// Each with the index of its pair.
pub(super) fn replacements(unit: &Unit, edits: &Edits, pairs: &[(Vec<u8>, Vec<u8>)]) -> Vec<(usize, Replacement)> {
    let mut seen = FastSet::default();
    let distinct: Vec<_> =
        pairs.iter().enumerate().filter(|(_, pair)| !pair.0.is_empty() && seen.insert(*pair)).collect();
    let mut replacements = Vec::new();
    for (part, range) in unit.visible(edits).into_iter().take(MAX_STRETCHES) {
        let content = unit.content(edits, part);
        let searched = &content[range.start..range.end.min(range.start + SEARCHED_BYTES)];
        for &(pair, (had, wanted)) in &distinct {
            for start in memmem::find_iter(searched, had).take(MAX_PLACES).map(|offset| range.start + offset) {
                replacements.push((pair, Replacement { part, range: start..start + had.len(), bytes: wanted.clone() }));
            }
        }
    }
    replacements
}
