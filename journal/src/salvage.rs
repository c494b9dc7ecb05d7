//! Rescuing the sound start of a damaged journal.

use std::path::Path;

use crate::{Access, ReadError, Reader, WriteError, Writer};

#[derive(Debug)]
pub struct Salvaged {
    pub records: u64,
    /// What ended the copy before the end of the journal.
    pub damage: Option<ReadError>,
}

/// Copies the records before the first damage into the new journal `to`. `from` is only read.
pub fn salvage(from: &Path, to: &Path) -> Result<Salvaged, WriteError> {
    // A failing disk is an error to `read`, but SIGBUS in a mapping.
    let mut reader = Reader::open(from, Access::Read)?;
    let (mut writer, _) = Writer::lock(to)?.resume(Reader::open(to, Access::Read)?)?;
    let damage = loop {
        match reader.next() {
            Ok(Some(record)) => writer.append_bytes(record.kind, record.payload)?,
            Ok(None) => break None,
            Err(damage @ (ReadError::Damaged { .. } | ReadError::Io { .. })) => break Some(damage),
            Err(other) => return Err(other.into()),
        };
    };
    writer.sync()?;
    Ok(Salvaged { records: writer.position().records(), damage })
}
