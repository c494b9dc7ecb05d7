use alloc::{string::String, vec::Vec};

use super::{Fault, GrammarError};
use crate::text_file::{self, hex_byte};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token {
    Name(String),
    Text(Vec<u8>),
    Class(Vec<u8>),
    /// One of `=|()?*+;`. `::=` is `=`.
    Sign(u8),
}

/// Each with its line.
pub(super) fn tokens(text: &[u8]) -> Result<Vec<(usize, Token)>, GrammarError> {
    let mut tokens = Vec::new();
    for (line, mut rest) in (1..).zip(text_file::lines(text)) {
        while let Some(token) = next_token(&mut rest).map_err(|fault| GrammarError { line, fault })? {
            tokens.push((line, token));
        }
    }
    Ok(tokens)
}

fn next_token(rest: &mut &[u8]) -> Result<Option<Token>, Fault> {
    let line = rest.trim_ascii_start();
    let Some((&first, after)) = line.split_first() else { return Ok(None) };
    *rest = after;
    let name_length =
        |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)).count();
    let name = |text: &[u8]| Token::Name(String::from_utf8_lossy(&text[..name_length(text)]).into());
    Ok(Some(match first {
        b'#' => return Ok(None),
        b'"' | b'\'' => Token::Text(quoted(rest, first)?.into_iter().map(|(byte, _)| byte).collect()),
        b'[' => Token::Class(class(&quoted(rest, b']')?)?),
        b'=' | b'|' | b'(' | b')' | b'?' | b'*' | b'+' | b';' => Token::Sign(first),
        b':' if after.starts_with(b":=") => {
            *rest = &after[2..];
            Token::Sign(b'=')
        }
        b'<' if name_length(after) > 0 => {
            *rest = after[name_length(after)..].strip_prefix(b">").ok_or(Fault::Unclosed(b'>'))?;
            name(after)
        }
        b'a'..=b'z' | b'A'..=b'Z' | b'_' => {
            *rest = &line[name_length(line)..];
            name(line)
        }
        _ => return Err(Fault::Unexpected(first)),
    }))
}

/// The bytes up to `closer`, each with whether it was escaped.
fn quoted(rest: &mut &[u8], closer: u8) -> Result<Vec<(u8, bool)>, Fault> {
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match **rest {
            [] => return Err(Fault::Unclosed(closer)),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'x', high, low, ..] => (hex_byte(high, low).ok_or(Fault::Escape)?, 4),
            [b'\\', sign, ..] if sign.is_ascii_punctuation() => (sign, 2),
            [b'\\', ..] => return Err(Fault::Escape),
            [byte, ..] => (byte, 1),
        };
        *rest = &rest[length..];
        if (byte, length) == (closer, 1) {
            return Ok(bytes);
        }
        bytes.push((byte, length > 1));
    }
}

/// After a first `^`, the printable characters that are not listed.
fn class(inside: &[(u8, bool)]) -> Result<Vec<u8>, Fault> {
    let negated = inside.strip_prefix(&[(b'^', false)]);
    let (mut rest, mut is_listed) = (negated.unwrap_or(inside), [false; 256]);
    loop {
        let (low, high, length) = match *rest {
            [] => break,
            [(low, _), (b'-', false), (high, _), ..] if low > high => return Err(Fault::Class),
            [(low, _), (b'-', false), (high, _), ..] => (low, high, 3),
            [(byte, _), ..] => (byte, byte, 1),
        };
        is_listed[low.into()..=high.into()].fill(true);
        rest = &rest[length..];
    }
    let all = if negated.is_some() { b' '..=b'~' } else { 0..=u8::MAX };
    let bytes: Vec<u8> = all.filter(|&byte| is_listed[usize::from(byte)] == negated.is_none()).collect();
    if bytes.is_empty() { Err(Fault::Class) } else { Ok(bytes) }
}
