//! Work that keeps costing workers is set aside, in a campaign as in a path search.

use alloc::collections::BTreeMap;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub(crate) struct Strikes<Id: Ord, const LIMIT: u8>(BTreeMap<Id, u8>);

impl<Id: Ord, const LIMIT: u8> Default for Strikes<Id, LIMIT> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Id: Ord + Copy, const LIMIT: u8> Strikes<Id, LIMIT> {
    /// Counts a lost worker against `work`, and says whether that is now to be set aside.
    pub(crate) fn add(&mut self, work: Id) -> bool {
        let count = self.0.remove(&work).unwrap_or(0) + 1;
        self.0.extend((count < LIMIT).then_some((work, count)));
        count >= LIMIT
    }

    pub(crate) fn is_last_chance(&self, work: Id) -> bool {
        self.0.get(&work) == Some(&(LIMIT - 1))
    }

    pub(crate) fn forget(&mut self, work: Id) {
        self.0.remove(&work);
    }
}
