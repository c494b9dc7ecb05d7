//! How deep the search goes. Each drought adds a level, so that it tries what it has not tried and does not repeat.

use serde::{Deserialize, Serialize};

use super::ledger::WORK_PER_MS;

/// A drought is this much work without a new edge, doubled for each level, and one part in so many of all the work.
const FIRST_DROUGHT: u64 = 1000 * WORK_PER_MS;
const DROUGHTS_PER_SEARCH: u64 = 8;
const LEVELS_PER_STEP: u8 = 2;

#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Depth {
    level: u8,
    /// The search's work at the last find, or change of level.
    dry_since: u64,
    has_found: bool,
}

impl Depth {
    pub(super) fn note_find(&mut self) {
        self.has_found = true;
    }

    /// Called only as a new job begins, since how results are cut into events must not matter.
    pub(super) fn advance_to(&mut self, work: u64) {
        let drought = FIRST_DROUGHT.saturating_mul(1 << self.level).max(work / DROUGHTS_PER_SEARCH);
        if core::mem::take(&mut self.has_found) {
            self.dry_since = work;
        } else if work - self.dry_since > drought {
            (self.level, self.dry_since) = (self.level + 1, work);
        }
    }

    /// That slows every run, and keeps many more tests.
    pub(super) fn counts_every_edge(self) -> bool {
        self.level > 0
    }

    /// How often units' effort and the share of long mutants have been raised.
    pub(super) fn steps(self) -> u8 {
        self.level / LEVELS_PER_STEP
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After so many seconds with a find in every so many.
    fn level(seconds: u64, seconds_per_find: u64) -> u8 {
        let mut depth = Depth::default();
        for tenth in 1..=10 * seconds {
            depth.has_found = tenth % (10 * seconds_per_find) == 0;
            depth.advance_to(tenth * 100 * WORK_PER_MS);
        }
        depth.level
    }

    #[test]
    fn it_deepens_with_the_logarithm_of_a_drought_and_not_while_finds_come() {
        assert_eq!([2, 60, 3600].map(|seconds| level(seconds, 9999)), [1, 5, 11]);
        assert_eq!(level(3600, 1), 0);
        assert_eq!(level(3600, 10), 4);
    }
}
