//! What each kept test costs, what has been spent on it, and the edges that it is the cheapest way to.

use alloc::vec::Vec;
use core::ops::{Index, IndexMut};
use serde::{Deserialize, Serialize};

use super::cost::Cost;
use crate::events::{Surveyed, TestIndex};
use crate::state::Progress;

/// A longer test is a worse parent, since fewer of its edits hit what matters.
const WEIGHT_PER_BYTE: u64 = 4;
/// So a test that fails is the cheapest only for edges that no other takes.
const FAILING_COST_FACTOR: u64 = 256;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct TestStats {
    pub cost: Cost,
    /// Its cost and its size in one number, by which tests are cheaper or dearer.
    pub weight: u64,
    /// The edges that no cheaper test is known to take. Turns of loops do not count.
    pub top_rated_for: u32,
    /// The work that its mutants have been given, and the part of it in batches that vary only contents.
    pub energy: u64,
    pub content_energy: u64,
    pub finds: u32,
    pub exact_rounds: u8,
    /// The last round is under way, or left nothing to try.
    pub exact_settled: bool,
    /// Its anatomy has been asked for; and has been found.
    pub is_dissected: bool,
    pub has_structure: bool,
    /// Until a batch has followed its anatomy.
    pub has_rare_substitute: bool,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Queue {
    stats: Vec<TestStats>,
    /// By edge number: the cheapest test that takes it.
    top_rated: Vec<Option<TestIndex>>,
    /// By edge number: the work that has gone to mutants of the tests that take it.
    edge_energy: Vec<u64>,
    total_energy: u64,
}

impl Index<TestIndex> for Queue {
    type Output = TestStats;

    fn index(&self, test: TestIndex) -> &TestStats {
        &self.stats[test.0 as usize]
    }
}

impl IndexMut<TestIndex> for Queue {
    fn index_mut(&mut self, test: TestIndex) -> &mut TestStats {
        &mut self.stats[test.0 as usize]
    }
}

impl Queue {
    pub(super) fn grow_to(&mut self, progress: &Progress) {
        self.stats.resize_with(progress.tests().len(), TestStats::default);
        self.top_rated.resize(progress.edges().len(), None);
        self.edge_energy.resize(progress.edges().len(), 0);
    }

    pub(super) fn spend(&mut self, test: TestIndex, energy: u64, progress: &Progress) {
        if energy == 0 {
            return;
        }
        for number in progress.coverage_of(test).iter() {
            let spent = &mut self.edge_energy[number as usize];
            *spent = spent.saturating_add(energy);
        }
        self[test].energy = self[test].energy.saturating_add(energy);
        self.total_energy = self.total_energy.saturating_add(energy);
    }

    pub(super) fn total_energy(&self) -> u64 {
        self.total_energy
    }

    pub(super) fn top_rated(&self, edge_number: u32) -> Option<TestIndex> {
        *self.top_rated.get(edge_number as usize)?
    }

    pub(super) fn edge_energy(&self, edge_number: u32) -> u64 {
        self.edge_energy[edge_number as usize]
    }

    /// Makes a test that has just been surveyed the holder of those of its edges for which it is the cheapest.
    pub(super) fn rate(&mut self, test: TestIndex, surveyed: &Surveyed, progress: &Progress) {
        let size = progress.corpus.entries[test.0 as usize].size;
        let cost = Cost::of(surveyed, size, progress.coverage_of(test).iter().count() as u64);
        let weight =
            (cost.run + size * WEIGHT_PER_BYTE) * if surveyed.symptom.is_some() { FAILING_COST_FACTOR } else { 1 };
        (self[test].cost, self[test].weight) = (cost, weight);
        let numbers = progress.coverage_of(test).iter().map(|number| number as usize);
        for number in numbers.filter(|number| progress.edges()[*number].bucket == 0) {
            match self.top_rated[number].map(|holder| &mut self[holder]) {
                Some(holder) if holder.weight <= weight => continue,
                Some(holder) => holder.top_rated_for -= 1,
                None => {}
            }
            self.top_rated[number] = Some(test);
            self[test].top_rated_for += 1;
        }
    }
}
