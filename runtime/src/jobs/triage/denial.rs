//! A failure that our own denial causes is no alarm.

use anyhow::Result;
use spandrel_core::alarm::{Failure, Symptom};
use spandrel_core::events::{Denied, Suspect, Triaged};
use spandrel_core::system_test::SystemTest;

use super::Triage;
use super::hang::is_endless;
use crate::program::{hang_limit, recording_limit};

/// A failure that does not come every time must not pass for one that the denial causes.
const ATTEMPTS: usize = 3;
/// A hang that lasts this part of its limit without the denial is taken to be one.
const HANG_DIVISOR: u32 = 8;

impl Triage<'_> {
    /// Triages the suspect with `judge`, unless a denial causes its failure, and reports what an alarm's run was denied.
    pub(super) fn minding_denials(
        &mut self,
        suspect: &Suspect,
        judge: impl FnOnce(&mut Self) -> Result<Triaged>,
    ) -> Result<Triaged> {
        // Most timeouts are cleared anyway, and one more run of each would cost much.
        let is_hang = suspect.symptom.failure == Failure::Hang;
        if !is_hang && self.dismisses(&suspect.test, &suspect.symptom)? {
            return Ok(Triaged::default());
        }
        let triaged = judge(self)?;
        let Some(symptom) = &triaged.symptom else { return Ok(triaged) };
        if is_hang && self.dismisses(&triaged.test, symptom)? {
            return Ok(Triaged::default());
        }
        let operations = self.denied(&triaged.test, symptom)?;
        if !operations.is_empty() {
            self.worker.report(Denied { job: self.budget.job, operations, alarm: Some(symptom.id) })?;
        }
        Ok(triaged)
    }

    /// These runs are no trials: they only explain one.
    fn denied(&mut self, test: &SystemTest, symptom: &Symptom) -> Result<Vec<String>> {
        if self.worker.campaign.environment().unconfined || self.worker.campaign.is_settled(symptom) {
            return Ok(Vec::new());
        }
        let limit =
            if symptom.failure == Failure::Hang { self.budget.timeout } else { recording_limit(self.budget.timeout) };
        let denied = self.worker.tracer.run_plain(test, limit)?.denied;
        self.worker.heartbeat();
        Ok(denied)
    }

    fn dismisses(&mut self, test: &SystemTest, symptom: &Symptom) -> Result<bool> {
        let operations = self.denied(test, symptom)?;
        if operations.is_empty() {
            return Ok(false);
        }
        let budget = self.budget;
        for _ in 0..ATTEMPTS {
            let persists = self.worker.leniently(|worker| Triage::new(worker, budget).still_fails(test, symptom))?;
            if persists || !Triage::new(self.worker, budget).still_fails(test, symptom)? {
                return Ok(false);
            }
        }
        self.worker.report(Denied { job: budget.job, operations, alarm: None })?;
        Ok(true)
    }

    fn still_fails(&mut self, test: &SystemTest, symptom: &Symptom) -> Result<bool> {
        if symptom.failure != Failure::Hang {
            return self.fails_again(None, test, symptom);
        }
        let run = self.worker.tracer.run_sampled(test, hang_limit(self.budget.timeout) / HANG_DIVISOR)?.0;
        self.worker.heartbeat();
        Ok(is_endless(&run))
    }
}
