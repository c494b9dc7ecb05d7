//! Reading and writing an instruction's operands: general registers, memory and constants.

use iced_x86::{OpKind, Register};

use super::{Lifter, Operand, Place};
use crate::ir::{Kind, Op, Slot};

pub(super) fn general(register: Register) -> Slot {
    if register.is_gpr() { Slot(register.full_register().number() as u8) } else { Slot::ZERO }
}

fn is_high_byte(register: Register) -> bool {
    matches!(register, Register::AH | Register::CH | Register::DH | Register::BH)
}

impl Lifter<'_> {
    /// The memory operand without its segment, as `lea` sees it.
    pub(super) fn offset(&self) -> Place {
        let instruction = self.instruction;
        Place {
            base: general(instruction.memory_base()),
            index: general(instruction.memory_index()),
            shift: instruction.memory_index_scale().ilog2() as u8,
            displacement: instruction.memory_displacement64(),
        }
    }

    pub(super) fn has_short_address(&self) -> bool {
        self.instruction.memory_base().size() == 4 || self.instruction.memory_index().size() == 4
    }

    pub(super) fn place(&mut self) -> Place {
        if let Some(place) = self.place {
            return place;
        }
        let mut place = self.offset();
        if self.has_short_address() {
            place = Place::at(self.value(place.op(Kind::Address, 32)));
        }
        if self.instruction.segment_prefix() == Register::FS {
            place.base = match place.base {
                Slot::ZERO => Slot::FS_BASE,
                base => self.binary(Kind::Add, 64, base, Slot::FS_BASE),
            };
        }
        *self.place.insert(place)
    }

    pub(super) fn address(&mut self) -> Slot {
        let place = self.place();
        self.value(place.op(Kind::Address, 64))
    }

    pub(super) fn is_memory(&self, operand: u32) -> bool {
        self.instruction.op_kind(operand) == OpKind::Memory
    }

    pub(super) fn has_memory(&self) -> bool {
        self.instruction.op_kinds().any(|kind| kind == OpKind::Memory)
    }

    /// In bytes.
    pub(super) fn size(&self, operand: u32) -> usize {
        if self.is_memory(operand) {
            self.instruction.memory_size().size()
        } else {
            self.instruction.op_register(operand).size()
        }
    }

    /// In bits, of a general register or of memory.
    pub(super) fn width(&self, operand: u32) -> u8 {
        8 * self.size(operand).min(8) as u8
    }

    /// The bits above the operand's width are whatever its register holds.
    pub(super) fn read(&mut self, operand: u32) -> Operand {
        let register = self.instruction.op_register(operand);
        match self.instruction.op_kind(operand) {
            OpKind::Register if is_high_byte(register) => self.field(general(register), 8, 8).into(),
            OpKind::Register => general(register).into(),
            OpKind::Memory => {
                let place = self.place();
                self.load(place, self.width(operand)).into()
            }
            _ => self.instruction.immediate(operand).into(),
        }
    }

    pub(super) fn read_slot(&mut self, operand: u32) -> Slot {
        let value = self.read(operand);
        self.slot(value)
    }

    pub(super) fn write_slot(&mut self, dst: Slot, width: u8, value: impl Into<Operand>) {
        if width >= 32 { self.copy(dst, width, value) } else { self.insert(dst, dst, 0, width, value) }
    }

    pub(super) fn write(&mut self, operand: u32, value: impl Into<Operand>) {
        let (register, width) = (self.instruction.op_register(operand), self.width(operand));
        if self.is_memory(operand) {
            let place = self.place();
            self.store(place, width, value);
        } else if is_high_byte(register) {
            self.insert(general(register), general(register), 8, 8, value);
        } else {
            self.write_slot(general(register), width, value);
        }
    }

    /// Adds `op` with its result going to an operand, and gives a slot that holds that result.
    pub(super) fn assign(&mut self, operand: u32, op: Op) -> Slot {
        if !self.is_memory(operand) && self.width(operand) >= 32 {
            let dst = general(self.instruction.op_register(operand));
            self.push_op(Op { dst, ..op });
            return dst;
        }
        let result = self.value(op);
        self.write(operand, result);
        result
    }
}
