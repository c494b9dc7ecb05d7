//! Random instructions of every form that the decoder knows.

use iced_x86::{
    Code, CpuidFeature, Decoder, DecoderOptions, EncodingKind, Instruction, MandatoryPrefix, OpCodeInfo,
    OpCodeOperandKind, OpCodeTableKind, OpKind,
};
use proptest::{prelude::Rng, test_runner::TestRng};

use crate::{ir::Kind, lift, native};

/// A form that so many draws do not give has no encoding.
const MAX_DRAWS: usize = 256;

/// An opcode, with registers alone or with an operand in memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Form {
    pub(super) code: Code,
    has_memory: bool,
}

pub(super) fn below(random: &mut TestRng, bound: u64) -> u64 {
    random.next_u64() % bound
}

pub(super) fn has_memory(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

fn legacy_prefixes(info: &OpCodeInfo, random: &mut TestRng) -> Vec<u8> {
    let [rex, repeat, ..] = random.next_u64().to_le_bytes();
    let mut bytes = Vec::new();
    bytes.extend((info.address_size() == 32).then_some(0x67));
    bytes.extend((info.operand_size() == 16).then_some(0x66));
    bytes.extend(match info.mandatory_prefix() {
        MandatoryPrefix::P66 => Some(0x66),
        MandatoryPrefix::PF3 => Some(0xf3),
        MandatoryPrefix::PF2 => Some(0xf2),
        _ if info.code().is_string_instruction() => [None, Some(0xf2), Some(0xf3)][usize::from(repeat % 3)],
        _ => None,
    });
    let wide = info.operand_size() == 64;
    bytes.extend((wide || rex >= 0x80).then_some(0x40 | u8::from(wide) << 3 | (rex % 8)));
    bytes.extend_from_slice(match info.table() {
        OpCodeTableKind::T0F => &[0x0f],
        OpCodeTableKind::T0F38 => &[0x0f, 0x38],
        OpCodeTableKind::T0F3A => &[0x0f, 0x3a],
        _ => &[],
    });
    bytes
}

fn vex_prefix(info: &OpCodeInfo, random: &mut TestRng) -> Vec<u8> {
    let [extensions, register, ..] = random.next_u64().to_le_bytes();
    let implied = match info.mandatory_prefix() {
        MandatoryPrefix::P66 => 1,
        MandatoryPrefix::PF3 => 2,
        MandatoryPrefix::PF2 => 3,
        _ => 0,
    };
    // Where there is no third operand, its field must be all ones.
    let register = if register < 0x80 { register & 0x78 } else { 0x78 };
    vec![0xc4, extensions & 0xe0 | info.table() as u8, (info.w() << 7 | info.l() << 2) as u8 | register | implied]
}

impl Form {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        Code::values().flat_map(|code| [false, true].map(|has_memory| Self { code, has_memory }))
    }

    /// Whether the decoder can give this opcode. It reads `fstsw` and its kin as a `wait` and another instruction.
    pub(super) fn is_decoded(self) -> bool {
        let info = self.code.op_code();
        info.is_instruction()
            && info.mode64()
            && info.intel_decoder64()
            && info.decoder_option() == DecoderOptions::NONE
            && !info.fwait()
    }

    pub(super) fn draw(self, random: &mut TestRng) -> Option<Instruction> {
        let info = self.code.op_code();
        let prefixes = match info.encoding() {
            EncodingKind::Legacy => legacy_prefixes,
            EncodingKind::VEX => vex_prefix,
            _ => return None,
        };
        let mut draws = (0..MAX_DRAWS).map(|_| {
            let [register, operands, small, ..] = random.next_u64().to_le_bytes();
            let mut bytes = prefixes(info, random);
            bytes.extend_from_slice(&info.op_code().to_be_bytes()[4 - info.op_code_len() as usize..]);
            // Some opcodes hold a register's number.
            *bytes.last_mut().unwrap() |= if register < 0x80 { register % 8 } else { 0 };
            let operands = if info.is_group() { operands & !0x38 | (info.group_index() as u8) << 3 } else { operands };
            bytes.push(if self.has_memory { operands } else { operands | 0xc0 });
            bytes.extend([random.next_u64(), random.next_u64()].into_iter().flat_map(u64::to_le_bytes));
            let mut instruction = Decoder::new(64, &bytes, DecoderOptions::NONE).decode();
            if small < 0xa0 && info.op_kinds().contains(&OpCodeOperandKind::imm8) {
                instruction.set_immediate8(small % if small < 0x50 { 8 } else { 40 });
            }
            instruction
        });
        draws.find(|instruction| instruction.code() == self.code && has_memory(instruction) == self.has_memory)
    }

    /// `None` if we do not know how to tell.
    pub(super) fn is_on_host(self) -> Option<bool> {
        use CpuidFeature::*;
        let has = |feature| {
            Some(match feature {
                INTEL8086 | INTEL186 | INTEL286 | INTEL386 | INTEL486 | X64 | CX8 | MULTIBYTENOP => true,
                CPUID | FXSR | TSC | RDTSCP | PAUSE | CET_IBT | CET_SS | PREFETCHW | SYSCALL => true,
                POPCNT => is_x86_feature_detected!("popcnt"),
                LZCNT => is_x86_feature_detected!("lzcnt"),
                MOVBE => is_x86_feature_detected!("movbe"),
                CMPXCHG16B => is_x86_feature_detected!("cmpxchg16b"),
                RDRAND => is_x86_feature_detected!("rdrand"),
                RDSEED => is_x86_feature_detected!("rdseed"),
                XSAVE => is_x86_feature_detected!("xsave"),
                XSAVEC => is_x86_feature_detected!("xsavec"),
                feature => native::host_has(feature)?,
            })
        };
        self.code.cpuid_features().iter().try_fold(true, |all, &feature| Some(all & has(feature)?))
    }
}

pub(super) fn is_accepted(instruction: &Instruction) -> bool {
    let mut code = crate::code::Code::new();
    lift::instruction(&mut code, instruction, true);
    code.ops.iter().all(|op| op.kind != Kind::Refuse)
}
