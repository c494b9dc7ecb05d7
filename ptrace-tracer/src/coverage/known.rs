//! Which edges of one module need no trap.

use spandrel_context::Edge;
use spandrel_image::CodeMap;

use super::{
    plan::Plan,
    text::{branch_index, ends},
};

/// For each way of a jump or a choice, a bit for each bucket.
#[derive(Clone, Copy, Default)]
pub(super) struct Ways([u8; 2]);

impl Ways {
    pub(super) fn went(self) -> [bool; 2] {
        self.0.map(|buckets| buckets & 1 == 1)
    }

    /// The count at which a way's counter first stops the run, or 0 if it has no more to tell.
    pub(super) fn count_awaited(self, way: usize) -> u32 {
        (1 << (self.0[way] | 1).trailing_ones()) & u32::from(u8::MAX)
    }
}

/// Each list follows the code map's.
#[derive(Clone)]
pub(super) struct Known {
    pub blocks: Vec<bool>,
    pub branches: Vec<Ways>,
    pub choices: Vec<Ways>,
}

impl Known {
    pub(super) fn nothing(code: &CodeMap) -> Self {
        let [branches, choices] = [code.branches.len(), code.choices.len()].map(|count| vec![Ways::default(); count]);
        Self { blocks: vec![false; code.blocks.len()], branches, choices }
    }

    /// The blocks that a plan with flags tells of by other means.
    pub(super) fn told_by(code: &CodeMap, plan: &Plan) -> Self {
        let mut known = Self::nothing(code);
        plan.flag_plan.iter().for_each(|flag_plan| known.blocks.clone_from(&flag_plan.is_told));
        known
    }

    pub(super) fn add(&mut self, code: &CodeMap, edge: Edge) {
        if edge.is_block() {
            self.set_block(code, edge.to, true);
        } else if let Some((ways, ends)) = self.ways_at(code, edge.from) {
            for (buckets, end) in ways.0.iter_mut().zip(ends) {
                *buckets |= u8::from(end == edge.to) << edge.bucket.min(Edge::LAST_BUCKET);
            }
        }
    }

    /// Forgets that a branch went either way, because only then is a `Method::Trap` armed.
    pub(super) fn remove(&mut self, code: &CodeMap, edge: Edge) {
        if edge.from == Edge::ANYWHERE {
            self.set_block(code, edge.to, false);
        } else if let Some((ways, _)) = self.ways_at(code, edge.from) {
            ways.0 = ways.0.map(|buckets| buckets & !1);
        }
    }

    fn ways_at(&mut self, code: &CodeMap, at: u32) -> Option<(&mut Ways, [u32; 2])> {
        match branch_index(code, at) {
            Some(index) => Some((&mut self.branches[index], ends(code.branches[index]))),
            None => Some((&mut self.choices[code.choices.binary_search(&at).ok()?], [at, at + 1])),
        }
    }

    fn set_block(&mut self, code: &CodeMap, block: u32, is_known: bool) {
        if let Ok(index) = code.blocks.binary_search(&block) {
            self.blocks[index] = is_known;
        }
    }
}
