//! Each case is a small "program": a function from the input to the registers and memory at a call, if it makes one.

use std::sync::Arc;

use spandrel_context::{Page, Part, Region, Value};

use super::*;

const BUFFER: u64 = 0x5555_0000_0000;
const STACK: u64 = 0x7fff_0000_0000;

fn context(arguments: &[u64], memory: &[u8]) -> Context {
    let region = |start, size: usize| Region {
        start,
        end: start + size as u64,
        readable: true,
        writable: true,
        executable: false,
    };
    let mut context = Context {
        regions: vec![region(BUFFER, memory.len().max(1).next_multiple_of(4096)), region(STACK, 4096)],
        ..Context::default()
    };
    for (address, bytes) in (BUFFER..).step_by(4096).zip(memory.chunks(4096)) {
        let mut page = [0; 4096];
        page[..bytes.len()].copy_from_slice(bytes);
        context.pages.push(Page { address, bytes: Arc::new(page) });
    }
    context.registers.general[Gpr::Rsp as usize] = STACK;
    for (index, register) in Gpr::ARGUMENTS.into_iter().enumerate() {
        context.registers.general[register as usize] = arguments.get(index).copied().unwrap_or(STACK);
    }
    context
}

/// The parameters as location, offset, length and encoding, and the number of probe runs.
fn map(bytes: &[u8], program: impl Fn(&[u8]) -> Option<Context>) -> (Vec<(Location, u32, u32, Encoding)>, usize) {
    let (context, inputs) = (program(bytes).unwrap(), [Input { part: Part::Stdin, bytes }]);
    let (mut tally, mut runs) = (Tally::default(), 0);
    let matches = find_matches(&context, &inputs, &mut tally);
    let parameters = weed_out(&context, &inputs, &matches, &mut tally, |probe| {
        runs += 1;
        let mut changed = bytes.to_vec();
        for assignment in &probe.assignments {
            let Value::Bytes(value) = &assignment.value else { panic!("a probe changes bytes") };
            changed[assignment.parameter.piece.offset as usize..][..value.len()].copy_from_slice(value);
        }
        let context = program(&changed)?;
        let read = |&(location, length): &(Location, u32)| match location {
            Location::Register(register) => context.register(register).to_le_bytes().to_vec(),
            Location::Memory(address) => context.read(address, length as usize),
            Location::Input => panic!("the input is not a place"),
        };
        Some(probe.places.iter().map(read).collect())
    });
    (
        parameters
            .iter()
            .map(|found| (found.location, found.piece.offset, found.piece.length, found.encoding))
            .collect(),
        runs,
    )
}

const RDI: Location = Location::Register(Gpr::Rdi);
const RSI: Location = Location::Register(Gpr::Rsi);

#[test]
fn one_probe_tells_a_number_from_a_constant_that_equals_it() {
    let program = |input: &[u8]| Some(context(&[17, parse_decimal(&input[2..4])?], &[]));
    assert_eq!(map(b"n=17\n", program), (vec![(RSI, 2, 2, Encoding::Decimal { size: 8 })], 1));
}

#[test]
fn fields_of_a_file_of_zeros_are_told_apart() {
    let big_endian = |bytes: &[u8]| u16::from_be_bytes([bytes[0], bytes[1]]).into();
    let program = |input: &[u8]| Some(context(&[word_at(&input[8..12]), big_endian(&input[2..])], &[]));
    assert_eq!(map(&[0; 16], program).0, [(RDI, 8, 4, Encoding::Bytes), (RSI, 2, 2, Encoding::Reversed)]);
}

#[test]
fn a_probe_that_spoils_the_magic_number_is_split() {
    let program = |input: &[u8]| input.starts_with(b"AAAA").then(|| context(&[word_at(&input[8..12])], &[]));
    assert_eq!(map(b"AAAAAAAAAAAAAAAA", program).0, [(RDI, 8, 4, Encoding::Bytes)]);
}

#[test]
fn a_large_input_is_followed_to_its_end() {
    let input: Vec<u8> = (0..400_000_u32).flat_map(|line| format!("line {line:x}\n").into_bytes()).collect();
    let (parameters, _) = map(&input, |input| Some(context(&[BUFFER], input)));
    assert_eq!(parameters, [(Location::Memory(BUFFER), 0, input.len() as u32, Encoding::Bytes)]);
}
