//! Chooses the next job: a pure function of the state, and of accounts that the scheduler keeps of the same events.
//! No replay needs any of it, so all of it may be tuned.

mod accounts;
mod alarms;
mod backoff;
mod carves;
mod cost;
mod depth;
mod differences;
mod focus;
mod frontier;
mod generators;
mod hangs;
mod ledger;
mod parents;
mod proximity;
mod queue;
mod substitutes;
mod units;

pub use alarms::{CHECK_SLOWDOWN, checker, hang_limit_ms};
pub use differences::is_difference_due;
pub use hangs::is_news;

use serde::{Deserialize, Serialize};
use spandrel_context::{Attempt, Goal};

use crate::alarm::Failure;
use crate::events::{Issued, Job, JobId, Mapping, Mutation, Unit};
use crate::random::Random;
use crate::state::{Campaign, Origin};

/// The limit of a seed's run when the user gives none.
const SEED_TIMEOUT_MS: u64 = 1000;
const MIN_TIMEOUT_MS: u64 = 30;
const TIMEOUT_PER_SEED_TIME: u64 = 8;
/// The most system runs that a job of each kind may make.
const SURVEY_RUNS: u32 = 3;
const EXPLORE_RUNS: u32 = 16;
const TRIAGE_RUNS: u32 = 400;
/// Its own, and one for each checker.
const FAULT_LIFT_RUNS: u32 = 4;

/// Which jobs are still wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Searching,
    /// A limit has been reached, and the verdict rests on the failures that were seen: timeouts are judged too.
    Judging,
    /// The same, but an alarm has settled the verdict. A crash that was seen still becomes one.
    Closing,
}

impl Phase {
    /// Whether the job goes on past a limit.
    pub fn waits_for(self, job: &Job) -> bool {
        matches!(job, Job::Triage(suspect) if self == Phase::Judging || suspect.symptom.failure != Failure::Hang)
    }
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Scheduler {
    ledger: ledger::Ledger,
    queue: queue::Queue,
    functions: carves::Functions,
    frontier: frontier::Frontier,
    proximity: proximity::Proximity,
    backoff: backoff::Backoff,
    depth: depth::Depth,
    substitutes: substitutes::Substitutes,
    /// Of the round that is being divided among the workers.
    next_share: Option<Unit>,
    /// The latest batch of mutants, until the heap checker has sampled it.
    unsampled: Option<Mutation>,
    /// The latest that has ended, until it has been run with canaries.
    unchecked: Option<Mutation>,
    /// That of learning anatomies for the mutator.
    dissecting_work: u64,
    /// An estimate of what the triage of hangs has taken.
    hang_ms: u64,
}

impl Scheduler {
    /// The job that an idle worker should do, if there is one now.
    pub fn next(&self, campaign: &Campaign, phase: Phase) -> Option<Issued> {
        let progress = campaign.progress();
        let spent = progress.counts().runs + campaign.runs_promised();
        let runs_left = match phase {
            Phase::Searching => {
                campaign.stretch().own_run_limit().map_or(u64::MAX, |limit| limit.saturating_sub(spent))
            }
            Phase::Judging | Phase::Closing => 0,
        };
        let issue = |id: JobId, job: &Job, is_new: bool| Issued {
            id,
            job: is_new.then(|| job.clone()),
            coverage: progress.edges().len() as u32,
            runs: if phase.waits_for(job) { TRIAGE_RUNS } else { u64::from(runs_wanted(job)).min(runs_left) as u32 },
            timeout_ms: timeout_ms(campaign),
        };
        let affordable = |job: &Job| runs_left > 0 || phase.waits_for(job);
        let mut unassigned = progress.jobs.open.iter().filter(|(id, _)| !campaign.is_assigned(**id));
        if let Some((id, job)) = unassigned.find(|(_, job)| affordable(job)) {
            return Some(issue(*id, job, false));
        }
        // A hang takes seconds to confirm, so those of crash files wait until every file has run.
        let file = |hangs: bool| {
            let suspect = campaign.suspect_files().find(|suspect| (suspect.symptom.failure == Failure::Hang) == hangs);
            suspect.map(|suspect| Job::Triage(suspect.clone().into()))
        };
        let job = alarms::waiting_crash(campaign).or_else(|| file(false)).or_else(|| match phase {
            Phase::Searching if runs_left > 0 => new_job(self, campaign).or_else(|| file(true)),
            Phase::Judging => alarms::likeliest_hang(campaign, |_| true).or_else(|| file(true)),
            _ => None,
        })?;
        Some(issue(progress.jobs.next_id, &job, true))
    }

