//! Appending.

use std::{fs, io, path::Path};

use crate::{
    Locked, MAX_RECORD_BYTES, Position, Reader, TornTail, WriteError,
    disk::{Disk, Files},
    format::{self, COMPRESSED, Cursor, Frame, SEAL, segment_path},
};

/// A segment ends with the first record that takes it past this.
const SEGMENT_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// Dropping a writer writes nothing, so a forked child may drop its copy. End with `sync`.
pub struct Writer {
    lock: Locked,
    pub(crate) disk: Box<dyn Disk>,
    pub(crate) segment_bytes: u64,
    buffer: Vec<u8>,
    cursor: Cursor,
    position: Position,
    synced: u64,
    earlier_segments_bytes: u64,
    has_failed: bool,
}

impl Locked {
    /// Goes on after the last record of `reader`, which has read them all. Returns the torn tail that it cut off.
    pub fn resume(self, mut reader: Reader) -> Result<(Writer, Option<TornTail>), WriteError> {
        if reader.next_record()?.is_some() {
            return Err(WriteError::UnreadRecords { dir: self.dir.clone() });
        }
        let open = if reader.window.is_some() { Files::reopen } else { Files::create };
        let files = open(&self.dir, reader.cursor);
        let files = files.map_err(WriteError::io(&segment_path(&self.dir, reader.cursor.segment)))?;
        let mut writer = Writer::after(&reader, self, Box::new(files));
        writer.sync()?;
        Ok((writer, reader.torn_tail()))
    }
}

impl Writer {
    /// Makes `dir` if it is missing. Read the journal next, and hand the reader to `Locked::resume`.
    pub fn lock(dir: &Path) -> Result<Locked, WriteError> {
        Locked::take(dir)
    }

    pub(crate) fn after(reader: &Reader, lock: Locked, disk: Box<dyn Disk>) -> Self {
        let earlier =
            (0..reader.cursor.segment).filter_map(|segment| fs::metadata(segment_path(&lock.dir, segment)).ok());
        Self {
            earlier_segments_bytes: earlier.map(|metadata| metadata.len()).sum(),
            lock,
            disk,
            segment_bytes: SEGMENT_BYTES,
            buffer: Vec::new(),
            cursor: reader.cursor,
            position: reader.position(),
            synced: reader.synced,
            has_failed: false,
        }
    }

    /// Returns the position after the record.
    pub fn append_bytes(&mut self, kind: u16, payload: &[u8]) -> Result<Position, WriteError> {
        self.refuse_after_failure()?;
        if payload.len() > MAX_RECORD_BYTES {
            return Err(WriteError::TooLarge { size: payload.len() });
        }
        if self.cursor.offset >= self.segment_bytes {
            self.start_next_segment()?;
        }
        match format::compress(payload) {
            Some(stored) => self.push(kind, COMPRESSED, &stored),
            None => self.push(kind, 0, payload),
        }
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        Ok(self.position)
    }

    /// After this, readers see the records, and they survive the death of the process.
    pub fn flush(&mut self) -> Result<(), WriteError> {
        let mut buffer = std::mem::take(&mut self.buffer);
        self.on_disk(|disk| if buffer.is_empty() { Ok(()) } else { disk.append(&buffer) })?;
        buffer.clear();
        buffer.shrink_to(2 * BUFFER_BYTES);
        self.buffer = buffer;
        Ok(())
    }

    /// After this, the records survive a power loss. It costs nothing if none is new.
    pub fn sync(&mut self) -> Result<(), WriteError> {
        if self.synced < self.cursor.records {
            self.make_durable()?;
            // Without a later frame to vouch for them, damage to the last records would pass for a torn tail.
            self.push(0, SEAL, &[]);
        }
        self.flush()
    }

    /// The place after the last record.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Bytes in all segments, with those not yet flushed.
    pub fn size(&self) -> u64 {
        self.earlier_segments_bytes + self.cursor.offset
    }

    fn push(&mut self, kind: u16, flags: u16, stored: &[u8]) {
        let frame = Frame::write(&mut self.buffer, self.cursor, kind, flags, self.synced, stored);
        self.position = self.cursor.pass(&frame).unwrap_or(self.position);
    }

    fn make_durable(&mut self) -> Result<(), WriteError> {
        self.flush()?;
        self.on_disk(|disk| disk.sync())?;
        self.synced = self.cursor.records;
        Ok(())
    }

    fn start_next_segment(&mut self) -> Result<(), WriteError> {
        self.make_durable()?;
        let start = self.cursor.in_next_segment();
        self.on_disk(|disk| disk.start_segment(start))?;
        self.earlier_segments_bytes += self.cursor.offset;
        self.cursor = start;
        Ok(())
    }

    fn on_disk(&mut self, operation: impl FnOnce(&mut dyn Disk) -> io::Result<()>) -> Result<(), WriteError> {
        self.refuse_after_failure()?;
        operation(&mut *self.disk).map_err(|error| {
            self.has_failed = true;
            WriteError::io(&segment_path(&self.lock.dir, self.cursor.segment))(error)
        })
    }

    /// A failed write may have left half a frame, and after a failed `fsync` the next can succeed with the data lost.
    fn refuse_after_failure(&self) -> Result<(), WriteError> {
        if self.has_failed { Err(WriteError::FailedBefore { dir: self.lock.dir.clone() }) } else { Ok(()) }
    }
}
