//! Paged memory with a shadow for symbolic bytes. A page is copied from the context when it is first touched.

mod areas;
mod quick;
mod undo;
mod unwritten;

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use rustc_hash::FxBuildHasher;
use spandrel_context::{Context, PAGE_SIZE};
use spandrel_expr::ExprId;

use crate::AccessError;
use areas::Areas;
pub(crate) use areas::Protection;
pub(crate) use undo::Mark;
use undo::UndoLog;

pub(crate) const PAGE: u64 = PAGE_SIZE as u64;
/// The unit of the undo log; as many bytes as a `u64` has bits.
const LINE: usize = 64;
const LINES: usize = PAGE_SIZE / LINE;
/// 512 MiB of touched memory.
const MAX_FRAMES: usize = 1 << 17;
/// The cells of a page that holds symbolic bytes take as much room as this many frames.
const FRAMES_PER_SHADOW: usize = PAGE_SIZE * size_of::<Cell>() / size_of::<Frame>();
const RECENT_PAGES: usize = 1024;

/// A symbolic byte: one byte of an expression. The concrete byte beside it may be stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cell {
    pub(crate) expr: ExprId,
    pub(crate) byte: u8,
}

pub(crate) enum Fetched {
    Concrete(u64),
    /// The bits hold only where there is no cell.
    Mixed(u64, [Option<Cell>; 8]),
}

struct Frame {
    bytes: [u8; PAGE_SIZE],
    lines: [Line; LINES],
    /// Empty until a symbolic byte is stored.
    cells: Vec<Cell>,
    page: u64,
    holds_code: bool,
    /// No byte of it has ever been symbolic, in a redzone or marked as unwritten.
    is_plain: bool,
}

#[derive(Clone, Copy, Default)]
struct Line {
    /// A bit for each byte that has a cell.
    symbolic: u64,
    /// A bit for each byte that has ever been in a redzone, or has a label. It only sends an access the slow way.
    poisoned: u64,
    /// A bit for each byte whose reading is noted until it is written.
    unwritten: u64,
    /// The epoch in which the line was last saved to the undo log.
    saved_in: u64,
}

#[derive(Clone, Copy)]
struct Recent {
    page: u64,
    frame: u32,
    /// As the frame's, so that a read need not look at its lines.
    is_plain: bool,
}

const NO_PAGE: Recent = Recent { page: u64::MAX, frame: 0, is_plain: false };

pub(crate) struct Memory<'a> {
    context: &'a Context,
    areas: Areas,
    frames: Vec<Frame>,
    spare_frames: Vec<usize>,
    /// How many frames have cells.
    shadows: usize,
    pub(crate) max_frames: usize,
    /// By page number.
    table: HashMap<u64, usize, FxBuildHasher>,
    touched: HashSet<u64, FxBuildHasher>,
    readable: Box<[Recent; RECENT_PAGES]>,
    writable: Box<[Recent; RECENT_PAGES]>,
    log: UndoLog,
    /// Sorted. A page that is first touched starts as unwritten where it lies in one.
    watched: Vec<Range<u64>>,
    /// The first unwritten byte of each read that met one, since they were last taken.
    pub(crate) unwritten_reads: Vec<u64>,
    /// Bytes that were decoded have changed since.
    pub(crate) code_changed: bool,
    /// The last access failed for want of frames.
    pub(crate) exhausted: bool,
}

/// A bit for each of `size` bytes from `offset`, in their line's mask.
#[inline(always)]
fn byte_mask(offset: usize, size: usize) -> u64 {
    (u64::MAX >> (LINE - size)) << (offset % LINE)
}

/// Splits a range at the ends of lines: the address of each piece, and its place in the range.
fn pieces(address: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let start = address.wrapping_add(done as u64);
        let piece = done..length.min(done + LINE - start as usize % LINE);
        done = piece.end;
        (!piece.is_empty()).then_some((start, piece))
    })
}

impl<'a> Memory<'a> {
    pub(crate) fn new(context: &'a Context) -> Self {
        Self {
            context,
            areas: Areas::new(context),
            frames: Vec::new(),
            spare_frames: Vec::new(),
            shadows: 0,
            max_frames: MAX_FRAMES,
            table: HashMap::default(),
            touched: HashSet::default(),
            readable: Box::new([NO_PAGE; RECENT_PAGES]),
            writable: Box::new([NO_PAGE; RECENT_PAGES]),
            log: UndoLog::default(),
            watched: Vec::new(),
            unwritten_reads: Vec::new(),
            code_changed: false,
            exhausted: false,
        }
    }

