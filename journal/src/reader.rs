//! Reading and verifying, also while a writer appends.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
};

use rkyv::util::AlignedVec;

use crate::{
    Access, Damage, FORMAT, Position, ReadError,
    format::{self, ALIGNMENT, COMPRESSED, Cursor, Frame, HEADER_BYTES, SEAL, segment_path},
    window::Window,
};

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub kind: u16,
    /// From 0, without gaps.
    pub sequence: u64,
    /// The place after this record.
    pub position: Position,
    pub payload: &'a [u8],
}

/// Bytes after the last whole frame, none of which is known to have been synced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TornTail {
    pub path: PathBuf,
    pub offset: u64,
    pub bytes: u64,
}

impl fmt::Display for TornTail {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "a torn tail of {} bytes at byte {} of {}", self.bytes, self.offset, self.path.display())
    }
}

pub struct Reader {
    dir: PathBuf,
    access: Access,
    /// The highest segment there was at the start; none below it may be missing.
    last_segment: Option<u32>,
    /// The open segment. A new journal has none yet.
    pub(crate) window: Option<Window>,
    pub(crate) cursor: Cursor,
    position: Position,
    /// How many records the frames so far show to be synced.
    pub(crate) synced: u64,
    torn_bytes: u64,
    decompressed: AlignedVec,
    /// Runs ahead to learn what is synced, if only that is wanted.
    scout: Option<Box<Reader>>,
}

impl Reader {
    /// `dir` must exist; without segments it is an empty journal.
    pub fn open(dir: &Path, access: Access) -> Result<Self, ReadError> {
        Self::open_at(dir, access, Position::default())
    }

    /// Reads the records after `position`, and takes those before it on trust.
    pub fn open_at(dir: &Path, access: Access, position: Position) -> Result<Self, ReadError> {
        let mut last_segment = None;
        for entry in fs::read_dir(dir).map_err(ReadError::io(dir))? {
            let name = entry.map_err(ReadError::io(dir))?.file_name();
            last_segment = last_segment.max(name.to_str().and_then(format::segment_number));
        }
        let mut reader = Self {
            dir: dir.into(),
            access,
            last_segment,
            window: None,
            cursor: Cursor::START,
            position,
            synced: 0,
            torn_bytes: 0,
            decompressed: AlignedVec::new(),
            scout: None,
        };
        if position != Position::default() && !reader.go_to(position)? {
            return Err(ReadError::ForeignPosition { dir: dir.into() });
        }
        // Those that it reads are checked as it comes to them, which lets a salvage keep what lies before.
        if let Some(segment) = (0..position.segment).find(|segment| !segment_path(dir, *segment).is_file()) {
            return Err(reader.damaged(segment, 0, Damage::MissingSegment));
        }
        Ok(reader)
    }

    /// Checks every checksum up to the end, which is far quicker than reading the records.
    pub fn verify(mut self) -> Result<(), ReadError> {
        while self.next_record()?.is_some() {}
        Ok(())
    }

    /// From now on, gives only records that a power loss cannot take back.
    pub fn synced_only(mut self) -> Result<Self, ReadError> {
        self.scout = Some(Box::new(Self::open_at(&self.dir, self.access, self.position)?));
        Ok(self)
    }

    /// The place after the last record that was read.
    pub fn position(&self) -> Position {
        self.position
    }

    /// What lay after the last frame when `next` last found no record. A live writer may be about to complete it.
    pub fn torn_tail(&self) -> Option<TornTail> {
        (self.torn_bytes > 0).then(|| TornTail {
            path: self.path(),
            offset: self.cursor.offset,
            bytes: self.torn_bytes,
        })
    }

