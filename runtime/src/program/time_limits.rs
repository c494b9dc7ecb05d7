//! How long each kind of run may take, given the limit of an ordinary one.

use std::time::Duration;

use spandrel_core::schedule::{CHECK_SLOWDOWN, hang_limit_ms};

/// Recording a run stops it at every new edge or system call, which an ordinary run's limit does not allow for.
pub(crate) fn recording_limit(timeout: Duration) -> Duration {
    timeout * 4 + Duration::from_secs(1)
}

pub(crate) fn hang_limit(timeout: Duration) -> Duration {
    Duration::from_millis(hang_limit_ms(timeout.as_millis() as u64))
}

pub(crate) fn checked_limit(timeout: Duration) -> Duration {
    timeout * CHECK_SLOWDOWN
}
