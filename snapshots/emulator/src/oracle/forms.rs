//! Random instructions of every form that the emulator accepts and this processor can run alone.

use std::collections::BTreeMap;

use iced_x86::{
    Code, CpuidFeature, Decoder, DecoderOptions, Encoder, FlowControl, Instruction, Mnemonic, OpKind, Register,
};
use proptest::{prelude::Rng, test_runner::TestRng};

use crate::{ir::Kind, lift, native};

const DRAWS: usize = 3_000_000;

pub(super) fn below(random: &mut TestRng, bound: u64) -> u64 {
    random.next_u64() % bound
}

/// Bytes that are likely to decode, spread over all opcode maps and prefixes.
fn draw(random: &mut TestRng) -> Instruction {
    let [shape, prefix, rex, map, vex, small, ..] = random.next_u64().to_le_bytes();
    let mut bytes: smallvec::SmallVec<[u8; 32]> = smallvec::SmallVec::new();
    if shape % 2 == 0 {
        let unused_register = if shape % 4 == 0 { 0x78 } else { 0 };
        bytes.extend([0xc4, rex & 0xe0 | (1 + map % 3), vex | unused_register]);
    } else {
        let prefixes: [&[u8]; 8] = [&[], &[], &[], &[0x66], &[0x66], &[0xf2], &[0xf3], &[0x66, 0xf3]];
        bytes.extend_from_slice(prefixes[usize::from(prefix % 8)]);
        bytes.extend((rex >= 0x60).then_some(0x40 | (rex % 16)));
        let maps: [&[u8]; 6] = [&[], &[], &[0x0f], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]];
        bytes.extend_from_slice(maps[usize::from(map % 6)]);
    }
    bytes.extend([random.next_u64(), random.next_u64()].into_iter().flat_map(u64::to_le_bytes));
    let mut instruction = Decoder::new(64, &bytes, DecoderOptions::NONE).decode();
    if small < 0xa0
        && instruction.op_kinds().any(|kind| kind == OpKind::Immediate8)
        && instruction.op_code().op_count() > 1
    {
        let is_fixed = instruction.op_code().op_kinds().contains(&iced_x86::OpCodeOperandKind::imm8_const_1);
        instruction.set_immediate8(if is_fixed { 1 } else { small % if small < 0x50 { 8 } else { 40 } });
    }
    instruction
}

fn runs_alone(instruction: &Instruction) -> bool {
    use {CpuidFeature::*, Mnemonic::*};
    let on_host = |&feature: &CpuidFeature| match feature {
        INTEL8086 | INTEL186 | INTEL286 | INTEL386 | INTEL486 | X64 | CX8 | MULTIBYTENOP => true,
        POPCNT => is_x86_feature_detected!("popcnt"),
        LZCNT => is_x86_feature_detected!("lzcnt"),
        MOVBE => is_x86_feature_detected!("movbe"),
        feature => native::host_has(feature),
    };
    let uses_stack =
        (0..instruction.op_count()).any(|operand| instruction.op_register(operand).full_register() == Register::RSP);
    // The auxiliary carry is not kept, and the rest depends on more than registers.
    let differs =
        matches!(instruction.mnemonic(), Lahf | Cpuid | Syscall | Ldmxcsr | Vldmxcsr | Reservednop | Hlt | Leave);
    instruction.flow_control() == FlowControl::Next
        && !(uses_stack || differs || instruction.is_stack_instruction())
        && !instruction.op_kinds().any(|kind| {
            kind == OpKind::Memory
                && instruction.memory_displ_size() == 8
                && instruction.memory_base() == Register::None
        })
        && instruction.segment_prefix() == Register::None
        && instruction.cpuid_features().iter().all(on_host)
}

fn is_accepted(instruction: &Instruction) -> bool {
    let mut code = crate::code::Code::new();
    lift::instruction(&mut code, instruction, true);
    code.ops.iter().all(|op| op.kind != Kind::Refuse)
}

/// Gives a memory operand two different registers and an aligned displacement, so that it can be aimed.
fn aim(instruction: &mut Instruction, random: &mut TestRng) {
    let free = [0, 1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
    let base = below(random, 15) as usize;
    let index = (base + 1 + below(random, 14) as usize) % 15;
    instruction.set_memory_base(Register::RAX + free[base]);
    instruction.set_memory_index(if below(random, 2) == 0 { Register::None } else { Register::RAX + free[index] });
    instruction.set_memory_index_scale(1 << below(random, 4));
    instruction.set_memory_displ_size(1);
    instruction.set_memory_displacement64((32 * below(random, 8)).wrapping_sub(128));
}

pub(super) fn encode(instruction: &Instruction) -> Option<Vec<u8>> {
    let mut encoder = Encoder::new(64);
    encoder.encode(instruction, 0).ok().map(|_| encoder.take_buffer())
}

/// Up to `each` instructions of each form, with registers and with memory.
pub(super) fn instructions(random: &mut TestRng, each: usize) -> BTreeMap<(Code, bool), Vec<Instruction>> {
    let mut forms: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut refused = vec![false; Code::values().len() * 2];
    for _ in 0..DRAWS {
        let mut instruction = draw(random);
        let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        let done = &mut refused[instruction.code() as usize * 2 + usize::from(has_memory)];
        if *done || !runs_alone(&instruction) {
            continue;
        }
        if has_memory
            && (instruction.mnemonic() != Mnemonic::Lea
                || instruction.is_ip_rel_memory_operand()
                || instruction.memory_base().full_register() == Register::RSP)
        {
            aim(&mut instruction, random);
        }
        if !is_accepted(&instruction) {
            *done = true;
        } else if encode(&instruction).is_some() {
            let found = forms.entry((instruction.code(), has_memory)).or_default();
            found.push(instruction);
            *done = found.len() == each;
        }
    }
    forms
}
