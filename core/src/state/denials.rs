//! Where confinement has got in the way of the program.

use alloc::collections::BTreeMap;
use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use super::{Campaign, FoldError};
use crate::alarm::AlarmId;
use crate::events::{Denied, Job, Origin, TestIndex};

/// Each maps to the operations that were denied.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Denials {
    /// Alarms that come with or without the denial.
    pub beside_alarms: BTreeMap<AlarmId, Vec<String>>,
    /// Failures that the denial causes.
    pub dismissed: BTreeMap<AlarmId, Vec<String>>,
    /// Seeds that end otherwise because of it.
    pub seeds: BTreeMap<TestIndex, Vec<String>>,
    /// One of those would have been an alarm.
    pub has_failed_a_seed: bool,
    /// The program has been given another environment since.
    may_be_lifted: bool,
}

impl Campaign {
    pub fn denials(&self) -> &Denials {
        &self.denials
    }

    pub(super) fn denied(&mut self, denied: &Denied) -> Result<(), FoldError> {
        let (denials, operations) = (&mut self.denials, denied.operations.clone());
        match (self.progress.jobs.job(denied.job)?, denied.alarm) {
            // The test of an alarm that is raised already stays the one that is shown.
            (Job::Triage(_), Some(alarm)) if self.progress.alarm(alarm).is_some() => {}
            (Job::Triage(_), Some(alarm)) => drop(denials.beside_alarms.insert(alarm, operations)),
            (Job::Triage(suspect), None) => {
                if let Origin::Seed(seed) = suspect.origin {
                    denials.seeds.insert(seed, operations.clone());
                    denials.has_failed_a_seed = true;
                }
                denials.dismissed.insert(suspect.symptom.id, operations);
            }
            (Job::Survey(seed), None) => drop(denials.seeds.insert(*seed, operations)),
            _ => return Err(FoldError::NoSuchJob(denied.job)),
        }
        Ok(())
    }

    pub(super) fn note_new_environment(&mut self) {
        self.denials.may_be_lifted = !self.denials.seeds.is_empty();
    }

    /// Seeds that were held back may get further now, so every test is measured again.
    pub(super) fn retry_denied_seeds(&mut self) {
        if self.denials.may_be_lifted {
            self.denials =
                Denials { beside_alarms: core::mem::take(&mut self.denials.beside_alarms), ..Denials::default() };
            self.progress.forget_addresses();
        }
    }
}
