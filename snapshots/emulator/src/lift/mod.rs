//! From instructions to operations. Each family of instructions has a module; this one has their operands.

mod bits;
mod control;
mod float;
mod integer;
mod lanes;
mod masked;
mod shuffle;
mod string;
mod vector;

use std::sync::LazyLock;

use iced_x86::{EncodingKind, Instruction, Mnemonic, OpKind, Register, RflagsBits};

use crate::{
    code::Code,
    ir::{Condition, Flags, Kind, Op, Rare, Slot},
    native,
};
pub(crate) use string::repeats;

/// The `detail` of a branch that is a conditional jump of the program's.
pub(crate) const IS_JUMP: u8 = 1;

pub(crate) const KEPT_FLAGS: u32 = RflagsBits::CF | RflagsBits::PF | RflagsBits::ZF | RflagsBits::SF | RflagsBits::OF;

pub(crate) fn replaces_flags(instruction: &Instruction) -> bool {
    instruction.rflags_modified() & KEPT_FLAGS == KEPT_FLAGS && !bits::may_keep_flags(instruction)
}

/// Whether anything may see the flags before `later`, the rest of a block, replaces them all.
pub(crate) fn flags_are_read(later: &[Instruction]) -> bool {
    for instruction in later {
        if instruction.rflags_read() & KEPT_FLAGS != 0 {
            return true;
        }
        if replaces_flags(instruction) {
            return false;
        }
    }
    true
}

/// Appends the operations of one instruction.
pub(crate) fn instruction(code: &mut Code, instruction: &Instruction, flags_live: bool) {
    let first = code.ops.len();
    let mut lifter = Lifter { code, instruction, flags_live, temporaries: Slot::TEMPORARIES, place: None };
    if lifter.lift().is_some() {
        return;
    }
    lifter.code.ops.truncate(first);
    lifter.place = None;
    let op = lifter.keep(if native::can_run(instruction) { Kind::Native } else { Kind::Refuse });
    lifter.push_op(op);
}

/// A slot plus a constant, of which one is zero.
#[derive(Clone, Copy)]
struct Operand {
    slot: Slot,
    imm: u64,
}

impl From<Slot> for Operand {
    fn from(slot: Slot) -> Self {
        Self { slot, imm: 0 }
    }
}

impl From<u64> for Operand {
    fn from(imm: u64) -> Self {
        Self { slot: Slot::ZERO, imm }
    }
}

/// An address in memory: `base + (index << shift) + displacement`.
#[derive(Clone, Copy)]
struct Place {
    base: Slot,
    index: Slot,
    shift: u8,
    displacement: u64,
}

impl Place {
    fn at(base: Slot) -> Self {
        Self { base, index: Slot::ZERO, shift: 0, displacement: 0 }
    }

    fn plus(self, bytes: u64) -> Self {
        Self { displacement: self.displacement.wrapping_add(bytes), ..self }
    }

    fn op(self, kind: Kind, width: u8) -> Op {
        Op { a: self.base, b: self.index, detail: self.shift, imm: self.displacement, ..Op::new(kind, width) }
    }
}

/// Its methods that give an `Option<()>` give `None` for an instruction that is not theirs.
struct Lifter<'a> {
    code: &'a mut Code,
    instruction: &'a Instruction,
    flags_live: bool,
    temporaries: std::ops::Range<u8>,
    place: Option<Place>,
}

fn general(register: Register) -> Slot {
    if register.is_gpr() { Slot(register.full_register().number() as u8) } else { Slot::ZERO }
}

fn is_high_byte(register: Register) -> bool {
    matches!(register, Register::AH | Register::CH | Register::DH | Register::BH)
}

/// An AVX instruction goes by the name of its SSE namesake, without the `v` in front.
fn vector_name(mnemonic: Mnemonic) -> &'static str {
    static NAMES: LazyLock<Vec<String>> =
        LazyLock::new(|| Mnemonic::values().map(|mnemonic| format!("{mnemonic:?}").to_lowercase()).collect());
    let name = &NAMES[mnemonic as usize];
    name.strip_prefix('v').unwrap_or(name)
}

