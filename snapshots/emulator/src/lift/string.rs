//! String instructions. One with a `rep` prefix is a block of its own that does one step and jumps to itself.

use iced_x86::{Instruction, Mnemonic::*, OpKind, Register};

use super::{Lifter, Place};
use crate::ir::{Condition, Flags, Kind, Op, Slot, Transfer};

pub(crate) fn repeats(instruction: &Instruction) -> bool {
    instruction.is_string_instruction() && (instruction.has_rep_prefix() || instruction.has_repne_prefix())
}

impl Lifter<'_> {
    pub(super) fn string(&mut self) -> Option<()> {
        let instruction = self.instruction;
        let usual = |kind| matches!(kind, OpKind::Register | OpKind::MemorySegRSI | OpKind::MemoryESRDI);
        if !instruction.op_kinds().all(usual) || instruction.segment_prefix() == Register::FS {
            return None;
        }
        if repeats(instruction) {
            let imm = self.links(instruction.next_ip());
            self.push_op(Op { a: Slot::RCX, imm, ..Op::new(Kind::LeaveIfZero, 0) });
        }
        let size = instruction.memory_size().size() as u8;
        self.string_step(8 * size)?;
        for (kind, pointer) in [(OpKind::MemorySegRSI, Slot::RSI), (OpKind::MemoryESRDI, Slot::RDI)] {
            if instruction.op_kinds().any(|used| used == kind) {
                let next = Place { index: Slot::DIRECTION, shift: size.ilog2() as u8, ..Place::at(pointer) };
                self.push_op(Op { dst: pointer, ..next.op(Kind::Address, 64) });
            }
        }
        if repeats(instruction) {
            self.update(Kind::Sub, Slot::RCX, 1);
            if instruction.rflags_modified() == 0 {
                self.goto(Transfer::Jump, instruction.ip());
            } else {
                let again = if instruction.has_repne_prefix() { Condition::ZERO.negated() } else { Condition::ZERO };
                let imm = self.links(instruction.ip());
                self.push_op(Op { imm, ..Op::new(Kind::Branch(again), 0) });
            }
        }
        Some(())
    }

    fn string_step(&mut self, width: u8) -> Option<()> {
        let (source, destination) = (Place::at(Slot::RSI), Place::at(Slot::RDI));
        let value = match self.mnemonic() {
            Stosb | Stosw | Stosd | Stosq | Scasb | Scasw | Scasd | Scasq => Slot::RAX,
            _ => self.load(source, width),
        };
        match self.mnemonic() {
            Movsb | Movsw | Movsd | Movsq | Stosb | Stosw | Stosd | Stosq => self.store(destination, width, value),
            Lodsb | Lodsw | Lodsd | Lodsq => self.write_slot(Slot::RAX, width, value),
            Cmpsb | Cmpsw | Cmpsd | Cmpsq | Scasb | Scasw | Scasd | Scasq => {
                let other = self.load(destination, width);
                self.set_flags(Flags::Sub, width, value, other);
            }
            _ => return None,
        }
        Some(())
    }
}
