//! When to check a test and when to confirm a hang. Each takes a bounded share of the search's work, but for the checks
//! of mutants, which compete with the generators.

use alloc::boxed::Box;

use super::ledger::WORK_PER_MS;
use super::{Scheduler, hangs};
use crate::alarm::{Checker, Failure};
use crate::events::{Check, Job, Mutation, Suspect};
use crate::heap_error::Guard;
use crate::state::{Campaign, CheckCost, Origin};

/// Each may cost one part in this many of what the search has cost.
const REQUIRED_SHARE: u64 = 8;
const HANG_SHARE: u64 = 25;
const URGENT_HANG_SHARE: u64 = 8;
/// So that a short campaign checks all that it keeps.
const CHECK_ADVANCE_MICROS: u64 = 1_000_000;
/// The first hangs are confirmed whatever the share. More than these are an interpreter's.
const FREE_HANGS: u64 = 3;
/// A hang takes seconds to confirm, and the search's first seconds are its best.
const FIRST_HANG_MICROS: u64 = 20_000_000;
/// Early on, the surveys and checks of a few finds would pass for a stall.
const MIN_STALL_RUNS: u64 = 500;
const SAMPLED_MUTANTS: u32 = 16;
/// Errors before a block are the rarer, so one sampled mutant in this many is checked on that side. As many are
/// searched for leaks, if that is asked for.
const MUTANTS_PER_GUARD_BEFORE: u32 = 4;

/// Estimates, since the clock must not steer a campaign.
const CHECK_MICROS: u64 = 1200;
const GUARD_MICROS: u64 = 13;
const BLOCKS_PER_MICRO: u64 = 4;

/// A run with canaries costs about this many ordinary ones.
pub(super) const CANARY_SLOWDOWN: u64 = 2;
/// A checked run is given this many times the limit of an ordinary one.
pub const CHECK_SLOWDOWN: u32 = 4;

/// A run that outlasts this is taken never to end.
pub fn hang_limit_ms(timeout_ms: u64) -> u64 {
    timeout_ms.saturating_mul(10).max(5000)
}

/// That of the run `index` of those that a check has left, unless it depends on the run.
pub fn checker(campaign: &Campaign, check: &Check, index: u32) -> Option<Checker> {
    match check {
        Check::Kept { left, .. } => left.get(index as usize).copied(),
        Check::Sample(mutation) => Some(match mutation.next.checked_add(index)? % MUTANTS_PER_GUARD_BEFORE {
            1 => Checker::Heap(Guard::Before),
            3 if campaign.environment().leaks => Checker::Leaks,
            _ => Checker::Heap(Guard::After),
        }),
        Check::Canaries(_) => None,
    }
}

pub(super) fn waiting_crash(campaign: &Campaign) -> Option<Job> {
    let waiting = &campaign.progress().alarms.waiting;
    waiting.iter().find(|suspect| suspect.symptom.failure != Failure::Hang).cloned().map(Box::new).map(Job::Triage)
}

/// The check or hang whose turn it is. Shares do not bind when there is nothing else to do.
pub(super) fn next(scheduler: &Scheduler, campaign: &Campaign, is_idle: bool) -> Option<Job> {
    hang(scheduler, campaign, is_idle).or_else(|| kept_test(scheduler, campaign, is_idle))
}

fn kept_test(scheduler: &Scheduler, campaign: &Campaign, is_idle: bool) -> Option<Job> {
    let (test, left) = campaign.unchecked()?;
    let progress = campaign.progress();
    let is_seed = matches!(progress.origins()[test.0 as usize], Origin::Seed(_));
    let allowance = CHECK_ADVANCE_MICROS + search_micros(scheduler) / REQUIRED_SHARE;
    let is_due = is_idle || is_seed || check_micros(campaign, progress.checks.required) <= allowance;
    is_due.then_some(Job::Check(Check::Kept { test, left }))
}