impl Lifter<'_> {
    fn lift(&mut self) -> Option<()> {
        let instruction = self.instruction;
        let registers = || (0..instruction.op_count()).map(|operand| instruction.op_register(operand));
        let is_vector = |register: Register| register.is_xmm() || register.is_ymm();
        let plain = registers().all(|register| register == Register::None || register.is_gpr() || is_vector(register));
        let encoded = matches!(instruction.encoding(), EncodingKind::Legacy | EncodingKind::VEX);
        if !plain || !encoded || instruction.segment_prefix() == Register::GS {
            return None;
        }
        if instruction.is_string_instruction() {
            self.string()
        } else if registers().any(is_vector) {
            let families = [Self::vector, Self::lanewise, Self::shuffle, Self::masked_move, Self::float];
            families.into_iter().find_map(|family| family(self, vector_name(instruction.mnemonic())))
        } else {
            self.integer().or_else(|| self.control()).or_else(|| self.bits()).or_else(|| self.vector_state())
        }
    }

    /// An operation that refers to the instruction itself.
    fn keep(&mut self, kind: Kind) -> Op {
        self.code.kept.push(*self.instruction);
        let a = if kind != Kind::Refuse && self.has_memory() { self.address() } else { Slot::ZERO };
        Op { a, imm: self.code.kept.len() as u64 - 1, ..Op::new(kind, 0) }
    }

    fn mnemonic(&self) -> Mnemonic {
        self.instruction.mnemonic()
    }

    fn condition(&self) -> Condition {
        Condition(self.instruction.condition_code() as u8 - iced_x86::ConditionCode::o as u8)
    }

    fn temporary(&mut self) -> Slot {
        Slot(self.temporaries.next().expect("no instruction needs so many temporaries"))
    }

    /// The temporaries that `part` takes are free again after it.
    fn scoped(&mut self, part: impl FnOnce(&mut Self)) {
        let spare = self.temporaries.clone();
        part(self);
        self.temporaries = spare;
    }

    fn push_op(&mut self, op: Op) {
        self.code.ops.push(op);
    }

    /// Adds `op` with a new temporary for its result.
    fn value(&mut self, op: Op) -> Slot {
        let dst = self.temporary();
        self.push_op(Op { dst, ..op });
        dst
    }

    fn binary_op(kind: Kind, width: u8, a: Slot, b: impl Into<Operand>) -> Op {
        let Operand { slot: b, imm } = b.into();
        Op { a, b, imm, ..Op::new(kind, width) }
    }

    fn binary(&mut self, kind: Kind, width: u8, a: Slot, b: impl Into<Operand>) -> Slot {
        self.value(Self::binary_op(kind, width, a, b))
    }

    fn rare(&mut self, operation: Rare, width: u8, a: Slot, b: impl Into<Operand>) -> Slot {
        self.binary(Kind::Rare(operation), width, a, b)
    }

    /// `slot = slot op b`, on all 64 bits.
    fn update(&mut self, kind: Kind, slot: Slot, b: impl Into<Operand>) {
        self.push_op(Op { dst: slot, ..Self::binary_op(kind, 64, slot, b) });
    }

    fn copy(&mut self, dst: Slot, width: u8, from: impl Into<Operand>) {
        self.push_op(Op { dst, ..Self::binary_op(Kind::Move, width, Slot::ZERO, from) });
    }

    fn slot(&mut self, operand: impl Into<Operand>) -> Slot {
        match operand.into() {
            Operand { slot, imm: 0 } => slot,
            operand => self.binary(Kind::Move, 64, Slot::ZERO, operand),
        }
    }

    fn field(&mut self, a: Slot, low: u8, width: u8) -> Slot {
        self.value(Op { a, detail: low, ..Op::new(Kind::Field, width) })
    }

    fn insert(&mut self, dst: Slot, into: Slot, low: u8, width: u8, value: impl Into<Operand>) {
        self.push_op(Op { dst, detail: low, ..Self::binary_op(Kind::Insert, width, into, value) });
    }

    fn select(&mut self, width: u8, choice: Slot, then: Slot, otherwise: Slot) -> Slot {
        self.value(Op { a: then, b: otherwise, c: choice, ..Op::new(Kind::Select, width) })
    }

    fn load(&mut self, place: Place, width: u8) -> Slot {
        self.value(place.op(Kind::Load, width))
    }

    fn store(&mut self, place: Place, width: u8, value: impl Into<Operand>) {
        let c = self.slot(value);
        self.push_op(Op { c, ..place.op(Kind::Store, width) });
    }

    /// The memory operand without its segment, as `lea` sees it.
    fn offset(&self) -> Place {
        let instruction = self.instruction;
        Place {
            base: general(instruction.memory_base()),
            index: general(instruction.memory_index()),
            shift: instruction.memory_index_scale().ilog2() as u8,
            displacement: instruction.memory_displacement64(),
        }
    }

    fn has_short_address(&self) -> bool {
        self.instruction.memory_base().size() == 4 || self.instruction.memory_index().size() == 4
    }

    fn place(&mut self) -> Place {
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

    fn address(&mut self) -> Slot {
        let place = self.place();
        self.value(place.op(Kind::Address, 64))
    }

    fn is_memory(&self, operand: u32) -> bool {
        self.instruction.op_kind(operand) == OpKind::Memory
    }

    /// In bits, of a general register or of memory.
    fn width(&self, operand: u32) -> u8 {
        let instruction = self.instruction;
        let bytes = if self.is_memory(operand) {
            instruction.memory_size().size()
        } else {
            instruction.op_register(operand).size()
        };
        8 * bytes.min(8) as u8
    }

    /// The bits above the operand's width are whatever its register holds.
    fn read(&mut self, operand: u32) -> Operand {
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

    fn read_slot(&mut self, operand: u32) -> Slot {
        let value = self.read(operand);
        self.slot(value)
    }

    fn write_slot(&mut self, dst: Slot, width: u8, value: impl Into<Operand>) {
        if width >= 32 { self.copy(dst, width, value) } else { self.insert(dst, dst, 0, width, value) }
    }

    fn write(&mut self, operand: u32, value: impl Into<Operand>) {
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
    fn assign(&mut self, operand: u32, op: Op) -> Slot {
        if !self.is_memory(operand) && self.width(operand) >= 32 {
            let dst = general(self.instruction.op_register(operand));
            self.push_op(Op { dst, ..op });
            return dst;
        }
        let result = self.value(op);
        self.write(operand, result);
        result
    }

    fn set_flags(&mut self, flags: Flags, width: u8, a: Slot, b: impl Into<Operand>) {
        if self.flags_live {
            self.push_op(Self::binary_op(Kind::SetFlags(flags), width, a, b));
        }
    }

    fn logic_flags(&mut self, width: u8, result: Slot) {
        self.set_flags(Flags::Sub, width, result, 0);
    }

    /// Only the lowest bits of `carry` and `overflow` count.
    fn result_flags(&mut self, width: u8, result: Slot, carry: Slot, overflow: Slot) {
        self.push_op(Op { a: result, b: carry, c: overflow, ..Op::new(Kind::SetFlags(Flags::Result), width) });
    }

    fn test(&mut self, condition: Condition) -> Slot {
        self.value(Op::new(Kind::Test(condition), 8))
    }

    /// The arithmetic flags as `rflags` has them.
    fn flags_word(&mut self) -> Slot {
        let word = self.temporary();
        self.copy(word, 64, 0);
        for (flag, bit) in Condition::FLAG_BITS {
            let holds = self.test(flag);
            self.insert(word, word, bit, 1, holds);
        }
        word
    }

    /// Replaces some flags and keeps the others.
    fn change_flags(&mut self, changes: &[(Condition, Slot)]) {
        let word = self.flags_word();
        for &(changed, value) in changes {
            for (_, bit) in Condition::FLAG_BITS.into_iter().filter(|&(flag, _)| flag == changed) {
                self.insert(word, word, bit, 1, value);
            }
        }
        self.set_flags(Flags::Word, 16, word, 0);
    }
}
