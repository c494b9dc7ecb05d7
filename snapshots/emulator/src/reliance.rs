//! What a run relies on besides its variables: memory that it has not written, and where its objects happen to lie.

use std::ops::Range;

use spandrel_context::PAGE_SIZE;

use crate::{
    Machine,
    ir::{Flags, Kind, Op, Rare, Slot},
};

/// A driver takes them often, and a loop repeats them.
const MAX_NOTED: usize = 1 << 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reliance {
    /// The instruction at `at` has read an unwritten byte in an access of `size` bytes. For a summary or a driver the
    /// size is 0, and `at` is where the machine was when it was asked.
    Unwritten { at: u64, address: u64, size: u8 },
    /// It has accessed memory at an index that depends on variables, and outside every declared object.
    Unbounded { at: u64, address: u64 },
    /// The address of the declared object that starts here was used as a number, or compared with one.
    FixedAddress { object: u64 },
    /// It was compared with 0.
    NotNull { object: u64 },
    /// It was compared with, or taken from, an address in another object.
    Apart { objects: [u64; 2] },
}

impl Op {
    /// The slots in which an address would give the operation more than a place to point to.
    pub(crate) fn revealing_slots(&self) -> impl Iterator<Item = Slot> {
        use Rare::*;
        let reveals = match self.kind {
            Kind::Move => self.width < 32,
            Kind::SignExtend => self.detail < 32,
            Kind::Xor | Kind::Or => self.a != self.b,
            Kind::Sub | Kind::And | Kind::Mul | Kind::Shl | Kind::Shr | Kind::Sar | Kind::Field => true,
            Kind::Rare(RotateLeft | MulHigh | SignedMulHigh | Quotient | Remainder | TrailingZeros | Ones) => true,
            Kind::SetFlags(Flags::Sub) => self.width == 64,
            _ => false,
        };
        [self.a, self.b].into_iter().filter(move |&slot| reveals && slot != Slot::ZERO)
    }
}

impl Machine<'_> {
    /// From now on, a read of these bytes is noted until they are written. Call it once, before any snapshot that is
    /// used later. The ranges must not overlap. They may be large, and may be mapped later.
    pub fn watch_unwritten(&mut self, ranges: Vec<Range<u64>>) {
        self.memory.watch_unwritten(ranges);
    }

    /// The same for bytes that are mapped now, at any time. Snapshots hold it.
    pub fn mark_unwritten(&mut self, range: Range<u64>) {
        self.memory.set_unwritten(range, true);
    }

    /// Whether the bytes are watched, and no instruction has read or written any.
    pub fn is_untouched(&mut self, range: Range<u64>) -> bool {
        self.memory.is_unwritten(range)
    }

    /// Runs `read`, and says whether it met unwritten bytes in place of noting that.
    pub fn unnoted<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let noted = std::mem::take(&mut self.memory.unwritten_reads);
        let result = read(self);
        (result, !std::mem::replace(&mut self.memory.unwritten_reads, noted).is_empty())
    }

    /// From now on, notes what covered code learns from the addresses of the declared objects in this range, and
    /// each `Reliance::Unbounded`. Call it before the first run, since compiled code holds the range.
    pub fn watch_addresses(&mut self, range: Range<u64>) {
        self.log.watched_addresses = range;
    }

    /// What was noted since the last call.
    pub fn take_reliances(&mut self) -> Vec<Reliance> {
        self.attribute_unwritten_reads(self.rip(), 0);
        std::mem::take(&mut self.log.reliances)
    }

    /// After the instruction at `at` has accessed `bytes`. Those are noted once, so that later reads are quick.
    pub(crate) fn note_unwritten_access(&mut self, at: u64, bytes: Range<u64>) {
        if !self.memory.unwritten_reads.is_empty() {
            self.attribute_unwritten_reads(at, (bytes.end - bytes.start) as u8);
            self.memory.set_unwritten(bytes, false);
        }
    }

    fn attribute_unwritten_reads(&mut self, at: u64, size: u8) {
        for address in std::mem::take(&mut self.memory.unwritten_reads) {
            self.note(Reliance::Unwritten { at, address, size });
        }
    }

    /// A quick test that most operations fail.
    #[inline(always)]
    pub(crate) fn may_use_address(&self, op: &Op) -> bool {
        let may_be_address = |slot: Slot| match self.cpu.bits[slot.index()] {
            0 => op.width >= 32 && self.cpu.is_symbolic(slot),
            bits => self.log.watched_addresses.contains(&bits),
        };
        op.kind != Kind::Load && (may_be_address(op.a) || may_be_address(op.b))
    }

    /// Operation `index` is next.
    #[inline(never)]
    pub(crate) fn note_address_use(&mut self, ops: &[Op], index: usize) {
        let op = &ops[index];
        for slot in op.revealing_slots() {
            let word = self.cpu.get(slot);
            let address = match word.expr {
                // An input byte may have been loaded over the low end of an address.
                Some(_) if op.width < 32 || op.kind == Kind::SignExtend => continue,
                // A choice among addresses, of which the model has taken NULL.
                Some(expr) if word.bits == 0 => self.symbols.exprs.range(expr).1 as u64,
                _ => word.bits,
            };
            if self.log.watched_addresses.contains(&address)
                && self.code.origins[index].covered
                && !is_partly_overwritten(&ops[..index], slot)
                && let Some(reliance) = self.classify_address_use(op, slot, address)
            {
                self.note(reliance);
            }
        }
    }

    fn classify_address_use(&self, op: &Op, slot: Slot, address: u64) -> Option<Reliance> {
        // A pointer may be just behind its object.
        let object_of = |address: u64| Some(self.objects.holding(address).or(self.objects.holding(address - 1))?.start);
        let object = object_of(address)?;
        if !matches!(op.kind, Kind::Sub | Kind::SetFlags(_)) {
            return Some(Reliance::FixedAddress { object });
        }
        let [a, b] = [op.a, op.b].map(|slot| self.cpu.bits[slot.index()]);
        let other = if slot == op.a { b.wrapping_add(op.imm) } else { a };
        if self.log.watched_addresses.contains(&other) {
            let other = object_of(other).filter(|&other| other != object)?;
            return Some(Reliance::Apart { objects: [object.min(other), object.max(other)] });
        }
        match op.kind {
            // A step back within the object.
            Kind::Sub if slot == op.a => None,
            Kind::Sub => Some(Reliance::FixedAddress { object }),
            _ if other == 0 => (address == object).then_some(Reliance::NotNull { object }),
            // No object lies in the first page or the last.
            _ => ((other as i64).unsigned_abs() >= PAGE_SIZE as u64).then_some(Reliance::FixedAddress { object }),
        }
    }

    pub(crate) fn note_unbounded_access(&mut self, at: u64, address: u64) {
        if !self.log.watched_addresses.is_empty() {
            self.note(Reliance::Unbounded { at, address });
        }
    }

    fn note(&mut self, reliance: Reliance) {
        if self.log.reliances.len() < MAX_NOTED && self.log.reliances.last() != Some(&reliance) {
            self.log.reliances.push(reliance);
        }
    }
}

/// Whether the block that `ops` end in has put something into a part of the slot, as `sete al` does. The rest may then
/// be left over from an address.
fn is_partly_overwritten(ops: &[Op], slot: Slot) -> bool {
    let mut earlier = ops.iter().rev().take_while(|op| op.kind != Kind::Enter);
    earlier.find(|op| op.dst == slot).is_some_and(|op| op.kind == Kind::Insert)
}
