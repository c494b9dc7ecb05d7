//! The edges that system runs have taken, numbered in the order of their discovery.

use alloc::{collections::BTreeMap, vec::Vec};
use serde::{Deserialize, Serialize};
use spandrel_context::Edge;

use super::BitSet;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Coverage {
    edges: Vec<Edge>,
    numbers: BTreeMap<Edge, u32>,
    pub by_seeds: BitSet,
    pub blocks: u64,
}

impl Coverage {
    pub(crate) fn edges(&self) -> &[Edge] {
        &self.edges
    }

    pub(crate) fn number(&self, edge: Edge) -> Option<u32> {
        self.numbers.get(&edge).copied()
    }

    /// Whether the edge is new.
    pub(crate) fn add(&mut self, edge: Edge) -> bool {
        let is_new = !self.numbers.contains_key(&edge);
        if is_new {
            self.numbers.insert(edge, self.edges.len() as u32);
            self.edges.push(edge);
            self.blocks += u64::from(edge.is_block());
        }
        is_new
    }

    pub(crate) fn credit_to_seeds(&mut self, numbers: &BitSet) {
        for number in numbers.iter() {
            self.by_seeds.insert(number);
        }
    }
}
