//! How labels pass through summaries and system calls.

use spandrel_context::{Gpr, Part, Span};

use super::{Tracker, label::Label};
use crate::{Machine, cpu::Cpu, ir::Slot, word::mask};

/// A larger read of a fixed size only fills a buffer.
const BUFFER_BYTES: u64 = 512;
/// Of the digests that are compared as memory.
const MAX_DIGEST_BYTES: usize = 64;

impl Tracker {
    fn register(&self, register: Gpr) -> Label {
        self.slots[register as usize]
    }

    /// A routine reads `length` bytes from one of its first two arguments, as many as its third may say.
    fn consume(&mut self, cpu: &Cpu, address: u64, length: usize) {
        let Some(start) = self.position(address) else { return };
        let holding =
            |register: Gpr, bits| Some(self.register(register)).filter(|_| cpu.bits[register as usize] == bits);
        let pointer = holding(Gpr::Rsi, address).or(holding(Gpr::Rdi, address)).unwrap_or_default();
        let size = holding(Gpr::Rdx, length as u64).unwrap_or_default();
        self.take_in(cpu, (start as usize..self.text.len().min(start as usize + length)).into(), pointer, size);
    }

    fn take_in(&mut self, cpu: &Cpu, range: Span, pointer: Label, size: Label) {
        self.uses.reach(pointer, range.start);
        self.uses.transfer(size, range);
        self.uses.cursor = range.end;
        self.frames.consume(cpu.bits[Gpr::Rsp as usize], None, range);
    }
}

impl Machine<'_> {
    pub(crate) fn track_scan(&mut self, address: u64, length: usize) {
        if let Some(tracker) = &mut self.tracker {
            tracker.consume(&self.cpu, address, length);
            tracker.scanned = tracker.scanned.plus(tracker.memory.sum(address, length));
        }
    }

    /// The summary that has just returned gave a result that depends on what it read, or not.
    pub(crate) fn track_result(&mut self, depends: bool) {
        if let Some(tracker) = &mut self.tracker {
            let scanned = std::mem::take(&mut tracker.scanned).unmixed();
            tracker.set(Slot::RAX, if depends { scanned } else { Label::NONE });
        }
    }

    /// Copies bytes that a summary has read from `from`.
    pub(crate) fn copy_bytes(&mut self, to: u64, from: u64, bytes: &[u8]) -> Result<(), crate::AccessError> {
        let labels = self.tracker.as_ref().map(|tracker| tracker.memory.labels(from, bytes.len()));
        self.memory.write_concrete(to, bytes)?;
        if let Some((tracker, labels)) = self.tracker.as_mut().zip(labels) {
            tracker.memory.clear(to, bytes.len());
            labels.into_iter().for_each(|(offset, label)| tracker.memory.set(to + offset, label));
            tracker.uses.decision(0, None, tracker.register(Gpr::Rdx));
        }
        Ok(())
    }

    /// `memcmp`, as equalities of up to eight bytes.
    pub(crate) fn track_equality(&mut self, sides: [(u64, &[u8]); 2]) {
        let at = self.read(self.stack_pointer(), 8).map_or(0, |word| word.bits);
        let Some(tracker) = self.tracker.as_mut().filter(|_| sides[0].1.len() <= MAX_DIGEST_BYTES) else { return };
        tracker.uses.work = self.work - tracker.first_work;
        for start in (0..sides[0].1.len()).step_by(8) {
            let size = (sides[0].1.len() - start).min(8);
            let operands = sides.map(|(address, bytes)| {
                let value =
                    bytes[start..start + size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
                (value, tracker.memory.sum(address + start as u64, size))
            });
            tracker.uses.equality(at, operands, mask(8 * size as u8), &tracker.text);
        }
    }

    /// `strcmp`, `memcmp` and their kin.
    pub(crate) fn track_words(&mut self, [left, right]: [(u64, &[u8]); 2]) {
        let Some(tracker) = self.tracker.as_mut().filter(|_| left.1 != right.1) else { return };
        let [first, second] = [left, right].map(|(address, bytes)| tracker.memory.sum(address, bytes.len()));
        for (own, label, word, other) in [(left.1, first, right.1, second), (right.1, second, left.1, first)] {
            if !label.is_none() && other.is_none() && tracker.text.get(label.span.range()) == Some(own) {
                tracker.substitutes.add_word(self.log.distinct_edges(), label.span, word);
            }
        }
    }

    pub(crate) fn track_seek(&mut self) {
        if let Some(tracker) = &mut self.tracker {
            tracker.seek = tracker.register(Gpr::Rsi);
        }
    }

    /// A system call that was asked for `wanted` bytes has put a range of a part at `address`.
    pub(crate) fn track_delivery(&mut self, part: Part, range: Span, address: u64, wanted: u64) {
        let Some(tracker) = &mut self.tracker else { return };
        tracker.memory.clear(address, range.len() as usize);
        if tracker.part == Some(part) {
            tracker.label_bytes(address, range);
            let is_positioned = self.cpu.bits[Gpr::Rax as usize] == libc::SYS_pread64 as u64;
            let pointer = if is_positioned { tracker.register(Gpr::R10) } else { std::mem::take(&mut tracker.seek) };
            let size = tracker.register(Gpr::Rdx);
            if wanted < BUFFER_BYTES || !size.is_none() {
                tracker.take_in(&self.cpu, range, pointer, size);
            }
        }
    }
}
