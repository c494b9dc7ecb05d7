//! From a run that went wrong to an alarm: shorten it, repeat it, and describe it.

use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{Failure, Symptom};
use spandrel_core::events::{Suspect, Triaged, Trial};
use spandrel_core::outcome::{Ending, Frame};
use spandrel_core::shrink::{Cut, shrink};
use spandrel_core::system_test::SystemTest;

use super::{Terms, Worker, recording_limit};

/// Runs of the shortened test, before the plain one.
const REPEATS: u32 = 3;
/// Slow programs get fewer cuts: this is the time that the cuts could take if every one ran to its limit.
const SHRINK_ALLOWANCE: Duration = Duration::from_secs(400);
const STDERR_BYTES: usize = 4096;
const REPORTED_FRAMES: usize = 24;

/// A run that outlasts this is taken never to end.
pub(crate) fn hang_limit(timeout: Duration) -> Duration {
    (timeout * 10).max(Duration::from_secs(3))
}

impl Worker {
    pub(super) fn triage(&mut self, terms: Terms, suspect: &Suspect) -> Result<()> {
        let triaged = match suspect.symptom.failure {
            Failure::Signal(_) => self.triage_crash(terms, suspect)?,
            Failure::Hang => self.triage_hang(terms, suspect)?,
        };
        self.report(triaged)
    }

    fn triage_crash(&mut self, terms: Terms, suspect: &Suspect) -> Result<Triaged> {
        let mut trials = Vec::new();
        let vary = self.campaign.stretch().policy.vary;
        let mut attempt = |cut: Option<Cut>, test: &SystemTest| -> Result<bool> {
            let run = self.tracer.run(test, terms.timeout * 2)?;
            let same_failure = self.symptom(&run).is_some_and(|symptom| symptom.id == suspect.symptom.id);
            trials.push(Trial { cut, plain: false, ending: run.ending, same_failure });
            self.show_life();
            Ok(same_failure)
        };
        let affordable = (SHRINK_ALLOWANCE.as_millis() / terms.timeout.as_millis().max(1)).min(u32::MAX.into()) as u32;
        let cuts = terms.runs.saturating_sub(REPEATS + 1).min(affordable);
        let test = shrink(suspect.test.clone(), vary, cuts, |cut, test| attempt(Some(cut), test))?;
        let mut flaky = false;
        for _ in 0..REPEATS {
            flaky |= !attempt(None, &test)?;
        }
        let plain = self.tracer.run_plain(&test, recording_limit(terms.timeout))?;
        // Without our environment the C library picks other routines, so only the signal is compared.
        let same_failure = Failure::of(plain.run.ending) == Some(suspect.symptom.failure);
        trials.push(Trial { cut: None, plain: true, ending: plain.run.ending, same_failure });
        let verdict = (Some(suspect.symptom.clone()), flaky || !same_failure);
        Ok(self.conclude(terms, trials, test, verdict, &plain.stderr))
    }

    fn triage_hang(&mut self, terms: Terms, suspect: &Suspect) -> Result<Triaged> {
        let long = self.tracer.run_plain(&suspect.test, hang_limit(terms.timeout))?;
        let hangs = long.run.ending == Ending::TimedOut;
        let trials = vec![Trial { cut: None, plain: true, ending: long.run.ending, same_failure: hangs }];
        let late = long.run.stack.filter(|_| hangs);
        let symptom = late.and_then(|late| Symptom::hang_between(&late, &suspect.symptom.stack, self.campaign.build()));
        Ok(self.conclude(terms, trials, suspect.test.clone(), (symptom, false), &long.stderr))
    }

    fn conclude(
        &self,
        terms: Terms,
        trials: Vec<Trial>,
        test: SystemTest,
        (symptom, flaky): (Option<Symptom>, bool),
        stderr: &[u8],
    ) -> Triaged {
        let frames = symptom.iter().flat_map(|symptom| &symptom.stack.frames).take(REPORTED_FRAMES);
        let stack = frames.map(|frame| self.describe(frame)).collect();
        let stderr = stderr[stderr.len().saturating_sub(STDERR_BYTES)..].to_vec();
        Triaged { job: terms.job, trials, symptom, test, flaky, stderr, stack }
    }

    fn describe(&self, frame: &Frame) -> String {
        let module = self.tracer.modules().iter().find(|module| module.name == frame.module);
        let line = module.and_then(|module| module.image.source_line(frame.offset));
        let function = frame.function.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        let line = line.map(|line| format!(" at {}:{}", line.file, line.line)).unwrap_or_default();
        format!("{}+{:#x}{function}{line}", frame.module, frame.offset)
    }
}
