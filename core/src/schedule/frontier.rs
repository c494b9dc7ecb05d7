//! The branches that have gone only one way, and that no whole run has shown to the solver yet.

use alloc::collections::BTreeMap;
use serde::{Deserialize, Serialize};
use spandrel_context::{Edge, Site};

use crate::events::BitSet;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Frontier {
    /// By branch: the number of the way that it went first.
    first_ways: BTreeMap<Site, u32>,
    unseen: BitSet,
}

impl Frontier {
    pub(super) fn cover(&mut self, edge: Edge, number: u32) {
        if edge.bucket == 0 && !edge.is_block() {
            match *self.first_ways.entry(edge.source()).or_insert(number) {
                first if first == number => self.unseen.insert(number),
                first => self.unseen.remove(first),
            }
        }
    }

    pub(super) fn see(&mut self, edges: &BitSet) {
        edges.iter().for_each(|number| self.unseen.remove(number));
    }

    /// The numbers of their covered ways.
    pub(super) fn unseen(&self) -> impl Iterator<Item = u32> {
        self.unseen.iter()
    }
}

#[cfg(test)]
mod tests {
    use spandrel_context::ModuleId;

    use super::*;

    #[test]
    fn a_branch_is_open_until_it_goes_both_ways_or_is_seen() {
        let (mut frontier, branch) = (Frontier::default(), |from, to| Edge::branch(ModuleId(0), from, to));
        let edges = [branch(Edge::ANYWHERE, 8), branch(10, 12), branch(20, 22), branch(30, 32), branch(10, 40)];
        (0..)
            .zip(edges.into_iter().chain([branch(20, 22).taken(4)]))
            .for_each(|(number, edge)| frontier.cover(edge, number));
        assert!(frontier.unseen().eq([2, 3]));
        let mut seen = BitSet::default();
        seen.insert(3);
        frontier.see(&seen);
        assert!(frontier.unseen().eq([2]));
    }
}
