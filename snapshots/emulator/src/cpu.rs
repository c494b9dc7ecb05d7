//! The processor's state.

use spandrel_context::{Gpr, Registers};
use spandrel_expr::ExprId;

use crate::{
    Word,
    ir::{Condition, Flags, SLOTS, Slot, SlotSet},
    objects::Bounds,
    word::{mask, widen},
};

pub(crate) const DIRECTION_BIT: u8 = 10;
/// The bits of `rflags` that are always set in user code: a reserved one, and interrupts.
pub(crate) const FIXED_FLAGS: u64 = 0x202;
/// The bits of `mxcsr` that ask for another rounding than to nearest, or for flushing tiny numbers to zero.
pub(crate) const UNUSUAL_ROUNDING: u64 = 0xe040;

#[derive(Clone, Copy)]
pub(crate) enum Position {
    Before(u64),
    /// The hook at this address has been reported.
    Hooked(u64),
    /// This operation has been reported, and is to be carried out without asking again.
    Deciding(u32),
}

/// The x87 unit as `fnsave` stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct X87([u8; 108]);

impl X87 {
    pub(crate) fn empty(control: u16) -> Self {
        let mut image = [0; 108];
        image[..2].copy_from_slice(&control.to_le_bytes());
        // The tag word: every register is empty.
        image[8..10].fill(0xff);
        Self(image)
    }

