//! Which bytes of a long part are variables.

use std::ops::Range;

use spandrel_context::{Part, Span};

use super::Edits;

/// Of each part.
pub(crate) const SYMBOLIC_BYTES: usize = 768;
/// Of a long range that a decision hangs on, this much at each end.
const RIM_BYTES: usize = 48;
/// What a solution leads to is mostly decided by the bytes that come next.
const FOLLOWING_BYTES: usize = 32;
const PRECEDING_BYTES: usize = 8;

/// The part's start, and a stretch from `focus` on.
pub(super) fn around(focus: usize, length: usize) -> Vec<Range<usize>> {
    let half = SYMBOLIC_BYTES / 2;
    let second = focus.min(length.saturating_sub(half)).max(half);
    vec![0..half, second..second + half]
}

/// The bytes that some decisions hang on, the most wanted first.
pub(super) fn deciding(ranges: &[Span]) -> Vec<Range<usize>> {
    let rims = |span: &Span| {
        let Range { start, end } = span.range();
        let tail = end.saturating_sub(RIM_BYTES).max(start);
        [start.saturating_sub(PRECEDING_BYTES)..end.min(start + RIM_BYTES), tail..end + FOLLOWING_BYTES]
    };
    ranges.iter().flat_map(rims).collect()
}

/// Sorted. `chosen` is of the original part, and `length` of the edited one. The part's start fills what room is left.
pub(super) fn offsets(chosen: &[Range<usize>], edits: &Edits, part: Part, length: usize) -> Vec<usize> {
    if length <= SYMBOLIC_BYTES {
        return (0..length).collect();
    }
    let mut offsets = std::collections::BTreeSet::new();
    let moved =
        chosen.iter().map(|range| edits.moved(part, range.clone())).map(|range| range.start..range.end.min(length));
    for offset in moved.flatten().chain(0..length) {
        if offsets.insert(offset) && offsets.len() == SYMBOLIC_BYTES {
            break;
        }
    }
    offsets.into_iter().collect()
}
