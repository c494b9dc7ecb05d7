//! Writing a number into a field.

use alloc::{format, vec::Vec};
use spandrel_context::Notation;

/// `value` in the manner of `old`: as wide if that is binary or padded with zeros, and in the same case.
/// `None` if it does not fit.
pub fn respelled(old: &[u8], notation: Notation, value: u64, keeps_width: bool) -> Option<Vec<u8>> {
    let width = if keeps_width || old.len() > 1 && old[0] == b'0' { old.len() } else { 0 };
    let spelling = match notation {
        Notation::LittleEndian | Notation::BigEndian | Notation::Leb128 => return notation.in_binary(value, old.len()),
        Notation::Decimal => format!("{value:0width$}").into_bytes(),
        Notation::Hexadecimal if old.iter().any(u8::is_ascii_uppercase) => format!("{value:0width$X}").into_bytes(),
        Notation::Hexadecimal => format!("{value:0width$x}").into_bytes(),
        Notation::Octal => format!("{value:0width$o}").into_bytes(),
    };
    (notation.read(&spelling) == Some(value)).then_some(spelling)
}
