//! Shares the work among the generators by what each has lately earned.

use alloc::vec::Vec;

use super::ledger::{Ledger, RUN_WORK};
use super::{Scheduler, parents, units};
use crate::events::{Job, Mapping, MappingChoice, Mutation, SystemGenerator, TestIndex, Unit};
use crate::state::{Campaign, Generator};
use crate::system_test::Vary;

/// Batches are short while they pay, so that each new test soon has its turn. Long ones take less room in the journal.
const SHORTEST_BATCH: u64 = 64 * RUN_WORK;
const LONGEST_BATCH: u64 = 16_384 * RUN_WORK;
const WORK_PER_DRY_BATCH: u64 = 4 * RUN_WORK;
/// However rich the finds, the number of batches grows only with the logarithm of the work, up to the longest.
const WORK_SO_FAR_PER_BATCH: u64 = 1024;
const FEWEST_MUTANTS: u64 = 8;
/// A batch has at most this many mutants, and one more for each so many runs before it. So a campaign of few runs has
/// room for its other jobs.
const FIRST_MUTANTS: u64 = 64;
const RUNS_PER_MUTANT: u64 = 8;
/// A batch that needs a snapshot of its own is this many times as long as the making of that.
const BATCH_PER_SNAPSHOT: u64 = 2;
/// A few long mutants would take most of the time of quick runs, so only one batch in this many has them. The others'
/// parts grow to twice the parent's size and this many bytes.
const BATCHES_PER_LONG_ONE: u64 = 8;
const SMALL_GROWTH_BYTES: u64 = 320;
/// The shares that go by recent yield. Each generator's floor comes on top.
const EARNED_SHARES: u128 = 1000;
/// Keeps one lucky job from looking like a rate.
const PRIOR_WORK: u64 = 1000 * RUN_WORK;

/// The shares that a generator keeps while it finds nothing.
fn floor(generator: Generator) -> u128 {
    match generator {
        Generator::Mutator => 500,
        Generator::MatchSolver => 40,
        Generator::ExactSolver => 120,
        Generator::UnitFuzzer => 20,
    }
}

pub(super) fn next(scheduler: &Scheduler, campaign: &Campaign, seed: u64) -> Option<Job> {
    let policy = &campaign.stretch().policy;
    let usage = usage(&scheduler.ledger);
    let mut order: Vec<Generator> = [Generator::Mutator, Generator::MatchSolver, Generator::ExactSolver].into();
    order.sort_by_key(|generator| usage[*generator as usize]);
    let carves = (policy.symbolic || policy.fuzz) && !campaign.is_throttled();
    let may_match = carves && policy.mapping != MappingChoice::Exact;
    let may_follow = carves && policy.mapping != MappingChoice::Match;
    if let Some(unit) = scheduler.next_share.filter(|_| may_follow && policy.symbolic) {
        return Some(Job::Explore(Unit { seed, fuzz: unit.fuzz && policy.fuzz, ..unit }));
    }
    order.into_iter().find_map(|generator| {
        let (test, mapping, effort) = match generator {
            Generator::Mutator if policy.system != SystemGenerator::None => {
                return batch(scheduler, campaign, parents::choose(scheduler, campaign)?, seed);
            }
            Generator::MatchSolver if may_match => units::next_call(scheduler, campaign)?,
            // A carve of one call is the cheaper tier, so the few functions that are new get theirs first.
            Generator::ExactSolver if may_follow => may_match
                .then(|| units::new_function(scheduler, campaign))
                .flatten()
                .or_else(|| units::next_whole_run(scheduler, campaign))?,
            _ => return None,
        };
        let fuzzer_is_due = usage[Generator::UnitFuzzer as usize] <= usage[generator as usize]
            || mapping == Mapping::Exact && units::is_early_seed(campaign, test);
        let fuzz = policy.fuzz && (fuzzer_is_due || !policy.symbolic);
        let share = units::first_share(campaign, effort);
        Some(Job::Explore(Unit { test, mapping, symbolic: policy.symbolic, fuzz, effort, share, seed }))
    })
}

