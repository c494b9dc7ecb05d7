//! Making a lift's test from its parent and its assignments.

use alloc::{string::ToString, vec::Vec};
use core::ops::Range;
use spandrel_context::{Assignment, Part, Value};

use super::limits;
use crate::system_test::SystemTest;

const HEADER: &[u8] = b"content-length:";

/// The test with each assignment's piece replaced. Of two assignments that overlap, the first wins.
/// `None` if no test can hold the values.
pub fn apply(test: &SystemTest, assignments: &[Assignment]) -> Option<SystemTest> {
    let mut ordered: Vec<&Assignment> = assignments.iter().collect();
    ordered.sort_by_key(|assignment| (assignment.parameter.piece.part, assignment.parameter.piece.offset));
    let mut lifted = test.clone();
    for edits in ordered.chunk_by(|one, other| one.parameter.piece.part == other.parameter.piece.part) {
        let part = edits[0].parameter.piece.part;
        match part {
            Part::Arg(index) if index < test.fixed => return None,
            Part::Arg(index) if edits[0].value == Value::Absent => {
                lifted.args.truncate(index as usize);
                continue;
            }
            Part::Arg(index) if index as usize == lifted.args.len() => lifted.args.push(Vec::new()),
            _ => {}
        }
        let bytes = lifted.part_mut(part)?;
        *bytes = edited(bytes, edits)?;
        if matches!(part, Part::Arg(_) | Part::Env(_)) {
            // The program would see no further than a NUL, and the kernel could not pass one.
            bytes.truncate(bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len()));
            if bytes.len() > limits::STRING_BYTES {
                return None;
            }
        }
    }
    keep_content_length(&test.request, &mut lifted.request);
    (lifted.size() <= limits::TEST_BYTES).then_some(lifted)
}

fn edited(original: &[u8], edits: &[&Assignment]) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(original.len());
    let mut copied = 0;
    for Assignment { parameter, value } in edits {
        let start = parameter.piece.offset as usize;
        if start >= copied {
            bytes.extend_from_slice(original.get(copied..start)?);
            bytes.extend(spelling(value));
            copied = start + parameter.piece.length as usize;
        }
    }
    bytes.extend_from_slice(original.get(copied..)?);
    Some(bytes)
}

/// A value as it is written in an input.
pub fn spelling(value: &Value) -> Vec<u8> {
    match value {
        Value::Bytes(bytes) => bytes.clone(),
        Value::Signed(number) => number.to_string().into_bytes(),
        Value::Unsigned(number) => number.to_string().into_bytes(),
        Value::Absent => Vec::new(),
    }
}

/// Where the digits of `Content-Length` are, and how long the body is.
pub(crate) fn lengths(request: &[u8]) -> Option<(Range<usize>, usize)> {
    let (mut start, mut digits) = (0, None);
    for line in request.split_inclusive(|byte| *byte == b'\n') {
        let end = start + line.len();
        if matches!(line, b"\r\n" | b"\n") {
            return Some((digits?, request.len() - end));
        }
        if let Some((_, value)) =
            line.split_at_checked(HEADER.len()).filter(|(name, _)| name.eq_ignore_ascii_case(HEADER))
        {
            let first = end - value.trim_ascii_start().len();
            digits = Some(first..first + value.trim_ascii().len());
        }
        start = end;
    }
    None
}

/// Makes `Content-Length` follow the body from `before` to `after`. A change to the number itself was meant, and stays.
fn keep_content_length(before: &[u8], after: &mut Vec<u8>) -> Option<()> {
    let ((old_digits, old_body), (digits, body)) = (lengths(before)?, lengths(after)?);
    let declared: usize = core::str::from_utf8(&before[old_digits.clone()]).ok()?.parse().ok()?;
    // A seed that was typed into a file often ends in a newline that it does not count.
    let surplus = old_body.checked_sub(declared)?;
    if body != old_body && after[digits.clone()] == before[old_digits] {
        after.splice(digits, body.checked_sub(surplus)?.to_string().bytes());
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use alloc::{format, string::String};

    use super::*;

    fn kept(before: (&str, &str), after: (&str, &str)) -> String {
        let request = |(length, body)| format!("POST / HTTP/1.1\r\ncontent-LENGTH: {length}\r\nA: b\r\n\r\n{body}");
        let mut lifted = request(after).into_bytes();
        keep_content_length(request(before).as_bytes(), &mut lifted);
        let (digits, _) = lengths(&lifted).unwrap();
        String::from_utf8_lossy(&lifted[digits]).into()
    }

    #[test]
    fn the_length_follows_the_body_unless_it_was_wrong_or_changed() {
        assert_eq!(kept(("5", "u=bob"), ("5", "u=alexandra")), "11");
        assert_eq!(kept(("11", "u=alexandra\n"), ("11", "u=al\n")), "4");
        assert_eq!(kept(("5", "u=bob"), ("999", "u=alice")), "999");
        assert_eq!(kept(("70", "u=bob"), ("70", "u=alice")), "70");
        assert_eq!(kept(("", "u=bob"), ("", "u=alice")), "");
    }
}
