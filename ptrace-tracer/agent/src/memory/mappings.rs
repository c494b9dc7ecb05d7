//! The memory that a run adds to the snapshot: by moving the break, or by `mmap`.
//!
//! It gets the addresses that the kernel would choose, and is accessible exactly while it is mapped. Small ranges
//! keep their pages in between, zeroed, since to fault them in again would cost more than most runs.

use core::ops::Range;

use super::pages::clear_page;
use crate::{
    linux::{
        Failure, MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, NO_ROOM, PAGE, READ_WRITE, give_up, number, overlap, page_end,
        protect, require, syscall,
    },
    list::List,
    protocol::{LARGEST_KEPT_MAPPING, MAX_GAPS, Region, Setup},
};

const MAX_MAPPINGS: usize = 256;

#[derive(Clone, Copy)]
struct Mapping {
    start: u64,
    end: u64,
    /// It is anonymous, and can be read and written.
    is_plain: bool,
    /// It holds a file's bytes.
    is_filled: bool,
}

pub(crate) struct Mappings {
    /// Where new ones can go, the highest first.
    pub(super) gaps: List<Region, MAX_GAPS>,
    mappings: List<Mapping, MAX_MAPPINGS>,
    first_break: u64,
    program_break: u64,
    break_limit: u64,
    cap: u64,
}

fn provide(range: Range<u64>) -> Result<(), Failure> {
    let length = range.end - range.start;
    if length > 0 && (length > LARGEST_KEPT_MAPPING || protect(range.clone(), READ_WRITE).is_err()) {
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
        syscall(number::MMAP, [range.start, length, READ_WRITE, flags, u64::MAX]).map_err(|_| NO_ROOM)?;
    }
    Ok(())
}

fn take_back(Mapping { start, end, is_plain, .. }: Mapping) {
    let result = if start == end {
        return;
    } else if is_plain && end - start <= LARGEST_KEPT_MAPPING {
        for page in (start..end).step_by(PAGE as usize) {
            clear_page(page);
        }
        protect(start..end, 0)
    } else {
        syscall(number::MUNMAP, [start, end - start])
    };
    result.unwrap_or_else(|_| give_up());
}

impl Mappings {
    pub(crate) const fn new() -> Self {
        Self { gaps: List::new(), mappings: List::new(), first_break: 0, program_break: 0, break_limit: 0, cap: 0 }
    }

    pub(super) fn set_up(&mut self, setup: &Setup) {
        (self.first_break, self.program_break) = (setup.program_break, setup.program_break);
        (self.break_limit, self.cap) = (setup.break_limit, setup.memory_cap);
    }

    fn check_room(&self, more: u64) -> Result<(), Failure> {
        let mapped: u64 = self.mappings.iter().map(|mapping| mapping.end - mapping.start).sum();
        let total = more.saturating_add(mapped + self.program_break.saturating_sub(self.first_break));
        if total < self.cap { Ok(()) } else { Err(NO_ROOM) }
    }

    pub(super) fn program_break(&self) -> u64 {
        self.program_break
    }

    /// The end of the snapshot's pages that lie below such a break.
    pub(super) fn snapshot_end(&self, program_break: u64) -> u64 {
        page_end(program_break.min(self.first_break))
    }

    /// Sees only to the pages above the snapshot's.
    pub(super) fn move_break(&mut self, wanted: u64) -> Result<(), Failure> {
        let [old, new] = [self.program_break, wanted].map(|end| page_end(end.max(self.first_break)));
        if new <= old {
            take_back(Mapping { start: new, end: old, is_plain: true, is_filled: false });
        } else if wanted > self.break_limit {
            return Err(NO_ROOM);
        } else {
            self.check_room(new - old).and_then(|()| provide(old..new))?;
        }
        self.program_break = wanted;
        Ok(())
    }

    fn first_in(&self, range: &Range<u64>) -> Option<usize> {
        self.mappings.iter().position(|mapping| overlap(&(mapping.start..mapping.end), range))
    }

