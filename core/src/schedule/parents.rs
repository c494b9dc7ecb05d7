//! Which test to mutate.

use alloc::vec::Vec;

use super::Scheduler;
use super::ledger::{Earner, RUN_WORK};
use super::queue::TestStats;
use super::units::early_seeds;
use crate::events::TestIndex;
use crate::state::{Campaign, Entry};

/// What a new test counts as having had, so that one of little merit waits behind a good one's second batch.
const HEAD_START: u64 = 64 * RUN_WORK;
/// Seeds are what real inputs look like, and many bugs lie one careful edit from them. So the early seeds get one part
/// in this many of the work, until each has had so much.
const SEED_SHARE: u64 = 8;
const WORK_OWED_TO_A_SEED: u64 = 4096 * RUN_WORK;

/// New tests always have the best claim, so learning their anatomies gets only one part in this many of the work that
/// goes to following them.
const DISSECTING_SHARE: u64 = 3;

/// The test that is furthest behind its fair share of the work. A new test has had none, and so comes soon.
pub(super) fn choose(scheduler: &Scheduler, campaign: &Campaign) -> Option<TestIndex> {
    neglected_seed(scheduler, campaign).or_else(|| Some(claims(scheduler, campaign).max()?.1))
}

/// The same among those that have a structure to follow, or may turn out to have one.
pub(super) fn choose_structured(scheduler: &Scheduler, campaign: &Campaign) -> Option<TestIndex> {
    let best = |may_dissect: bool| {
        let serves =
            |test: TestIndex| scheduler.queue[test].has_structure || may_dissect && !scheduler.queue[test].is_dissected;
        (neglected_seed(scheduler, campaign).filter(|seed| serves(*seed)))
            .or_else(|| Some(claims(scheduler, campaign).filter(|(_, test)| serves(*test)).max()?.1))
    };
    let may_dissect = scheduler.dissecting_work <= scheduler.ledger.account(Earner::Structure).work / DISSECTING_SHARE;
    best(may_dissect).or_else(|| best(true))
}

impl Scheduler {
    /// The tests that lack an anatomy, with those first that will soonest be parents.
    pub fn undissected(&self, campaign: &Campaign) -> Vec<TestIndex> {
        let mut claims: Vec<_> = claims(self, campaign).filter(|(_, test)| !self.queue[*test].is_dissected).collect();
        claims.sort_unstable();
        claims.into_iter().rev().map(|(_, test)| test).collect()
    }
}

fn claims(scheduler: &Scheduler, campaign: &Campaign) -> impl Iterator<Item = (u64, TestIndex)> {
    campaign.progress().corpus.indexed().map(|(test, entry)| {
        let stats = &scheduler.queue[test];
        let claim = (merit(entry, stats) << 52) / stats.energy.saturating_add(HEAD_START);
        (claim * scheduler.proximity.boost(test), test)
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
fn merit(entry: &Entry, stats: &TestStats) -> u64 {
    let unique = stats.top_rated_for.checked_ilog2().map_or(2, |magnitude| 6 + 2 * u64::from(magnitude));
    // Most mutants of an input that is refused are refused in the same way.
    let valid = if entry.is_accepted { 3 } else { 1 };
    let fertile = 2 + u64::from(stats.finds.min(4));
    if entry.fails { 1 } else { unique * valid * fertile }
}
