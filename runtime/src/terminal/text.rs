//! Other programs' bytes as text that a terminal shows and does not act on.

use std::fmt::Write as _;
use std::path::Path;

/// Bytes as one line of text, with everything that a terminal would act on spelled out.
pub(crate) fn printable(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match character {
                '\n' | '\r' | '\t' => text.extend(character.escape_default()),
                _ if character.is_ascii_control() => drop(write!(text, "\\x{:02x}", character as u32)),
                _ if character.is_control() || reorders_text => text.extend(character.escape_unicode()),
                _ => text.push(character),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// Like `printable`, but backslashes are doubled, so that lines which differ never look alike.
pub(crate) fn exact_line(bytes: &[u8]) -> String {
    bytes.split(|byte| *byte == b'\\').map(printable).collect::<Vec<_>>().join(r"\\")
}

pub(crate) fn printable_path(path: &Path) -> String {
    printable(path.as_os_str().as_encoded_bytes())
}

/// Like `printable`, but line breaks stay.
pub(crate) fn printable_lines(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().split(|byte| *byte == b'\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// The start of `bytes` in quotes, and their number if there are more than `limit`.
pub(crate) fn excerpt(bytes: &[u8], limit: usize) -> String {
    match bytes.get(..limit).filter(|_| bytes.len() > limit) {
        Some(start) => format!("\"{}\"... ({} bytes)", printable(start), bytes.len()),
        None => format!("\"{}\"", printable(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_and_bad_bytes_become_text() {
        assert_eq!(printable(b"a\x1b[2J\r\n\xff\xc2\x9b\xe2\x80\xae\xc3\xa9"), r"a\x1b[2J\r\n\xff\u{9b}\u{202e}é");
    }
}
