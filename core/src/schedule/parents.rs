//! Which test to mutate.

use alloc::{vec, vec::Vec};
use core::cell::LazyCell;
use spandrel_context::Edge;

use super::Scheduler;
use super::ledger::{Earner, RUN_WORK};
use super::queue::TestStats;
use super::units::early_seeds;
use crate::events::TestIndex;
use crate::state::Campaign;

/// What a new test counts as having had, so that one of little merit waits behind a good one's second batch.
const HEAD_START: u64 = 64 * RUN_WORK;
/// Seeds are what real inputs look like, and many bugs lie one careful edit from them. So the early seeds get one part
/// in this many of the work, until each has had so much.
const SEED_SHARE: u64 = 8;
const WORK_OWED_TO_A_SEED: u64 = 4096 * RUN_WORK;

/// New tests always have the best claim, so learning their anatomies gets only one part in this many of the work that
/// goes to following them.
const DISSECTING_SHARE: u64 = 3;
/// Following a run takes as long as so many quick ones.
const DISSECTING_SLOWDOWN: u64 = 24;
/// About as much as that of a test which is the cheapest way to one edge.
const OPEN_BRANCH_MERIT: u64 = 16;
const CLOSED_BRANCH_STALENESS: u64 = 8;

/// The test that is furthest behind its fair share of the work. A new test has had none, and so comes soon.
pub(super) fn choose(scheduler: &Scheduler, campaign: &Campaign) -> Option<TestIndex> {
    neglected_seed(scheduler, campaign).or_else(|| Some(claims(scheduler, campaign).max()?.1))
}

/// The same among those that have a structure to follow, or may turn out to have one. In half of the jobs, those
/// with a rare substitute come first.
pub(super) fn choose_structured(scheduler: &Scheduler, campaign: &Campaign, job_seed: u64) -> Option<TestIndex> {
    let claims = LazyCell::new(|| Vec::from_iter(claims(scheduler, campaign)));
    let strongest = |serves: &dyn Fn(TestIndex) -> bool| Some(claims.iter().filter(|(_, test)| serves(*test)).max()?.1);
    if job_seed >> 63 == 0
        && let Some(test) = strongest(&|test| scheduler.queue[test].has_rare_substitute)
    {
        return Some(test);
    }
    let seed = neglected_seed(scheduler, campaign);
    let best = |may_dissect: bool| {
        let serves = |test: TestIndex| {
            scheduler.queue[test].has_structure || may_dissect && is_due_for_dissection(&scheduler.queue[test])
        };
        seed.filter(|seed| serves(*seed)).or_else(|| strongest(&serves))
    };
    let may_dissect = scheduler.dissecting_work <= scheduler.ledger.account(Earner::Structure).work / DISSECTING_SHARE;
    best(may_dissect).or_else(|| best(true))
}

impl Scheduler {
    /// The work that has gone to mutants of the tests that take an edge. It counts for more once its branch has gone
    /// both ways.
    pub fn staleness(&self, campaign: &Campaign, edge: Edge) -> Option<u64> {
        let number = campaign.progress().edge_number(edge)?;
        let factor = if self.frontier.is_open(number) { 1 } else { CLOSED_BRANCH_STALENESS };
        Some(self.queue.edge_energy(number).saturating_add(HEAD_START).saturating_mul(factor))
    }

    /// The tests that lack an anatomy, with those first that will soonest be parents.
    pub fn undissected(&self, campaign: &Campaign) -> Vec<TestIndex> {
        let mut claims: Vec<_> =
            claims(self, campaign).filter(|(_, test)| is_due_for_dissection(&self.queue[*test])).collect();
        claims.sort_unstable();
        claims.into_iter().rev().map(|(_, test)| test).collect()
    }
}

/// A slow test waits until its mutants have cost as much as its dissection would.
fn is_due_for_dissection(stats: &TestStats) -> bool {
    !stats.is_dissected && stats.cost.run * DISSECTING_SLOWDOWN <= stats.energy.saturating_add(HEAD_START)
}

/// A test has a claim of its own, and one for each open branch that it is the cheapest way to. Those fade as any test
/// that passes the branch is mutated, so they favour code that few tests reach.
fn claims(scheduler: &Scheduler, campaign: &Campaign) -> impl Iterator<Item = (u64, TestIndex)> {
    let claim = |merit: u64, energy: u64| (merit << 52) / energy.saturating_add(HEAD_START);
    let mut for_branches = vec![0u64; campaign.progress().tests().len()];
    for (way, test) in scheduler.frontier.open().filter_map(|way| Some((way, scheduler.queue.top_rated(way)?))) {
        let sum = &mut for_branches[test.0 as usize];
        *sum = sum.saturating_add(claim(OPEN_BRANCH_MERIT, scheduler.queue.edge_energy(way)));
    }
    campaign.progress().corpus.indexed().zip(for_branches).map(move |((test, entry), for_branches)| {
        let stats = &scheduler.queue[test];
        // Most mutants of an input that is refused are refused in the same way.
        let valid = if entry.is_accepted { 3 } else { 1 };
        let whole = match entry.fails {
            true => claim(1, stats.energy),
            false => claim(merit(stats), stats.energy).saturating_add(for_branches).saturating_mul(valid),
        };
        (whole.saturating_mul(scheduler.proximity.boost(test)), test)
    })
}

/// The user's focus says better where the mutants should go.
fn neglected_seed(scheduler: &Scheduler, campaign: &Campaign) -> Option<TestIndex> {
    let seeds = || early_seeds(campaign).filter(|seed| !campaign.progress().corpus.entries[seed.0 as usize].fails);
    let energy = |seed: TestIndex| scheduler.queue[seed].energy;
    let seed = seeds().min_by_key(|seed| energy(*seed))?;
    let is_behind = seeds().map(energy).fold(0, u64::saturating_add) < scheduler.queue.total_energy() / SEED_SHARE;
    (!campaign.environment().chooses_code() && energy(seed) < WORK_OWED_TO_A_SEED && is_behind).then_some(seed)
}

/// Tests that are the cheapest way to some edge get most of the work, and more if their mutants have paid.
fn merit(stats: &TestStats) -> u64 {
    let unique = stats.top_rated_for.checked_ilog2().map_or(2, |magnitude| 6 + 2 * u64::from(magnitude));
    unique * (2 + u64::from(stats.finds.min(4)))
}
