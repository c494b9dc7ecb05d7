//! Text files as any editor saves them.

pub const BOM: &[u8] = b"\xef\xbb\xbf";

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(BOM).unwrap_or(text)
}

/// Each ends in LF, CR LF, CR or the end of the text.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = without_bom(text);
    core::iter::from_fn(move || {
        let (line, after) = rest.split_at(rest.iter().take_while(|byte| !b"\r\n".contains(byte)).count());
        let is_line = !rest.is_empty();
        rest = after.strip_prefix(b"\r\n").or(after.get(1..)).unwrap_or_default();
        is_line.then_some(line)
    })
}

pub(crate) fn hex_byte(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8)
}

#[cfg(test)]
mod tests {
    use alloc::format;

    use super::lines;

    #[test]
    fn every_line_end_gives_the_same_lines() {
        for end in ["\n", "\r\n", "\r"] {
            for text in [format!("a{end}{end}b"), format!("\u{feff}a{end}{end}b{end}")] {
                assert!(lines(text.as_bytes()).eq([&b"a"[..], b"", b"b"]), "{text:?}");
            }
        }
        assert_eq!(lines(b"").count(), 0);
    }
}
