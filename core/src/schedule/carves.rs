//! How much of each function is covered, and how carving it has gone.

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use serde::{Deserialize, Serialize};
use spandrel_context::{Edge, Site};

use crate::events::{Explored, Mapped, TestIndex, Unit};
use crate::focus::Role;
use crate::state::Campaign;

/// Later calls than this of one function in one run are not carved.
const LAST_CALL: u32 = 100;
const UNCARVED_PENALTY: u32 = 16;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct FunctionState {
    /// Blocks, and directions of branches.
    pub uncovered: u32,
    /// Grows with each carve and each missed lift, and halves with each effective one.
    pub fruitless: u32,
    /// How many tests have been the first to take one of its edges.
    finders: usize,
    /// The tests whose first call has been carved.
    pub tried: BTreeSet<TestIndex>,
    /// The test that it was first carved from.
    pub first_tried: Option<TestIndex>,
    pub later_calls: VecDeque<(TestIndex, u32)>,
}

/// Only the functions that some run has entered.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Functions(pub BTreeMap<Site, FunctionState>);

impl Functions {
    pub(super) fn cover(&mut self, edge: Edge, campaign: &Campaign) {
        let Some((start, info)) = campaign.build().callable_with(edge).filter(|_| !edge.is_choice()) else { return };
        let uncovered = info.blocks.saturating_add(info.branches.saturating_mul(2));
        let function = self.0.entry(start).or_insert_with(|| FunctionState { uncovered, ..Default::default() });
        function.uncovered = function.uncovered.saturating_sub(1);
        let finders = campaign.progress().finders(start).len();
        if core::mem::replace(&mut function.finders, finders) < finders {
            function.fruitless -= function.fruitless / 4;
        }
    }

    pub(super) fn begin_carve(&mut self, function: Site, test: TestIndex, call: u32) {
        if let Some(function) = self.0.get_mut(&function) {
            function.fruitless += 1;
            function.tried.insert(test);
            function.first_tried.get_or_insert(test);
            function.later_calls.retain(|later| *later != (test, call));
        }
    }

    pub(super) fn end_carve(&mut self, function: Site, unit: &Unit, call: u32, explored: &Explored, build: &Mapped) {
        let is_chosen = build.focus.role(function) == Some(Role::Chosen);
        let Some(function) = self.0.get_mut(&function) else { return };
        // Where no input reaches a function, another test seldom changes that.
        function.fruitless += u32::from(explored.carved && explored.queries == 0);
        // Nor does it change why a first call was not explored.
        function.fruitless += UNCARVED_PENALTY * u32::from(!explored.carved && call == 0);
        // Late calls are ever more alike, so the steps between them grow. But of a chosen function that the input has
        // not reached, any call may be the one.
        let next_call = call + 1 + if is_chosen && unit.symbolic && explored.queries == 0 { 0 } else { call / 4 };
        if explored.carved && call < LAST_CALL {
            function.later_calls.push_back((unit.test, next_call));
        }
    }

    pub(super) fn reward(&mut self, function: Site) {
        if let Some(function) = self.0.get_mut(&function) {
            function.fruitless /= 2;
        }
    }

    /// Its callers refuse such values, and will refuse those of its next carve too.
    pub(super) fn miss(&mut self, function: Site) {
        if let Some(function) = self.0.get_mut(&function) {
            function.fruitless += 1;
        }
    }
}
