//! What each kept test printed and wrote. It may hold times and machine paths, and so stays out of the digest.

use alloc::collections::BTreeMap;
use serde::{Deserialize, Serialize};

use super::Campaign;
use crate::events::{Expected, TestIndex, Written};

/// Long outputs share this much of the journal and of every worker's memory.
const BUDGET_BYTES: u64 = 16 << 20;
/// One output may take one part in this many of what is left, so the budget never runs out at a stroke.
const SHARES: u64 = BUDGET_BYTES / Expected::MAX_BYTES as u64;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Expectations {
    by_test: BTreeMap<TestIndex, Expected>,
    written: BTreeMap<TestIndex, Written>,
    bytes: u64,
}

impl Expectations {
    pub(super) fn set(&mut self, test: TestIndex, expected: &Expected) {
        self.bytes += expected.stdout.len() as u64;
        self.by_test.insert(test, expected.clone());
    }

    /// Says whether that is a change.
    pub(super) fn set_written(&mut self, test: TestIndex, written: Option<&Written>) -> bool {
        let earlier = self.written.remove(&test);
        self.written.extend(written.map(|written| (test, written.clone())));
        earlier.as_ref() != written
    }
}

impl Campaign {
    /// `None` for a test from outside that has not run yet.
    pub fn expected(&self, test: TestIndex) -> Option<&Expected> {
        self.expectations.by_test.get(&test)
    }

    /// `None` until a survey has recorded it.
    pub fn written(&self, test: TestIndex) -> Option<&Written> {
        self.expectations.written.get(&test)
    }

    /// The longest stdout that the next test may keep whole.
    pub fn room_for_stdout(&self) -> usize {
        (BUDGET_BYTES.saturating_sub(self.expectations.bytes) / SHARES) as usize
    }
}