    pub(crate) fn read(&mut self, address: u64, size: u8) -> Result<Fetched, AccessError> {
        let mut bytes = [0; 8];
        let mut cells = [None; 8];
        let mut concrete = true;
        for (start, piece) in pieces(address, size.into()) {
            let frame = self.frame_to_read(start)?;
            self.note_read(frame, start, piece.len());
            let frame = &self.frames[frame];
            let first = start as usize % PAGE_SIZE;
            let symbolic = frame.lines[first / LINE].symbolic;
            for (offset, index) in (first..).zip(piece) {
                bytes[index] = frame.bytes[offset];
                if symbolic >> (offset % LINE) & 1 == 1 {
                    cells[index] = Some(frame.cells[offset]);
                    concrete = false;
                }
            }
        }
        let bits = u64::from_le_bytes(bytes);
        Ok(if concrete { Fetched::Concrete(bits) } else { Fetched::Mixed(bits, cells) })
    }

    /// `symbolic` is an expression and how many of the first bytes are its bytes.
    pub(crate) fn write(
        &mut self,
        address: u64,
        size: u8,
        bits: u64,
        symbolic: Option<(ExprId, u8)>,
    ) -> Result<(), AccessError> {
        self.write_concrete(address, &bits.to_le_bytes()[..size.into()])?;
        let Some((expr, count)) = symbolic else { return Ok(()) };
        for (start, piece) in pieces(address, count.into()) {
            let frame = self.frame_to_write(start)?;
            self.shadows += usize::from(self.frames[frame].cells.is_empty());
            let frame = self.frame_to_mark(frame);
            let first = start as usize % PAGE_SIZE;
            frame.cells.resize(PAGE_SIZE, Cell { expr, byte: 0 });
            frame.lines[first / LINE].symbolic |= byte_mask(first, piece.len());
            for (cell, byte) in frame.cells[first..].iter_mut().zip(piece) {
                *cell = Cell { expr, byte: byte as u8 };
            }
        }
        Ok(())
    }

    /// Copies the concrete bytes, and says whether those are all there is.
    pub(crate) fn read_concrete(&mut self, address: u64, bytes: &mut [u8]) -> Result<bool, AccessError> {
        let mut symbolic = 0;
        for (start, piece) in pieces(address, bytes.len()) {
            let frame = self.frame_to_read(start)?;
            self.note_read(frame, start, piece.len());
            let frame = &self.frames[frame];
            let (offset, size) = (start as usize % PAGE_SIZE, piece.len());
            bytes[piece].copy_from_slice(&frame.bytes[offset..offset + size]);
            symbolic |= frame.lines[offset / LINE].symbolic & byte_mask(offset, size);
        }
        Ok(symbolic == 0)
    }

    pub(crate) fn write_concrete(&mut self, address: u64, bytes: &[u8]) -> Result<(), AccessError> {
        for (start, piece) in pieces(address, bytes.len()) {
            let index = self.frame_to_write(start)?;
            let frame = &mut self.frames[index];
            let (offset, size) = (start as usize % PAGE_SIZE, piece.len());
            self.log.save_line(frame, index, offset / LINE);
            frame.bytes[offset..offset + size].copy_from_slice(&bytes[piece]);
            frame.lines[offset / LINE].symbolic &= !byte_mask(offset, size);
            frame.lines[offset / LINE].unwritten &= !byte_mask(offset, size);
        }
        Ok(())
    }

    pub(crate) fn set_poisoned(&mut self, range: Range<u64>, is_poisoned: bool) {
        for (start, piece) in pieces(range.start, range.end.saturating_sub(range.start) as usize) {
            if let Ok(frame) = self.frame_to_read(start) {
                let offset = start as usize % PAGE_SIZE;
                let (line, mask) =
                    (&mut self.frame_to_mark(frame).lines[offset / LINE], byte_mask(offset, piece.len()));
                line.poisoned = if is_poisoned { line.poisoned | mask } else { line.poisoned & !mask };
            }
        }
    }

    pub(crate) fn clear_poison(&mut self) {
        let marked = self.frames.iter_mut().filter(|frame| !frame.is_plain);
        marked.flat_map(|frame| &mut frame.lines).for_each(|line| line.poisoned = 0);
    }

    pub(crate) fn is_symbolic(&self, range: Range<u64>) -> bool {
        let has_cells = |frame: &Frame| {
            let start = range.start.max(frame.page * PAGE);
            let length = range.end.min((frame.page + 1) * PAGE).saturating_sub(start);
            !frame.cells.is_empty()
                && pieces(start, length as usize).any(|(start, piece)| {
                    let offset = start as usize % PAGE_SIZE;
                    frame.lines[offset / LINE].symbolic & byte_mask(offset, piece.len()) != 0
                })
        };
        self.frames_in(&range).into_iter().any(|frame| has_cells(&self.frames[frame]))
    }

