//! How labels pass through operations.

use spandrel_context::Span;

use super::{Tracker, keywords::Mismatch, label::Label};
use crate::{
    Machine,
    code::Origin,
    cpu::Cpu,
    execute::pure,
    ir::{Condition, Flags, Kind, Op, Slot, SlotSet, Transfer},
    word::mask,
};

/// A byte lies in a copy of the text, and not in a variable, if one this far from it does too.
const COPY_BYTES: u32 = 8;
/// A mask that takes less off a value only aligns it.
const ALIGNMENT: u64 = 16;
/// What an operation on a labelled value adds to the work.
const LABELLED_WORK: u64 = 6;
/// Numeric loops tell nothing of the text's structure, and run many times as fast without labels.
const FOLLOWED_FLOAT_OPERATIONS: u64 = 4096;

impl Machine<'_> {
    /// After operation `index`, whose slots `a`, `b` and `c` held `inputs`.
    #[inline]
    pub(crate) fn track(&mut self, op: &Op, index: u32, inputs: [u64; 3], edges_before: u32) {
        let Some(tracker) = self.tracker.as_deref_mut() else { return };
        (tracker.uses.edges_before, tracker.uses.work) = (edges_before, self.work - tracker.first_work);
        let origin = self.code.origins[index as usize];
        let stack_pointer = self.cpu.bits[Slot::RSP.index()];
        match op.kind {
            Kind::Goto(Transfer::Call) => {
                let function = self.code.links[op.imm as usize].address;
                tracker.frames.call(stack_pointer, origin.address, function, origin.covered);
            }
            Kind::GotoSlot(transfer) => {
                if transfer == Transfer::Call {
                    tracker.frames.call(stack_pointer, origin.address, inputs[0], origin.covered);
                }
                tracker.risk(origin, tracker.slots[op.a.index()]);
            }
            _ => {
                let is_labelled = [op.a, op.b, op.c].iter().any(|slot| !tracker.slots[slot.index()].is_none());
                self.work += LABELLED_WORK * u64::from(is_labelled);
                let (Kind::Test(condition) | Kind::Branch(condition)) = op.kind else {
                    return tracker.pass(op, origin, inputs, &self.cpu);
                };
                if let Some(mismatch) = tracker.decide(op, origin, condition, &self.cpu) {
                    self.track_mismatch(mismatch);
                }
            }
        }
    }
}

impl Tracker {
    #[inline]
    fn pass(&mut self, op: &Op, origin: Origin, inputs: [u64; 3], cpu: &Cpu) {
        let [a, b, c] = [op.a, op.b, op.c].map(|slot| self.slots[slot.index()]);
        let (result, size) = (cpu.bits[op.dst.index()], usize::from(op.width / 8));
        let label = match op.kind {
            Kind::Load => self.load(origin, pure::address(op, inputs[0], inputs[1]), size, address(op, a, b), cpu),
            Kind::Store => {
                self.risk(origin, a.plus(b));
                return self.store(pure::address(op, inputs[0], inputs[1]), size, inputs[2] & mask(op.width), c);
            }
            Kind::SetFlags(_) => {
                self.keywords.compares_variables = op.b != Slot::ZERO;
                return Slot::FLAGS.into_iter().zip([a, b, c]).for_each(|(slot, label)| self.set(slot, label));
            }
            Kind::Require => return self.risk(origin, a),
            Kind::Enter
            | Kind::Test(_)
            | Kind::Branch(_)
            | Kind::BranchIfZero
            | Kind::LeaveIfZero
            | Kind::Goto(_)
            | Kind::GotoSlot(_)
            | Kind::Native
            | Kind::NativeIfRounding
            | Kind::Refuse
            | Kind::Trap(_) => return,
            Kind::Syscall => return [Slot::RAX, Slot::RCX].into_iter().for_each(|slot| self.set(slot, Label::NONE)),
            _ if a.is_none() && b.is_none() && c.is_none() => Label::NONE,
            Kind::Xor | Kind::Sub if op.a == op.b => Label::NONE,
            Kind::Float(_) => {
                self.float_operations += 1;
                if self.follows_floats() { a.plus(b).plus(c).of_float() } else { Label::NONE }
            }
            Kind::Move => b,
            // What is left in the rest of a register is seldom used again.
            Kind::Insert if op.detail == 0 && op.width <= 16 => b,
            Kind::Select => {
                if inputs[2] != 0 {
                    a
                } else {
                    b
                }
            }
            Kind::Add | Kind::Sub | Kind::SignExtend => a.plus(b),
            Kind::Address => address(op, a, b),
            Kind::Field if op.detail == 0 => a,
            Kind::And if b.is_none() && (inputs[0] & mask(op.width)).abs_diff(result) < ALIGNMENT => a,
            // As `fread` multiplies by a size of 1.
            Kind::Mul | Kind::Shl if result != 0 && result == inputs[usize::from(a.is_none())] => a.plus(b),
            Kind::Mul | Kind::Shl => a.plus(b).scaled(),
            Kind::Xor if !a.is_none() && !b.is_none() && a.span != b.span => {
                self.uses.last_xor = [(inputs[0] & mask(op.width), a), (inputs[1] & mask(op.width), b)];
                a.plus(b).scrambled()
            }
            _ => a.plus(b).plus(c).scrambled(),
        };
        let value = if op.kind == Kind::Insert && op.detail == 0 { result & mask(op.width) } else { result };
        self.set(op.dst, if label.is_none() { label } else { label.for_value(value, &self.text) });
    }

    fn follows_floats(&self) -> bool {
        self.float_operations <= FOLLOWED_FLOAT_OPERATIONS
    }

