//! An instruction made fit to run alone: its operands point into the data page, and its jumps at a landing.

use std::arch::asm;

use iced_x86::{
    Code,
    CpuidFeature::{FPU, FPU287, FPU387},
    Encoder, FlowControl, Instruction, MemoryOperand,
    Mnemonic::*,
    OpKind, Register,
};
use proptest::{prelude::Rng, test_runner::TestRng};

use super::{
    forms::{below, has_memory},
    world::{Cell, FLAGS},
};

/// Offsets in the data page. All operands lie near the middle.
const MIDDLE: usize = 2048;
const STACK: usize = MIDDLE + 256;
const SAVE_AREA: usize = 3072;
const RAX: Cell = Cell::General(0);
const RCX: Cell = Cell::General(1);
const RDX: Cell = Cell::General(2);
const RSP: Cell = Cell::General(4);
const RBP: Cell = Cell::General(5);
const RSI: Cell = Cell::General(6);
const RDI: Cell = Cell::General(7);

#[derive(Clone, Copy)]
pub(super) struct Addresses {
    pub(super) data: u64,
    pub(super) code: u64,
    /// Where a jump goes.
    pub(super) landing: u64,
}

pub(super) struct Case {
    pub(super) instruction: Instruction,
    pub(super) at: Addresses,
    /// The instruction, with any that must come before and after it.
    pub(super) code: Vec<u8>,
    /// The cells that must keep these values.
    pub(super) fixed: Vec<(Cell, u64)>,
}

pub(super) fn thread_base() -> u64 {
    let base;
    // SAFETY: the first word of a thread's block holds that block's address.
    unsafe { asm!("mov {}, fs:0", out(reg) base, options(nostack, readonly)) };
    base
}

pub(super) fn absolute(address: u64) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RIP, address as i64)
}

pub(super) fn assemble(instructions: &[Instruction], start: u64) -> Option<Vec<u8>> {
    let (mut encoder, mut address) = (Encoder::new(64), start);
    for instruction in instructions {
        address += encoder.encode(instruction, address).ok()? as u64;
    }
    Some(encoder.take_buffer())
}

fn general(register: Register) -> Cell {
    Cell::General(register.full_register().number())
}

impl Case {
    /// `None` if the instruction names one register for two things that need different values.
    pub(super) fn new(instruction: Instruction, at: Addresses, random: &mut TestRng) -> Option<Self> {
        let mut case = Self { instruction, at, code: Vec::new(), fixed: vec![(RSP, at.data + STACK as u64)] };
        let is_read_whole = instruction.flow_control() != FlowControl::Next
            || matches!(instruction.mnemonic(), Xchg | Ldmxcsr | Vldmxcsr);
        let alignment = if is_read_whole || instruction.memory_size().size() > 8 { 32 } else { 1 };
        let operand = MIDDLE - 64 + below(random, 128) as usize / alignment * alignment;
        if has_memory(&instruction) && instruction.mnemonic() != Lea {
            let offset = if case.state_pair().is_some() { SAVE_AREA } else { operand };
            case.aim(at.data + offset as u64, random);
        }
        case.fix_inputs(operand, random);
        let agree = |&(cell, value): &(Cell, u64)| case.fixed.iter().all(|&other| other.0 != cell || other.1 == value);
        case.code = assemble(&case.sequence(random), at.code)?;
        case.fixed.iter().all(agree).then_some(case)
    }

    /// Keeps the operand's registers and scale, and chooses their values so that it points at `target`.
    fn aim(&mut self, mut target: u64, random: &mut TestRng) {
        let instruction = &mut self.instruction;
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        if base == Register::None && index == Register::None && instruction.memory_displ_size() == 8 {
            instruction.set_memory_displacement64(target);
        } else if instruction.is_vsib() {
            for quarter in 0..4 {
                let high = if instruction.is_vsib32() { below(random, 16).wrapping_sub(8) << 32 } else { 0 };
                self.fixed.push((Cell::Quarter(4 * index.number() + quarter), high | below(random, 8)));
            }
            let base = if base.is_gpr() { base } else { Register::RBX };
            instruction.set_memory_base(base);
            instruction.set_memory_displacement64(0);
            self.fixed.push((general(base), target));
        } else if !base.is_gpr() || base == Register::RSP {
            instruction.set_memory_index(Register::None);
            instruction.set_memory_index_scale(1);
            instruction.set_memory_base(if base == Register::RSP { base } else { Register::RIP });
            instruction.set_memory_displ_size(8);
            let origin = if base == Register::RSP { self.at.data + STACK as u64 } else { 0 };
            instruction.set_memory_displacement64(target.wrapping_sub(origin));
        } else {
            if below(random, 8) == 0 {
                instruction.set_segment_prefix(Register::FS);
                target = target.wrapping_sub(thread_base());
            }
            if index != Register::None {
                let steps = random.next_u64();
                self.fixed.push((general(index), steps));
                target = target.wrapping_sub(steps.wrapping_mul(instruction.memory_index_scale().into()));
            }
            self.fixed.push((general(base), target.wrapping_sub(instruction.memory_displacement64())));
        }
    }

