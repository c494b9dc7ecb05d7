//! Changes of length. No variable stands for one, so they are guessed from comparisons and then checked by a run.

use std::ops::Range;

use spandrel_context::Part;

use crate::unit::{Edits, MAX_GROWN_BYTES, Unit};

/// How many stretches of the input, and how many lines and words of each, may be what a comparison measures.
const MAX_STRETCHES: usize = 12;
const MAX_SPANS_EACH: usize = 6;
/// The most guesses for one comparison.
const MAX_GUESSES: usize = 6;

/// A stretch of the input that a program might measure.
pub(super) struct Span {
    part: Part,
    range: Range<usize>,
    /// What it is lengthened with.
    filler: u8,
}

impl Span {
    fn new(part: Part, content: &[u8], range: Range<usize>) -> Self {
        let filler = content[range.clone()].iter().rev().copied().find(|byte| !byte.is_ascii_whitespace());
        Self { part, range, filler: filler.unwrap_or(b'1') }
    }

    fn resized(&self, edits: &Edits, length: usize) -> Edits {
        let kept = self.range.start + length.min(self.range.len());
        edits.with(self.part, kept..self.range.end, &vec![self.filler; length.saturating_sub(self.range.len())])
    }
}

/// Whole stretches first, then their lines and words.
pub(super) fn spans(unit: &Unit, edits: &Edits) -> Vec<Span> {
    let (mut wholes, mut inner) = (Vec::new(), Vec::new());
    for (part, range) in unit.visible(edits).into_iter().take(MAX_STRETCHES) {
        let content = unit.content(edits, part);
        wholes.push(Span::new(part, &content, range.clone()));
        let separators: [fn(&u8) -> bool; 2] = [|byte| *byte == b'\n', |byte| !byte.is_ascii_alphanumeric()];
        for is_separator in separators {
            let mut start = range.start;
            for piece in content[range.clone()].split(is_separator).take(MAX_SPANS_EACH) {
                inner.push(Span::new(part, &content, start..start + piece.len()));
                start += piece.len() + 1;
            }
        }
    }
    let mut seen = crate::FastSet::default();
    wholes.extend(inner.into_iter().filter(|span| !span.range.is_empty()));
    wholes.retain(|span| seen.insert((span.part, span.range.clone())));
    wholes
}

/// Inputs in which one operand of a comparison, if it measures a span, equals the other or lies just beyond it.
pub(super) fn to_meet(unit: &Unit, edits: &Edits, spans: &[Span], left: u64, right: u64) -> Vec<Edits> {
    let mut guesses = Vec::new();
    for (have, want) in [(left, right), (right, left)] {
        if have.max(want) >= MAX_GROWN_BYTES as u64 {
            continue;
        }
        let (have, want) = (have as usize, want as usize);
        let beyond = if want > have { want + 1 } else { want.saturating_sub(1) };
        // Two hexadecimal digits decode to one byte.
        for (span, scale) in [1, 2].into_iter().flat_map(|scale| spans.iter().map(move |span| (span, scale))) {
            if span.range.len() == have * scale {
                guesses.extend([want, beyond].map(|length| span.resized(edits, length * scale)));
            }
        }
        if unit.next_argument(edits).is_some_and(|next| next == Part::Arg((have as u32).wrapping_sub(1))) {
            let mut longer = edits.clone();
            for count in have..beyond {
                let Some(next) = unit.next_argument(&longer) else { break };
                longer.replace(next, 0..0, b"1");
                guesses.extend((count + 1 >= want).then(|| longer.clone()));
            }
        }
    }
    guesses.truncate(MAX_GUESSES);
    guesses
}

/// Each stretch a little and a lot longer, and one more argument.
pub(super) fn grown(unit: &Unit, edits: &Edits) -> Vec<Edits> {
    let mut guesses: Vec<Edits> =
        unit.next_argument(edits).map(|next| edits.with(next, 0..0, b"1")).into_iter().collect();
    for (part, range) in unit.visible(edits).into_iter().take(MAX_STRETCHES) {
        let span = Span::new(part, &unit.content(edits, part), range);
        guesses.extend([8, 72].map(|more| span.resized(edits, span.range.len() + more)));
    }
    guesses
}

/// The word at or just before `offset` with more digits in front. Zeros keep its value, and so the path.
pub(super) fn padded(unit: &Unit, edits: &Edits, part: Part, offset: usize) -> Vec<Edits> {
    /// A longer word has room for any 64-bit number in all but the smallest bases.
    const ROOMY: usize = 24;
    let content = unit.content(edits, part);
    let offset = offset.min(content.len());
    let start = offset - content[..offset].iter().rev().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let word = content[start..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    if !(1..ROOMY).contains(&word) {
        return Vec::new();
    }
    let start = start + if content[start..].starts_with(b"0x") && word > 2 { 2 } else { 0 };
    let filler = if content[start].is_ascii_digit() { b'0' } else { content[start] };
    [4, 10].map(|more| edits.with(part, start..start, &vec![filler; more])).to_vec()
}
