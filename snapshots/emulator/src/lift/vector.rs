//! Vector operands, whole moves, and logic.

use iced_x86::{EncodingKind, Mnemonic, OpKind};

use super::{Lifter, operands::general};
use crate::ir::{Condition, Flags, Kind, LaneOp, Op, Rare, Slot};

/// The four 64-bit quarters of a vector, least significant first.
pub(super) type Quarters = [Slot; 4];

/// Where `fxsave` and `xsave` put the control word, the low halves of the registers and their high halves.
const SAVED_MXCSR: u64 = 24;
const SAVED_HALVES: [u64; 2] = [160, 576];

/// The bits of the lanes that an instruction's last letter names.
pub(super) fn lane_width(letter: &str) -> Option<u8> {
    ["b", "w", "d", "q"].iter().position(|&known| known == letter).map(|index| 8 << index)
}

impl Lifter<'_> {
    pub(super) fn vector(&mut self, name: &str) -> Option<()> {
        match name {
            "movaps" | "movapd" | "movups" | "movupd" | "movdqa" | "movdqu" | "lddqu" | "movntdq" | "movntdqa"
            | "movntps" | "movntpd" => {
                let value = self.quarters(1);
                self.write_vector(value);
            }
            "movd" => self.move_low(32),
            "movq" => self.move_low(64),
            "movss" if self.has_memory() => self.move_low(32),
            "movsd" if self.has_memory() => self.move_low(64),
            "pand" | "andps" | "andpd" => self.each_quarter(Op::new(Kind::And, 64)),
            "por" | "orps" | "orpd" => self.each_quarter(Op::new(Kind::Or, 64)),
            "pxor" | "xorps" | "xorpd" => self.each_quarter(Op::new(Kind::Xor, 64)),
            "pandn" | "andnps" | "andnpd" => self.combine(Self::and_not),
            "pmovmskb" => self.sign_bits(8),
            "movmskps" => self.sign_bits(32),
            "movmskpd" => self.sign_bits(64),
            "ptest" => self.test_vectors(),
            "pblendvb" => self.blend_by_signs(8),
            "blendvps" => self.blend_by_signs(32),
            "blendvpd" => self.blend_by_signs(64),
            _ => return None,
        }
        Some(())
    }

    /// The instructions about vector registers that name none.
    pub(super) fn vector_state(&mut self) -> Option<()> {
        use Mnemonic::*;
        match self.mnemonic() {
            Vzeroupper | Vzeroall => {
                let first = if self.mnemonic() == Vzeroupper { 2 } else { 0 };
                for (register, quarter) in
                    (0..16).flat_map(|register| (first..4).map(move |quarter| (register, quarter)))
                {
                    self.copy(Slot::vector(register, quarter), 64, 0);
                }
            }
            Stmxcsr | Vstmxcsr => self.write(0, Slot::MXCSR),
            Ldmxcsr | Vldmxcsr => {
                let value = self.read(0);
                self.copy(Slot::MXCSR, 32, value);
            }
            Fxsave | Fxsave64 => self.transfer_state(Kind::Store, 2),
            Fxrstor | Fxrstor64 => self.transfer_state(Kind::Load, 2),
            Xsave | Xsave64 | Xsavec | Xsavec64 => self.transfer_state(Kind::Store, 4),
            Xrstor | Xrstor64 => self.transfer_state(Kind::Load, 4),
            _ => return None,
        }
        Some(())
    }

    /// Saves or restores the vector registers alone, which is what the dynamic linker asks for around lazy binding.
    fn transfer_state(&mut self, kind: Kind, quarters: u8) {
        let place = self.place();
        let mut transfer = |slot, offset, width| {
            let op = place.plus(offset).op(kind, width);
            self.push_op(if kind == Kind::Load { Op { dst: slot, ..op } } else { Op { c: slot, ..op } });
        };
        transfer(Slot::MXCSR, SAVED_MXCSR, 32);
        for register in 0..16 {
            for quarter in 0..quarters {
                let offset = SAVED_HALVES[usize::from(quarter / 2)] + u64::from(16 * register + quarter % 2 * 8);
                transfer(Slot::vector(register, quarter), offset, 64);
            }
        }
    }

    pub(super) fn is_avx(&self) -> bool {
        self.instruction.encoding() == EncodingKind::VEX
    }

    pub(super) fn vector_immediate(&self) -> Option<u8> {
        self.instruction.op_kinds().any(|kind| kind == OpKind::Immediate8).then(|| self.instruction.immediate8())
    }

    /// Any operand as a vector. Memory is zero-extended; a register is whole, even if the instruction names a part.
    pub(super) fn quarters(&mut self, operand: u32) -> Quarters {
        let (register, size) = (self.instruction.op_register(operand), self.size(operand));
        std::array::from_fn(|index| match size.saturating_sub(8 * index).min(8) {
            0 => Slot::ZERO,
            bytes if self.is_memory(operand) => {
                let place = self.place().plus(8 * index as u64);
                self.load(place, 8 * bytes as u8)
            }
            _ if register.is_gpr() => general(register),
            _ => Slot::vector(register.number() as u8, index as u8),
        })
    }

    pub(super) fn last_operand(&self) -> u32 {
        self.instruction.op_count() - 1 - u32::from(self.vector_immediate().is_some())
    }

    pub(super) fn last_source(&mut self) -> Quarters {
        self.quarters(self.last_operand())
    }

    /// The last two operands: in SSE the first of them is the destination too, and in AVX it is not.
    pub(super) fn sources(&mut self) -> (Quarters, Quarters) {
        (self.quarters(self.last_operand() - 1), self.last_source())
    }

    /// A vector as long as the destination.
    pub(super) fn build(&mut self, mut quarter: impl FnMut(&mut Self, usize) -> Slot) -> Quarters {
        std::array::from_fn(|index| if 8 * index < self.size(0) { quarter(self, index) } else { Slot::ZERO })
    }

    /// Writes the first operand. No quarter of `value` may be another quarter of that register.
    pub(super) fn write_vector(&mut self, value: Quarters) {
        let (register, size) = (self.instruction.op0_register(), self.size(0));
        if register.is_gpr() {
            return self.write(0, value[0]);
        }
        for (index, quarter) in value.into_iter().enumerate() {
            let bytes = size.saturating_sub(8 * index).min(8);
            if self.is_memory(0) {
                if bytes > 0 {
                    let place = self.place().plus(8 * index as u64);
                    self.store(place, 8 * bytes as u8, quarter);
                }
            } else if bytes > 0 || self.is_avx() {
                let (dst, quarter) =
                    (Slot::vector(register.number() as u8, index as u8), if bytes > 0 { quarter } else { Slot::ZERO });
                if dst != quarter {
                    self.copy(dst, 64, quarter);
                }
            }
        }
    }

    /// Writes the destination only after all lanes are done. Those past `lanes` are zero.
    pub(super) fn write_lanes(&mut self, width: u8, lanes: u8, mut each: impl FnMut(&mut Self, u8) -> Slot) {
        let result = self.build(|lifter, _| lifter.binary(Kind::Move, 64, Slot::ZERO, 0));
        for lane in 0..lanes {
            self.scoped(|lifter| {
                let (value, quarter) = (each(lifter, lane), result[usize::from(lane * width / 64)]);
                lifter.insert(quarter, quarter, lane * width % 64, width, value);
            });
        }
        self.write_vector(result);
    }

    fn move_low(&mut self, width: u8) {
        let [mut low, ..] = self.quarters(1);
        if width < 64 && !self.has_memory() {
            low = self.field(low, 0, width);
        }
        self.write_vector([low, Slot::ZERO, Slot::ZERO, Slot::ZERO]);
    }

    /// Works out each quarter of the destination from the same quarter of the two sources.
    pub(super) fn combine(&mut self, mut quarter: impl FnMut(&mut Self, Slot, Slot) -> Slot) {
        let ((first, second), destination) = (self.sources(), self.quarters(0));
        let result = self.build(|lifter, index| {
            lifter.scoped(|lifter| {
                let value = quarter(lifter, first[index], second[index]);
                lifter.copy(destination[index], 64, value);
            });
            destination[index]
        });
        self.write_vector(result);
    }

    pub(super) fn each_quarter(&mut self, op: Op) {
        let (mut first, mut second) = self.sources();
        // A register against itself is how code asks for zeros or for ones.
        if first == second && matches!(op.kind, Kind::Xor | Kind::Lanes(LaneOp::Equal | LaneOp::Sub)) {
            (first, second) = ([Slot::ZERO; 4], [Slot::ZERO; 4]);
        }
        let destination = self.quarters(0);
        let result = self.build(|lifter, index| {
            lifter.push_op(Op { dst: destination[index], a: first[index], b: second[index], ..op });
            destination[index]
        });
        self.write_vector(result);
    }

    fn and_not(&mut self, inverted: Slot, other: Slot) -> Slot {
        let inverted = self.binary(Kind::Xor, 64, inverted, u64::MAX);
        self.binary(Kind::And, 64, inverted, other)
    }

    fn sign_bits(&mut self, detail: u8) {
        let (source, lanes) = (self.quarters(1), 64 / detail);
        let signs = |a| Op { a, detail, ..Op::new(Kind::Rare(Rare::SignBits), 64) };
        let all = self.assign(0, signs(source[0]));
        for index in 1..self.size(1) as u8 / 8 {
            let more = self.value(signs(source[usize::from(index)]));
            self.insert(all, all, index * lanes, lanes, more);
        }
    }

    fn test_vectors(&mut self) {
        let (first, second) = self.sources();
        let (mut common, mut outside) = (Slot::ZERO, Slot::ZERO);
        for index in 0..self.size(0) / 8 {
            let (both, only) =
                (self.binary(Kind::And, 64, first[index], second[index]), self.and_not(first[index], second[index]));
            (common, outside) = (self.binary(Kind::Or, 64, common, both), self.binary(Kind::Or, 64, outside, only));
        }
        let word = self.rare(Rare::Equal, 64, outside, 0);
        let zero = self.rare(Rare::Equal, 64, common, 0);
        self.insert(word, word, Condition::ZERO_BIT, 1, zero);
        self.set_flags(Flags::Word, 16, word, 0);
    }

    fn blend_by_signs(&mut self, detail: u8) {
        let first = u32::from(self.is_avx());
        let (kept, taken) = (self.quarters(first), self.quarters(first + 1));
        let signs = if self.is_avx() { self.quarters(3) } else { [0, 1, 2, 3].map(|quarter| Slot::vector(0, quarter)) };
        let result = self.build(|lifter, index| {
            let choice = lifter.value(Op { b: signs[index], detail, ..Op::new(Kind::Lanes(LaneOp::Greater), 64) });
            let (old, new) = (lifter.and_not(choice, kept[index]), lifter.binary(Kind::And, 64, choice, taken[index]));
            lifter.binary(Kind::Or, 64, old, new)
        });
        self.write_vector(result);
    }
}
