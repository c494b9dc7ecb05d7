//! Running tests under a checker, to catch errors that raise no signal.

use std::mem::take;

use anyhow::{Context, Result};
use spandrel_core::alarm::{Checker, Symptom};
use spandrel_core::events::{Check, CheckRun, Checked, Way};
use spandrel_core::schedule;
use spandrel_core::system_test::SystemTest;
use spandrel_workers::stop_is_pending;

use super::{Budget, Worker, is_passed_over};
use crate::program::checked_limit;

impl Worker {
    pub(super) fn check(&mut self, budget: Budget, check: &Check) -> Result<()> {
        let count = check.runs_left().min(budget.runs);
        let mut runs = Vec::new();
        for index in 0..count {
            let subject =
                self.campaign.test_to_check(check, index).zip(schedule::checker(&self.campaign, check, index));
            let (test, checker) = subject.context("the job's test is missing")?;
            let (run, symptom) = self.examine(&test, checker, budget)?;
            runs.push(run);
            let caught = symptom.filter(|symptom| self.is_news(&test, symptom)).map(|symptom| (test, symptom));
            let is_last = index + 1 == count || stop_is_pending();
            if caught.is_some() || is_last || self.report_is_due() {
                self.report(Checked { job: budget.job, runs: take(&mut runs), caught })?;
            }
            if is_last {
                break;
            }
        }
        Ok(())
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
