//! Tells copies from chance matches: change the piece, run the program again, and see whether the value follows.
//!
//! One run judges all matches at once. Only if the change keeps the program from making the call is it split up.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use spandrel_context::{Assignment, Context, Encoding, Location, Parameter, Part, Piece, Tally, Value};

use super::index::parse_decimal;
use crate::Input;

/// The most system runs that one mapping takes.
const MAX_PROBES: usize = 10;
/// A longer copy is judged by this many bytes in its middle.
const WINDOW: u32 = 8;
/// Places this near to each other are read as one.
const MERGED_GAP: u64 = 64;

/// One system run that [`weed_out`] asks for.
pub struct Probe {
    /// Changes to the test. None alters a length.
    pub assignments: Vec<Assignment>,
    /// What to read at the carved call, and how many bytes of it.
    pub places: Vec<(Location, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Follows,
    Untested,
    Chance,
}

type InputByte = (Part, u32);

/// The matches that are real, no two in one place. `run` gives the bytes at a probe's places, or `None` if the changed
/// test does not make the call.
pub fn weed_out(
    context: &Context,
    inputs: &[Input],
    matches: &[Parameter],
    tally: &mut Tally,
    mut run: impl FnMut(&Probe) -> Option<Vec<Vec<u8>>>,
) -> Vec<Parameter> {
    let parts: BTreeMap<Part, &[u8]> = inputs.iter().map(|input| (input.part, input.bytes)).collect();
    let known = |parameter: &Parameter| if is_given(context, parameter) { Verdict::Follows } else { Verdict::Untested };
    let mut verdicts: Vec<Verdict> = matches.iter().map(known).collect();
    let doubtful = || matches.iter().filter(|parameter| !is_given(context, parameter));
    let places = places_of(doubtful());
    let all: BTreeSet<InputByte> =
        doubtful().flat_map(|found| bytes_to_change(found).map(|offset| (found.piece.part, offset))).collect();
    let mut groups = VecDeque::from([alterations(&parts, all)]);
    for _ in 0..MAX_PROBES {
        let Some(group) = groups.pop_front().filter(|group| !group.is_empty()) else { break };
        let probe = Probe { assignments: assignments_for(&group), places: places.clone() };
        let Some(values) = run(&probe) else {
            groups.extend(split(&group));
            continue;
        };
        for (parameter, verdict) in matches.iter().zip(&mut verdicts) {
            if *verdict != Verdict::Chance
                && !is_given(context, parameter)
                && let Some(expected) = expected_value(parameter, parts[&parameter.piece.part], &group)
            {
                let follows = observed(&places, &values, window_of(parameter).0).starts_with(&expected);
                *verdict = if follows { Verdict::Follows } else { Verdict::Chance };
            }
        }
    }
    choose(&parts, matches, &verdicts, tally)
}

/// An argument or variable in its original place needs no proof.
fn is_given(context: &Context, parameter: &Parameter) -> bool {
    let Parameter { location, piece, encoding } = *parameter;
    let is_here = |&(part, address): &(Part, u64)| {
        part == piece.part && location == Location::Memory(address + u64::from(piece.offset))
    };
    encoding == Encoding::Bytes && context.strings.iter().any(is_here)
}

/// The place by which a match is judged, and the input that it holds.
fn window_of(parameter: &Parameter) -> (Location, Range<u32>) {
    let Piece { offset, length, .. } = parameter.piece;
    match (parameter.location, parameter.encoding) {
        (Location::Memory(address), Encoding::Bytes) if length > WINDOW => {
            let skipped = (length - WINDOW) / 2;
            (Location::Memory(address + u64::from(skipped)), offset + skipped..offset + skipped + WINDOW)
        }
        (location, _) => (location, offset..offset + length),
    }
}

/// As little as will do, so that the program is likely to take the same way.
fn bytes_to_change(parameter: &Parameter) -> Range<u32> {
    let (location, window) = window_of(parameter);
    match (location, parameter.encoding) {
        (_, Encoding::Decimal { .. }) => window.end - 1..window.end,
        (Location::Memory(_), _) if parameter.piece.length > WINDOW => window.start + 3..window.start + 6,
        _ => window,
    }
}

/// A new value of the same kind for each byte. Equal bytes get different ones, which tells them apart.
fn alterations(parts: &BTreeMap<Part, &[u8]>, bytes: BTreeSet<InputByte>) -> Vec<(InputByte, u8)> {
    let is_text =
        |part: &[u8]| part.iter().take(1024).all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    let texts: BTreeSet<Part> = parts.iter().filter(|(_, bytes)| is_text(bytes)).map(|(part, _)| *part).collect();
    let mut met = [0_usize; 256];
    let alter = |(part, offset): InputByte| {
        let byte = parts[&part][offset as usize];
        let (first, count) = match byte {
            b'0'..=b'9' => (b'0', 10),
            b'a'..=b'z' => (b'a', 26),
            b'A'..=b'Z' => (b'A', 26),
            // Blanks and punctuation give a text its shape.
            _ if texts.contains(&part) => return None,
            _ if matches!(part, Part::Arg(_) | Part::Env(_)) => (1, 255),
            _ => (0, 256),
        };
        let step = 1 + met[usize::from(byte)] % (count - 1);
        met[usize::from(byte)] += 1;
        Some(((part, offset), first + ((usize::from(byte.checked_sub(first)?) + step) % count) as u8))
    };
    bytes.into_iter().filter_map(alter).collect()
}

/// By part if there are several, else in halves.
fn split(group: &[(InputByte, u8)]) -> Vec<Vec<(InputByte, u8)>> {
    let by_part: Vec<_> = group.chunk_by(|left, right| left.0.0 == right.0.0).map(<[_]>::to_vec).collect();
    match (by_part.len(), group.len()) {
        (_, 1) => Vec::new(),
        (1, length) => group.chunks(length.div_ceil(2)).rev().map(<[_]>::to_vec).collect(),
        _ => by_part.into_iter().rev().collect(),
    }
}

fn assignments_for(group: &[(InputByte, u8)]) -> Vec<Assignment> {
    let runs = group.chunk_by(|((left, at), _), ((right, next), _)| left == right && at + 1 == *next);
    runs.map(|run| {
        let (part, offset) = run[0].0;
        let piece = Piece { part, offset, length: run.len() as u32 };
        Assignment {
            parameter: Parameter { location: Location::Input, piece, encoding: Encoding::Bytes },
            value: Value::Bytes(run.iter().map(|(_, byte)| *byte).collect()),
        }
    })
    .collect()
}

/// Sorted, registers first.
fn places_of<'a>(parameters: impl Iterator<Item = &'a Parameter>) -> Vec<(Location, u32)> {
    let starts: BTreeSet<Location> = parameters.map(|parameter| window_of(parameter).0).collect();
    let mut places: Vec<(Location, u32)> = Vec::new();
    for start in starts {
        match (places.last_mut(), start) {
            (Some((Location::Memory(first), length)), Location::Memory(address))
                if address <= *first + u64::from(*length) + MERGED_GAP =>
            {
                *length = (address - *first) as u32 + WINDOW;
            }
            _ => places.push((start, WINDOW)),
        }
    }
    places
}

