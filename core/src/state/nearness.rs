//! How much of the focus each test covers.

use alloc::vec::Vec;
use rkyv::{Archive, Deserialize, Serialize};
use spandrel_context::{Edge, Goal, Site};

use super::Campaign;
use crate::events::{Mapping, TestIndex};
use crate::focus::Role;

/// The nearest tests get this many times the effort of one that is nowhere near.
const STRONGEST_PULL: u64 = 64;

#[derive(Archive, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Nearness {
    /// By test: the weights of its blocks, added up. `None` if it was the first to take an edge of a chosen function.
    scores: Vec<Option<u64>>,
    highest: u64,
}

impl Campaign {
    fn role_at(&self, site: Site) -> Option<Role> {
        self.build.focus.role(self.build.function_at(site)?.0)
    }

    /// Call it when a test's whole coverage has become known.
    pub(super) fn measure_nearness(&mut self, test: TestIndex) {
        if self.build.focus.functions.is_empty() {
            return;
        }
        let (progress, index) = (&self.progress, test.0 as usize);
        let edges = progress.corpus.standings[index].edges.iter().map(|number| progress.edges()[number as usize]);
        let roles = edges.filter(|edge| edge.is_block()).filter_map(|edge| self.role_at(edge.target()));
        let score = roles.map(Role::weight).sum();
        let is_finder = self.build.focus.chosen().any(|function| self.finders(function).contains(&test));
        let Nearness { scores, highest } = &mut self.nearness;
        scores.resize(scores.len().max(index + 1), Some(0));
        scores[index] = (!is_finder).then_some(score);
        *highest = score.max(*highest);
    }

    pub(super) fn measure_all_nearness(&mut self) {
        self.nearness = Nearness::default();
        (0..self.progress.origins().len() as u32).for_each(|test| self.measure_nearness(TestIndex(test)));
    }

    /// The tests that were the first to take an edge of the function, oldest first.
    pub fn finders(&self, function: Site) -> &[TestIndex] {
        self.progress.functions.0.get(&function).map_or(&[], |function| &function.finders)
    }

    /// What to multiply a test's claim to effort by: 1 without a focus, and at most 64.
    pub(crate) fn pull(&self, test: TestIndex) -> u64 {
        match self.nearness.scores.get(test.0 as usize) {
            None => 1,
            Some(None) => STRONGEST_PULL,
            Some(Some(score)) => {
                let share = STRONGEST_PULL * score / self.nearness.highest.max(1);
                (share * share / STRONGEST_PULL).max(1)
            }
        }
    }

    /// Whether a unit should spend its budget on a goal. A whole run passes through much unrelated code, which
    /// matters only while the way to some chosen function is unknown. A carved call was picked for its focus already.
    pub fn is_in_focus(&self, goal: Goal, mapping: Mapping) -> bool {
        let Goal::Edge(edge) = goal else { return true };
        let is_unreached = |function| self.progress.edge_number(Edge::block(function)).is_none();
        mapping != Mapping::Exact
            || self.build.focus.functions.is_empty()
            || self.role_at(edge.source()).is_some()
            || self.build.focus.chosen().any(is_unreached)
    }
}
