//! How much of the focus each test covers.

use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use spandrel_context::{Edge, Goal, Site};

use crate::events::{Mapped, Mapping, TestIndex};
use crate::focus::Role;
use crate::state::Campaign;

/// The nearest tests get this many times the effort of one that is nowhere near.
const MAX_BOOST: u64 = 64;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Proximity {
    /// By test: the weights of its blocks, added up. `None` if it was the first to take an edge of a chosen function.
    scores: Vec<Option<u64>>,
    highest: u64,
}

fn role_at(build: &Mapped, site: Site) -> Option<Role> {
    build.focus.role(build.function_at(site)?.0)
}

impl Proximity {
    pub(super) fn of_all(campaign: &Campaign) -> Self {
        let mut proximity = Self::default();
        campaign.progress().corpus.indexed().for_each(|(test, _)| proximity.measure(campaign, test));
        proximity
    }

    /// Call it when a test's whole coverage has become known.
    pub(super) fn measure(&mut self, campaign: &Campaign, test: TestIndex) {
        let (build, progress, index) = (campaign.build(), campaign.progress(), test.0 as usize);
        if build.focus.functions.is_empty() {
            return;
        }
        let edges = progress.coverage_of(test).iter().map(|number| progress.edges()[number as usize]);
        let roles = edges.filter(|edge| edge.is_block()).filter_map(|edge| role_at(build, edge.target()));
        let score = roles.map(Role::weight).sum();
        let is_finder = build.focus.chosen().any(|function| progress.finders(function).contains(&test));
        self.scores.resize(self.scores.len().max(index + 1), Some(0));
        self.scores[index] = (!is_finder).then_some(score);
        self.highest = score.max(self.highest);
    }

    /// What to multiply a test's claim to effort by: 1 without a focus.
    pub(super) fn boost(&self, test: TestIndex) -> u64 {
        match self.scores.get(test.0 as usize) {
            None => 1,
            Some(None) => MAX_BOOST,
            Some(Some(score)) => {
                let share = MAX_BOOST * score / self.highest.max(1);
                (share * share / MAX_BOOST).max(1)
            }
        }
    }
}

/// Whether a unit should spend its budget on a goal. A whole run passes through much unrelated code, which
/// matters only while the way to some function that the user has chosen is unknown. A carved call was picked for its
/// focus already.
pub(super) fn is_in_focus(campaign: &Campaign, goal: Goal, mapping: Mapping) -> bool {
    let (Goal::Edge(edge), build) = (goal, campaign.build()) else { return true };
    let is_unreached = |function| campaign.progress().edge_number(Edge::block(function)).is_none();
    mapping != Mapping::Exact
        || !campaign.environment().chooses_code()
        || role_at(build, edge.source()).is_some()
        || build.focus.chosen().any(is_unreached)
}
