//! Length fields that a message bears out by itself, with no run.

use alloc::vec::Vec;
use core::ops::Range;

use spandrel_context::{Notation, Span};

use crate::anatomy::{Field, Relation};

const MAX_LINES: usize = 256;
/// A binary message shows within so many bytes that it is one, and gives its size there if it does.
const HEAD_BYTES: usize = 8;
const MAX_STRINGS: usize = 64;

fn is_line_end(text: &[u8]) -> bool {
    matches!(text, b"\n" | b"\r\n")
}

/// The word that ends a line, if that is a decimal number.
fn last_number(line: &[u8]) -> Option<(Span, usize)> {
    let line = line.trim_ascii_end();
    let start = line.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1);
    let value = core::str::from_utf8(&line[start..]).ok()?.parse::<u32>().ok()?;
    let is_a_tail = line[..start].last().is_some_and(|byte| byte.is_ascii_alphabetic() || b".-/".contains(byte));
    (!is_a_tail).then(|| ((start..line.len()).into(), value as usize))
}

fn length(place: Range<usize>, notation: Notation, range: Range<usize>) -> Field {
    Field { place: place.into(), notation, relation: Relation::Length { unit: 1 }, range: range.into() }
}

pub fn stated_lengths(text: &[u8], message: Span) -> Vec<Field> {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace() || !byte.is_ascii();
    match text[message.range()].iter().take(HEAD_BYTES).any(is_binary) {
        true => binary_lengths(text, message.range()),
        false => decimal_lengths(text, message),
    }
}

/// An integer near the start that is the size of the message or of its rest, and each later byte below a blank that is
/// followed by so many printable ones.
fn binary_lengths(text: &[u8], Range { start, end }: Range<usize>) -> Vec<Field> {
    let places = [4, 2, 1].into_iter().flat_map(|width| (start..start + HEAD_BYTES).map(move |at| at..at + width));
    let frame = places.filter(|place| place.end < end).find_map(|place| {
        let sizes = [end - place.end, end - start].map(|size| Some(size as u64));
        let fits = |notation: &Notation| sizes.contains(&notation.read(&text[place.clone()]));
        let notation = [Notation::BigEndian, Notation::LittleEndian].into_iter().find(fits)?;
        Some(length(place.clone(), notation, place.end..end))
    });
    let strings = (frame.map_or(start, |frame| frame.place.end as usize)..end).filter_map(|at| {
        let string = at + 1..at + 1 + usize::from(text[at]);
        let is_printable = |bytes: &[u8]| bytes.iter().all(|byte| (b' '..=b'~').contains(byte));
        let is_one = (1..b' ').contains(&text[at]) && text[..end].get(string.clone()).is_some_and(is_printable);
        is_one.then(|| length(at..at + 1, Notation::BigEndian, string))
    });
    frame.into_iter().chain(strings.take(MAX_STRINGS)).collect()
}

/// Each number that ends a line of `text[message]`, and is the size of all that follows the next blank line, or else of
/// the lines that follow its own. It need not count the last line end.
fn decimal_lengths(text: &[u8], message: Span) -> Vec<Field> {
    let (end, mut start) = (message.end as usize, message.start as usize);
    let lines = text[message.range()].split_inclusive(|byte| *byte == b'\n').take(MAX_LINES);
    let lines: Vec<_> = lines.map(|line| (start, line, start += line.len())).map(|(at, line, ())| (at, line)).collect();
    let mut fields: Vec<(Field, bool)> = Vec::new();
    for (index, &(at, line)) in lines.iter().enumerate().rev() {
        let Some((digits, size)) = last_number(line) else { continue };
        let rest = |start: usize| text[..end].get(start + size..);
        let blank = lines[index..].iter().find(|(_, line)| is_line_end(line));
        let body = blank.map(|(at, line)| at + line.len());
        let body = body.filter(|&start| rest(start).is_some_and(|rest| rest.is_empty() || is_line_end(rest)));
        let next = Some(at + line.len()).filter(|&start| {
            let ends_a_line = |rest: &[u8]| rest.is_empty() || rest.starts_with(b"\r\n") || rest.starts_with(b"\n");
            // A count of such fields equals the size of the first one's line by chance too often.
            let holds_another =
                fields.iter().any(|(other, is_line)| *is_line && (other.place.start as usize) < start + size);
            size > 0 && rest(start).is_some_and(ends_a_line) && !holds_another
        });
        if let Some(start) = body.or(next) {
            let place = at + digits.start as usize..at + digits.end as usize;
            fields.push((length(place, Notation::Decimal, start..start + size), body.is_none()));
        }
    }
    fields.into_iter().rev().map(|(field, _)| field).collect()
}
