//! Shares the work among the generators and the checks of mutants by what each has lately earned.

use core::cell::LazyCell;

use super::ledger::{Earner, Ledger, RUN_WORK};
use super::{Scheduler, alarms, parents, units};
use crate::events::{Job, Mapping, MappingChoice, Mutation, SystemGenerator, TestIndex, Unit};
use crate::partition::Shard;
use crate::state::Campaign;
use crate::system_test::Vary;

/// Batches are short while they pay, so that each new test soon has its turn. Long ones take less room in the journal.
pub(super) const SHORTEST_BATCH: u64 = 64 * RUN_WORK;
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
/// A few long mutants would take most of the time of quick runs, so only one batch in this many has them, and
/// then twice as many at each step of depth. The others' parts grow to twice the parent's size and this many bytes.
const BATCHES_PER_LONG_ONE: u64 = 8;
const FEWEST_BATCHES_PER_LONG_ONE: u64 = 2;
const SMALL_GROWTH_BYTES: u64 = 320;
/// The shares that go by recent yield. Each generator's floor comes on top.
const EARNED_SHARES: u128 = 1000;
/// Keeps one lucky job from looking like a rate.
const PRIOR_WORK: u64 = 1000 * RUN_WORK;

/// The shares that a generator keeps while it finds nothing.
fn floor(earner: Earner) -> u128 {
    match earner {
        Earner::Mutator => 400,
        Earner::Structure => 150,
        Earner::MatchSolver => 40,
        Earner::ExactSolver => 120,
        Earner::UnitFuzzer => 20,
        Earner::Guards => 70,
        Earner::Canaries => 330,
    }
}

pub(super) fn next(scheduler: &Scheduler, campaign: &Campaign, seed: u64) -> Option<Job> {
    let policy = &campaign.stretch().policy;
    let usage = usage(&scheduler.ledger);
    let mut order = [
        Earner::Mutator,
        Earner::Structure,
        Earner::MatchSolver,
        Earner::ExactSolver,
        Earner::Guards,
        Earner::Canaries,
    ];
    order.sort_by_key(|earner| usage[*earner as usize]);
    let carves = (policy.symbolic || policy.fuzz) && !campaign.is_throttled();
    let may_match = carves && policy.mapping != MappingChoice::Exact;
    let may_follow = carves && policy.mapping != MappingChoice::Match;
    if let Some(unit) = scheduler.next_share.filter(|_| may_follow && policy.symbolic) {
        return Some(Job::Explore(Unit { seed, fuzz: unit.fuzz && policy.fuzz, ..unit }));
    }
    let whole_run = LazyCell::new(|| units::next_whole_run(scheduler, campaign));
    let yields_to_whole_runs = || may_follow && scheduler.is_match_outdone(campaign) && whole_run.is_some();
    order.into_iter().find_map(|earner| {
        let (test, mapping, effort) = match earner {
            Earner::Mutator if policy.system != SystemGenerator::None => {
                return batch(scheduler, campaign, parents::choose(scheduler, campaign)?, earner, seed);
            }
            Earner::Structure if may_follow && policy.system == SystemGenerator::Mutator => {
                let test = parents::choose_structured(scheduler, campaign, seed)?;
                let (mapping, share) = (Mapping::Exact, Shard::ALONE);
                return match scheduler.queue[test].has_structure {
                    true => batch(scheduler, campaign, test, earner, seed),
                    false => {
                        Some(Job::Explore(Unit { test, mapping, symbolic: false, fuzz: false, effort: 0, share, seed }))
                    }
                };
            }
            Earner::Guards => return alarms::sample(scheduler, campaign),
            Earner::Canaries => return alarms::canaries(scheduler, campaign),
            Earner::MatchSolver if may_match && !yields_to_whole_runs() => units::next_call(scheduler, campaign)?,
            // A carve of one call is the cheaper tier, so the few functions that are new get theirs first.
            Earner::ExactSolver if may_follow => scheduler
                .hands_over_new_functions(campaign)
                .then(|| units::new_function(scheduler, campaign))
                .flatten()
                .or_else(|| *whole_run)?,
            _ => return None,
        };
        let fuzzer_is_due = usage[Earner::UnitFuzzer as usize] <= usage[earner as usize]
            || mapping == Mapping::Exact && units::is_early_seed(campaign, test);
        let fuzz = policy.fuzz && (fuzzer_is_due || !policy.symbolic);
        let share = units::first_share(campaign, effort);
        let effort = effort.max(scheduler.depth.steps().min(units::MAX_EFFORT));
        Some(Job::Explore(Unit { test, mapping, symbolic: policy.symbolic, fuzz, effort, share, seed }))
    })
}

