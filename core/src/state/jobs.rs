//! The jobs that have begun and not ended.

use alloc::collections::BTreeMap;
use serde::{Deserialize, Serialize};

use super::FoldError;
use crate::events::{Check, Job, JobId};

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Jobs {
    /// Each holds only what is left of it.
    pub open: BTreeMap<JobId, Job>,
    /// Set aside, but needed for a verdict. What cost their workers may be gone by then.
    pub for_next_stretch: BTreeMap<JobId, Job>,
    pub next_id: JobId,
}

impl Jobs {
    pub(crate) fn begin(&mut self, id: JobId, job: Job) {
        self.open.insert(id, job);
        self.next_id = self.next_id.max(JobId(id.0.saturating_add(1)));
    }

    pub(crate) fn set_aside(&mut self, id: JobId) {
        let is_needed = |job: &Job| matches!(job, Job::Survey(_) | Job::Check(Check::Kept { .. }) | Job::Triage(_));
        self.for_next_stretch.extend(self.open.remove(&id).filter(is_needed).map(|job| (id, job)));
    }

    pub(crate) fn take_up_again(&mut self) {
        self.open.append(&mut self.for_next_stretch);
    }

    pub(crate) fn unfinished(&self) -> impl Iterator<Item = &Job> {
        self.open.values().chain(self.for_next_stretch.values())
    }

    pub(crate) fn job(&self, id: JobId) -> Result<&Job, FoldError> {
        self.open.get(&id).ok_or(FoldError::NoSuchJob(id))
    }
}
