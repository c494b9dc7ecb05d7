//! The operations that instructions are lifted to.
//!
//! They work on 64-bit slots: a vector register is four of them. An operation looks at the low `width` bits of its
//! inputs and zero-extends its result. Below, `B` stands for slot `b` plus `imm`, which is a register or a constant.

use spandrel_context::{FaultKind, Gpr};

pub(crate) const SLOTS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(pub(crate) u8);

impl Slot {
    pub(crate) const RAX: Self = Self(Gpr::Rax as u8);
    pub(crate) const RCX: Self = Self(Gpr::Rcx as u8);
    pub(crate) const RDX: Self = Self(Gpr::Rdx as u8);
    pub(crate) const RSP: Self = Self(Gpr::Rsp as u8);
    pub(crate) const RBP: Self = Self(Gpr::Rbp as u8);
    pub(crate) const RSI: Self = Self(Gpr::Rsi as u8);
    pub(crate) const RDI: Self = Self(Gpr::Rdi as u8);
    /// Never written.
    pub(crate) const ZERO: Self = Self(16);
    pub(crate) const FS_BASE: Self = Self(17);
    /// 1, or -1 while the direction flag is set.
    pub(crate) const DIRECTION: Self = Self(18);
    pub(crate) const MXCSR: Self = Self(19);
    /// The inputs that the flags are worked out from; see `Flags`.
    pub(crate) const FLAGS: [Self; 3] = [Self(20), Self(21), Self(22)];
    /// They hold nothing from one instruction to the next.
    pub(crate) const TEMPORARIES: std::ops::Range<u8> = 23..64;

