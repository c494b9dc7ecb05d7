//! Triage of a crash, or of an error that a checker caught.

use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{Checker, Failure, Symptom};
use spandrel_core::events::{OracleBuild, Suspect, Triaged, Way};
use spandrel_core::shrink::{Cut, shrink};
use spandrel_core::system_test::SystemTest;

use super::Triage;
use crate::alarms::{Examined, explain};
use crate::program::{checked_limit, recording_limit};

/// Runs of the shortened test, before the last one.
const REPEATS: u32 = 3;
/// Those, the last one, and one on the oracle build.
const RUNS_AFTER_CUTS: u32 = REPEATS + 2;
/// Slow programs get fewer cuts: this is the time that the cuts could take if every one ran to its limit.
const SHRINK_ALLOWANCE: Duration = Duration::from_secs(400);
/// A test this short exhausts the stack by endless recursion, not by its length.
const SHALLOW_TEST_BYTES: usize = 256;

impl Triage<'_> {
    pub(super) fn fault(&mut self, suspect: &Suspect) -> Result<Triaged> {
        // A checker or a cut may be what costs the workers, and a plain run is enough to confirm a crash.
        if matches!(suspect.symptom.failure, Failure::Signal(_))
            && self.worker.campaign.is_last_attempt(self.budget.job)
        {
            return self.conclude_crash(&suspect.symptom, suspect.test.clone());
        }
        let symptom = self.cause(suspect)?.unwrap_or_else(|| suspect.symptom.clone());
        if self.worker.campaign.progress().alarms().iter().any(|raised| raised.symptom.is_same_bug(&symptom)) {
            return Ok(self.conclude(&symptom, suspect.test.clone(), &[]));
        }
        let affordable = SHRINK_ALLOWANCE.div_duration_f64(self.budget.timeout) as u32;
        let (cuts, vary) = (self.cuts_left(RUNS_AFTER_CUTS), self.worker.campaign.stretch().policy.vary);
        let test = shrink(suspect.test.clone(), vary, cuts.min(affordable), |cut, test| {
            self.fails_again(Some(cut), test, &symptom)
        })?;
        // Cuts stop where the input only just fills the stack. With fewer variables or other addresses it would not.
        let is_marginal = symptom.exhausts_stack() && test.size() > SHALLOW_TEST_BYTES;
        let (test, cut_trials) = (if is_marginal { suspect.test.clone() } else { test }, self.trials.len());
        let mut is_flaky = false;
        for _ in 0..REPEATS {
            is_flaky |= !self.fails_again(None, &test, &symptom)?;
        }
        let mut triaged = match symptom.failure {
            Failure::Memory(checker) => self.conclude_error(symptom, test, checker)?,
            _ => self.conclude_crash(&symptom, test)?,
        };
        triaged.flaky |= is_flaky;
        if triaged.report.sanitizer.is_none() && self.worker.campaign.stretch().oracle.is_some() {
            let second_opinion = self.examine(None, &triaged.test, Checker::Oracle, |_| true)?;
            triaged.report.sanitizer = self.sanitizer_words(&second_opinion);
        }
        self.trials[cut_trials..].iter_mut().for_each(|trial| trial.unshortened = is_marginal);
        Ok(triaged)
    }

    /// The memory error behind a suspect. One overflow crashes in many places, and a sanitizer would name it anew.
    fn cause(&mut self, Suspect { test, symptom, .. }: &Suspect) -> Result<Option<Symptom>> {
        let mut checkers = self.worker.campaign.checkers();
        let mut stderr = Vec::new();
        match symptom.failure {
            Failure::Signal(_) if !checkers.is_empty() => stderr = self.run_plain(test, symptom)?.1,
            Failure::Memory(Checker::Oracle) if explain::is_about_the_heap(&symptom.name) => {
                checkers.retain(|checker| *checker != Checker::Oracle);
            }
            _ => return Ok(None),
        }
        let is_crash = matches!(symptom.failure, Failure::Signal(_));
        let explains = |error: &Symptom| !is_crash || symptom.follows_from(error, &stderr);
        for checker in checkers {
            if let Some(error) = self.examine(None, test, checker, explains)?.symptom {
                return Ok(Some(error));
            }
        }
        Ok(None)
    }

    pub(super) fn fails_again(&mut self, cut: Option<Cut>, test: &SystemTest, symptom: &Symptom) -> Result<bool> {
        let is_same = |seen: &Symptom| seen.is_same_bug(symptom);
        if let Failure::Memory(checker) = symptom.failure {
            return Ok(self.examine(cut, test, checker, is_same)?.symptom.is_some());
        }
        let limit = self.budget.timeout * 2;
        let run = self.worker.tracer.run(test, limit)?;
        let same_failure = self.worker.symptom(&run).as_ref().is_some_and(is_same);
        Ok(self.record(cut, Way::Ordinary, limit, run.ending, same_failure))
    }

    /// A checked run, with its symptom only if that is wanted.
    fn examine(
        &mut self,
        cut: Option<Cut>,
        test: &SystemTest,
        checker: Checker,
        is_wanted: impl Fn(&Symptom) -> bool,
    ) -> Result<Examined> {
        let mut examined = self.worker.examine(test, checker, self.budget)?;
        examined.symptom = examined.symptom.filter(is_wanted);
        let limit = checked_limit(self.budget.timeout);
        self.record(cut, Way::Checked(checker), limit, examined.run.ending, examined.symptom.is_some());
        Ok(examined)
    }

    /// The symptom if it is the same signal, and stderr.
    fn run_plain(&mut self, test: &SystemTest, symptom: &Symptom) -> Result<(Option<Symptom>, Vec<u8>)> {
        let limit = recording_limit(self.budget.timeout);
        let plain = self.worker.tracer.run_plain(test, limit)?;
        // Without our environment the C library picks other routines, so only the signal is compared.
        let seen = self.worker.symptom(&plain.run).filter(|seen| seen.failure == symptom.failure);
        self.record(None, Way::Plain, limit, plain.run.ending, seen.is_some());
        Ok((seen, plain.stderr))
    }

    fn conclude_crash(&mut self, symptom: &Symptom, test: SystemTest) -> Result<Triaged> {
        let (seen, stderr) = self.run_plain(&test, symptom)?;
        let flaky = seen.is_none();
        let symptom = latest(symptom, seen);
        let mut triaged = Triaged { flaky, ..self.conclude(&symptom, test, &stderr) };
        triaged.report.explanation = explain::crash(&symptom, &stderr);
        Ok(triaged)
    }

    fn conclude_error(&mut self, symptom: Symptom, test: SystemTest, checker: Checker) -> Result<Triaged> {
        let last = self.examine(None, &test, checker, |seen| seen.is_same_bug(&symptom))?;
        let symptom = latest(&symptom, last.symptom.clone());
        let stderr = if checker == Checker::Oracle { &[][..] } else { &last.stderr };
        let mut triaged = Triaged { flaky: last.symptom.is_none(), ..self.conclude(&symptom, test, stderr) };
        if last.symptom.is_some() {
            let symbols = self.symbols(&symptom);
            triaged.report.allocated = symbols.lines(&last.allocated);
            triaged.report.freed = symbols.lines(&last.freed);
            triaged.report.sanitizer = self.sanitizer_words(&last);
            triaged.report.explanation = last.explanation;
        }
        Ok(triaged)
    }

    fn sanitizer_words(&self, examined: &Examined) -> Option<(OracleBuild, Vec<u8>)> {
        let objects = examined.run.checker == Checker::Oracle && examined.symptom.is_some();
        Some((self.worker.campaign.stretch().oracle.clone().filter(|_| objects)?, examined.stderr.clone()))
    }
}

/// The symptom as the shortened test shows it, under the id that the campaign knows.
fn latest(first: &Symptom, last: Option<Symptom>) -> Symptom {
    let last = last.filter(|last| last.is_same_bug(first));
    last.map_or_else(|| first.clone(), |last| Symptom { id: first.id, site: first.site, ..last })
}
