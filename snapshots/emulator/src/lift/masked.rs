//! Loads and stores of the lanes that a mask chooses.
//!
//! A lane that is not chosen must not fault, so its access goes to the top of the stack and changes nothing there.

use super::{Lifter, Place};
use crate::ir::{Kind, Op, Slot};

/// The quarter of a vector register that holds a lane, and the lane's lowest bit in it.
fn lane_of(register: iced_x86::Register, width: u8, lane: u8) -> (Slot, u8) {
    (Slot::vector(register.number() as u8, lane * width / 64), lane * width % 64)
}

impl Lifter<'_> {
    pub(super) fn masked_move(&mut self, name: &str) -> Option<()> {
        match name {
            "maskmovps" | "pmaskmovd" => self.move_chosen(32),
            "maskmovpd" | "pmaskmovq" => self.move_chosen(64),
            "gatherdps" | "gatherqps" | "pgatherdd" | "pgatherqd" => self.gather_chosen(32),
            "gatherdpd" | "gatherqpd" | "pgatherdq" | "pgatherqq" => self.gather_chosen(64),
            _ => return None,
        }
        Some(())
    }

    fn lane(&mut self, operand: u32, width: u8, lane: u8) -> Slot {
        let (quarter, low) = lane_of(self.instruction.op_register(operand), width, lane);
        self.field(quarter, low, width)
    }

    /// Whether the mask chooses the lane, and where its access goes.
    fn choose(&mut self, mask: u32, width: u8, lane: u8, place: Place) -> (Slot, Place) {
        let bits = self.lane(mask, width, lane);
        let (chosen, address) = (self.field(bits, width - 1, 1), self.value(place.op(Kind::Address, 64)));
        (chosen, Place::at(self.select(64, chosen, address, Slot::RSP)))
    }

    fn move_chosen(&mut self, width: u8) {
        let (start, lanes) = (self.place(), self.size(1) as u8 / (width / 8));
        let access = |lifter: &mut Self, lane| {
            let (chosen, place) = lifter.choose(1, width, lane, start.plus((lane * width / 8).into()));
            (chosen, place, lifter.load(place, width))
        };
        if !self.is_memory(0) {
            return self.write_lanes(width, lanes, |lifter, lane| {
                let (chosen, _, found) = access(lifter, lane);
                lifter.select(width, chosen, found, Slot::ZERO)
            });
        }
        for lane in 0..lanes {
            self.scoped(|lifter| {
                let ((chosen, place, old), new) = (access(lifter, lane), lifter.lane(2, width, lane));
                let value = lifter.select(width, chosen, new, old);
                lifter.store(place, width, value);
            });
        }
    }

    fn gather_chosen(&mut self, width: u8) {
        let (start, indices) = (self.place(), self.instruction.memory_index());
        let index_width = if self.instruction.is_vsib64() { 64 } else { 32 };
        let lanes = (self.size(0) as u8 / (width / 8)).min(indices.size() as u8 / (index_width / 8));
        self.write_lanes(width, lanes, |lifter, lane| {
            let (quarter, low) = lane_of(indices, index_width, lane);
            let a = lifter.field(quarter, low, index_width);
            let index = lifter.value(Op { a, detail: index_width, ..Op::new(Kind::SignExtend, 64) });
            let (chosen, place) = lifter.choose(2, width, lane, Place { index, ..start });
            let (found, old) = (lifter.load(place, width), lifter.lane(0, width, lane));
            lifter.select(width, chosen, found, old)
        });
        for quarter in 0..4 {
            self.copy(Slot::vector(self.instruction.op2_register().number() as u8, quarter), 64, 0);
        }
    }
}
