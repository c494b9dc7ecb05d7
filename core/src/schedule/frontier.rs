//! The open branches, which have gone only one way, and those of them that no whole run has shown to the solver yet.

use alloc::collections::BTreeMap;
use serde::{Deserialize, Serialize};
use spandrel_context::{Edge, Site};

use crate::events::BitSet;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Frontier {
    /// By branch: the number of the way that it went first.
    first_ways: BTreeMap<Site, u32>,
    open: BitSet,
    unseen: BitSet,
}

impl Frontier {
    pub(super) fn cover(&mut self, edge: Edge, number: u32) {
        if edge.bucket == 0 && !edge.is_block() {
            let first = *self.first_ways.entry(edge.source()).or_insert(number);
            for ways in [&mut self.open, &mut self.unseen] {
                if first == number { ways.insert(first) } else { ways.remove(first) }
            }
        }
    }

    pub(super) fn see(&mut self, edges: &BitSet) {
        edges.iter().for_each(|number| self.unseen.remove(number));
    }

    pub(super) fn is_open(&self, way: u32) -> bool {
        self.open.contains(way)
    }

    /// The numbers of their covered ways.
    pub(super) fn open(&self) -> impl Iterator<Item = u32> {
        self.open.iter()
    }

    pub(super) fn unseen(&self) -> impl Iterator<Item = u32> {
        self.unseen.iter()
    }
}

#[cfg(test)]
mod tests {
    use spandrel_context::ModuleId;

    use super::*;

    #[test]
    fn a_branch_is_open_until_it_goes_both_ways_and_unseen_until_then_or_a_whole_run() {
        let (mut frontier, branch) = (Frontier::default(), |from, to| Edge::branch(ModuleId(0), from, to));
        let edges = [branch(Edge::ANYWHERE, 8), branch(10, 12), branch(20, 22), branch(30, 32), branch(10, 40)];
        (0..)
            .zip(edges.into_iter().chain([branch(20, 22).taken(4)]))
            .for_each(|(number, edge)| frontier.cover(edge, number));
        assert!(frontier.unseen().eq([2, 3]));
        let mut seen = BitSet::default();
        seen.insert(3);
        frontier.see(&seen);
        assert!(frontier.unseen().eq([2]) && frontier.open().eq([2, 3]));
    }
}
