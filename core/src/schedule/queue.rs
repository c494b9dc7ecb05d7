//! What each kept test costs, what has been spent on it, and the edges that it is the cheapest way to.

use alloc::vec::Vec;
use core::ops::{Index, IndexMut};
use serde::{Deserialize, Serialize};
use spandrel_context::Edge;

use crate::events::{Surveyed, TestIndex};
use crate::state::Progress;

/// Starting a process costs about as much as reading this many bytes.
const BASE_COST: u64 = 256;
const OUTPUT_BYTES_PER_COST: u64 = 8;
/// Turns are counted only so far, and a loop that gets there has often gone on for much longer.
const LONG_LOOP_COST: u64 = 256;
const SPAWN_COST: u64 = 8192;
/// So a test that fails is the cheapest only for edges that no other takes.
const FAILING_COST_FACTOR: u64 = 256;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct TestStats {
    /// A stand-in for running time, in bytes read, that is the same on every machine.
    pub cost: u64,
    /// The edges that no cheaper test is known to take. Turns of loops do not count.
    pub top_rated_for: u32,
    /// The mutants that it has been given. One that was cut off counts as many.
    pub energy: u64,
    pub finds: u32,
    pub exact_rounds: u8,
    /// The last round is under way, or left nothing to try.
    pub exact_settled: bool,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Queue {
    stats: Vec<TestStats>,
    /// By edge number: the cheapest test that takes it.
    top_rated: Vec<Option<TestIndex>>,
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
    pub(super) fn grow_to(&mut self, tests: usize) {
        self.stats.resize_with(tests, TestStats::default);
    }

    pub(super) fn spend(&mut self, test: TestIndex, energy: u64) {
        self[test].energy += energy;
        self.total_energy += energy;
    }

    pub(super) fn total_energy(&self) -> u64 {
        self.total_energy
    }

    pub(super) fn top_rated(&self, edge_number: u32) -> Option<TestIndex> {
        *self.top_rated.get(edge_number as usize)?
    }

    /// Makes a test that has just been surveyed the holder of those of its edges for which it is the cheapest.
    pub(super) fn rate(&mut self, test: TestIndex, surveyed: &Surveyed, progress: &Progress) {
        let cost = cost_of(test, surveyed, progress);
        self[test].cost = cost;
        self.top_rated.resize(progress.edges().len(), None);
        let numbers = progress.coverage_of(test).iter().map(|number| number as usize);
        for number in numbers.filter(|number| progress.edges()[*number].bucket == 0) {
            match self.top_rated[number].map(|holder| &mut self[holder]) {
                Some(holder) if holder.cost <= cost => continue,
                Some(holder) => holder.top_rated_for -= 1,
                None => {}
            }
            self.top_rated[number] = Some(test);
            self[test].top_rated_for += 1;
        }
    }
}

fn cost_of(test: TestIndex, surveyed: &Surveyed, progress: &Progress) -> u64 {
    // Those of the seeds are the price of any valid input.
    let is_long_loop = |&number: &u32| {
        progress.edges()[number as usize].bucket == Edge::LAST_BUCKET && !progress.coverage.by_seeds.contains(number)
    };
    let long_loops = progress.coverage_of(test).iter().filter(is_long_loop).count() as u64;
    let bytes = progress.corpus.entries[test.0 as usize].size + surveyed.output_bytes / OUTPUT_BYTES_PER_COST;
    let cost = BASE_COST + bytes + long_loops * LONG_LOOP_COST + u64::from(surveyed.spawned) * SPAWN_COST;
    if surveyed.symptom.is_some() { cost.saturating_mul(FAILING_COST_FACTOR) } else { cost }
}