    /// `None` is the end for now: a later call gives what has been appended since.
    #[expect(clippy::should_implement_trait, reason = "a record borrows from the reader, which `Iterator` forbids")]
    pub fn next(&mut self) -> Result<Option<Record<'_>>, ReadError> {
        if let Some(scout) = &mut self.scout {
            while scout.synced <= self.cursor.records && scout.next_record()?.is_some() {}
            if scout.synced <= self.cursor.records {
                return Ok(None);
            }
        }
        let Some((frame, position)) = self.next_record()? else { return Ok(None) };
        let stored = self.window.as_ref().and_then(|window| window.held(position.offset, frame.size()));
        let mut payload = &stored.expect("the frame was just verified")[HEADER_BYTES..][..frame.length as usize];
        if frame.flags == COMPRESSED {
            if format::decompress(payload, &mut self.decompressed).is_none() {
                return Err(self.damaged(self.cursor.segment, position.offset, Damage::Compression));
            }
            payload = &self.decompressed;
        }
        Ok(Some(Record { kind: frame.kind, sequence: frame.sequence, position, payload }))
    }

    pub(crate) fn next_record(&mut self) -> Result<Option<(Frame, Position)>, ReadError> {
        self.torn_bytes = 0;
        loop {
            let frame = match self.sound_frame()? {
                Some(frame) => frame,
                None if self.get_past_break()? => continue,
                None => return Ok(None),
            };
            self.synced = self.synced.max(frame.synced);
            if let Some(position) = self.cursor.pass(&frame) {
                self.position = position;
                return Ok(Some((frame, position)));
            }
        }
    }

    /// The frame at the cursor, if it is whole and goes on from the last.
    fn sound_frame(&mut self) -> Result<Option<Frame>, ReadError> {
        let cursor = self.cursor;
        let Some(frame) = self.header_at(cursor.offset)? else { return Ok(None) };
        let is_chained = |bytes: &[u8]| format::chained_checksum(cursor.checksum, bytes) == frame.checksum;
        let is_sound =
            frame.sequence == cursor.records && self.bytes(cursor.offset, frame.size())?.is_some_and(is_chained);
        Ok(is_sound.then_some(frame))
    }

    /// There is no sound frame at the cursor. Decides between the end of a segment, the end of the journal, a torn
    /// tail and damage, and returns whether reading can go on.
    fn get_past_break(&mut self) -> Result<bool, ReadError> {
        let Cursor { segment, offset, .. } = self.cursor;
        if self.window.is_none() {
            let Some((window, start)) = self.open_segment(segment)? else { return Ok(false) };
            if start != self.cursor {
                return Err(self.damaged(segment, 0, Damage::SegmentHeader));
            }
            self.window = Some(window);
            return Ok(true);
        }
        // A segment is synced before the next one is made.
        let next_exists = self.has_segment(segment.saturating_add(1));
        let is_synced = next_exists || self.later_frame_vouches()?;
        // The evidence is gathered first, since a live writer may have completed the frame meanwhile.
        let size = self.refresh()?;
        if self.sound_frame()?.is_some() {
            return Ok(true);
        }
        self.refresh()?;
        if is_synced && size != offset {
            return Err(self.damaged(segment, offset, Damage::Checksum));
        }
        if !next_exists {
            self.torn_bytes = size.saturating_sub(offset);
            return Ok(false);
        }
        match self.open_segment(segment.saturating_add(1))? {
            Some((window, start)) if start == self.cursor.in_next_segment() => {
                (self.window, self.cursor, self.synced) = (Some(window), start, start.records);
                Ok(true)
            }
            _ => Err(self.damaged(segment, offset, Damage::Gap)),
        }
    }

    /// Whether a frame further on was written after the record that belongs at the cursor had been synced.
    fn later_frame_vouches(&mut self) -> Result<bool, ReadError> {
        for offset in (self.cursor.offset..self.refresh()?).step_by(ALIGNMENT).skip(1) {
            if self.header_at(offset)?.is_some_and(|frame| frame.synced > self.cursor.records) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn go_to(&mut self, position: Position) -> Result<bool, ReadError> {
        let Some((window, _)) = self.open_segment(position.segment)? else { return Ok(false) };
        self.window = Some(window);
        self.cursor = Cursor { segment: position.segment, offset: position.offset, ..Cursor::START };
        let Some(frame) = self.header_at(position.offset)? else { return Ok(false) };
        (self.cursor.records, self.synced) = (frame.sequence, frame.synced);
        Ok(self.cursor.pass(&frame) == Some(position) && self.cursor.offset <= self.refresh()?)
    }

    fn has_segment(&self, segment: u32) -> bool {
        self.last_segment >= Some(segment) || segment_path(&self.dir, segment).exists()
    }

    fn open_segment(&self, segment: u32) -> Result<Option<(Window, Cursor)>, ReadError> {
        if !self.has_segment(segment) {
            return Ok(None);
        }
        let path = segment_path(&self.dir, segment);
        if !path.is_file() {
            return Err(self.damaged(segment, 0, Damage::MissingSegment));
        }
        let unreadable = ReadError::io(&path);
        let mut window = Window::new(fs::File::open(&path).map_err(&unreadable)?);
        let header = window.get(0, HEADER_BYTES).map_err(&unreadable)?.unwrap_or_default();
        if let Some(found) = format::format_of(header).filter(|&found| found != FORMAT) {
            return Err(ReadError::Format { path: path.clone(), found });
        }
        let start = header.first_chunk().and_then(Cursor::from_segment_header).filter(|start| start.segment == segment);
        let start = start.ok_or_else(|| self.damaged(segment, 0, Damage::SegmentHeader))?;
        if self.access == Access::Map {
            window.mappable = self.settled_bytes(&mut window, segment).map_err(&unreadable)?;
            window.forget();
        }
        Ok(Some((window, start)))
    }

    /// How much of a segment can be seen at a glance to be synced.
    fn settled_bytes(&self, window: &mut Window, segment: u32) -> io::Result<u64> {
        if self.has_segment(segment.saturating_add(1)) {
            return window.file_size();
        }
        let last = window.file_size()?.saturating_sub(HEADER_BYTES as u64);
        let frame = window.get(last, HEADER_BYTES)?.and_then(|bytes| Frame::parse(bytes, segment, last));
        Ok(if frame.is_some_and(|frame| frame.flags == SEAL) { last } else { 0 })
    }

    fn header_at(&mut self, offset: u64) -> Result<Option<Frame>, ReadError> {
        let segment = self.cursor.segment;
        Ok(self.bytes(offset, HEADER_BYTES)?.and_then(|bytes| Frame::parse(bytes, segment, offset)))
    }

    fn bytes(&mut self, offset: u64, length: usize) -> Result<Option<&[u8]>, ReadError> {
        let Some(window) = &mut self.window else { return Ok(None) };
        let unreadable = |source| ReadError::Io { path: segment_path(&self.dir, self.cursor.segment), source };
        window.get(offset, length).map_err(unreadable)
    }

    /// Drops what was copied of the open segment, and returns its size.
    fn refresh(&mut self) -> Result<u64, ReadError> {
        let Some(window) = &mut self.window else { return Ok(0) };
        window.forget();
        window.file_size().map_err(|source| ReadError::Io { path: self.path(), source })
    }

    fn path(&self) -> PathBuf {
        segment_path(&self.dir, self.cursor.segment)
    }

    fn damaged(&self, segment: u32, offset: u64, damage: Damage) -> ReadError {
        ReadError::Damaged { path: segment_path(&self.dir, segment), offset, damage }
    }
}
