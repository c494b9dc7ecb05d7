//! What a program writes, as expressions over its input.

use crate::{AccessError, Machine, Word};

const MAX_EMITTED_BYTES: usize = 16 << 10;

impl Machine<'_> {
    /// From now on, keeps the first bytes that are written to any descriptor but stderr. Snapshots do not hold them.
    pub fn keep_emitted(&mut self) {
        self.kernel.emitted = Some(Vec::new());
    }

    /// A word for each of those bytes. No more are kept.
    pub fn take_emitted(&mut self) -> Vec<Word> {
        self.kernel.emitted.take().unwrap_or_default()
    }

    pub(super) fn emit(&mut self, address: u64, length: u64) -> Result<(), AccessError> {
        let room = self.kernel.emitted.as_ref().map_or(0, |emitted| MAX_EMITTED_BYTES - emitted.len());
        for offset in 0..length.min(room as u64) {
            let word = self.read(address.wrapping_add(offset), 1)?;
            self.kernel.emitted.get_or_insert_default().push(word);
            self.work += 1;
        }
        Ok(())
    }
}
