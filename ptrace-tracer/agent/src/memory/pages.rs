//! Puts the snapshot's writable pages back after each run.
//!
//! They are write-protected. A write *opens* a page: it is saved and made writable. Pages that runs keep writing stay
//! open and are compared after each run, which costs a hundredth of a fault.

use core::{arch::asm, ops::Range};

use super::uses::{Use, Uses};
use crate::{
    linux::{
        PAGE, PROT_WRITE, address_of, address_of_mut, copy, give_up, overlap, page_end, page_start, protect, zero,
    },
    list::List,
    protocol::{Decline, MAX_REGIONS, Region},
};

const MAX_OPEN_PAGES: usize = 16 << 10;
/// A page stays open if it is written at least once in so many runs.
const RUNS_KEPT_OPEN: u32 = 128;
/// A stack or a heap that grows opens twice as many pages with each fault, up to this.
const MAX_OPENED_AT_ONCE: u64 = 64 * PAGE;
const MAX_UNMAPPED: usize = 64;

#[derive(Clone, Copy)]
#[repr(C, align(4096))]
struct Contents([u8; PAGE as usize]);

static ZEROS: Contents = Contents([0; PAGE as usize]);

#[derive(Clone, Copy)]
struct OpenPage {
    address: u64,
    protection: u8,
    /// Among `uses`.
    index: u32,
    /// Among `saved`. `None` if it held zeros, which are quicker to compare with.
    saved: Option<u16>,
    /// It has been opened for a write that may not recur.
    is_on_trial: bool,
}

pub(crate) struct Pages {
    /// Sorted.
    regions: List<Region, MAX_REGIONS>,
    uses: Uses,
    open: List<OpenPage, MAX_OPEN_PAGES>,
    saved: [Contents; MAX_OPEN_PAGES],
    saved_count: u16,
    unused_saved: List<u16, MAX_OPEN_PAGES>,
    /// What this run has unmapped. It is only made inaccessible.
    unmapped: List<(u64, u64), MAX_UNMAPPED>,
    /// What the run's last fault has opened.
    last_opened: Range<u64>,
    run: u32,
}

/// The offset of the first stretch of 128 bytes in which two pages differ.
fn first_difference(page: u64, other: u64) -> Option<u64> {
    let offset: u64;
    // SAFETY: it reads one page at each address, and changes only the registers that are named.
    unsafe {
        asm!(
            "2:",
            "movdqa xmm0, [{page} + {offset}]",
            "pxor xmm0, [{other} + {offset}]",
            ".irp step, 16, 32, 48, 64, 80, 96, 112",
            "movdqa xmm1, [{page} + {offset} + \\step]",
            "pxor xmm1, [{other} + {offset} + \\step]",
            "por xmm0, xmm1",
            ".endr",
            "pxor xmm1, xmm1",
            "pcmpeqb xmm0, xmm1",
            "pmovmskb {mask:e}, xmm0",
            "cmp {mask:e}, 0xffff",
            "jne 3f",
            "sub {offset}, -128",
            "cmp {offset}, 4096",
            "jb 2b",
            "3:",
            page = in(reg) page, other = in(reg) other, offset = inout(reg) 0u64 => offset, mask = out(reg) _,
            out("xmm0") _, out("xmm1") _,
            options(nostack, readonly),
        );
    }
    (offset < PAGE).then_some(offset)
}

/// Says whether it held anything. Writing to a page that nothing has touched would make the kernel allocate it.
pub(super) fn clear_page(page: u64) -> bool {
    first_difference(page, address_of(&ZEROS)).map(|offset| zero(page + offset..page + PAGE)).is_some()
}

fn close(range: Range<u64>, protection: u64) {
    if !range.is_empty() && protect(range, protection & !PROT_WRITE).is_err() {
        give_up();
    }
}

impl Pages {
    pub(crate) const fn new() -> Self {
        Self {
            regions: List::new(),
            uses: Uses::new(),
            open: List::new(),
            saved: [Contents([0; _]); _],
            saved_count: 0,
            unused_saved: List::new(),
            unmapped: List::new(),
            last_opened: 0..0,
            run: 0,
        }
    }

    /// The regions must come in order.
    pub(super) fn add_region(&mut self, region: Region) {
        self.regions.push(region).expect("the tracer keeps to the protocol's limits");
        if region.protection & PROT_WRITE != 0 {
            close(region.start..region.end, region.protection);
        }
    }

    /// Those that overlap `range`, each cut to it, as indices.
    fn regions_in(&self, range: &Range<u64>) -> Range<usize> {
        let first = self.regions.partition_point(|region| region.end <= range.start);
        first..first + self.regions[first..].iter().take_while(|region| region.start < range.end).count()
    }

    fn is_unmapped(&self, range: &Range<u64>) -> bool {
        self.unmapped.iter().any(|&(start, end)| overlap(&(start..end), range))
    }

    /// Whether all of it is the snapshot's and still mapped.
    pub(super) fn holds(&self, range: &Range<u64>) -> bool {
        let reach = |end: u64, region: &Region| if region.start <= end { region.end } else { end };
        self.regions[self.regions_in(range)].iter().fold(range.start, reach) >= range.end && !self.is_unmapped(range)
    }

    /// Whether it lies in one stretch that the snapshot has only reserved.
    pub(super) fn is_reserved(&self, range: &Range<u64>) -> bool {
        matches!(self.regions[self.regions_in(range)], [Region { protection: 0, .. }]) && self.holds(range)
    }

