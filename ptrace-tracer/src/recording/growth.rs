//! Tells a run that keeps asking for more memory from one that makes a few large allocations.

use crate::{
    confine::caps,
    kernel::{Tid, procfs},
};

/// A step adds at least this much, and this part of what is in use.
const LEAST_STEP_BYTES: u64 = 4 << 20;
const STEP_DIVISOR: u64 = 8;
/// Doubling takes more than this many to the cap.
const STEPS_OF_A_LOOP: u32 = 6;

#[derive(Default)]
pub(crate) struct Growth {
    /// What was allocated at the last step.
    mark: u64,
    steps: u32,
    resident_bytes: u64,
}

impl Growth {
    pub(crate) fn note(&mut self, processes: impl Iterator<Item = Tid>, resident_bytes: u64) {
        self.resident_bytes = self.resident_bytes.max(resident_bytes);
        if resident_bytes >= LEAST_STEP_BYTES {
            let allocated: u64 = processes.filter_map(procfs::allocated_bytes).sum();
            if allocated >= self.mark + LEAST_STEP_BYTES.max(resident_bytes / STEP_DIVISOR) {
                (self.mark, self.steps) = (allocated, self.steps + 1);
            }
        }
    }

    /// The run has asked for more than the cap at once.
    pub(crate) fn note_refused_step(&mut self) {
        self.steps += 1;
    }

    pub(crate) fn is_steady(&self) -> bool {
        self.steps >= STEPS_OF_A_LOOP && self.resident_bytes >= caps::MEMORY_BYTES / 4
    }
}
