//! What a lift must know of HTTP: a form's values are encoded.

use core::ops::Range;

const FORM_TYPE: &[u8] = b"application/x-www-form-urlencoded";

/// Whether `piece` lies within one name or value of the query, or of a form in the body.
pub(crate) fn is_in_form_field(request: &[u8], piece: Range<usize>) -> bool {
    let is_in_query = || {
        let (method, rest) = request.split_at(request.iter().position(|byte| *byte == b' ')? + 1);
        let target = rest.split(u8::is_ascii_whitespace).next()?;
        let query = method.len() + target.iter().position(|byte| *byte == b'?')? + 1;
        Some(query <= piece.start && piece.end <= method.len() + target.len())
    };
    let is_in_body = || {
        let mut lines = request.split_inclusive(|byte| *byte == b'\n');
        let head: usize = lines.by_ref().take_while(|line| !matches!(*line, b"\n" | b"\r\n")).map(<[u8]>::len).sum();
        let head = lines.next().map(|_| &request[..head])?;
        Some(
            head.len() <= piece.start && head.windows(FORM_TYPE.len()).any(|text| text.eq_ignore_ascii_case(FORM_TYPE)),
        )
    };
    request.get(piece.clone()).is_some_and(|text| !text.iter().any(|byte| b"&=".contains(byte)))
        && (is_in_query() == Some(true) || is_in_body() == Some(true))
}

#[cfg(test)]
mod tests {
    use alloc::format;

    use super::*;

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