/// How much of its share each generator has used. The one that has used least goes next.
fn usage(ledger: &Ledger) -> [u128; Earner::ALL.len()] {
    let accounts = Earner::ALL.map(|earner| ledger.account(earner));
    let rates = accounts.map(|account| {
        (u128::from(account.recent_gain) << 40) / u128::from(account.recent_work.saturating_add(PRIOR_WORK))
    });
    let all_rates = rates.iter().sum::<u128>().max(1);
    Earner::ALL.map(|earner| {
        let shares = floor(earner) + EARNED_SHARES * rates[earner as usize] / all_rates;
        u128::from(accounts[earner as usize].recent_work) / shares
    })
}

fn batch(scheduler: &Scheduler, campaign: &Campaign, parent: TestIndex, earner: Earner, seed: u64) -> Option<Job> {
    let progress = campaign.progress();
    let account = scheduler.ledger.account(earner);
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
    let per_long_one = (BATCHES_PER_LONG_ONE >> scheduler.depth.steps()).max(FEWEST_BATCHES_PER_LONG_ONE);
    // A server takes a long message in many reads, each of which stops for the tracer.
    let is_short = (stats.cost.is_quick || campaign.environment().port.is_some()) && !seed.is_multiple_of(per_long_one);
    let mut batch = Mutation {
        longest: if is_short { (2 * size + SMALL_GROWTH_BYTES) as u32 } else { u32::MAX },
        mix: Some(campaign.mix()?.0),
        parent,
        donors: progress.tests().len() as u32,
        tokens: progress.tokens().len() as u32,
        anatomies: if earner == Earner::Structure { progress.anatomies().all().len() as u32 } else { 0 },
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

    /// How many of the later 1,000 of 2,000 equal jobs each of `earners` gets, if only `finder`'s find anything.
    fn jobs(earners: &[Earner], finder: Option<Earner>) -> [usize; Earner::ALL.len()] {
        let (mut ledger, mut jobs) = (Ledger::default(), [0; Earner::ALL.len()]);
        for job in 0..2000 {
            ledger.fade();
            let next = earners.iter().copied().min_by_key(|one| usage(&ledger)[*one as usize]).unwrap();
            ledger.charge(next, 200 * RUN_WORK);
            ledger.credit(next, (finder == Some(next)).then_some(Edge::branch(ModuleId(0), 1, 2)).as_slice());
            jobs[next as usize] += usize::from(job >= 1000);
        }
        jobs
    }

    #[test]
    fn the_work_goes_where_it_pays_and_no_earner_starves() {
        let generators = &Earner::ALL[..Earner::Guards as usize];
        let dry = jobs(generators, None);
        for &finder in generators {
            let paid = jobs(generators, Some(finder));
            assert!(paid[finder as usize] > 500.max(dry[finder as usize]), "{finder:?}: {paid:?}");
            assert!(generators.iter().all(|&one| paid[one as usize] >= 10), "{finder:?}: {paid:?}");
        }
        let dry = jobs(&Earner::ALL, None);
        for finder in Earner::ALL {
            let paid = jobs(&Earner::ALL, Some(finder));
            assert!(paid[finder as usize] > 400.max(dry[finder as usize] * 3 / 2), "{finder:?}: {paid:?}");
            assert!(paid.iter().all(|&jobs| jobs >= 8), "{finder:?}: {paid:?}");
        }
    }
}
