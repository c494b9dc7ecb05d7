//! Text that no test need hold yet: what command lines and small languages have in common.

use alloc::{format, string::ToString, vec, vec::Vec};

use super::{editor::Material, spans};
use crate::random::Random;

const SIGNS: &[u8] = b"!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~";
const OPERATORS: &str = "+ - * / % ^ = < > == != <= >= && || ++ -- += -= *= /= << >> ! , ; : . .. | & ~ ?";
/// Pieces of POSIX and Perl regular expressions, and of formats.
const PATTERNS: &str = concat!(
    r". .* * ^ $ + ? \+ \? \| | \1 \2 & \w \W \s \S \b \B \< \> \` \' %s %d ",
    r"{2} {1,} {,2} {0} \{1,2\} \{2,\} \{0\} (a|b) (.*) () \(a\|b\) \(.\) \(.*\) \(\) ",
    r"[a-z] [^a] [0-9]* []a] [a-] [[:alpha:]] [[:space:]] [[:upper:]] [^[:digit:]] [[.a.]] [[=a=]]",
);
/// Words that many programming languages share. A lexer's tables hide them from the search for tokens.
const KEYWORDS: &str = concat!(
    "if if else for for while while do return break continue switch case end function def define var let auto void ",
    "print read length sqrt exit quit true false null and or not in",
);
const BRACKETS: &str = r#"( ) ( ) ( ) [ ] [ ] { } { } " " ' ' / / < > \( \) /* */ ${ }"#;
const ESCAPES: &str = r"n n t r 0 \ a b f v x41 xff 101 377 u00e9 o101 d065 cA e U L E u l";
/// The sizes that programmers pick for buffers and tables.
const ROUND_SIZES: [u32; 18] = [10, 16, 20, 32, 50, 64, 80, 100, 100, 128, 200, 255, 256, 500, 512, 1000, 1024, 4096];
/// UTF-8 of two, three and four bytes, a combining mark, a BOM, and four sequences that are not valid.
const WIDE: [&[u8]; 9] = [
    b"\xc3\xa9",
    b"\xe4\xb8\xad",
    b"\xf0\x9f\x98\x80",
    b"\xcc\x81",
    b"\xef\xbb\xbf",
    b"\xc3",
    b"\xe4\xb8",
    b"\xed\xa0\x80",
    b"\xff",
];

