//! The memory that a run maps in large pieces and then uses. A quick run gets such pages from the kernel each time, so
//! one `memset` can cost more than all the covered code.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use libc::{MAP_ANONYMOUS, SYS_exit_group, SYS_mmap, SYS_mremap};
use spandrel_agent::protocol::LARGEST_KEPT_MAPPING;

use crate::{
    kernel::{PAGE, procfs},
    syscall::Call,
};

/// To fault a page in and to free it takes as long as so many calls or turns of loops.
const STEPS_PER_PAGE: u64 = 128;

#[derive(Default)]
pub(crate) struct LargeMappings {
    mapped_pages: u64,
    used_pages: u64,
}

impl LargeMappings {
    pub(super) fn note(&mut self, call: &Call, result: i64) {
        let length = match call.number {
            SYS_mmap if call.int(3) & MAP_ANONYMOUS != 0 => call.arguments[1],
            SYS_mremap => call.arguments[2],
            SYS_exit_group if self.mapped_pages > 0 => {
                // The count differs by a few between runs, and a campaign must repeat.
                let faults = procfs::activity(call.tid).map(|activity| activity.minor_faults);
                let faults = faults.filter(|faults| *faults >= LARGEST_KEPT_MAPPING / PAGE);
                self.used_pages = faults.map_or(0, |faults| self.mapped_pages.min(1 << faults.ilog2()));
                return;
            }
            _ => return,
        };
        if result >= 0 && length > LARGEST_KEPT_MAPPING {
            self.mapped_pages = self.mapped_pages.saturating_add(length / PAGE);
        }
    }

    pub(crate) fn steps(&self) -> u64 {
        self.used_pages * STEPS_PER_PAGE
    }
}
