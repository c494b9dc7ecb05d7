//! Which call of which function to carve, or which whole run to follow.

use alloc::{vec, vec::Vec};
use core::cmp::Reverse;
use spandrel_context::{Edge, Site};

use super::Scheduler;
use super::carves::FunctionState;
use super::ledger::WORK_PER_MS;
use crate::events::{Job, Lift, Mapping, TestIndex};
use crate::partition::Shard;
use crate::state::{Campaign, Origin};

/// With more new functions than this, carving each before following a whole run is no longer the cheaper way.
const FEW_FUNCTIONS: usize = 20;
const FAVOURED_SEEDS: u32 = 8;
/// A whole run has one round at each effort.
pub(super) const MAX_EFFORT: u8 = 3;
/// Each share runs the unit once to find its branches, so many shares would be mostly that.
const MAX_SHARES: u32 = 8;
/// However short a test's runs are, its carve and its queries take as long as if they had this much more work.
const LEAST_RUN_COST: u64 = 2000;
/// The solver pays for such a test's runs with a long rest, so even a seed waits a round behind the quicker tests.
const SLOW_RUN_COST: u64 = 30 * WORK_PER_MS;

/// A test, how to map it, and the effort to spend.
type Choice = (TestIndex, Mapping, u8);

/// The function with the most uncovered code, backing off from those that have not paid.
pub(super) fn next_call(scheduler: &Scheduler, campaign: &Campaign) -> Option<Choice> {
    new_function(scheduler, campaign).or_else(|| best_call(scheduler, campaign, scheduler.functions.0.iter().collect()))
}

/// The smallest function that has never been carved, if there are only a few. It is the cheapest to explore, and the
/// larger ones that call it then have less left to do.
pub(super) fn new_function(scheduler: &Scheduler, campaign: &Campaign) -> Option<Choice> {
    let mut new = few_new_functions(scheduler)?;
    new.sort_by_key(|(_, function)| function.uncovered);
    new.into_iter().find_map(|(&site, function)| {
        let (test, call) = untried_call(scheduler, campaign, site, function)?;
        Some((test, Mapping::Match { function: site, call }, 0))
    })
}

fn few_new_functions(scheduler: &Scheduler) -> Option<Vec<(&Site, &FunctionState)>> {
    let new = scheduler.functions.0.iter().filter(|(_, function)| function.tried.is_empty());
    Some(new.take(FEW_FUNCTIONS + 1).collect::<Vec<_>>()).filter(|new| new.len() <= FEW_FUNCTIONS)
}

/// Whether another worker is at a first carve, or at a survey that one waits for. A whole run would repeat its work.
fn first_carves_are_under_way(scheduler: &Scheduler, campaign: &Campaign) -> bool {
    let progress = campaign.progress();
    let Some(new) = few_new_functions(scheduler) else { return false };
    progress.jobs.open.values().any(|job| match job {
        Job::Survey(_) => !new.is_empty(),
        Job::Explore(unit) | Job::Lift(Lift { unit, .. }) => match unit.mapping {
            Mapping::Match { function, call: 0 } => {
                scheduler.functions.0.get(&function).is_some_and(|one| one.first_tried == Some(unit.test))
            }
            _ => false,
        },
        _ => false,
    })
}

/// Seeds are what real inputs look like, and shorter mutants soon take over their edges. A large corpus of them must
/// not keep the finds waiting, so only the first few are favoured.
pub(super) fn is_early_seed(campaign: &Campaign, test: TestIndex) -> bool {
    test.0 < FAVOURED_SEEDS && matches!(campaign.progress().origins()[test.0 as usize], Origin::Seed(_))
}

pub(super) fn early_seeds(campaign: &Campaign) -> impl Iterator<Item = TestIndex> {
    let first = 0..FAVOURED_SEEDS.min(campaign.progress().tests().len() as u32);
    first.map(TestIndex).filter(|test| is_early_seed(campaign, *test))
}

