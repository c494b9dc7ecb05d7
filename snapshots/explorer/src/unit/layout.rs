//! Where a context holds its input, and what else must change when a piece changes its length.

use std::ops::Range;

use spandrel_context::{Context, Encoding, Gpr, Location, Parameter, Part, Piece, Tally};

use crate::mapping::{reachable_words, word_at};
use crate::{Input, Mapping};

/// The longest argument vector that can be added to.
const MAX_ARGUMENTS: u64 = 4096;
/// Fewer zeros than this after a place may be its neighbours, and not its spare room.
const LEAST_ROOM: usize = 64;
const MAX_ROOM: usize = 1024;
/// A length in memory may be an `int` with other fields after it.
pub(super) const LENGTH_BYTES: u8 = 4;

pub(super) struct Place {
    pub(super) parameter: Parameter,
    /// A NUL follows it in memory.
    pub(super) terminated: bool,
    /// How many bytes it can grow by where it is: the zeros that follow, less one.
    pub(super) room: usize,
}

/// Values that describe a place.
#[derive(Clone, Default)]
pub(super) struct References {
    /// Each with the offset in the place that it points to.
    pub(super) pointers: Vec<(Location, usize)>,
    pub(super) lengths: Vec<Location>,
}

/// An argument vector that the unit has yet to look at.
#[derive(Clone, Copy)]
pub(super) struct Vector {
    pub(super) address: u64,
    /// With the program's name.
    pub(super) count: u64,
}

pub(super) fn range_of(piece: Piece) -> Range<usize> {
    piece.offset as usize..piece.offset as usize + piece.length as usize
}

pub(super) fn places(context: &Context, inputs: &[Input], mapping: Mapping) -> Vec<Place> {
    let length_of = |part| inputs.iter().find(|input| input.part == part).map(|input| input.bytes.len());
    let parameters: Vec<Parameter> = match mapping {
        Mapping::Match(parameters) => parameters.to_vec(),
        Mapping::Exact => (context.strings.iter())
            .filter_map(|&(part, address)| {
                let piece = Piece { part, offset: 0, length: length_of(part)? as u32 };
                Some(Parameter { location: Location::Memory(address), piece, encoding: Encoding::Bytes })
            })
            .collect(),
    };
    let fits = |parameter: &Parameter| length_of(parameter.piece.part) >= Some(range_of(parameter.piece).end);
    let place = |parameter: Parameter| match (parameter.location, parameter.encoding) {
        (Location::Memory(address), Encoding::Bytes) => {
            let after = context.read(address + u64::from(parameter.piece.length), MAX_ROOM);
            let zeros = after.iter().take_while(|&&byte| byte == 0).count();
            Place { parameter, terminated: zeros > 0, room: if zeros < LEAST_ROOM { 0 } else { zeros - 1 } }
        }
        _ => Place { parameter, terminated: false, room: 0 },
    };
    parameters.into_iter().filter(fits).map(place).collect()
}

/// One entry for each place.
pub(super) fn references(context: &Context, places: &[Place], tally: &mut Tally) -> Vec<References> {
    let mut spans: Vec<(u64, u64, usize)> = (places.iter().enumerate())
        .filter_map(|(index, place)| match (place.parameter.location, place.parameter.encoding) {
            (Location::Memory(start), Encoding::Bytes) => Some((start, place.parameter.piece.length.into(), index)),
            _ => None,
        })
        .collect();
    spans.sort_unstable();
    let is_parameter = |location| places.iter().any(|place| place.parameter.location == location);
    let registers = [Gpr::Rax, Gpr::Rbx, Gpr::Rbp, Gpr::R12, Gpr::R13, Gpr::R14, Gpr::R15].into_iter();
    let registers = registers.chain(Gpr::ARGUMENTS).map(|name| (Location::Register(name), context.register(name)));
    let memory = reachable_words(context, tally).into_iter().map(|(address, word)| (Location::Memory(address), word));
    let mut references = vec![References::default(); places.len()];
    for (location, pointer) in registers.chain(memory) {
        let Some(&(start, length, index)) = spans[..spans.partition_point(|span| span.0 <= pointer)].last() else {
            continue;
        };
        if pointer - start > length {
            continue;
        }
        references[index].pointers.push((location, (pointer - start) as usize));
        let neighbours: Vec<(Location, u64)> = match location {
            Location::Register(name) if pointer == start && Gpr::ARGUMENTS.contains(&name) => {
                Gpr::ARGUMENTS.map(|other| (Location::Register(other), context.register(other))).to_vec()
            }
            Location::Memory(address) if pointer == start => [address + 8, address.wrapping_sub(8)]
                .map(|next| (Location::Memory(next), word_at(&context.read(next, LENGTH_BYTES.into()))))
                .to_vec(),
            _ => Vec::new(),
        };
        // `argc` lies next to the first pointer of no place, and a length of 0 or 1 is too often chance.
        let lengths = neighbours.into_iter().filter(|&(at, value)| value == length && length > 1 && !is_parameter(at));
        references[index].lengths.extend(lengths.map(|(location, _)| location));
    }
    references
}

impl Vector {
    pub(super) fn at_entry(context: &Context) -> Option<Self> {
        let stack = context.register(Gpr::Rsp);
        Self { address: stack + 8, count: word_at(&context.read(stack, 8)) }.checked(context)
    }

    /// As `main` gets it.
    pub(super) fn in_registers(context: &Context) -> Option<Self> {
        Self { address: context.register(Gpr::Rsi), count: u64::from(context.register(Gpr::Rdi) as u32) }
            .checked(context)
    }

    fn checked(self, context: &Context) -> Option<Self> {
        let word = |address: u64| word_at(&context.read(address, 8));
        let stack = context.region(context.register(Gpr::Rsp));
        let on_stack = |address| stack.is_some() && context.region(address) == stack;
        let is_whole = (1..=MAX_ARGUMENTS).contains(&self.count)
            && on_stack(self.address)
            && on_stack(word(self.address))
            && word(self.address - 8) == self.count
            && word(self.address + 8 * self.count) == 0;
        is_whole.then_some(self)
    }
}

/// Whether the call is the entry point, or one that the C library makes with the argument vector, such as `main`.
pub fn is_whole_program(context: &Context) -> bool {
    let return_address = word_at(&context.read(context.register(Gpr::Rsp), 8));
    let is_from_runtime = context.module_at(return_address).is_some_and(|module| !module.covered);
    Vector::at_entry(context).is_some() || (is_from_runtime && Vector::in_registers(context).is_some())
}

/// Whether the unit can go on to read the part from a file.
pub(super) fn is_read_later(context: &Context, part: Part) -> bool {
    let mut calls = context.syscalls.iter();
    context.files.iter().any(|file| file.part == part) || calls.any(|call| call.opened == Some(part))
}

/// The offset in a part that matters most: where an argument points, or else where reading goes on.
pub(super) fn focus(context: &Context, places: &[Place], input: &Input) -> Option<usize> {
    let pointed_to = |place: &Place| {
        let Location::Memory(start) = place.parameter.location else { return Some(0) };
        let offsets = Gpr::ARGUMENTS.into_iter().map(|name| context.register(name).wrapping_sub(start));
        offsets.filter(|&offset| offset < place.parameter.piece.length.into()).min()
    };
    let mut of_part = places.iter().filter(|place| place.parameter.piece.part == input.part);
    let passed = of_part.find_map(|place| Some(place.parameter.piece.offset as usize + pointed_to(place)? as usize));
    let mut open = context.files.iter().filter(|file| file.part == input.part && file.position > 0);
    passed.or_else(|| open.next().map(|file| file.position as usize))
}
