//! The nodes that a batch's mutants can borrow, by kind.

use alloc::vec::Vec;
use spandrel_context::Span;

use super::draft::Draft;
use super::unfolded::Unfolded;
use crate::format::v1::random::Random;

#[derive(Default)]
pub(in crate::format) struct Donors {
    views: Vec<Draft>,
    /// Each node's kind, view and range.
    nodes: Vec<(u32, usize, Span)>,
}

impl Donors {
    pub(super) fn add(&mut self, donor: &Unfolded) {
        for (_, view) in donor.views() {
            self.nodes.extend(view.nodes.iter().map(|node| (node.kind, self.views.len(), node.range)));
            self.views.push(view.clone());
        }
    }

    /// Must follow the last `add`.
    pub(super) fn sort(&mut self) {
        self.nodes.sort_unstable();
    }

    pub(super) fn excerpt(&self, kind: u32, random: &mut Random) -> Option<Draft> {
        let from = self.nodes.partition_point(|node| node.0 < kind);
        let &(_, view, range) = random.pick(&self.nodes[from..self.nodes.partition_point(|node| node.0 <= kind)])?;
        Some(self.views[view].excerpt(range))
    }
}
