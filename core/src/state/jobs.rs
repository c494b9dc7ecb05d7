//! The jobs that have begun and not ended.

use alloc::collections::BTreeMap;
use serde::{Deserialize, Serialize};

use super::FoldError;
use crate::events::{Job, JobId};

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Jobs {
    /// Each holds only what is left of it.
    pub open: BTreeMap<JobId, Job>,
    pub next_id: JobId,
}

impl Jobs {
    pub(crate) fn begin(&mut self, id: JobId, job: Job) {
        self.open.insert(id, job);
        self.next_id = self.next_id.max(JobId(id.0.saturating_add(1)));
    }

    pub(crate) fn job(&self, id: JobId) -> Result<&Job, FoldError> {
        self.open.get(&id).ok_or(FoldError::NoSuchJob(id))
    }
}
