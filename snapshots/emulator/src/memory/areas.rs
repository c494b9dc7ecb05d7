//! What is mapped, and how.

use std::{ops::Range, rc::Rc};

use spandrel_context::{Context, Gpr, Region};

use super::{Memory, NO_PAGE, PAGE, RECENT_PAGES};

/// The kernel grows the stack on demand, by default to this size.
const STACK_BYTES: u64 = 8 << 20;
/// It keeps this far from the mapping below.
const STACK_GAP: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Protection {
    pub(crate) readable: bool,
    pub(crate) writable: bool,
    pub(crate) executable: bool,
}

impl Protection {
    pub(crate) const DATA: Self = Self { readable: true, writable: true, executable: false };
}

#[derive(Clone, Copy)]
pub(super) struct Area {
    start: u64,
    end: u64,
    pub(super) protection: Protection,
    /// Untouched pages hold what the context has, rather than zeros.
    pub(super) carved: bool,
}

/// Sorted and not overlapping; shared with the undo log.
#[derive(Clone)]
pub(super) struct Areas(Rc<Vec<Area>>);

impl Areas {
    pub(super) fn new(context: &Context) -> Self {
        let mut areas: Vec<Area> = Vec::new();
        for &Region { mut start, end, readable, writable, executable } in &context.regions {
            if (start..end).contains(&context.register(Gpr::Rsp)) {
                let floor = areas.last().map_or(0, |below| below.end).saturating_add(STACK_GAP);
                start = start.min(end.saturating_sub(STACK_BYTES).max(floor));
            }
            areas.push(Area { start, end, protection: Protection { readable, writable, executable }, carved: true });
        }
        Self(Rc::new(areas))
    }

    pub(super) fn at(&self, address: u64) -> Option<Area> {
        let index = self.0.partition_point(|area| area.end <= address);
        self.0.get(index).copied().filter(|area| area.start <= address)
    }

    /// Splits areas at the ends of `range`, and gives the indices of those inside it.
    fn isolate(&mut self, range: &Range<u64>) -> (&mut Vec<Area>, Range<usize>) {
        let areas = Rc::make_mut(&mut self.0);
        let [first, after] = [range.start, range.end].map(|cut| {
            let index = areas.partition_point(|area| area.end <= cut);
            match areas.get(index).copied() {
                Some(area) if area.start < cut => {
                    areas[index].end = cut;
                    areas.insert(index + 1, Area { start: cut, ..area });
                    index + 1
                }
                _ => index,
            }
        });
        (areas, first..after)
    }
}

fn whole_pages(range: Range<u64>) -> Range<u64> {
    range.start / PAGE * PAGE..range.end.max(range.start).saturating_add(PAGE - 1) / PAGE * PAGE
}

impl Memory<'_> {
    /// Neighbours of the same protection count as one mapping, as the pieces of a grown heap should.
    pub(crate) fn region(&self, address: u64) -> Option<Region> {
        let Area { mut start, mut end, protection, .. } = self.areas.at(address)?;
        let alike = |address: u64| self.areas.at(address).filter(|area| area.protection == protection);
        while let Some(below) = start.checked_sub(1).and_then(alike) {
            start = below.start;
        }
        while let Some(above) = alike(end) {
            end = above.end;
        }
        let Protection { readable, writable, executable } = protection;
        Some(Region { start, end, readable, writable, executable })
    }

    pub(crate) fn is_free(&self, range: &Range<u64>) -> bool {
        let areas = &self.areas.0;
        areas.get(areas.partition_point(|area| area.end <= range.start)).is_none_or(|next| range.end <= next.start)
    }

    /// The lowest address from `floor` on with `length` unmapped bytes, and an unmapped page before them.
    pub(crate) fn find_free(&self, floor: u64, length: u64) -> u64 {
        let mut start = floor;
        for area in self.areas.0.iter() {
            if area.start < start.saturating_add(length) {
                start = start.max(area.end.saturating_add(PAGE));
            }
        }
        start
    }

    /// Replaces the pages of `range` by zeros, or unmaps them.
    pub(crate) fn map(&mut self, range: Range<u64>, protection: Option<Protection>) {
        let range = whole_pages(range);
        if range.is_empty() {
            return;
        }
        let removed = self.remove_frames(&range);
        let forgotten = self.log.save_areas(&self.areas, range.clone(), removed);
        self.release_frames(forgotten);
        let (areas, inside) = self.areas.isolate(&range);
        let fresh = protection.map(|protection| Area { start: range.start, end: range.end, protection, carved: false });
        areas.splice(inside, fresh);
        areas.dedup_by(|above, below| {
            let joins =
                below.end == above.start && (below.protection, below.carved) == (above.protection, above.carved);
            if joins {
                below.end = above.end;
            }
            joins
        });
    }

    pub(crate) fn protect(&mut self, range: Range<u64>, protection: Protection) {
        let range = whole_pages(range);
        self.log.save_protection(&self.areas, range.clone());
        let (areas, inside) = self.areas.isolate(&range);
        for area in &mut areas[inside] {
            area.protection = protection;
        }
        self.note_new_protection(&range);
    }

    pub(super) fn note_new_protection(&mut self, range: &Range<u64>) {
        self.code_changed |= self.frames_in(range).iter().any(|&frame| self.frames[frame].holds_code);
        self.forget_recent_pages(range);
    }

    pub(super) fn remove_frames(&mut self, range: &Range<u64>) -> Vec<usize> {
        let frames = self.frames_in(range).into_vec();
        for &frame in &frames {
            self.table.remove(&self.frames[frame].page);
            self.code_changed |= self.frames[frame].holds_code;
        }
        self.forget_recent_pages(range);
        frames
    }

    fn forget_recent_pages(&mut self, range: &Range<u64>) {
        for page in (range.start / PAGE..range.end / PAGE).take(RECENT_PAGES) {
            self.readable[page as usize % RECENT_PAGES] = NO_PAGE;
            self.writable[page as usize % RECENT_PAGES] = NO_PAGE;
        }
    }
}
