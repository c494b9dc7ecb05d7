//! Running tests under a checker, to catch errors that raise no signal.

use std::mem::{replace, take};

use anyhow::{Context, Result};
use spandrel_core::alarm::{Checker, Symptom};
use spandrel_core::events::{Check, CheckRun, Checked, Mutation, Way};
use spandrel_core::heap_error::Guard;
use spandrel_core::outcome::Ending;
use spandrel_core::schedule;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::Screening;

use super::mutate::count_verdict;
use super::pace::Pace;
use super::walk::Walk;
use super::{Budget, Worker, is_passed_over, ran_to_its_end};
use crate::program::{Screener, checked_limit};

/// A check with canaries keeps to its work, so each run with guards takes the place of this much of it.
const GUARDED_RUN_MS: u32 = 3;

impl Worker {
    pub(super) fn check(&mut self, budget: Budget, check: &Check) -> Result<()> {
        if let Check::Canaries(mutants) = check {
            return self.check_with_canaries(budget, mutants);
        }
        let (mut runs, mut pace) = (Vec::new(), Pace::new());
        for index in 0..check.runs_left().min(budget.runs) {
            if pace.must_stop(&self.link) {
                break;
            }
            let subject =
                self.campaign.test_to_check(check, index).zip(schedule::checker(&self.campaign, check, index));
            let (test, checker) = subject.context("the job's test is missing")?;
            let (run, symptom) = self.examine(&test, checker, budget)?;
            runs.push(run);
            let caught = symptom.filter(|symptom| self.is_news(&test, symptom)).map(|symptom| (test, symptom));
            if caught.is_some() || pace.is_report_due(self.reported) {
                self.report(Checked { job: budget.job, runs: take(&mut runs), caught, ..Checked::default() })?;
            }
        }
        if runs.is_empty() { Ok(()) } else { self.report(Checked { job: budget.job, runs, ..Checked::default() }) }
    }

    /// Canaries only tell that something is amiss. The run with guards that follows is the one that counts.
    fn check_with_canaries(&mut self, budget: Budget, mutants: &Mutation) -> Result<()> {
        let limit = checked_limit(budget.timeout);
        let source = self.campaign.batch(mutants).context("the job's test is missing")?;
        let per_ms = self.scheduler.mutants_per_ms(&self.campaign, mutants);
        let mut screener = Screener::new(Screening::Canaries, per_ms, limit);
        let (mut walk, mut checked) = (Walk::new(mutants, budget), Checked { job: budget.job, ..Checked::default() });
        while let Some(numbers) = walk.step(&self.link) {
            let number = numbers.start;
            let make = |number| source.mutant(&self.campaign, number).context("the batch's donors are missing");
            let (test, verdict) = screener.take(&mut self.tracer, numbers, make)?;
            let (ending, damaged) = match count_verdict(verdict, &mut checked.quick) {
                Some(ending) => (ending, None),
                None => self.tracer.run_with_canaries(&test, limit)?,
            };
            let mut skipped = self.scheduler.mutants_displaced(&self.campaign, mutants, ending);
            // A run that was cut off may end otherwise in a replay, so it shares its digest with no other.
            let is_cut_off = !ran_to_its_end(ending);
            if is_cut_off && checked.uneventful.count() > 0 {
                self.report(replace(&mut checked, Checked { job: budget.job, ..Checked::default() }))?;
            }
            // The use of a pointer from a freed block, which holds a pattern, is a crash.
            let has_crashed = matches!(ending, Ending::Signalled { .. });
            match damaged.or(has_crashed.then_some(Guard::After)) {
                None => checked.uneventful.add(number, ending),
                Some(guard) => {
                    let (run, mut symptom) = self.examine(&test, Checker::Heap(guard), budget)?;
                    checked.runs.push(run);
                    // If a shortening has taken its place in the batch, this mutant has never had an ordinary run.
                    if has_crashed && symptom.is_none() {
                        let run = self.tracer.run(&test, budget.timeout)?;
                        symptom = self.symptom(&test, &run, budget.timeout)?;
                    }
                    checked.caught =
                        symptom.filter(|symptom| self.is_news(&test, symptom)).map(|symptom| (test, symptom));
                    skipped = skipped.saturating_add(per_ms.saturating_mul(GUARDED_RUN_MS));
                }
            }
            checked.skipped += walk.cut(skipped);
            if is_cut_off || !checked.runs.is_empty() || walk.pace.is_report_due(self.reported) {
                self.report(replace(&mut checked, Checked { job: budget.job, ..Checked::default() }))?;
            }
        }
        if checked.uneventful.count() == 0 { Ok(()) } else { self.report(checked) }
    }

    fn examine(&mut self, test: &SystemTest, checker: Checker, budget: Budget) -> Result<(CheckRun, Option<Symptom>)> {
        let passes = |symptom: &Symptom| is_passed_over(&self.campaign, &self.own_symptoms, test, symptom);
        let limit = checked_limit(budget.timeout);
        let observed = self.oracles.observe(&mut self.tracer, test, Way::Checked(checker), limit, &passes)?;
        Ok((observed.check_run(checker), observed.finding.map(|finding| finding.symptom)))
    }

    /// Runs a test under each checker that the campaign has, until one of them objects.
    pub(super) fn examine_fully(
        &mut self,
        test: &SystemTest,
        budget: Budget,
    ) -> Result<(Vec<CheckRun>, Option<Symptom>)> {
        let mut runs = Vec::new();
        for checker in self.campaign.checkers().into_iter().take(budget.runs as usize) {
            let (run, symptom) = self.examine(test, checker, budget)?;
            runs.push(run);
            if symptom.is_some() {
                return Ok((runs, symptom));
            }
        }
        Ok((runs, None))
    }
}