    pub(crate) const fn vector(register: u8, quarter: u8) -> Self {
        Self(64 + 4 * register + quarter)
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        usize::from(self.0) % SLOTS
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct SlotSet(u128);

impl SlotSet {
    pub(crate) const fn of_range(slots: std::ops::Range<u8>) -> Self {
        Self((1 << slots.end) - (1 << slots.start))
    }

    pub(crate) fn with(self, slot: Slot) -> Self {
        Self(self.0 | 1 << slot.index())
    }

    pub(crate) fn without(self, slot: Slot) -> Self {
        Self(self.0 & !(1 << slot.index()))
    }

    pub(crate) fn common(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn meets(self, other: Self) -> bool {
        !self.common(other).is_empty()
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn iter(mut self) -> impl Iterator<Item = Slot> {
        std::iter::from_fn(move || {
            let slot = (!self.is_empty()).then_some(Slot(self.0.trailing_zeros() as u8));
            self.0 &= self.0.wrapping_sub(1);
            slot
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Op {
    pub(crate) kind: Kind,
    pub(crate) width: u8,
    pub(crate) detail: u8,
    pub(crate) dst: Slot,
    pub(crate) a: Slot,
    pub(crate) b: Slot,
    pub(crate) c: Slot,
    pub(crate) imm: u64,
}

impl Op {
    pub(crate) fn new(kind: Kind, width: u8) -> Self {
        let none = Slot::ZERO;
        Self { kind, width, detail: 0, dst: none, a: none, b: none, c: none, imm: 0 }
    }

    pub(crate) fn enter(instructions: u8, hooked: bool, counter: u32, block: usize) -> Self {
        let imm = (block as u64) << 32 | u64::from(counter);
        Self { detail: hooked.into(), imm, ..Self::new(Kind::Enter, instructions) }
    }

    /// Of an `Enter`.
    #[inline(always)]
    pub(crate) fn is_hooked(&self) -> bool {
        self.detail == 1
    }

    /// Of a `SetFlags`: whether its operands are recorded while comparisons are watched.
    #[inline(always)]
    pub(crate) fn is_recorded(&self) -> bool {
        self.detail == 1
    }

    #[inline(always)]
    pub(crate) fn is_choice(&self) -> bool {
        matches!(self.kind, Kind::Test(_)) && self.detail == 1
    }

    /// Of an `Enter`: what counts the block's entries.
    pub(crate) fn counter(&self) -> u32 {
        self.imm as u32
    }

    /// Of an `Enter`: the block's number.
    pub(crate) fn block(&self) -> usize {
        (self.imm >> 32) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    /// `B`.
    Move,
    Add,
    Sub,
    And,
    Or,
    Xor,
    Mul,
    /// Shifts of `a` by `B`, which is less than 64.
    Shl,
    Shr,
    Sar,
    /// `a + (b << detail) + imm`.
    Address,
    /// The low `detail` bits of `a`, sign-extended.
    SignExtend,
    /// The bits of `a` from bit `detail` on.
    Field,
    /// All 64 bits of `a`, with `B` in the `width` bits from bit `detail` on.
    Insert,
    /// `a` if `c` is not zero, else `b`.
    Select,
    Rare(Rare),
    /// On each `detail`-bit lane of `a` and `B`.
    Lanes(LaneOp),
    Float(FloatOp),

    /// Reads memory at `Address`.
    Load,
    /// Writes `c` to memory at `Address`.
    Store,
    /// Sets the flags' inputs to `a`, `B` and `c`. `detail` is 1 for a comparison that may be recorded.
    SetFlags(Flags),
    /// 1 if the condition holds, else 0. `detail` is 1 for that of a `cmovcc` or `setcc` whose ways are edges.
    Test(Condition),
    /// A division fault unless `a` is 1.
    Require,

    /// Starts each block. `width` counts its instructions, `detail` is 1 if it is hooked.
    Enter,
    /// Follows link `imm + 1` if the condition holds, else link `imm`.
    Branch(Condition),
    /// As `Branch`, on whether `a` is zero.
    BranchIfZero,
    /// Follows link `imm + 1` if `a` is zero, else goes on with the next operation.
    LeaveIfZero,
    /// Follows link `imm`.
    Goto(Transfer),
    /// Goes to the address in `a`.
    GotoSlot(Transfer),
    Syscall,
    /// Has the real processor run kept instruction `imm`, whose memory operand is at `a`.
    Native,
    /// As `Native` followed by a skip of `detail` operations, which round to nearest, if `mxcsr` asks for anything else.
    NativeIfRounding,
    /// Stops at kept instruction `imm`.
    Refuse,
    Trap(FaultKind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    Jump,
    Call,
    Return,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rare {
    /// Of `a` by `B`, which is less than the width.
    RotateLeft,
    /// The upper half of `a * b`.
    MulHigh,
    SignedMulHigh,
    /// Comparisons of `a` with `B`, giving 0 or 1.
    Equal,
    Below,
    /// Of `b:a` by `c`, signed if `detail` is 1. `Divisible` is 1 if the processor would not fault.
    Quotient,
    Remainder,
    Divisible,
    TrailingZeros,
    LeadingZeros,
    Ones,
    /// Each byte of `imm` names a byte of `b:a`, or with its top bit asks for zero.
    Permute,
    /// As `Permute`, with the names in `c`.
    Shuffle,
    /// The top bit of each `detail`-bit lane of `a`.
    SignBits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaneOp {
    Add,
    Sub,
    Mul,
    MulHigh,
    SignedMulHigh,
    Equal,
    Greater,
    Min,
    Max,
    SignedMin,
    SignedMax,
    SaturatingAdd,
    SaturatingSub,
    /// `a` held to what half a lane can hold, signed or unsigned.
    ClampSigned,
    ClampUnsigned,
    /// The count may exceed the lane.
    Shl,
    Shr,
    Sar,
}

/// On floats of `width` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    /// Comparisons give 0 or 1.
    Equal,
    Less,
    LessOrEqual,
    Unordered,
    /// From a signed integer of `detail` bits.
    FromInteger,
    /// To a signed integer of `detail` bits: its least value if it does not fit. Rounds to nearest, or towards zero.
    ToInteger {
        truncate: bool,
    },
    /// To the other float width.
    Resize,
}

/// How the flags follow from their three inputs. The auxiliary carry is not kept: compilers never read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Flags {
    /// As after `first - second`. Logic leaves the same flags as subtracting zero from its result.
    Sub,
    Add,
    /// A result, the carry and the overflow.
    Result,
    /// As after comparing two floats.
    Float,
    /// The first is laid out as `rflags`.
    Word,
}

/// In the processor's numbering, where the lowest bit negates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Condition(pub(crate) u8);

impl Condition {
    pub(crate) const OVERFLOW: Self = Self(0);
    pub(crate) const CARRY: Self = Self(2);
    pub(crate) const ZERO: Self = Self(4);
    pub(crate) const BELOW_OR_EQUAL: Self = Self(6);
    pub(crate) const SIGN: Self = Self(8);
    pub(crate) const PARITY: Self = Self(10);
    pub(crate) const LESS: Self = Self(12);
    pub(crate) const LESS_OR_EQUAL: Self = Self(14);
    pub(crate) const ZERO_BIT: u8 = 6;
    /// Each flag with its bit in `rflags`.
    pub(crate) const FLAG_BITS: [(Self, u8); 5] =
        [(Self::CARRY, 0), (Self::PARITY, 2), (Self::ZERO, Self::ZERO_BIT), (Self::SIGN, 7), (Self::OVERFLOW, 11)];

    pub(crate) const fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }

    pub(crate) const fn is_negation(self) -> bool {
        self.0 & 1 == 1
    }

    pub(crate) const fn positive(self) -> Self {
        Self(self.0 & !1)
    }
}
