//! Triage of a failure that a run of ordinary length shows.

use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{Checker, Failure, Symptom};
use spandrel_core::events::{OracleBuild, Suspect, Triaged, Way};
use spandrel_core::outcome::Ending;
use spandrel_core::shrink::{Cut, shrink};
use spandrel_core::state::Origin;
use spandrel_core::system_test::SystemTest;

use super::Triage;
use crate::alarms::{Finding, explain, is_harmless, way_to_see};
use crate::program::{checked_limit, hang_limit, recording_limit};

/// Runs of the shortened test, before the last one.
const REPEATS: u32 = 3;
/// Those, the last one, and one on the oracle build.
const RUNS_AFTER_CUTS: u32 = REPEATS + 2;
/// Slow programs get fewer cuts: this is the time that the cuts could take if every one ran to its limit.
const SHRINK_ALLOWANCE: Duration = Duration::from_secs(400);
/// For a test that fails only after more than the ordinary limit.
const SLOW_CUTS: u32 = 8;
/// A test this short exhausts the stack by endless recursion, not by its length.
const SHALLOW_TEST_BYTES: usize = 256;

impl Triage<'_> {
    pub(super) fn fault(&mut self, suspect: &Suspect) -> Result<Triaged> {
        // A checker or a cut may be what costs the workers, and a plain run is enough to confirm a crash.
        if matches!(suspect.symptom.failure, Failure::Signal(_))
            && self.worker.campaign.is_last_attempt(self.budget.job)
        {
            return self.describe(&suspect.symptom, suspect.test.clone());
        }
        let (way, limit) = self.way_for(suspect.symptom.failure);
        let is_passed = |seen: &Symptom, is_passed| is_passed || seen.is_same_bug(&suspect.symptom);
        let behind = self.observe(None, &suspect.test, (way, limit), is_passed)?;
        self.is_slow = way == Way::Ordinary
            && behind.ending == Ending::TimedOut
            && !self.fails_again(None, &suspect.test, &suspect.symptom)?;
        let is_innocent = matches!(suspect.origin, Origin::Seed(_)) && !self.campaign().environment().only_triages;
        let goes_on = is_harmless(&suspect.symptom) || is_innocent;
        let is_crash = matches!(suspect.symptom.failure, Failure::Signal(_));
        let next = behind.finding.filter(|_| goes_on && !is_crash && !self.is_slow).map(|finding| finding.symptom);

        let symptom = self.cause(suspect)?.unwrap_or_else(|| suspect.symptom.clone());
        let triaged = match self.repeat(&symptom, &suspect.test) {
            Some(repeat) => repeat,
            None => self.shorten_and_confirm(&suspect.test, &symptom)?,
        };
        Ok(Triaged { next, ..triaged })
    }

    fn way_for(&self, failure: Failure) -> (Way, Duration) {
        let (way, timeout) = (way_to_see(failure), self.budget.timeout);
        let limit = if way == Way::Ordinary { timeout * 2 } else { checked_limit(timeout) };
        (way, if self.is_slow { hang_limit(timeout) } else { limit })
    }

    fn plain_way(&self) -> (Way, Duration) {
        (Way::Plain, if self.is_slow { hang_limit(self.budget.timeout) } else { recording_limit(self.budget.timeout) })
    }

    fn shorten_and_confirm(&mut self, found: &SystemTest, symptom: &Symptom) -> Result<Triaged> {
        let affordable =
            if self.is_slow { SLOW_CUTS } else { SHRINK_ALLOWANCE.div_duration_f64(self.budget.timeout) as u32 };
        let (cuts, vary) = (self.cuts_left(RUNS_AFTER_CUTS), self.campaign().stretch().policy.vary);
        let test =
            shrink(found.clone(), vary, cuts.min(affordable), |cut, test| self.fails_again(Some(cut), test, symptom))?;
        // Cuts stop where the input only just fills the stack. With fewer variables or other addresses it would not.
        let is_marginal = symptom.exhausts_stack() && test.size() > SHALLOW_TEST_BYTES;
        let (test, cut_trials) = (if is_marginal { found.clone() } else { test }, self.trials.len());
        let mut is_flaky = false;
        for _ in 0..REPEATS {
            is_flaky |= !self.fails_again(None, &test, symptom)?;
        }
        let mut triaged = self.describe(symptom, test)?;
        triaged.flaky |= is_flaky;
        if triaged.report.sanitizer.is_none() && self.campaign().stretch().oracle.is_some() {
            let way = self.way_for(Failure::Memory(Checker::Oracle));
            let second_opinion = self.observe(None, &triaged.test, way, |_, _| false)?.finding;
            triaged.report.sanitizer = second_opinion.and_then(|finding| self.oracle_words(finding.words));
        }
        self.trials[cut_trials..].iter_mut().for_each(|trial| trial.unshortened = is_marginal);
        Ok(triaged)
    }

    /// The memory error behind a suspect. One overflow crashes in many places, and a sanitizer would name it anew.
    pub(super) fn cause(&mut self, Suspect { test, symptom, .. }: &Suspect) -> Result<Option<Symptom>> {
        let mut checkers = self.campaign().checkers();
        checkers.retain(|checker| *checker != Checker::Leaks);
        match symptom.failure {
            Failure::Signal(_) if !checkers.is_empty() => {
                let stderr =
                    self.observe(None, test, self.plain_way(), |seen, _| seen.failure != symptom.failure)?.stderr;
                for checker in checkers {
                    if let Some(error) = self.error_behind_crash(test, symptom, &stderr, checker)? {
                        return Ok(Some(error));
                    }
                }
            }
            Failure::Memory(Checker::Oracle) if explain::is_about_the_heap(&symptom.name) => {
                for checker in checkers.into_iter().filter(|checker| *checker != Checker::Oracle) {
                    if let Some(error) = self.first_error(test, checker)?.0 {
                        return Ok(Some(error));
                    }
                }
            }
            _ => {}
        }
        Ok(None)
    }

    /// An error that the seeds make too comes last. Says whether it is such a one.
    fn first_error(&mut self, test: &SystemTest, checker: Checker) -> Result<(Option<Symptom>, bool)> {
        let way = self.way_for(Failure::Memory(checker));
        let first = self.observe(None, test, way, |_, _| false)?.finding.map(|finding| finding.symptom);
        if !first.as_ref().is_some_and(|first| self.campaign().is_of_seed(first)) {
            return Ok((first, false));
        }
        let later = self.observe(None, test, way, |seen, is_passed| is_passed && !is_harmless(seen))?.finding;
        Ok(later.map_or((first, true), |finding| (Some(finding.symptom), false)))
    }

    fn error_behind_crash(
        &mut self,
        test: &SystemTest,
        crash: &Symptom,
        stderr: &[u8],
        checker: Checker,
    ) -> Result<Option<Symptom>> {
        let (error, is_of_seed) = self.first_error(test, checker)?;
        let Some(error) = error.filter(|error| crash.follows_from(error, stderr)) else { return Ok(None) };
        if !is_of_seed && crash.is_in_same_function(&error) {
            return Ok(Some(error));
        }
        if checker == Checker::Oracle {
            return Ok(Some(error).filter(|_| !is_of_seed));
        }
        // The heap checker keeps an error from doing harm, so a crash that still comes has another cause.
        let harmless = self.observe(None, test, self.way_for(error.failure), |_, _| true)?;
        Ok(Some(error).filter(|_| !harmless.crash.is_some_and(|again| again.is_same_bug(crash))))
    }

    pub(super) fn fails_again(&mut self, cut: Option<Cut>, test: &SystemTest, symptom: &Symptom) -> Result<bool> {
        let observed = self.observe(cut, test, self.way_for(symptom.failure), |seen, _| !seen.is_same_bug(symptom))?;
        Ok(observed.finding.is_some_and(|finding| finding.symptom.is_same_bug(symptom)))
    }

    /// From a last run, which is a plain one unless it takes a checker.
    fn describe(&mut self, first: &Symptom, test: SystemTest) -> Result<Triaged> {
        let is_crash = matches!(first.failure, Failure::Signal(_));
        let way =
            Some(self.way_for(first.failure)).filter(|(way, _)| *way != Way::Ordinary).unwrap_or(self.plain_way());
        // Without our environment the C library picks other routines, so of a crash only the signal is compared.
        let is_it = |seen: &Symptom| seen.is_same_bug(first) || is_crash && seen.failure == first.failure;
        let last = self.observe(None, &test, way, |seen, _| !is_it(seen))?;
        let flaky = last.finding.is_none();
        let Some(Finding { symptom, explanation, allocated, freed, words }) =
            last.finding.filter(|finding| finding.symptom.is_same_bug(first))
        else {
            let mut triaged = Triaged { flaky, ..self.conclude(first, test, &last.stderr) };
            triaged.report.explanation = if is_crash { explain::crash(first, &last.stderr) } else { Vec::new() };
            return Ok(triaged);
        };
        let (by_oracle, own_words) =
            if first.failure == Failure::Memory(Checker::Oracle) { (words, None) } else { (None, words) };
        let symptom = Symptom { id: first.id, site: first.site, ..symptom };
        let mut triaged = self.conclude(&symptom, test, own_words.as_ref().unwrap_or(&last.stderr));
        triaged.report.explanation = if is_crash { explain::crash(&symptom, &last.stderr) } else { explanation };
        triaged.report.allocated = self.symbols(&symptom).lines(&allocated);
        triaged.report.freed = self.symbols(&symptom).lines(&freed);
        triaged.report.sanitizer = self.oracle_words(by_oracle);
        triaged.symptom = triaged.symptom.map(|symptom| self.worker.oracles.by_release(symptom, &freed));
        Ok(triaged)
    }

    fn oracle_words(&self, words: Option<Vec<u8>>) -> Option<(OracleBuild, Vec<u8>)> {
        self.campaign().stretch().oracle.clone().zip(words)
    }
}
