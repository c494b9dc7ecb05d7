//! Machine code, and the registers that it keeps: `SLOTS`, `MACHINE` and `OP`. All others are free between operations.

use std::mem::offset_of;

use iced_x86::{
    Code::{self, *},
    Encoder, IcedError, Instruction, MemoryOperand,
    Register::{self, *},
};

use crate::{
    cpu::Cpu,
    ir::{Condition, Slot},
};

/// Points this far into the `Cpu`, so that most slots need only a short displacement.
const SLOTS: Register = RBX;
pub(super) const SLOTS_BIAS: usize = offset_of!(Cpu, bits) + 128;
pub(super) const MACHINE: Register = R14;
/// The operation at which the interpreter goes on if the code returns.
pub(super) const OP: Register = R15D;

/// The first bytes of conditional instructions. The condition's number is added to them.
const SHORT_JUMP_IF: u8 = 0x70;
const NEAR_JUMP_IF: [u8; 2] = [0x0f, 0x80];
const SET_AL_IF: [u8; 3] = [0x0f, 0x90, 0xc0];

pub(super) struct Assembler {
    bytes: Vec<u8>,
    encoder: Encoder,
    start: u64,
    exit: u64,
}

pub(super) fn in_cpu(offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(SLOTS, offset as i64 - SLOTS_BIAS as i64)
}

pub(super) fn slot(slot: Slot) -> MemoryOperand {
    in_cpu(offset_of!(Cpu, bits) + 8 * slot.index())
}

impl Assembler {
    /// For code that will be at `start`. There is a return at `exit`.
    pub(super) fn new(start: u64, exit: u64) -> Self {
        Self { bytes: Vec::with_capacity(1024), encoder: Encoder::new(64), start, exit }
    }

    pub(super) fn next_address(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub(super) fn finish(self) -> Vec<u8> {
        self.bytes
    }

    /// The instruction must not depend on its address.
    pub(super) fn emit(&mut self, instruction: Result<Instruction, IcedError>) {
        self.encoder.set_buffer(std::mem::take(&mut self.bytes));
        instruction.and_then(|instruction| self.encoder.encode(&instruction, 0)).expect("we use only valid forms");
        self.bytes = self.encoder.take_buffer();
    }

    pub(super) fn constant(&mut self, register: Register, bits: u64) {
        self.emit(match (u32::try_from(bits), i32::try_from(bits as i64)) {
            (Ok(short), _) => Instruction::with2(Mov_r32_imm32, register.full_register32(), short),
            (_, Ok(negative)) => Instruction::with2(Mov_rm64_imm32, register, negative),
            _ => Instruction::with2(Mov_r64_imm64, register, bits),
        });
    }

    /// Sets `register` to a slot plus a constant. May change rdi.
    pub(super) fn get(&mut self, register: Register, from: Slot, plus: u64) {
        if from == Slot::ZERO {
            return self.constant(register, plus);
        }
        self.emit(Instruction::with2(Mov_r64_rm64, register, slot(from)));
        match i32::try_from(plus as i64) {
            Ok(0) => {}
            Ok(short) => self.emit(Instruction::with2(Add_rm64_imm32, register, short)),
            Err(_) => {
                self.constant(RDI, plus);
                self.emit(Instruction::with2(Add_r64_rm64, register, RDI));
            }
        }
    }

    /// From rax.
    pub(super) fn put(&mut self, to: Slot) {
        self.emit(Instruction::with2(Mov_rm64_r64, slot(to), RAX));
    }

    /// Of rax.
    pub(super) fn shift(&mut self, code: Code, count: u8) {
        if count != 0 {
            self.emit(Instruction::with2(code, RAX, u32::from(count)));
        }
    }

    /// Zero-extends the low `width` bits of rax.
    pub(super) fn truncate(&mut self, width: u8) {
        match width {
            32 => self.emit(Instruction::with2(Mov_r32_rm32, EAX, EAX)),
            8 => self.emit(Instruction::with2(Movzx_r32_rm8, EAX, AL)),
            _ => self.extend(Shr_rm64_imm8, width),
        }
    }

    /// Fills rax above its low `width` bits, as a shift to the right does.
    pub(super) fn extend(&mut self, shift: Code, width: u8) {
        self.shift(Shl_rm64_imm8, 64 - width);
        self.shift(shift, 64 - width);
    }

    /// Calls a function of `calls`, with the machine as its first argument.
    pub(super) fn call(&mut self, function: *const ()) {
        self.emit(Instruction::with2(Mov_r64_rm64, RDI, MACHINE));
        self.constant(RAX, function as u64);
        self.emit(Instruction::with1(Call_rm64, RAX));
    }

    pub(super) fn set_al_if(&mut self, condition: Condition) {
        self.bytes.extend([SET_AL_IF[0], SET_AL_IF[1] + condition.0, SET_AL_IF[2]]);
    }

    pub(super) fn return_if(&mut self, condition: Condition) {
        self.bytes.extend([NEAR_JUMP_IF[0], NEAR_JUMP_IF[1] + condition.0]);
        let end = self.next_address() + 4;
        self.bytes.extend((self.exit.wrapping_sub(end) as u32).to_le_bytes());
    }

    pub(super) fn only_if(&mut self, condition: Condition, part: impl FnOnce(&mut Self)) {
        self.bytes.extend([SHORT_JUMP_IF + condition.negated().0, 0]);
        let after_jump = self.bytes.len();
        part(self);
        self.bytes[after_jump - 1] = i8::try_from(self.bytes.len() - after_jump).expect("the part is short") as u8;
    }
}