    /// Opens the pages of the snapshot that `range` touches, and says whether any was closed.
    pub(super) fn open(&mut self, range: Range<u64>) -> Result<bool, Decline> {
        if self.is_unmapped(&range) {
            return Err(Decline::Fault);
        }
        let mut has_opened = false;
        for region in self.regions_in(&range) {
            let Region { start, end, protection } = self.regions[region];
            let pages = page_start(range.start).max(start)..page_end(range.end).min(end);
            let already_open = self.open.len();
            if protection & PROT_WRITE == 0 {
                continue;
            } else if (pages.end - pages.start) / PAGE > (MAX_OPEN_PAGES - already_open) as u64 {
                return Err(Decline::NoRoom);
            }
            for address in pages.clone().step_by(PAGE as usize) {
                self.open_page(address, protection as u8)?;
            }
            if self.open.len() > already_open {
                protect(pages, protection).unwrap_or_else(|_| give_up());
                has_opened = true;
            }
        }
        Ok(has_opened)
    }

    fn open_page(&mut self, address: u64, protection: u8) -> Result<(), Decline> {
        let index = self.uses.place(address)?;
        let Use { is_open, last_run } = self.uses[index];
        if !is_open {
            let is_on_trial = self.run.wrapping_sub(last_run) > RUNS_KEPT_OPEN;
            let saved = self.save(address);
            self.open.push(OpenPage { address, protection, index, saved, is_on_trial })?;
            self.uses[index] = Use { is_open: true, last_run: self.run };
        }
        Ok(())
    }

    fn save(&mut self, address: u64) -> Option<u16> {
        first_difference(address, address_of(&ZEROS))?;
        let slot = self.unused_saved.pop().unwrap_or(self.saved_count);
        self.saved_count = self.saved_count.max(slot + 1);
        copy(address_of_mut(&mut self.saved[usize::from(slot)]), address, PAGE);
        Some(slot)
    }

    fn release(&mut self, saved: Option<u16>) {
        if let Some(slot) = saved {
            self.unused_saved.push(slot).expect("there is room for every slot");
        }
    }

    /// Says whether the fault was a first write, so that the instruction can run now.
    pub(crate) fn on_fault(&mut self, address: u64) -> Result<bool, Decline> {
        let (page, last) = (page_start(address), self.last_opened.clone());
        if !self.open(page..page.saturating_add(PAGE))? {
            return Ok(false);
        }
        let more = (2 * (last.end - last.start)).min(MAX_OPENED_AT_ONCE);
        self.last_opened = match page {
            _ if page == last.end => page..page + more,
            _ if page + PAGE == last.start => last.start.saturating_sub(more)..last.start,
            _ => page..page + PAGE,
        };
        // These are only a guess.
        let _ = self.open(self.last_opened.clone());
        Ok(true)
    }

    /// `range` must be held.
    pub(super) fn unmap(&mut self, range: Range<u64>) -> Result<(), Decline> {
        self.unmapped.push((range.start, range.end))?;
        close(range, 0);
        Ok(())
    }

    /// For the low end of what this run has unmapped there.
    pub(super) fn map_zeros(&mut self, range: Range<u64>) -> Result<(), Decline> {
        while let Some(index) = self.unmapped.iter().position(|&(start, end)| overlap(&(start..end), &range)) {
            self.unmapped[index].0 = range.end;
            if self.unmapped[index].1 <= range.end {
                self.unmapped.swap_remove(index);
            }
        }
        self.map_again(range.clone());
        self.open(range.clone()).map(|_| zero(range))
    }

    fn map_again(&mut self, range: Range<u64>) {
        for &Region { start, end, protection } in &self.regions[self.regions_in(&range)] {
            close(range.start.max(start)..range.end.min(end), protection);
        }
        let mut open = self.open.iter().filter(|page| range.contains(&page.address)).peekable();
        while let Some(&OpenPage { address, protection, .. }) = open.next() {
            let mut end = address + PAGE;
            while open.next_if(|next| (next.address, next.protection) == (end, protection)).is_some() {
                end += PAGE;
            }
            protect(address..end, protection.into()).unwrap_or_else(|_| give_up());
        }
    }

    /// Says whether it had changed.
    fn restore_page(&self, page: &OpenPage) -> bool {
        let Some(slot) = page.saved else { return clear_page(page.address) };
        let saved = address_of(&self.saved[usize::from(slot)]);
        first_difference(page.address, saved).map(|at| copy(page.address + at, saved + at, PAGE - at)).is_some()
    }

    pub(super) fn restore(&mut self) {
        while let Some((start, end)) = self.unmapped.pop() {
            self.map_again(start..end);
        }
        let (mut kept, mut closing, mut protection) = (0, 0..0, 0);
        for index in 0..self.open.len() {
            let page = self.open[index];
            let has_changed = self.restore_page(&page);
            let used = &mut self.uses[page.index];
            if has_changed {
                used.last_run = self.run;
            }
            if !page.is_on_trial && self.run.wrapping_sub(used.last_run) <= RUNS_KEPT_OPEN {
                self.open[kept] = page;
                kept += 1;
                continue;
            }
            // A page whose writes leave it as it was is soon opened again, and must then stay open.
            *used = Use { is_open: false, last_run: self.run };
            self.release(page.saved);
            if (page.address, page.protection) != (closing.end, protection) {
                close(closing, protection.into());
                (closing, protection) = (page.address..page.address, page.protection);
            }
            closing.end += PAGE;
        }
        close(closing, protection.into());
        self.open.truncate(kept);
        self.last_opened = 0..0;
        self.run = self.run.wrapping_add(1);
    }

    /// Takes what the pages hold now, between two runs, for the snapshot.
    pub(crate) fn save_again(&mut self) {
        for index in 0..self.open.len() {
            self.release(self.open[index].saved);
            self.open[index].saved = self.save(self.open[index].address);
        }
    }
}