pub(super) fn sample(scheduler: &Scheduler, campaign: &Campaign) -> Option<Job> {
    let batch = scheduler.unsampled.as_ref().filter(|_| campaign.build().checks_heap)?;
    let end = batch.end.min(batch.next.saturating_add(SAMPLED_MUTANTS));
    Some(Job::Check(Check::Sample(Mutation { end, ..batch.clone() })))
}

pub(super) fn canaries(scheduler: &Scheduler, campaign: &Campaign) -> Option<Job> {
    let batch = scheduler.unchecked.as_ref().filter(|_| campaign.build().checks_heap)?;
    Some(Job::Check(Check::Canaries(batch.clone())))
}

/// That of all samples so far.
pub(super) fn sampling_work(campaign: &Campaign) -> u64 {
    check_micros(campaign, campaign.progress().checks.sampled).saturating_mul(WORK_PER_MS / 1000)
}

fn hang(scheduler: &Scheduler, campaign: &Campaign, is_idle: bool) -> Option<Job> {
    let (progress, alarms) = (campaign.progress(), &campaign.progress().alarms);
    let hangs = alarms.waiting.iter().filter(|suspect| suspect.symptom.failure == Failure::Hang);
    let is_under_way = |job: &Job| matches!(job, Job::Triage(suspect) if suspect.symptom.failure == Failure::Hang);
    if hangs.clone().next().is_none() || progress.jobs.open.values().any(is_under_way) {
        return None;
    }
    let raised = alarms.raised.iter().filter(|alarm| alarm.symptom.failure == Failure::Hang).count() as u64;
    // Shortening a hang costs up to half as much as confirming it.
    let one_hang_ms = hang_limit_ms(super::timeout_ms(campaign)) / 2 * 3;
    let is_urgent = campaign.stretch().until_alarm || has_stalled(campaign);
    let advance_ms = one_hang_ms.saturating_mul(raised.min(FREE_HANGS - 1)).saturating_add(one_hang_ms / 2);
    let (advance_ms, share) = if is_urgent { (advance_ms, URGENT_HANG_SHARE) } else { (0, HANG_SHARE) };
    let is_due = (is_urgent || search_micros(scheduler) >= FIRST_HANG_MICROS)
        && scheduler.hang_ms <= advance_ms.saturating_add(search_micros(scheduler) / 1000 / share);
    likeliest_hang(campaign, |suspect| is_idle || is_due || matches!(suspect.origin, Origin::Seed(_)))
}

pub(super) fn likeliest_hang(campaign: &Campaign, is_due: impl Fn(&Suspect) -> bool) -> Option<Job> {
    let waiting = campaign.progress().alarms.waiting.iter();
    let due = waiting.filter(|suspect| suspect.symptom.failure == Failure::Hang && is_due(suspect));
    due.min_by_key(|suspect| hangs::doubt(campaign, &suspect.test, &suspect.symptom))
        .cloned()
        .map(Box::new)
        .map(Job::Triage)
}

/// Whether the last third of the runs has covered nothing new.
fn has_stalled(campaign: &Campaign) -> bool {
    let progress = campaign.progress();
    let last_find = progress.origins().iter().rev().find_map(|origin| match origin {
        Origin::Mutant { run, .. } | Origin::Lift { run, .. } => Some(*run),
        _ => None,
    });
    last_find.unwrap_or(0) + MIN_STALL_RUNS < progress.counts().runs / 3 * 2
}

fn search_micros(scheduler: &Scheduler) -> u64 {
    scheduler.ledger.search_work() / (WORK_PER_MS / 1000)
}

fn check_micros(campaign: &Campaign, cost: CheckCost) -> u64 {
    let timeout_micros = super::timeout_ms(campaign).saturating_mul(1000 * u64::from(CHECK_SLOWDOWN));
    let runs = cost.runs * CHECK_MICROS + cost.all_blocks / BLOCKS_PER_MICRO + cost.guarded_blocks * GUARD_MICROS;
    runs.saturating_add(cost.timeouts.saturating_mul(timeout_micros))
}
