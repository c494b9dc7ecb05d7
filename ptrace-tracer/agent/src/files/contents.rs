//! A file in memory.

use crate::{
    linux::{Failure, NO_ROOM, address_of_mut, copy, require, zero},
    protocol::FileId,
    reader::Bytes,
};

/// Kinds of file, as in a mode.
pub(super) const REGULAR: u64 = 0o100000;
pub(super) const FOLDER: u64 = 0o40000;

pub(super) const MAX_FILES: usize = 32;
const BUFFER_BYTES: usize = 1 << 20;

/// For each file, where its contents go once it is written.
pub(super) struct Buffers([[u8; BUFFER_BYTES]; MAX_FILES + 1]);

impl Buffers {
    pub(super) const fn new() -> Self {
        Self([[0; _]; _])
    }

    pub(super) fn address(&mut self, file: usize) -> u64 {
        address_of_mut(&mut self.0[file])
    }

    /// No file has it.
    pub(super) fn spare(&mut self) -> Bytes {
        Bytes { address: self.address(MAX_FILES), length: BUFFER_BYTES as u64 }
    }
}

#[derive(Clone, Copy)]
pub(super) struct File {
    /// Zeros for a stream.
    pub id: FileId,
    pub mode: u64,
    pub links: u64,
    pub data: Bytes,
    /// Otherwise only its length is true.
    pub is_kept: bool,
    /// The mapping is a copy, which a change would not reach.
    pub is_mapped: bool,
}

impl File {
    pub(super) fn new(id: FileId, mode: u64, links: u64, data: Bytes) -> Self {
        Self { id, mode, links, data, is_kept: true, is_mapped: false }
    }

    pub(super) fn resize(&mut self, buffer: u64, length: u64, cap: u64) -> Result<(), Failure> {
        require(!self.is_mapped)?;
        if length >= if self.is_kept { cap.min(BUFFER_BYTES as u64) } else { cap } {
            return Err(NO_ROOM);
        }
        if self.is_kept {
            let kept = self.data.length.min(length);
            if self.data.address != buffer {
                copy(buffer, self.data.address, kept);
            }
            zero(buffer + kept..buffer + length);
        }
        self.data = Bytes { address: buffer, length };
        Ok(())
    }

    pub(super) fn write(&mut self, buffer: u64, position: u64, bytes: Bytes, cap: u64) -> Result<(), Failure> {
        self.resize(buffer, self.data.length.max(position.saturating_add(bytes.length)), cap)?;
        if self.is_kept {
            copy(buffer + position, bytes.address, bytes.length);
        } else {
            bytes.touch();
        }
        Ok(())
    }

    /// Up to `length` bytes.
    pub(super) fn bytes_at(&self, position: u64, length: u64) -> Result<Bytes, Failure> {
        let start = position.min(self.data.length);
        let bytes = Bytes { address: self.data.address + start, length: length.min(self.data.length - start) };
        if self.is_kept { Ok(bytes) } else { Err(NO_ROOM) }
    }
}
