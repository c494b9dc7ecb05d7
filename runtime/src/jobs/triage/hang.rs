//! Triage of a run that timed out, filled its output, or grew to the memory cap.

use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{FailOn, Failure, Symptom};
use spandrel_core::events::{Suspect, Triaged, Way};
use spandrel_core::outcome::{Ending, Stack};
use spandrel_core::shrink::{Cut, shrink_while};
use spandrel_core::state::Origin;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::Run;

use super::Triage;
use crate::alarms::explain;
use crate::program::hang_limit;

/// Many timeouts end within this many ordinary limits, and need not be shortened.
const GLANCE_FACTOR: u32 = 8;
/// The run before the long one is this many times shorter. Most slow tests end in it, and cost little.
const REHEARSAL_DIVISOR: u32 = 8;
/// The limit of a cut, unless the seeds need more. The ordinary limit may be far longer.
const CUT_LIMIT: Duration = Duration::from_millis(50);
/// The cuts that still hang may take this long in all, if that allows for so many.
const SLOW_CUTS_TIME: Duration = Duration::from_secs(1);
const MIN_SLOW_CUTS: u32 = 8;
/// The others have a bound too, since shortening tends to tests that end just within the limit.
const CUTS_PER_SLOW_CUT: u32 = 4;
const RUNS_AFTER_CUTS: u32 = 6;

impl Triage<'_> {
    /// Shortening comes first. A test that asks for much work then asks for just over the ordinary limit, and is
    /// cleared by a short run, whereas an endless one stays endless.
    pub(super) fn hang(&mut self, suspect: &Suspect) -> Result<Triaged> {
        let glance = (self.budget.timeout * GLANCE_FACTOR).min(hang_limit(self.budget.timeout) / REHEARSAL_DIVISOR);
        let (run, _) = self.sample(&suspect.test, glance)?;
        if !is_endless(&run) {
            return Ok(self
                .late_failure(&suspect.test, run.ending, hang_limit(self.budget.timeout))?
                .unwrap_or_default());
        }
        let shorter = self.shorten(suspect)?;
        let mut confirmed = self.confirm(&shorter)?;
        // The user has asked about this very test, so it must not be cleared for a shorter one.
        let is_asked_about = matches!(suspect.origin, Origin::Seed(_))
            || self.campaign().environment().fail_on.contains(&FailOn::MemoryCap);
        if confirmed.is_none() && is_asked_about && shorter != suspect.test {
            let earlier = self.trials.len();
            confirmed = self.confirm(&suspect.test)?;
            self.trials[earlier..].iter_mut().for_each(|trial| trial.unshortened = true);
        }
        Ok(confirmed.unwrap_or_default())
    }

    fn shorten(&mut self, suspect: &Suspect) -> Result<SystemTest> {
        let seed_time = Duration::from_micros(self.worker.campaign.slowest_seed_micros());
        let limit = self.budget.timeout.min(CUT_LIMIT.max(seed_time * 4));
        // Counted and not timed, so that an endless test is cut alike on any machine that is not overloaded.
        let mut slow_cuts = MIN_SLOW_CUTS.max(SLOW_CUTS_TIME.div_duration_f64(limit) as u32);
        let (cuts, vary) = (
            self.cuts_left(RUNS_AFTER_CUTS).min(slow_cuts.saturating_mul(CUTS_PER_SLOW_CUT)),
            self.worker.campaign.stretch().policy.vary,
        );
        shrink_while(suspect.test.clone(), vary, cuts, |cut: Cut, test| {
            if slow_cuts == 0 {
                return Ok(None);
            }
            let run = self.worker.tracer.run(test, limit)?;
            let hang = self.worker.oracles.by_ending(&run).filter(|symptom| symptom.failure == Failure::Hang);
            slow_cuts -= u32::from(hang.is_some());
            // A cut must not turn it into a hang that is reported already.
            let is_same = hang.is_some_and(|hang| !self.worker.campaign.is_settled(&hang));
            Ok(Some(self.record(Some(cut), Way::Ordinary, limit, run.ending, is_same)))
        })
    }

    /// The alarm, unless the test ends within a much longer limit.
    fn confirm(&mut self, test: &SystemTest) -> Result<Option<Triaged>> {
        let limit = hang_limit(self.budget.timeout);
        let (rehearsal, early) = self.sample(test, limit / REHEARSAL_DIVISOR)?;
        if !is_endless(&rehearsal) {
            return self.late_failure(test, rehearsal.ending, limit);
        }
        if let Some(repeat) =
            Symptom::of_samples(&early, self.campaign().build()).and_then(|seen| self.repeat(&seen, test))
        {
            return Ok(Some(repeat));
        }
        let (run, samples) = self.sample(test, limit)?;
        if !is_endless(&run) {
            return self.late_failure(test, run.ending, limit);
        }
        let build = self.campaign().build();
        let unplaced = || Symptom::of(Ending::TimedOut, None, build);
        let Some(symptom) = Symptom::of_samples(&samples, build).or_else(unplaced) else { return Ok(None) };
        let mut triaged = self.conclude(&symptom, test.clone(), &[]);
        triaged.report.explanation = explain::hang(&symptom, &run, &samples, limit, &self.symbols(&symptom));
        Ok(Some(triaged))
    }

    /// A test that is only slow may yet fail in another way, after the time that an ordinary run gets.
    fn late_failure(&mut self, test: &SystemTest, ending: Ending, limit: Duration) -> Result<Option<Triaged>> {
        let judges_exits = self.worker.tracer.is_sanitized() || !self.campaign().environment().fail_on.is_empty();
        if Failure::of(ending).is_none() && !judges_exits {
            return Ok(None);
        }
        let passes = |seen: &Symptom, is_passed| is_passed || seen.failure == Failure::Hang;
        let finding = self.observe(None, test, (Way::Ordinary, limit), passes)?.finding;
        Ok(finding.map(|finding| Triaged { next: Some(finding.symptom), test: test.clone(), ..Triaged::default() }))
    }

    /// With stacks from the run's later part.
    fn sample(&mut self, test: &SystemTest, limit: Duration) -> Result<(Run, Vec<Stack>)> {
        let (run, samples) = self.worker.tracer.run_sampled(test, limit)?;
        self.record(None, Way::Patient, limit, run.ending, is_endless(&run));
        Ok((run, samples))
    }
}

pub(super) fn is_endless(run: &Run) -> bool {
    run.ending == Ending::TimedOut || run.has_grown
}
