//! From instructions to operations. Each family of instructions has a module; `emit`, `operands` and `flags` serve all.

mod bits;
mod control;
mod emit;
mod flags;
mod float;
mod integer;
mod lanes;
mod masked;
mod operands;
mod shuffle;
mod string;
mod vector;

use std::sync::LazyLock;

use iced_x86::{EncodingKind, Instruction, Mnemonic, Register};

use crate::{
    code::Code,
    ir::{Kind, Op, Slot},
    native,
};
use emit::{Operand, Place};
pub(crate) use string::repeats;

/// The `detail` of a branch that is a conditional jump of the program's.
pub(crate) const IS_JUMP: u8 = 1;

/// Appends the operations of one instruction.
pub(crate) fn instruction(code: &mut Code, instruction: &Instruction, flags_live: bool) {
    let first = code.ops.len();
    let mut lifter = Lifter { code, instruction, flags_live, temporaries: Slot::TEMPORARIES, place: None };
    if lifter.lift().is_some() {
        return;
    }
    lifter.code.ops.truncate(first);
    lifter.place = None;
    let op = lifter.keep(if native::can_run(instruction) { Kind::Native } else { Kind::Refuse });
    lifter.push_op(op);
}

/// Its methods that give an `Option<()>` give `None` for an instruction that is not theirs.
struct Lifter<'a> {
    code: &'a mut Code,
    instruction: &'a Instruction,
    flags_live: bool,
    temporaries: std::ops::Range<u8>,
    /// The memory operand, once it has been worked out.
    place: Option<Place>,
}

/// An AVX instruction goes by the name of its SSE namesake, without the `v` in front.
fn vector_name(mnemonic: Mnemonic) -> &'static str {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| Mnemonic::values().map(|mnemonic| format!("{mnemonic:?}").to_lowercase()).collect());
    let name = &NAMES[mnemonic as usize];
    name.strip_prefix('v').unwrap_or(name)
}

impl Lifter<'_> {
    fn lift(&mut self) -> Option<()> {
        let instruction = self.instruction;
        let registers = || (0..instruction.op_count()).map(|operand| instruction.op_register(operand));
        let is_vector = |register: Register| register.is_xmm() || register.is_ymm();
        let plain = registers().all(|register| register == Register::None || register.is_gpr() || is_vector(register));
        let encoded = matches!(instruction.encoding(), EncodingKind::Legacy | EncodingKind::VEX);
        if !plain || !encoded || instruction.segment_prefix() == Register::GS {
            return None;
        }
        if instruction.is_string_instruction() {
            self.string()
        } else if registers().any(is_vector) {
            let families = [Self::vector, Self::lanewise, Self::shuffle, Self::masked_move, Self::float];
            families.into_iter().find_map(|family| family(self, vector_name(instruction.mnemonic())))
        } else {
            self.integer().or_else(|| self.control()).or_else(|| self.bits()).or_else(|| self.vector_state())
        }
    }

    /// An operation that refers to the instruction itself.
    fn keep(&mut self, kind: Kind) -> Op {
        self.code.kept.push(*self.instruction);
        let a = if kind != Kind::Refuse && self.has_memory() { self.address() } else { Slot::ZERO };
        Op { a, imm: self.code.kept.len() as u64 - 1, ..Op::new(kind, 0) }
    }

    fn mnemonic(&self) -> Mnemonic {
        self.instruction.mnemonic()
    }
}
