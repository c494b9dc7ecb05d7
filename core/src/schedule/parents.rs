//! Which test to mutate.

use super::units::is_early_seed;
use crate::events::TestIndex;
use crate::state::{Campaign, Origin, Standing};

const MUTANTS_PER_TIMEOUT: u64 = 150;
/// What a new test counts as having had, so that one of little merit waits behind a good one's second batch.
const HEAD_START: u64 = 64;
/// Seeds are what real inputs look like, and many bugs lie one careful edit from them.
const SEED_FAVOUR: u64 = 4;
/// Among hundreds of finds that is still too little. So the early seeds get one part in this many of all mutants,
/// until each has had so many.
const SEED_SHARE: u64 = 8;
const MUTANTS_OWED_TO_A_SEED: u64 = 4096;
/// A test that costs this much runs at about half the speed of an empty one.
const HALVING_COST: u64 = 2048;

/// The test that is furthest behind its fair share of mutants. A new test has had none, and so comes soon.
pub(super) fn choose(campaign: &Campaign) -> Option<TestIndex> {
    if let Some(seed) = neglected_seed(campaign) {
        return Some(seed);
    }
    let claim = |standing| (merit(standing) << 32) / (had(standing) + HEAD_START) / (1 + standing.cost / HALVING_COST);
    let favour = |test: TestIndex| match campaign.progress().origins()[test.0 as usize] {
        Origin::Seed(_) => SEED_FAVOUR,
        _ => 1,
    };
    campaign
        .progress()
        .corpus
        .indexed()
        .max_by_key(|(test, standing)| claim(standing) * favour(*test) * campaign.pull(*test))
        .map(|(test, _)| test)
}

fn had(standing: &Standing) -> u64 {
    standing.mutants + MUTANTS_PER_TIMEOUT * u64::from(standing.timeouts)
}

/// A focus says better where the mutants should go.
fn neglected_seed(campaign: &Campaign) -> Option<TestIndex> {
    let corpus = &campaign.progress().corpus;
    let seeds = || corpus.indexed().filter(|(test, standing)| is_early_seed(campaign, *test) && !standing.fails);
    let (seed, least) = seeds().min_by_key(|(_, standing)| had(standing))?;
    let is_behind = || {
        let theirs: u64 = seeds().map(|(_, standing)| had(standing)).sum();
        SEED_SHARE * theirs < corpus.standings.iter().map(had).sum()
    };
    (campaign.build().focus.functions.is_empty() && had(least) < MUTANTS_OWED_TO_A_SEED && is_behind()).then_some(seed)
}

/// Tests that are the cheapest way to some edge get most of the work, and more if their mutants have paid.
fn merit(standing: &Standing) -> u64 {
    let unique = standing.cheapest_for.checked_ilog2().map_or(2, |magnitude| 6 + 2 * u64::from(magnitude));
    // Most mutants of an input that is refused are refused in the same way.
    let valid = if standing.is_accepted { 3 } else { 1 };
    let fertile = 2 + u64::from(standing.finds.min(4));
    if standing.fails { 1 } else { unique * valid * fertile }
}
