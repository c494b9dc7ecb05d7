//! Which call of which function to carve, or which whole run to follow.

use alloc::{vec, vec::Vec};
use core::{cell::LazyCell, cmp::Reverse};
use spandrel_context::{Edge, Site};

use crate::events::{Job, Lift, Mapping, MappingChoice, TestIndex};
use crate::partition::Shard;
use crate::state::{BitSet, Campaign, FunctionState, Origin};

/// With more new functions than this, carving each before following a whole run is no longer the cheaper way.
const FEW_FUNCTIONS: usize = 20;
const FAVOURED_SEEDS: u32 = 8;
const MAX_EXACT_ROUNDS: u8 = 4;
/// Each share runs the unit once to find its branches, so many shares would be mostly that.
const MAX_SHARES: u32 = 8;

/// A test, how to map it, and the effort to spend.
type Choice = (TestIndex, Mapping, u8);

/// The function with the most uncovered code, backing off from those that have not paid.
pub(super) fn next_call(campaign: &Campaign) -> Option<Choice> {
    new_function(campaign).or_else(|| best_call(campaign, campaign.progress().functions.0.iter().collect()))
}

/// The smallest function that has never been carved, if there are only a few. It is the cheapest to explore, and the
/// larger ones that call it then have less left to do.
pub(super) fn new_function(campaign: &Campaign) -> Option<Choice> {
    let mut new = few_new_functions(campaign)?;
    new.sort_by_key(|(_, function)| function.uncovered);
    new.into_iter().find_map(|(&site, function)| {
        let (test, call) = untried_call(campaign, site, function)?;
        Some((test, Mapping::Match { function: site, call }, 0))
    })
}

fn few_new_functions(campaign: &Campaign) -> Option<Vec<(&Site, &FunctionState)>> {
    let new = campaign.progress().functions.0.iter().filter(|(_, function)| function.tried.is_empty());
    Some(new.take(FEW_FUNCTIONS + 1).collect::<Vec<_>>()).filter(|new| new.len() <= FEW_FUNCTIONS)
}

/// Whether another worker is at a first carve, or at a survey that one waits for. A whole run would repeat its work.
fn first_carves_are_under_way(campaign: &Campaign) -> bool {
    let progress = campaign.progress();
    let Some(new) = few_new_functions(campaign) else { return false };
    progress.agenda.open.values().any(|job| match job {
        Job::Survey(_) => !new.is_empty(),
        Job::Explore(unit) | Job::Lift(Lift { unit, .. }) => match unit.mapping {
            Mapping::Match { function, call: 0 } => {
                progress.functions.0.get(&function).is_some_and(|one| one.first_tried == Some(unit.test))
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

/// The test that has had the fewest rounds, and of those a seed, or the one with the most that is new to the solver.
pub(super) fn next_whole_run(campaign: &Campaign) -> Option<Choice> {
    if campaign.stretch().policy.mapping == MappingChoice::Auto && first_carves_are_under_way(campaign) {
        return None;
    }
    let open = campaign.progress().corpus.indexed().filter(|(test, standing)| {
        !standing.exact_settled && standing.exact_rounds < MAX_EXACT_ROUNDS && is_ours(campaign, *test, 0)
    });
    let forks = LazyCell::new(|| unseen_forks(campaign));
    let (test, standing) = open.max_by_key(|(test, standing)| {
        let news = (forks[test.0 as usize], standing.cheapest_for);
        let lead = campaign.pull(*test) >> (2 * standing.exact_rounds);
        (lead / 2, Reverse(standing.exact_rounds), is_early_seed(campaign, *test), news)
    })?;
    Some((test, Mapping::Exact, standing.exact_rounds))
}

/// For each test, the branches that it is the cheapest way to, of those that have gone only one way and that no
/// whole run has passed yet.
fn unseen_forks(campaign: &Campaign) -> Vec<u32> {
    let (progress, corpus) = (campaign.progress(), &campaign.progress().corpus);
    let mut seen = BitSet::default();
    for standing in corpus.standings.iter().filter(|standing| standing.exact_rounds > 0) {
        seen.add_all(&standing.edges);
    }
    let ways = progress.edges().iter().zip(0..).filter(|(edge, _)| edge.bucket == 0 && !edge.is_block());
    let mut ways: Vec<(Site, u32)> = ways.map(|(edge, number)| (edge.source(), number)).collect();
    ways.sort_unstable();
    let mut forks = vec![0; corpus.standings.len()];
    for branch in ways.chunk_by(|one, other| one.0 == other.0) {
        if let [(_, only_way)] = *branch
            && !seen.contains(only_way)
            && let Some(test) = corpus.cheapest_for(only_way)
        {
            forks[test.0 as usize] += 1;
        }
    }
    forks
}

/// A unit that its first round did not finish is large, so the workers divide each later round.
pub(super) fn first_share(campaign: &Campaign, effort: u8) -> Shard {
    let is_divided = effort > 0 && campaign.stretch().policy.symbolic;
    Shard { index: 0, count: if is_divided { campaign.stretch().workers.clamp(1, MAX_SHARES) } else { 1 } }
}

fn best_call(campaign: &Campaign, mut functions: Vec<(&Site, &FunctionState)>) -> Option<Choice> {
    // One is added because a function with no branch of its own may still decide one in its caller.
    functions.sort_by_cached_key(|(site, function)| {
        let promise = (u64::from(function.uncovered) + 1) * campaign.build().focus.weight(**site);
        Reverse((promise << 30) / (u64::from(function.fruitless) + 1).saturating_pow(3))
    });
    functions.into_iter().find_map(|(&site, function)| {
        let (test, call) = untried_call(campaign, site, function)?;
        Some((test, Mapping::Match { function: site, call }, 0))
    })
}

/// The newest test that found something in the function, else a later call, else the cheapest test that enters it.
pub(super) fn untried_call(campaign: &Campaign, site: Site, function: &FunctionState) -> Option<(TestIndex, u32)> {
    let progress = campaign.progress();
    let entry = progress.edge_number(Edge::block(site))?;
    let step = u64::from(site.module.0) << 32 | u64::from(site.offset);
    let is_untried = |test: TestIndex| {
        progress.corpus.standings.get(test.0 as usize).is_some_and(|standing| standing.edges.contains(entry))
            && !function.tried.contains(&test)
            && is_ours(campaign, test, step)
    };
    let finder = || function.finders.iter().rev().find(|test| is_untried(**test)).map(|test| (*test, 0));
    let cheapest = || {
        let untried = progress.corpus.indexed().filter(|(test, _)| is_untried(*test));
        untried.min_by_key(|(_, standing)| standing.cost).map(|(test, _)| (test, 0))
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
