//! Which test to mutate.

use crate::events::TestIndex;
use crate::state::{Campaign, Standing};

/// A timeout costs about as much as a batch of ordinary runs.
const BATCHES_PER_TIMEOUT: u64 = 1;
/// A test that costs this much runs at about half the speed of an empty one.
const HALVING_COST: u64 = 8192;

/// The test that is furthest behind its fair share of batches. A new test has had none, and so comes soon.
pub(super) fn choose(campaign: &Campaign) -> Option<TestIndex> {
    let claim = |standing: &Standing| {
        let had = u64::from(standing.batches) + BATCHES_PER_TIMEOUT * u64::from(standing.timeouts);
        (merit(standing) << 32) / (had + 1) / (1 + standing.cost / HALVING_COST)
    };
    campaign
        .progress()
        .corpus
        .indexed()
        .max_by_key(|(test, standing)| claim(standing) * campaign.pull(*test))
        .map(|(test, _)| test)
}

/// Tests that are the cheapest way to some edge get most of the work, and more if their mutants have paid.
fn merit(standing: &Standing) -> u64 {
    let unique = standing.cheapest_for.checked_ilog2().map_or(1, |magnitude| 6 + 2 * u64::from(magnitude));
    let fertile = 2 + u64::from(standing.finds.min(4));
    if standing.fails { 1 } else { unique * fertile }
}
