//! When a worker that makes run after run reports, shows that it lives, and looks for a request to stop.

use std::time::{Duration, Instant};

use spandrel_workers::{Link, stop_is_pending};

/// The coordinator hears from a busy worker this often, so a kill loses no more work than this.
pub(super) const REPORT_INTERVAL: Duration = Duration::from_millis(800);
/// To look for a stop takes a system call, which is dear beside a quick run.
const LOOK_INTERVAL: Duration = Duration::from_millis(1);

pub(super) struct Pace {
    /// The last look, if there was one.
    looked: Option<Instant>,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { looked: None }
    }

    /// To be asked before each run.
    pub(super) fn must_stop(&mut self, link: &Link) -> bool {
        let now = Instant::now();
        if self.looked.is_some_and(|looked| now - looked < LOOK_INTERVAL) {
            return false;
        }
        self.looked = Some(now);
        link.heartbeat.beat();
        stop_is_pending()
    }

    pub(super) fn is_report_due(&self, reported: Instant) -> bool {
        self.looked.is_some_and(|looked| looked.saturating_duration_since(reported) >= REPORT_INTERVAL)
    }
}
