//! The bytes of segment headers and frames. A change here needs a new `FORMAT`.

use std::path::{Path, PathBuf};

use rkyv::util::AlignedVec;
use serde::{Deserialize, Serialize};

pub(crate) const FORMAT: u32 = 1;
pub(crate) const MAX_RECORD_BYTES: usize = 1 << 30;

/// Of a segment and of a frame alike.
pub(crate) const HEADER_BYTES: usize = 32;
/// rkyv reads a payload in place only if it is aligned.
pub(crate) const ALIGNMENT: usize = 16;
pub(crate) const COMPRESSED: u16 = 1;
/// The frame is no record: it only says that all records before it are synced.
pub(crate) const SEAL: u16 = 2;

const MAGIC: &[u8; 8] = b"SPANDREL";
const SEGMENT_SUFFIX: &str = ".segment";
const SMALLEST_TO_COMPRESS: usize = 256;
/// No LZ4 block expands further.
const MAX_EXPANSION: usize = 255;

pub(crate) type HeaderBytes = [u8; HEADER_BYTES];

pub(crate) fn segment_path(dir: &Path, segment: u32) -> PathBuf {
    dir.join(format!("{segment:08}{SEGMENT_SUFFIX}"))
}

pub(crate) fn segment_number(file_name: &str) -> Option<u32> {
    file_name.strip_suffix(SEGMENT_SUFFIX).filter(|digits| digits.len() >= 8)?.parse().ok()
}

/// The place after a record, or by default the start. It holds the record's checksum, and so stands for all that
/// came before: another journal does not accept it.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub(crate) records: u64,
    pub(crate) segment: u32,
    /// Where the record's frame starts.
    pub(crate) offset: u64,
    pub(crate) checksum: u32,
}

impl Position {
    /// How many records lie before it.
    pub fn records(self) -> u64 {
        self.records
    }
}

/// Where the next frame goes, and what it must go on from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub(crate) segment: u32,
    pub(crate) offset: u64,
    pub(crate) records: u64,
    pub(crate) checksum: u32,
}

impl Cursor {
    pub(crate) const START: Self = Self { segment: 0, offset: HEADER_BYTES as u64, records: 0, checksum: 0 };

    pub(crate) fn in_next_segment(self) -> Self {
        Self { segment: self.segment.saturating_add(1), offset: HEADER_BYTES as u64, ..self }
    }

    /// Steps over a frame. If that is a record, returns the position after it.
    pub(crate) fn pass(&mut self, frame: &Frame) -> Option<Position> {
        let offset = self.offset;
        self.offset += frame.size() as u64;
        self.checksum = frame.checksum;
        (frame.flags & SEAL == 0).then(|| {
            self.records += 1;
            Position { records: self.records, segment: self.segment, offset, checksum: frame.checksum }
        })
    }

    /// The header of the segment that starts here.
    pub(crate) fn segment_header(self) -> HeaderBytes {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..8].copy_from_slice(MAGIC);
        bytes[8..12].copy_from_slice(&FORMAT.to_le_bytes());
        bytes[12..16].copy_from_slice(&self.segment.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.records.to_le_bytes());
        bytes[24..28].copy_from_slice(&self.checksum.to_le_bytes());
        let own_checksum = crc32fast::hash(&bytes[..28]);
        bytes[28..].copy_from_slice(&own_checksum.to_le_bytes());
        bytes
    }

    /// The start of the segment with this header, if that is sound.
    pub(crate) fn from_segment_header(bytes: &HeaderBytes) -> Option<Self> {
        let cursor = Self {
            segment: u32::from_le_bytes(field(bytes, 12)),
            records: u64::from_le_bytes(field(bytes, 16)),
            checksum: u32::from_le_bytes(field(bytes, 24)),
            ..Self::START
        };
        (cursor.segment_header() == *bytes).then_some(cursor)
    }
}

/// Every format starts with the magic and its number, whatever follows.
pub(crate) fn format_of(segment_start: &[u8]) -> Option<u32> {
    segment_start.strip_prefix(MAGIC)?.first_chunk().copied().map(u32::from_le_bytes)
}

