//! What the instruction that faulted was doing.

use std::io;

use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};

use crate::kernel::{Registers, Tid, general_registers};

const LONGEST_INSTRUCTION: usize = 15;

fn decode(tid: Tid, rip: u64) -> (Instruction, Vec<u8>) {
    let mut bytes = tid.read(rip, LONGEST_INSTRUCTION);
    let instruction = Decoder::with_ip(64, &bytes, rip, DecoderOptions::NONE).decode();
    bytes.truncate(instruction.len());
    (instruction, bytes)
}

/// Whether the operand that is nearest to `address` is written.
pub(super) fn writes(tid: Tid, registers: &Registers, address: u64) -> bool {
    let general = general_registers(registers);
    let value =
        |register: Register, _, _| Some(if register.is_gpr() { general[register.full_register().number()] } else { 0 });
    let mut factory = InstructionInfoFactory::new();
    let operands = factory.info(&decode(tid, registers.rip).0).used_memory().iter();
    let nearest = operands
        .min_by_key(|operand| operand.virtual_address(0, value).map_or(u64::MAX, |start| start.abs_diff(address)));
    nearest.is_some_and(|operand| !matches!(operand.access(), OpAccess::Read | OpAccess::CondRead))
}

/// Turns a move that needs `malloc`'s alignment into its twin that does not, and says whether there is one.
pub(super) fn relax_alignment(tid: Tid, rip: u64) -> io::Result<bool> {
    let (instruction, bytes) = decode(tid, rip);
    let first = |byte: u8| bytes.iter().position(|&found| found == byte);
    let change = match instruction.mnemonic() {
        // The opcodes 28 and 29 become 10 and 11.
        Mnemonic::Movaps | Mnemonic::Movapd => first(0x0f).map(|escape| (escape + 1, bytes[escape + 1] - 0x18)),
        Mnemonic::Movdqa => first(0x66).map(|prefix| (prefix, 0xf3)),
        _ => None,
    };
    change.map(|(index, byte)| tid.patch(rip + index as u64, byte)).transpose().map(|old| old.is_some())
}
