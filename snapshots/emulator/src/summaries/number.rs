//! `strtol`, `strtod` and their kin, which `atoi` and `scanf` call too.
//!
//! A sum over the digits could never reach a number with more of them. So in a guided search the result is a variable
//! of its own, and the driver spells its new value.

use std::collections::BTreeMap;

use spandrel_expr::VarId;

use super::{
    Note,
    call::{Call, Refusal, Summary},
};
use crate::Word;

/// A longer number is left to the real code.
const MAX_SPELLING: usize = 80;
/// The word that is offered for a text which is no number, or too large a one.
pub const PLAIN_NUMBER: &[u8] = b"1";

/// The variable for each text that was read as a number, by its first byte, its length and its spelling.
pub(super) type NumberVars = BTreeMap<(VarId, usize, Spelling), VarId>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spelling {
    Integer {
        base: u32,
        signed: bool,
    },
    /// The variable holds the bits of a `double`, or of a `float` in its lower half.
    Float {
        is_single: bool,
    },
}

struct Parsed {
    /// The sign and digits, but no blanks or prefix.
    start: usize,
    end: usize,
    spelling: Spelling,
    value: u64,
}

impl Call<'_, '_> {
    pub(super) fn number(&mut self, signed: bool, numbers: &mut NumberVars) -> Summary {
        let base = self.number_at(2)? as u32;
        self.parsed(numbers, |text| parse(text, base, signed))
    }

    pub(super) fn float(&mut self, is_single: bool, numbers: &mut NumberVars) -> Summary {
        let value = self.parsed(numbers, |text| parse_float(text, is_single))?;
        self.machine.set_float_register(0, value);
        Ok(Word::default())
    }

    fn parsed(&mut self, numbers: &mut NumberVars, parse: impl Fn(&[u8]) -> Option<Parsed>) -> Summary {
        if self.exact {
            return Err(Refusal::RealCode);
        }
        let (address, end_pointer) = (self.number_at(0)?, self.number_at(1)?);
        let text = self.string(address, MAX_SPELLING as u64)?;
        if !text.symbolic {
            return Err(Refusal::RealCode);
        }
        let Some(Parsed { start, end, spelling, value }) = parse(&text.bytes) else {
            let had = text.bytes.iter().copied().take_while(u8::is_ascii_alphanumeric).collect();
            let first = self.variable_at(address);
            self.note(Note::Word { first, had, word: PLAIN_NUMBER.to_vec() });
            return Err(Refusal::RealCode);
        };
        let first = self.variable_at(address + start as u64).ok_or(Refusal::RealCode)?;
        if end_pointer != 0 {
            self.machine.write(end_pointer, 8, Word::concrete(address + end as u64))?;
        }
        let had = text.bytes[start..end].to_vec();
        for word in [&b"x"[..], b"99999999999999999999"] {
            self.note(Note::Word { first: Some(first), had: had.clone(), word: word.to_vec() });
        }
        let variable =
            *numbers.entry((first, had.len(), spelling)).or_insert_with(|| self.machine.exprs_mut().new_var(64));
        self.machine.model_mut().set(variable, value);
        self.note(Note::Number { first, had, spelling, value: variable });
        let result = self.machine.exprs().var(variable);
        Ok(self.machine.word(result))
    }
}

/// The plain cases only: `None` if there is no number, or the real code would set `errno`.
fn parse(text: &[u8], base: u32, signed: bool) -> Option<Parsed> {
    let sign = text.iter().position(|byte| !matches!(byte, b' ' | b'\t'..=b'\r'))?;
    let negative = text[sign] == b'-';
    let after_sign = sign + usize::from(negative || text[sign] == b'+');
    let (base, digits) = match (base, &text[after_sign..]) {
        (0 | 16, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => (16, after_sign + 2),
        // Whether `0b` is a prefix depends on the library's version.
        (0 | 2, [b'0', b'b' | b'B', ..]) => return None,
        (0, [b'0', b'0'..=b'9', ..]) => (8, after_sign + 1),
        (0, _) => (10, after_sign),
        (2..=36, _) => (base, after_sign),
        _ => return None,
    };
    let end = digits + text[digits..].iter().take_while(|&&byte| char::from(byte).is_digit(base)).count();
    let spelling = Spelling::Integer { base, signed };
    let magnitude = u64::from_str_radix(str::from_utf8(&text[digits..end]).ok()?, base).ok()?;
    let has_prefix = digits > after_sign;
    if end == MAX_SPELLING || (signed && magnitude > i64::MAX as u64) || (negative && has_prefix) {
        return None;
    }
    let value = if negative { magnitude.wrapping_neg() } else { magnitude };
    Some(Parsed { start: if has_prefix { digits } else { sign }, end, spelling, value })
}

/// Only decimal numbers with a point, if any, that the real code reads in the same way and without setting `errno`.
fn parse_float(text: &[u8], is_single: bool) -> Option<Parsed> {
    let spelling = Spelling::Float { is_single };
    let start = text.iter().position(|byte| !matches!(byte, b' ' | b'\t'..=b'\r'))?;
    let end = start + text[start..].iter().take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)).count();
    let digits = str::from_utf8(&text[start..end]).ok()?;
    let (bits, is_normal) = match is_single {
        true => digits.parse().map(|value: f32| (value.to_bits().into(), value.is_normal())).ok()?,
        false => digits.parse().map(|value: f64| (value.to_bits(), value.is_normal())).ok()?,
    };
    let is_zero = !digits.contains(|digit| ('1'..='9').contains(&digit));
    let is_plain = end < MAX_SPELLING && !matches!(text[end..], [b'x' | b'X', ..]) && (is_normal || is_zero);
    is_plain.then_some(Parsed { start, end, spelling, value: bits })
}