fn field<const N: usize>(bytes: &HeaderBytes, at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    /// Of the payload as stored, without padding.
    pub(crate) length: u32,
    pub(crate) kind: u16,
    pub(crate) flags: u16,
    pub(crate) sequence: u64,
    /// Every record with a lower sequence number was on disk before this frame was written.
    pub(crate) synced: u64,
    pub(crate) checksum: u32,
}

impl Frame {
    pub(crate) fn size(&self) -> usize {
        HEADER_BYTES + (self.length as usize).next_multiple_of(ALIGNMENT)
    }

    /// Appends to `out` the frame that belongs at `cursor`.
    pub(crate) fn write(out: &mut Vec<u8>, cursor: Cursor, kind: u16, flags: u16, synced: u64, payload: &[u8]) -> Self {
        let mut frame =
            Self { length: payload.len() as u32, kind, flags, sequence: cursor.records, synced, checksum: 0 };
        let start = out.len();
        out.extend_from_slice(&[0; 8]);
        out.extend_from_slice(&frame.length.to_le_bytes());
        out.extend_from_slice(&kind.to_le_bytes());
        out.extend_from_slice(&flags.to_le_bytes());
        out.extend_from_slice(&frame.sequence.to_le_bytes());
        out.extend_from_slice(&synced.to_le_bytes());
        out.extend_from_slice(payload);
        out.resize(start + frame.size(), 0);
        frame.checksum = chained_checksum(cursor.checksum, &out[start..]);
        out[start..start + 4].copy_from_slice(&frame.checksum.to_le_bytes());
        out[start + 4..start + 8].copy_from_slice(&frame.header_check(cursor.segment, cursor.offset).to_le_bytes());
        frame
    }

    /// The header at the start of `bytes`, if it was written for this very place.
    pub(crate) fn parse(bytes: &[u8], segment: u32, offset: u64) -> Option<Self> {
        let bytes = bytes.first_chunk()?;
        let frame = Self {
            checksum: u32::from_le_bytes(field(bytes, 0)),
            length: u32::from_le_bytes(field(bytes, 8)),
            kind: u16::from_le_bytes(field(bytes, 12)),
            flags: u16::from_le_bytes(field(bytes, 14)),
            sequence: u64::from_le_bytes(field(bytes, 16)),
            synced: u64::from_le_bytes(field(bytes, 24)),
        };
        let is_plausible = frame.length as usize <= MAX_RECORD_BYTES
            && matches!(frame.flags, 0 | COMPRESSED | SEAL)
            && frame.synced <= frame.sequence;
        (is_plausible && u32::from_le_bytes(field(bytes, 4)) == frame.header_check(segment, offset)).then_some(frame)
    }

    /// Lets a header be recognised past a break in the chain. It includes the header's place, so a copy inside some
    /// payload does not pass, and it is odd, so zeroed space does not either.
    fn header_check(&self, segment: u32, offset: u64) -> u32 {
        const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
        let shape = u64::from(self.length) | u64::from(self.kind) << 32 | u64::from(self.flags) << 48;
        let words = [segment.into(), offset, self.checksum.into(), shape, self.sequence, self.synced];
        let stir = |state: u64, word: u64| (state ^ word).wrapping_mul(MULTIPLIER).rotate_left(32);
        words.into_iter().fold(0, stir) as u32 | 1
    }
}

/// Goes on from the last frame's CRC-32 over all of `frame` but its two checks.
pub(crate) fn chained_checksum(previous: u32, frame: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(previous);
    hasher.update(&frame[8..]);
    hasher.finalize()
}

/// The payload's length and an LZ4 block, if that saves an eighth: a payload left alone can be read in place.
pub(crate) fn compress(payload: &[u8]) -> Option<Vec<u8>> {
    (payload.len() >= SMALLEST_TO_COMPRESS)
        .then(|| lz4_flex::compress_prepend_size(payload))
        .filter(|stored| stored.len() < payload.len() - payload.len() / 8)
}

pub(crate) fn decompress(stored: &[u8], out: &mut AlignedVec) -> Option<()> {
    let (length, block) = lz4_flex::block::uncompressed_size(stored).ok()?;
    if length > MAX_RECORD_BYTES.min(block.len() * MAX_EXPANSION) {
        return None;
    }
    out.resize(length, 0);
    (lz4_flex::decompress_into(block, out).ok()? == length).then_some(())
}
