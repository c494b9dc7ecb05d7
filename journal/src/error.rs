//! How reading and writing fail.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::{FORMAT, MAX_RECORD_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("the segment's header is not valid")]
    SegmentHeader,
    #[error("the segment is missing")]
    MissingSegment,
    #[error("the next segment does not go on from here")]
    Gap,
    #[error("a record that was synced fails its checksum")]
    Checksum,
    #[error("a record cannot be decompressed")]
    Compression,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {path}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error("{path} has journal format {found}, and this build reads format {FORMAT}; use the build that wrote it")]
    Format { path: PathBuf, found: u32 },
    #[error("{path} is damaged at byte {offset}: {damage}")]
    Damaged { path: PathBuf, offset: u64, damage: Damage },
    #[error("{dir} does not hold the record that reading was to go on from")]
    ForeignPosition { dir: PathBuf },
    #[error("{path} is no part of a journal; move it away")]
    Stray { path: PathBuf },
}

impl ReadError {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { path: path.into(), source }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("{dir} is in use by another process; wait for it to end, or choose another folder")]
    InUse { dir: PathBuf },
    #[error("no room is left for {path}; free some space and resume: nothing that was synced is lost")]
    Full { path: PathBuf },
    #[error("cannot write {path}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error("an earlier write to {dir} failed, so it takes no more until it is opened again")]
    FailedBefore { dir: PathBuf },
    #[error("a record of {size} bytes is over the limit of {MAX_RECORD_BYTES}")]
    TooLarge { size: usize },
    #[error("{dir} holds records already; choose a new folder")]
    UnreadRecords { dir: PathBuf },
    #[error(transparent)]
    Read(#[from] ReadError),
}

impl WriteError {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        move |source| match source.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::Full { path: path.into() },
            _ => Self::Io { path: path.into(), source },
        }
    }
}