    /// Masks exceptions, forgets pending ones, and clears reserved bytes and addresses, which would be ours.
    pub(crate) fn defuse(&mut self) {
        self.0[0] |= 0x3f;
        self.0[4] &= 0x7f;
        self.0[5] &= 0x7f;
        for unused in [2..4, 6..8, 10..28] {
            self.0[unused].fill(0);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Cpu {
    pub(crate) bits: [u64; SLOTS],
    pub(crate) exprs: [Option<ExprId>; SLOTS],
    pub(crate) flags: Flags,
    pub(crate) flags_width: u8,
    pub(crate) x87: X87,
    pub(crate) position: Position,
    /// Those of the access that is being decided. They stay the same whatever the model becomes.
    pub(crate) bounds: Option<Bounds>,
    /// The slots that may be symbolic.
    pub(crate) tainted: SlotSet,
    /// The bits of symbolic slots may be those of another model.
    pub(crate) stale: bool,
    /// A return that leaves the stack pointer above this leaves the outermost frame.
    pub(crate) frame: u64,
    pub(crate) in_callers: bool,
    /// The outermost frame has been left, and the driver has not been told yet.
    pub(crate) returned: bool,
    pub(crate) depth: i32,
}

/// For each condition, a bit for each state of carry, zero, sign and overflow, in that order from the lowest.
const TRUTH: [u16; 16] = {
    let (carry, zero, sign, overflow) = (0xaaaa, 0xcccc, 0xf0f0, 0xff00);
    let positive = [overflow, carry, zero, carry | zero, sign, 0, sign ^ overflow, (sign ^ overflow) | zero];
    let mut table = [0; 16];
    let mut index = 0;
    while index < 16 {
        table[index] = if index % 2 == 0 { positive[index / 2] } else { !positive[index / 2] };
        index += 1;
    }
    table
};

#[inline(always)]
fn truth(condition: Condition, [carry, zero, sign, overflow]: [bool; 4]) -> bool {
    let state = u32::from(carry) | u32::from(zero) << 1 | u32::from(sign) << 2 | u32::from(overflow) << 3;
    TRUTH[usize::from(condition.0) % 16] >> state & 1 == 1
}

impl Cpu {
    pub(crate) fn new(registers: &Registers) -> Box<Self> {
        let mut cpu = Box::new(Self {
            bits: [0; SLOTS],
            exprs: [None; SLOTS],
            flags: Flags::Word,
            flags_width: 16,
            x87: X87::empty(registers.x87_control),
            position: Position::Before(registers.rip),
            bounds: None,
            tainted: SlotSet::default(),
            stale: false,
            frame: registers.general[Gpr::Rsp as usize],
            in_callers: false,
            returned: false,
            depth: 0,
        });
        cpu.bits[..16].copy_from_slice(&registers.general);
        let quarters = registers.vector.as_flattened().as_chunks().0;
        for (slot, quarter) in cpu.bits[Slot::vector(0, 0).index()..].iter_mut().zip(quarters) {
            *slot = u64::from_le_bytes(*quarter);
        }
        cpu.bits[Slot::FS_BASE.index()] = registers.fs_base;
        cpu.bits[Slot::MXCSR.index()] = registers.mxcsr.into();
        cpu.bits[Slot::DIRECTION.index()] = if registers.rflags >> DIRECTION_BIT & 1 == 1 { u64::MAX } else { 1 };
        cpu.set_rflags(registers.rflags);
        cpu
    }

    #[inline(always)]
    pub(crate) fn get(&self, slot: Slot) -> Word {
        Word { bits: self.bits[slot.index()], expr: self.exprs[slot.index()] }
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, slot: Slot, word: Word) {
        self.bits[slot.index()] = word.bits;
        self.exprs[slot.index()] = word.expr;
        if word.is_symbolic() {
            self.tainted = self.tainted.with(slot);
        }
    }

    /// Whether all of `slots` are concrete. If so, none of them is `tainted` afterwards.
    #[inline(always)]
    pub(crate) fn are_concrete(&mut self, slots: SlotSet) -> bool {
        for slot in self.tainted.common(slots).iter() {
            if self.is_symbolic(slot) {
                return false;
            }
            self.tainted = self.tainted.without(slot);
        }
        true
    }

    #[inline(always)]
    pub(crate) fn is_symbolic(&self, slot: Slot) -> bool {
        self.exprs[slot.index()].is_some()
    }

    #[inline(always)]
    pub(crate) fn flags_are_symbolic(&self) -> bool {
        let [first, second, third] = Slot::FLAGS;
        self.is_symbolic(first) | self.is_symbolic(second) | self.is_symbolic(third)
    }

    #[inline(always)]
    pub(crate) fn rounds_as_usual(&self) -> bool {
        self.bits[Slot::MXCSR.index()] & UNUSUAL_ROUNDING == 0
    }

    pub(crate) fn evaluate(&mut self, mut value: impl FnMut(ExprId) -> u64) {
        for slot in self.tainted.iter() {
            match self.exprs[slot.index()] {
                Some(expr) => self.bits[slot.index()] = value(expr),
                None => self.tainted = self.tainted.without(slot),
            }
        }
    }

    #[inline(always)]
    pub(crate) fn holds(&self, condition: Condition) -> bool {
        if self.flags != Flags::Sub || condition.positive() == Condition::PARITY {
            return self.holds_in_general(condition);
        }
        // With the operands at the top of the word, the flags are those of a 64-bit subtraction.
        let unused = 64u8.wrapping_sub(self.flags_width) & 63;
        let left = self.bits[Slot::FLAGS[0].index()] << unused;
        let right = self.bits[Slot::FLAGS[1].index()] << unused;
        let (difference, overflow) = (left as i64).overflowing_sub(right as i64);
        truth(condition, [left < right, left == right, difference < 0, overflow])
    }

    #[inline(never)]
    fn holds_in_general(&self, condition: Condition) -> bool {
        let width = self.flags_width;
        let [first, second, third] = Slot::FLAGS.map(|slot| self.bits[slot.index()] & mask(width));
        let top = |bits: u64| bits >> (width - 1) & 1 == 1;
        let of_result = |result: u64, carry, overflow| {
            let even = (result as u8).count_ones() & 1 == 0;
            ([carry, result & mask(width) == 0, top(result), overflow], even)
        };
        let (state, parity) = match self.flags {
            Flags::Sub => {
                let result = first.wrapping_sub(second);
                of_result(result, first < second, top((first ^ second) & (first ^ result)))
            }
            Flags::Add => {
                let result = first.wrapping_add(second) & mask(width);
                of_result(result, result < first, top((first ^ result) & (second ^ result)))
            }
            Flags::Result => of_result(first, second & 1 == 1, third & 1 == 1),
            Flags::Float => {
                let order = widen(first, width).partial_cmp(&widen(second, width));
                let is = |expected| order.is_none_or(|order| order == expected);
                ([is(std::cmp::Ordering::Less), is(std::cmp::Ordering::Equal), false, false], order.is_none())
            }
            Flags::Word => {
                let [carry, parity, zero, sign, overflow] = Condition::FLAG_BITS.map(|(_, bit)| first >> bit & 1 == 1);
                ([carry, zero, sign, overflow], parity)
            }
        };
        match condition.positive() {
            Condition::PARITY => parity != condition.is_negation(),
            _ => truth(condition, state),
        }
    }

    /// The arithmetic flags alone.
    pub(crate) fn rflags(&self) -> u64 {
        Condition::FLAG_BITS.iter().map(|&(flag, bit)| u64::from(self.holds(flag)) << bit).sum()
    }

    pub(crate) fn set_rflags(&mut self, rflags: u64) {
        (self.flags, self.flags_width) = (Flags::Word, 16);
        for (slot, bits) in Slot::FLAGS.into_iter().zip([rflags, 0, 0]) {
            self.set(slot, bits.into());
        }
    }
}
