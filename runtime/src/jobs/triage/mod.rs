//! From a run that went wrong to an alarm: shorten it, repeat it, and describe it.

mod denial;
mod fault;
mod hang;

use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{Failure, Symptom};
use spandrel_core::events::{AlarmReport, Suspect, Triaged, Trial, Way};
use spandrel_core::outcome::Ending;
use spandrel_core::shrink::Cut;
use spandrel_core::system_test::SystemTest;

use super::{Budget, Worker};
use crate::alarms::Symbols;

const STDERR_BYTES: usize = 4096;

/// A triage under way.
struct Triage<'a> {
    worker: &'a mut Worker,
    budget: Budget,
    trials: Vec<Trial>,
}

impl Worker {
    pub(super) fn triage(&mut self, budget: Budget, suspect: &Suspect) -> Result<()> {
        let mut triage = Triage { worker: self, budget, trials: Vec::new() };
        let triaged = triage.minding_denials(suspect, |triage| match suspect.symptom.failure {
            Failure::Hang => triage.hang(suspect),
            _ => triage.fault(suspect),
        })?;
        let triaged = Triaged { job: budget.job, trials: triage.trials, ..triaged };
        self.report(triaged)
    }
}

impl Triage<'_> {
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

    /// The runs that may go to cuts, if `spared` are still needed afterwards.
    fn cuts_left(&self, spared: u32) -> u32 {
        self.budget.runs.saturating_sub(self.trials.len() as u32 + spared)
    }

    fn symbols(&self, symptom: &Symptom) -> Symbols<'_> {
        self.worker.checkers.symbols(&self.worker.tracer, symptom.failure)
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
            ..AlarmReport::default()
        };
        let functions = symbols.functions(symptom);
        // A loop passes through all that was inlined into it, so a hang keeps the name of the whole function.
        let own = symbols.innermost_own(symptom).filter(|_| symptom.failure != Failure::Hang);
        let named = Symptom { culprit: own.or_else(|| symptom.culprit.clone()), ..symptom.clone() };
        Triaged { symptom: Some(named), functions, test, report, ..Triaged::default() }
    }
}
