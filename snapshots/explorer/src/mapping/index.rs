//! The inputs, arranged so that looking a value up in them takes constant time.

use memchr::memmem;

use smallvec::SmallVec;
use spandrel_context::{Context, PAGE_SIZE, Part, Piece, Tally};
use spandrel_core::edit::common_prefix;

use crate::{FastMap, Input};

/// The shortest run of bytes that is looked for anywhere in memory.
pub(super) const GRAM: usize = 4;
/// How much of each part is indexed. A copy that starts within this is still followed to its end.
const INDEXED_BYTES: usize = 32 << 10;
/// Binary fields are looked for in this much of each part: headers come first.
const HEADER_BYTES: usize = 1024;
/// The most places in the input that one value is matched with.
const MAX_ALTERNATIVES: usize = 8;
/// The same for a binary field, whose value in a seed is often the same as its neighbours'.
const MAX_FIELD_ALTERNATIVES: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Position {
    input: u32,
    offset: u32,
}

pub(super) struct InputIndex<'a> {
    inputs: &'a [Input<'a>],
    grams: FastMap<[u8; GRAM], SmallVec<[Position; 2]>>,
    numbers: FastMap<u64, Vec<Piece>>,
}

impl<'a> InputIndex<'a> {
    pub(super) fn new(inputs: &'a [Input<'a>], tally: &mut Tally) -> Self {
        let mut index = Self { inputs, grams: FastMap::default(), numbers: FastMap::default() };
        let share = INDEXED_BYTES.min(4 * INDEXED_BYTES / inputs.len().max(1)).max(64);
        for (number, input) in (0..).zip(inputs) {
            let bytes = &input.bytes[..input.bytes.len().min(share)];
            tally.add("mapping: input bytes beyond the index", (input.bytes.len() - bytes.len()) as u64);
            for (offset, gram) in (0..).zip(bytes.windows(GRAM)) {
                let Some(gram) = gram.first_chunk().filter(|gram| **gram != [0; GRAM]) else { continue };
                let places = index.grams.entry(*gram).or_default();
                if places.len() < MAX_ALTERNATIVES {
                    places.push(Position { input: number, offset });
                }
            }
            index.add_numbers(input.part, bytes);
        }
        index
    }

    fn add_numbers(&mut self, part: Part, bytes: &[u8]) {
        let mut offset = 0;
        for run in bytes.chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit()) {
            // `2-3` holds 3 or -3, depending on who reads it.
            let minus = offset > 0 && bytes[offset - 1] == b'-';
            for start in [Some(offset), minus.then(|| offset - 1)].into_iter().flatten() {
                let text = &bytes[start..offset + run.len()];
                let Some(value) = run[0].is_ascii_digit().then(|| parse_decimal(text)).flatten() else { continue };
                let pieces = self.numbers.entry(value).or_default();
                if pieces.len() < MAX_ALTERNATIVES {
                    pieces.push(Piece { part, offset: start as u32, length: text.len() as u32 });
                }
            }
            offset += run.len();
        }
    }

    /// The pieces that spell this number.
    pub(super) fn spelling(&self, number: u64) -> Vec<Piece> {
        self.numbers.get(&number).cloned().unwrap_or_default()
    }

    /// Where a binary field may have come from.
    pub(super) fn occurrences(&self, field: &[u8]) -> Vec<Piece> {
        let mut pieces = Vec::new();
        for input in self.inputs {
            let header = &input.bytes[..input.bytes.len().min(HEADER_BYTES)];
            let offsets = header.windows(field.len()).enumerate().filter(|(_, window)| *window == field);
            pieces.extend(offsets.take(MAX_FIELD_ALTERNATIVES).map(|(offset, _)| Piece {
                part: input.part,
                offset: offset as u32,
                length: field.len() as u32,
            }));
        }
        pieces.truncate(4 * MAX_FIELD_ALTERNATIVES);
        pieces
    }

    /// Matches too short for the index: a C string, or a whole part, at the start of `memory`.
    pub(super) fn short_strings(&self, memory: &[u8]) -> Vec<Piece> {
        let string = memory.iter().take(GRAM).position(|&byte| byte == 0).map_or(&[][..], |end| &memory[..end]);
        let mut pieces = Vec::new();
        for input in self.inputs {
            let piece = |offset, length| Piece { part: input.part, offset: offset as u32, length: length as u32 };
            if (1..GRAM).contains(&input.bytes.len()) && memory.starts_with(input.bytes) {
                pieces.push(piece(0, input.bytes.len()));
            } else if !string.is_empty() {
                let header = &input.bytes[..input.bytes.len().min(HEADER_BYTES)];
                pieces.extend(memmem::find_iter(header, string).map(|offset| piece(offset, string.len())));
            }
        }
        pieces.truncate(MAX_ALTERNATIVES);
        pieces
    }

    pub(super) fn starting_with(&self, gram: &[u8]) -> &[Position] {
        let gram = gram.first_chunk::<GRAM>().filter(|gram| **gram != [0; GRAM]);
        gram.and_then(|gram| self.grams.get(gram)).map_or(&[], |places| places)
    }

    /// The whole copy around `address`, which holds the input at `position`: its start, and the piece that it is.
    pub(super) fn extend(&self, context: &Context, address: u64, position: Position) -> (u64, Piece) {
        let input = self.inputs[position.input as usize];
        let (before, after) = input.bytes.split_at(position.offset as usize);
        let byte_at = |address: u64| context.page(address).map(|page| page[address as usize % PAGE_SIZE]);
        let back = (1..).zip(before.iter().rev()).take_while(|&(step, &byte)| byte_at(address - step) == Some(byte));
        let back = back.count();
        let mut forward = 0;
        while let Some(page) = context.page(address + forward as u64) {
            let rest = &page[(address as usize + forward) % PAGE_SIZE..];
            let equal = common_prefix(rest, &after[forward..]);
            forward += equal;
            if equal < rest.len() {
                break;
            }
        }
        let piece = Piece { part: input.part, offset: position.offset - back as u32, length: (back + forward) as u32 };
        (address - back as u64, piece)
    }
}

/// The bits of a signed or unsigned 64-bit number.
pub(crate) fn parse_decimal(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text).ok()?;
    text.parse::<u64>().ok().or_else(|| text.parse::<i64>().ok().map(|number| number as u64))
}