    /// `operand` is the offset of the memory operand.
    fn fix_inputs(&mut self, operand: usize, random: &mut TestRng) {
        let (instruction, Addresses { data, landing, .. }) = (self.instruction, self.at);
        let middle = data + MIDDLE as u64;
        let in_memory = has_memory(&instruction);
        let inputs = match instruction.mnemonic() {
            _ if instruction.is_string_instruction() => {
                vec![(RCX, below(random, 5)), (RSI, middle + below(random, 70)), (RDI, middle + 128)]
            }
            _ if instruction.op0_kind() == OpKind::NearBranch64 => return self.instruction.set_near_branch64(landing),
            _ if self.state_pair().is_some() => vec![(RAX, 7), (RDX, 0)],
            Jmp | Call if in_memory => vec![(Cell::Memory(operand), landing)],
            Jmp | Call => vec![(general(instruction.op0_register()), landing)],
            Ret => vec![(Cell::Memory(STACK), landing)],
            Leave => vec![(RBP, middle)],
            Popfq => vec![(Cell::Memory(STACK), random.next_u64() & FLAGS)],
            Ldmxcsr | Vldmxcsr => vec![(Cell::Memory(operand), 0x1f80 | below(random, 64))],
            Xgetbv => vec![(RCX, 0)],
            Cpuid => vec![(RAX, [0, 7, 0x8000_0001][below(random, 3) as usize]), (RCX, 0)],
            Bt | Btc | Btr | Bts if in_memory && instruction.op1_kind() == OpKind::Register => {
                vec![(general(instruction.op1_register()), below(random, 400).wrapping_sub(200))]
            }
            // Most random dividends are too large.
            Div | Idiv if below(random, 3) > 0 => vec![(RDX, below(random, 2).wrapping_neg())],
            _ => Vec::new(),
        };
        self.fixed.extend(inputs);
    }

    /// For an instruction that saves or restores all vector registers: the one that saves, and the one that restores.
    fn state_pair(&self) -> Option<[Code; 2]> {
        let code = self.instruction.code();
        Some(match code.mnemonic() {
            Fxsave | Fxsave64 => [code, Code::Fxrstor_m512byte],
            Fxrstor | Fxrstor64 => [Code::Fxsave_m512byte, code],
            Xsave | Xsave64 | Xsavec | Xsavec64 => [code, Code::Xrstor_mem],
            Xrstor | Xrstor64 => [Code::Xsave_mem, code],
            _ => return None,
        })
    }

    fn sequence(&self, random: &mut TestRng) -> Vec<Instruction> {
        // The layout of a save area is the processor's own, so only what comes back from it is compared.
        if let Some(pair) = self.state_pair() {
            let [save, restore] = pair.map(|code| {
                let mut instruction = self.instruction;
                instruction.set_code(code);
                instruction
            });
            let register = Register::XMM0 + below(random, 16) as u32;
            let clear = match is_x86_feature_detected!("avx") {
                true => Instruction::with(Code::VEX_Vzeroall),
                false => Instruction::with2(Code::Xorps_xmm_xmmm128, register, register).unwrap(),
            };
            return vec![save, clear, restore];
        }
        let mut sequence = Vec::new();
        let is_x87 = matches!(self.instruction.cpuid_features()[0], FPU | FPU287 | FPU387);
        // Those two store where the last x87 instruction was, which the emulator does not keep.
        if is_x87 && !matches!(self.instruction.mnemonic(), Fnstenv | Fnsave) {
            let operands = (0..below(random, 8)).map(|index| absolute(self.at.data + MIDDLE as u64 + 8 * index));
            sequence.extend(operands.map(|operand| Instruction::with1(Code::Fld_m64fp, operand).unwrap()));
        }
        sequence.push(self.instruction);
        // With the flags replaced at once, the instruction is lifted without them.
        if below(random, 4) == 0 {
            sequence.push(Instruction::with2(Code::Cmp_r32_rm32, Register::ESP, Register::ESP).unwrap());
        }
        sequence
    }

    /// The registers that the processor fills with the time or with noise, which the emulator holds still.
    pub(super) fn unpredictable(&self) -> Vec<Cell> {
        match self.instruction.mnemonic() {
            Rdtsc => vec![RAX, RDX],
            Rdtscp => vec![RAX, RDX, RCX],
            Rdrand | Rdseed => vec![general(self.instruction.op0_register()), Cell::Flags],
            _ => Vec::new(),
        }
    }
}
