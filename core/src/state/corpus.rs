//! The tests that are kept, and what is known of each.

use alloc::{collections::BTreeSet, vec::Vec};
use serde::{Deserialize, Serialize};
use spandrel_context::Part;

use super::FoldError;
use super::test_store::TestStore;
use crate::alarm::Difference;
use crate::events::{BitSet, Origin, TestIndex};
use crate::partition::Key;
use crate::system_test::SystemTest;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub surveyed: bool,
    /// It exits with 0 and prints no error, so it is likely to be a valid input.
    pub is_accepted: bool,
    /// It crashes or hangs.
    pub fails: bool,
    pub is_compared: bool,
    pub difference: Option<Difference>,
    /// Its whole coverage, by edge number.
    pub edges: BitSet,
    /// Content that may vary, and that its run did not read.
    pub unread: Vec<Part>,
    pub size: u64,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Corpus {
    pub tests: TestStore,
    pub origins: Vec<Origin>,
    pub keys: Vec<Key>,
    pub entries: Vec<Entry>,
    distinct: BTreeSet<Key>,
}

impl Corpus {
    pub(crate) fn next_index(&self) -> TestIndex {
        TestIndex(self.tests.len() as u32)
    }

    pub(crate) fn add(&mut self, test: &SystemTest, origin: Origin) -> TestIndex {
        let index = self.next_index();
        let key = Key::of_test(test);
        self.distinct.insert(key);
        self.keys.push(key);
        self.tests.push(test.clone());
        self.origins.push(origin);
        self.entries.push(Entry { size: test.size() as u64, ..Entry::default() });
        index
    }

    pub(crate) fn holds(&self, test: &SystemTest) -> bool {
        self.distinct.contains(&Key::of_test(test))
    }

    pub(crate) fn entry(&mut self, test: TestIndex) -> Result<&mut Entry, FoldError> {
        self.entries.get_mut(test.0 as usize).ok_or(FoldError::NoSuchTest(test))
    }

    pub(crate) fn indexed(&self) -> impl DoubleEndedIterator<Item = (TestIndex, &Entry)> {
        self.entries.iter().enumerate().map(|(index, entry)| (TestIndex(index as u32), entry))
    }

    pub(crate) fn forget_coverage(&mut self) {
        self.entries.iter_mut().for_each(|entry| *entry = Entry { size: entry.size, ..Entry::default() });
    }
}
