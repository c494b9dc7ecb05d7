//! Random pieces of a part. None splits the whole part up, so a large seed costs little more than its copy.

use core::ops::Range;

use crate::format::v1::random::Random;

pub(super) type Finder = fn(&[u8], &mut Random) -> Option<Range<usize>>;

/// How far a search goes from its random start.
pub(super) const REACH: usize = 1024;

pub(in crate::format) fn is_text(bytes: &[u8]) -> bool {
    let sample = &bytes[..bytes.len().min(REACH)];
    sample.iter().filter(|byte| !byte.is_ascii_graphic() && !byte.is_ascii_whitespace()).count() <= sample.len() / 4
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Letter,
    Digit,
    Space,
    Sign,
}

pub(super) fn class(byte: u8) -> Class {
    match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.. => Class::Letter,
        b'0'..=b'9' => Class::Digit,
        b' ' | b'\t' | b'\r' | b'\n' => Class::Space,
        _ => Class::Sign,
    }
}

fn index(bytes: &[u8], random: &mut Random) -> Option<usize> {
    (!bytes.is_empty()).then(|| random.below(bytes.len()))
}

/// The first byte that is `wanted` from a random place on, going round at the end.
fn search(bytes: &[u8], random: &mut Random, wanted: impl Fn(u8) -> bool) -> Option<usize> {
    let start = index(bytes, random)?;
    (start..bytes.len()).chain(0..start).take(REACH).find(|&at| wanted(bytes[at]))
}

fn run_around(bytes: &[u8], at: usize, belongs: impl Fn(u8) -> bool) -> Range<usize> {
    let before = bytes[..at].iter().rev().take(REACH).take_while(|&&byte| belongs(byte)).count();
    let after = bytes[at..].iter().take(REACH).take_while(|&&byte| belongs(byte)).count();
    at - before..at + after
}

fn lexeme_at(bytes: &[u8], at: usize) -> Range<usize> {
    match class(bytes[at]) {
        Class::Sign | Class::Space => at..at + 1,
        wanted => run_around(bytes, at, |byte| class(byte) == wanted),
    }
}

pub(super) fn byte(bytes: &[u8], random: &mut Random) -> Option<Range<usize>> {
    index(bytes, random).map(|at| at..at + 1)
}

/// Any bytes, mostly few.
pub(super) fn chunk(bytes: &[u8], random: &mut Random) -> Option<Range<usize>> {
    let start = index(bytes, random)?;
    let longest = [2, 4, 4, 8, 8, 16, 32, 128, REACH][random.below(9)];
    Some(start..start + 1 + random.below(longest.min(bytes.len() - start)))
}

/// A word, a number or one sign.
pub(super) fn lexeme(bytes: &[u8], random: &mut Random) -> Option<Range<usize>> {
    search(bytes, random, |byte| class(byte) != Class::Space).map(|at| lexeme_at(bytes, at))
}

pub(super) fn number(bytes: &[u8], random: &mut Random) -> Option<Range<usize>> {
    search(bytes, random, |byte| class(byte) == Class::Digit).map(|at| lexeme_at(bytes, at))
}

/// A word or a number.
pub(super) fn operand(bytes: &[u8], random: &mut Random) -> Option<Range<usize>> {
    search(bytes, random, |byte| byte.is_ascii_alphanumeric()).map(|at| lexeme_at(bytes, at))
}

/// A few lexemes in a row.
pub(super) fn phrase(bytes: &[u8], random: &mut Random) -> Option<Range<usize>> {
    let mut range = lexeme(bytes, random)?;
    for _ in 0..random.below(8) {
        if bytes.get(range.end).is_some_and(|&byte| byte != b'\n') {
            range.end = lexeme_at(bytes, range.end).end;
        }
    }
    Some(range)
}

/// With its line feed, if it has one.
pub(super) fn line(bytes: &[u8], random: &mut Random) -> Option<Range<usize>> {
    let range = run_around(bytes, index(bytes, random)?, |byte| byte != b'\n');
    Some(range.start..bytes.len().min(range.end + 1))
}

/// From a bracket or quote to its partner, both included.
pub(super) fn group(bytes: &[u8], random: &mut Random) -> Option<Range<usize>> {
    const OPENERS: &[u8] = b"([{<\"'/";
    const CLOSERS: &[u8] = b")]}>\"'/";
    let start = search(bytes, random, |byte| OPENERS.contains(&byte))?;
    let closer = CLOSERS[OPENERS.iter().position(|&opener| opener == bytes[start])?];
    let mut depth = 1;
    let end = (start + 1..bytes.len()).take(REACH).find(|&at| {
        depth += if bytes[at] == closer { -1 } else { i32::from(bytes[at] == bytes[start]) };
        depth == 0
    })?;
    Some(start..end + 1)
}

/// A piece that is likely to be a whole in the text's syntax.
pub(super) fn unit(bytes: &[u8], random: &mut Random) -> Option<Range<usize>> {
    let finder = [lexeme, phrase, phrase, group, line][random.below(5)];
    finder(bytes, random).or_else(|| phrase(bytes, random))
}
