//! The machine code of each operation.

use std::{mem::offset_of, ops::Range};

use iced_x86::{
    Code::{self, *},
    Instruction, MemoryOperand,
    Register::{self, *},
};

use super::{
    assembler::{Assembler, MACHINE, OP, in_cpu, slot},
    calls,
};
use crate::{
    Machine,
    cpu::{Cpu, UNUSUAL_ROUNDING},
    ir::{Condition, Flags, Kind, Op, Rare, Slot},
    word::mask,
};

const NOT_ZERO: Condition = Condition::ZERO.negated();

/// Of a width of 8, 16, 32 or 64 bits: 0 to 3.
fn size_class(width: u8) -> usize {
    (width / 8).ilog2() as usize
}

impl Assembler {
    /// Up to the first operation that leaves for good. Every block has one.
    pub(super) fn block(&mut self, ops: &[Op], first: u32, watched: &Range<u64>) {
        let mut flags = Option::None;
        for (index, op) in (first..).zip(ops) {
            if !watched.is_empty() {
                op.revealing_slots().for_each(|slot| self.hand_back_if_within(index, slot, watched));
            }
            match op.kind {
                Kind::Load | Kind::Store => self.access(op, index),
                Kind::SetFlags(kind) => {
                    self.set_flags(op, index, kind);
                    flags = Some((kind, op.width));
                }
                Kind::Test(condition) => {
                    let condition = self.evaluate(condition, flags);
                    self.set_al_if(condition);
                    self.truncate(8);
                    self.put(op.dst);
                    if op.is_choice() {
                        self.constant(RSI, index.into());
                        self.get(RDX, op.dst, 0);
                        self.call(calls::record_choice as _);
                    }
                }
                Kind::Require => self.hand_back_unless_zero(index, Cmp_rm64_imm32, op.a, 1),
                Kind::NativeIfRounding => {
                    self.hand_back_unless_zero(index, Test_rm64_imm32, Slot::MXCSR, UNUSUAL_ROUNDING as i32);
                }
                Kind::Branch(condition) => {
                    let condition = self.evaluate(condition, flags);
                    self.turn_if(condition, op, index);
                    return self.leave(calls::turn::<false> as _, index, Slot::ZERO, op.imm);
                }
                Kind::BranchIfZero | Kind::LeaveIfZero => {
                    self.emit(Instruction::with2(Cmp_rm64_imm8, slot(op.a), 0));
                    self.turn_if(Condition::ZERO, op, index);
                    if op.kind == Kind::BranchIfZero {
                        return self.leave(calls::turn::<false> as _, index, Slot::ZERO, op.imm);
                    }
                }
                Kind::Goto(transfer) => return self.leave(calls::transfers(transfer)[0], index, Slot::ZERO, op.imm),
                Kind::GotoSlot(transfer) => return self.leave(calls::transfers(transfer)[1], index, op.a, 0),
                Kind::Enter | Kind::Syscall | Kind::Native | Kind::Refuse | Kind::Trap(_) => {
                    self.constant(OP, index.into());
                    return self.emit(Ok(Instruction::with(Retnq)));
                }
                _ => {
                    self.compute(op, index);
                    self.put(op.dst);
                }
            }
        }
        unreachable!("a block ends with a jump");
    }

    /// Only the interpreter notes what is learnt from an address.
    fn hand_back_if_within(&mut self, index: u32, slot: Slot, range: &Range<u64>) {
        self.get(RAX, slot, range.start.wrapping_neg());
        self.constant(RCX, range.end - range.start);
        self.constant(OP, index.into());
        self.emit(Instruction::with2(Cmp_r64_rm64, RAX, RCX));
        self.return_if(Condition::CARRY);
    }

    /// Into rax.
    fn compute(&mut self, op: &Op, index: u32) {
        match op.kind {
            Kind::Move => self.get(RAX, op.b, op.imm),
            Kind::Add => self.binary(op, Add_r64_rm64, RAX, RCX),
            Kind::Sub => self.binary(op, Sub_r64_rm64, RAX, RCX),
            Kind::And => self.binary(op, And_r64_rm64, RAX, RCX),
            Kind::Or => self.binary(op, Or_r64_rm64, RAX, RCX),
            Kind::Xor => self.binary(op, Xor_r64_rm64, RAX, RCX),
            Kind::Mul => self.binary(op, Imul_r64_rm64, RAX, RCX),
            Kind::Shl => self.binary(op, Shl_rm64_CL, RAX, CL),
            Kind::Rare(Rare::RotateLeft) if op.width == 64 => self.binary(op, Rol_rm64_CL, RAX, CL),
            Kind::Rare(Rare::RotateLeft) if op.width == 32 => self.binary(op, Rol_rm32_CL, EAX, CL),
            Kind::Shr | Kind::Sar => {
                let [by_constant, by_cl] =
                    if op.kind == Kind::Shr { [Shr_rm64_imm8, Shr_rm64_CL] } else { [Sar_rm64_imm8, Sar_rm64_CL] };
                self.operands(op);
                self.extend(by_constant, op.width);
                self.emit(Instruction::with2(by_cl, RAX, CL));
            }
            Kind::Address => self.address(RAX, op),
            Kind::SignExtend => {
                self.get(RAX, op.a, 0);
                self.extend(Sar_rm64_imm8, op.detail);
            }
            Kind::Field => {
                self.get(RAX, op.a, 0);
                self.shift(Shr_rm64_imm8, op.detail);
            }
            Kind::Select => {
                self.get(RAX, op.b, 0);
                self.emit(Instruction::with2(Cmp_rm64_imm8, slot(op.c), 0));
                self.emit(Instruction::with2(Cmovne_r64_rm64, RAX, slot(op.a)));
            }
            Kind::Insert => {
                self.get(RAX, op.b, op.imm);
                self.truncate(op.width);
                self.shift(Shl_rm64_imm8, op.detail);
                self.constant(RCX, !(mask(op.width) << op.detail));
                self.emit(Instruction::with2(And_r64_rm64, RCX, slot(op.a)));
                return self.emit(Instruction::with2(Or_r64_rm64, RAX, RCX));
            }
            _ => {
                self.constant(RSI, index.into());
                return self.call(calls::compute as _);
            }
        }
        self.truncate(op.width);
    }

