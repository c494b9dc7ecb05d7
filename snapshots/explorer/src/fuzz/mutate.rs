//! The unit fuzzer's changes to one parameter.

use std::ops::Range;

use spandrel_context::Part;
use spandrel_core::random::Random;

use crate::unit::{Edits, MAX_GROWN_BYTES, Unit};

#[rustfmt::skip]
const BOUNDARY_INTEGERS: [i64; 16] = [
    0, 1, -1, 16, 100, 127, -128, 255, 256, 4096, 65535,
    i32::MAX as i64, i32::MIN as i64, u32::MAX as i64, i64::MAX, i64::MIN,
];
const BOUNDARY_DOUBLES: [f64; 9] = [0.0, -0.0, 0.5, -1.0, 1e-310, 1e19, f64::MAX, f64::INFINITY, f64::NAN];
/// Changes fall within this much of a stretch's start half of the time, since headers and first lines decide most.
const HEAD: usize = 32;

/// Most changes fall on the bytes that the unchanged unit has `used`.
pub(super) fn mutate(unit: &Unit, edits: &mut Edits, used: &[(Part, usize)], tokens: &[Vec<u8>], random: &mut Random) {
    let visible = unit.visible(edits);
    if visible.is_empty() || random.one_in(16) {
        let text = random.pick(tokens).cloned().unwrap_or_else(|| vec![b'-', printable(random)]);
        if let Some(longer) = unit.with_argument(edits, &text, random.one_in(2)) {
            return *edits = longer;
        }
    }
    let hot = random.pick(used).filter(|_| !random.one_in(8));
    let hot = hot.map(|&(part, offset)| (part, edits.moved(part, offset..offset).start));
    let holds_hot = |(part, range): &&(Part, Range<usize>)| {
        hot.is_some_and(|(hot_part, offset)| hot_part == *part && (range.start..=range.end).contains(&offset))
    };
    let around_hot = visible.iter().find(holds_hot);
    // The earlier of two, since those are nearer to the call's arguments.
    let any = visible.get(random.below(visible.len()).min(random.below(visible.len())));
    let Some((part, range)) = around_hot.or(any) else { return };
    let content = unit.content(edits, *part);
    let text = &content[range.clone()];
    let reach = if random.one_in(2) { text.len().min(HEAD) } else { text.len() };
    let at = hot.filter(|_| around_hot.is_some()).map_or_else(|| random.below(reach + 1), |(_, at)| at - range.start);
    let (changed, bytes) = change(text, at, tokens, random);
    if bytes.len() <= changed.len() || content.len() + bytes.len() <= MAX_GROWN_BYTES {
        edits.replace(*part, range.start + changed.start..range.start + changed.end, &bytes);
    }
}

/// A range of `text` at or around `at`, and what takes its place.
fn change(text: &[u8], at: usize, tokens: &[Vec<u8>], random: &mut Random) -> (Range<usize>, Vec<u8>) {
    let over = |bytes: Vec<u8>| (at..text.len().min(at + bytes.len()), bytes);
    let length = 1 + random.below(8) * random.below(4);
    let stretch = at..text.len().min(at + length);
    match random.below(14) {
        0 | 1 => over(vec![text.get(at).copied().unwrap_or(0) ^ 1 << random.below(8)]),
        2 | 3 => over(vec![printable(random)]),
        4 => (at..at, vec![printable(random)]),
        5 => {
            let (size, value) = (1 << random.below(4), integer(random));
            over(if random.one_in(3) {
                value.to_be_bytes()[8 - size..].to_vec()
            } else {
                value.to_le_bytes()[..size].to_vec()
            })
        }
        6 | 7 => (digits_near(text, at), integer(random).to_string().into_bytes()),
        8 => {
            let value =
                BOUNDARY_DOUBLES.get(random.below(12)).copied().unwrap_or_else(|| f64::from_bits(random.bits()));
            if random.one_in(2) {
                over(value.to_le_bytes().to_vec())
            } else {
                (digits_near(text, at), format!("{value:e}").into_bytes())
            }
        }
        9 => over(string(length, random)),
        10 => (0..text.len(), string(length, random)),
        11 => (at..at, text[stretch].repeat(1 << random.below(7))),
        12 => (if random.one_in(4) { at..text.len() } else { stretch }, Vec::new()),
        _ => {
            let token = random.pick(tokens).cloned().unwrap_or_else(|| string(length, random));
            let place = [at..at, stretch, 0..text.len()];
            (place[random.below(3)].clone(), token)
        }
    }
}

fn printable(random: &mut Random) -> u8 {
    match random.below(100) as u8 {
        index @ 0..95 => b' ' + index,
        95 => b'\t',
        _ => b'\n',
    }
}

fn integer(random: &mut Random) -> i64 {
    match random.below(3) {
        0 => BOUNDARY_INTEGERS[random.below(BOUNDARY_INTEGERS.len())].wrapping_add(random.below(3) as i64 - 1),
        1 => random.below(70) as i64 - 4,
        _ => random.bits() as i64 >> random.below(64),
    }
}

/// Random bytes, random ASCII, all NUL or all 0xFF.
fn string(length: usize, random: &mut Random) -> Vec<u8> {
    match random.below(6) {
        0 => vec![0; length],
        1 => vec![0xff; length],
        2 => (0..length).map(|_| random.bits() as u8).collect(),
        _ => (0..length).map(|_| printable(random)).collect(),
    }
}

/// The next run of digits from `at` on, else the first; or the empty range at `at`.
pub(super) fn digits_near(text: &[u8], at: usize) -> Range<usize> {
    let after = text[at..].iter().position(u8::is_ascii_digit).map(|offset| at + offset);
    let Some(digit) = after.or_else(|| text.iter().position(u8::is_ascii_digit)) else { return at..at };
    let start = digit - text[..digit].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    start..digit + text[digit..].iter().take_while(|byte| byte.is_ascii_digit()).count()
}
