//! What a lift must know of HTTP: a body's length is also written in its head, and a form's values are encoded.

use alloc::{format, string::ToString, vec::Vec};
use core::ops::Range;

const HEADER: &[u8] = b"content-length:";
const FORM_TYPE: &[u8] = b"application/x-www-form-urlencoded";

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

/// Whether `piece` lies within one name or value of the query, or of a form in the body.
pub(crate) fn is_in_form_field(request: &[u8], piece: Range<usize>) -> bool {
    let is_in_query = || {
        let (method, rest) = request.split_at(request.iter().position(|byte| *byte == b' ')? + 1);
        let target = rest.split(u8::is_ascii_whitespace).next()?;
        let query = method.len() + target.iter().position(|byte| *byte == b'?')? + 1;
        Some(query <= piece.start && piece.end <= method.len() + target.len())
    };
    let is_in_body = || {
        let head = &request[..request.len() - lengths(request)?.1];
        Some(
            head.len() <= piece.start && head.windows(FORM_TYPE.len()).any(|text| text.eq_ignore_ascii_case(FORM_TYPE)),
        )
    };
    request.get(piece.clone()).is_some_and(|text| !text.iter().any(|byte| b"&=".contains(byte)))
        && (is_in_query() == Some(true) || is_in_body() == Some(true))
}

pub(crate) fn percent_encoded(text: &[u8]) -> Vec<u8> {
    let spelling = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => [byte].to_vec(),
        false => format!("%{byte:02X}").into_bytes(),
    };
    text.iter().flat_map(spelling).collect()
}

#[cfg(test)]
mod tests {
    use alloc::string::String;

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

    #[test]
    fn fields_are_in_the_query_and_in_a_body_that_is_a_form() {
        let is_field = |kind: &str, text: &str| {
            let head = format!("POST /path?q=query HTTP/1.1\r\nContent-Type: {kind}\r\nContent-Length: 9\r\n\r\n");
            let request = head + "u=bob&p=x";
            let start = request.find(text).unwrap();
            is_in_form_field(request.as_bytes(), start..start + text.len())
        };
        let form = "Application/X-WWW-Form-Urlencoded";
        assert!(is_field(form, "query") && is_field(form, "bob") && is_field("text/plain", "query"));
        assert!(!is_field("text/plain", "bob"));
        assert!(!["path", "query H", "Content", "bob&p"].into_iter().any(|text| is_field(form, text)));
    }
}
