//! What has been run under a checker, and what that has cost.

use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

use super::{Campaign, FoldError, Origin};
use crate::alarm::{Checker, Failure};
use crate::events::{Check, CheckRun, Checked, Environment, Job, OracleBuild, TestIndex};
use crate::outcome::Ending;
use crate::system_test::SystemTest;

#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CheckCost {
    pub runs: u64,
    pub guarded_blocks: u64,
    pub all_blocks: u64,
    pub timeouts: u64,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Checks {
    /// The first kept test that has not been given to the heap checker, and to the oracle build.
    pub next_for_heap: u32,
    pub next_for_oracle: u32,
    /// Of kept tests and lifts, and of samples.
    pub required: CheckCost,
    pub sampled: CheckCost,
    /// Runs that had canaries alone.
    pub with_canaries: u64,
}

impl Checks {
    pub(super) fn begin(&mut self, check: &Check) {
        let Check::Kept { test, left } = check else { return };
        for checker in left {
            let next = if *checker == Checker::Oracle { &mut self.next_for_oracle } else { &mut self.next_for_heap };
            *next = test.0.saturating_add(1);
        }
    }

    /// A new build must be checked again.
    pub(super) fn restart(&mut self) {
        (self.next_for_heap, self.next_for_oracle) = (0, 0);
    }
}

impl Campaign {
    /// Those that this stretch has, in the order in which they are asked.
    pub fn checkers(&self) -> Vec<Checker> {
        self.heap_checkers().chain(self.stretch.oracle.as_ref().map(|_| Checker::Oracle)).collect()
    }

    fn heap_checkers(&self) -> impl Iterator<Item = Checker> {
        let leaks = self.environment.leaks.then_some(Checker::Leaks);
        Checker::HEAP.into_iter().chain(leaks).filter(|_| self.build.checks_heap)
    }

    /// What counts as a failure from now on must be looked for in the tests that are kept already.
    pub(super) fn change_environment(&mut self, environment: &Environment) {
        if environment.leaks && !self.environment.leaks {
            self.progress.checks.next_for_heap = 0;
        }
        if environment.reference != self.environment.reference {
            self.progress.alarms.compare_anew();
        }
        if environment.fail_on != self.environment.fail_on || environment.reference != self.environment.reference {
            self.progress.corpus.entries.iter_mut().for_each(|entry| entry.surveyed = false);
        }
        let Environment { leaks, variables, support, .. } = &self.environment;
        if (leaks, variables, support) != (&environment.leaks, &environment.variables, &environment.support) {
            self.examine_files_again();
        }
        self.environment = environment.clone();
    }

    /// Another oracle build must see every test. What only the last one could confirm ends with it.
    pub(super) fn change_oracle(&mut self, oracle: Option<&OracleBuild>) {
        if oracle == self.stretch.oracle.as_ref() {
            return;
        }
        self.examine_files_again();
        let progress = &mut self.progress;
        progress.checks.next_for_oracle = 0;
        let by_oracle = Failure::Memory(Checker::Oracle);
        progress.alarms.waiting.retain(|suspect| suspect.symptom.failure != by_oracle);
        progress.jobs.open.retain(|_, job| match job {
            Job::Triage(suspect) if suspect.symptom.failure == by_oracle => {
                progress.alarms.open.remove(&suspect.symptom.id);
                false
            }
            Job::Check(Check::Kept { left, .. }) => {
                left.retain(|checker| *checker != Checker::Oracle);
                !left.is_empty()
            }
            _ => true,
        });
    }

    /// The test of the run `index` of those that a check has left.
    pub fn test_to_check(&self, check: &Check, index: u32) -> Option<SystemTest> {
        match check {
            Check::Kept { test, .. } => self.test(*test),
            Check::Sample(mutation) | Check::Canaries(mutation) => {
                self.mutant(mutation, mutation.next.checked_add(index)?)
            }
        }
    }

    /// The first kept test that some checker has yet to see, and those checkers.
    pub(crate) fn unchecked(&self) -> Option<(TestIndex, Vec<Checker>)> {
        let checks = &self.progress.checks;
        let heap = self.build.checks_heap.then_some(checks.next_for_heap);
        let oracle = self.stretch.oracle.as_ref().map(|_| checks.next_for_oracle);
        let test = heap.into_iter().chain(oracle).min()?;
        let mut left = if heap == Some(test) { self.heap_checkers().collect() } else { Vec::new() };
        left.extend((oracle == Some(test)).then_some(Checker::Oracle));
        ((test as usize) < self.progress.tests().len()).then_some((TestIndex(test), left))
    }

    /// How many system runs were made under a checker, triage aside, and how many kept tests still wait for theirs.
    pub fn check_counts(&self) -> (u64, u64) {
        let progress = &self.progress;
        let queued = self.unchecked().map_or(0, |(test, _)| progress.tests().len() - test.0 as usize);
        let begun = progress.jobs.open.values().filter(|job| matches!(job, Job::Check(Check::Kept { .. }))).count();
        let Checks { required, sampled, with_canaries, .. } = progress.checks;
        (required.runs + sampled.runs + with_canaries, (queued + begun) as u64)
    }

    pub(super) fn checked(&mut self, checked: &Checked) -> Result<(), FoldError> {
        let progress = &mut self.progress;
        let Some(Job::Check(check)) = progress.jobs.open.get_mut(&checked.job) else {
            return Err(FoldError::NoSuchJob(checked.job));
        };
        let origin = match check {
            Check::Kept { test, left } => {
                left.drain(..checked.runs.len().min(left.len()));
                progress.corpus.origins[test.0 as usize]
            }
            Check::Sample(mutation) | Check::Canaries(mutation) => {
                let runs = checked.uneventful.count() + checked.runs.len();
                mutation.next = mutation.next.saturating_add(runs as u32);
                mutation.end = mutation.end.saturating_sub(checked.skipped);
                Origin::Mutant { parent: mutation.parent, run: progress.counts.runs + runs as u64 }
            }
        };
        let is_sample = !matches!(check, Check::Kept { .. });
        progress.checks.with_canaries += checked.uneventful.count() as u64;
        let timeouts = checked.uneventful.endings.iter().filter(|(ending, _)| *ending == Ending::TimedOut);
        progress.counts.dropped.add("checked run: timed out", timeouts.map(|(_, runs)| u64::from(*runs)).sum());
        self.quick_runs.merge(&checked.quick);
        if check.runs_left() == 0 {
            progress.jobs.open.remove(&checked.job);
        }
        if let Some((test, symptom)) = &checked.caught {
            progress.alarms.suspect(test, symptom, origin);
        }
        self.count_checks(&checked.runs, is_sample);
        Ok(())
    }

    pub(super) fn count_checks(&mut self, runs: &[CheckRun], is_sample: bool) {
        let (checks, dropped) = (&mut self.progress.checks, &mut self.progress.counts.dropped);
        let cost = if is_sample { &mut checks.sampled } else { &mut checks.required };
        for run in runs {
            let timed_out = u64::from(run.ending == Ending::TimedOut);
            cost.runs += 1;
            cost.guarded_blocks += u64::from(run.guarded);
            cost.all_blocks += u64::from(run.guarded) + u64::from(run.unguarded);
            cost.timeouts += timed_out;
            dropped.add("checked run: timed out", timed_out);
            let shortfall = match run.checker {
                Checker::Leaks => "checked run: too much memory to search for leaks",
                _ => "checked run: too many blocks to guard them all",
            };
            dropped.add(shortfall, (run.unguarded > 0).into());
        }
    }
}