    /// Into rax and rcx.
    fn operands(&mut self, op: &Op) {
        self.get(RAX, op.a, 0);
        self.get(RCX, op.b, op.imm);
    }

    fn binary(&mut self, op: &Op, code: Code, left: Register, right: Register) {
        self.operands(op);
        self.emit(Instruction::with2(code, left, right));
    }

    fn address(&mut self, register: Register, op: &Op) {
        self.get(register, op.a, op.imm);
        if op.b != Slot::ZERO {
            self.get(RCX, op.b, 0);
            let sum = MemoryOperand::with_base_index_scale(register, RCX, 1 << op.detail);
            self.emit(Instruction::with2(Lea_r64_m, register, sum));
        }
    }

    fn access(&mut self, op: &Op, index: u32) {
        use calls::{load, store};
        self.address(RSI, op);
        self.constant(OP, index.into());
        self.emit(Instruction::with2(Mov_r32_rm32, EDX, OP));
        if op.kind == Kind::Load {
            self.call([load::<1>, load::<2>, load::<4>, load::<8>][size_class(op.width)] as _);
            self.emit(Instruction::with2(Test_rm32_r32, EDX, EDX));
            self.return_if(Condition::ZERO);
            self.put(op.dst);
        } else {
            self.get(RCX, op.c, 0);
            self.call([store::<1>, store::<2>, store::<4>, store::<8>][size_class(op.width)] as _);
            self.emit(Instruction::with2(Test_rm8_r8, AL, AL));
            self.return_if(Condition::ZERO);
        }
    }

    fn set_flags(&mut self, op: &Op, index: u32, kind: Flags) {
        for (input, (from, plus)) in Slot::FLAGS.into_iter().zip([(op.a, 0), (op.b, op.imm), (op.c, 0)]) {
            self.get(RAX, from, plus);
            self.put(input);
        }
        for (offset, value) in [(offset_of!(Cpu, flags), kind as u8), (offset_of!(Cpu, flags_width), op.width)] {
            self.emit(Instruction::with2(Mov_rm8_imm8, in_cpu(offset), u32::from(value)));
        }
        if op.is_recorded() {
            let watched = MemoryOperand::with_base_displ(MACHINE, offset_of!(Machine, watch.comparisons) as i64);
            self.emit(Instruction::with2(Cmp_rm8_imm8, watched, 0));
            self.only_if(NOT_ZERO, |assembler| {
                assembler.constant(RSI, index.into());
                assembler.call(calls::record_comparison as _);
            });
        }
    }

    /// Gives the condition on the processor's own flags that stands for `condition`.
    /// `flags` is how this block last set the machine's, and at which width.
    fn evaluate(&mut self, condition: Condition, flags: Option<(Flags, u8)>) -> Condition {
        const COMPARE: [Code; 4] = [Cmp_r8_rm8, Cmp_r16_rm16, Cmp_r32_rm32, Cmp_r64_rm64];
        const ADD: [Code; 4] = [Add_r8_rm8, Add_r16_rm16, Add_r32_rm32, Add_r64_rm64];
        let is_of_result = matches!(condition.positive(), Condition::ZERO | Condition::SIGN);
        let (codes, second, width) = match flags {
            Some((Flags::Sub, width)) => (COMPARE, Slot::FLAGS[1], width),
            Some((Flags::Add, width)) => (ADD, Slot::FLAGS[1], width),
            Some((Flags::Result, width)) if is_of_result => (COMPARE, Slot::ZERO, width),
            _ => {
                self.constant(RSI, condition.0.into());
                self.call(calls::holds as _);
                self.emit(Instruction::with2(Test_rm8_r8, AL, AL));
                return NOT_ZERO;
            }
        };
        self.get(RAX, Slot::FLAGS[0], 0);
        self.emit(Instruction::with2(codes[size_class(width)], [AL, AX, EAX, RAX][size_class(width)], slot(second)));
        condition
    }

    fn hand_back_unless_zero(&mut self, index: u32, code: Code, left: Slot, right: i32) {
        self.constant(OP, index.into());
        self.emit(Instruction::with2(code, slot(left), right));
        self.return_if(NOT_ZERO);
    }

    /// Each way has a jump of its own, which the processor can then predict.
    fn turn_if(&mut self, condition: Condition, op: &Op, index: u32) {
        self.only_if(condition, |assembler| assembler.leave(calls::turn::<true> as _, index, Slot::ZERO, op.imm));
    }

    /// `function` takes a slot plus a constant, and says where to go on.
    fn leave(&mut self, function: *const (), index: u32, argument: Slot, plus: u64) {
        self.constant(RSI, index.into());
        self.get(RDX, argument, plus);
        self.call(function);
        self.emit(Instruction::with2(Mov_r32_rm32, OP, EDX));
        self.emit(Instruction::with1(Jmp_rm64, RAX));
    }
}
