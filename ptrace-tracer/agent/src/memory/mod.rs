//! The program's memory, and the system calls that change what is mapped.

mod mappings;
mod pages;
mod uses;

use core::ops::Range;

use crate::{
    linux::{
        Answer, Failure, PAGE, READ_WRITE, UNSUPPORTED, address_of, copy, number, page_end, program_range, protect,
        require, syscall,
    },
    protocol::{Decline, Setup},
    reader::Reader,
};
use mappings::Mappings;
use pages::Pages;

pub(crate) struct Memory {
    pub pages: Pages,
    pub mappings: Mappings,
}

fn whole_pages(address: u64, length: u64) -> Result<Range<u64>, Failure> {
    require(address.is_multiple_of(PAGE) && length > 0)?;
    Ok(program_range(address, page_end(length))?)
}

impl Memory {
    pub(crate) const fn new() -> Self {
        Self { pages: Pages::new(), mappings: Mappings::new() }
    }

    pub(crate) fn set_up(&mut self, setup: &Setup, request: &mut Reader) {
        (0..request.word()).for_each(|_| self.pages.add_region(request.record()));
        request.list(&mut self.mappings.gaps);
        self.mappings.set_up(setup);
    }

    pub(crate) fn restore(&mut self) {
        self.mappings.restore();
        self.pages.restore();
    }

    /// Must come before every write by the agent or the kernel: a fault of theirs opens no page.
    pub(crate) fn prepare_write(&mut self, address: u64, length: u64) -> Result<(), Decline> {
        if length > 0 {
            self.pages.open(program_range(address, length)?)?;
        }
        Ok(())
    }

    pub(crate) fn write(&mut self, to: u64, from: u64, length: u64) -> Result<(), Decline> {
        self.prepare_write(to, length).map(|()| copy(to, from, length))
    }

    /// Writes nothing to a null pointer.
    pub(crate) fn put<T: Copy>(&mut self, address: u64, items: &[T]) -> Answer {
        if address != 0 {
            self.write(address, address_of(items), size_of_val(items) as u64)?;
        }
        Ok(0)
    }

    pub(crate) fn move_break(&mut self, wanted: u64) -> Answer {
        let present = self.mappings.program_break();
        let [old, new] = [present, wanted].map(|end| self.mappings.snapshot_end(end));
        if new < old {
            if !self.pages.holds(&(new..old)) {
                return Ok(present);
            }
            self.pages.unmap(new..old)?;
        } else if new > old {
            self.pages.map_zeros(old..new)?;
        }
        self.mappings.move_break(wanted).map(|()| wanted)
    }

    pub(crate) fn unmap(&mut self, address: u64, length: u64) -> Answer {
        let range = whole_pages(address, length)?;
        if !self.mappings.unmap(range.clone())? {
            require(self.pages.holds(&range))?;
            self.pages.unmap(range)?;
        }
        Ok(0)
    }

    pub(crate) fn protect(&mut self, address: u64, length: u64, protection: u64) -> Answer {
        let range = whole_pages(address, length)?;
        if self.mappings.hand_over(&range) {
            return protect(range, protection);
        }
        // So the heap of a thread grows.
        self.map_reserved(address, length, protection).map(|_| 0)
    }

    pub(crate) fn advise(&mut self, address: u64, length: u64, advice: u64) -> Answer {
        const DONT_NEED: u64 = 4;
        const FREE: u64 = 8;
        let range = whole_pages(address, length)?;
        match advice {
            // These change no contents.
            0..=3 | 10 | 11 | 14..=17 => Ok(0),
            DONT_NEED | FREE if self.mappings.holds_anonymous(&range) => {
                syscall(number::MADVISE, [address, length, advice])
            }
            _ => Err(UNSUPPORTED),
        }
    }

    pub(crate) fn remap(&mut self, address: u64, length: u64, new_length: u64, flags: u64) -> Answer {
        const MAY_MOVE: u64 = 1;
        let (old, new) = (whole_pages(address, length)?, whole_pages(address, new_length)?);
        require(flags == MAY_MOVE && (self.mappings.holds_plain(&old) || self.pages.holds(&old)))?;
        if new.end < old.end {
            self.unmap(new.end, old.end - new.end)?;
        } else if new.end > old.end && !self.mappings.extend(old.end..new.end)? {
            let moved = self.mappings.map(new_length)?.start;
            copy(moved, address, old.end - old.start);
            return self.unmap(address, length).map(|_| moved);
        }
        Ok(address)
    }

    /// As an allocator does that has reserved its addresses beforehand.
    pub(crate) fn map_reserved(&mut self, address: u64, length: u64, protection: u64) -> Answer {
        let range = whole_pages(address, length)?;
        require(protection == READ_WRITE && self.pages.is_reserved(&range))?;
        self.mappings.map_reserved(range).map(|()| address)
    }

    /// Memory that `fill` has written, with that protection. It returns how much of it is accessible at all.
    pub(crate) fn map(&mut self, length: u64, protection: u64, fill: impl FnOnce(u64) -> u64) -> Answer {
        require(length > 0 && protection & !READ_WRITE == 0)?;
        let range = self.mappings.map(length)?;
        let accessible_end = range.start.saturating_add(page_end(fill(range.start))).min(range.end);
        for (part, protection) in [(range.start..accessible_end, protection), (accessible_end..range.end, 0)] {
            if protection != READ_WRITE && !part.is_empty() {
                self.protect(part.start, part.end - part.start, protection)?;
            }
        }
        Ok(range.start)
    }
}