/// One of the space-separated `choices`.
pub(super) fn one_of(choices: &'static str, random: &mut Random) -> &'static [u8] {
    let index = random.below(choices.split(' ').count());
    choices.split(' ').nth(index).unwrap_or_default().as_bytes()
}

pub(super) fn byte_of(choices: &[u8], random: &mut Random) -> u8 {
    choices[random.below(choices.len())]
}

pub(super) fn letter(random: &mut Random) -> u8 {
    (if random.one_in(3) { b'A' } else { b'a' }) + random.below(26) as u8
}

pub(super) fn character(random: &mut Random) -> u8 {
    match random.below(16) {
        0..6 => letter(random),
        6..12 => byte_of(SIGNS, random),
        12 | 13 => b'0' + random.below(10) as u8,
        14 => byte_of(b"  \n\n\t", random),
        _ => byte_of(b" \n\t\r\0\x08\x0c\x1b\x7f\x80\xff", random),
    }
}

pub(super) fn operator(random: &mut Random) -> Vec<u8> {
    if random.one_in(3) { vec![byte_of(SIGNS, random)] } else { one_of(OPERATORS, random).into() }
}

pub(super) fn brackets(random: &mut Random) -> [&'static [u8]; 2] {
    let mut from_opener = BRACKETS.split(' ').skip(random.below(BRACKETS.split(' ').count() / 2) * 2);
    [(); 2].map(|()| from_opener.next().unwrap_or_default().as_bytes())
}

pub(super) fn number(random: &mut Random) -> Vec<u8> {
    let text = match random.below(23) {
        20.. => {
            let size = ROUND_SIZES[random.below(ROUND_SIZES.len())];
            [size, size, size, size - 1, size + 1][random.below(5)].to_string()
        }
        0..7 => random.below(10).to_string(),
        7..10 => random.below(130).to_string(),
        10 => (8 * random.below(80)).to_string(),
        11 => format!("-{}", random.below(12)),
        12 => ((1_u32 << random.below(17)) + random.below(3) as u32 - 1).to_string(),
        13 => {
            let bits = [7, 8, 15, 16, 31, 31, 32, 32, 63, 63, 64, 64][random.below(12)];
            let sign = if random.one_in(4) { "-" } else { "" };
            format!("{sign}{}", (1_u128 << bits) + random.below(3) as u128 - 1)
        }
        14 => (random.bits() >> random.below(64)).to_string(),
        15 => return (0..1 << random.below(9)).map(|_| b'0' + random.below(10) as u8).collect(),
        16 | 17 => format!("{}.{}", random.below(12), random.bits() % 10_u64.pow(1 + random.below(6) as u32)),
        18 => return one_of("0 00 0.0 .5 .001 -0 +1 010 0x1F FF 1e3 1e-9 1e999 inf nan", random).into(),
        _ => return [random.below(20).to_string().as_bytes(), one_of("k K M G b c s % KiB MB E Y", random)].concat(),
    };
    text.into_bytes()
}

/// Numbers and ranges, as in `1,3-5,7-`.
fn number_list(random: &mut Random) -> Vec<u8> {
    let (between, within) = (byte_of(b",,,, :;", random), byte_of(b"-----:.~/", random));
    let item = |_| match random.below(6) {
        0 => [number(random), vec![within]].concat(),
        1 => [vec![within], number(random)].concat(),
        2 | 3 => [number(random), vec![within], number(random)].concat(),
        _ => number(random),
    };
    let items: Vec<_> = (0..4).map(item).collect();
    items[..1 + random.below(4)].join(&between)
}

pub(super) fn word(material: Material, random: &mut Random) -> Vec<u8> {
    let known = match random.below(6) {
        0 | 1 => material.keyword(random),
        4 => Some(one_of(KEYWORDS, random)),
        2 | 3 => {
            let part = material.part(random.one_in(4), random);
            spans::operand(part, random).map(|range| &part[range])
        }
        _ => None,
    };
    known.map_or_else(|| vec![letter(random)], Vec::from)
}

/// The smallest piece of text that may mean something.
pub(super) fn atom(material: Material, random: &mut Random) -> Vec<u8> {
    match random.below(20) {
        0..5 => word(material, random),
        5..8 => vec![letter(random)],
        8..11 => number(random),
        11..14 => operator(random),
        14 | 15 => one_of(PATTERNS, random).into(),
        16 => [b"\\", one_of(ESCAPES, random)].concat(),
        17 => vec![b'\\', character(random)],
        18 => WIDE[random.below(WIDE.len())].into(),
        _ => vec![character(random)],
    }
}

/// Operands joined as infix, postfix, a call or an index, nested up to `depth`.
pub(super) fn expression(material: Material, depth: usize, random: &mut Random) -> Vec<u8> {
    let Some(depth) = depth.checked_sub(1) else {
        return if random.one_in(2) { number(random) } else { word(material, random) };
    };
    let operand = |random: &mut Random| expression(material, random.below(depth + 1), random);
    let (first, second) = (operand(random), operand(random));
    match random.below(8) {
        0..3 => [first, operator(random), second].concat(),
        3 => [first, second, vec![character(random)]].join(&b' '),
        4 => [word(material, random), first].join(&b' '),
        5 => [&word(material, random)[..], b"(", &first, b")"].concat(),
        6 => [atom(material, random), atom(material, random)].concat(),
        _ => {
            let [opener, closer] = brackets(random);
            [if random.one_in(2) { &first[..] } else { &[] }, opener, &second, closer].concat()
        }
    }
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
            b'V' => variable(text, random),
            b'N' => name(text, random),
            b'W' => word(material, random),
            b'K' if random.one_in(3) => word(material, random),
            b'K' => one_of(KEYWORDS, random).into(),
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

fn variable(text: &[u8], random: &mut Random) -> Vec<u8> {
    let index = random.one_in(4).then(|| [&b"["[..], &number(random), b"]"].concat());
    [name(text, random), index.unwrap_or_default()].concat()
}

fn term(text: &[u8], material: Material, random: &mut Random) -> Vec<u8> {
    match random.below(8) {
        0..4 => number(random),
        4 => [b"-", &number(random)[..]].concat(),
        5 => [&word(material, random)[..], b"(", &number(random), b")"].concat(),
        _ => variable(text, random),
    }
}

/// What an option might take.
pub(super) fn value(material: Material, random: &mut Random) -> Vec<u8> {
    match random.below(16) {
        0..4 => number(random),
        4 | 5 => number_list(random),
        6 | 7 => vec![character(random)],
        8 => Vec::new(),
        9 | 10 => word(material, random),
        11 => (0..1 + random.below(4)).flat_map(|_| atom(material, random)).collect(),
        12 => path(material, random),
        _ => {
            let part = material.part(true, random);
            if part.len() > 256 { number(random) } else { part.strip_suffix(b"\n").unwrap_or(part).into() }
        }
    }
}

/// Mostly one of the test's files; else stdin, a folder, an empty device or a name that is free.
pub(super) fn path(material: Material, random: &mut Random) -> Vec<u8> {
    match random.pick(&material.parent.files).filter(|_| !random.one_in(3)) {
        Some(file) => file.path.clone(),
        None => one_of("- - - . new no/such /dev/null", random).into(),
    }
}
