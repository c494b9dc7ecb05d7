//! The one thing that a lift must know of HTTP: a body's length is also written in its head.

use alloc::{string::ToString, vec::Vec};
use core::ops::Range;

const HEADER: &[u8] = b"content-length:";

/// Where the digits of `Content-Length` are, and how long the body is.
fn lengths(request: &[u8]) -> Option<(Range<usize>, usize)> {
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
pub(crate) fn keep_content_length(before: &[u8], after: &mut Vec<u8>) -> Option<()> {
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
