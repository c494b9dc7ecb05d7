//! Values in fields of a fixed width. One of another length would move all that follows.

use std::ops::Range;

/// One NUL only ends a string.
const LEAST_NULS: usize = 2;
const MAX_FIELD_BYTES: usize = 256;

/// What to replace, and with what, to put `value` in the place of `old`. NULs after it make up for its length.
pub(crate) fn within_nuls(text: &[u8], old: Range<usize>, mut value: Vec<u8>) -> (Range<usize>, Vec<u8>) {
    let growth = value.len().saturating_sub(old.len());
    let needed = text.get(old.end..old.end + LEAST_NULS.max(growth + 1));
    if old.len() > MAX_FIELD_BYTES || !needed.is_some_and(|after| after.iter().all(|&byte| byte == 0)) {
        return (old, value);
    }
    value.resize(old.len() + growth, 0);
    (old.start..old.end + growth, value)
}

/// `number` with as many digits as `old`, if zeros fill that.
pub(crate) fn behind_zeros(old: &[u8], number: Vec<u8>) -> Vec<u8> {
    let is_plain = |text: &[u8]| text.iter().all(u8::is_ascii_hexdigit);
    let is_filled = old.starts_with(b"0") && is_plain(old) && is_plain(&number);
    let zeros = if is_filled { old.len().saturating_sub(number.len()) } else { 0 };
    [vec![b'0'; zeros], number].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_padded_string_keeps_its_width_and_its_end() {
        let put = |text: &str, value: &str| {
            let mut text = Vec::from(text);
            let (range, bytes) = within_nuls(&text, 0..3, value.into());
            text.splice(range, bytes);
            String::from_utf8(text).unwrap().replace('\0', "_")
        };
        assert_eq!(
            ["a", "abcde", "abcdef"].map(|value| put("one\0\0\0x", value)),
            ["a_____x", "abcde_x", "abcdef___x"]
        );
        assert_eq!(["one\0x", "one"].map(|text| put(text, "a")), ["a_x", "a"]);
    }

    #[test]
    fn only_an_integer_with_zeros_in_front_gets_them_again() {
        for (old, number, new) in [("0017", "5", "0005"), ("0017", "-5", "-5"), ("1017", "5", "5"), ("0.25", "5", "5")]
        {
            assert_eq!(behind_zeros(old.as_bytes(), number.into()), new.as_bytes());
        }
    }
}
