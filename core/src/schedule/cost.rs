//! What runs cost, in work that is counted and so the same on every machine.

use serde::{Deserialize, Serialize};

use super::ledger::{COMMAND_WORK, RUN_WORK, WORK_PER_MS};
use super::{Scheduler, timeout_ms};
use crate::events::{Mutation, Surveyed, SystemGenerator, TestIndex};
use crate::outcome::{Ending, Limit};
use crate::state::Campaign;
use crate::system_test::Vary;

/// Making a mutant, and putting the process back after it.
const QUICK_RUN_WORK: u64 = 300;
const STEPS_PER_WORK: u64 = 2;
const BYTES_PER_WORK: u64 = 32;
/// What the rare long mutants add to the mean.
const LONG_MUTANT_WORK: u64 = 900;
const SPAWN_WORK: u64 = 4 * RUN_WORK;
/// A fresh process, and its stack.
const FAILURE_WORK: u64 = 3 * RUN_WORK;
/// To fill the output or a file, or to start all the processes that are allowed.
const CAPPED_WORK: u64 = 200 * RUN_WORK;
/// A snapshot of its own takes a test this many start-ups.
const START_UPS_PER_SNAPSHOT: u64 = 4;

/// That of one mutant of a test.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cost {
    /// Paid by those whose arguments or variables have changed.
    pub start_up: u64,
    pub run: u64,
    pub is_quick: bool,
}

impl Default for Cost {
    fn default() -> Self {
        Self { start_up: 0, run: RUN_WORK, is_quick: false }
    }
}

impl Cost {
    pub(super) fn of(surveyed: &Surveyed, size: u64, edges: u64) -> Self {
        let effort = surveyed.effort;
        let is_quick = !effort.needs_fork && surveyed.spawned == 0;
        let process = if is_quick { QUICK_RUN_WORK } else { RUN_WORK + u64::from(surveyed.spawned) * SPAWN_WORK };
        let bytes = size.saturating_add(surveyed.output_bytes) / BYTES_PER_WORK;
        let bounded = |work: u64| work.min(u32::MAX.into());
        let run = process + bounded(effort.later_steps / STEPS_PER_WORK) + bounded(bytes) + edges / 8;
        Self { start_up: bounded(effort.start_up_steps / STEPS_PER_WORK), run, is_quick }
    }

    pub(super) fn of_mutant(self, vary: Vary) -> u64 {
        self.run + if vary.args || vary.env { self.start_up } else { 0 }
    }

    /// Whether mutants that keep the arguments are so much cheaper that they should have batches of their own.
    pub(super) fn is_mostly_start_up(self) -> bool {
        self.start_up > self.run.max(RUN_WORK)
    }

    pub(super) fn of_snapshot(self) -> u64 {
        self.start_up * START_UPS_PER_SNAPSHOT
    }
}

/// What a mutant that ended in this way has cost beyond the usual.
pub(super) fn extra_work(campaign: &Campaign, ending: Ending) -> u64 {
    match ending {
        Ending::Exited { .. } => 0,
        Ending::Signalled { .. } | Ending::Capped(Limit::Memory) => FAILURE_WORK,
        Ending::Capped(_) => CAPPED_WORK,
        Ending::TimedOut => timeout_ms(campaign).saturating_mul(WORK_PER_MS),
    }
}

impl Scheduler {
    pub(super) fn mutant_work(&self, campaign: &Campaign, batch: &Mutation) -> u64 {
        let is_outside = matches!(campaign.stretch().policy.system, SystemGenerator::Command(_));
        let cost = self.queue[batch.parent].cost;
        let for_length = if cost.is_quick && batch.longest == u32::MAX { LONG_MUTANT_WORK } else { 0 };
        cost.of_mutant(batch.vary) + if is_outside { COMMAND_WORK } else { for_length }
    }

    /// What a run that is much like `test` costs, beyond the making of its process.
    pub(super) fn run_work(&self, campaign: &Campaign, test: TestIndex, ending: Ending) -> u64 {
        let cost = self.queue[test].cost;
        extra_work(campaign, ending).saturating_add(cost.start_up + cost.run)
    }

    /// How many of a batch's mutants take about a millisecond, and at least 1.
    pub fn mutants_per_ms(&self, campaign: &Campaign, batch: &Mutation) -> u32 {
        (WORK_PER_MS / self.mutant_work(campaign, batch)).max(1) as u32
    }

    /// A batch keeps to its work, so it ends this much earlier for a mutant that has cost more than its share.
    pub fn mutants_displaced(&self, campaign: &Campaign, batch: &Mutation, ending: Ending) -> u32 {
        (extra_work(campaign, ending) / self.mutant_work(campaign, batch)).try_into().unwrap_or(u32::MAX)
    }
}
