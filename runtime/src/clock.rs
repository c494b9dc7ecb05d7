//! The date, for the few records that hold one.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Added to the clock of a survey's second run. It changes every field of a date, the weekday too.
pub(crate) const OTHER_CLOCK_SECONDS: u64 = ((407 * 24 + 13) * 60 + 17) * 60 + 19;

pub(crate) fn unix_time() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
