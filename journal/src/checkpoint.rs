//! A state and the position that it was folded up to. It is a cache: one that cannot be used is simply not loaded.

use std::{fs, path::Path};

use crate::{FORMAT, Position, WriteError, disk};

const MAGIC: &[u8; 8] = b"SPANDCK2";

/// Replaces `path` atomically. Sync the journal first: `Reader::open_at` takes what precedes `position` on trust.
pub fn save(path: &Path, position: Position, state: &[u8]) -> Result<(), WriteError> {
    let position = postcard::to_allocvec(&position).expect("a position is four numbers");
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&position);
    checksum.update(state);
    let folder = path.parent().map_or(Ok(()), disk::create_folder);
    let pieces: [&[u8]; 5] = [MAGIC, &FORMAT.to_le_bytes(), &checksum.finalize().to_le_bytes(), &position, state];
    folder.and_then(|()| disk::replace_atomically(path, &pieces)).map(drop).map_err(WriteError::io(path))
}

/// `Reader::open_at` tells whether the position belongs to the journal at hand.
pub fn load(path: &Path) -> Option<(Position, Vec<u8>)> {
    let bytes = fs::read(path).ok()?;
    let (expected, rest) = bytes.strip_prefix(MAGIC)?.strip_prefix(&FORMAT.to_le_bytes())?.split_first_chunk()?;
    if crc32fast::hash(rest) != u32::from_le_bytes(*expected) {
        return None;
    }
    let (position, state) = postcard::take_from_bytes(rest).ok()?;
    Some((position, state.into()))
}
