//! Text that no test need hold yet.

use alloc::{format, string::ToString, vec, vec::Vec};

use super::material::{Material, WordList};
use super::spans;
use crate::format::v1::random::Random;

const SIGNS: &[u8] = b"!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~";
/// The sizes that programmers pick for buffers and tables.
const ROUND_SIZES: [u32; 18] = [10, 16, 20, 32, 50, 64, 80, 100, 100, 128, 200, 255, 256, 500, 512, 1000, 1024, 4096];

pub(super) fn byte_of(choices: &[u8], random: &mut Random) -> u8 {
    choices[random.below(choices.len())]
}

pub(super) fn letter(random: &mut Random) -> u8 {
    (if random.one_in(3) { b'A' } else { b'a' }) + random.below(26) as u8
}

pub(in crate::format) fn character(random: &mut Random) -> u8 {
    match random.below(16) {
        0..6 => letter(random),
        6..12 => byte_of(SIGNS, random),
        12 | 13 => b'0' + random.below(10) as u8,
        14 => byte_of(b"  \n\n\t", random),
        _ => byte_of(b" \n\t\r\0\x08\x0c\x1b\x7f\x80\xff", random),
    }
}

pub(super) fn operator(material: Material, random: &mut Random) -> Vec<u8> {
    if random.one_in(3) { vec![byte_of(SIGNS, random)] } else { material.listed(WordList::Operators, random).into() }
}

pub(super) fn brackets<'a>(material: Material<'a>, random: &mut Random) -> [&'a [u8]; 2] {
    let (pairs, _) = material.list(WordList::Brackets).as_chunks::<2>();
    random.pick(pairs).map_or([&[], &[]], |[opener, closer]| [opener, closer])
}

pub(super) fn number(material: Material, random: &mut Random) -> Vec<u8> {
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
        18 => return material.listed(WordList::Numbers, random).into(),
        _ => return [random.below(20).to_string().as_bytes(), material.listed(WordList::Units, random)].concat(),
    };
    text.into_bytes()
}

/// Numbers and ranges, as in `1,3-5,7-`.
fn number_list(material: Material, random: &mut Random) -> Vec<u8> {
    let (between, within) = (byte_of(b",,,, :;", random), byte_of(b"-----:.~/", random));
    let item = |_| match random.below(6) {
        0 => [number(material, random), vec![within]].concat(),
        1 => [vec![within], number(material, random)].concat(),
        2 | 3 => [number(material, random), vec![within], number(material, random)].concat(),
        _ => number(material, random),
    };
    let items: Vec<_> = (0..4).map(item).collect();
    items[..1 + random.below(4)].join(&between)
}

pub(super) fn word(material: Material, random: &mut Random) -> Vec<u8> {
    let known = match random.below(6) {
        0 | 1 => material.keyword(random),
        4 => Some(material.listed(WordList::Keywords, random)),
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
        8..11 => number(material, random),
        11..14 => operator(material, random),
        14 | 15 => material.listed(WordList::Patterns, random).into(),
        16 => [b"\\", material.listed(WordList::Escapes, random)].concat(),
        17 => vec![b'\\', character(random)],
        18 => material.listed(WordList::Characters, random).into(),
        _ => vec![character(random)],
    }
}

/// Operands joined as infix, postfix, a call or an index, nested up to `depth`.
pub(super) fn expression(material: Material, depth: usize, random: &mut Random) -> Vec<u8> {
    let Some(depth) = depth.checked_sub(1) else {
        return if random.one_in(2) { number(material, random) } else { word(material, random) };
    };
    let operand = |random: &mut Random| expression(material, random.below(depth + 1), random);
    let (first, second) = (operand(random), operand(random));
    match random.below(8) {
        0..3 => [first, operator(material, random), second].concat(),
        3 => [first, second, vec![character(random)]].join(&b' '),
        4 => [word(material, random), first].join(&b' '),
        5 => [&word(material, random)[..], b"(", &first, b")"].concat(),
        6 => [atom(material, random), atom(material, random)].concat(),
        _ => {
            let [opener, closer] = brackets(material, random);
            [if random.one_in(2) { &first[..] } else { &[] }, opener, &second, closer].concat()
        }
    }
}

/// What an option might take.
pub(super) fn value(material: Material, random: &mut Random) -> Vec<u8> {
    match random.below(16) {
        0..4 => number(material, random),
        4 | 5 => number_list(material, random),
        6 | 7 => vec![character(random)],
        8 => Vec::new(),
        9 | 10 => word(material, random),
        11 => (0..1 + random.below(4)).flat_map(|_| atom(material, random)).collect(),
        12 => path(material, random),
        _ => {
            let part = material.part(true, random);
            if part.len() > 256 { number(material, random) } else { part.strip_suffix(b"\n").unwrap_or(part).into() }
        }
    }
}

/// Mostly one of the test's files; else stdin, a folder, an empty device or a name that is free.
pub(super) fn path(material: Material, random: &mut Random) -> Vec<u8> {
    match random.pick(&material.parent.files).filter(|_| !random.one_in(3)) {
        Some(file) => file.path.clone(),
        None => material.listed(WordList::Paths, random).into(),
    }
}
