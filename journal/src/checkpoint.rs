//! A state and the position that it was folded up to. It is a cache: one that cannot be used is simply not loaded.

use std::{fs, path::Path};

use rkyv::util::AlignedVec;

use crate::{FORMAT, Position, WriteError, codec::aligned_copy, disk};

const MAGIC: &[u8; 8] = b"SPANDCKP";
const POSITION_BYTES: usize = size_of::<rkyv::Archived<Position>>();

/// Replaces `path` atomically. Sync the journal first: `Reader::open_at` takes what precedes `position` on trust.
pub fn save(path: &Path, position: Position, state: &[u8]) -> Result<(), WriteError> {
    let position = crate::encode(&position);
    let checksum = checksum(&position, state).to_le_bytes();
    let folder = path.parent().map_or(Ok(()), disk::create_folder);
    let pieces: [&[u8]; 5] = [MAGIC, &FORMAT.to_le_bytes(), &checksum, &position, state];
    folder.and_then(|()| disk::replace_atomically(path, &pieces)).map(drop).map_err(WriteError::io(path))
}

/// `Reader::open_at` tells whether the position belongs to the journal at hand.
pub fn load(path: &Path) -> Option<(Position, AlignedVec)> {
    let bytes = fs::read(path).ok()?;
    let (expected, rest) = bytes.strip_prefix(MAGIC)?.strip_prefix(&FORMAT.to_le_bytes())?.split_first_chunk()?;
    let (position, state) = rest.split_at_checked(POSITION_BYTES)?;
    if checksum(position, state) != u32::from_le_bytes(*expected) {
        return None;
    }
    Some((crate::decode(position).ok()?, aligned_copy(state)))
}

fn checksum(position: &[u8], state: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(position);
    hasher.update(state);
    hasher.finalize()
}
