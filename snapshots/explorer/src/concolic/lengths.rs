//! Changes of length. No variable stands for one, so they are guessed from comparisons and then checked by a run.

use std::ops::Range;

use spandrel_context::Part;

use crate::unit::{Edits, MAX_GROWN_BYTES, Unit};

/// How many stretches of the input, and how many lines and words of each, may be what a comparison measures.
pub(super) const MAX_STRETCHES: usize = 12;
const MAX_SPANS_EACH: usize = 6;
/// The most guesses for one comparison.
pub(super) const MAX_GUESSES: usize = 6;
/// More than most headers and buffers on the stack hold.
const LONG_FILE_BYTES: usize = 600;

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

/// What is known to be measured first, then whole stretches, then their lines and words.
pub(super) fn spans(unit: &Unit, edits: &Edits, measured: &[(Part, Range<usize>)]) -> Vec<Span> {
    let measured = measured.iter().map(|(part, range)| Span::new(*part, &unit.content(edits, *part), range.clone()));
    let (mut wholes, mut inner): (Vec<Span>, _) = (measured.take(MAX_STRETCHES).collect(), Vec::new());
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
        if have == unit.argument_count(edits) as usize + 1 {
            let longer = std::iter::successors(Some(edits.clone()), |edits| unit.with_argument(edits, b"1", false));
            guesses.extend(longer.skip(want.saturating_sub(have).max(1)).take(2));
        }
    }
    guesses.truncate(MAX_GUESSES);
    guesses
}

/// Each stretch a little and a lot longer, and one more argument. Of a carved call, only parts that it has `used`, or
/// may have found too short.
pub(super) fn grown(unit: &Unit, edits: &Edits, used: &[(Part, usize)]) -> Vec<Edits> {
    let mut guesses: Vec<Edits> = unit.with_argument(edits, b"1", false).into_iter().collect();
    for (part, range) in unit.visible(edits).into_iter().take(MAX_STRETCHES) {
        let span = Span::new(part, &unit.content(edits, part), range);
        let sizes: &[usize] = match part {
            Part::Arg(_) | Part::Env(_) if unit.exact || used.iter().any(|(known, _)| *known == part) => &[8, 72],
            Part::Arg(_) | Part::Env(_) => &[],
            _ => &[8, 72, LONG_FILE_BYTES],
        };
        guesses.extend(sizes.iter().map(|more| span.resized(edits, span.range.len() + more)));
    }
    guesses
}

pub(super) fn with_long_files(unit: &Unit, edits: &Edits) -> Edits {
    let mut longer = edits.clone();
    for (part, _) in unit.visible(edits).into_iter().filter(|(part, _)| !matches!(part, Part::Arg(_) | Part::Env(_))) {
        let length = unit.length(&longer, part);
        longer.replace(part, length..length, &vec![b'A'; (2 * LONG_FILE_BYTES).saturating_sub(length)]);
    }
    longer
}

/// The words at or just before `places`, with more digits in front. Zeros keep their values, and so the path.
pub(super) fn padded(unit: &Unit, edits: &Edits, places: impl Iterator<Item = (Part, usize)>) -> Vec<Edits> {
    let mut words: Vec<Span> =
        places.filter_map(|(part, offset)| word_at(part, &unit.content(edits, part), offset)).collect();
    // From the back, so that offsets stay true.
    words.sort_by_key(|word| std::cmp::Reverse((word.part, word.range.start)));
    words.dedup_by_key(|word| (word.part, word.range.start));
    let with_more = |more: fn(usize) -> usize| {
        words.iter().fold(edits.clone(), |edits, Span { part, range, filler }| {
            edits.with(*part, range.start..range.start, &vec![*filler; more(range.len())])
        })
    };
    if words.is_empty() { Vec::new() } else { vec![with_more(|_| 4), with_more(|length| length.max(10))] }
}

fn word_at(part: Part, content: &[u8], offset: usize) -> Option<Span> {
    /// A longer word has room for any 64-bit number.
    const ROOMY: usize = 64;
    let offset = offset.min(content.len());
    let start = offset - content[..offset].iter().rev().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let length = content[start..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let prefix = if content[start..].starts_with(b"0x") && length > 2 { 2 } else { 0 };
    let first = *content.get(start + prefix).filter(|_| (1..ROOMY).contains(&length))?;
    Some(Span {
        part,
        range: start + prefix..start + length,
        filler: if first.is_ascii_digit() { b'0' } else { first },
    })
}
