//! From a run that went wrong to an alarm: shorten it, repeat it, and describe it.

mod denial;
mod difference;
mod examine;
mod fault;
mod hang;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{Alarm, Failure, Symptom};
use spandrel_core::events::{AlarmReport, Suspect, Triaged, Trial, Way};
use spandrel_core::outcome::Ending;
use spandrel_core::shrink::Cut;
use spandrel_core::state::Campaign;
use spandrel_core::system_test::SystemTest;

use super::{Budget, Worker, is_passed_over, replies};
use crate::alarms::{Observed, Symbols};
use crate::program::Secrets;

const STDERR_BYTES: usize = 4096;

/// A triage under way.
struct Triage<'a> {
    worker: &'a mut Worker,
    budget: Budget,
    trials: Vec<Trial>,
    /// The suspect fails only after more than the ordinary limit.
    is_slow: bool,
}

impl Worker {
    pub(super) fn triage(&mut self, budget: Budget, suspect: &Suspect) -> Result<()> {
        let mut triage = Triage::new(self, budget);
        let triaged = match suspect.symptom.failure {
            Failure::Difference(_) => triage.difference(suspect),
            Failure::Hang => triage.minding_denials(suspect, |triage| triage.hang(suspect)),
            _ => triage.minding_denials(suspect, |triage| triage.fault(suspect)),
        }?;
        let triaged = Triaged { job: budget.job, trials: triage.trials, ..triaged };
        self.report(triaged)
    }
}

impl<'a> Triage<'a> {
    fn new(worker: &'a mut Worker, budget: Budget) -> Self {
        Self { worker, budget, trials: Vec::new(), is_slow: false }
    }

    /// Returns `same_failure`.
    fn record(&mut self, cut: Option<Cut>, way: Way, limit: Duration, ending: Ending, same_failure: bool) -> bool {
        self.trials.push(Trial {
            cut,
            unshortened: false,
            way,
            limit_ms: limit.as_millis() as u64,
            ending,
            same_failure,
        });
        self.worker.heartbeat();
        same_failure
    }

    /// Makes a run and records it. `passes` is told whether a search would pass a symptom over.
    fn observe(
        &mut self,
        cut: Option<Cut>,
        test: &SystemTest,
        (way, limit): (Way, Duration),
        passes: impl Fn(&Symptom, bool) -> bool,
    ) -> Result<Observed> {
        let Worker { campaign, oracles, tracer, .. } = &mut *self.worker;
        let passes = |seen: &Symptom| passes(seen, is_passed_over(campaign, &HashSet::new(), test, seen));
        let observed = oracles.observe(tracer, test, way, limit, &passes)?;
        self.record(cut, way, limit, observed.ending, observed.finding.is_some());
        Ok(observed)
    }

    fn campaign(&self) -> &Campaign {
        &self.worker.campaign
    }

    /// The verdict that a suspect is a bug which has been raised before, if it is.
    fn repeat(&self, symptom: &Symptom, test: &SystemTest) -> Option<Triaged> {
        let mut raised = self.campaign().progress().alarms().iter().map(|alarm| &alarm.symptom);
        let raised = raised.find(|raised| self.worker.oracles.is_raised_as(symptom, raised))?;
        Some(Triaged { symptom: Some(raised.clone()), test: test.clone(), ..Triaged::default() })
    }

    /// The runs that may go to cuts, if `spared` are still needed afterwards.
    fn cuts_left(&self, spared: u32) -> u32 {
        self.budget.runs.saturating_sub(self.trials.len() as u32 + spared)
    }

    fn symbols(&self, symptom: &Symptom) -> Symbols<'_> {
        self.worker.oracles.symbols(symptom.failure)
    }

    /// What every alarm says. The caller adds what it knows of its own kind.
    fn conclude(&self, symptom: &Symptom, test: SystemTest, stderr: &[u8]) -> Triaged {
        let (symbols, modules) = (self.symbols(symptom), self.worker.tracer.modules());
        let is_at_fault = |name: &String| symptom.culprit.as_ref().is_some_and(|frame| frame.module == *name);
        let library = modules.iter().skip(1).find(|module| is_at_fault(&module.name));
        let report = AlarmReport {
            stack: symbols.lines(&symptom.stack.frames),
            stderr: stderr[stderr.len().saturating_sub(STDERR_BYTES)..].to_vec(),
            program_hash: modules[0].hash,
            library: library.map(|module| (crate::program::bytes_of(&module.path), module.hash)),
            exhibits: Vec::from_iter(
                self.worker
                    .tracer
                    .replies(&test)
                    .map(|said| replies::dialogue(&test, &said, &Secrets::of(self.campaign()))),
            ),
            ..AlarmReport::default()
        };
        let Alarm { symptom, functions, telling_names, .. } = self.worker.oracles.as_alarm(symptom, &test);
        Triaged { symptom: Some(symptom), functions, telling_names, test, report, ..Triaged::default() }
    }
}