/// The test that has had the fewest rounds, and of those a seed, or the one with the most that is new to the solver
/// for what its runs cost.
pub(super) fn next_whole_run(scheduler: &Scheduler, campaign: &Campaign) -> Option<Choice> {
    if scheduler.hands_over_new_functions(campaign) && first_carves_are_under_way(scheduler, campaign) {
        return None;
    }
    let (queue, tests) = (&scheduler.queue, campaign.progress().tests().len());
    let open = (0..tests as u32).map(TestIndex).filter(|&test| {
        !queue[test].exact_settled && queue[test].exact_rounds <= MAX_EFFORT && is_ours(campaign, test, 0)
    });
    let mut unseen = vec![0u32; tests];
    for test in scheduler.frontier.unseen().filter_map(|way| queue.top_rated(way)) {
        unseen[test.0 as usize] += 1;
    }
    let test = open.max_by_key(|&test| {
        let unseen_for_cost = (u64::from(unseen[test.0 as usize]) << 32) / (queue[test].cost.run + LEAST_RUN_COST);
        let (rounds, news) = (queue[test].exact_rounds, (unseen_for_cost, queue[test].top_rated_for));
        let lead = scheduler.proximity.boost(test) >> (2 * rounds);
        // One that only repeats the edges of cheaper tests, or their counts, comes after those have had a second round.
        let turn = rounds + u8::from(news.1 == 0 && !is_early_seed(campaign, test));
        let turn = turn + u8::from(queue[test].cost.run > SLOW_RUN_COST);
        (lead / 2, Reverse(turn), is_early_seed(campaign, test), news)
    })?;
    Some((test, Mapping::Exact, queue[test].exact_rounds))
}

/// A unit that its first round did not finish is large, so the workers divide each later round.
pub(super) fn first_share(campaign: &Campaign, effort: u8) -> Shard {
    let is_divided = effort > 0 && campaign.stretch().policy.symbolic;
    Shard { index: 0, count: if is_divided { campaign.stretch().workers.clamp(1, MAX_SHARES) } else { 1 } }
}

fn best_call(
    scheduler: &Scheduler,
    campaign: &Campaign,
    mut functions: Vec<(&Site, &FunctionState)>,
) -> Option<Choice> {
    // One is added because a function with no branch of its own may still decide one in its caller.
    functions.sort_by_cached_key(|(site, function)| {
        let promise = (u64::from(function.uncovered) + 1) * campaign.build().focus.weight(**site);
        Reverse((promise << 30) / (u64::from(function.fruitless) + 1).saturating_pow(3))
    });
    functions.into_iter().find_map(|(&site, function)| {
        let (test, call) = untried_call(scheduler, campaign, site, function)?;
        Some((test, Mapping::Match { function: site, call }, 0))
    })
}

/// The newest test that found something in the function, else a later call, else the cheapest test that enters it.
pub(super) fn untried_call(
    scheduler: &Scheduler,
    campaign: &Campaign,
    site: Site,
    function: &FunctionState,
) -> Option<(TestIndex, u32)> {
    let progress = campaign.progress();
    let first_block = progress.edge_number(Edge::block(site))?;
    let step = u64::from(site.module.0) << 32 | u64::from(site.offset);
    let is_untried = |test: TestIndex| {
        progress.corpus.entries.get(test.0 as usize).is_some_and(|entry| entry.edges.contains(first_block))
            && !function.tried.contains(&test)
            && is_ours(campaign, test, step)
    };
    let finder = || progress.finders(site).iter().rev().find(|test| is_untried(**test)).map(|test| (*test, 0));
    let cheapest = || {
        let untried = progress.corpus.indexed().filter(|(test, _)| is_untried(*test));
        untried.min_by_key(|(test, _)| scheduler.queue[*test].weight).map(|(test, _)| (test, 0))
    };
    finder().or_else(|| function.later_calls.front().copied()).or_else(cheapest)
}

/// Units of the tests that shards share are divided by the hash. Those of a shard's own finds stay with it too,
/// since the owner may have had a test as good, and so never imported this one.
fn is_ours(campaign: &Campaign, test: TestIndex, step: u64) -> bool {
    let corpus = &campaign.progress().corpus;
    matches!(corpus.origins[test.0 as usize], Origin::Mutant { .. } | Origin::Lift { .. } | Origin::Afl(_))
        || campaign.stretch().policy.shard.owns(corpus.keys[test.0 as usize].then(step))
}