    /// The highest that fits.
    fn free_range(&self, length: u64) -> Option<Range<u64>> {
        self.gaps.iter().find_map(|gap| {
            let mut end = gap.end;
            loop {
                let range = end.checked_sub(length).filter(|&start| start >= gap.start)?..end;
                match self.first_in(&range) {
                    Some(index) => end = self.mappings[index].start,
                    None => return Some(range),
                }
            }
        })
    }

    /// Zeros that can be read and written.
    pub(crate) fn map(&mut self, length: u64) -> Result<Range<u64>, Failure> {
        self.check_room(length)?;
        let range = self.free_range(page_end(length)).ok_or(NO_ROOM)?;
        self.add(range.clone()).map(|()| range)
    }

    /// `range` is inaccessible in the snapshot.
    pub(super) fn map_reserved(&mut self, range: Range<u64>) -> Result<(), Failure> {
        require(range.end - range.start <= LARGEST_KEPT_MAPPING && self.first_in(&range).is_none())?;
        self.check_room(range.end - range.start).and_then(|()| self.add(range.clone()))?;
        // It was not only reserved, and what it held cannot be put back.
        if range.step_by(PAGE as usize).any(clear_page) {
            give_up();
        }
        Ok(())
    }

    fn add(&mut self, range: Range<u64>) -> Result<(), Failure> {
        let index =
            self.mappings.push(Mapping { start: range.start, end: range.end, is_plain: false, is_filled: false })?;
        provide(range)?;
        self.mappings[index].is_plain = true;
        Ok(())
    }

    /// The one that holds all of `range`.
    fn holder(&mut self, range: &Range<u64>) -> Option<&mut Mapping> {
        self.mappings.iter_mut().find(|mapping| mapping.start <= range.start && range.end <= mapping.end)
    }

    /// Says whether one mapping holds all of it. If so, the caller may change it in any way.
    pub(crate) fn hand_over(&mut self, range: &Range<u64>) -> bool {
        self.holder(range).map(|mapping| mapping.is_plain = false).is_some()
    }

    pub(crate) fn note_file(&mut self, range: &Range<u64>) {
        self.holder(range).into_iter().for_each(|mapping| mapping.is_filled = true);
    }

    pub(super) fn holds_anonymous(&mut self, range: &Range<u64>) -> bool {
        self.holder(range).is_some_and(|mapping| !mapping.is_filled)
    }

    pub(super) fn holds_plain(&mut self, range: &Range<u64>) -> bool {
        self.holder(range).is_some_and(|mapping| mapping.is_plain)
    }

    /// Grows the plain mapping that ends where `more` starts, and says whether there was room.
    pub(super) fn extend(&mut self, more: Range<u64>) -> Result<bool, Failure> {
        self.check_room(more.end - more.start)?;
        let is_free = self.gaps.iter().any(|gap| gap.start <= more.start && more.end <= gap.end);
        let index = self.mappings.iter().position(|mapping| mapping.end == more.start && mapping.is_plain);
        let Some(index) = index.filter(|_| is_free && self.first_in(&more).is_none()) else { return Ok(false) };
        self.mappings[index] = Mapping { end: more.end, is_plain: false, ..self.mappings[index] };
        provide(more)?;
        self.mappings[index].is_plain = true;
        Ok(true)
    }

    /// Says whether one mapping held all of it.
    pub(super) fn unmap(&mut self, range: Range<u64>) -> Result<bool, Failure> {
        let Some(&mut whole) = self.holder(&range) else { return Ok(false) };
        let index = self.first_in(&range).expect("it is held");
        if range.end < whole.end {
            self.mappings.push(Mapping { start: range.end, ..whole })?;
        }
        self.mappings[index].end = range.start;
        if range.start == whole.start {
            self.mappings.swap_remove(index);
        }
        take_back(Mapping { start: range.start, end: range.end, ..whole });
        Ok(true)
    }

    pub(super) fn restore(&mut self) {
        while let Some(mapping) = self.mappings.pop() {
            take_back(mapping);
        }
        let _ = self.move_break(self.first_break);
    }
}