    /// Fills as much of `bytes` as is executable, and says how much that was.
    pub(crate) fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> usize {
        for (start, piece) in pieces(address, bytes.len()) {
            let Ok(frame) = self.frame(start, |protection| protection.executable) else { return piece.start };
            let frame = &mut self.frames[frame];
            frame.holds_code = true;
            self.writable[frame.page as usize % RECENT_PAGES] = NO_PAGE;
            let (offset, size) = (start as usize % PAGE_SIZE, piece.len());
            bytes[piece].copy_from_slice(&frame.bytes[offset..offset + size]);
        }
        bytes.len()
    }

    pub(crate) fn touched_pages(&self) -> Vec<u64> {
        let mut pages: Vec<u64> = self.touched.iter().map(|page| page * PAGE).collect();
        pages.sort_unstable();
        pages
    }

    fn release_frames(&mut self, frames: Vec<usize>) {
        for &frame in &frames {
            self.shadows -= usize::from(!std::mem::take(&mut self.frames[frame].cells).is_empty());
        }
        self.spare_frames.extend(frames);
    }

    /// In no particular order.
    fn frames_in(&self, range: &Range<u64>) -> smallvec::SmallVec<[usize; 4]> {
        let pages = range.start / PAGE..range.end.div_ceil(PAGE);
        if pages.end.saturating_sub(pages.start) > self.table.len() as u64 {
            self.table.iter().filter(|(page, _)| pages.contains(page)).map(|(_, &frame)| frame).collect()
        } else {
            pages.filter_map(|page| self.table.get(&page).copied()).collect()
        }
    }

    fn recent(&self, frame: usize) -> Recent {
        let Frame { page, is_plain, .. } = self.frames[frame];
        Recent { page, frame: frame as u32, is_plain }
    }

    /// The frame, for marking bytes as symbolic, poisoned or unwritten.
    fn frame_to_mark(&mut self, frame: usize) -> &mut Frame {
        let frame = &mut self.frames[frame];
        if std::mem::take(&mut frame.is_plain) {
            self.readable[frame.page as usize % RECENT_PAGES] = NO_PAGE;
        }
        frame
    }

    #[inline]
    fn frame_to_read(&mut self, address: u64) -> Result<usize, AccessError> {
        let page = address / PAGE;
        let entry = page as usize % RECENT_PAGES;
        if self.readable[entry].page != page {
            // The processor can read whatever it can write.
            let frame = self.frame(address, |protection| protection.readable || protection.writable)?;
            self.readable[entry] = self.recent(frame);
        }
        Ok(self.readable[entry].frame as usize)
    }

    #[inline]
    fn frame_to_write(&mut self, address: u64) -> Result<usize, AccessError> {
        let page = address / PAGE;
        let entry = page as usize % RECENT_PAGES;
        if self.writable[entry].page != page {
            let frame = self.frame(address, |protection| protection.writable)?;
            if self.frames[frame].holds_code {
                self.code_changed = true;
                return Ok(frame);
            }
            self.writable[entry] = self.recent(frame);
        }
        Ok(self.writable[entry].frame as usize)
    }

    #[inline(never)]
    fn frame(&mut self, address: u64, allows: fn(Protection) -> bool) -> Result<usize, AccessError> {
        self.exhausted = false;
        let area = self.areas.at(address).filter(|area| allows(area.protection)).ok_or(AccessError { address })?;
        let page = address / PAGE;
        if let Some(&frame) = self.table.get(&page) {
            return Ok(frame);
        }
        if self.frames.len() - self.spare_frames.len() + self.shadows * FRAMES_PER_SHADOW >= self.max_frames {
            self.exhausted = true;
            return Err(AccessError { address });
        }
        let carved = self.context.page(address).filter(|_| area.carved);
        let bytes = carved.copied().unwrap_or([0; PAGE_SIZE]);
        let frame = Frame {
            bytes,
            lines: [Line::default(); LINES],
            cells: Vec::new(),
            page,
            holds_code: false,
            is_plain: true,
        };
        let index = self.spare_frames.pop().unwrap_or(self.frames.len());
        match self.frames.get_mut(index) {
            Some(spare) => *spare = frame,
            None => self.frames.push(frame),
        }
        self.table.insert(page, index);
        self.touched.insert(page);
        self.mark_watched(index);
        Ok(index)
    }
}
