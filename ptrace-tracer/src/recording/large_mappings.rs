//! The memory that a run maps in large pieces and then uses. A quick run gets such pages from the kernel each time, so
//! one `memset` can cost more than all the covered code.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::ops::Range;

use libc::{MAP_ANONYMOUS, SYS_exit_group, SYS_mmap, SYS_mremap, SYS_munmap};
use spandrel_agent::protocol::LARGEST_KEPT_MAPPING;

use crate::{
    confine::caps,
    kernel::procfs::{PageMap, overlap},
    syscall::Call,
};

/// To fault a page in and to free it takes as long as so many calls or turns of loops.
const STEPS_PER_PAGE: u64 = 128;

#[derive(Default)]
pub(crate) struct LargeMappings {
    mapped: Vec<Range<u64>>,
    used_pages: u64,
}

impl LargeMappings {
    /// The pages are counted while they are still there.
    pub(crate) fn before(&mut self, call: &Call) {
        let ending = match call.number {
            SYS_munmap => call.arguments[0]..call.arguments[0].saturating_add(call.arguments[1]),
            SYS_exit_group => 0..u64::MAX,
            _ => return,
        };
        for range in self.mapped.extract_if(.., |range| overlap(range, &ending)) {
            let entries = PageMap::open(call.tid).and_then(|map| map.entries(&range));
            self.used_pages += entries.into_iter().flatten().filter(|entry| entry.is_own()).count() as u64;
        }
    }

    pub(super) fn after(&mut self, call: &Call, result: i64) {
        let Ok(start) = u64::try_from(result) else { return };
        let length = match call.number {
            SYS_mmap if call.int(3) & MAP_ANONYMOUS != 0 => call.arguments[1],
            SYS_mremap => {
                self.mapped.retain(|range| range.start != call.arguments[0]);
                call.arguments[2]
            }
            _ => return,
        };
        // A still larger one only reserves addresses.
        if length > LARGEST_KEPT_MAPPING && length <= caps::MEMORY_BYTES {
            self.mapped.push(start..start + length);
        }
    }

    pub(crate) fn steps(&self) -> u64 {
        self.used_pages * STEPS_PER_PAGE
    }
}
