//! Finding out how a crash file fails. This is its survey, in a campaign that only triages.

use std::cell::OnceCell;

use anyhow::{Context, Result};
use spandrel_core::alarm::{Failure, Symptom};
use spandrel_core::events::{Examined, Origin, Suspect, TestIndex, Way};
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::Run;

use super::Triage;
use crate::alarms::is_harmless;
use crate::jobs::{Budget, Worker, ran_to_its_end};
use crate::program::{checked_limit, recording_limit};

impl Worker {
    pub(in crate::jobs) fn examine_file(&mut self, budget: Budget, index: TestIndex) -> Result<()> {
        let test = self.campaign.test(index).context("the job's test is missing")?;
        let run = self.tracer.run(&test, budget.timeout)?;
        let new_edges = if ran_to_its_end(run.ending) { run.new_edges.clone() } else { Vec::new() };
        self.tracer.learn(&new_edges);
        let mut triage = Triage::new(self, budget);
        let symptom = triage.worst_failure(&test, Origin::Seed(index), &run)?;
        let shows_use_of_input = symptom.is_some() || triage.shows_reading(&test)?;
        let trials = triage.trials;
        self.report(Examined { job: budget.job, trials, symptom, new_edges, shows_use_of_input })
    }
}

impl Triage<'_> {
    /// The failure that stopped the file's fuzzer, or its cause. One that does no harm counts only if there is no other.
    fn worst_failure(&mut self, test: &SystemTest, origin: Origin, run: &Run) -> Result<Option<Symptom>> {
        let (harmless, limit) = (OnceCell::new(), self.budget.timeout);
        let passes = |seen: &Symptom| is_harmless(seen).then(|| harmless.get_or_init(|| seen.clone())).is_some();
        let finding = self.worker.oracles.judge(&mut self.worker.tracer, test, run, limit, &passes)?;
        self.record(None, Way::Ordinary, limit, run.ending, finding.is_some());
        let mut symptom = finding.map(|finding| finding.symptom);
        for checker in self.campaign().checkers() {
            if symptom.is_none() {
                let way = (Way::Checked(checker), checked_limit(limit));
                symptom = self.observe(None, test, way, |seen, _| passes(seen))?.finding.map(|one| one.symptom);
            }
        }
        let Some(symptom) = symptom else { return Ok(harmless.into_inner()) };
        // A checker may be what costs the workers.
        if matches!(symptom.failure, Failure::Signal(_)) && self.campaign().is_last_attempt(self.budget.job) {
            return Ok(Some(symptom));
        }
        let suspect = Suspect { test: test.clone(), symptom, origin };
        Ok(Some(self.cause(&suspect)?.unwrap_or(suspect.symptom)))
    }

    /// Files that pass mean nothing if the program never reads them, or is denied what it needs for them.
    fn shows_reading(&mut self, test: &SystemTest) -> Result<bool> {
        let limit = recording_limit(self.budget.timeout);
        let survey = self.worker.tracer.survey(test, limit)?;
        self.record(None, Way::Ordinary, limit, survey.run.ending, false);
        self.worker.judge_denied_seed(self.budget, test, &survey)?;
        let varying = test.varying_parts(self.campaign().stretch().policy.vary);
        Ok(survey.read.iter().any(|part| varying.contains(part)))
    }
}