    /// Whether a run is news for taking any edge more often, and not only for turning a loop more often.
    pub fn counts_every_edge(&self) -> bool {
        self.depth.counts_every_edge()
    }

    /// Whether whole runs leave a function that no run has entered before to match mapping, as the cheaper tier.
    pub fn hands_over_new_functions(&self, campaign: &Campaign) -> bool {
        campaign.stretch().policy.has_both_tiers() && !self.is_match_outdone(campaign)
    }

    /// Only match mapping can aim at the functions that the user has chosen.
    fn is_match_outdone(&self, campaign: &Campaign) -> bool {
        self.ledger.is_match_outdone() && !campaign.environment().chooses_code()
    }

    /// Whether a goal is neither reached nor given up.
    pub fn wants(&self, campaign: &Campaign, goal: Goal, mapping: Mapping) -> bool {
        let progress = campaign.progress();
        !progress.has_reached(goal) && !self.backoff.has_given_up(goal, mapping, progress.counts().contexts)
    }

    /// Whether this exploration should make an attempt, given the focus and how often it has failed.
    pub fn is_due(&self, campaign: &Campaign, attempt: Attempt, unit: &Unit) -> bool {
        self.backoff.allow(attempt, unit) && proximity::is_in_focus(campaign, attempt.goal, unit.mapping)
    }
}

/// The limit of one ordinary run.
pub fn timeout_ms(campaign: &Campaign) -> u64 {
    campaign.stretch().timeout_ms.unwrap_or(match campaign.slowest_seed_micros() {
        0 => SEED_TIMEOUT_MS,
        micros => (micros.saturating_mul(TIMEOUT_PER_SEED_TIME) / 1000).max(MIN_TIMEOUT_MS),
    })
}

/// Whether every seed has run, and none read anything that may vary, so that no test could behave otherwise.
pub fn is_futile(campaign: &Campaign) -> bool {
    let (progress, vary) = (campaign.progress(), campaign.stretch().policy.vary);
    // Reading an argument or a variable takes no system call, so only a search can tell.
    let can_tell = !vary.args && !vary.env && progress.counts().jobs_set_aside == 0;
    can_tell && !progress.counts().input_used && next_survey(campaign).is_none() && !is_timing_seeds(campaign)
}

fn new_job(scheduler: &Scheduler, campaign: &Campaign) -> Option<Job> {
    if let Some(survey) = next_survey(campaign) {
        return Some(survey);
    }
    if is_timing_seeds(campaign) || campaign.environment().only_triages {
        return None;
    }
    let progress = campaign.progress();
    let policy = &campaign.stretch().policy;
    let stream = progress.jobs.next_id.0 ^ u64::from(policy.shard.index) << 48;
    alarms::next(scheduler, campaign, false)
        .or_else(|| {
            let seed = Random::new(policy.seed, stream).bits();
            focus::next(scheduler, campaign, seed)
                .or_else(|| generators::next(scheduler, campaign, seed))
                .filter(|_| !is_futile(campaign))
        })
        .or_else(|| alarms::next(scheduler, campaign, true))
}

fn next_survey(campaign: &Campaign) -> Option<Job> {
    campaign.progress().corpus.indexed().find(|(_, entry)| !entry.surveyed).map(|(test, _)| Job::Survey(test))
}

/// The seeds set the limit of every later run, so nothing else starts until they have run.
fn is_timing_seeds(campaign: &Campaign) -> bool {
    let progress = campaign.progress();
    let is_seed = |index: u32| matches!(progress.origins()[index as usize], Origin::Seed(_));
    progress.jobs.open.values().any(|job| matches!(job, Job::Survey(test) if is_seed(test.0)))
}

fn runs_wanted(job: &Job) -> u32 {
    match job {
        Job::Survey(_) => SURVEY_RUNS,
        Job::Mutate(mutation) => mutation.end.saturating_sub(mutation.next).max(1),
        Job::Explore(_) => EXPLORE_RUNS,
        Job::Lift(lift) => {
            let runs = |goal| if let Goal::Fault { .. } = goal { FAULT_LIFT_RUNS } else { 1 };
            lift.candidates.iter().map(|candidate| runs(candidate.goal)).sum::<u32>().max(1)
        }
        Job::Check(check) => check.runs_left().max(1),
        Job::Triage(_) => TRIAGE_RUNS,
    }
}
