//! Which instructions read or replace the arithmetic flags, so that flags which nothing reads need not be computed.

use iced_x86::{Instruction, Mnemonic::*, OpKind, RflagsBits};

pub(crate) const KEPT_FLAGS: u32 = RflagsBits::CF | RflagsBits::PF | RflagsBits::ZF | RflagsBits::SF | RflagsBits::OF;

pub(crate) fn replaces_flags(instruction: &Instruction) -> bool {
    instruction.rflags_modified() & KEPT_FLAGS == KEPT_FLAGS && !may_keep_flags(instruction)
}

/// Whether anything may see the flags before `later`, the rest of a block, replaces them all.
pub(crate) fn flags_are_read(later: &[Instruction]) -> bool {
    for instruction in later {
        if instruction.rflags_read() & KEPT_FLAGS != 0 {
            return true;
        }
        if replaces_flags(instruction) {
            return false;
        }
    }
    true
}

/// A shift by a register leaves the flags alone if that is zero.
fn may_keep_flags(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Shl | Sal | Shr | Sar | Shld | Shrd)
        && instruction.op_kind(instruction.op_count() - 1) == OpKind::Register
}
