//! A moving view of one segment, so that a reader's memory does not grow with the journal.

use std::{fs::File, io, os::unix::fs::FileExt};

use memmap2::{Mmap, MmapOptions};
use rkyv::util::AlignedVec;

/// A reader that wants one record should not pay for a whole window, so windows start small and double.
const FIRST_WINDOW_BYTES: usize = 16 << 10;
const MAX_WINDOW_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Map what will not change, and copy the rest.
    Map,
    /// Always copy. On a network file system a fault in a mapping would be SIGBUS and not an error.
    Read,
}

pub(crate) struct Window {
    file: File,
    /// No writer will change or cut the bytes before this.
    pub(crate) mappable: u64,
    start: u64,
    mapped: Option<Mmap>,
    copied: AlignedVec,
    next_size: usize,
}

impl Window {
    pub(crate) fn new(file: File) -> Self {
        Self { file, mappable: 0, start: 0, mapped: None, copied: AlignedVec::new(), next_size: FIRST_WINDOW_BYTES }
    }

    pub(crate) fn file_size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Makes the next `get` look at the file again.
    pub(crate) fn forget(&mut self) {
        self.mapped = None;
        self.copied.clear();
    }

    /// `length` bytes, unless the file ends sooner. They are aligned as `offset` is, up to 16.
    pub(crate) fn get(&mut self, offset: u64, length: usize) -> io::Result<Option<&[u8]>> {
        if self.held(offset, length).is_none() {
            self.move_to(offset, length)?;
        }
        Ok(self.held(offset, length))
    }

    pub(crate) fn held(&self, offset: u64, length: usize) -> Option<&[u8]> {
        let bytes = self.mapped.as_deref().unwrap_or(&self.copied);
        bytes.get(offset.checked_sub(self.start)? as usize..)?.get(..length)
    }

    fn move_to(&mut self, offset: u64, length: usize) -> io::Result<()> {
        self.forget();
        let left = self.file_size()?.saturating_sub(offset) as usize;
        if left < length {
            return Ok(());
        }
        self.start = offset;
        let size = length.max(self.next_size).min(left);
        self.next_size = (self.next_size * 2).min(MAX_WINDOW_BYTES);
        let mappable = self.mappable.saturating_sub(offset) as usize;
        if length <= mappable {
            // SAFETY: writers only append, and cut only what was never synced. These bytes exist and are synced.
            self.mapped = Some(unsafe { MmapOptions::new().offset(offset).len(size.min(mappable)).map(&self.file)? });
            return Ok(());
        }
        self.copied.resize(size, 0);
        let result = self.file.read_exact_at(&mut self.copied, offset);
        if result.is_err() {
            self.forget();
        }
        // A new writer may have cut off a torn tail meanwhile.
        result.or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(()) } else { Err(error) })
    }
}
