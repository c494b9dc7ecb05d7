//! What a run relies on besides its variables: memory that it has not written, and where its objects happen to lie.

use std::ops::Range;

use crate::{
    Machine, Word,
    ir::{Flags, Kind, Op, Rare},
    word::mask,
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
    /// The address of the declared object that starts here was masked or divided.
    Alignment { object: u64 },
    /// It was compared with 0.
    NotNull { object: u64 },
    /// It was compared with an address in another object.
    Apart { objects: [u64; 2] },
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
    /// each `Reliance::Unbounded`. Compiled code notes no use of an address, so a block is seen only until it is hot.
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

    /// Operation `index` is about to work on `a` and `b`.
    #[inline(always)]
    pub(crate) fn note_address_use(&mut self, op: &Op, index: u32, a: u64, b: u64) {
        if self.log.watched_addresses.contains(&a) {
            self.classify_address_use(op, index, a, b.wrapping_add(op.imm) & mask(op.width));
        }
    }

    /// The same where `a` may be a choice among addresses, of which the model may have taken NULL.
    #[inline]
    pub(crate) fn note_symbolic_address_use(&mut self, op: &Op, index: u32, a: Word, b: u64) {
        match a.expr {
            _ if self.log.watched_addresses.is_empty() => {}
            // An input byte may have been loaded over the low end of an address.
            Some(_) if op.width < 32 => {}
            Some(expr) if a.bits == 0 => self.note_address_use(op, index, self.symbols.exprs.range(expr).1 as u64, b),
            _ => self.note_address_use(op, index, a.bits, b),
        }
    }

    #[cold]
    fn classify_address_use(&mut self, op: &Op, index: u32, address: u64, other: u64) {
        // A pointer may be just behind its object.
        let object_of = |address: u64| Some(self.objects.holding(address).or(self.objects.holding(address - 1))?.start);
        let Some(object) = object_of(address).filter(|_| self.code.origins[index as usize].covered) else { return };
        let reliance = match op.kind {
            Kind::And | Kind::Rare(Rare::Remainder) => Reliance::Alignment { object },
            Kind::SetFlags(Flags::Sub) if op.width < 64 => return,
            Kind::SetFlags(Flags::Sub) if other == 0 && address == object => Reliance::NotNull { object },
            Kind::SetFlags(Flags::Sub) if self.log.watched_addresses.contains(&other) => match object_of(other) {
                Some(other) if other != object => Reliance::Apart { objects: [object.min(other), object.max(other)] },
                _ => return,
            },
            _ => return,
        };
        self.note(reliance);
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
