//! Integer arithmetic on each lane of a vector.

use super::{Lifter, vector::lane_width};
use crate::{
    ir::{Kind, LaneOp, Op, Rare, Slot},
    word::mask,
};

fn lanes_op(operation: LaneOp, width: u8) -> Op {
    Op { detail: width, ..Op::new(Kind::Lanes(operation), 64) }
}

impl Lifter<'_> {
    pub(super) fn lanewise(&mut self, name: &str) -> Option<()> {
        match name {
            "pmuludq" => self.combine(|lifter, a, b| lifter.multiply_halves(LaneOp::Shr, 64, a, b)),
            "pmuldq" => self.combine(|lifter, a, b| lifter.multiply_halves(LaneOp::Sar, 64, a, b)),
            "pmaddwd" => self.combine(|lifter, a, b| {
                let low = lifter.multiply_halves(LaneOp::Sar, 32, a, b);
                let [a, b] = [a, b].map(|source| lifter.shift_lanes(LaneOp::Sar, 32, source, 16));
                let high = lifter.lanes(LaneOp::Mul, 32, a, b);
                lifter.lanes(LaneOp::Add, 32, low, high)
            }),
            "psadbw" => self.combine(Self::sum_distances),
            _ => return self.lanewise_by_width(name),
        }
        Some(())
    }

    fn lanewise_by_width(&mut self, name: &str) -> Option<()> {
        let (stem, letter) = name.split_at(name.len() - 1);
        let width = lane_width(letter)?;
        let operation = match stem {
            "padd" => LaneOp::Add,
            "psub" => LaneOp::Sub,
            "pmull" => LaneOp::Mul,
            "pmulh" => LaneOp::SignedMulHigh,
            "pmulhu" => LaneOp::MulHigh,
            "pcmpeq" => LaneOp::Equal,
            "pcmpgt" => LaneOp::Greater,
            "pminu" => LaneOp::Min,
            "pmaxu" => LaneOp::Max,
            "pmins" => LaneOp::SignedMin,
            "pmaxs" => LaneOp::SignedMax,
            "paddus" => LaneOp::SaturatingAdd,
            "psubus" => LaneOp::SaturatingSub,
            "psll" | "psllv" => LaneOp::Shl,
            "psrl" | "psrlv" => LaneOp::Shr,
            "psra" | "psrav" => LaneOp::Sar,
            "pabs" => {
                let source = self.last_source();
                let result = self.build(|lifter, index| {
                    let negated = lifter.lanes(LaneOp::Sub, width, Slot::ZERO, source[index]);
                    lifter.lanes(LaneOp::SignedMax, width, source[index], negated)
                });
                self.write_vector(result);
                return Some(());
            }
            _ => return None,
        };
        match stem {
            "psll" | "psrl" | "psra" => self.shift_alike(operation, width),
            _ => self.each_quarter(lanes_op(operation, width)),
        }
        Some(())
    }

    fn lanes(&mut self, operation: LaneOp, width: u8, a: Slot, b: Slot) -> Slot {
        self.value(Op { a, b, ..lanes_op(operation, width) })
    }

    pub(super) fn shift_lanes(&mut self, operation: LaneOp, width: u8, a: Slot, count: u8) -> Slot {
        let imm = u64::from(count.min(width)) * (u64::MAX / mask(width));
        self.value(Op { a, imm, ..lanes_op(operation, width) })
    }

    /// Shifts all lanes by one count.
    fn shift_alike(&mut self, operation: LaneOp, width: u8) {
        let result = if let Some(count) = self.vector_immediate() {
            let value = self.last_source();
            self.build(|lifter, index| lifter.shift_lanes(operation, width, value[index], count))
        } else {
            let (value, [count, ..]) = self.sources();
            let (fits, most) = (self.rare(Rare::Below, 64, count, u64::from(width)), self.slot(u64::from(width)));
            let count = self.select(8, fits, count, most);
            let counts = self.binary(Kind::Mul, 64, count, u64::MAX / mask(width));
            self.build(|lifter, index| lifter.lanes(operation, width, value[index], counts))
        };
        self.write_vector(result);
    }

    /// The products of the low halves of the lanes, which `extend` widens.
    fn multiply_halves(&mut self, extend: LaneOp, width: u8, a: Slot, b: Slot) -> Slot {
        let [a, b] = [a, b].map(|source| {
            let raised = self.shift_lanes(LaneOp::Shl, width, source, width / 2);
            self.shift_lanes(extend, width, raised, width / 2)
        });
        self.lanes(LaneOp::Mul, width, a, b)
    }

    fn sum_distances(&mut self, a: Slot, b: Slot) -> Slot {
        let (larger, smaller) = (self.lanes(LaneOp::Max, 8, a, b), self.lanes(LaneOp::Min, 8, a, b));
        let distances = self.lanes(LaneOp::Sub, 8, larger, smaller);
        (0..8).fold(Slot::ZERO, |sum, byte| {
            let distance = self.field(distances, 8 * byte, 8);
            self.binary(Kind::Add, 16, sum, distance)
        })
    }
}
