//! The tests that are kept, and what is known of each.

use alloc::{collections::BTreeSet, vec::Vec};
use rkyv::{Archive, Deserialize, Serialize};
use spandrel_context::Part;

use super::shelf::Shelf;
use super::{BitSet, FoldError};
use crate::events::TestIndex;
use crate::partition::Key;
use crate::system_test::SystemTest;

/// Where a test came from. `run` counts the shard's system runs from 1.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Seed(TestIndex),
    Import { shard: u32, test: TestIndex },
    Afl(TestIndex),
    Mutant { parent: TestIndex, run: u64 },
    Lift { parent: TestIndex, run: u64 },
}

#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Standing {
    pub surveyed: bool,
    /// It exits with 0 and prints no error, so it is likely to be a valid input.
    pub is_accepted: bool,
    /// It crashes or hangs.
    pub fails: bool,
    /// Its whole coverage, by edge number.
    pub edges: BitSet,
    /// Content that may vary, and that its run did not read.
    pub unread: Vec<Part>,
    /// A stand-in for running time that is the same on every machine.
    pub cost: u64,
    /// The edges that no cheaper test is known to take. Turns of loops do not count.
    pub cheapest_for: u32,
    pub mutants: u64,
    pub finds: u32,
    pub timeouts: u32,
    pub exact_rounds: u8,
    /// The last round is under way, or left nothing to try.
    pub exact_settled: bool,
}

#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Corpus {
    pub tests: Shelf,
    pub origins: Vec<Origin>,
    pub keys: Vec<Key>,
    pub standings: Vec<Standing>,
    distinct: BTreeSet<Key>,
    /// By edge number.
    cheapest: Vec<Option<TestIndex>>,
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
        self.standings.push(Standing::default());
        index
    }

    pub(crate) fn holds(&self, test: &SystemTest) -> bool {
        self.distinct.contains(&Key::of_test(test))
    }

    pub(crate) fn standing(&mut self, test: TestIndex) -> Result<&mut Standing, FoldError> {
        self.standings.get_mut(test.0 as usize).ok_or(FoldError::NoSuchTest(test))
    }

    pub(crate) fn indexed(&self) -> impl DoubleEndedIterator<Item = (TestIndex, &Standing)> {
        self.standings.iter().enumerate().map(|(index, standing)| (TestIndex(index as u32), standing))
    }

    /// Makes a test the holder of those of these edges for which it is the cheapest.
    pub(crate) fn claim(&mut self, test: TestIndex, edges: impl Iterator<Item = u32>, cost: u64) {
        self.standings[test.0 as usize].cost = cost;
        for number in edges.map(|number| number as usize) {
            if number >= self.cheapest.len() {
                self.cheapest.resize(number + 1, None);
            }
            match self.cheapest[number].map(|holder| &mut self.standings[holder.0 as usize]) {
                Some(holder) if holder.cost <= cost => continue,
                Some(holder) => holder.cheapest_for -= 1,
                None => {}
            }
            self.cheapest[number] = Some(test);
            self.standings[test.0 as usize].cheapest_for += 1;
        }
    }

    pub(crate) fn cheapest_for(&self, edge_number: u32) -> Option<TestIndex> {
        *self.cheapest.get(edge_number as usize)?
    }

    pub(crate) fn forget_coverage(&mut self) {
        self.standings.fill(Standing::default());
        self.cheapest.clear();
    }
}
