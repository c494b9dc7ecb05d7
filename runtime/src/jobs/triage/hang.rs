//! Triage of a run that timed out or filled its output.

use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{Failure, Symptom};
use spandrel_core::events::{Suspect, Triaged, Way};
use spandrel_core::outcome::{Ending, Stack};
use spandrel_core::shrink::{Cut, shrink_while};
use spandrel_core::state::Origin;
use spandrel_core::system_test::SystemTest;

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
const RUNS_AFTER_CUTS: u32 = 4;

impl Triage<'_> {
    /// Shortening comes first. A test that asks for much work then asks for just over the ordinary limit, and is
    /// cleared by a short run, whereas an endless one stays endless.
    pub(super) fn hang(&mut self, suspect: &Suspect) -> Result<Triaged> {
        let glance = (self.budget.timeout * GLANCE_FACTOR).min(hang_limit(self.budget.timeout) / REHEARSAL_DIVISOR);
        if self.samples(&suspect.test, glance)?.is_none() {
            return Ok(Triaged::default());
        }
        let shorter = self.shorten(suspect)?;
        let mut confirmed = self.confirm(&shorter)?;
        // The user has asked about this very test, so it must not be cleared for a shorter one.
        if confirmed.is_none() && matches!(suspect.origin, Origin::Seed(_)) && shorter != suspect.test {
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
            let hang = self.worker.symptom(&run).filter(|symptom| symptom.failure == Failure::Hang);
            slow_cuts -= u32::from(hang.is_some());
            // A cut must not turn it into a hang that is reported already.
            let is_same = hang.is_some_and(|hang| !self.worker.campaign.is_settled(&hang));
            Ok(Some(self.record(Some(cut), Way::Ordinary, limit, run.ending, is_same)))
        })
    }

    /// The alarm, unless the test ends within a much longer limit.
    fn confirm(&mut self, test: &SystemTest) -> Result<Option<Triaged>> {
        let limit = hang_limit(self.budget.timeout);
        let Some(early) = self.samples(test, limit / REHEARSAL_DIVISOR)? else { return Ok(None) };
        let build = self.worker.campaign.build();
        let raised = self.worker.campaign.progress().alarms();
        if let Some(repeat) =
            Symptom::of_samples(&early, build).filter(|seen| raised.iter().any(|alarm| alarm.symptom.is_same_bug(seen)))
        {
            return Ok(Some(self.conclude(&repeat, test.clone(), &[])));
        }
        let Some(samples) = self.samples(test, limit)? else { return Ok(None) };
        let build = self.worker.campaign.build();
        let unplaced = || Symptom::of(Ending::TimedOut, None, build);
        let Some(symptom) = Symptom::of_samples(&samples, build).or_else(unplaced) else { return Ok(None) };
        let mut triaged = self.conclude(&symptom, test.clone(), &[]);
        triaged.report.explanation = explain::hang(&symptom, &samples, limit, &self.symbols(&symptom));
        Ok(Some(triaged))
    }

    /// Stacks from the run's later part, unless it ends within `limit`.
    fn samples(&mut self, test: &SystemTest, limit: Duration) -> Result<Option<Vec<Stack>>> {
        let (ending, samples) = self.worker.tracer.run_sampled(test, limit)?;
        Ok(self.record(None, Way::Patient, limit, ending, ending == Ending::TimedOut).then_some(samples))
    }
}
