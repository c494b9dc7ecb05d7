//! Length fields that a text bears out by itself, with no run.

use alloc::vec::Vec;

use spandrel_context::{Notation, Span};

use crate::anatomy::{Field, Relation};

const MAX_LINES: usize = 256;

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

/// Each number that ends a line of `text[message]`, and is the size of all that follows the next blank line, or else of
/// the lines that follow its own. It need not count the last line end.
pub fn stated_lengths(text: &[u8], message: Span) -> Vec<Field> {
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
            let place = (at + digits.start as usize..at + digits.end as usize).into();
            let (relation, range) = (Relation::Length { unit: 1 }, (start..start + size).into());
            fields.push((Field { place, notation: Notation::Decimal, relation, range }, body.is_none()));
        }
    }
    fields.into_iter().rev().map(|(field, _)| field).collect()
}
