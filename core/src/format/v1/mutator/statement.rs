//! Only old journals use this, since it guesses at one kind of language.

use alloc::{vec, vec::Vec};

use super::invent::{byte_of, number, word};
use super::material::{Material, WordList};
use super::spans;
use crate::format::v1::random::Random;

/// One of the space-separated `choices`.
fn one_of(choices: &'static str, random: &mut Random) -> &'static [u8] {
    let index = random.below(choices.split(' ').count());
    choices.split(' ').nth(index).unwrap_or_default().as_bytes()
}

/// A statement of a language in the manner of C. Its names are the `text`'s, so that they may be defined.
pub(super) fn statement(text: &[u8], material: Material, depth: usize, random: &mut Random) -> Vec<u8> {
    const SHAPES: &str = "V=T V=T V=T VOT TOT TOT TOT V++ --V V-- ++V V+=T W(T) N(T) N(T,T) N(N[]) W_T W W_V,V W_\"N\" \
        K(TOT)_S K(T){S}_K_{S} K(V=T;V<T;V++)_S K(T)_{S;K} {S;S} K_N(N){S;K(T)} K_N(N[],N){K_V;S} S;S";
    let mut statement = Vec::new();
    for &sign in if depth == 0 { one_of("V=T TOT W V++", random) } else { one_of(SHAPES, random) } {
        statement.extend(match sign {
            b'S' => self::statement(text, material, depth - 1, random),
            b'T' => term(text, material, random),
            b'V' => variable(text, material, random),
            b'N' => name(text, random),
            b'W' => word(material, random),
            b'K' if random.one_in(3) => word(material, random),
            b'K' => material.listed(WordList::Keywords, random).into(),
            b'O' => one_of("+ - * / % ^ < > == != <= >= && ||", random).into(),
            b'_' => vec![b' '],
            _ => vec![sign],
        });
    }
    statement
}

fn name(text: &[u8], random: &mut Random) -> Vec<u8> {
    let known = spans::operand(text, random).map(|range| &text[range]).filter(|word| word[0].is_ascii_alphabetic());
    known.map_or_else(|| vec![byte_of(b"abfx", random)], Vec::from)
}

fn variable(text: &[u8], material: Material, random: &mut Random) -> Vec<u8> {
    let index = random.one_in(4).then(|| [&b"["[..], &number(material, random), b"]"].concat());
    [name(text, random), index.unwrap_or_default()].concat()
}

fn term(text: &[u8], material: Material, random: &mut Random) -> Vec<u8> {
    match random.below(8) {
        0..4 => number(material, random),
        4 => [b"-", &number(material, random)[..]].concat(),
        5 => [&word(material, random)[..], b"(", &number(material, random), b")"].concat(),
        _ => variable(text, material, random),
    }
}
