//! The undo log: each line is saved when it is first written after a mark.

use std::ops::Range;

use super::{Areas, Cell, Frame, LINE, Line, Memory, PAGE};

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    entries: usize,
    cells: usize,
}

enum Entry {
    /// The cells of its symbolic bytes are on the log's stack of cells.
    Line { frame: usize, line: usize, bytes: [u8; LINE], symbolic: u64, unwritten: u64 },
    /// `range` was mapped anew, and lost the frames `removed`.
    Areas { areas: Areas, range: Range<u64>, removed: Vec<usize> },
    /// `range` got another protection.
    Protection { areas: Areas, range: Range<u64> },
}

#[derive(Default)]
pub(super) struct UndoLog {
    /// Changes with each mark and undo. It is 0, and nothing is saved, until the first mark.
    pub(super) epoch: u64,
    entries: Vec<Entry>,
    cells: Vec<Cell>,
}

/// The places of the set bits, lowest first.
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}

impl UndoLog {
    #[inline]
    pub(super) fn save_line(&mut self, frame: &mut Frame, index: usize, line: usize) {
        if std::mem::replace(&mut frame.lines[line].saved_in, self.epoch) != self.epoch {
            let Line { symbolic, unwritten, .. } = frame.lines[line];
            self.cells.extend(ones(symbolic).map(|byte| frame.cells[line * LINE + byte]));
            let bytes = frame.bytes.as_chunks().0[line];
            self.entries.push(Entry::Line { frame: index, line, bytes, symbolic, unwritten });
        }
    }

    pub(super) fn save_protection(&mut self, areas: &Areas, range: Range<u64>) {
        if self.epoch != 0 {
            self.entries.push(Entry::Protection { areas: areas.clone(), range });
        }
    }

    /// Gives back the frames if no undo can need them.
    pub(super) fn save_areas(&mut self, areas: &Areas, range: Range<u64>, removed: Vec<usize>) -> Vec<usize> {
        if self.epoch == 0 {
            return removed;
        }
        self.entries.push(Entry::Areas { areas: areas.clone(), range, removed });
        Vec::new()
    }
}

impl Memory<'_> {
    pub(crate) fn mark(&mut self) -> Mark {
        self.log.epoch += 1;
        Mark { entries: self.log.entries.len(), cells: self.log.cells.len() }
    }

    pub(crate) fn undo(&mut self, mark: Mark) {
        self.log.epoch += 1;
        while self.log.entries.len() > mark.entries {
            match self.log.entries.pop().expect("the log is longer than the mark") {
                Entry::Line { frame, line, bytes, symbolic, unwritten } => {
                    let frame = &mut self.frames[frame];
                    frame.bytes.as_chunks_mut().0[line] = bytes;
                    (frame.lines[line].symbolic, frame.lines[line].unwritten) = (symbolic, unwritten);
                    let first = self.log.cells.len() - symbolic.count_ones() as usize;
                    for (byte, cell) in ones(symbolic).zip(self.log.cells.drain(first..)) {
                        frame.cells[line * LINE + byte] = cell;
                    }
                    self.code_changed |= frame.holds_code;
                }
                Entry::Areas { areas, range, removed } => {
                    let newer = self.remove_frames(&range);
                    self.release_frames(newer);
                    self.table.extend(removed.into_iter().map(|frame| (self.frames[frame].page, frame)));
                    self.areas = areas;
                }
                Entry::Protection { areas, range } => {
                    self.note_new_protection(&range);
                    self.areas = areas;
                }
            }
        }
    }

    pub(crate) fn changed_since(&self, mark: Mark, ignored: &Range<u64>) -> Vec<Range<u64>> {
        let mut rest = &self.log.cells[mark.cells..];
        let mut lines: Vec<(u64, u64)> = Vec::new();
        for entry in &self.log.entries[mark.entries..] {
            let &Entry::Line { frame: index, line, ref bytes, symbolic, .. } = entry else { continue };
            let frame = &self.frames[index];
            let mut cells = rest.split_off(..symbolic.count_ones() as usize).unwrap_or_default().iter();
            if ignored.contains(&(frame.page * PAGE)) {
                continue;
            }
            let mut changed = symbolic ^ frame.lines[line].symbolic;
            for (byte, old) in bytes.iter().enumerate() {
                let differs = match symbolic >> byte & 1 {
                    1 => cells.next() != frame.cells.get(line * LINE + byte),
                    _ => *old != frame.bytes[line * LINE + byte],
                };
                changed |= u64::from(differs) << byte;
            }
            if self.table.get(&frame.page) == Some(&index) {
                lines.push((frame.page * PAGE + (line * LINE) as u64, changed));
            }
        }
        // The sort is stable, so each line's first entry stays, which is what it held at the mark.
        lines.sort_by_key(|&(address, _)| address);
        lines.dedup_by_key(|&mut (address, _)| address);
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for address in lines.into_iter().flat_map(|(start, changed)| ones(changed).map(move |byte| start + byte as u64))
        {
            match ranges.last_mut() {
                Some(last) if last.end == address => last.end += 1,
                _ => ranges.push(address..address + 1),
            }
        }
        ranges
    }
}