/// How much of its share each generator has used. The one that has used least goes next.
fn usage(ledger: &Ledger) -> [u128; Generator::ALL.len()] {
    let accounts = Generator::ALL.map(|generator| ledger.account(generator));
    let rates = accounts.map(|account| {
        (u128::from(account.recent_gain) << 40) / u128::from(account.recent_work.saturating_add(PRIOR_WORK))
    });
    let all_rates = rates.iter().sum::<u128>().max(1);
    Generator::ALL.map(|generator| {
        let shares = floor(generator) + EARNED_SHARES * rates[generator as usize] / all_rates;
        u128::from(accounts[generator as usize].recent_work) / shares
    })
}

fn batch(scheduler: &Scheduler, campaign: &Campaign, parent: TestIndex, seed: u64) -> Option<Job> {
    let progress = campaign.progress();
    let account = scheduler.ledger.account(Generator::Mutator);
    let (stats, unread) = (&scheduler.queue[parent], &progress.corpus.entries[parent.0 as usize].unread);
    let mut vary = campaign.stretch().policy.vary;
    let for_drought = SHORTEST_BATCH + WORK_PER_DRY_BATCH * account.dry_jobs;
    let mut work = for_drought.max(account.work / WORK_SO_FAR_PER_BATCH).min(LONGEST_BATCH);
    let contents = Vary { args: false, env: false, ..vary };
    let reads_contents =
        || progress.donors()[parent.0 as usize].varying_parts(contents).iter().any(|part| !unread.contains(part));
    // Half of the work then goes to the mutants that can start from the parent's own snapshot.
    if vary != contents
        && stats.cost.is_mostly_start_up()
        && stats.content_energy <= stats.energy / 2
        && reads_contents()
    {
        (vary, work) = (contents, work.max(BATCH_PER_SNAPSHOT * stats.cost.of_snapshot()));
    }
    let size = progress.corpus.entries[parent.0 as usize].size;
    let is_short = stats.cost.is_quick && !seed.is_multiple_of(BATCHES_PER_LONG_ONE);
    let mut batch = Mutation {
        longest: if is_short { (2 * size + SMALL_GROWTH_BYTES) as u32 } else { u32::MAX },
        mix: Some(campaign.mix()?.0),
        parent,
        donors: progress.tests().len() as u32,
        tokens: progress.tokens().len() as u32,
        vary,
        unread: unread.clone(),
        seed,
        next: 0,
        end: 0,
    };
    let most = (FIRST_MUTANTS + progress.counts().runs / RUNS_PER_MUTANT).min(u32::MAX.into());
    batch.end = (work / scheduler.mutant_work(campaign, &batch)).clamp(FEWEST_MUTANTS, most) as u32;
    Some(Job::Mutate(batch))
}

#[cfg(test)]
mod tests {
    use spandrel_context::{Edge, ModuleId};

    use super::*;

    /// The part of 2,000 equal jobs that each generator gets, in percent, if only `finder`'s find anything.
    fn percents(finder: Option<Generator>) -> [usize; Generator::ALL.len()] {
        let (mut ledger, mut jobs) = (Ledger::default(), [0; Generator::ALL.len()]);
        for _ in 0..2000 {
            ledger.fade();
            let next = Generator::ALL.into_iter().min_by_key(|one| usage(&ledger)[*one as usize]).unwrap();
            ledger.charge(next, 200 * RUN_WORK);
            ledger.credit(next, (finder == Some(next)).then_some(Edge::branch(ModuleId(0), 1, 2)).as_slice());
            jobs[next as usize] += 1;
        }
        jobs.map(|count| count / 20)
    }

    #[test]
    fn the_work_goes_where_it_pays_and_no_generator_starves() {
        let dry = percents(None);
        for finder in Generator::ALL {
            let paid = percents(Some(finder));
            assert!(paid[finder as usize] > 50.max(dry[finder as usize]), "{finder:?}: {paid:?}");
            assert!(paid.iter().all(|&percent| percent > 0), "{finder:?}: {paid:?}");
        }
    }
}
