//! Jumps, calls, the stack, and instructions about the processor itself.

use iced_x86::{Code, Mnemonic::*};
use spandrel_context::FaultKind;

use super::{IS_JUMP, Lifter, Operand, Place};
use crate::{
    cpu::{DIRECTION_BIT, FIXED_FLAGS},
    ir::{Condition, Flags, Kind, Op, Slot, Transfer},
};

/// What `rdrand` and `rdseed` give.
const NOISE: u64 = 0x9e37_79b9_7f4a_7c15;

impl Lifter<'_> {
    pub(super) fn control(&mut self) -> Option<()> {
        let instruction = self.instruction;
        let whole_words = instruction.stack_pointer_increment().abs() == 8;
        match self.mnemonic() {
            _ if instruction.is_jcc_short_or_near() => self.branch(Op::new(Kind::Branch(self.condition()), 0)),
            Jrcxz | Jecxz => {
                let a = self.binary(Kind::Move, if self.mnemonic() == Jrcxz { 64 } else { 32 }, Slot::ZERO, Slot::RCX);
                self.branch(Op { a, ..Op::new(Kind::BranchIfZero, 0) });
            }
            Jmp if instruction.is_jmp_short_or_near() => self.goto(Transfer::Jump, instruction.near_branch_target()),
            Jmp if instruction.is_jmp_near_indirect() => {
                let a = self.read_slot(0);
                self.push_op(Op { a, ..Op::new(Kind::GotoSlot(Transfer::Jump), 0) });
            }
            Call if instruction.is_call_near() => {
                self.push(instruction.next_ip());
                self.goto(Transfer::Call, instruction.near_branch_target());
            }
            Call if instruction.is_call_near_indirect() => {
                let a = self.read_slot(0);
                self.push(instruction.next_ip());
                self.push_op(Op { a, ..Op::new(Kind::GotoSlot(Transfer::Call), 0) });
            }
            Ret => {
                let a = self.load(Place::at(Slot::RSP), 64);
                self.update(Kind::Add, Slot::RSP, instruction.stack_pointer_increment() as u64);
                self.push_op(Op { a, ..Op::new(Kind::GotoSlot(Transfer::Return), 0) });
            }
            Push if whole_words => {
                let value = self.read(0);
                self.push(value);
            }
            Pop if whole_words && !self.is_memory(0) && instruction.op0_register() != iced_x86::Register::RSP => {
                self.assign(0, Place::at(Slot::RSP).op(Kind::Load, 64));
                self.update(Kind::Add, Slot::RSP, 8);
            }
            Pop if whole_words => {
                let value = self.pop();
                self.write(0, value);
            }
            Leave if instruction.code() == Code::Leaveq => {
                self.push_op(Op { dst: Slot::RSP, ..Place::at(Slot::RBP).plus(8).op(Kind::Address, 64) });
                self.push_op(Op { dst: Slot::RBP, ..Place::at(Slot::RBP).op(Kind::Load, 64) });
            }
            Syscall => self.push_op(Op::new(Kind::Syscall, 0)),
            Ud0 | Ud1 | Ud2 | Int3 | Hlt | INVALID => self.push_op(Op::new(Kind::Trap(FaultKind::Abort), 0)),
            // Without a shadow stack, `rdssp` leaves its register alone.
            Nop | Endbr64 | Pause | Wait | Lfence | Mfence | Sfence | Rdsspd | Rdsspq | Prefetchnta | Prefetcht0
            | Prefetcht1 | Prefetcht2 | Prefetchw | Prefetch => {}
            // The time stands still, so that runs repeat.
            Rdtsc | Rdtscp => {
                let outputs = if self.mnemonic() == Rdtsc { 2 } else { 3 };
                for slot in [Slot::RAX, Slot::RDX, Slot::RCX].into_iter().take(outputs) {
                    self.copy(slot, 64, 0);
                }
            }
            // So does the noise. Callers try again unless the carry is set, and some distrust zero and all ones.
            Rdrand | Rdseed => {
                self.write(0, NOISE);
                let carry = self.slot(1);
                self.set_flags(Flags::Word, 16, carry, 0);
            }
            _ => return self.flag_instruction(),
        }
        Some(())
    }

    fn flag_instruction(&mut self) -> Option<()> {
        match self.mnemonic() {
            Cld => self.copy(Slot::DIRECTION, 64, 1),
            Std => self.copy(Slot::DIRECTION, 64, u64::MAX),
            Clc | Stc | Cmc => {
                let carry = match self.mnemonic() {
                    Cmc => self.test(Condition::CARRY.negated()),
                    mnemonic => self.slot(u64::from(mnemonic == Stc)),
                };
                self.change_flags(&[(Condition::CARRY, carry)]);
            }
            Pushfq => {
                let (word, backwards) = (self.flags_word(), self.field(Slot::DIRECTION, 63, 1));
                self.insert(word, word, DIRECTION_BIT, 1, backwards);
                self.update(Kind::Or, word, FIXED_FLAGS);
                self.push(word);
            }
            Popfq => {
                let word = self.pop();
                self.set_flags(Flags::Word, 16, word, 0);
                let (backwards, down, up) = (self.field(word, DIRECTION_BIT, 1), self.slot(u64::MAX), self.slot(1));
                let direction = self.select(64, backwards, down, up);
                self.copy(Slot::DIRECTION, 64, direction);
            }
            _ => return None,
        }
        Some(())
    }

    fn branch(&mut self, op: Op) {
        let imm = self.links(self.instruction.near_branch_target());
        self.push_op(Op { imm, detail: IS_JUMP, ..op });
    }

    /// The pair of links to the next instruction and to `target`.
    pub(super) fn links(&mut self, target: u64) -> u64 {
        let first = self.code.link(self.instruction.next_ip());
        self.code.link(target);
        first
    }

    pub(super) fn goto(&mut self, transfer: Transfer, target: u64) {
        let imm = self.code.link(target);
        self.push_op(Op { imm, ..Op::new(Kind::Goto(transfer), 0) });
    }

    fn push(&mut self, value: impl std::convert::Into<Operand>) {
        self.store(Place::at(Slot::RSP).plus(8u64.wrapping_neg()), 64, value);
        self.update(Kind::Sub, Slot::RSP, 8);
    }

    fn pop(&mut self) -> Slot {
        let value = self.load(Place::at(Slot::RSP), 64);
        self.update(Kind::Add, Slot::RSP, 8);
        value
    }
}
