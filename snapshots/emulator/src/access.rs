//! Registers and memory, as drivers and summaries see them.

use std::ops::Range;

use spandrel_context::{Gpr, Region};
use spandrel_expr::ExprId;

use crate::{AccessError, Machine, Word, ir::Slot, memory::Fetched};

impl Machine<'_> {
    /// The word's low `width` bits (at most 64) as an expression, which is a constant if the word is concrete.
    pub fn expr(&mut self, word: Word, width: u8) -> ExprId {
        self.symbols.expr(word, width)
    }

    /// An expression of at most 64 bits, zero-extended, with its value under the current model.
    pub fn word(&mut self, expr: ExprId) -> Word {
        let bits = self.symbols.value(expr);
        self.symbols.word(expr, bits)
    }

    /// That value alone.
    pub fn value(&mut self, expr: ExprId) -> u64 {
        self.symbols.value(expr)
    }

    pub fn register(&mut self, register: Gpr) -> Word {
        self.refresh();
        self.cpu.get(Slot(register as u8))
    }

    pub fn set_register(&mut self, register: Gpr, word: Word) {
        self.cpu.set(Slot(register as u8), word);
    }

    /// The low 64 bits of a vector register (0 to 15), where floats are passed and returned.
    pub fn float_register(&mut self, index: u8) -> Word {
        self.refresh();
        self.cpu.get(Slot::vector(index % 16, 0))
    }

    pub fn set_float_register(&mut self, index: u8, word: Word) {
        self.cpu.set(Slot::vector(index % 16, 0), word);
    }

    /// Reads `size` bytes (1 to 8), little-endian.
    pub fn read(&mut self, address: u64, size: u8) -> Result<Word, AccessError> {
        Ok(match self.memory.read(address, size)? {
            Fetched::Concrete(bits) => Word::concrete(bits),
            Fetched::Mixed(bits, cells) => self.symbols.assemble(bits, &cells[..size.into()]),
        })
    }

    /// Writes the word's low `size` bytes (1 to 8). Like the program, it may not write read-only memory.
    pub fn write(&mut self, address: u64, size: u8, word: Word) -> Result<(), AccessError> {
        let cells = word.expr.map(|expr| (expr, size.min(self.symbols.width(expr) / 8)));
        self.memory.write(address, size, word.bits, cells)
    }

    /// Fills `bytes` from memory, with symbolic bytes as the current model has them.
    pub fn read_bytes(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), AccessError> {
        if self.memory.read_concrete(address, bytes)? {
            return Ok(());
        }
        for (address, byte) in (address..).zip(bytes) {
            *byte = self.read(address, 1)?.bits as u8;
        }
        Ok(())
    }

    pub fn write_bytes(&mut self, address: u64, bytes: &[u8]) -> Result<(), AccessError> {
        if let Some(tracker) = &mut self.tracker {
            tracker.forget(address, bytes.len());
        }
        self.memory.write_concrete(address, bytes)
    }

    /// Whether any mapped byte of the range depends on variables.
    pub fn is_symbolic(&self, range: Range<u64>) -> bool {
        self.memory.is_symbolic(range)
    }

    /// The mapping that holds `address` now.
    pub fn region(&self, address: u64) -> Option<Region> {
        self.memory.region(address)
    }

    /// Maps the pages of `range` as writable zeros, in place of whatever was there.
    pub fn map(&mut self, range: Range<u64>) {
        self.memory.map(range, Some(crate::memory::Protection::DATA));
    }

    pub fn unmap(&mut self, range: Range<u64>) {
        self.memory.map(range, None);
    }

    /// A run that needs more of the program's memory than this ends as unsupported.
    pub fn limit_memory(&mut self, bytes: usize) {
        self.memory.max_frames = bytes / spandrel_context::PAGE_SIZE;
    }

    /// The addresses of all pages that any run has read, written or executed, sorted.
    pub fn touched_pages(&self) -> Vec<u64> {
        self.memory.touched_pages()
    }

    /// Brings the bits of symbolic registers up to date with the model.
    pub(crate) fn refresh(&mut self) {
        if std::mem::take(&mut self.cpu.stale) {
            self.cpu.evaluate(|expr| self.symbols.value(expr));
        }
    }
}
