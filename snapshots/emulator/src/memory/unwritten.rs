//! Which bytes are read while they still hold what the run did not put there.

use std::ops::Range;

use spandrel_context::PAGE_SIZE;

use super::{LINE, Memory, PAGE, byte_mask, pieces};

/// A driver takes them often, and needs only a few of each object.
const MAX_NOTED_READS: usize = 1 << 12;

impl Memory<'_> {
    /// No page is touched for it, so the ranges may be large. They must not overlap.
    pub(crate) fn watch_unwritten(&mut self, mut ranges: Vec<Range<u64>>) {
        ranges.sort_by_key(|range| range.start);
        self.watched = ranges;
        (0..self.frames.len()).for_each(|frame| self.mark_watched(frame));
    }

    pub(super) fn mark_watched(&mut self, frame: usize) {
        let page = self.frames[frame].page * PAGE;
        let first = self.watched.partition_point(|range| range.end <= page);
        for index in first..self.watched.partition_point(|range| range.start < page + PAGE) {
            let (start, end) = (self.watched[index].start.max(page), self.watched[index].end.min(page + PAGE));
            let lines = &mut self.frame_to_mark(frame).lines;
            for (address, piece) in pieces(start, (end - start) as usize) {
                let offset = address as usize % PAGE_SIZE;
                lines[offset / LINE].unwritten |= byte_mask(offset, piece.len());
            }
        }
    }

    /// An undo takes it back, as it does a write.
    pub(crate) fn set_unwritten(&mut self, range: Range<u64>, is_unwritten: bool) {
        for (start, piece) in pieces(range.start, range.end.saturating_sub(range.start) as usize) {
            let Ok(index) = self.frame_to_read(start) else { continue };
            let offset = start as usize % PAGE_SIZE;
            let (line, mask) = (offset / LINE, byte_mask(offset, piece.len()));
            let old = self.frames[index].lines[line].unwritten;
            let new = if is_unwritten { old | mask } else { old & !mask };
            if new != old {
                self.log.save_line(&mut self.frames[index], index, line);
                self.frame_to_mark(index).lines[line].unwritten = new;
            }
        }
    }

    /// Whether every mapped byte of the range is.
    pub(crate) fn is_unwritten(&mut self, range: Range<u64>) -> bool {
        pieces(range.start, range.end.saturating_sub(range.start) as usize).all(|(start, piece)| {
            let (offset, frame) = (start as usize % PAGE_SIZE, self.frame_to_read(start).ok());
            frame.is_none_or(|frame| {
                !self.frames[frame].lines[offset / LINE].unwritten & byte_mask(offset, piece.len()) == 0
            })
        })
    }

    /// The bytes lie in one line of `frame`.
    #[inline(always)]
    pub(super) fn note_read(&mut self, frame: usize, start: u64, size: usize) {
        let offset = start as usize % PAGE_SIZE;
        let unwritten = self.frames[frame].lines[offset / LINE].unwritten & byte_mask(offset, size);
        if unwritten != 0 && self.unwritten_reads.len() < MAX_NOTED_READS {
            self.unwritten_reads.push(start - start % LINE as u64 + u64::from(unwritten.trailing_zeros()));
        }
    }
}