/// The bytes that a probe saw from `location` on.
fn observed<'a>(places: &[(Location, u32)], values: &'a [Vec<u8>], location: Location) -> &'a [u8] {
    let index = places.partition_point(|(start, _)| *start <= location) - 1;
    let skipped = match (places[index].0, location) {
        (Location::Memory(start), Location::Memory(address)) => (address - start) as usize,
        _ => 0,
    };
    values.get(index).and_then(|value| value.get(skipped..)).unwrap_or_default()
}

/// What a real copy holds after the change, or `None` if the change does not touch it.
fn expected_value(parameter: &Parameter, original: &[u8], group: &[(InputByte, u8)]) -> Option<Vec<u8>> {
    let (part, window) = (parameter.piece.part, window_of(parameter).1);
    let position = |offset| group.partition_point(|(byte, _)| *byte < (part, offset));
    let changes = Some(&group[position(window.start)..position(window.end)]).filter(|changes| !changes.is_empty())?;
    let mut bytes = original[window.start as usize..window.end as usize].to_vec();
    for &((_, offset), byte) in changes {
        bytes[(offset - window.start) as usize] = byte;
    }
    match parameter.encoding {
        Encoding::Bytes => {}
        Encoding::Reversed => bytes.reverse(),
        Encoding::Decimal { size } => bytes = parse_decimal(&bytes)?.to_le_bytes()[..size.into()].to_vec(),
    }
    Some(bytes)
}

/// Whether a match that no probe could judge is too telling to be chance.
fn is_telling(parameter: &Parameter, piece: &[u8], part_length: usize) -> bool {
    let distinct = piece.iter().filter(|&&byte| byte != 0).collect::<BTreeSet<_>>().len();
    match (parameter.location, parameter.encoding) {
        (Location::Register(_), Encoding::Decimal { .. }) => piece != b"0",
        (_, Encoding::Decimal { .. }) => piece.len() >= 3,
        (Location::Register(_), _) => distinct >= 2,
        _ => distinct >= 3 || (distinct > 0 && piece.len() == part_length),
    }
}

/// Where matches overlap, the proven one wins, and then the longer. The order of `matches` is kept.
fn choose(
    parts: &BTreeMap<Part, &[u8]>,
    matches: &[Parameter],
    verdicts: &[Verdict],
    tally: &mut Tally,
) -> Vec<Parameter> {
    let size = |parameter: &Parameter| match parameter.encoding {
        Encoding::Decimal { size } => u64::from(size),
        _ => parameter.piece.length.into(),
    };
    let is_kept = |&index: &usize| {
        let Piece { part, offset, length } = matches[index].piece;
        let piece = &parts[&part][offset as usize..][..length.min(64) as usize];
        verdicts[index] == Verdict::Follows
            || (verdicts[index] == Verdict::Untested && is_telling(&matches[index], piece, parts[&part].len()))
    };
    let mut ranked: Vec<usize> = (0..matches.len()).filter(is_kept).collect();
    let untested = verdicts.iter().filter(|verdict| **verdict == Verdict::Untested).count();
    let kept_untested = ranked.iter().filter(|&&index| verdicts[index] == Verdict::Untested).count();
    tally.add("mapping: short matches that no probe could judge", (untested - kept_untested) as u64);
    // A few proven bytes must not break up the long copy that they are part of.
    let is_long = |index: usize| size(&matches[index]) > WINDOW.into();
    ranked.sort_by_key(|&index| (!is_long(index), verdicts[index], std::cmp::Reverse(size(&matches[index]))));

    let (mut registers, mut memory) = (BTreeSet::new(), BTreeMap::<u64, u64>::new());
    ranked.retain(|&index| match matches[index].location {
        Location::Memory(start) => {
            let end = start + size(&matches[index]).max(1);
            let is_free = memory.range(..end).next_back().is_none_or(|(_, &taken_end)| taken_end <= start);
            is_free && memory.insert(start, end).is_none()
        }
        register => registers.insert(register),
    });
    ranked.sort_unstable();
    ranked.into_iter().map(|index| matches[index]).collect()
}