    fn risk(&mut self, origin: Origin, operand: Label) {
        if origin.covered {
            self.uses.decision(origin.address, None, operand);
        }
    }

    fn load(&mut self, origin: Origin, address: u64, size: usize, pointer: Label, cpu: &Cpu) -> Label {
        let content = self.memory.sum(address, size);
        if content.is_of_float() && !self.follows_floats() {
            self.memory.clear(address, size);
            return Label::NONE;
        }
        if content.is_none() {
            // As from a table.
            return pointer.scrambled();
        }
        if let Some(start) = self.position(address).filter(|_| content.span.len() as usize <= size) {
            self.uses.reach(pointer, start);
            self.uses.cursor = content.span.end;
            let at = origin.covered.then_some(origin.address);
            self.frames.consume(cpu.bits[Slot::RSP.index()], at, Span { start, end: content.span.end });
        }
        content
    }

    /// Where in the text the byte at `address` is, if it lies in a copy of that.
    pub(super) fn position(&self, address: u64) -> Option<u32> {
        let span = Some(self.memory.get(address).span).filter(|span| span.len() == 1)?;
        let distance = i64::from(COPY_BYTES.min(self.text.len() as u32 / 2));
        let is_in_line = |step: i64| {
            let neighbour = self.memory.get(address.wrapping_add_signed(step)).span;
            neighbour.len() == 1 && i64::from(neighbour.start) == i64::from(span.start) + step
        };
        (is_in_line(distance) || is_in_line(-distance)).then_some(span.start)
    }

    fn store(&mut self, address: u64, size: usize, value: u64, label: Label) {
        if label.is_none() {
            return self.memory.clear(address, size);
        }
        if self.text.get(label.span.range()) == Some(&value.to_le_bytes()[..size]) {
            return self.label_bytes(address, label.span);
        }
        (0..size as u64).for_each(|offset| self.memory.set(address.wrapping_add(offset), label));
    }

    /// For an operation that tests the flags.
    fn decide(&mut self, op: &Op, origin: Origin, condition: Condition, cpu: &Cpu) -> Option<Mismatch> {
        let [first, second, third] = Slot::FLAGS.map(|slot| self.slots[slot.index()]);
        let outcome = first.plus(second).plus(third).scrambled();
        let is_branch = matches!(op.kind, Kind::Branch(_));
        if !is_branch {
            let result = cpu.bits[op.dst.index()];
            self.set(op.dst, if outcome.is_none() { outcome } else { outcome.for_value(result, &self.text) });
        }
        if outcome.is_none() {
            return None;
        }
        [first, second].into_iter().for_each(|operand| self.uses.limit(origin.address, operand));
        if origin.covered && cpu.flags == Flags::Sub {
            self.note_borders([first, second], cpu);
        }
        let is_equality = cpu.flags == Flags::Sub && condition.positive() == Condition::ZERO;
        let mismatch = is_equality.then(|| self.compare(origin, [first, second], cpu)).flatten();
        let is_edge = if is_branch { origin.covered } else { op.is_choice() };
        if is_edge {
            self.uses.decision(origin.address, Some(cpu.holds(condition)), outcome);
        }
        mismatch
    }

    /// The end of a record is often only compared with, and never read.
    fn note_borders(&mut self, operands: [Label; 2], cpu: &Cpu) {
        for (label, slot) in operands.into_iter().zip(Slot::FLAGS).filter(|(label, _)| label.number().is_some()) {
            let address = Some(cpu.bits[slot.index()]).filter(|&value| value > u16::MAX.into());
            if let Some(last) = address.and_then(|address| self.position(address - 1)) {
                self.uses.border(label, last + 1, &self.text);
            }
        }
    }

    /// For a test of whether the flags' two operands are equal.
    fn compare(&mut self, origin: Origin, [first, second]: [Label; 2], cpu: &Cpu) -> Option<Mismatch> {
        let ones = mask(cpu.flags_width);
        let [left, right, _] = Slot::FLAGS.map(|slot| cpu.bits[slot.index()] & ones);
        let operands = match self.uses.last_xor {
            [(one, its), (other, others)]
                if second.is_none() && (one ^ other) & ones == left && its.plus(others).span == first.span =>
            {
                [(one & ones, its), ((other ^ right) & ones, others)]
            }
            _ => [(left, first), (right, second)],
        };
        self.uses.equality(origin.address, operands, ones, &self.text);
        if origin.covered && left == right && self.keywords.compares_variables {
            self.uses.agreement([first, second]);
        }
        let ([(own, label), (constant, Label::NONE)] | [(constant, Label::NONE), (own, label)]) = operands else {
            return None;
        };
        if !origin.covered {
            return None;
        }
        self.uses.balance(origin.address, (own, label), own == constant, &self.text);
        if own == constant {
            return None;
        }
        if let Some(number) = label.spelt(own, &self.text) {
            self.substitutes.add_number(self.uses.edges_before, number, constant);
        }
        let is_letter = self.keywords.compares_variables && label.span.len() == 1;
        let letter = u8::try_from(constant).ok().filter(|letter| is_letter && letter.is_ascii_graphic())?;
        Some(Mismatch { at: origin.address, position: label.span.start as usize, letter })
    }

    /// For an instruction that the real processor has run.
    pub(crate) fn mix(&mut self, reads: SlotSet, read: (u64, usize), writes: SlotSet) {
        let label = reads.iter().fold(self.memory.sum(read.0, read.1), |sum, slot| sum.plus(self.slots[slot.index()]));
        writes.iter().for_each(|slot| self.set(slot, label.scrambled()));
    }
}

fn address(op: &Op, base: Label, index: Label) -> Label {
    base.plus(if op.detail > 0 { index.scaled() } else { index })
}
